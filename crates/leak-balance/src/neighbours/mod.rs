//! Exact nearest neighbours.
//!
//! Every pair that matters is measured by [`distance`]. With `alloc`, a quick lower bound first
//! rules out nearly all the others.

#[cfg(feature = "alloc")]
mod blocks;
#[cfg(feature = "alloc")]
mod coarse;
#[cfg(feature = "alloc")]
mod sieve;

use core::convert::Infallible;

use leak_core::simd::vectorized;
use leak_core::{Error, Result, Sample, Sum, Traces};

use crate::MAX_ROWS;

/// The most neighbours of a row.
pub const MAX_NEIGHBOURS: usize = 128;

/// Hears how many steps are done, out of how many, and may end the search.
pub type Watch<'a, E> = &'a dyn Fn(usize, usize) -> Result<(), E>;

pub fn unwatched(_done: usize, _steps: usize) -> Result<(), Infallible> {
    Ok(())
}

/// Writes the `count` nearest other rows of each row, nearest first; ties go to the earlier row.
///
/// Distances are Euclidean, and are taken from the differences of the values: exactly for
/// integers, and in `f64` for floats. There must be more rows than `count`.
///
/// ```
/// use leak_balance::{Traces, nearest_neighbours};
///
/// let mut nearest = [0; 4];
/// nearest_neighbours(Traces::univariate(&[5u8, 0, 10, 11]), 1, &mut nearest)?;
/// assert_eq!(nearest, [1, 0, 3, 2]);
/// # Ok::<(), leak_balance::Error>(())
/// ```
pub fn nearest_neighbours<T: Sample>(
    traces: Traces<'_, T>,
    count: usize,
    out: &mut [u32],
) -> Result<()> {
    check_count(count)?;
    Error::check_limit("rows", MAX_ROWS, traces.len())?;
    Error::check_limit("neighbours", traces.len().checked_sub(1).ok_or(Error::NoTraces)?, count)?;
    Error::check_shape("places for neighbours", traces.len().saturating_mul(count), out.len())?;
    traces.check_values()?;
    let Ok(()) = search(Rows(traces, None), count, out, &unwatched);
    Ok(())
}

pub fn check_count(neighbours: usize) -> Result<()> {
    Error::check_setting(neighbours > 0, "the number of neighbours", "be at least 1")?;
    Error::check_limit("neighbours", MAX_NEIGHBOURS, neighbours)
}

/// The rows to search among: all of some traces, or these of them.
#[derive(Clone, Copy)]
pub struct Rows<'a, T>(pub Traces<'a, T>, pub Option<&'a [u32]>);

impl<'a, T: Sample> Rows<'a, T> {
    #[inline(always)]
    fn at(&self, place: usize) -> &'a [T] {
        self.0.row(self.1.map_or(place, |rows| rows[place] as usize))
    }
}

/// Fills `table` with `count` neighbours for each row, of which there are more than `count`.
pub fn search<T: Sample, E>(
    row: Rows<'_, T>,
    count: usize,
    table: &mut [u32],
    watch: Watch<'_, E>,
) -> Result<(), E> {
    let rows = table.len() / count;
    #[cfg(feature = "alloc")]
    if rows > 32 && (1..=coarse::MAX_SAMPLES).contains(&row.at(0).len()) {
        return sieve::search(row, count, table, watch);
    }
    let distances = &mut [0.0; MAX_NEIGHBOURS][..count];
    table.chunks_exact_mut(count).enumerate().try_for_each(|(own, nearest)| {
        distances.fill(f64::INFINITY);
        vectorized(
            #[inline(always)]
            || {
                for other in (0..rows).filter(|&other| other != own) {
                    offer(nearest, distances, other as u32, distance(row.at(own), row.at(other)));
                }
            },
        );
        watch(own, rows)
    })
}

/// The square of the distance, with the same bits on every target.
#[inline(always)]
fn distance<T: Sample>(a: &[T], b: &[T]) -> f64 {
    if T::Sum::EXACT {
        let gaps = a.iter().zip(b).map(|(a, b)| a.code().abs_diff(b.code()));
        return gaps.map(|gap| u64::from(gap * gap)).sum::<u64>() as f64;
    }
    float_distance(a, b)
}

#[inline(always)]
fn float_distance<A: Sample, B: Sample>(a: &[A], b: &[B]) -> f64 {
    let square = |a: A, b: B| (a.widen() - b.widen()) * (a.widen() - b.widen());
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += square(a[lane], b[lane]);
        }
    }
    let rest = a_rest.iter().zip(b_rest).fold(0.0, |sum, (&a, &b)| sum + square(a, b));
    let halves: [f64; 4] = core::array::from_fn(|lane| sums[lane] + sums[lane + 4]);
    (halves[0] + halves[2]) + (halves[1] + halves[3]) + rest
}

/// Puts `row` among the `nearest` so far, if it belongs there, and says whether it did.
#[inline(always)]
fn offer(nearest: &mut [u32], distances: &mut [f64], row: u32, distance: f64) -> bool {
    let mut place = nearest.len();
    while place > 0 && (distance, row) < (distances[place - 1], nearest[place - 1]) {
        if place < nearest.len() {
            (distances[place], nearest[place]) = (distances[place - 1], nearest[place - 1]);
        }
        place -= 1;
    }
    if place < nearest.len() {
        (distances[place], nearest[place]) = (distance, row);
    }
    place < nearest.len()
}
