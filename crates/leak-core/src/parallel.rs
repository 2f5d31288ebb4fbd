//! Splits work over threads so that results do not depend on their number.
//!
//! Without the `rayon` feature the same calls run in turn, and allocate nothing.

use core::ops::Range;

#[cfg(feature = "rayon")]
use {alloc::vec::Vec, rayon::prelude::*};

/// Consecutive ranges of `step` indices that cover `0..len`.
pub fn blocks(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    let step = step.max(1);
    (0..len).step_by(step).map(move |start| start..len.min(start.saturating_add(step)))
}

/// Runs `task` on each item. `work` is roughly the number of operations in all of them.
pub fn for_each<I: Send>(work: usize, items: impl Iterator<Item = I>, task: impl Fn(I) + Sync) {
    // Below this, waking a thread costs more than it saves.
    #[cfg(feature = "rayon")]
    if work >= 1 << 17 {
        return items.collect::<Vec<_>>().into_par_iter().for_each(&task);
    }
    let _ = work;
    items.for_each(task);
}

/// Maps each of the [`blocks`] of `0..len`, and hands the results to `take` in order.
///
/// Only a few results for each thread exist at a time. The first error of `take` ends the work.
pub fn in_order<R: Send, E>(
    len: usize,
    step: usize,
    map: impl Fn(Range<usize>) -> R + Sync,
    mut take: impl FnMut(R) -> Result<(), E>,
) -> Result<(), E> {
    let mut blocks = blocks(len, step);
    #[cfg(feature = "rayon")]
    if len > step {
        loop {
            let wave: Vec<_> = blocks.by_ref().take(8 * rayon::current_num_threads()).collect();
            if wave.is_empty() {
                return Ok(());
            }
            let results: Vec<R> = wave.into_par_iter().map(&map).collect();
            results.into_iter().try_for_each(&mut take)?;
        }
    }
    blocks.try_for_each(|block| take(map(block)))
}

/// Maps each item; the first error in their order is returned. `work` is as in [`for_each`].
#[cfg(feature = "alloc")]
pub fn try_map<I: Send, R: Send, E: Send>(
    work: usize,
    items: impl Iterator<Item = I>,
    map: impl Fn(I) -> Result<R, E> + Sync,
) -> Result<alloc::vec::Vec<R>, E> {
    let mut slots: alloc::vec::Vec<_> = items.map(|item| (Some(item), None)).collect();
    for_each(work, slots.iter_mut(), |(item, result)| *result = item.take().map(&map));
    slots.into_iter().filter_map(|(_, result)| result).collect()
}
