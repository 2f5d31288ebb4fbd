#![doc = include_str!("../README.md")]

mod array;
mod error;
mod file;
mod hdf5;
mod npy;
mod output;

pub use array::{Array, Number};
pub use error::{Error, Result};
pub use file::{Entry, File};
pub use leak_core::source::Source;
pub use output::{NpyWriter, Output};
