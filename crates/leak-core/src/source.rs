//! Traces that can be read again and again, a batch at a time.

use alloc::boxed::Box;
use alloc::vec::Vec;
use core::fmt;
use core::ops::{ControlFlow, Range};

use crate::{Error, Sample, Traces};

/// Why a job over a [`Source`] did not finish.
#[derive(Debug)]
#[non_exhaustive]
pub enum JobError {
    /// The traces, labels or settings were refused.
    Input(Error),
    /// The source could not be read.
    Read(Box<dyn core::error::Error + Send + Sync>),
    /// The [`Monitor`] asked to stop.
    Cancelled,
}

impl JobError {
    fn relocate(
        self,
        to_row: impl FnOnce(usize) -> usize,
        to_column: impl FnOnce(usize) -> usize,
    ) -> Self {
        match self {
            Self::Input(error) => Self::Input(error.relocate(to_row, to_column)),
            other => other,
        }
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Input(error)
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(error) => error.fmt(f),
            Self::Read(error) => error.fmt(f),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl core::error::Error for JobError {}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: &'static str,
    /// The part of this stage that is done, from 0 to 1.
    pub fraction: f64,
}

/// Hears of a job's progress, and may cancel it.
#[derive(Clone, Copy, Default)]
pub struct Monitor<'a>(Option<&'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)>);

impl<'a> Monitor<'a> {
    /// Calls `listener` between batches. `Break` ends the job with [`JobError::Cancelled`].
    pub fn new(listener: &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)) -> Self {
        Self(Some(listener))
    }

    /// Tells the listener that `done` of a stage's `total` steps are done.
    pub fn report(self, stage: &'static str, done: usize, total: usize) -> Result<(), JobError> {
        let progress = Progress { stage, fraction: done as f64 / total.max(1) as f64 };
        match self.0.map(|listener| listener(progress)) {
            Some(ControlFlow::Break(())) => Err(JobError::Cancelled),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Monitor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}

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

/// Some rows and samples of another source.
pub struct Subset<'a> {
    source: &'a dyn Source,
    rows: Range<usize>,
    samples: Vec<usize>,
}

impl<'a> Subset<'a> {
    /// These `samples` of `source`, or all of them, in rising order and each once.
    pub fn new(source: &'a dyn Source, samples: Option<&[usize]>) -> Result<Self, Error> {
        let mut samples =
            samples.map_or_else(|| (0..source.samples()).collect(), <[usize]>::to_vec);
        samples.sort_unstable();
        samples.dedup();
        let last = samples
            .last()
            .ok_or(Error::Setting { name: "a trace", rule: "have at least one sample" })?;
        Error::check_index("sample", *last, source.samples())?;
        Ok(Self { source, rows: 0..source.traces(), samples })
    }

    /// Keeps only these `rows` of the other source.
    pub fn with_rows(self, rows: Range<usize>) -> Result<Self, Error> {
        let last = rows.clone().last().ok_or(Error::NoTraces)?;
        Error::check_index("row", last, self.source.traces())?;
        Ok(Self { rows, ..self })
    }

    /// Where each sample lies in the other source.
    pub fn positions(&self) -> &[usize] {
        &self.samples
    }

    /// An error about this subset, with the row and column that it has in the other source.
    pub fn relocate(&self, error: JobError) -> JobError {
        error.relocate(
            |row| self.rows.start + row,
            |column| self.samples.get(column).copied().unwrap_or(column),
        )
    }

    fn runs(&self, samples: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        self.samples[samples].chunk_by(|a, b| a + 1 == *b).map(|run| run[0]..run[0] + run.len())
    }

    /// Copies the runs side by side; `_example` tells the sample type.
    fn join<T: Sample>(
        &self,
        _example: Traces<'_, T>,
        rows: Range<usize>,
        samples: Range<usize>,
    ) -> Result<Batch<'static>, JobError> {
        let (mut values, mut done) = (alloc::vec![T::default(); rows.len() * samples.len()], 0);
        for run in self.runs(samples.clone()) {
            let batch = self.source.read(rows.clone(), run.clone())?;
            for (out, trace) in values.chunks_mut(samples.len()).zip(batch.traces::<T>()?.iter()) {
                out[done..].iter_mut().zip(trace).for_each(|(out, &value)| *out = value);
            }
            done += run.len();
        }
        Ok(Block::Decoded(values, samples.len()).into())
    }
}

impl Source for Subset<'_> {
    fn traces(&self) -> usize {
        self.rows.len()
    }

    fn samples(&self) -> usize {
        self.samples.len()
    }

    fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError> {
        let rows = self.rows.start + rows.start..self.rows.start + rows.end;
        let (first, last) = (self.samples[samples.start], self.samples[samples.end - 1]);
        if last - first < samples.len() {
            return self.source.read(rows, first..last + 1);
        }
        with_traces!(&self.source.read(rows.start..rows.start + 1, first..first + 1)?, example => self.join(example, rows, samples))
    }

    fn lends(&self) -> bool {
        self.source.lends()
            && self.samples[self.samples.len() - 1] - self.samples[0] < self.samples.len()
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
