//! k-fold cross-validation: one accumulator a fold, and no refitting from the traces.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::{check_labels, parallel};
use leak_metrics::{
    Accumulator, Binning, Cell, Heap, LANES, Record, Score, load_block, scratch_len,
};

use crate::{
    Error, Histograms, Label, Model, Perceived, Prior, Result, Sample, Traces, fold_of,
    merge_others,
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
    let locate = |error| empty.clone().add_batch(traces, labels).err().unwrap_or(error);
    let deal = Deal::new(labels, folds, |_, _| true);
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
fn fold_score(counts: &[f64], mix: f64) -> Result<Option<Score>> {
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

/// Copies the given rows of a batch, one after another.
pub(crate) type Gather<'a, T> = &'a (dyn Fn(&[u32], &mut [T]) -> Result<()> + Sync);

/// Takes a batch's rows, and the way to gather them.
pub(crate) type Visit<'a, T> = &'a mut dyn FnMut(Range<usize>, Gather<'_, T>) -> Result<()>;

/// Traces that can be passed over many times, and gathered row by row.
pub(crate) trait Rows<T> {
    type Error: From<Error>;

    fn width(&self) -> usize;

    fn for_each_batch(&self, visit: Visit<'_, T>) -> Result<(), Self::Error>;
}

impl<T: Sample> Rows<T> for Traces<'_, T> {
    type Error = Error;

    fn width(&self) -> usize {
        self.samples()
    }

    fn for_each_batch(&self, visit: Visit<'_, T>) -> Result<()> {
        parallel::blocks(self.len(), 1 << 20).try_for_each(|batch| {
            let traces = self.rows(batch.clone());
            visit(batch, &|rows, out| {
                for (index, out) in out.chunks_exact_mut(traces.samples()).enumerate() {
                    out.copy_from_slice(fetch(traces, rows, index));
                }
                Ok(())
            })
        })
    }
}

/// The trace at `rows[index]`, while one that is soon to come is brought into the cache.
#[inline(always)]
pub(crate) fn fetch<'a, T: Sample>(traces: Traces<'a, T>, rows: &[u32], index: usize) -> &'a [T] {
    if let Some(&upcoming) = rows.get(index + 8) {
        leak_core::simd::prefetch(
            &traces.row(upcoming as usize)[..traces.samples().min(1024 / size_of::<T>())],
        );
    }
    traces.row(rows[index] as usize)
}

/// The fold of each trace.
pub(crate) struct Deal<'a> {
    labels: &'a [Label],
    folds: usize,
    /// `u8::MAX` for a trace that takes no part.
    fold_of_row: Vec<u8>,
}

impl<'a> Deal<'a> {
    /// Deals those traces that `keep` accepts, given their class and how many of it came before.
    pub fn new(labels: &'a [Label], folds: usize, keep: impl Fn(usize, usize) -> bool) -> Self {
        let mut seen = vec![0; labels.iter().max().map_or(0, |&label| usize::from(label) + 1)];
        let deal = |&label: &Label| {
            let class = usize::from(label);
            seen[class] += 1;
            if keep(class, seen[class] - 1) {
                fold_of(label, seen[class] as u64 - 1, folds) as u8
            } else {
                u8::MAX
            }
        };
        Self { labels, folds, fold_of_row: labels.iter().map(deal).collect() }
    }

    /// Records each fold's traces in its accumulator.
    pub fn accumulate<T: Sample, R: Rows<T>>(
        &self,
        rows: &R,
        sums: &mut [impl Record<T> + Send],
    ) -> Result<(), R::Error> {
        self.pass(rows, sums, |sums, _, traces, labels| sums.add_batch(traces, labels))
    }

    /// Scores each fold's models on its traces, with a share `mix` of the prior in each posterior.
    pub fn score<T: Sample, R: Rows<T>, M: Model + Sync>(
        &self,
        rows: &R,
        models: &[Vec<M>],
        mix: f64,
    ) -> Result<Vec<Score>, R::Error> {
        let classes = models.iter().flatten().next().map_or(leak_core::MAX_CLASSES, Model::classes);
        check_labels(self.labels, self.labels.len(), classes)?;
        let mut counts = vec![vec![0.0; classes]; self.folds];
        for (&label, &fold) in
            self.labels.iter().zip(&self.fold_of_row).filter(|(_, fold)| **fold != u8::MAX)
        {
            counts[usize::from(fold)][usize::from(label)] += 1.0;
        }
        let start = |(models, counts): (&Vec<M>, Vec<f64>)| {
            Ok(fold_score(&counts, mix)?.map_or(Vec::new(), |empty| vec![empty; models.len()]))
        };
        let mut scores = models.iter().zip(counts).map(start).collect::<Result<Vec<_>>>()?;
        self.pass(rows, &mut scores, |scores, fold, traces, labels| {
            let (mut block, mut scratch) = (
                vec![[0.0; LANES]; traces.samples()],
                vec![0.0; scratch_len(classes, traces.samples())],
            );
            for lanes in parallel::blocks(traces.len(), LANES) {
                load_block(traces.rows(lanes.clone()), &mut block)?;
                for (score, model) in scores.iter_mut().zip(&models[fold]) {
                    score.record_block(model, &block, &labels[lanes.clone()], &mut scratch)?;
                }
            }
            Ok(())
        })?;
        Ok(merge_scores(scores)?)
    }

    /// Hands each fold's traces to `visit`, in order and in chunks that the cache holds.
    fn pass<T: Sample, R: Rows<T>, S: Send>(
        &self,
        rows: &R,
        states: &mut [S],
        visit: impl Fn(&mut S, usize, Traces<'_, T>, &[Label]) -> Result<()> + Sync,
    ) -> Result<(), R::Error> {
        let width = rows.width();
        let step = ((1 << 20) / (size_of::<T>() * width.max(1)))
            .clamp(128, 1 << 13)
            .next_multiple_of(LANES);
        rows.for_each_batch(&mut |batch, gather| {
            let mut members = vec![Vec::new(); self.folds];
            for (row, &fold) in (0..).zip(&self.fold_of_row[batch.clone()]) {
                if let Some(members) = members.get_mut(usize::from(fold)) {
                    members.push(row);
                }
            }
            let (labels, folds) = (&self.labels[batch], states.iter_mut().zip(members).enumerate());
            let done =
                parallel::try_map(32 * labels.len() * width, folds, |(fold, (state, members))| {
                    let mut values = vec![T::default(); step.min(members.len()) * width];
                    members.chunks(step).try_for_each(|members| {
                        let values = &mut values[..members.len() * width];
                        gather(members, values)?;
                        let labels: Vec<Label> =
                            members.iter().map(|&row| labels[row as usize]).collect();
                        visit(state, fold, Traces::new(values, width)?, &labels)
                    })
                });
            done.map(drop)
        })
    }
}
