//! k-fold cross-validation: one accumulator a fold, and no refitting from the traces.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::{check_labels, parallel};
use leak_metrics::{Accumulator, Binning, Cell, Heap, Record, Score, scratch_len};

use crate::deal::Deal;
use crate::{
    Error, Histograms, Label, Model, Perceived, Prior, Result, Sample, Traces, merge_others,
};

/// The cross-validated PI of some models, under the observed prior; and the accumulator of all traces.
///
/// The traces are dealt to 2 to 255 `folds` class by class, and recorded in clones of `empty`.
/// `fit` gets the merge of all folds but one, and returns the models to score on that one, the
/// same number each time. Whatever looks at labels belongs inside `fit`. Each fold is scored
/// against its own class shares; [`Score::merge_fold`] says why.
///
/// ```
/// use leak_models::{Gaussian, Moments, Traces, Variance, cross_validate};
///
/// let labels: Vec<u16> = (0..600).map(|i| i % 2).collect();
/// let values: Vec<i16> = (0..600).map(|i| 20 * (i % 2) + i % 7).collect();
/// let (_, pi) = cross_validate(Traces::univariate(&values), &labels, 10, Moments::new(2, 1)?, |moments| {
///     [Variance::Pooled, Variance::PerClass].iter().map(|&v| Gaussian::fit(moments, 0, v)).collect()
/// })?;
/// assert!(pi[0].lower_bound(0.99, pi.len())? > 0.9);
/// # Ok::<(), leak_models::Error>(())
/// ```
pub fn cross_validate<T: Sample, A: Record<T> + Clone + Send + Sync, M: Model + Send + Sync>(
    traces: Traces<'_, T>,
    labels: &[Label],
    folds: usize,
    empty: A,
    fit: impl Fn(&A) -> Result<Vec<M>> + Sync,
) -> Result<(A, Vec<Perceived>)> {
    Error::check_setting((2..=255).contains(&folds), "the folds", "number 2 to 255")?;
    check_labels(labels, traces.len(), leak_core::MAX_CLASSES)?;
    // The accumulator knows the classes, and names the first row that it cannot take.
    let locate = |error| empty.clone().record_batch(traces, labels).err().unwrap_or(error);
    let deal = Deal::all(labels, folds);
    let mut sums = vec![empty.clone(); folds];
    deal.accumulate(&traces, &mut sums).map_err(locate)?;
    let models = fit_folds(&sums, labels.len(), |_, training| fit(training))?;
    let scores = deal.score(&traces, &models, 0.0)?;
    Ok((merge_all(sums)?, perceived(&scores)?))
}

/// Like [`cross_validate`] for models of one table, from a histogram of each fold and no traces.
pub fn cross_validate_histograms<C: Cell, B: Binning + Send, M: Model>(
    folds: &[Histograms<C, Heap, B>],
    index: usize,
    fit: impl Fn(&Histograms<C, Heap, B>) -> Result<Vec<M>> + Sync,
) -> Result<Vec<Perceived>> {
    Error::check_setting(folds.len() >= 2, "the folds", "number at least 2")?;
    perceived(&score_histograms(folds, index, 0.0, |_, training| fit(training))?)
}

/// Scores each fold's models on one of its tables, with a share `mix` of the prior in each posterior.
pub(crate) fn score_histograms<C: Cell, B: Binning + Send, M: Model>(
    folds: &[Histograms<C, Heap, B>],
    index: usize,
    mix: f64,
    fit: impl Fn(usize, &Histograms<C, Heap, B>) -> Result<Vec<M>> + Sync,
) -> Result<Vec<Score>> {
    let shape = folds[0].shape();
    let scores = fit_folds(folds, shape.cells(), |fold, training| {
        let counts: Vec<f64> =
            folds[fold].table(index)?.totals().iter().map(|total| total.to()).collect();
        let Some(empty) = fold_score(&counts, mix)? else { return Ok(Vec::new()) };
        let (models, mut scratch) =
            (fit(fold, training)?, vec![0.0; scratch_len(shape.classes, B::ARITY)]);
        models
            .iter()
            .map(|model| empty.clone().with_histogram(model, &folds[fold], index, &mut scratch))
            .collect()
    })?;
    merge_scores(scores)
}

/// An empty score for a fold with these class `counts`, unless it has no traces.
pub(crate) fn fold_score(counts: &[f64], mix: f64) -> Result<Option<Score>> {
    counts
        .iter()
        .any(|&count| count > 0.0)
        .then(|| Score::new(counts)?.mixing_prior(mix))
        .transpose()
}

pub(crate) fn perceived(scores: &[Score]) -> Result<Vec<Perceived>> {
    scores.iter().map(|score| score.perceived(Prior::Observed)).collect()
}

pub(crate) fn merge_all<A: Accumulator>(parts: Vec<A>) -> Result<A> {
    let mut parts = parts.into_iter();
    let first = parts.next().ok_or(Error::NoTraces)?;
    parts.try_fold(first, |mut all, part| all.merge(&part).map(|()| all))
}

/// Joins the folds' scores, model by model. A fold without any takes no part.
pub(crate) fn merge_scores(folds: Vec<Vec<Score>>) -> Result<Vec<Score>> {
    let mut folds = folds.into_iter().filter(|scores| !scores.is_empty());
    let first = folds.next().unwrap_or_default();
    folds.try_fold(first, |mut all, scores| {
        Error::check_shape("models for each fold", all.len(), scores.len())?;
        all.iter_mut().zip(&scores).try_for_each(|(all, score)| all.merge_fold(score)).map(|()| all)
    })
}

/// Calls `fit` with each fold and the merge of the others. `size` is roughly that of an accumulator.
pub(crate) fn fit_folds<A: Accumulator + Clone + Sync, R: Send>(
    folds: &[A],
    size: usize,
    fit: impl Fn(usize, &A) -> Result<R> + Sync,
) -> Result<Vec<R>> {
    parallel::try_map(size.saturating_mul(folds.len() * folds.len()), 0..folds.len(), |fold| {
        let mut training = folds[fold].clone();
        merge_others(folds, fold, &mut training)?;
        fit(fold, &training)
    })
}
