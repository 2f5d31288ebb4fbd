//! Information under a Gaussian model, from determinants (Bronchain et al., Eq. 24 to 26).

use core::f64::consts::{E, TAU};

use leak_core::math::{bits, ln};
use leak_core::storage::{Storage, prefix};
use leak_core::{Error, Result, Sample, cholesky};

use crate::special::digamma;
use crate::{Covariance, GaussianEstimate, Prior};

/// The part of its variance that a sample must keep, given those before it, to count as new.
const NOVELTY: f64 = 1e-10;

/// Eq. 24: the approximate gHI, −½·log₂(1 − ρ²), for a `correlation` ρ of leakage and model.
pub fn ghi_from_correlation(correlation: f64) -> GaussianEstimate {
    GaussianEstimate::new(-bits(libm::log1p(-correlation * correlation)) / 2.0)
}

/// The length of the scratch space of [`Covariance::ghi`] and its kin.
pub const fn ghi_scratch_len(samples: usize) -> usize {
    samples * (samples + 3)
}

impl<T: Sample, S: Storage> Covariance<T, S> {
    /// Eq. 25: the differential entropy ½·log₂ det(2πe·Σ) of a Gaussian with the traces' covariance.
    ///
    /// Constant samples, and those that follow from others, are left out.
    pub fn gaussian_entropy(&self, scratch: &mut [f64]) -> Result<GaussianEstimate> {
        let freedom = self.moments().traces() as f64 - 1.0;
        let (pivots, ..) = self.total_pivots(scratch)?;
        let nats: f64 = pivots
            .iter()
            .filter(|&&pivot| pivot > 0.0)
            .map(|pivot| ln(TAU * E * pivot / freedom))
            .sum();
        Ok(GaussianEstimate::new(bits(nats) / 2.0))
    }

    /// Eq. 26: the approximate gHI of all samples together, plain and debiased.
    ///
    /// The plain value is ½·log₂(det S_total / det S_within), which is Eq. 26 wherever that is
    /// defined. The debiased one subtracts its mean on pure noise, which for n traces, K classes
    /// and d samples is ½·Σ_{j<d} (ψ((n−1−j)/2) − ψ((n−K−j)/2)) nats. Both can overshoot above about 0.1 bit.
    ///
    /// # Errors
    /// Constant and duplicated samples are left out, but [`Error::Singular`] names the first
    /// sample that has no noise of its own, as one must with fewer traces than samples and classes.
    pub fn ghi(&self, scratch: &mut [f64]) -> Result<(GaussianEstimate, GaussianEstimate)> {
        let mut last = (GaussianEstimate::new(0.0), GaussianEstimate::new(0.0));
        self.cumulative_ghi(scratch, |plain, debiased| last = (plain, debiased))?;
        Ok(last)
    }

    /// Calls `visit` with the [`ghi`](Self::ghi) of the first sample, of the first two, and so on:
    /// the purple curve of the paper's Figure 6.
    pub fn cumulative_ghi(
        &self,
        scratch: &mut [f64],
        mut visit: impl FnMut(GaussianEstimate, GaussianEstimate),
    ) -> Result<()> {
        let counts = self.moments().counts();
        Prior::Observed.scale(counts.iter().map(|&count| count as f64))?;
        let (pivots, matrix, spare) = self.total_pivots(scratch)?;
        let size = pivots.len();
        self.within_scatter(None, matrix, spare)?;
        cholesky::factor(matrix, size, |j, _| {
            if pivots[j] > 0.0 { NOVELTY * pivots[j] } else { f64::INFINITY }
        });

        let mut total_freedom = self.moments().traces() as f64 - 1.0;
        let class_freedom = counts.iter().filter(|&&count| count > 0).count() as f64 - 1.0;
        let (mut nats, mut bias) = (0.0, 0.0);
        for (column, &total) in pivots.iter().enumerate() {
            if total > 0.0 {
                let within = matrix[column * size + column];
                if within == 0.0 || total_freedom <= class_freedom {
                    return Err(Error::Singular { column, class: None });
                }
                nats += ln(total / (within * within)).max(0.0) / 2.0;
                bias += (digamma(total_freedom / 2.0)
                    - digamma((total_freedom - class_freedom) / 2.0))
                    / 2.0;
                total_freedom -= 1.0;
            }
            visit(GaussianEstimate::new(bits(nats)), GaussianEstimate::new(bits(nats - bias)));
        }
        Ok(())
    }

    /// Each sample's scatter given those before it, and the rest of `scratch`: a matrix and two rows.
    fn total_pivots<'a>(
        &self,
        scratch: &'a mut [f64],
    ) -> Result<(&'a [f64], &'a mut [f64], &'a mut [f64])> {
        let size = self.moments().shape().samples;
        let (pivots, rest) = prefix(scratch, ghi_scratch_len(size))?.split_at_mut(size);
        let (matrix, spare) = rest.split_at_mut(size * size);
        self.total_scatter(None, matrix)?;
        cholesky::factor(matrix, size, |_, diagonal| NOVELTY * diagonal.abs());
        pivots
            .iter_mut()
            .zip(matrix.iter().step_by(size + 1))
            .for_each(|(pivot, root)| *pivot = root * root);
        Ok((pivots, matrix, spare))
    }
}
