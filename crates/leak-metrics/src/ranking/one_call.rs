use alloc::vec::Vec;

use leak_core::source::{JobError, Monitor, Source, for_each_batch};
use leak_core::{Error, Float, Label, MAX_CLASSES, with_traces};

use super::{Curves, Evidence, Orders};
use crate::scoring::score_batch;
use crate::{Accumulator, Model, Perceived, Prior, Score};

/// The key under attack.
#[derive(Clone, Copy, Debug)]
pub struct KeyTarget<K, C> {
    /// The number of values that the key can take.
    pub guesses: usize,
    /// The true key of a trace.
    pub key_of: K,
    /// The class of a trace, were its key a given guess.
    pub class_of: C,
}

/// What a model achieves on attack traces.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Attack {
    /// The true key's rank after all the traces.
    pub rank: f64,
    /// Guessing entropy and success rate.
    pub curves: Curves,
    /// The model's PI on these traces, under their own class shares, unless all are of one class.
    pub perceived: Option<Perceived>,
}

/// Ranks the key on traces that `model` was not fitted to. See [`Evidence`] for the parts.
pub fn attack<F: Float>(
    model: &(impl Model<F> + Sync + ?Sized),
    source: &dyn Source,
    target: &KeyTarget<impl Fn(usize) -> usize + Sync, impl Fn(usize, usize) -> usize + Sync>,
    orders: &Orders,
    monitor: Monitor<'_>,
) -> Result<Attack, JobError> {
    let (KeyTarget { guesses, key_of, class_of }, traces) = (target, source.traces());
    let mut evidence = Evidence::new(*guesses)?;
    orders.check(traces)?;
    evidence.cells_with(traces)?;
    Error::check_limit("classes", MAX_CLASSES, model.classes())?;
    let mut counts = alloc::vec![0.0; model.classes()];
    let label = |row: usize| {
        Error::check_index("key", key_of(row), *guesses)?;
        let (label, classes) = (class_of(row, key_of(row)), counts.len());
        *counts.get_mut(label).ok_or(Error::Label { row, label, classes })? += 1.0;
        Ok(label as Label)
    };
    let labels: Vec<Label> = (0..traces).map(label).collect::<Result<_, Error>>()?;

    let mut score = Score::new(&counts)?;
    for_each_batch(source, 0..source.samples(), |rows, batch| {
        monitor.report("scoring the attack traces", rows.start, traces)?;
        let key_of = |row: usize| key_of(rows.start + row);
        let class_of = |row: usize, guess: usize| class_of(rows.start + row, guess);
        with_traces!(batch, traces => {
            evidence.record_batch(model, traces, key_of, class_of)?;
            Ok(score.merge(&score_batch(model, traces, &labels[rows.clone()], &counts)?)?)
        })
    })?;
    monitor.report("ranking the keys", 0, 1)?;
    let (curves, perceived) = (evidence.curves(orders)?, score.perceived(Prior::Observed).ok());
    Ok(Attack { rank: curves.guessing_entropy[traces - 1], curves, perceived })
}
