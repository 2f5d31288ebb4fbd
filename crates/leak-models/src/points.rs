use leak_core::storage::{Storage, prefix};

use crate::{Error, Moments, Prior, Result, Sample};

/// What makes a sample a point of interest.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Criterion<'a> {
    /// A high SNR.
    Snr,
    /// A strong correlation, of either sign, with these values of the classes.
    Correlation(&'a [f64]),
}

/// Fills `points` with the best samples, best first. `scratch` has a place for each sample.
///
/// The choice looks at labels, so give it only training traces: within
/// `cross_validate`, call it from the function that fits.
pub fn points_of_interest<T: Sample>(
    moments: &Moments<T, impl Storage>,
    criterion: Criterion<'_>,
    points: &mut [usize],
    scratch: &mut [f64],
) -> Result<()> {
    let scores = prefix(scratch, moments.shape().samples)?;
    Error::check_limit("points of interest", scores.len(), points.len())?;
    match criterion {
        Criterion::Snr => moments.snr(Prior::Observed, scores)?,
        Criterion::Correlation(values) => {
            Error::check_shape(
                "values, one for each class",
                moments.shape().classes,
                values.len(),
            )?;
            moments.correlation(|class| values[class], scores)?;
        }
    }
    scores.iter_mut().for_each(|score| *score = score.abs().max(0.0));
    rank_highest(scores, points);
    Ok(())
}

/// Fills `best`, which is no longer than `scores`, with the indices of the highest; ties go to the earlier.
pub(crate) fn rank_highest(scores: &[f64], best: &mut [usize]) {
    for (index, &score) in scores.iter().enumerate() {
        let filled = index.min(best.len());
        let place = best[..filled].partition_point(|&other| scores[other] >= score);
        if place < best.len() {
            best.copy_within(place..filled.min(best.len() - 1), place + 1);
            best[place] = index;
        }
    }
}

/// The index of the highest of `scores`, which are not empty.
#[cfg(feature = "alloc")]
pub(crate) fn highest(scores: &[f64]) -> usize {
    let mut best = [0];
    rank_highest(scores, &mut best);
    best[0]
}

/// The indices of the highest `keep` of `scores`, highest first.
#[cfg(feature = "alloc")]
pub(crate) fn ranking(scores: &[f64], keep: usize) -> alloc::vec::Vec<usize> {
    let mut best = alloc::vec![0; keep];
    rank_highest(scores, &mut best);
    best
}
