//! Cross-validates a template for each basis, on each fold's best 1, 4, 16, … features.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;

use leak_core::parallel;
use leak_metrics::{GaussianEstimate, ghi_scratch_len};

use super::bases::{bases, fit};
use super::features::{Feature, Features, Value, sorted_union};
use super::race::{HEAT_FOLDS, race};
use super::study::{FOLDS, Study};
use super::{Family, Witness, usual_choice};
use crate::cross_validation::{merge_all, perceived};
use crate::points::highest;
use crate::{Covariance, JobError, Result, Template, merge_others};

/// The templates that were tried on some features.
pub struct Trial {
    /// Those that were scored to the end; at least one.
    pub witnesses: Vec<Witness>,
    /// How many there were at the start.
    pub tries: usize,
    /// Eq. 26 on all the features, and debiased.
    pub ghi: Option<(GaussianEstimate, GaussianEstimate)>,
    /// Fits the best one to all traces, and gives the features that it takes.
    pub refit: Box<dyn FnOnce() -> Result<(Template, Vec<Feature>)>>,
}

impl Trial {
    pub fn best(&self) -> &Witness {
        &self.witnesses[best(&self.witnesses)]
    }
}

fn best(witnesses: &[Witness]) -> usize {
    highest(&witnesses.iter().map(|witness| witness.perceived.bits).collect::<Vec<_>>())
}

/// Some features, and each fold's sums of them.
pub struct Field<'a, V: Value> {
    study: &'a Study<'a>,
    pub features: Vec<Feature>,
    values: Features<'a, V>,
    pub sums: Vec<Covariance<V>>,
}

impl<'a, V: Value> Field<'a, V> {
    pub fn new(
        study: &'a Study<'a>,
        features: Vec<Feature>,
        mut values: Features<'a, V>,
    ) -> Result<Self, JobError> {
        let empty = |_| Covariance::new(study.classes.labels().len(), features.len());
        let mut sums = (0..FOLDS).map(empty).collect::<Result<Vec<_>>>()?;
        values.pass = (0, 2);
        study.deal.accumulate(&values, &mut sums)?;
        values.pass = (1, 2);
        Ok(Self { study, features, values, sums })
    }

    /// `rankings` hold each fold's choice of the features, and `overall` that of all folds.
    pub fn try_templates(
        self,
        rankings: &[Vec<usize>],
        overall: Vec<usize>,
    ) -> Result<Trial, JobError> {
        let Self { study, features, values, sums } = self;
        let sizes = sizes(study, rankings[0].len());
        let bases = bases(study.classes.labels(), study.traces());
        let candidates: Vec<_> =
            sizes.flat_map(|size| bases.iter().map(move |basis| (size, basis))).collect();
        let fit_all = |folds: core::ops::Range<usize>, chosen: &[usize]| {
            let work =
                16 * (study.classes.labels().len() + features.len()) * features.len() * FOLDS;
            parallel::try_map(work, folds, |fold| {
                let mut training = sums[fold].clone();
                merge_others(&sums, fold, &mut training)?;
                let chosen = chosen.iter().map(|&index| candidates[index]);
                chosen
                    .map(|(size, (_, terms))| fit(&training, terms, Some(&rankings[fold][..size])))
                    .collect::<Result<Vec<_>>>()
            })
        };

        let mut models = fit_all(0..HEAT_FOLDS, &(0..candidates.len()).collect::<Vec<_>>())?;
        let mut running = race(study, &values, &models)?;
        // One stays, if only to say that there is nothing.
        running.resize(running.len().max(1), 0);
        models.iter_mut().for_each(|fold| *fold = pick(fold, &running));
        models.extend(fit_all(HEAT_FOLDS..FOLDS, &running)?);
        // A template without an axis extracts nothing.
        let mut places: Vec<usize> =
            (0..running.len()).filter(|&place| median_rank(&models, place) > 0).collect();
        places.resize(places.len().max(1), 0);
        models.iter_mut().for_each(|fold| *fold = pick(fold, &places));
        let finalists = pick(&candidates, &pick(&running, &places));

        let scores = perceived(&study.deal.score(&values, &models, study.mix())?)?;
        let witness = |(place, (&(size, &(basis, _)), perceived))| {
            let chosen =
                usual_choice(rankings.iter().flat_map(|ranking| ranking[..size].iter().copied()));
            let samples =
                sorted_union(chosen.iter().flat_map(|&index| features[index].factors()).copied());
            let (rank, products) =
                (median_rank(&models, place), matches!(features[0], Feature::Product(_)));
            Witness { family: Family::Template { basis, rank, products }, samples, perceived }
        };
        let witnesses: Vec<Witness> =
            finalists.iter().zip(scores).enumerate().map(witness).collect();

        let (all, (size, (_, terms))) = (merge_all(sums)?, finalists[best(&witnesses)]);
        let ghi = all.ghi(&mut vec![0.0; ghi_scratch_len(features.len())]).ok();
        let (inputs, terms) = (pick(&features, &overall[..size]), terms.clone());
        let offsets: Vec<f64> =
            inputs.iter().map(|input| V::offset(&study.fences[input.factors()[0]])).collect();
        let refit = Box::new(move || {
            Ok((
                fit(&all, &terms, Some(&overall[..size]))?.on_its_inputs(offsets.into_iter()),
                inputs,
            ))
        });
        Ok(Trial { witnesses, tries: candidates.len(), ghi, refit })
    }
}

/// The numbers of features to try, out of those that a fold keeps.
fn sizes(study: &Study<'_>, kept: usize) -> impl Iterator<Item = usize> + use<> {
    let most = kept.min(study.traces().div_ceil(4));
    (0..5).map(|power| 1 << (2 * power)).filter(move |size| 2 * size <= most).chain([most])
}

/// The number of templates that a trial starts with.
pub fn candidates(study: &Study<'_>, kept: usize) -> usize {
    sizes(study, kept).count() * bases(study.classes.labels(), study.traces()).len()
}

pub fn pick<T: Clone>(items: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&place| items[place].clone()).collect()
}

fn median_rank(models: &[Vec<Template>], place: usize) -> usize {
    let mut ranks: Vec<usize> = models.iter().map(|fold| fold[place].rank()).collect();
    ranks.sort_unstable();
    ranks[ranks.len() / 2]
}
