//! Drops the templates that cannot win, before they are fitted to every fold and scored on every trace.
//!
//! The margin pays for every candidate, dropped or not, so dropping may look at any of the data.

use alloc::vec::Vec;
use core::f64::consts::LN_2;

use super::study::{FOLDS, Study};
use crate::cross_validation::perceived;
use crate::deal::{Deal, Rows};
use crate::{JobError, Label, Sample, Template, fold_of};

/// The folds on which the candidates race.
pub const HEAT_FOLDS: usize = 2;

/// The traces of the first heat; each further one has four times as many.
const FIRST_HEAT: usize = 1 << 11;

/// A candidate whose log-likelihood lags the leader's by this many nats is out. The true model
/// would lag another so far with a chance of e⁻¹⁰.
const LAG: f64 = 10.0;

/// Which candidates go on, given their `models` for the first folds.
pub fn race<T: Sample>(
    study: &Study<'_>,
    features: &impl Rows<T, Error = JobError>,
    models: &[Vec<Template>],
) -> Result<Vec<usize>, JobError> {
    let (traces, room) = (study.traces(), study.traces() * HEAT_FOLDS / FOLDS);
    let mut running: Vec<usize> = (0..models[0].len()).collect();
    if room < FIRST_HEAT {
        return Ok(running);
    }
    running.retain(|&candidate| models.iter().any(|fold| fold[candidate].rank() > 0));
    let mut heat = FIRST_HEAT;
    while running.len() > 1 && heat <= room {
        let share = study.share(heat * FOLDS / HEAT_FOLDS);
        let deal = Deal::new(study.classes.indices(), FOLDS, &share, |class, earlier| {
            fold_of(class as Label, earlier as u64, FOLDS) < HEAT_FOLDS
        });
        let entrants = |fold: usize| match models.get(fold) {
            Some(models) => running.iter().map(|&candidate| models[candidate].clone()).collect(),
            None => Vec::new(),
        };
        let entrants: Vec<Vec<Template>> = (0..FOLDS).map(entrants).collect();
        // With many small classes, a heat may hold too few of them to judge by.
        if let Ok(scores) = perceived(&deal.score(features, &entrants, study.mix())?) {
            let totals: Vec<f64> = scores.iter().map(|pi| pi.bits * LN_2 * pi.traces).collect();
            let first = crate::points::highest(&totals);
            // Choosing now loses about two nats over the heat. That is little beside the final
            // standard error, or beside the PI itself.
            let error = scores[first].standard_error * LN_2 * scores[first].traces;
            if error * libm::sqrt(heat as f64 / traces as f64) > 4.0 || totals[first] > 2000.0 {
                return Ok([running[first]].into());
            }
            let near =
                running.iter().zip(&totals).filter(|(_, total)| **total + LAG >= totals[first]);
            running = near.map(|(&candidate, _)| candidate).collect();
        }
        heat *= 4;
    }
    Ok(running)
}
