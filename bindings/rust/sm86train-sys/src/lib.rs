//! The C declarations of libsm86train. The `sm86train` crate is the safe way to use them.
//!
//! A struct's `Default` is the library's: its size is set, and all else is zero.
#![no_std]
#![allow(non_camel_case_types)]

macro_rules! handle {
    ($name:ident) => {
        #[repr(C)]
        pub struct $name {
            _opaque: [u8; 0],
            _unmovable: core::marker::PhantomData<(*mut u8, core::marker::PhantomPinned)>,
        }
    };
}

macro_rules! sized {
    ($name:ident) => {
        impl Default for $name {
            fn default() -> Self {
                // SAFETY: every field is a number, a pointer or an optional function.
                let mut zeros: Self = unsafe { core::mem::zeroed() };
                zeros.size = core::mem::size_of::<Self>() as u32;
                zeros
            }
        }
    };
}

#[rustfmt::skip]
mod declarations;
pub use declarations::*;
