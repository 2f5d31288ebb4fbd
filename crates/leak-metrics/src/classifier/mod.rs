//! Metrics on a classifier's output: a matrix with a row of class probabilities for each trace.

mod confusion;
mod loss;
mod posteriors;

use leak_core::math::{bits, ln};
use leak_core::{Error, Result, Sample, Traces};

pub use self::confusion::{Average, Confusion};
pub use self::loss::{Outputs, RatioLoss};
#[cfg(feature = "alloc")]
pub use self::posteriors::class_probabilities;
pub use self::posteriors::{Posteriors, to_probabilities};
use crate::prior::total_weight;

/// A probability counts as at least this, or as this share of its prior. A forest that gives the
/// true class no vote would otherwise cost infinitely much.
pub const PROBABILITY_FLOOR: f64 = 1e-6;

/// The sum of one row, if it is a distribution. Half floats and rounded text are near enough.
#[inline(always)]
fn check_row<T: Sample>(probabilities: &[T], row: usize) -> Result<f64> {
    let values = probabilities.iter().map(|value| value.widen());
    let (sum, signed) = values.fold((0.0, false), |(sum, any), p| (sum + p, any | (p < 0.0)));
    if !signed && (sum - 1.0).abs() <= 0.01 { Ok(sum) } else { Err(Error::Probabilities { row }) }
}

/// How far a classifier's output lies from its training `prior`: the mean over the traces of
/// Σ p(y)·log₂(p(y) / m(y|l)), in bits (after Ito et al.).
///
/// Near 0, the classifier gives little but the prior back, and the imbalance decides a ranking
/// that does not divide the prior out. `prior` is a weight for each class.
pub fn divergence_from_prior<T: Sample>(
    probabilities: Traces<'_, T>,
    prior: &[f64],
) -> Result<f64> {
    Error::check_shape("probabilities, one for each class", prior.len(), probabilities.samples())?;
    let (total, mut nats) = (total_weight(prior)?, 0.0);
    for (row, outputs) in probabilities.iter().enumerate() {
        let scale = total / check_row(outputs, row)?;
        for (output, &weight) in outputs.iter().zip(prior).filter(|(_, weight)| **weight > 0.0) {
            nats -= weight * ln((output.widen() * scale / weight).max(PROBABILITY_FLOOR));
        }
    }
    if probabilities.is_empty() {
        return Err(Error::NoTraces);
    }
    Ok(bits(nats / total / probabilities.len() as f64).max(0.0))
}
