#![doc = include_str!("../README.md")]
#![no_std]

#[cfg(feature = "alloc")]
extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

#[doc(hidden)]
pub mod cholesky;
mod error;
#[cfg(any(feature = "ndarray", feature = "nalgebra"))]
mod interop;
#[doc(hidden)]
pub mod math;
mod noise;
#[doc(hidden)]
pub mod pack;
#[doc(hidden)]
pub mod parallel;
#[doc(hidden)]
pub mod quadrature;
pub mod random;
mod sample;
mod setters;
#[doc(hidden)]
pub mod simd;
#[cfg(feature = "alloc")]
pub mod source;
pub mod storage;
pub mod store;
mod traces;

pub use error::{Error, Result};
pub use math::Float;
pub use sample::{MAX_MAGNITUDE, Sample, Sum};
pub use traces::{Label, MAX_CLASSES, Traces, check_labels};
