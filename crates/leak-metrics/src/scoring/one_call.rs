//! A model's information on a batch of traces, in one call and on all threads.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::math::ln;
use leak_core::simd::{aligned, prefetch};
use leak_core::{Error, Float, Label, Result, Sample, Traces, parallel};

use super::{LANES, Lanes, Model, Score, load_block, scratch_len};
use crate::{Accumulator, Estimate, Perceived, Prior};

/// The perceived information (PI) of `model` on test traces, which it must not have been fitted to.
///
/// The PI is H(Y) + Σ p(y)·mean of log₂ m(y|l) (Bronchain et al., Eq. 11).
pub fn perceived_information<T: Sample, F: Float>(
    model: &(impl Model<F> + Sync + ?Sized),
    traces: Traces<'_, T>,
    labels: &[Label],
    prior: Prior<'_>,
) -> Result<Perceived> {
    let probabilities = checked_prior(model.classes(), traces, labels, prior)?;
    score_batch(model, traces, labels, &probabilities)?.perceived(prior)
}

/// The PI's formula on the traces that `model` was fitted to. It flatters the model, and is no bound.
pub fn training_information<T: Sample, F: Float>(
    model: &(impl Model<F> + Sync + ?Sized),
    traces: Traces<'_, T>,
    labels: &[Label],
    prior: Prior<'_>,
) -> Result<Estimate> {
    Ok(Estimate::new(perceived_information(model, traces, labels, prior)?.bits))
}

/// The effective PI and its power β: the greatest PI of the posterior raised to a power and
/// renormalised, for β from 0 to 1,024.
///
/// It forgives a model for being too sure or too timid, which changes no ranking of its classes.
/// β is chosen on the test traces themselves, so the result is an estimate.
pub fn effective_pi<T: Sample, F: Float>(
    model: &(impl Model<F> + Sync + ?Sized),
    traces: Traces<'_, T>,
    labels: &[Label],
    prior: Prior<'_>,
) -> Result<(Estimate, f64)> {
    let probabilities = checked_prior(model.classes(), traces, labels, prior)?;
    let log_prior: Vec<F> = probabilities.iter().map(|&p| F::nearest(ln(p))).collect();
    let flat: Vec<f64> = probabilities.iter().map(|&p| f64::from(u8::from(p > 0.0))).collect();
    let at = |log_power: f64| -> Result<(f64, f64)> {
        let tempered =
            Tempered { model, log_prior: &log_prior, power: F::nearest(libm::exp2(log_power)) };
        Ok((log_power, score_batch(&tempered, traces, labels, &flat)?.perceived(prior)?.bits))
    };
    // The PI is concave in β, so a golden-section search on log β finds its peak.
    const GOLDEN: f64 = 0.381_966_011_250_105;
    let (mut low, mut high, mut best) = (-30.0, 10.0, at(0.0)?);
    while high - low > 1e-3 {
        let far = if best.0 - low > high - best.0 { low } else { high };
        let mut other = at(best.0 + GOLDEN * (far - best.0))?;
        if other.1 > best.1 {
            core::mem::swap(&mut best, &mut other);
        }
        *(if other.0 < best.0 { &mut low } else { &mut high }) = other.0;
    }
    Ok((Estimate::new(best.1), libm::exp2(best.0)))
}

fn checked_prior<T: Sample>(
    classes: usize,
    traces: Traces<'_, T>,
    labels: &[Label],
    prior: Prior<'_>,
) -> Result<Vec<f64>> {
    Error::check_shape("labels, one for each trace", traces.len(), labels.len())?;
    let mut probabilities = vec![0.0; classes];
    prior.probabilities(labels, &mut probabilities)?;
    traces.check_values()?;
    Ok(probabilities)
}

pub(crate) fn score_batch<T: Sample, F: Float>(
    model: &(impl Model<F> + Sync + ?Sized),
    traces: Traces<'_, T>,
    labels: &[Label],
    prior: &[f64],
) -> Result<Score> {
    let empty = Score::new(prior)?;
    let score_part = |part: Range<usize>| {
        let (mut score, mut buffer) = (empty.clone(), Vec::new());
        let block = aligned(&mut buffer, LANES * model.samples()).as_chunks_mut().0;
        let mut scratch = vec![F::zero(); scratch_len(model.classes(), model.samples())];
        for first in part.clone().step_by(LANES) {
            let rows = first..part.end.min(first + LANES);
            load_block(traces.rows(rows.clone()), block)?;
            traces.rows(rows.end..rows.end + LANES).iter().for_each(prefetch);
            let scored = score.record_block(model, block, &labels[rows], &mut scratch);
            scored.map_err(|error| error.relocate(|row| first + row, |column| column))?;
        }
        Ok(score)
    };
    let mut total = empty.clone();
    parallel::in_order(traces.len(), 1 << 12, score_part, |part: Result<Score>| {
        total.merge(&part?)
    })?;
    Ok(total)
}

/// A model whose likelihoods are another's posteriors raised to a power.
struct Tempered<'a, M: ?Sized, F> {
    model: &'a M,
    log_prior: &'a [F],
    power: F,
}

impl<M: Model<F> + ?Sized, F: Float> Tempered<'_, M, F> {
    fn temper<const N: usize>(&self, out: &mut [[F; N]]) {
        for (class, (lanes, &log_prior)) in out.iter_mut().zip(self.log_prior).enumerate() {
            let floor = self
                .model
                .log_floors()
                .and_then(|floors| floors.get(class))
                .map_or(F::neg_infinity(), |&floor| floor);
            *lanes = lanes
                .map(|value| self.power * (log_prior + if value < floor { floor } else { value }));
        }
    }
}

impl<M: Model<F> + ?Sized, F: Float> Model<F> for Tempered<'_, M, F> {
    fn classes(&self) -> usize {
        self.model.classes()
    }

    fn samples(&self) -> usize {
        self.model.samples()
    }

    fn log_likelihoods(&self, trace: &[F], out: &mut [F]) -> Result<()> {
        self.model.log_likelihoods(trace, out).map(|()| self.temper::<1>(out.as_chunks_mut().0))
    }

    fn log_likelihoods_block(
        &self,
        block: &[Lanes<F>],
        out: &mut [Lanes<F>],
        scratch: &mut [F],
    ) -> Result<()> {
        self.model.log_likelihoods_block(block, out, scratch).map(|()| self.temper(out))
    }
}
