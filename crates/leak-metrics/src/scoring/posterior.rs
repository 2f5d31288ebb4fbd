//! Bayes' rule on `N` traces side by side.

use leak_core::math::{exp_fused, ln};
use leak_core::simd::{Fusing, keep_lanes};
use leak_core::{Error, Float, Result};

/// The classes whose exponentials are taken together.
const STRIP: usize = 16;

/// Raises log-likelihoods to their floors, rescales them, and returns ln Σ p(y)·m(l|y) for each trace.
///
/// A trace that no class can explain tells nothing: its log-likelihoods become equal.
#[inline(always)]
pub fn log_evidence<F: Float, const N: usize>(
    fusing: Fusing,
    log_likelihoods: &mut [[F; N]],
    floors: Option<&[F]>,
    prior: impl Fn(usize) -> F,
) -> Result<[F; N]> {
    for (lanes, &floor) in log_likelihoods.iter_mut().zip(floors.unwrap_or_default()) {
        keep_lanes::<N>();
        for value in lanes {
            *value = if *value < floor { floor } else { *value };
        }
    }
    let mut peak = [F::neg_infinity(); N];
    for (class, lanes) in log_likelihoods.iter().enumerate() {
        keep_lanes::<N>();
        if prior(class) > F::zero() {
            for lane in 0..N {
                peak[lane] = if lanes[lane] > peak[lane] { lanes[lane] } else { peak[lane] };
            }
        }
    }
    if peak.iter().fold(false, |any, &peak| any | (peak == F::neg_infinity())) {
        peak = level_unexplained(log_likelihoods, peak);
    }

    let mut sums = [F::zero(); N];
    let mut powers = [[F::zero(); N]; STRIP];
    for (strip, classes) in log_likelihoods.chunks_mut(STRIP).enumerate() {
        // Taking the peak out first keeps the digits of a far-off trace.
        for lanes in &mut *classes {
            keep_lanes::<N>();
            for lane in 0..N {
                lanes[lane] -= peak[lane];
            }
        }
        // In one flat loop, many exponentials are under way at once.
        for (power, &value) in powers.as_flattened_mut().iter_mut().zip(classes.as_flattened()) {
            *power = exp_fused(fusing, value);
        }
        for (class, powers) in (strip * STRIP..).zip(&powers[..classes.len()]) {
            keep_lanes::<N>();
            let probability = prior(class);
            if probability > F::zero() {
                for lane in 0..N {
                    sums[lane] = fusing.mul_add(probability, powers[lane], sums[lane]);
                }
            }
        }
    }
    if sums.iter().fold(false, |any, sum| any | sum.is_nan()) {
        let row = sums.iter().position(|sum| sum.is_nan()).unwrap_or(0);
        let class = log_likelihoods.iter().position(|lanes| lanes[row].is_nan()).unwrap_or(0);
        return Err(Error::Likelihood { row, class });
    }
    for sum in &mut sums {
        *sum = ln(*sum);
    }
    Ok(sums)
}

#[cold]
fn level_unexplained<F: Float, const N: usize>(
    log_likelihoods: &mut [[F; N]],
    peak: [F; N],
) -> [F; N] {
    core::array::from_fn(|lane| {
        if peak[lane] > F::neg_infinity() {
            return peak[lane];
        }
        log_likelihoods
            .iter_mut()
            .filter(|lanes| !lanes[lane].is_nan())
            .for_each(|lanes| lanes[lane] = F::zero());
        F::zero()
    })
}

/// The logarithm of posterior over prior, after a share `mix` of the prior is mixed in.
#[inline(always)]
pub fn mixed<F: Float, const N: usize>(fusing: Fusing, mut log_ratios: [F; N], mix: F) -> [F; N] {
    if mix > F::zero() {
        for value in &mut log_ratios {
            let capped = if *value < F::nearest(80.0) { *value } else { F::nearest(80.0) };
            *value = ln((F::one() - mix) * exp_fused(fusing, capped) + mix);
        }
    }
    log_ratios
}
