//! What the models see of a trace: some clipped samples, or centred products of them.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::simd::vectorized;
use leak_core::source::for_each_batch;
use leak_core::{MAX_MAGNITUDE, with_traces};

use super::study::{Study, clip};
use crate::deal::{Rows, Visit, fetch};
use crate::{CentredProducts, JobError, Result, Sample, Traces};

/// What a template takes of a trace.
#[derive(Clone, Copy, Debug)]
pub enum Feature<S = usize> {
    Sample(S),
    /// The centred product of two samples.
    Product([S; 2]),
}

impl<S> Feature<S> {
    pub fn factors(&self) -> &[S] {
        match self {
            Self::Sample(sample) => core::slice::from_ref(sample),
            Self::Product(pair) => pair,
        }
    }

    pub fn map<R>(self, convert: impl Fn(S) -> R) -> Feature<R> {
        match self {
            Self::Sample(sample) => Feature::Sample(convert(sample)),
            Self::Product(pair) => Feature::Product(pair.map(convert)),
        }
    }
}

/// The values of some features, for every trace.
pub struct Features<'a> {
    study: &'a Study<'a>,
    stage: &'static str,
    /// The samples read, rising; the next three are their fences.
    samples: Vec<usize>,
    lows: Vec<f64>,
    highs: Vec<f64>,
    means: Vec<f64>,
    /// Places in `samples`.
    pairs: Option<Vec<[usize; 2]>>,
    /// Which of how many passes over the source this stage is at.
    pub pass: (usize, usize),
}

impl Study<'_> {
    /// These `samples`, which rise.
    pub fn samples(&self, samples: Vec<usize>, stage: &'static str) -> Features<'_> {
        let fences = || samples.iter().map(|&sample| self.fences[sample]);
        let (lows, highs) = fences().map(|fence| (fence.low, fence.high)).unzip();
        let means = fences().map(|fence| fence.mean).collect();
        Features { study: self, stage, samples, lows, highs, means, pairs: None, pass: (0, 1) }
    }

    /// The centred products of these `pairs` of samples.
    pub fn products(&self, pairs: &[[usize; 2]], stage: &'static str) -> Features<'_> {
        let samples = sorted_union(pairs.as_flattened().iter().copied());
        let place = |sample: usize| samples.partition_point(|&other| other < sample);
        let pairs = Some(pairs.iter().map(|pair| pair.map(place)).collect());
        Features { pairs, ..self.samples(samples, stage) }
    }
}

pub fn sorted_union(items: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut items: Vec<usize> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

impl Features<'_> {
    /// `traces` start at the first of the samples.
    fn gather<T: Sample>(
        &self,
        traces: Traces<'_, T>,
        rows: &[u32],
        out: &mut [f64],
    ) -> Result<()> {
        let products = self
            .pairs
            .as_deref()
            .map(|pairs| CentredProducts::new(pairs, &self.means))
            .transpose()?;
        let mut factors = vec![0.0; self.samples.len()];
        vectorized(
            #[inline(always)]
            || {
                for (index, out) in out.chunks_exact_mut(self.width()).enumerate() {
                    let clipped = if products.is_some() { &mut factors[..] } else { &mut *out };
                    let fenced = clipped.iter_mut().zip(&self.lows).zip(&self.highs);
                    let trace = fetch(traces, rows, index);
                    if trace.len() == self.samples.len() {
                        for (((out, &low), &high), value) in fenced.zip(trace) {
                            *out = clip(value.widen(), low, high);
                        }
                    } else {
                        for (((out, &low), &high), sample) in fenced.zip(&self.samples) {
                            *out = clip(trace[sample - self.samples[0]].widen(), low, high);
                        }
                    }
                    if let Some(products) = products {
                        products.apply(&factors, out)?;
                        out.iter_mut().for_each(|product| {
                            *product = clip(*product, -MAX_MAGNITUDE, MAX_MAGNITUDE)
                        });
                    }
                }
                Ok(())
            },
        )
    }
}

impl Rows<f64> for Features<'_> {
    type Error = JobError;

    fn width(&self) -> usize {
        self.pairs.as_ref().map_or(self.samples.len(), Vec::len)
    }

    fn for_each_batch(&self, visit: Visit<'_, f64>) -> Result<(), JobError> {
        let (span, total) =
            (self.samples[0]..self.samples[self.samples.len() - 1] + 1, self.study.traces());
        for_each_batch(self.study.source, span, |rows, batch| {
            // Parts small enough for a lively progress bar.
            for part in leak_core::parallel::blocks(rows.len(), 1 << 17) {
                let first = rows.start + part.start;
                self.study.monitor.report(
                    self.stage,
                    self.pass.0 * total + first,
                    self.pass.1 * total,
                )?;
                visit(
                    first..first + part.len(),
                    &|rows, out| with_traces!(batch, traces => self.gather(traces.rows(part.clone()), rows, out)),
                )?;
            }
            Ok(())
        })
    }
}
