//! First-order statistics of each sample, from the classes' means and variances.

use leak_core::storage::Storage;
use leak_core::{Error, Result, Sample, Sum, parallel, simd};

use crate::accumulators::scatter;
use crate::{GaussianEstimate, Moments, Prior};

/// One sample's variance, taken apart.
#[derive(Clone, Copy)]
pub(crate) struct Parts {
    /// The variance of the class means.
    pub signal: f64,
    /// The mean of the class variances.
    pub noise: f64,
    /// The covariance with a value of the class that has mean 0 and variance 1.
    pub covariance: f64,
}

/// The [`Parts`] of `N` samples, side by side.
pub(crate) struct Strip<const N: usize> {
    signal: [f64; N],
    noise: [f64; N],
    covariance: [f64; N],
}

impl<const N: usize> Strip<N> {
    pub fn new() -> Self {
        Self { signal: [0.0; N], noise: [0.0; N], covariance: [0.0; N] }
    }

    /// Takes a class whose mean lies `offset` from the overall one.
    #[inline(always)]
    pub fn add(&mut self, lane: usize, probability: f64, offset: f64, value: f64) {
        self.signal[lane] += probability * offset * offset;
        self.covariance[lane] += probability * offset * value;
    }

    pub fn at(&self, lane: usize) -> Parts {
        Parts {
            signal: self.signal[lane],
            noise: self.noise[lane],
            covariance: self.covariance[lane],
        }
    }
}

impl Parts {
    pub fn snr(self) -> f64 {
        ratio(self.signal, self.noise, self.signal + self.noise)
    }

    pub fn nicv(self) -> f64 {
        ratio(self.signal, self.signal + self.noise, self.signal + self.noise)
    }

    pub fn correlation(self) -> f64 {
        ratio(self.covariance, libm::sqrt(self.signal + self.noise), self.signal + self.noise)
    }
}

/// `part` / `whole`; or NaN, as for a constant, if the `square` behind them may have underflowed.
pub(crate) fn ratio(part: f64, whole: f64, square: f64) -> f64 {
    if square > 1e-280 { part / whole } else { f64::NAN }
}

/// `value` of a class, shifted and scaled to mean 0 and variance 1 over classes with these `counts`.
pub(crate) fn standardised(counts: &[u64], value: impl Fn(usize) -> f64) -> impl Fn(usize) -> f64 {
    let mean_of = |term: &dyn Fn(usize) -> f64| {
        let present = counts.iter().enumerate().filter(|(_, count)| **count > 0);
        present.map(|(class, &count)| count as f64 * term(class)).sum::<f64>()
            / counts.iter().sum::<u64>() as f64
    };
    let mean = mean_of(&value);
    let deviation = libm::sqrt(mean_of(&|class| (value(class) - mean) * (value(class) - mean)));
    move |class| (value(class) - mean) / deviation
}

impl<T: Sample, S: Storage> Moments<T, S> {
    /// Writes each sample's signal-to-noise ratio: Var E(L|Y) / E Var(L|Y).
    ///
    /// Variances divide by the number of traces, as in SCALib, so pure noise gives about
    /// (classes − 1) / traces. A constant sample gives NaN, and one without noise infinity.
    /// It sees only the means: a low SNR does not show that a masked value is safe.
    pub fn snr(&self, prior: Prior<'_>, out: &mut [f64]) -> Result<()> {
        self.decompose(prior, |_| 0.0, out, Parts::snr)
    }

    /// Writes each sample's normalised inter-class variance: Var E(L|Y) / Var L; NaN if constant.
    ///
    /// It is [`snr`](Self::snr) / (1 + SNR), and likewise sees only the means.
    pub fn nicv(&self, prior: Prior<'_>, out: &mut [f64]) -> Result<()> {
        self.decompose(prior, |_| 0.0, out, Parts::nicv)
    }

    /// Writes each sample's Pearson correlation with `value` of the class; NaN if either is constant.
    ///
    /// It is Cov(L, v(Y)) / √(Var L · Var v(Y)), and sees only leakage that is linear in the value.
    pub fn correlation(&self, value: impl Fn(usize) -> f64 + Sync, out: &mut [f64]) -> Result<()> {
        self.decompose(Prior::Observed, standardised(self.counts(), value), out, Parts::correlation)
    }

    /// Writes each sample's approximate gHI, ½·log₂(1 + SNR) in bits, and returns their sum.
    ///
    /// That is Eq. 24 of Bronchain et al. with the class means as the model. The sum, the blue curve
    /// of their Figure 6, is **not a bound**: one sample's noise can cancel another's, and shares
    /// leak only together.
    pub fn ghi_per_sample(&self, out: &mut [f64]) -> Result<GaussianEstimate> {
        self.snr(Prior::Observed, out)?;
        out.iter_mut().for_each(|value| *value = leak_core::math::bits(libm::log1p(*value)) / 2.0);
        Ok(GaussianEstimate::new(out.iter().filter(|value| !value.is_nan()).sum()))
    }

    fn decompose(
        &self,
        prior: Prior<'_>,
        value: impl Fn(usize) -> f64 + Sync,
        out: &mut [f64],
        finish: impl Fn(Parts) -> f64 + Sync,
    ) -> Result<()> {
        const STRIP: usize = if cfg!(feature = "std") { 128 } else { 16 };
        Error::check_shape("samples", self.shape().samples, out.len())?;
        let scale = prior.scale(self.counts().iter().map(|&count| count as f64))?;
        let (counts, sums, samples) = (self.counts(), self.all_sums(), out.len());
        let strips = parallel::blocks(samples, STRIP).zip(out.chunks_mut(STRIP));
        parallel::for_each(4 * sums.len(), strips, |(strip, out)| {
            let classes = || {
                let present = counts.iter().enumerate().filter(|(_, count)| **count > 0);
                present.map(|(class, &count)| {
                    (
                        class,
                        count,
                        prior.weight(class, count as f64) * scale,
                        &sums[class * samples..][strip.clone()],
                    )
                })
            };
            // Means are taken from the first class's, so that equal means differ by exactly 0.
            let (mut base, mut centre, mut parts) =
                ([0.0; STRIP], [0.0; STRIP], Strip::<STRIP>::new());
            simd::vectorized(
                #[inline(always)]
                || {
                    for (index, (_, count, probability, cells)) in classes().enumerate() {
                        for j in 0..cells.len().min(STRIP) {
                            let mean = cells[j][0].to_f64() / count as f64;
                            base[j] = if index == 0 { mean } else { base[j] };
                            centre[j] += probability * (mean - base[j]);
                        }
                    }
                    for (class, count, probability, cells) in classes() {
                        let (value, per_trace) = (value(class), probability / count as f64);
                        for j in 0..cells.len().min(STRIP) {
                            parts.add(
                                j,
                                probability,
                                cells[j][0].to_f64() / count as f64 - base[j] - centre[j],
                                value,
                            );
                        }
                        for (noise, cell) in parts.noise.iter_mut().zip(cells) {
                            *noise += per_trace * scatter(count, cell);
                        }
                    }
                },
            );
            out.iter_mut().enumerate().for_each(|(j, out)| *out = finish(parts.at(j)));
        });
        Ok(())
    }
}
