//! Scores only those templates that can still win.
//!
//! The margin pays for every candidate, dropped or not, so dropping may look at all the data.

use alloc::vec;
use alloc::vec::Vec;

use super::features::Features;
use super::study::{FOLDS, Study};
use crate::cross_validation::{merge_scores, perceived};
use crate::deal::Deal;
use crate::points::rank_highest;
use crate::{JobError, Perceived, Template};

/// The traces on which all candidates are scored first.
const HEAT: usize = 1 << 15;

/// The candidates that go on, once the first traces show leakage beyond doubt.
const FINALISTS: usize = 3;

pub fn median_rank(models: &[Vec<Template>], candidate: usize) -> usize {
    let mut ranks: Vec<usize> = models.iter().map(|fold| fold[candidate].rank()).collect();
    ranks.sort_unstable();
    ranks[ranks.len() / 2]
}

/// The PI of the candidates that remain. The others are taken out of `candidates` and of each fold's `models`.
pub fn race<C>(
    study: &Study<'_>,
    features: &Features<'_>,
    models: &mut [Vec<Template>],
    candidates: &mut Vec<C>,
) -> Result<Vec<Perceived>, JobError> {
    // A template without an axis extracts nothing. One stays, to say so.
    let mut keep: Vec<bool> =
        (0..candidates.len()).map(|candidate| median_rank(models, candidate) > 0).collect();
    keep[0] |= !keep.contains(&true);
    retain(candidates, &keep);
    models.iter_mut().for_each(|fold| retain(fold, &keep));
    let stride = study.traces() / HEAT;
    if stride < 2 || candidates.len() <= FINALISTS {
        return Ok(perceived(&study.deal.score(features, models, study.mix())?)?);
    }

    let deal = |in_heat: bool| {
        Deal::new(study.classes.indices(), FOLDS, |class, earlier| {
            (earlier / FOLDS + class).is_multiple_of(stride) == in_heat
        })
    };
    let mut heat = deal(true).score(features, models, study.mix())?;
    let mut keep = vec![true; candidates.len()];
    // With many small classes, a heat may hold too few of them to judge by.
    if let Ok(so_far) = perceived(&heat) {
        let mut order = vec![0; so_far.len()];
        rank_highest(&so_far.iter().map(|pi| pi.bits).collect::<Vec<_>>(), &mut order);
        let best = so_far[order[0]];
        let is_clear = best.bits > 10.0 * best.standard_error;
        for (place, &candidate) in order.iter().enumerate().skip(1) {
            let pi = so_far[candidate];
            keep[candidate] = pi.bits + 2.0 * (pi.standard_error + best.standard_error)
                >= best.bits
                && (!is_clear || place < FINALISTS);
        }
    }
    retain(candidates, &keep);
    retain(&mut heat, &keep);
    models.iter_mut().for_each(|fold| retain(fold, &keep));
    Ok(perceived(&merge_scores(vec![heat, deal(false).score(features, models, study.mix())?])?)?)
}

fn retain<T>(items: &mut Vec<T>, keep: &[bool]) {
    let mut keep = keep.iter();
    items.retain(|_| keep.next() == Some(&true));
}
