use alloc::vec::Vec;
use core::fmt;
use core::ops::Range;

use super::{Batch, Block, JobError, Source};
use crate::{Error, Sample, Traces, with_traces};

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

impl fmt::Debug for Subset<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Subset")
            .field("rows", &self.rows)
            .field("samples", &self.samples)
            .finish_non_exhaustive()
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
