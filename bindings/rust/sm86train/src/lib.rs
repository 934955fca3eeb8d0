//! Training on NVIDIA SM86 GPUs and on the CPU, with libsm86train.
//!
//! A [`Device`] runs single ops on [`Tensor`]s. A [`Store`] holds parameters, and a [`Graph`]
//! records the ops that use them, works out their gradients and trains them. Ops are named by their
//! contracts, which `sm86train/ops.h` lists. Every handle may be dropped in any order, and all work
//! is queued on the default stream.
#![warn(missing_docs, clippy::undocumented_unsafe_blocks)]

mod attributes;
mod device;
mod element;
mod error;
mod graph;
mod store;
mod tensor;

pub use attributes::{Activation, Attributes, Causal, Distribution, GeluForm, RopePairing};
pub use device::Device;
pub use element::{Bf16, DType, Element, F16};
pub use error::{Error, ErrorKind, Result};
pub use graph::{CompileOptions, Graph, Phases, Value};
pub use sm86train_sys as sys;
pub use store::{Optimizer, Parameter, Part, Report, Store};
pub use tensor::Tensor;
