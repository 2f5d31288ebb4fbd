//! The LDA templates that `certify` tries, on samples and on their centred products.

use alloc::vec;
use alloc::vec::Vec;

use leak_metrics::{GaussianEstimate, ghi_scratch_len};

use super::features::{Feature, Features, sorted_union};
use super::race::{median_rank, race};
use super::screening::screen;
use super::study::{FOLDS, Study};
use super::{Basis, Family, Witness, usual_choice};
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

/// The templates that were tried on some features.
pub struct Trial {
    /// Those that were scored to the end; at least one.
    pub witnesses: Vec<Witness>,
    /// How many there were at the start.
    pub tries: usize,
    /// Each witness's number of features, and the terms of its regression.
    recipes: Vec<(usize, Vec<f64>)>,
    /// The features that any fold kept, their evidence over all folds, and their covariance.
    features: Vec<Feature>,
    evidence: Vec<f64>,
    covariance: Covariance<f64>,
}

impl Trial {
    /// The witness with the highest PI, and its place.
    pub fn best(&self) -> (usize, &Witness) {
        let bits: Vec<f64> = self.witnesses.iter().map(|witness| witness.perceived.bits).collect();
        let place = ranking(&bits, 1)[0];
        (place, &self.witnesses[place])
    }

    /// The best template fitted to all traces, and the features that it takes.
    pub fn refit(&self) -> crate::Result<(Template, Vec<Feature>)> {
        let (size, terms) = &self.recipes[self.best().0];
        let places = ranking(&self.evidence, *size);
        let template = fit(&self.covariance, terms, Some(&places))?.on_its_inputs();
        Ok((template, places.iter().map(|&place| self.features[place]).collect()))
    }
}

/// What templates found on the samples themselves.
pub struct Linear {
    pub trial: Trial,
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
    let best_sample = ranking(&overall(&evidence), 1)[0];
    let evidence: Vec<Vec<f64>> = evidence.iter().map(|fold| with_neighbours(fold)).collect();
    let best_sample_of_fold = evidence.iter().map(|fold| ranking(fold, 1)[0]).collect();
    let trial = try_templates(study, &evidence, keep, Feature::Sample, |used| {
        study.samples(used.to_vec(), "trying templates")
    })?;
    let ghi = || trial.covariance.ghi(&mut vec![0.0; ghi_scratch_len(samples)]).ok();
    let ghi = keep_all.then(ghi).flatten();
    Ok(Linear { trial, best_sample_of_fold, best_sample, ghi })
}

/// Templates on centred products, which see masked values.
pub fn on_products(study: &Study<'_>) -> Result<Option<Trial>, JobError> {
    let samples = study.source.samples();
    if study.traces() < 200 {
        return Ok(None);
    }
    let partners =
        |first: usize| if samples <= ALL_PAIRS { first..samples } else { first..first + 1 };
    let pairs: Vec<[usize; 2]> =
        (0..samples).flat_map(|i| partners(i).map(move |j| [i, j])).collect();
    let evidence =
        screen(study, pairs.len(), |range| study.products(&pairs[range], "choosing products"))?;
    let (keep, feature) = (KEPT_PRODUCTS.min(pairs.len()), |index| Feature::Product(pairs[index]));
    let trial = try_templates(study, &evidence, keep, feature, |used| {
        let pairs: Vec<_> = used.iter().map(|&index| pairs[index]).collect();
        study.products(&pairs, "trying products")
    });
    trial.map(Some)
}

/// Each feature's evidence, summed over the folds.
fn overall(evidence: &[Vec<f64>]) -> Vec<f64> {
    (0..evidence[0].len()).map(|feature| evidence.iter().map(|fold| fold[feature]).sum()).collect()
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
/// Each fold ranks the features by its `evidence`, and has `keep` to choose from. `feature` says
/// what one is, and `read` gives the values of some.
fn try_templates<'a>(
    study: &Study<'_>,
    evidence: &[Vec<f64>],
    keep: usize,
    feature: impl Fn(usize) -> Feature,
    read: impl FnOnce(&[usize]) -> Features<'a>,
) -> Result<Trial, JobError> {
    let rankings: Vec<Vec<usize>> = evidence.iter().map(|fold| ranking(fold, keep)).collect();
    let used = sorted_union(rankings.iter().flatten().copied());
    let mut features = read(&used);
    let labels = study.classes.labels();
    let most = keep.min(study.traces().div_ceil(4));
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
            let chosen: Vec<Feature> = chosen.into_iter().map(&feature).collect();
            let samples = sorted_union(chosen.iter().flat_map(Feature::factors).copied());
            Witness {
                family: Family::Template {
                    basis,
                    rank: median_rank(&models, index),
                    products: matches!(feature(0), Feature::Product(_)),
                },
                samples,
                perceived,
            }
        },
    );
    let overall = overall(evidence);
    Ok(Trial {
        witnesses: witnesses.collect(),
        tries,
        recipes: candidates.iter().map(|&(size, (_, terms))| (size, terms.clone())).collect(),
        features: used.iter().map(|&index| feature(index)).collect(),
        evidence: used.iter().map(|&index| overall[index]).collect(),
        covariance: merge_all(sums)?,
    })
}
