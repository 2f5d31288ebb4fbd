//! Linear discriminant analysis: the axes along which the classes differ most.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::storage::Storage;
use libm::sqrt;
use nalgebra::{DMatrixView, DVector};

use super::fit::{Split, sizes};
use super::{Template, TemplateSettings};
use crate::{Covariance, Error, Label, Perceived, Result, Sample, Traces, cross_validate};

/// The number of axes that LDA keeps. The data may offer fewer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Rank {
    /// This many: the textbook LDA template.
    Fixed(usize),
    /// Those that stand out from what pure noise would give, up to this many; possibly none.
    ///
    /// The means are also shrunk, and the noise widened, by what their estimation error calls
    /// for. With few traces for many samples or classes, this generalises much better.
    Significant(usize),
}

impl Template {
    /// Fits an LDA template: the plain one, restricted to the axes with the highest SNR.
    pub fn fit_lda<T: Sample>(
        covariance: &Covariance<T, impl Storage>,
        settings: &TemplateSettings<'_>,
        rank: Rank,
    ) -> Result<Self> {
        let (classes, inputs) = sizes(covariance, settings)?;
        let mut scratch = vec![0.0; Self::scratch_len(classes, inputs, &settings.means)];
        let split = Split::new(covariance, settings, &mut scratch)?;
        let (Rank::Fixed(most) | Rank::Significant(most)) = rank;
        let mut axes = strongest_axes(split.signal, inputs, most)?;
        let mut variance = 1.0;
        if matches!(rank, Rank::Significant(_)) {
            let noise = NoiseLaw::new(inputs as f64, split.freedom);
            axes.iter_mut().for_each(|axis| axis.shrink = noise.shrink(axis.strength));
            axes.retain(|axis| axis.shrink > 0.0);
            variance = noise.fresh_variance();
        }
        let buffer = vec![0.0; Self::buffer_len(classes, inputs, axes.len())];
        split.solve(axes.len(), variance, buffer, |index, direction| {
            direction.copy_from_slice(axes[index].direction.as_slice());
            axes[index].shrink
        })
    }

    /// Fits the LDA template whose rank, out of `ranks`, has the best PI in ten-fold cross-validation.
    ///
    /// That PI is returned too. It is the best of `ranks.len()` tries, which
    /// [`Perceived::lower_bound`] must be told.
    pub fn fit_lda_cross_validated<T: Sample>(
        traces: Traces<'_, T>,
        labels: &[Label],
        classes: usize,
        settings: &TemplateSettings<'_>,
        ranks: &[usize],
    ) -> Result<(Self, Perceived)> {
        let fit = |covariance: &Covariance<T>, rank| {
            Self::fit_lda(covariance, settings, Rank::Fixed(rank))
        };
        let empty = Covariance::new(classes, traces.samples())?;
        let (all, scores) = cross_validate(traces, labels, 10, empty, |training| {
            ranks.iter().map(|&rank| fit(training, rank)).collect()
        })?;
        let best = ranks.iter().zip(scores).rev().max_by(|a, b| a.1.bits.total_cmp(&b.1.bits));
        let (&rank, perceived) =
            best.ok_or(Error::Setting { name: "the ranks to try", rule: "not be empty" })?;
        Ok((fit(&all, rank)?, perceived))
    }
}

struct Axis {
    direction: DVector<f64>,
    /// The scatter of the class means along it, in units of the noise's variance.
    strength: f64,
    shrink: f64,
}

/// The leading right singular vectors of the row-major `signal`, from the smaller of its two Gram matrices.
fn strongest_axes(signal: &[f64], inputs: usize, most: usize) -> Result<Vec<Axis>> {
    let columns = DMatrixView::from_slice(signal, inputs, signal.len() / inputs);
    let few_terms = columns.ncols() < inputs;
    let gram =
        if few_terms { columns.transpose() * columns } else { columns * columns.transpose() };
    let steps = 100 * gram.nrows();
    let eigen = gram
        .try_symmetric_eigen(f64::EPSILON, steps)
        .ok_or(Error::Singular { column: 0, class: None })?;
    let mut order: Vec<usize> = (0..eigen.eigenvalues.len()).collect();
    order.sort_by(|&a, &b| eigen.eigenvalues[b].total_cmp(&eigen.eigenvalues[a]));
    let least = 1e-14 * eigen.eigenvalues.max().max(0.0);
    let axes = order.into_iter().take(most).filter(|&index| eigen.eigenvalues[index] > least).map(
        |index| {
            let vector = eigen.eigenvectors.column(index);
            let direction =
                if few_terms { (columns * vector).normalize() } else { vector.into_owned() };
            Axis { direction, strength: eigen.eigenvalues[index], shrink: 1.0 }
        },
    );
    Ok(axes.collect())
}

/// What estimation error does to LDA, from the theory of large random matrices.
struct NoiseLaw {
    inputs: f64,
    terms: f64,
    noise_freedom: f64,
    /// The share of the noise's degrees of freedom that whitening uses up.
    used: f64,
}

impl NoiseLaw {
    fn new(inputs: f64, (terms, noise_freedom): (f64, f64)) -> Self {
        Self { inputs, terms, noise_freedom, used: (inputs / noise_freedom.max(1.0)).min(0.5) }
    }

    /// The factor on an axis's means that brings them closest to the true ones: 0 for a strength
    /// that noise could reach, and near 1 for a great one.
    fn shrink(&self, strength: f64) -> f64 {
        let Self { inputs, terms, used, .. } = *self;
        // Estimated whitening moves the greatest singular value of noise from the first edge to the second.
        let edge = sqrt(inputs) + sqrt(terms);
        let moved_edge = (sqrt(terms) + sqrt(inputs + (terms - inputs) * used)) / (1.0 - used);
        let strength = strength * (edge / moved_edge) * (edge / moved_edge);
        if strength <= edge * edge {
            return 0.0;
        }
        let excess = strength - inputs - terms;
        sqrt(excess * excess - 4.0 * inputs * terms) / strength
    }

    /// The variance of new traces about the fitted means, along an axis where the fitted traces have 1.
    fn fresh_variance(&self) -> f64 {
        (1.0 + self.terms / (self.terms + self.noise_freedom + 1.0))
            / ((1.0 - self.used) * (1.0 - self.used))
    }
}
