//! From class probabilities to likelihoods, and back.

#[cfg(feature = "alloc")]
use alloc::{vec, vec::Vec};

use leak_core::math::{exp, ln};
use leak_core::simd::Fusing;
use leak_core::storage::prefix;
use leak_core::{Error, Float, Result};

use super::{PROBABILITY_FLOOR, check_row};
use crate::Model;
use crate::prior::total_weight;
use crate::scoring::log_evidence;

/// Any classifier as a [`Model`]: its "trace" is the classifier's row of probabilities, and its
/// likelihood is that over the training prior (Ito et al.).
///
/// The prior is the classes' shares as the classifier saw them: uniform after balancing or
/// weighting. A class without a share counts as the overall distribution, and no likelihood as
/// less than [`PROBABILITY_FLOOR`]. Rows that are not probabilities are refused.
#[derive(Clone, Debug, PartialEq)]
pub struct Posteriors<B> {
    classes: usize,
    /// The prior, and then the log-floors.
    parameters: B,
}

#[cfg(feature = "alloc")]
impl Posteriors<Vec<f64>> {
    /// A classifier that was trained under this `prior`, a weight for each class.
    pub fn new(prior: &[f64]) -> Result<Self> {
        Self::in_buffer(prior, vec![0.0; 2 * prior.len()])
    }
}

impl<B: AsMut<[f64]>> Posteriors<B> {
    /// The same, in a buffer with two places for each class.
    pub fn in_buffer(prior: &[f64], mut buffer: B) -> Result<Self> {
        let (total, classes) = (total_weight(prior)?, prior.len());
        let (shares, floors) = prefix(buffer.as_mut(), 2 * classes)?.split_at_mut(classes);
        shares.iter_mut().zip(prior).for_each(|(share, weight)| *share = weight / total);
        floors.fill(ln(PROBABILITY_FLOOR));
        Ok(Self { classes, parameters: buffer })
    }
}

impl<B: AsRef<[f64]>> Model for Posteriors<B> {
    fn classes(&self) -> usize {
        self.classes
    }

    fn samples(&self) -> usize {
        self.classes
    }

    fn log_likelihoods(&self, probabilities: &[f64], out: &mut [f64]) -> Result<()> {
        self.check_lengths(probabilities.len(), out.len())?;
        let sum = check_row(probabilities, 0)?;
        leak_core::simd::vectorized(
            #[inline(always)]
            || {
                for ((out, p), &share) in
                    out.iter_mut().zip(probabilities).zip(self.parameters.as_ref())
                {
                    *out = ln(if share > 0.0 { p / (sum * share) } else { 1.0 });
                }
            },
        );
        Ok(())
    }

    fn log_floors(&self) -> Option<&[f64]> {
        self.parameters.as_ref().get(self.classes..2 * self.classes)
    }
}

/// Turns one trace's log-likelihoods into class probabilities by Bayes' rule.
/// `prior` is a weight for each class.
pub fn to_probabilities<F: Float>(values: &mut [F], prior: &[f64]) -> Result<()> {
    Error::check_shape("prior weights, one for each class", values.len(), prior.len())?;
    let total = total_weight(prior)?;
    let share = |class: usize| F::nearest(prior[class] / total);
    let [evidence] = log_evidence(Fusing::OFF, values.as_chunks_mut().0, None, share)?;
    for (class, value) in values.iter_mut().enumerate() {
        let possible = share(class) > F::zero();
        *value = if possible { exp(*value - evidence + ln(share(class))) } else { F::zero() };
    }
    Ok(())
}

/// A model as a classifier: its class probabilities under `prior`, a row for each trace.
#[cfg(feature = "alloc")]
pub fn class_probabilities<T: leak_core::Sample, F: Float>(
    model: &(impl Model<F> + Sync + ?Sized),
    traces: leak_core::Traces<'_, T>,
    prior: &[f64],
) -> Result<Vec<F>> {
    use leak_core::parallel;
    const STEP: usize = 512;
    traces.check_values()?;
    let classes = leak_core::storage::Shape::new(model.classes(), traces.len().max(1), 1)?.classes;
    let mut all = vec![F::zero(); traces.len() * classes];
    let work = 16 * all.len();
    let parts = parallel::blocks(traces.len(), STEP).zip(all.chunks_mut(STEP * classes));
    parallel::try_map(work, parts, |(rows, out)| {
        let visited =
            crate::scoring::for_each_trace(model, traces.rows(rows.clone()), |row, values| {
                let out = &mut out[row * classes..][..classes];
                out.copy_from_slice(values);
                to_probabilities(out, prior)
            });
        visited.map_err(|error| error.relocate(|row| rows.start + row, |column| column))
    })?;
    Ok(all)
}
