use crate::error::{c_string, check};
use crate::tensor::{describe, describe_values, elements, shape_of};
use crate::{sys, Attributes, DType, Element, Result, Store};
use std::mem::size_of_val;
use std::ptr::null_mut;

/// A tensor of one graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Value(sys::sm86t_value);

impl Value {
    /// Leaves out an optional operand.
    pub const NONE: Value = Value(0);
}

/// What a run does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum Phases {
    Forward = sys::SM86T_PHASE_FORWARD,
    /// Uses up what the forward phase saved.
    Backward = sys::SM86T_PHASE_BACKWARD,
    ForwardAndBackward = sys::SM86T_PHASE_FORWARD | sys::SM86T_PHASE_BACKWARD,
    /// Both, and then the store's update.
    Step = sys::SM86T_PHASE_ALL,
}

/// How a graph is compiled.
#[derive(Clone, Copy, Debug, Default)]
#[must_use]
pub struct CompileOptions(u32);

impl CompileOptions {
    /// The backward phase adds to the store's gradients.
    pub fn accumulate(self) -> Self {
        CompileOptions(self.0 | sys::SM86T_GRAPH_ACCUMULATE)
    }

    /// Saves less and works more out again, for the same bits.
    pub fn recompute(self) -> Self {
        CompileOptions(self.0 | sys::SM86T_GRAPH_RECOMPUTE)
    }

    /// Turns dropout off.
    pub fn evaluation(self) -> Self {
        CompileOptions(self.0 | sys::SM86T_GRAPH_EVALUATION)
    }
}

/// Ops that are recorded once, compiled with their gradients, and run many times.
#[derive(Debug)]
pub struct Graph {
    raw: *mut sys::sm86t_graph,
    store: Store,
}

// SAFETY: every call on a graph holds its store's lock.
unsafe impl Send for Graph {}
// SAFETY: as above.
unsafe impl Sync for Graph {}

impl Drop for Graph {
    fn drop(&mut self) {
        let _turn = self.store.lock();
        // SAFETY: nothing else holds this handle.
        unsafe { sys::sm86t_graph_free(self.raw) }
    }
}

/// Calls a function of graph.h on this graph, whose other arguments the caller vouches for.
macro_rules! call {
    ($graph:expr, $function:ident($($argument:expr),*)) => {{
        let _turn = $graph.store.lock();
        // SAFETY: the store is locked, and each pointer is to as much as its count says.
        check(unsafe { sys::$function($graph.raw, $($argument),*) })
    }};
}

/// The same, for a function that gives a value.
macro_rules! record {
    ($graph:expr, $function:ident($($argument:expr),*)) => {{
        let mut value = Value::NONE;
        call!($graph, $function(&mut value.0 $(, $argument)*)).map(|()| value)
    }};
}

impl Graph {
    /// An empty graph on the store's device.
    pub fn new(store: &Store) -> Result<Self> {
        let mut raw = null_mut();
        // SAFETY: the store is locked.
        check(unsafe { sys::sm86t_graph_create(&mut raw, store.lock().0) })?;
        Ok(Graph { raw, store: store.clone() })
    }

    /// A tensor that is written before running.
    pub fn input(&mut self, dtype: DType, shape: &[usize]) -> Result<Value> {
        let description = describe(dtype, shape)?;
        record!(self, sm86t_graph_input(&description))
    }

    /// A copy of these values.
    pub fn constant<T: Element>(&mut self, shape: &[usize], values: &[T]) -> Result<Value> {
        let mut host = describe_values(shape, values)?;
        host.data = values.as_ptr().cast_mut().cast();
        record!(self, sm86t_graph_constant(&host))
    }

    /// A parameter of the store. The gradients of all its uses add up.
    pub fn parameter(&mut self, name: &str) -> Result<Value> {
        let name = c_string(name)?;
        record!(self, sm86t_graph_parameter(name.as_ptr()))
    }

    /// The `random` input of the ops that draw.
    pub fn random(&mut self) -> Result<Value> {
        record!(self, sm86t_graph_random())
    }

    /// Records an op with its default attributes, and gives its first output.
    pub fn op(&mut self, contract: &str, inputs: &[Value]) -> Result<Value> {
        let [first] = self.op_with(contract, inputs, &Attributes::new())?;
        Ok(first)
    }

    /// Records an op, and gives its first `N` outputs.
    pub fn op_with<const N: usize>(
        &mut self,
        contract: &str,
        inputs: &[Value],
        attributes: &Attributes,
    ) -> Result<[Value; N]> {
        let contract = c_string(contract)?;
        let mut outputs = [Value::NONE; N];
        let (to, from) = (outputs.as_mut_ptr().cast(), inputs.as_ptr().cast());
        let (name, count) = (contract.as_ptr(), inputs.len() as u32);
        call!(self, sm86t_graph_op(to, N as u32, name, from, count, &attributes.0))?;
        Ok(outputs)
    }

    /// A view in another shape, one of whose sizes may be -1 for whatever is left.
    pub fn reshape(&mut self, value: Value, shape: &[i64]) -> Result<Value> {
        record!(self, sm86t_graph_reshape(value.0, shape.as_ptr(), shape.len() as u32))
    }

    /// A view of `count` places along an axis.
    pub fn slice(&mut self, value: Value, axis: i32, start: i64, count: i64) -> Result<Value> {
        record!(self, sm86t_graph_slice(value.0, axis, start, count))
    }

    /// Keeps a value, so that it can be read after a run.
    pub fn keep(&mut self, value: Value) -> Result<()> {
        call!(self, sm86t_graph_keep(value.0))
    }

    /// Makes the backward phase start from this sum. The update divides by the count.
    pub fn loss(&mut self, sum: Value, count: Value) -> Result<()> {
        call!(self, sm86t_graph_loss(sum.0, count.0))
    }

    /// An input that holds the gradient of `value`, from which the backward phase starts.
    pub fn seed(&mut self, value: Value) -> Result<Value> {
        record!(self, sm86t_graph_seed(value.0))
    }

    /// The gradient of `value`, which is kept after the backward phase.
    pub fn gradient(&mut self, value: Value) -> Result<Value> {
        record!(self, sm86t_graph_gradient(value.0))
    }

    /// Ends recording.
    pub fn compile(&mut self, options: CompileOptions) -> Result<()> {
        let options = sys::sm86t_graph_options { flags: options.0, ..Default::default() };
        call!(self, sm86t_graph_compile(&options))
    }

    fn view(&self, value: Value) -> Result<sys::sm86t_tensor> {
        let mut view = sys::sm86t_tensor::default();
        call!(self, sm86t_graph_view(value.0, &mut view))?;
        Ok(view)
    }

    /// The size of each of a value's dimensions.
    pub fn shape(&self, value: Value) -> Result<Vec<usize>> {
        Ok(shape_of(&self.view(value)?))
    }

    /// Copies a whole input from the host. It holds until it is written again.
    pub fn write<T: Element>(&mut self, input: Value, values: &[T]) -> Result<()> {
        DType::from_raw(self.view(input)?.dtype)?.check_held_as::<T>()?;
        let (from, bytes) = (values.as_ptr().cast(), size_of_val(values) as u64);
        call!(self, sm86t_graph_write(input.0, from, bytes, null_mut()))
    }

    /// Queues the phases.
    pub fn run(&mut self, phases: Phases) -> Result<()> {
        call!(self, sm86t_graph_run(phases as u32, null_mut()))
    }

    /// Waits, and copies a whole kept value.
    pub fn read<T: Element>(&self, value: Value) -> Result<Vec<T>> {
        let view = self.view(value)?;
        DType::from_raw(view.dtype)?.check_held_as::<T>()?;
        let mut values = vec![T::default(); elements(&view)];
        let (bytes, to) = (size_of_val(&values[..]) as u64, values.as_mut_ptr().cast());
        call!(self, sm86t_graph_read(value.0, to, bytes, null_mut()))?;
        Ok(values)
    }
}
