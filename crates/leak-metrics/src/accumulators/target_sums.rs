//! Exact class sums for many sets of labels at once.
//!
//! Under the observed prior, first-order statistics need no squares by class: one sum of squares
//! serves every class of every target.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::{Label, Sample, Sum, Traces, parallel, simd};

use super::by_class::ByClass;

/// The samples summed side by side.
const WIDTH: usize = 32;

/// The traces of which a strip is packed at a time. The second-level cache holds it, and their
/// codes sum within an `i32`.
const ROWS: usize = 1 << 13;

/// The strips packed together, so that a row is read several cache lines at a time.
const BAND: usize = 4;

/// The sums of [`WIDTH`] samples.
#[derive(Clone)]
struct Strip {
    squares: [i64; WIDTH],
    /// The classes of the first target, then those of the second, and so on.
    classes: Vec<[i64; WIDTH]>,
}

/// Sums of at most 2³¹ traces of integer samples.
pub struct TargetSums {
    classes: Vec<usize>,
    strips: Vec<Strip>,
}

impl TargetSums {
    pub const MAX_TRACES: usize = i32::MAX as usize;

    /// Empty sums, given each target's number of `classes`.
    pub fn new(classes: Vec<usize>, samples: usize) -> Self {
        let strip =
            || Strip { squares: [0; WIDTH], classes: vec![[0; WIDTH]; classes.iter().sum()] };
        Self { strips: (0..samples.div_ceil(WIDTH)).map(|_| strip()).collect(), classes }
    }

    /// Adds traces whose shape and labels have been checked.
    pub fn add<T: Sample>(&mut self, traces: Traces<'_, T>, targets: &[&[Label]]) {
        for block in parallel::blocks(traces.len(), ROWS) {
            let groups: Vec<ByClass> = targets
                .iter()
                .zip(&self.classes)
                .map(|(labels, &classes)| ByClass::new(&labels[block.clone()], classes))
                .collect();
            let traces = traces.rows(block);
            let bands =
                self.strips.chunks_mut(BAND).zip(parallel::blocks(traces.samples(), BAND * WIDTH));
            parallel::for_each(traces.len() * traces.samples(), bands, |(strips, samples)| {
                let mut buffer = Vec::new();
                let packed = simd::aligned(&mut buffer, strips.len() * traces.len() * WIDTH)
                    .as_chunks_mut()
                    .0;
                simd::vectorized(
                    #[inline(always)]
                    || {
                        pack(traces.columns(samples), packed);
                        for (strip, packed) in strips.iter_mut().zip(packed.chunks(traces.len())) {
                            strip.add(packed, &groups);
                        }
                    },
                );
            });
        }
    }

    /// A target's sum at a sample, class by class, and Σ (x − x̄)² over all its `traces`.
    pub fn at(
        &self,
        target: usize,
        sample: usize,
        traces: u64,
    ) -> (impl Iterator<Item = i64> + Clone, f64) {
        let (strip, lane) = (&self.strips[sample / WIDTH], sample % WIDTH);
        let classes = &strip.classes[self.classes[..target].iter().sum()..][..self.classes[target]];
        let sums = classes.iter().map(move |sums| sums[lane]);
        let total = sums.clone().sum();
        (sums, i64::scatter(traces, total, total, strip.squares[lane]))
    }
}

/// Copies the first strip of all traces, then the second, and so on.
#[inline(always)]
fn pack<T: Sample>(traces: Traces<'_, T>, packed: &mut [[T; WIDTH]]) {
    for (row, trace) in traces.iter().enumerate() {
        simd::prefetch(traces.row((row + 12).min(traces.len() - 1)));
        let (whole, rest) = trace.as_chunks();
        for (strip, values) in whole.iter().enumerate() {
            packed[strip * traces.len() + row] = *values;
        }
        if !rest.is_empty() {
            packed[whole.len() * traces.len() + row][..rest.len()].copy_from_slice(rest);
        }
    }
}

impl Strip {
    #[inline(always)]
    fn add<T: Sample>(&mut self, packed: &[[T; WIDTH]], groups: &[ByClass]) {
        let mut squares = self.squares;
        for trace in packed {
            simd::keep_lanes::<WIDTH>();
            for lane in 0..WIDTH {
                squares[lane] += i64::of(trace[lane]) * i64::of(trace[lane]);
            }
        }
        self.squares = squares;
        for (total, rows) in self.classes.iter_mut().zip(groups.iter().flat_map(ByClass::iter)) {
            simd::prefetch(total);
            let mut sums = [0; WIDTH];
            for &row in rows {
                simd::keep_lanes::<WIDTH>();
                let trace = &packed[row as usize];
                for lane in 0..WIDTH {
                    sums[lane] += trace[lane].code();
                }
            }
            for lane in 0..WIDTH {
                total[lane] += i64::from(sums[lane]);
            }
        }
    }
}
