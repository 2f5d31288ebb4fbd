//! Whether a Gaussian model's first four moments fit held-out traces.

use leak_core::storage::Storage;
use leak_core::{Error, Result, Sample};
use libm::{asinh, cbrt, expm1, log, log1p, sqrt};

use crate::HigherMoments;
use crate::special::chi_squared_tail;

/// The normal approximations to skewness and kurtosis need this many traces.
const LEAST_TRACES: u64 = 30;

/// Whether a Gaussian model's classes share their variance.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Variance {
    /// One variance for all classes.
    #[default]
    Pooled,
    /// Each class has its own.
    PerClass,
}

/// The outcome of [`moments_test`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct MomentsTest {
    /// The chance of a misfit this large in any moment, if the model's family is right.
    pub p_value: f64,
    /// The same for the mean, the variance, the skewness and the kurtosis alone.
    pub p_values: [f64; 4],
    /// The number of classes that had enough traces to take part.
    pub classes: usize,
}

/// Tests the Gaussian model of `training` at one `sample` against the moments of `held_out` traces.
///
/// Each moment gives a χ² statistic over the classes with 30 traces in both sets: from Student's
/// t for the mean, Bartlett's test for the variance, and the transforms of D'Agostino and of
/// Anscombe and Glynn for skewness and kurtosis. Šidák's rule joins the four. The model's own
/// estimation error is allowed for, so a small p-value means that its assumption is wrong. A large
/// one only means that these traces cannot tell.
pub fn moments_test<T: Sample, S: Storage>(
    training: &HigherMoments<T, S>,
    held_out: &HigherMoments<T, S>,
    sample: usize,
    variance: Variance,
) -> Result<MomentsTest> {
    training.shape().check(held_out.shape())?;
    Error::check_index("sample", sample, training.shape().samples)?;
    let group = |moments: &HigherMoments<T, S>, class: usize| {
        let count = Some(moments.counts()[class]).filter(|&count| count >= LEAST_TRACES)? as f64;
        Some((count, moments.mean(class, sample)?, moments.central_moments(class, sample)?))
    };

    let (mut statistics, mut classes) = ([0.0; 4], 0);
    let (mut model, mut spreads) = (Spread::default(), Bartlett::default());
    for class in 0..training.shape().classes {
        let (Some(fit), Some((n, mean, [_, second, third, fourth]))) =
            (group(training, class), group(held_out, class))
        else {
            continue;
        };
        classes += 1;
        let fitted = Spread { freedom: fit.0 - 1.0, scatter: fit.0 * fit.2[1] };
        let seen = Spread { freedom: n - 1.0, scatter: n * second };
        let both = fitted.plus(seen);
        // Wallace's transform of t² to χ² with one degree of freedom.
        let t_squared = (mean - fit.1) * (mean - fit.1) / (both.scatter * (1.0 / n + 1.0 / fit.0));
        statistics[0] += (both.freedom - 0.5) * log1p(t_squared);
        match variance {
            Variance::Pooled => (model, spreads) = (model.plus(fitted), spreads.with(seen)),
            Variance::PerClass => {
                statistics[1] += Bartlett::default().with(fitted).with(seen).statistic()
            }
        }
        for (index, z) in [
            (2, skewness_score(n, third / (second * sqrt(second)))),
            (3, kurtosis_score(n, fourth / (second * second))),
        ] {
            statistics[index] += z * z;
        }
    }
    if classes == 0 {
        let class = (0..training.shape().classes)
            .max_by_key(|&class| held_out.counts()[class])
            .unwrap_or(0);
        return Err(Error::TooFewTraces { class, needed: 2 * LEAST_TRACES as usize });
    }
    if variance == Variance::Pooled {
        statistics[1] = spreads.with(model).statistic();
    }
    // A class without any spread gives NaN, which counts as a misfit: it is no Gaussian.
    let p_values = statistics.map(|statistic| chi_squared_tail(statistic, classes as f64));
    let least = p_values.iter().fold(1.0, |least, &p| p.min(least));
    Ok(MomentsTest { p_value: -expm1(4.0 * log1p(-least)), p_values, classes })
}

#[derive(Clone, Copy, Default)]
struct Spread {
    freedom: f64,
    scatter: f64,
}

impl Spread {
    fn plus(self, other: Self) -> Self {
        Self { freedom: self.freedom + other.freedom, scatter: self.scatter + other.scatter }
    }

    fn log_variance(self) -> f64 {
        self.freedom * log(self.scatter / self.freedom)
    }
}

/// Bartlett's test that several groups have one variance.
#[derive(Clone, Copy, Default)]
struct Bartlett {
    all: Spread,
    groups: f64,
    log_variances: f64,
    inverse_freedoms: f64,
}

impl Bartlett {
    fn with(self, group: Spread) -> Self {
        Self {
            all: self.all.plus(group),
            groups: self.groups + 1.0,
            log_variances: self.log_variances + group.log_variance(),
            inverse_freedoms: self.inverse_freedoms + 1.0 / group.freedom,
        }
    }

    fn statistic(self) -> f64 {
        let correction =
            (self.inverse_freedoms - 1.0 / self.all.freedom) / (3.0 * (self.groups - 1.0));
        (self.all.log_variance() - self.log_variances) / (1.0 + correction)
    }
}

/// The skewness of `n` normal values, as a standard normal score.
fn skewness_score(n: f64, skewness: f64) -> f64 {
    let scaled = skewness * sqrt((n + 1.0) * (n + 3.0) / (6.0 * (n - 2.0)));
    let kurtosis = 3.0 * (n * n + 27.0 * n - 70.0) * (n + 1.0) * (n + 3.0)
        / ((n - 2.0) * (n + 5.0) * (n + 7.0) * (n + 9.0));
    let excess = sqrt(2.0 * (kurtosis - 1.0)) - 2.0;
    asinh(scaled * sqrt(excess / 2.0)) / sqrt(log1p(excess) / 2.0)
}

/// The kurtosis of `n` normal values, as a standard normal score.
fn kurtosis_score(n: f64, kurtosis: f64) -> f64 {
    let variance =
        24.0 * n * (n - 2.0) * (n - 3.0) / ((n + 1.0) * (n + 1.0) * (n + 3.0) * (n + 5.0));
    let scaled = (kurtosis - 3.0 * (n - 1.0) / (n + 1.0)) / sqrt(variance);
    let skewness = 6.0 * (n * n - 5.0 * n + 2.0) / ((n + 7.0) * (n + 9.0))
        * sqrt(6.0 * (n + 3.0) * (n + 5.0) / (n * (n - 2.0) * (n - 3.0)));
    let shape = 6.0 + 8.0 / skewness * (2.0 / skewness + sqrt(1.0 + 4.0 / (skewness * skewness)));
    let ratio = (1.0 - 2.0 / shape) / (1.0 + scaled * sqrt(2.0 / (shape - 4.0))).max(0.0);
    (1.0 - 2.0 / (9.0 * shape) - cbrt(ratio)) / sqrt(2.0 / (9.0 * shape))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// SciPy's `skewtest` and `kurtosistest` on the squares of 0 to 39.
    #[test]
    fn scores_agree_with_scipy() {
        approx::assert_abs_diff_eq!(
            skewness_score(40.0, 0.6512345374331853),
            1.8054557361601342,
            epsilon = 1e-10
        );
        approx::assert_abs_diff_eq!(
            kurtosis_score(40.0, 2.154279915409612),
            -1.3964489839379954,
            epsilon = 1e-10
        );
    }
}
