//! The models and tables that only one or two samples can afford.

use alloc::vec;
use alloc::vec::Vec;

use leak_metrics::columns::{Classes, Discretised};
use leak_metrics::{Binning, HigherMoments, Pair, Score, moments_test};

use super::features::sorted_union;
use super::study::{FOLDS, Study, robust_mix};
use super::{Family, SampleCheck, Witness, usual_choice};
use crate::cross_validation::{fit_folds, merge_all, merge_scores, perceived, score_histograms};
use crate::deal::Deal;
use crate::{
    ClassCovariances, ClassTemplate, Codes, Exhaustive, Gaussian, Histograms, JobError, Label,
    Moments, Perceived, Result, Smoothing, Traces, Uniform, Variance,
};

/// A kernel's standard deviation, in bins: enough for a smooth estimate, and no more.
const BANDWIDTH: f64 = 1.5;

/// The most cells of a kernel density model.
const KERNEL_CELLS: usize = 1 << 22;
/// Of more than two samples, the best one is held for about this many traces at most.
const HELD_TRACES: usize = 1 << 20;

/// The cross-validated PI of the plain exhaustive model.
pub fn exhaustive_pi(folds: &[Histograms], mix: f64) -> Result<Perceived> {
    let fit = |_, training: &Histograms| Ok(vec![Exhaustive::fit(training, 0, Smoothing::NONE)?]);
    Ok(perceived(&score_histograms(folds, 0, mix, fit)?)?[0])
}

/// A kernel density model on bins of which it merges this many.
pub fn kernel(merge: usize) -> Smoothing {
    Smoothing { merge, ..Smoothing::kernel(BANDWIDTH) }
}

/// The bins on each axis of the kernel density models that the traces can support, rising.
pub fn kernel_bins(traces: usize, classes: usize, axes: usize) -> Vec<usize> {
    // The widest kernel suits one Gaussian over ten deviations; each further one is half as wide.
    let per_class = traces / classes;
    let fewest = (10.0 * BANDWIDTH * libm::pow(per_class as f64, 1.0 / (4 + axes) as f64)) as usize;
    let needs: &[usize] = if axes == 1 { &[20, 50, 200, 1000] } else { &[200, 2000] };
    let supported = needs
        .iter()
        .take_while(|&&need| per_class >= need)
        .zip(0..)
        .map(|(_, halvings)| fewest << halvings);
    supported.filter(|bins| classes * bins.pow(axes as u32) <= KERNEL_CELLS).collect()
}

/// Models without a shared covariance, on the sample that each fold finds most informative.
pub fn on_best_sample(study: &Study<'_>, best_of_fold: &[usize]) -> Result<Vec<Witness>, JobError> {
    let (picks, mut scores, mut families) =
        (sorted_union(best_of_fold.iter().copied()), Vec::new(), Vec::new());
    for (done, &sample) in picks.iter().enumerate() {
        study.monitor.report("trying densities", done, picks.len())?;
        let column = Columns::read(study, sample..sample + 1)?;
        let tried = column.try_models(|fold| best_of_fold[fold] == sample)?;
        families = tried.iter().map(|&(family, _)| family).collect();
        scores.push(tried.into_iter().map(|(_, score)| score).collect());
    }
    Ok(witnesses(
        families.into_iter().zip(merge_scores(scores)?),
        usual_choice(best_of_fold.iter().copied()),
    )?)
}

/// Adds the same models on both samples of a pair, and returns the pair's bins and its ePI.
pub fn on_pair(
    study: &Study<'_>,
    all: &mut Vec<Witness>,
) -> Result<(Discretised, Option<Perceived>), JobError> {
    study.monitor.report("counting the pair", 0, 1)?;
    let pair = Columns::read(study, 0..2)?;
    all.extend(witnesses(pair.try_models(|_| true)?.into_iter(), vec![0, 1])?);
    Ok(pair.count()?)
}

fn witnesses(
    scores: impl Iterator<Item = (Family, Score)>,
    samples: Vec<usize>,
) -> Result<Vec<Witness>> {
    scores
        .map(|(family, score)| {
            Ok(Witness {
                family,
                samples: samples.clone(),
                perceived: score.perceived(crate::Prior::Observed)?,
            })
        })
        .collect()
}

/// Sets one sample's empirical metrics beside its Gaussian ones, and returns its bins too.
pub fn check_sample(
    study: &Study<'_>,
    sample: usize,
) -> Result<(SampleCheck, Discretised), JobError> {
    study.monitor.report("checking the Gaussian assumption", 0, 1)?;
    let column = Columns::read(study, sample..sample + 1)?;
    let ((bins, epi), counts) = (column.count()?, study.classes.counts());
    let clipped = Traces::univariate(&column.clipped);

    let mut sums = vec![Moments::new(counts.len(), 1)?; FOLDS];
    column.deal().accumulate(&clipped, &mut sums)?;
    let fit = |moments: &Moments<f64>| Gaussian::fit(moments, 0, Variance::Pooled);
    let models = fit_folds(&sums, counts.len(), |_, training| Ok(vec![fit(training)?]))?;
    let gpi = perceived(&column.deal().score(&clipped, &models, column.mix())?)?[0];
    let (model, prior) =
        (fit(&merge_all(sums)?)?, counts.iter().map(|&count| count as f64).collect::<Vec<_>>());
    let ghi = (counts.len() <= 1024)
        .then(|| model.ghi(&prior, &mut vec![0.0; counts.len()]).ok())
        .flatten();

    let mut halves = vec![HigherMoments::new(counts.len(), 1)?; 2];
    Deal::all(&column.labels, 2).accumulate(&clipped, &mut halves)?;
    let moments_test = moments_test(&halves[0], &halves[1], 0, Variance::Pooled).ok();
    Ok((SampleCheck { sample, ehi: bins.ehi(), epi, ghi, gpi, moments_test }, bins))
}

/// One or two samples of each class's first traces, in the order of the classes. That keeps each trace's fold.
struct Columns<'a> {
    study: &'a Study<'a>,
    values: Vec<Vec<f64>>,
    /// Trace by trace.
    clipped: Vec<f64>,
    labels: Vec<Label>,
}

impl<'a> Columns<'a> {
    fn read(study: &'a Study<'a>, samples: core::ops::Range<usize>) -> Result<Self, JobError> {
        // The upper end, which only one or two samples have, needs every trace.
        let held = if study.source.samples() > 2 { HELD_TRACES } else { usize::MAX };
        let (values, labels) = study.columns(samples.clone(), held)?;
        let mut clipped = vec![0.0; values.len() * labels.len()];
        for (index, (column, fence)) in
            values.iter().zip(&study.fences[samples.clone()]).enumerate()
        {
            clipped[index..]
                .iter_mut()
                .step_by(values.len())
                .zip(column)
                .for_each(|(out, &value)| *out = fence.clip(value));
        }
        Ok(Self { study, values, clipped, labels })
    }

    fn mix(&self) -> f64 {
        robust_mix(self.labels.len())
    }

    fn deal(&self) -> Deal<'_> {
        Deal::all(&self.labels, FOLDS)
    }

    /// The bins that lose no information, and the exhaustive model's PI on them.
    fn count(&self) -> Result<(Discretised, Option<Perceived>)> {
        let (classes, traces) = (self.study.classes.counts().len(), self.labels.len());
        let bins = Discretised::new(
            &Classes::new(&Traces::new(&self.clipped, self.values.len())?, &self.labels)?,
            &self.values.iter().map(Vec::as_slice).collect::<Vec<_>>(),
        )?;
        // Of longer traces it is only a check, and not worth a table that is mostly empty.
        let cells = if self.study.source.samples() > 2 { traces } else { 16 * traces };
        if classes * bins.bins() > cells.clamp(1 << 16, 1 << 22) {
            return Ok((bins, None));
        }
        let codes: Vec<f32> = bins.codes().iter().map(|&code| code as f32).collect();
        let mut folds = vec![Histograms::new(classes, 1, bins.bins(), Codes::new(0))?; FOLDS];
        self.deal().accumulate(&Traces::univariate(&codes), &mut folds)?;
        Ok((bins, Some(exhaustive_pi(&folds, self.mix())?)))
    }

    /// Scores the models that the traces can support, in the folds that `take_part`.
    /// Which these are depends only on the numbers of traces, classes and samples.
    fn try_models(&self, take_part: impl Fn(usize) -> bool + Sync) -> Result<Vec<(Family, Score)>> {
        let (classes, width, deal) =
            (self.study.classes.counts().len(), self.values.len(), self.deal());
        let (per_class, traces) = (self.labels.len() / classes, Traces::new(&self.clipped, width)?);
        let mut tried = Vec::new();
        if per_class < 20 {
            return Ok(tried);
        }
        let mut sums = vec![ClassCovariances::new(classes, width)?; FOLDS];
        deal.accumulate(&traces, &mut sums)?;
        let fit = |fold, training: &_| {
            take_part(fold)
                .then(|| ClassTemplate::fit(training, None))
                .into_iter()
                .collect::<Result<Vec<_>>>()
        };
        let scores = deal.score(&traces, &fit_folds(&sums, classes, fit)?, self.mix())?;
        tried.extend(scores.into_iter().map(|score| (Family::ClassTemplate, score)));

        let wanted = kernel_bins(self.labels.len(), classes, width);
        let Some(&bins) = wanted.last() else { return Ok(tried) };
        let kernels: Vec<Smoothing> = wanted.iter().map(|wanted| kernel(bins / wanted)).collect();
        let axes = (0..width).map(|axis| self.axis(axis, bins)).collect::<Result<Vec<_>>>()?;
        let scores = match axes[..] {
            [first, second] => self.try_kernels(
                Pair { first, second, second_bins: bins },
                bins * bins,
                &kernels,
                take_part,
            ),
            _ => self.try_kernels(axes[0], bins, &kernels, take_part),
        };
        tried.extend(scores?.into_iter().map(|score| (Family::KernelDensity, score)));
        Ok(tried)
    }

    /// Equal bins over a sample's clipped values.
    fn axis(&self, axis: usize, bins: usize) -> Result<Uniform> {
        let values = self.clipped[axis..].iter().step_by(self.values.len());
        let (low, high) = values
            .fold((f64::MAX, f64::MIN), |(low, high), &value| (value.min(low), value.max(high)));
        Uniform::new(low, ((high - low) / (bins as f64 - 0.5)).max(1e-200).max(low.abs() * 1e-15))
    }

    fn try_kernels<B: Binning + Send>(
        &self,
        binning: B,
        bins: usize,
        kernels: &[Smoothing],
        take_part: impl Fn(usize) -> bool + Sync,
    ) -> Result<Vec<Score>> {
        let mut folds =
            vec![
                Histograms::<u32, _, B>::new(self.study.classes.counts().len(), 1, bins, binning)?;
                FOLDS
            ];
        self.deal().accumulate(&Traces::new(&self.clipped, B::ARITY)?, &mut folds)?;
        score_histograms(&folds, 0, self.mix(), |fold, training| {
            let models = kernels
                .iter()
                .filter(|_| take_part(fold))
                .map(|&kernel| Exhaustive::fit(training, 0, kernel));
            models.collect()
        })
    }
}
