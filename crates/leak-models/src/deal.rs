//! Deals traces to folds, and passes over them fold by fold.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::simd::aligned;
use leak_core::{check_labels, parallel};
use leak_metrics::{LANES, Record, Score, load_block, scratch_len};

use crate::cross_validation::{fold_score, merge_scores};
use crate::{Error, Label, Model, Result, Sample, Traces, fold_of};

/// Copies the given rows of a batch, one after another.
pub(crate) type Gather<'a, T> = &'a (dyn Fn(&[u32], &mut [T]) -> Result<()> + Sync);

/// Takes a batch's rows, and the way to gather them.
pub(crate) type Visit<'a, T> = &'a mut dyn FnMut(Range<usize>, Gather<'_, T>) -> Result<()>;

/// Traces that can be passed over many times, and gathered row by row.
pub(crate) trait Rows<T> {
    type Error: From<Error>;

    fn width(&self) -> usize;

    /// Visits the rows before `end`.
    fn for_each_batch(&self, end: usize, visit: Visit<'_, T>) -> Result<(), Self::Error>;
}

impl<T: Sample> Rows<T> for Traces<'_, T> {
    type Error = Error;

    fn width(&self) -> usize {
        self.samples()
    }

    fn for_each_batch(&self, end: usize, visit: Visit<'_, T>) -> Result<()> {
        parallel::blocks(end, 1 << 20).try_for_each(|batch| {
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
    /// `u8::MAX` for a trace that takes no part. It ends with the last that may.
    fold_of_row: Vec<u8>,
}

impl<'a> Deal<'a> {
    /// Deals all traces.
    pub fn all(labels: &'a [Label], folds: usize) -> Self {
        let classes = labels.iter().max().map_or(0, |&label| usize::from(label) + 1);
        Self::new(labels, folds, &vec![usize::MAX; classes], |_, _| true)
    }

    /// Of each class's first traces, its `share`, deals those that `keep` accepts given their class
    /// and how many of it came before.
    pub fn new(
        labels: &'a [Label],
        folds: usize,
        share: &[usize],
        keep: impl Fn(usize, usize) -> bool,
    ) -> Self {
        let mut left = share.iter().fold(0usize, |all, &count| all.saturating_add(count));
        // How many of each class came before, and the fold of its next.
        let mut next: Vec<_> =
            (0..=Label::MAX).take(share.len()).map(|label| (0, fold_of(label, 0, folds))).collect();
        let deal = |&label: &Label| {
            let class = usize::from(label);
            let (earlier, fold) = next[class];
            left = left.checked_sub((earlier < share[class] || left == 0).into())?;
            next[class] = (earlier + 1, if fold + 1 == folds { 0 } else { fold + 1 });
            Some(if earlier < share[class] && keep(class, earlier) { fold as u8 } else { u8::MAX })
        };
        let mut fold_of_row = Vec::with_capacity(labels.len());
        fold_of_row.extend(labels.iter().map_while(deal));
        Self { labels: &labels[..fold_of_row.len()], folds, fold_of_row }
    }

    /// Records each fold's traces in its accumulator.
    pub fn accumulate<T: Sample, R: Rows<T>>(
        &self,
        rows: &R,
        sums: &mut [impl Record<T> + Send],
    ) -> Result<(), R::Error> {
        // Class by class, a long row's sums stay in the cache.
        self.pass(rows, sums, rows.width() >= 64, |sums, _, traces, labels| {
            sums.record_batch(traces, labels)
        })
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
        self.pass(rows, &mut scores, false, |scores, fold, traces, labels| {
            let (mut buffer, mut scratch) =
                (Vec::new(), vec![0.0; scratch_len(classes, traces.samples())]);
            let block = aligned(&mut buffer, LANES * traces.samples()).as_chunks_mut().0;
            for lanes in parallel::blocks(traces.len(), LANES) {
                load_block(traces.rows(lanes.clone()), block)?;
                for (score, model) in scores.iter_mut().zip(&models[fold]) {
                    score.record_block(model, block, &labels[lanes.clone()], &mut scratch)?;
                }
            }
            Ok(())
        })?;
        Ok(merge_scores(scores)?)
    }

    /// Hands each fold's traces to `visit`, in order or `by_class`, and in chunks that the cache holds.
    fn pass<T: Sample, R: Rows<T>, S: Send>(
        &self,
        rows: &R,
        states: &mut [S],
        by_class: bool,
        visit: impl Fn(&mut S, usize, Traces<'_, T>, &[Label]) -> Result<()> + Sync,
    ) -> Result<(), R::Error> {
        let width = rows.width();
        let step = ((1 << 20) / (size_of::<T>() * width.max(1)))
            .clamp(128, 1 << 13)
            .next_multiple_of(LANES);
        rows.for_each_batch(self.fold_of_row.len(), &mut |batch, gather| {
            let mut members = vec![Vec::new(); self.folds];
            for (row, &fold) in (0..).zip(&self.fold_of_row[batch.clone()]) {
                if let Some(members) = members.get_mut(usize::from(fold)) {
                    members.push(row);
                }
            }
            let (labels, folds) = (&self.labels[batch], states.iter_mut().zip(members).enumerate());
            let done = parallel::try_map(
                32 * labels.len() * width,
                folds,
                |(fold, (state, mut members))| {
                    if by_class {
                        members.sort_by_key(|&row| labels[row as usize]);
                    }
                    let mut values = vec![T::default(); step.min(members.len()) * width];
                    members.chunks(step).try_for_each(|members| {
                        let values = &mut values[..members.len() * width];
                        gather(members, values)?;
                        let labels: Vec<Label> =
                            members.iter().map(|&row| labels[row as usize]).collect();
                        visit(state, fold, Traces::new(values, width)?, &labels)
                    })
                },
            );
            done.map(drop)
        })
    }
}
