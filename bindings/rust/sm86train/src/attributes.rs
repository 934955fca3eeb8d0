use crate::{sys, DType};

/// Which keys a query sees.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Causal {
    /// The last query sees the last key, as decoding needs.
    End = sys::SM86T_CAUSAL_END,
    /// Query i sees keys 0 to i.
    Start = sys::SM86T_CAUSAL_START,
}

/// The formula of GELU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum GeluForm {
    Erf = sys::SM86T_GELU_ERF,
    Tanh = sys::SM86T_GELU_TANH,
}

/// Which elements of a head turn together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum RopePairing {
    Halves = sys::SM86T_ROPE_HALVES,
    Adjacent = sys::SM86T_ROPE_ADJACENT,
}

/// The function of a fused op.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Activation {
    Relu = sys::SM86T_ACTIVATION_RELU,
    Gelu = sys::SM86T_ACTIVATION_GELU,
    Silu = sys::SM86T_ACTIVATION_SILU,
}

/// How classes are drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Distribution {
    Uniform = sys::SM86T_DRAW_UNIFORM,
    LogUniform = sys::SM86T_DRAW_LOG_UNIFORM,
}

/// An op's attributes, as in `Attributes::new().epsilon(1e-5)`. One that has no method here can be
/// set on a [`sys::sm86t_attributes`], which converts into this.
#[derive(Clone, Copy, Debug, Default)]
pub struct Attributes(pub(crate) sys::sm86t_attributes);

/// A zero that was asked for, as against one that asks for the default.
pub(crate) fn real(value: f32) -> f32 {
    if value == 0.0 {
        -0.0
    } else {
        value
    }
}

macro_rules! setters {
    ($($name:ident: $type:ty => $value:expr;)*) => {$(
        #[doc = concat!("Sets `", stringify!($name), "`, which `sm86train/ops.h` describes.")]
        #[must_use]
        pub fn $name(mut self, $name: $type) -> Self {
            self.0.$name = $value;
            self
        }
    )*};
}

impl Attributes {
    /// All at their defaults.
    pub fn new() -> Self {
        Self::default()
    }

    setters! {
        activation: Activation => activation as u32;
        axes: &[i32] => axes.iter().fold(0, |mask, axis| mask | 1 << (axis & 31));
        causal: Causal => causal as u32;
        chunk_rows: i64 => chunk_rows;
        classes: i64 => classes;
        count: i64 => count;
        delta: f32 => real(delta);
        distribution: Distribution => distribution as u32;
        dropout: f32 => dropout;
        dtype: DType => dtype as u32;
        epsilon: f32 => real(epsilon);
        gelu_form: GeluForm => gelu_form as u32;
        keep_axes: bool => keep_axes.into();
        label_smoothing: f32 => label_smoothing;
        permutation: &[u8] => std::array::from_fn(|at| permutation.get(at).copied().unwrap_or(0));
        rope_pairing: RopePairing => rope_pairing as u32;
        salt: u32 => salt;
        scale: f32 => real(scale);
        window: i64 => window;
    }

    /// Sets the label that a loss does not count.
    #[must_use]
    pub fn ignore_label(mut self, label: i64) -> Self {
        self.0.has_ignore_label = 1;
        self.0.ignore_label = label;
        self
    }
}

impl From<sys::sm86t_attributes> for Attributes {
    fn from(mut raw: sys::sm86t_attributes) -> Self {
        raw.size = sys::sm86t_attributes::default().size; // or the library would read past it
        Attributes(raw)
    }
}
