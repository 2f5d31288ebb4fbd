//! Exact class sums for many sets of labels at once.
//!
//! Under the observed prior, first-order statistics need no squares by class: one sum of squares
//! serves every class of every target.

use alloc::vec::Vec;

use fearless_simd::{Simd, dispatch, i32x16, prelude::*, u16x32, u32x16};
use leak_core::{Label, Sample, Sum, Traces, parallel, simd};

use super::by_class::ByClass;
use crate::snr::{Parts, Strip};

/// The samples summed side by side.
const WIDTH: usize = 32;

/// The traces of which a strip is packed at a time. The second-level cache holds it, and their
/// codes sum within an `i32`.
const ROWS: usize = 1 << 13;

/// The blocks of rows that are sorted by class at a time.
const BLOCKS: usize = 16;
/// The strips packed together, so that a row is read several cache lines at a time.
const BAND: usize = 8;

/// Between the strips of a band; off a power of two, so that they fall in different cache sets.
const PITCH: usize = ROWS + 17;

/// The sums of [`WIDTH`] samples: of the even ones, and of the odd ones.
type Sums = [[i64; WIDTH / 2]; 2];

/// Sums of at most 2³¹ traces of integer samples, less a constant.
pub struct TargetSums {
    classes: Vec<usize>,
    /// Strip by strip: the squares, the classes of the first target, those of the second, and so on.
    sums: Vec<Sums>,
    per_strip: usize,
}

impl TargetSums {
    pub const MAX_TRACES: usize = i32::MAX as usize;

    /// Empty sums, given each target's number of `classes`.
    pub fn new(classes: Vec<usize>, samples: usize) -> Self {
        let per_strip = 1 + classes.iter().sum::<usize>();
        let sums =
            leak_core::storage::zeros([[0; WIDTH / 2]; 2], samples.div_ceil(WIDTH) * per_strip);
        Self { classes, sums, per_strip }
    }

    /// Adds traces whose shape and labels have been checked.
    pub fn add<T: Sample>(&mut self, traces: Traces<'_, T>, targets: &[&[Label]]) {
        // Narrow traces go in narrow bands, so that all threads have one.
        let band = BAND.min(traces.samples().div_ceil(4 * WIDTH));
        for rows in parallel::blocks(traces.len(), ROWS * BLOCKS) {
            let (traces, work) = (traces.rows(rows.clone()), rows.len() * targets.len());
            let sort = |block: core::ops::Range<usize>| {
                let sorted = |(labels, &classes): (&&[Label], _)| {
                    ByClass::new(&labels[rows.start..][block.clone()], classes)
                };
                Ok::<Vec<_>, core::convert::Infallible>(
                    targets.iter().zip(&self.classes).map(sorted).collect(),
                )
            };
            let Ok(groups) = parallel::try_map(work, parallel::blocks(rows.len(), ROWS), sort);
            let bands = self
                .sums
                .chunks_mut(band * self.per_strip)
                .zip(parallel::blocks(traces.samples(), band * WIDTH));
            parallel::for_each(work * traces.samples(), bands, |(strips, samples)| {
                let mut buffer = Vec::new();
                let packed = simd::aligned(&mut buffer, band * PITCH * WIDTH).as_chunks_mut().0;
                for (block, groups) in parallel::blocks(traces.len(), ROWS).zip(&groups) {
                    let traces = traces.rows(block).columns(samples.clone());
                    simd::vectorized(
                        #[inline(always)]
                        || pack(traces, packed),
                    );
                    for (strip, packed) in
                        strips.chunks_mut(self.per_strip).zip(packed.as_chunks().0)
                    {
                        dispatch!(simd::level(), simd => add_strip(simd, strip, packed, traces.len(), groups));
                    }
                }
            });
        }
    }

    /// Takes a target's variance apart at each sample, given its classes' `counts` and `values`.
    pub fn decompose(
        &self,
        target: usize,
        counts: &[u64],
        values: &[f64],
        out: &mut [f64],
        finish: fn(Parts) -> f64,
    ) {
        let (traces, first) =
            (counts.iter().sum::<u64>(), 1 + self.classes[..target].iter().sum::<usize>());
        let per_trace = (traces as f64).recip();
        for (strip, out) in self.sums.chunks(self.per_strip).zip(out.chunks_mut(WIDTH)) {
            let (classes, mut totals, mut parts) =
                (&strip[first..][..counts.len()], [0; WIDTH], Strip::<WIDTH>::new());
            simd::vectorized(
                #[inline(always)]
                || {
                    for class in classes {
                        simd::keep_lanes::<WIDTH>();
                        totals
                            .iter_mut()
                            .zip(class.as_flattened())
                            .for_each(|(total, sum)| *total += sum);
                    }
                    let means = simd::map(totals, |total| total as f64 / traces as f64);
                    for ((class, &count), &value) in classes.iter().zip(counts).zip(values) {
                        simd::keep_lanes::<WIDTH>();
                        for (lane, &sum) in class.as_flattened().iter().enumerate() {
                            parts.add(
                                lane,
                                count as f64 * per_trace,
                                sum as f64 / count as f64 - means[lane],
                                value,
                            );
                        }
                    }
                },
            );
            for (sample, out) in out.iter_mut().enumerate() {
                let lane = sample % 2 * (WIDTH / 2) + sample / 2;
                let scatter =
                    i64::scatter(traces, totals[lane], totals[lane], strip[0].as_flattened()[lane]);
                let parts = parts.at(lane);
                // What rounding leaves of no noise at all is none.
                let noise = Some(scatter * per_trace - parts.signal)
                    .filter(|noise| *noise > 1e-12 * parts.signal);
                *out = finish(Parts { noise: noise.unwrap_or(0.0), ..parts });
            }
        }
    }
}

/// Copies the first strip of all traces, then the second, and so on.
#[inline(always)]
fn pack<T: Sample>(traces: Traces<'_, T>, packed: &mut [[u16; WIDTH]]) {
    #[inline(always)]
    fn copy<T: Sample>(values: &[T], out: &mut [u16; WIDTH]) {
        let Some([least, _]) = T::LIMITS else { return };
        for (out, value) in out.iter_mut().zip(values) {
            *out = (value.code() - least.code()) as u16;
        }
    }
    for (row, trace) in traces.iter().enumerate() {
        simd::prefetch(traces.row((row + 16).min(traces.len() - 1)));
        let (whole, rest) = trace.as_chunks::<WIDTH>();
        for (strip, &values) in whole.iter().enumerate() {
            simd::keep_lanes::<WIDTH>();
            copy(&values, &mut packed[strip * PITCH + row]);
        }
        if !rest.is_empty() {
            copy(rest, &mut packed[whole.len() * PITCH + row]);
        }
    }
}

/// Pairs of codes, and the high one of each. Sums of these two give the sums of both codes.
#[inline(always)]
fn words<S: Simd>(simd: S, codes: &[u16; WIDTH]) -> [u32x16<S>; 2] {
    let pairs: u32x16<S> = u16x32::from_slice(simd, codes).bitcast();
    [pairs, pairs >> 16]
}

/// The even samples and the odd ones, from a sum of `count` [`words`]; about the middle code.
#[inline(always)]
fn sides<S: Simd>([pairs, high]: [u32x16<S>; 2], count: usize) -> [i32x16<S>; 2] {
    let middle = (count as u32) << 15;
    let sides = [(pairs - (high << 16) - middle).bitcast(), (high - middle).bitcast()];
    if cfg!(target_endian = "big") { [sides[1], sides[0]] } else { sides }
}

#[inline(always)]
fn add_to<S: Simd>(totals: &mut Sums, terms: [i32x16<S>; 2]) {
    for (totals, terms) in totals.iter_mut().zip(terms) {
        let (low, high) = terms.widen();
        for (totals, terms) in totals.as_chunks_mut::<8>().0.iter_mut().zip([low, high]) {
            (terms + fearless_simd::i64x8::from_slice(terms.simd, totals)).store_slice(totals);
        }
    }
}

#[inline(always)]
fn add_strip<S: Simd>(
    simd: S,
    strip: &mut [Sums],
    packed: &[[u16; WIDTH]; PITCH],
    rows: usize,
    groups: &[ByClass],
) {
    let mut squares = strip[0];
    for codes in &packed[..rows] {
        let [even, odd] = sides(words(simd, codes), 1);
        add_to(&mut squares, [even * even, odd * odd]);
    }
    strip[0] = squares;
    let mut next = 1;
    for groups in groups {
        for rows in groups.iter() {
            strip.get(next + 2).inspect(|upcoming| simd::prefetch(upcoming.as_flattened()));
            let mut sums = [u32x16::splat(simd, 0); 2];
            for &row in rows {
                let [pairs, high] = words(simd, &packed[row as usize % ROWS]);
                sums = [sums[0] + pairs, sums[1] + high];
            }
            add_to(&mut strip[next], sides(sums, rows.len()));
            next += 1;
        }
    }
}
