//! What the models see of a trace: some clipped samples, or centred products of them.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::simd::vectorized;
use leak_core::source::{Subset, for_each_batch};
use leak_core::{MAX_MAGNITUDE, with_traces};

use super::study::{Fence, Study, clip};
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

/// The type of the features: `f64`, or `i16` for the samples of integer traces, which is several times faster.
pub trait Value: Sample {
    type Bound: Copy + Default + Sync;

    /// A fence's ends, and what is taken off the clipped values.
    fn bounds(fence: &Fence) -> [Self::Bound; 3];

    fn clipped<T: Sample>(value: T, bounds: [Self::Bound; 3]) -> Self;

    fn offset(fence: &Fence) -> f64;
}

impl Value for f64 {
    type Bound = f64;

    fn bounds(fence: &Fence) -> [f64; 3] {
        [fence.low, fence.high, 0.0]
    }

    #[inline(always)]
    fn clipped<T: Sample>(value: T, [low, high, _]: [f64; 3]) -> f64 {
        clip(value.widen(), low, high)
    }

    fn offset(_: &Fence) -> f64 {
        0.0
    }
}

impl Value for i16 {
    type Bound = i32;

    fn bounds(fence: &Fence) -> [i32; 3] {
        [fence.low, fence.high, Self::offset(fence)].map(|bound| bound as i32)
    }

    #[inline(always)]
    fn clipped<T: Sample>(value: T, [low, high, offset]: [i32; 3]) -> i16 {
        // Floats never come this way, and need no code for it.
        if T::LIMITS.is_none() {
            0
        } else {
            value.code().max(low).min(high).wrapping_sub(offset) as i16
        }
    }

    /// Near the mean, since small codes multiply faster; and such that the whole fence fits.
    fn offset(fence: &Fence) -> f64 {
        clip(libm::round(fence.mean), fence.high - 32_767.0, fence.low + 32_768.0)
    }
}

/// The values of some features, for every trace.
pub struct Features<'a, V: Value = f64> {
    study: &'a Study<'a>,
    stage: &'static str,
    /// The samples read, rising; and each of their three bounds.
    samples: Vec<usize>,
    bounds: [Vec<V::Bound>; 3],
    /// Places in `samples`, and the samples' means.
    products: Option<(Vec<[usize; 2]>, Vec<f64>)>,
    /// Which of how many passes over the source this stage is at.
    pub pass: (usize, usize),
}

impl Study<'_> {
    /// These `samples`, which rise.
    pub fn samples<V: Value>(&self, samples: Vec<usize>, stage: &'static str) -> Features<'_, V> {
        let bound =
            |which: usize| samples.iter().map(|&j| V::bounds(&self.fences[j])[which]).collect();
        let bounds = [0, 1, 2].map(bound);
        Features { study: self, stage, samples, bounds, products: None, pass: (0, 1) }
    }

    /// The centred products of these `pairs` of samples.
    pub fn products(&self, pairs: &[[usize; 2]], stage: &'static str) -> Features<'_> {
        let samples = sorted_union(pairs.as_flattened().iter().copied());
        let place = |sample: usize| samples.partition_point(|&other| other < sample);
        let means = samples.iter().map(|&sample| self.fences[sample].mean).collect();
        let products = Some((pairs.iter().map(|pair| pair.map(place)).collect(), means));
        Features { products, ..self.samples(samples, stage) }
    }
}

pub fn sorted_union(items: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut items: Vec<usize> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

impl<V: Value> Features<'_, V> {
    /// `traces` start at the first of the samples.
    fn gather<T: Sample>(&self, traces: Traces<'_, T>, rows: &[u32], out: &mut [V]) -> Result<()> {
        let products =
            self.products.as_ref().map(|(pairs, means)| CentredProducts::new(pairs, means));
        let (products, len) = (products.transpose()?, self.samples.len());
        let (mut factors, mut multiplied) = (vec![V::default(); len], vec![0.0; self.width()]);
        let [lows, highs, offsets] = self.bounds.each_ref().map(|bounds| &bounds[..len]);
        vectorized(
            #[inline(always)]
            || {
                for (index, out) in out.chunks_exact_mut(self.width()).enumerate() {
                    let clipped =
                        &mut (if products.is_some() { &mut factors[..] } else { &mut *out })[..len];

                    if traces.samples() == len {
                        let trace = &fetch(traces, rows, index)[..len];
                        for j in 0..len {
                            clipped[j] = V::clipped(trace[j], [lows[j], highs[j], offsets[j]]);
                        }
                    } else {
                        let (trace, first) = (traces.row(rows[index] as usize), self.samples[0]);
                        for (j, sample) in self.samples.iter().enumerate() {
                            clipped[j] =
                                V::clipped(trace[sample - first], [lows[j], highs[j], offsets[j]]);
                        }
                    }
                    if let Some(products) = products {
                        products.apply(&factors, &mut multiplied)?;
                        for (out, &product) in out.iter_mut().zip(&multiplied) {
                            *out = V::nearest(clip(product, -MAX_MAGNITUDE, MAX_MAGNITUDE));
                        }
                    }
                }
                Ok(())
            },
        )
    }
}

impl<V: Value> Rows<V> for Features<'_, V> {
    type Error = JobError;

    fn width(&self) -> usize {
        self.products.as_ref().map_or(self.samples.len(), |(pairs, _)| pairs.len())
    }

    fn for_each_batch(&self, end: usize, visit: Visit<'_, V>) -> Result<(), JobError> {
        let span: Vec<usize> = (self.samples[0]..=self.samples[self.samples.len() - 1]).collect();
        let source = Subset::new(self.study.source, Some(&span))?.with_rows(0..end)?;
        for_each_batch(&source, 0..span.len(), |rows, batch| {
            // Parts small enough for a lively progress bar.
            for part in leak_core::parallel::blocks(rows.len(), 1 << 17) {
                let first = rows.start + part.start;
                self.study.monitor.report(
                    self.stage,
                    self.pass.0 * end + first,
                    self.pass.1 * end,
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
