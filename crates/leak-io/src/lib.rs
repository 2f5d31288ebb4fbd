#![doc = include_str!("../README.md")]

mod array;
mod decode;
mod error;
mod file;
mod formats;
mod inflate;
mod integers;
mod item;
mod number;
mod output;
mod strided;

pub use array::Array;
pub use error::{Error, Result};
pub use file::{Entry, File};
pub use formats::{Format, RawLayout};
pub use leak_core::source::{Batch, Block, JobError, Source, Subset, for_each_batch};
pub use leak_core::{Sample, Traces, with_traces};
pub use number::{ByteOrder, Number};
pub use output::{NpyWriter, Output};
