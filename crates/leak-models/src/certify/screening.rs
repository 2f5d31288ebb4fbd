//! Ranks samples or products by how clearly they depend on the label, within each training set.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::parallel;

use super::Basis;
use super::features::{Features, Value};
use super::study::{FOLDS, Study};
use crate::cross_validation::{fit_folds, merge_all};
use crate::deal::Deal;
use crate::{JobError, Label, Moments, Prior, Result, Sample};

/// For each fold, the evidence in its training traces that each of `count` features leaks.
///
/// `features` gives a range of them; few are held at a time.
pub fn screen<'a, V: Value>(
    study: &Study<'_>,
    count: usize,
    features: impl Fn(Range<usize>) -> Features<'a, V>,
) -> Result<Vec<Vec<f64>>, JobError> {
    let labels = study.classes.labels();
    if count == 1 {
        return Ok(vec![vec![0.0]; FOLDS]);
    }
    let mut all = vec![Vec::new(); FOLDS];
    for_each_strip(study, &study.deal, FOLDS, count, features, |sums| {
        let size = sums[0].shape().cells();
        let parts = fit_folds(&sums, size, |_, training| evidence(training, labels))?;
        all.iter_mut().zip(parts).for_each(|(all, part)| all.extend(part));
        Ok(())
    })?;
    Ok(all)
}

/// The evidence of each feature in the first so many `traces`.
pub fn scout<'a>(
    study: &Study<'_>,
    traces: usize,
    count: usize,
    features: impl Fn(Range<usize>) -> Features<'a>,
) -> Result<Vec<f64>, JobError> {
    // Two folds, only so that two threads can work.
    let (deal, mut all) =
        (Deal::new(study.classes.indices(), 2, &study.share(traces), |_, _| true), Vec::new());
    for_each_strip(study, &deal, 2, count, features, |sums| {
        evidence(&merge_all(sums)?, study.classes.labels()).map(|part| all.extend(part))
    })?;
    Ok(all)
}

/// Hands `visit` each fold's moments of one range of the features after another.
fn for_each_strip<'a, V: Value>(
    study: &Study<'_>,
    deal: &Deal<'_>,
    folds: usize,
    count: usize,
    features: impl Fn(Range<usize>) -> Features<'a, V>,
    mut visit: impl FnMut(Vec<Moments<V>>) -> Result<()>,
) -> Result<(), JobError> {
    let classes = study.classes.labels().len();
    // With few traces the time goes to merging the folds, which the cache should then hold.
    let cells = if study.source.lends() {
        study.traces().saturating_mul(8).clamp(1 << 13, 1 << 18)
    } else {
        1 << 18
    };
    let step = (cells / classes).clamp(8, 4096);
    for (pass, range) in parallel::blocks(count, step).enumerate() {
        let (mut sums, mut features) =
            (vec![Moments::new(classes, range.len())?; folds], features(range));
        features.pass = (pass, count.div_ceil(step));
        deal.accumulate(&features, &mut sums)?;
        visit(sums)?;
    }
    Ok(())
}

/// Each sample's strongest evidence of three: its class means differ, or follow the label's value,
/// or its Hamming weight. The last two see a leak long before the first when there are many classes.
pub fn evidence<T: Sample>(moments: &Moments<T>, labels: &[Label]) -> Result<Vec<f64>> {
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
        moments.correlation(|class| super::bases::term(basis, labels[class], 0), &mut values)?;
        strongest
            .iter_mut()
            .zip(&values)
            .for_each(|(best, rho)| *best = best.max(surprise(rho * rho, 1.0)));
    }
    Ok(strongest)
}
