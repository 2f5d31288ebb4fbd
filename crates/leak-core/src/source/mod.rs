//! Traces that can be read again and again, a batch at a time.

mod job;
mod subset;

use alloc::vec::Vec;
use core::ops::Range;

pub use self::job::{JobError, Monitor, Progress};
pub use self::subset::Subset;
use crate::{Error, Sample, Traces};

/// Traces of one sample type, lent by a source or decoded for the occasion.
#[derive(Clone, Debug)]
pub enum Block<'a, T> {
    /// Traces that lie in memory as they are needed.
    Lent(Traces<'a, T>),
    /// Consecutive traces, and the number of samples in each.
    Decoded(Vec<T>, usize),
}

impl<T: Sample> Block<'_, T> {
    /// The traces.
    pub fn traces(&self) -> Result<Traces<'_, T>, Error> {
        match self {
            Self::Lent(traces) => Ok(*traces),
            Self::Decoded(values, samples) => Traces::new(values, *samples),
        }
    }
}

/// A [`Block`] of any sample type.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "one variant for each sample type")]
pub enum Batch<'a> {
    U8(Block<'a, u8>),
    I8(Block<'a, i8>),
    U16(Block<'a, u16>),
    I16(Block<'a, i16>),
    F32(Block<'a, f32>),
    F64(Block<'a, f64>),
}

impl<'a, T: Sample> From<Block<'a, T>> for Batch<'a> {
    fn from(block: Block<'a, T>) -> Self {
        T::erase(block)
    }
}

/// Evaluates an expression with the [`Traces`] of a [`Batch`], whatever their type.
#[macro_export]
macro_rules! with_traces {
    ($batch:expr, $traces:ident => $body:expr) => {
        $crate::with_traces!(@ $batch, $traces, $body, U8 I8 U16 I16 F32 F64)
    };
    (@ $batch:expr, $traces:ident, $body:expr, $($variant:ident)*) => {
        match $batch {
            $($crate::source::Batch::$variant(block) => {
                let $traces = block.traces()?;
                $body
            })*
        }
    };
}

impl Batch<'_> {
    /// The traces, which must be of type `T`.
    pub fn traces<T: Sample>(&self) -> Result<Traces<'_, T>, Error> {
        let mixed = Error::Setting { name: "a source", rule: "keep to one sample type" };
        T::recover(self).ok_or(mixed)?.traces()
    }
}

/// A matrix of traces in memory or in a file. [`Traces`] is one.
pub trait Source: Sync {
    /// The number of traces.
    fn traces(&self) -> usize;

    /// The number of samples in a trace.
    fn samples(&self) -> usize;

    /// Reads a part of the matrix, which lies within it and is not empty.
    fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError>;

    /// Whether [`read`](Self::read) lends memory, so that a large batch costs nothing.
    fn lends(&self) -> bool {
        false
    }
}

impl<T: Sample> Source for Traces<'_, T> {
    fn traces(&self) -> usize {
        self.len()
    }

    fn samples(&self) -> usize {
        Traces::samples(self)
    }

    fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError> {
        Ok(Block::Lent(self.rows(rows).columns(samples)).into())
    }

    fn lends(&self) -> bool {
        true
    }
}

/// Reads `samples` of every trace, and calls `visit` with each batch's rows and values.
///
/// Rows and columns in `visit`'s errors count within the batch, and come out as the source's.
pub fn for_each_batch(
    source: &dyn Source,
    samples: Range<usize>,
    mut visit: impl FnMut(Range<usize>, &Batch<'_>) -> Result<(), JobError>,
) -> Result<(), JobError> {
    fn size_of_sample<T>(_example: Traces<'_, T>) -> usize {
        size_of::<T>()
    }
    let values = if source.lends() || source.traces() == 0 || samples.is_empty() {
        1 << 28
    } else {
        // Allocators reuse this much memory; more is faulted in afresh for each batch.
        (16 << 20)
            / with_traces!(&source.read(0..1, samples.start..samples.start + 1)?, example => size_of_sample(example))
    };
    let step = (values / samples.len().max(1)).clamp(1, 1 << 20);
    for rows in crate::parallel::blocks(source.traces(), step) {
        let batch = source.read(rows.clone(), samples.clone())?;
        let shape = with_traces!(&batch, traces => (traces.len(), Traces::samples(&traces)));
        Error::check_shape("traces in the batch", rows.len(), shape.0)?;
        Error::check_shape("samples in the batch", samples.len(), shape.1)?;
        visit(rows.clone(), &batch).map_err(|error| {
            error.relocate(|row| rows.start + row, |column| samples.start + column)
        })?;
    }
    Ok(())
}
