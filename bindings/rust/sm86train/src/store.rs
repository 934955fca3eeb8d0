use crate::attributes::real;
use crate::error::{c_string, check};
use crate::tensor::describe;
use crate::{sys, DType, Device, Result};
use std::path::Path;
use std::ptr::null_mut;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

/// A parameter to add to a [`Store`].
#[derive(Clone, Debug)]
#[must_use]
pub struct Parameter {
    name: String,
    shape: Vec<usize>,
    dtype: DType,
    flags: u32,
    mean: f32,
    deviation: f32,
    bound: f32,
}

impl Parameter {
    /// In f32, starting at zero.
    pub fn new(name: &str, shape: &[usize]) -> Self {
        let (name, shape) = (name.into(), shape.into());
        Parameter {
            name,
            shape,
            dtype: DType::F32,
            flags: 0,
            mean: 0.0,
            deviation: 0.0,
            bound: 0.0,
        }
    }

    /// Its first values are drawn from this normal distribution.
    pub fn normal(self, mean: f32, deviation: f32) -> Self {
        Parameter { mean, deviation, bound: 0.0, ..self }
    }

    /// Its first values are drawn evenly from `-bound` to `bound`.
    pub fn uniform(self, bound: f32) -> Self {
        Parameter { mean: 0.0, deviation: 0.0, bound, ..self }
    }

    /// What ops read. A 16-bit parameter is trained through an f32 master copy.
    pub fn dtype(self, dtype: DType) -> Self {
        Parameter { dtype, ..self }
    }

    /// It has no gradient, and is not trained.
    pub fn frozen(self) -> Self {
        Parameter { flags: self.flags | sys::SM86T_PARAMETER_FROZEN, ..self }
    }

    /// Weight decay leaves it alone.
    pub fn without_decay(self) -> Self {
        Parameter { flags: self.flags | sys::SM86T_PARAMETER_NO_DECAY, ..self }
    }
}

/// One of the things that a store keeps for each parameter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum Part {
    Value = sys::SM86T_PART_VALUE,
    Gradient = sys::SM86T_PART_GRADIENT,
    FirstMoment = sys::SM86T_PART_FIRST_MOMENT,
    SecondMoment = sys::SM86T_PART_SECOND_MOMENT,
}

/// How a store is updated.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Optimizer(sys::sm86t_optimizer);

impl Optimizer {
    /// AdamW, with betas of 0.9 and 0.999, an epsilon of 1e-8, no decay and no clipping.
    pub fn adamw() -> Self {
        Optimizer(Default::default())
    }

    /// Stochastic gradient descent, with no decay and no clipping.
    pub fn sgd(momentum: f32) -> Self {
        let kind = sys::SM86T_OPTIMIZER_SGD;
        Optimizer(sys::sm86t_optimizer { kind, momentum, ..Default::default() })
    }

    /// SGD steps from where its velocity leads.
    pub fn nesterov(self) -> Self {
        Optimizer(sys::sm86t_optimizer { nesterov: 1, ..self.0 })
    }

    /// How slowly AdamW's two moments move.
    pub fn betas(self, first: f32, second: f32) -> Self {
        Optimizer(sys::sm86t_optimizer { beta1: real(first), beta2: real(second), ..self.0 })
    }

    /// What is added to the root of the second moment.
    pub fn epsilon(self, epsilon: f32) -> Self {
        Optimizer(sys::sm86t_optimizer { epsilon: real(epsilon), ..self.0 })
    }

    /// How strongly weights are drawn towards zero.
    pub fn weight_decay(self, weight_decay: f32) -> Self {
        Optimizer(sys::sm86t_optimizer { weight_decay, ..self.0 })
    }

    /// Clips by the norm of all the gradients together.
    pub fn max_norm(self, max_norm: f32) -> Self {
        Optimizer(sys::sm86t_optimizer { max_norm, ..self.0 })
    }
}

/// What the latest step came to.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// Updates made, not counting those skipped.
    pub steps: i64,
    /// The labels counted in the gradients.
    pub count: i64,
    /// Their mean loss.
    pub loss: f32,
    /// Before clipping.
    pub gradient_norm: f32,
    /// The update changed nothing, because its norm was not finite.
    pub skipped: bool,
}

#[derive(Debug)]
pub(crate) struct Handle(pub(crate) *mut sys::sm86t_store);

// SAFETY: a store may be used from any thread, one at a time.
unsafe impl Send for Handle {}

impl Drop for Handle {
    fn drop(&mut self) {
        // SAFETY: nothing else holds this handle.
        unsafe { sys::sm86t_store_free(self.0) }
    }
}

/// Named parameters with their gradients and moments, the step count and the random state.
///
/// A clone is the same store. Threads take turns at a store and its graphs.
#[derive(Clone, Debug)]
pub struct Store(Arc<Mutex<Handle>>);

impl Store {
    /// With a parameter's name, the seed fixes its first values on every device.
    pub fn new(device: &Device, seed: u64) -> Result<Self> {
        let options = sys::sm86t_store_options { seed, ..Default::default() };
        let mut raw = null_mut();
        // SAFETY: the device is open, and the store keeps it so.
        check(unsafe { sys::sm86t_store_create(&mut raw, device.as_raw(), &options) })?;
        Ok(Store(Arc::new(Mutex::new(Handle(raw)))))
    }

    /// A failed call changes nothing, so a panic elsewhere leaves the store as good as it was.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Handle> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Add every parameter before the first call that needs their values.
    pub fn add(&self, parameter: Parameter) -> Result<()> {
        let name = c_string(&parameter.name)?;
        let tensor = describe(parameter.dtype, &parameter.shape)?;
        let raw = sys::sm86t_parameter {
            name: name.as_ptr(),
            dtype: tensor.dtype,
            rank: tensor.rank,
            shape: tensor.shape,
            flags: parameter.flags,
            initial_mean: parameter.mean,
            initial_deviation: parameter.deviation,
            initial_bound: parameter.bound,
            ..Default::default()
        };
        // SAFETY: the store is locked, and copies the name.
        check(unsafe { sys::sm86t_store_add(self.lock().0, &raw) })
    }

    /// Makes `name` another name for a parameter, as a tied embedding has.
    pub fn tie(&self, name: &str, to: &str) -> Result<()> {
        let (name, to) = (c_string(name)?, c_string(to)?);
        let raw = sys::sm86t_parameter {
            name: name.as_ptr(),
            tied_to: to.as_ptr(),
            ..Default::default()
        };
        // SAFETY: the store is locked, and copies the names.
        check(unsafe { sys::sm86t_store_add(self.lock().0, &raw) })
    }

    /// Waits, and copies a whole part.
    pub fn read(&self, name: &str, part: Part) -> Result<Vec<f32>> {
        let name = c_string(name)?;
        let store = self.lock();
        let mut found = sys::sm86t_parameter::default();
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_find(store.0, name.as_ptr(), &mut found) })?;
        let count: i64 = found.shape[..found.rank as usize].iter().product();
        let mut values = vec![0.0; count as usize];
        let to = values.as_mut_ptr();
        // SAFETY: there is room for `count` floats.
        check(unsafe {
            sys::sm86t_store_read(store.0, name.as_ptr(), part as u32, to, count as u64, null_mut())
        })?;
        Ok(values)
    }

    /// Replaces a whole part.
    pub fn write(&self, name: &str, part: Part, values: &[f32]) -> Result<()> {
        let name = c_string(name)?;
        let (from, count) = (values.as_ptr(), values.len() as u64);
        // SAFETY: the store is locked, and checks the count.
        check(unsafe {
            sys::sm86t_store_write(
                self.lock().0,
                name.as_ptr(),
                part as u32,
                from,
                count,
                null_mut(),
            )
        })
    }

    /// Plans the update, and sets its rate. It may be called again, and keeps the moments.
    pub fn set_optimizer(&self, optimizer: Optimizer, rate: f32) -> Result<()> {
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_set_optimizer(self.lock().0, &optimizer.0) })?;
        self.set_rate(rate)
    }

    /// The learning rate of the updates that follow.
    pub fn set_rate(&self, rate: f32) -> Result<()> {
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_set_rate(self.lock().0, rate, null_mut()) })
    }

    /// Queues clipping and one step of the optimizer.
    pub fn update(&self) -> Result<()> {
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_update(self.lock().0, null_mut()) })
    }

    /// For graphs that accumulate.
    pub fn clear_gradients(&self) -> Result<()> {
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_clear_gradients(self.lock().0, null_mut()) })
    }

    /// Waits, and reports on the latest step.
    pub fn observe(&self) -> Result<Report> {
        let mut raw = sys::sm86t_store_report::default();
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_observe(self.lock().0, &mut raw, null_mut()) })?;
        Ok(Report {
            steps: raw.steps,
            count: raw.count,
            loss: raw.loss,
            gradient_norm: raw.gradient_norm,
            skipped: raw.skipped != 0,
        })
    }

    /// The file appears whole or not at all.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = c_string(path)?;
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_save(self.lock().0, path.as_ptr(), null_mut()) })
    }

    /// A store with no parameters takes the file's. The optimizer is the caller's to set.
    pub fn load(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = c_string(path)?;
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_store_load(self.lock().0, path.as_ptr(), null_mut()) })
    }
}
