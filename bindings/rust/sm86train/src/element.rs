use crate::{sys, Error, Result};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum DType {
    F32 = sys::SM86T_F32,
    Bf16 = sys::SM86T_BF16,
    F16 = sys::SM86T_F16,
    I32 = sys::SM86T_I32,
    I64 = sys::SM86T_I64,
    U8 = sys::SM86T_U8,
    /// One byte, which the host reads and writes as a `u8`. Zero is false.
    Bool = sys::SM86T_BOOL,
}

impl DType {
    pub(crate) fn from_raw(raw: sys::sm86t_dtype) -> Result<Self> {
        use DType::*;
        [F32, Bf16, F16, I32, I64, U8, Bool]
            .into_iter()
            .find(|dtype| *dtype as u32 == raw)
            .ok_or_else(|| Error::invalid(format!("this crate does not know the type {raw}")))
    }

    pub(crate) fn bytes(self) -> usize {
        // SAFETY: it takes any number.
        unsafe { sys::sm86t_dtype_bytes(self as u32) as usize }
    }

    pub(crate) fn check_held_as<T: Element>(self) -> Result<()> {
        if self == T::DTYPE || (self, T::DTYPE) == (DType::Bool, DType::U8) {
            return Ok(());
        }
        Err(Error::invalid(format!("a tensor is {self:?}, and its values {:?}", T::DTYPE)))
    }
}

/// The bits of a bfloat16.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct Bf16(pub u16);

/// The bits of an IEEE half.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(transparent)]
pub struct F16(pub u16);

mod sealed {
    pub trait Sealed {}
}

/// A type that tensors hold. Every pattern of bits is one of its values.
pub trait Element: Copy + Default + sealed::Sealed {
    /// What the library calls it.
    const DTYPE: DType;
}

macro_rules! elements {
    ($($host:ty => $dtype:ident),*) => {$(
        impl sealed::Sealed for $host {}
        impl Element for $host {
            const DTYPE: DType = DType::$dtype;
        }
    )*};
}

elements!(f32 => F32, Bf16 => Bf16, F16 => F16, i32 => I32, i64 => I64, u8 => U8);
