//! The kernels that add the powers of samples to their sums.

use leak_core::{Sample, Sum};

#[cfg(feature = "alloc")]
use {super::by_class::Tile, leak_core::parallel::blocks, leak_core::simd};

#[inline(always)]
fn powers<T: Sample, A: Sum, const P: usize>(sample: T, origin: A) -> [A; P] {
    let mut powers = [if A::EXACT { A::of(sample) } else { A::of(sample) - origin }; P];
    for power in 1..P {
        powers[power] = powers[power - 1] * powers[0];
    }
    powers
}

/// Adds one trace.
#[inline(always)]
pub fn add_powers<T: Sample, A: Sum, const P: usize>(
    cells: &mut [[A; P]],
    origin: &[A],
    trace: &[T],
) {
    for ((cell, &origin), &sample) in cells.iter_mut().zip(origin).zip(trace) {
        let terms: [A; P] = powers(sample, origin);
        for power in 0..P {
            cell[power] += terms[power];
        }
    }
}

/// Adds a tile's traces. `origin` is that of whole traces.
#[cfg(feature = "alloc")]
pub fn add_tile<T: Sample, A: Sum, const P: usize>(tile: Tile<'_, T, [A; P]>, origin: &[A]) {
    let origin = &origin[tile.first_column..];
    simd::vectorized(
        #[inline(always)]
        || match tile.cells.len() {
            ..8 => add_in_strips::<T, A, P, 1>(tile, origin),
            8..32 => add_in_strips::<T, A, P, 8>(tile, origin),
            _ => add_in_strips::<T, A, P, 32>(tile, origin),
        },
    );
}

/// Keeps a strip of the sums in registers over a run of traces, while the next run is fetched.
/// The last strip overlaps the one before.
#[cfg(feature = "alloc")]
#[inline(always)]
fn add_in_strips<T: Sample, A: Sum, const P: usize, const STRIP: usize>(
    tile: Tile<'_, T, [A; P]>,
    origin: &[A],
) {
    const RUN: usize = 32;
    let Tile { traces, rows, cells, .. } = tile;
    let run_from = |first: usize| {
        let mut run = [traces.row(0); RUN];
        for (trace, &row) in run.iter_mut().zip(rows.iter().skip(first)) {
            *trace = traces.row(row as usize);
        }
        run
    };
    let mut next = run_from(0);
    for run in blocks(rows.len(), RUN) {
        let now = core::mem::replace(&mut next, run_from(run.end));
        for strip in blocks(cells.len(), STRIP) {
            let first = strip.end - STRIP;
            let (cells, origin) = (&mut cells[first..][..STRIP], &origin[first..][..STRIP]);
            let mut sums = [[A::ZERO; STRIP]; P];
            for (trace, upcoming) in now[..run.len()].iter().zip(&next) {
                simd::keep_lanes::<STRIP>();
                let (values, upcoming) = (&trace[first..][..STRIP], &upcoming[first..][..STRIP]);
                for line in upcoming.rchunks(64 / size_of::<T>()) {
                    simd::prefetch_line(&line[line.len() - 1]);
                }
                for lane in 0..STRIP {
                    let terms: [A; P] = powers(values[lane], origin[lane]);
                    for power in 0..P {
                        sums[power][lane] += terms[power];
                    }
                }
            }
            // Only fixed indices let the sums stay in registers, so the overlap is restored afterwards.
            let overlap = cells.first_chunk::<STRIP>().filter(|_| strip.len() < STRIP).copied();
            for lane in 0..STRIP {
                for power in 0..P {
                    cells[lane][power] += sums[power][lane];
                }
            }
            if let Some(before) = &overlap {
                cells[..STRIP - strip.len()].copy_from_slice(&before[..STRIP - strip.len()]);
            }
        }
    }
}
