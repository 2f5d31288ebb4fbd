//! Exact class sums for many sets of labels at once.
//!
//! Under the observed prior, first-order statistics need no squares by class: one sum of squares
//! serves every class of every target.

use alloc::vec;
use alloc::vec::Vec;

use fearless_simd::{Simd, dispatch, i16x32, i32x16, prelude::*};
use leak_core::{Label, Sample, Sum, Traces, parallel, simd};

use super::by_class::ByClass;

/// The samples summed side by side.
const WIDTH: usize = 32;

/// The traces of which a strip is packed at a time. The second-level cache holds it, and their
/// codes sum within an `i32`.
const ROWS: usize = 1 << 13;

/// The blocks of rows that are sorted by class at a time.
const BLOCKS: usize = 16;

/// The strips packed together, so that a row is read several cache lines at a time.
const BAND: usize = 4;

/// Between the strips of a band; off a power of two, so that they fall in different cache sets.
const PITCH: usize = ROWS + 17;

/// The sums of [`WIDTH`] samples: of the even ones, and of the odd ones.
type Sums = [[i64; WIDTH / 2]; 2];

struct Strip {
    squares: Sums,
    /// The classes of the first target, then those of the second, and so on.
    classes: Vec<Sums>,
}

/// Sums of at most 2³¹ traces of integer samples, less a constant.
pub struct TargetSums {
    classes: Vec<usize>,
    strips: Vec<Strip>,
}

impl TargetSums {
    pub const MAX_TRACES: usize = i32::MAX as usize;

    /// Empty sums, given each target's number of `classes`.
    pub fn new(classes: Vec<usize>, samples: usize) -> Self {
        let empty = || Strip {
            squares: Sums::default(),
            classes: vec![[[0; WIDTH / 2]; 2]; classes.iter().sum()],
        };
        Self { strips: (0..samples.div_ceil(WIDTH)).map(|_| empty()).collect(), classes }
    }

    /// Adds traces whose shape and labels have been checked.
    pub fn add<T: Sample>(&mut self, traces: Traces<'_, T>, targets: &[&[Label]]) {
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
            let bands =
                self.strips.chunks_mut(BAND).zip(parallel::blocks(traces.samples(), BAND * WIDTH));
            parallel::for_each(work * traces.samples(), bands, |(strips, samples)| {
                let mut buffer = Vec::new();
                let packed =
                    simd::aligned(&mut buffer, strips.len() * PITCH * WIDTH).as_chunks_mut().0;
                for (block, groups) in parallel::blocks(traces.len(), ROWS).zip(&groups) {
                    let traces = traces.rows(block).columns(samples.clone());
                    simd::vectorized(
                        #[inline(always)]
                        || pack(traces, packed),
                    );
                    for (strip, packed) in strips.iter_mut().zip(packed.chunks(PITCH)) {
                        dispatch!(simd::level(), simd => strip.add(simd, &packed[..traces.len()], groups));
                    }
                }
            });
        }
    }

    /// Writes a target's sum at a sample, class by class, and returns Σ (x − x̄)² over all its `traces`.
    pub fn at(&self, target: usize, sample: usize, traces: u64, sums: &mut [f64]) -> f64 {
        let (strip, side, lane) = (&self.strips[sample / WIDTH], sample % 2, sample % WIDTH / 2);
        let (classes, mut total) = (&strip.classes[self.classes[..target].iter().sum()..], 0);
        for (sum, class) in sums.iter_mut().zip(classes) {
            total += class[side][lane];
            *sum = class[side][lane] as f64;
        }
        i64::scatter(traces, total, total, strip.squares[side][lane])
    }
}

/// Copies the first strip of all traces, then the second, and so on.
#[inline(always)]
fn pack<T: Sample>(traces: Traces<'_, T>, packed: &mut [[i16; WIDTH]]) {
    #[inline(always)]
    fn copy<T: Sample>(values: &[T], out: &mut [i16; WIDTH]) {
        let Some([_, greatest]) = T::LIMITS else { return };
        let shift = (greatest.code() - i32::from(i16::MAX)).max(0);
        for (out, value) in out.iter_mut().zip(values) {
            *out = (value.code() - shift) as i16;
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

/// The even samples, and the odd ones.
#[inline(always)]
fn widened<S: Simd>(simd: S, codes: &[i16; WIDTH]) -> [i32x16<S>; 2] {
    let words: i32x16<S> = i16x32::from_slice(simd, codes).bitcast();
    let sides = [(words << 16) >> 16, words >> 16];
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

impl Strip {
    #[inline(always)]
    fn add<S: Simd>(&mut self, simd: S, packed: &[[i16; WIDTH]], groups: &[ByClass]) {
        let mut squares = self.squares;
        for codes in packed {
            let [even, odd] = widened(simd, codes);
            add_to(&mut squares, [even * even, odd * odd]);
        }
        self.squares = squares;
        for (total, rows) in self.classes.iter_mut().zip(groups.iter().flat_map(ByClass::iter)) {
            simd::prefetch(total.as_flattened());
            let mut sums = [i32x16::splat(simd, 0); 2];
            for &row in rows {
                let [even, odd] = widened(simd, &packed[row as usize]);
                sums = [sums[0] + even, sums[1] + odd];
            }
            add_to(total, sums);
        }
    }
}
