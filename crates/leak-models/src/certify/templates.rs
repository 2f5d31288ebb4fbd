//! The features that `certify` tries LDA templates on: samples, and their centred products.

use alloc::vec::Vec;
use core::f64::consts::LN_2;

use leak_metrics::Moments;

use super::features::{Feature, Features, Value, sorted_union};
use super::screening::{evidence, scout, screen};
use super::study::{FOLDS, Study};
use super::trial::{Field, Trial, pick};
use crate::cross_validation::fit_folds;
use crate::points::{highest, ranking};
use crate::{JobError, Perceived};

/// Up to this many samples, all enter the covariance.
const ALL_SAMPLES: usize = 1000;
/// Of more samples, each fold keeps this many.
const KEPT_SAMPLES: usize = 256;
/// Each fold keeps this many products.
const KEPT_PRODUCTS: usize = 16;
/// Up to this many samples, every pair is multiplied; of more, each is only squared.
const ALL_PAIRS: usize = 48;
/// The most classes × features that a fold keeps sums of.
const MEANS: usize = 1 << 20;

/// What templates found on the samples themselves.
pub struct Linear {
    pub trial: Trial,
    pub best_sample_of_fold: Vec<usize>,
    pub best_sample: usize,
}

pub fn on_samples(study: &Study<'_>) -> Result<Linear, JobError> {
    if study.integers { on_samples_as::<i16>(study) } else { on_samples_as::<f64>(study) }
}

fn on_samples_as<V: Value>(study: &Study<'_>) -> Result<Linear, JobError> {
    let (samples, labels) = (study.source.samples(), study.classes.labels());
    let (room, read) = (MEANS / labels.len(), |used: &[usize]| {
        study.samples::<V>(used.to_vec(), "trying templates")
    });
    let lend = |evidence: &[Vec<f64>]| {
        evidence.iter().map(|fold| with_neighbours(fold)).collect::<Vec<_>>()
    };
    let (evidence, trial) = if samples <= ALL_SAMPLES.min(room).min(study.traces()) {
        // The sums for the templates hold the evidence too, which saves a pass.
        let all: Vec<usize> = (0..samples).collect();
        let field =
            Field::new(study, all.iter().copied().map(Feature::Sample).collect(), read(&all))?;
        let moments: Vec<Moments<V>> =
            field.sums.iter().map(|sums| sums.moments().clone()).collect();
        let evidence =
            fit_folds(&moments, labels.len() * samples, |_, training| evidence(training, labels))?;
        drop(moments);
        let lent = lend(&evidence);
        let rankings: Vec<_> = lent.iter().map(|fold| ranking(fold, samples)).collect();
        (evidence, field.try_templates(&rankings, ranking(&overall(&lent), samples))?)
    } else {
        let evidence = screen(study, samples, |range| {
            study.samples::<V>(range.collect(), "choosing samples")
        })?;
        let keep = KEPT_SAMPLES.min(room).min(samples).min(study.traces().div_ceil(4));
        let trial = try_the_best(study, &lend(&evidence), keep, Feature::Sample, read)?;
        (evidence, trial)
    };
    let best_sample_of_fold = evidence.iter().map(|fold| highest(fold)).collect();
    Ok(Linear { trial, best_sample_of_fold, best_sample: highest(&overall(&evidence)) })
}

/// Templates on centred products, which see masked values. Where they cannot come near the `rival`,
/// they are not scored. Either way, it gives the number of models to pay for.
pub fn on_products(
    study: &Study<'_>,
    rival: Perceived,
) -> Result<(Option<Trial>, usize), JobError> {
    let samples = study.source.samples();
    if study.traces() < 200 {
        return Ok((None, 0));
    }
    let partners =
        |first: usize| if samples <= ALL_PAIRS { first..samples } else { first..first + 1 };
    let pairs: Vec<[usize; 2]> =
        (0..samples).flat_map(|i| partners(i).map(move |j| [i, j])).collect();
    let (keep, read) = (KEPT_PRODUCTS.min(pairs.len()), |range| {
        study.products(&pairs[range], "choosing products")
    });

    // Evidence over traces estimates a feature's information. On this many traces, that of the
    // best products of pure noise stays well below the rival's.
    let nats = (rival.bits - 3.0 * rival.standard_error) * LN_2;
    let scouts = (1000.0 / nats.max(0.0)).max(4096.0);
    if 2.0 * scouts < study.traces() as f64 {
        let evidence = scout(study, scouts as usize, pairs.len(), read)?;
        if 4.0 * pick(&evidence, &ranking(&evidence, keep)).iter().sum::<f64>() < nats * scouts {
            return Ok((None, super::trial::candidates(study, keep)));
        }
    }
    let feature = |index| Feature::Product(pairs[index]);
    let trial = try_the_best(study, &screen(study, pairs.len(), read)?, keep, feature, |used| {
        study.products(&pick(&pairs, used), "trying products")
    })?;
    let tries = trial.tries;
    Ok((Some(trial), tries))
}

/// Each fold keeps the features with the most `evidence`. `feature` says what one is, and `read`
/// gives the values of some.
fn try_the_best<'a, V: Value>(
    study: &'a Study<'a>,
    evidence: &[Vec<f64>],
    keep: usize,
    feature: impl Fn(usize) -> Feature,
    read: impl FnOnce(&[usize]) -> Features<'a, V>,
) -> Result<Trial, JobError> {
    let mut rankings: Vec<Vec<usize>> =
        (0..FOLDS).map(|fold| ranking(&evidence[fold], keep)).collect();
    let used = sorted_union(rankings.iter().flatten().copied());
    rankings
        .iter_mut()
        .flatten()
        .for_each(|index| *index = used.partition_point(|other| other < index));
    let field = Field::new(study, used.iter().map(|&index| feature(index)).collect(), read(&used))?;
    let trial = field.try_templates(&rankings, ranking(&pick(&overall(evidence), &used), keep))?;
    // Features that were chosen by their labels would flatter it.
    Ok(Trial { ghi: None, ..trial })
}

/// Each feature's evidence, summed over the folds.
fn overall(evidence: &[Vec<f64>]) -> Vec<f64> {
    (0..evidence[0].len()).map(|feature| evidence.iter().map(|fold| fold[feature]).sum()).collect()
}

/// Lends a part of each sample's evidence to those beside it, which can cancel its noise.
fn with_neighbours(evidence: &[f64]) -> Vec<f64> {
    let near = |sample: usize| &evidence[sample.saturating_sub(2)..evidence.len().min(sample + 3)];
    (0..evidence.len())
        .map(|sample| {
            near(sample).iter().fold(evidence[sample], |best, other| best.max(other / 8.0))
        })
        .collect()
}
