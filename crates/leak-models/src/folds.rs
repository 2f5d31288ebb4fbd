//! The steps of k-fold cross-validation, for use without an allocator.

use leak_metrics::Accumulator;

use crate::{Error, Label, Result};

/// The fold, out of `folds`, of a trace that has `earlier` traces of its class before it.
///
/// Dealing class by class keeps sorted or counter labels from starving a fold. Join the folds'
/// scores by [`Score::merge_fold`](leak_metrics::Score::merge_fold).
pub const fn fold_of(label: Label, earlier: u64, folds: usize) -> usize {
    match earlier.wrapping_add(label as u64).checked_rem(folds as u64) {
        Some(fold) => fold as usize,
        None => 0,
    }
}

/// Makes `training` the merge of all `folds` but the one `held_out`.
///
/// Subtracting that fold from a total would be quicker, but leaves a trace of it in float sums.
pub fn merge_others<A: Accumulator>(folds: &[A], held_out: usize, training: &mut A) -> Result<()> {
    Error::check_index("fold", held_out, folds.len())?;
    training.clear();
    folds[..held_out].iter().chain(&folds[held_out + 1..]).try_for_each(|fold| training.merge(fold))
}
