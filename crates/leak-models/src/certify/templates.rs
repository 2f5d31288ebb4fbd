//! The LDA templates that `certify` tries, on samples and on their centred products.

use alloc::vec;
use alloc::vec::Vec;

use leak_metrics::{GaussianEstimate, ghi_scratch_len};

use super::features::{Features, sorted_union};
use super::race::{median_rank, race};
use super::screening::screen;
use super::study::{FOLDS, Study};
use super::{Basis, Family, Tried, Witness, usual_choice};
use crate::cross_validation::{fit_folds, merge_all};
use crate::points::rank_highest;
use crate::{Covariance, JobError, Label, Means, Rank, Template, TemplateSettings};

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
/// The most axes of a template.
const MOST_AXES: usize = 32;

/// What templates found on the samples themselves.
pub struct Linear {
    pub tried: Tried,
    pub best_sample_of_fold: Vec<usize>,
    pub best_sample: usize,
    pub ghi: Option<(GaussianEstimate, GaussianEstimate)>,
}

pub fn on_samples(study: &Study<'_>) -> Result<Linear, JobError> {
    let (samples, room) = (study.source.samples(), MEANS / study.classes.counts().len());
    let evidence =
        screen(study, samples, |range| study.samples(range.collect(), "choosing samples"))?;
    let keep_all = samples <= ALL_SAMPLES.min(room).min(study.traces());
    let keep = if keep_all {
        samples
    } else {
        KEPT_SAMPLES.min(room).min(samples).min(study.traces().div_ceil(4))
    };
    let rankings: Vec<Vec<usize>> =
        evidence.iter().map(|evidence| ranking(&with_neighbours(evidence), keep)).collect();
    let overall: Vec<f64> =
        (0..samples).map(|sample| evidence.iter().map(|fold| fold[sample]).sum()).collect();

    let used = sorted_union(rankings.iter().flatten().copied());
    let (tried, all) = try_templates(
        study,
        &rankings,
        &used,
        study.samples(used.clone(), "trying templates"),
        None,
    )?;
    let ghi = keep_all.then(|| all.ghi(&mut vec![0.0; ghi_scratch_len(samples)]).ok()).flatten();
    let best_sample_of_fold = rankings.iter().map(|ranking| ranking[0]).collect();
    Ok(Linear { tried, best_sample_of_fold, best_sample: ranking(&overall, 1)[0], ghi })
}

/// Templates on centred products, which see masked values.
pub fn on_products(study: &Study<'_>) -> Result<Tried, JobError> {
    let samples = study.source.samples();
    if study.traces() < 200 {
        return Ok(Tried::default());
    }
    let partners =
        |first: usize| if samples <= ALL_PAIRS { first..samples } else { first..first + 1 };
    let pairs: Vec<[usize; 2]> =
        (0..samples).flat_map(|i| partners(i).map(move |j| [i, j])).collect();
    let evidence =
        screen(study, pairs.len(), |range| study.products(&pairs[range], "choosing products"))?;
    let rankings: Vec<Vec<usize>> =
        evidence.iter().map(|evidence| ranking(evidence, KEPT_PRODUCTS.min(pairs.len()))).collect();
    let used = sorted_union(rankings.iter().flatten().copied());
    let features = study
        .products(&used.iter().map(|&index| pairs[index]).collect::<Vec<_>>(), "trying products");
    Ok(try_templates(study, &rankings, &used, features, Some(&pairs))?.0)
}

fn ranking(evidence: &[f64], keep: usize) -> Vec<usize> {
    let mut best = vec![0; keep];
    rank_highest(evidence, &mut best);
    best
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

/// A label's value in one term of a regression.
pub fn term(basis: Basis, label: Label, index: usize) -> f64 {
    match basis {
        Basis::Bits => (label >> index & 1).into(),
        Basis::Weight => label.count_ones().into(),
        Basis::Value | Basis::Classes => label.into(),
    }
}

/// The bases worth trying for these labels, each with its terms.
pub fn bases(labels: &[Label], traces: usize) -> Vec<(Basis, Vec<f64>)> {
    let bits = (Label::BITS - labels[labels.len() - 1].leading_zeros()) as usize;
    let mut bases = Vec::new();
    if labels.len() == 2 || traces >= 2 * labels.len() {
        bases.push((Basis::Classes, 0));
    }
    if labels.len() > 2 {
        bases.push((Basis::Value, 1));
    }
    // Fewer classes are more likely a Hamming weight than a word of bits.
    if labels.len() >= 16 {
        bases.extend([(Basis::Weight, 1), (Basis::Bits, bits)]);
    }
    let values = |basis, terms| {
        labels
            .iter()
            .flat_map(|&label| (0..terms).map(move |index| term(basis, label, index)))
            .collect()
    };
    bases.into_iter().map(|(basis, terms)| (basis, values(basis, terms))).collect()
}

/// Fits the template that `certify` tries for these terms, on some samples or on all.
pub fn fit(
    training: &Covariance<f64>,
    terms: &[f64],
    samples: Option<&[usize]>,
) -> crate::Result<Template> {
    let means = if terms.is_empty() { Means::PerClass } else { Means::Basis(terms) };
    Template::fit_lda(
        training,
        &TemplateSettings { samples, means, shrinkage: None },
        Rank::Significant(MOST_AXES),
    )
}

/// Cross-validates a template for each basis on each fold's first 1, 4, 16, … features.
///
/// `features` are those `used` in any fold's ranking. Their covariance over all traces is returned too.
fn try_templates(
    study: &Study<'_>,
    rankings: &[Vec<usize>],
    used: &[usize],
    mut features: Features<'_>,
    pairs: Option<&[[usize; 2]]>,
) -> Result<(Tried, Covariance<f64>), JobError> {
    let labels = study.classes.labels();
    let most = rankings[0].len().min(study.traces().div_ceil(4));
    let sizes = (0..5).map(|power| 1 << (2 * power)).filter(|size| 2 * size <= most).chain([most]);
    let bases = bases(labels, study.traces());
    let mut candidates: Vec<(usize, &(Basis, Vec<f64>))> =
        sizes.flat_map(|size| bases.iter().map(move |basis| (size, basis))).collect();

    let mut sums = vec![Covariance::new(labels.len(), used.len())?; FOLDS];
    features.pass = (0, 2);
    study.deal.accumulate(&features, &mut sums)?;
    let mut models =
        fit_folds(&sums, (labels.len() + used.len()) * used.len() * 16, |fold, training| {
            let places: Vec<usize> = rankings[fold]
                .iter()
                .map(|&feature| used.partition_point(|&other| other < feature))
                .collect();
            candidates
                .iter()
                .map(|&(size, (_, terms))| fit(training, terms, Some(&places[..size])))
                .collect::<crate::Result<Vec<_>>>()
        })?;
    features.pass = (1, 2);
    let tries = candidates.len();
    let scores = race(study, &features, &mut models, &mut candidates)?;

    let witnesses = candidates.iter().zip(scores).enumerate().map(
        |(index, (&(size, &(basis, _)), perceived))| {
            let chosen =
                usual_choice(rankings.iter().flat_map(|ranking| ranking[..size].iter().copied()));
            let samples = pairs.map_or(chosen.clone(), |pairs| {
                sorted_union(chosen.iter().flat_map(|&index| pairs[index]))
            });
            Witness {
                family: Family::Template {
                    basis,
                    rank: median_rank(&models, index),
                    products: pairs.is_some(),
                },
                samples,
                perceived,
            }
        },
    );
    Ok((Tried { witnesses: witnesses.collect(), tries }, merge_all(sums)?))
}
