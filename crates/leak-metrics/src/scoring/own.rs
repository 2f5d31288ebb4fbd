//! The information in a distribution's own traces: the MI of a known one, or the HI of a model.

use leak_core::math::{bits, exp, ln};
use leak_core::quadrature::for_each_node;
use leak_core::simd::vectorized;
use leak_core::storage::{Storage, prefix};
use leak_core::{Error, Float, Label, Result};

use super::{Model, Score};
use crate::prior::total_weight;
use crate::{Estimate, Prior};

/// The information in a continuous distribution of one sample, in bits, by quadrature
/// (Bronchain et al., Eq. 4; for a fitted model, its HI, Eq. 7).
///
/// `density` must give normalised log-densities, and `prior` a weight for each class. `bumps` are
/// the means and standard deviations of Gaussians that cover the density and are no wider than its
/// features. `scratch` has a place for each class.
pub fn integrated_information<F: Float>(
    density: &(impl Model<F> + ?Sized),
    prior: &[f64],
    bumps: impl Iterator<Item = (f64, f64)> + Clone,
    scratch: &mut [F],
) -> Result<f64> {
    density.check_lengths(1, prior.len())?;
    let (total, out) = (total_weight(prior)?, prefix(scratch, prior.len())?);
    let (mut nats, mut mass, mut outcome) = (0.0, 0.0, Ok(()));
    for_each_node(bumps, |x, weight| {
        outcome = outcome.and_then(|()| density.log_likelihoods(&[F::nearest(x)], out));
        let peak = out.iter().fold(f64::MIN, |peak, value| peak.max(value.widen()));
        let (mixture, own) = vectorized(
            #[inline(always)]
            || {
                out.iter().zip(prior).fold((0.0, 0.0), |(mixture, own), (value, weight)| {
                    let log_density = (value.widen() - peak).max(-1e3);
                    let joint = weight / total * exp(log_density);
                    (mixture + joint, own + joint * log_density)
                })
            },
        );
        if mixture > 0.0 {
            let scale = weight * libm::exp(peak);
            (nats, mass) = (nats + scale * (own - mixture * ln(mixture)), mass + scale * mixture);
        }
    });
    outcome?;
    Error::check_setting(
        (mass - 1.0).abs() < 1e-3,
        "the density",
        "integrate to 1 under its bumps",
    )?;
    Ok(bits(nats).max(0.0))
}

/// The same by sampling, for any number of samples (Eq. 6 and 8), and its standard error.
///
/// `draw` writes a random trace of a class from `distribution`, and is called `per_class` times for
/// each class that `prior` gives weight. `score` is empty, and made with the same prior. `scratch`
/// has two places for each sample and one for each class.
pub fn sampled_information<F: Float>(
    distribution: &(impl Model<F> + ?Sized),
    prior: &[f64],
    per_class: usize,
    mut draw: impl FnMut(Label, &mut [F]),
    mut score: Score<impl Storage>,
    scratch: &mut [F],
) -> Result<(Estimate, f64)> {
    let samples = distribution.samples();
    let (trace, scratch) =
        prefix(scratch, 2 * samples + distribution.classes())?.split_at_mut(samples);
    for (class, _) in (0..=Label::MAX).zip(prior).filter(|&(_, &weight)| weight > 0.0) {
        for _ in 0..per_class {
            draw(class, trace);
            score.record(distribution, trace, class, scratch)?;
        }
    }
    let perceived = score.perceived(Prior::Given(prior))?;
    Ok((Estimate::new(perceived.bits), perceived.standard_error))
}
