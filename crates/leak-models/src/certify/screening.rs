//! Ranks samples or products by how clearly they depend on the label, within each training set.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::parallel;

use super::Basis;
use super::features::Features;
use super::study::{FOLDS, Study};
use crate::cross_validation::fit_folds;
use crate::{JobError, Label, Moments, Prior, Result};

/// For each fold, the evidence in its training traces that each of `count` features leaks.
///
/// `features` gives a range of them; few are held at a time.
pub fn screen<'a>(
    study: &Study<'_>,
    count: usize,
    features: impl Fn(Range<usize>) -> Features<'a>,
) -> Result<Vec<Vec<f64>>, JobError> {
    let labels = study.classes.labels();
    if count == 1 {
        return Ok(vec![vec![0.0]; FOLDS]);
    }
    let mut all = vec![Vec::new(); FOLDS];
    let step = ((1 << 16) / labels.len()).clamp(8, 1024);
    for (pass, range) in parallel::blocks(count, step).enumerate() {
        let (mut sums, mut features) =
            (vec![Moments::new(labels.len(), range.len())?; FOLDS], features(range.clone()));
        features.pass = (pass, count.div_ceil(step));
        study.deal.accumulate(&features, &mut sums)?;
        let parts =
            fit_folds(&sums, labels.len() * range.len(), |_, training| evidence(training, labels))?;
        all.iter_mut().zip(parts).for_each(|(all, part)| all.extend(part));
    }
    Ok(all)
}

/// Each sample's strongest evidence of three: its class means differ, or follow the label's value,
/// or its Hamming weight. The last two see a leak long before the first when there are many classes.
pub fn evidence(moments: &Moments<f64>, labels: &[Label]) -> Result<Vec<f64>> {
    let (samples, traces) = (moments.shape().samples, moments.traces() as f64);
    let (mut strongest, mut values) = (vec![0.0f64; samples], vec![0.0; samples]);
    let freedom =
        moments.counts().iter().filter(|&&count| count > 0).count().saturating_sub(1) as f64;
    if freedom == 0.0 {
        return Ok(strongest);
    }
    // Chernoff's bound on −ln p for a model with `freedom` terms that explains this share of the variance.
    let surprise = |explained: f64, freedom: f64| {
        let (chance, explained) = (freedom / (traces - 1.0), explained.clamp(0.0, 1.0 - 1e-12));
        let divergence = chance * libm::log(chance / explained)
            + (1.0 - chance) * libm::log((1.0 - chance) / (1.0 - explained));
        if explained > chance { (traces - 1.0) / 2.0 * divergence } else { 0.0 }
    };
    moments.nicv(Prior::Observed, &mut values)?;
    strongest.iter_mut().zip(&values).for_each(|(best, &share)| *best = surprise(share, freedom));
    for basis in [Basis::Value, Basis::Weight] {
        moments
            .correlation(|class| super::templates::term(basis, labels[class], 0), &mut values)?;
        strongest
            .iter_mut()
            .zip(&values)
            .for_each(|(best, rho)| *best = best.max(surprise(rho * rho, 1.0)));
    }
    Ok(strongest)
}
