//! Tables of class against leakage, and the information in them.

mod cell;
mod upper;
#[cfg(feature = "alloc")]
mod zero_leakage;

use leak_core::math::log2_normal;
use leak_core::{Error, Float, Result, parallel};

pub use self::cell::{Cell, Count};
#[cfg(feature = "alloc")]
pub(crate) use self::upper::CellSums;
#[cfg(feature = "alloc")]
pub use self::zero_leakage::ZeroLeakageTest;
use crate::{MeanUpperBound, Prior};

/// The bins whose totals are held at once, so that no buffer is needed.
const STRIP: usize = 128;

/// A borrowed table with a row for each class and a column for each bin of the leakage.
///
/// Cells are counts of traces, their weights, or the probabilities of a known distribution.
#[derive(Clone, Copy, Debug)]
pub struct Table<'a, C> {
    pub(crate) cells: &'a [C],
    pub(crate) totals: &'a [C],
    pub(crate) bins: usize,
    pub(crate) stride: usize,
}

impl<'a, C: Cell> Table<'a, C> {
    /// Views `cells` as a row for each place in `totals`, where it writes the rows' sums.
    pub fn new(cells: &'a [C], totals: &'a mut [C]) -> Result<Self> {
        let bins = cells
            .len()
            .checked_div(totals.len())
            .filter(|&bins| bins > 0)
            .ok_or(Error::NoTraces)?;
        Error::check_shape("cells", bins * totals.len(), cells.len())?;
        for (class, (row, total)) in cells.chunks(bins).zip(&mut *totals).enumerate() {
            row.iter().try_for_each(|cell| cell.check_weight())?;
            let sum = row.iter().try_fold(C::ZERO, |sum, &cell| sum.checked_add(cell));
            *total = sum.ok_or(Error::Overflow { class })?;
        }
        Ok(Self { cells, totals, bins, stride: bins })
    }

    /// The number of classes.
    pub fn classes(&self) -> usize {
        self.totals.len()
    }

    /// The number of bins.
    pub fn bins(&self) -> usize {
        self.bins
    }

    /// Each class's sum.
    pub fn totals(&self) -> &'a [C] {
        self.totals
    }

    /// The classes' rows.
    #[inline]
    pub fn rows(&self) -> impl Iterator<Item = &'a [C]> + use<'a, C> {
        let bins = self.bins;
        self.cells.chunks(self.stride.max(1)).map(move |row| row.get(..bins).unwrap_or(row))
    }

    /// The MI of a **known** distribution whose rows are proportional to p(l|y), in bits:
    /// Σ p(y)·p(l|y)·log₂(p(l|y)/p(l)) (Bronchain et al., Eq. 3).
    ///
    /// With a model's probabilities in the rows, it is that model's HI (Eq. 7).
    pub fn mutual_information(&self, prior: Prior<'_>) -> Result<f64> {
        Ok(self.ehi(prior)?.bits)
    }

    /// The empirical hypothetical information: the MI of the observed frequencies (Eq. 19).
    ///
    /// Under a fixed prior its mean is at least the MI of the leakage as binned (Theorem 5).
    pub fn ehi(&self, prior: Prior<'_>) -> Result<MeanUpperBound> {
        self.ehi_as(prior)
    }

    /// [`ehi`](Self::ehi), computed in `F`.
    pub fn ehi_as<F: Float>(&self, prior: Prior<'_>) -> Result<MeanUpperBound<F>> {
        let mut bits = F::zero();
        self.for_each_divergence(prior, |_, probability, part: F| bits += probability * part)?;
        Ok(MeanUpperBound { bits: if bits > F::zero() { bits } else { F::zero() } })
    }

    /// Writes each class's own information, Σ p(l|y)·log₂(p(l|y)/p(l)); NaN for a class
    /// that is absent or that the prior leaves out.
    ///
    /// Their mean under the prior is the table's MI or eHI.
    pub fn class_information(&self, prior: Prior<'_>, out: &mut [f64]) -> Result<()> {
        Error::check_shape("classes", self.classes(), out.len())?;
        for (class, (out, total)) in out.iter_mut().zip(self.totals).enumerate() {
            *out = if prior.weight(class, total.to::<f64>()) > 0.0 { 0.0 } else { f64::NAN };
        }
        self.for_each_divergence(prior, |class, _, part: f64| out[class] += part)
    }

    /// Calls `visit` with a class, its probability, and a part of its divergence from the mixture, in bits.
    #[inline]
    fn for_each_divergence<F: Float>(
        &self,
        prior: Prior<'_>,
        mut visit: impl FnMut(usize, F, F),
    ) -> Result<()> {
        let scale = prior.scale(self.totals.iter().map(|total| total.to::<F>()))?;
        let least = F::min_positive_value();
        for strip in parallel::blocks(self.bins, STRIP) {
            let rows = || {
                let rows = self.rows().zip(self.totals).enumerate();
                rows.filter(|(_, (_, total))| **total != C::ZERO).map(|(class, (row, total))| {
                    let total = total.to::<F>();
                    let cells = row.get(strip.clone()).unwrap_or_default();
                    (class, prior.weight(class, total) * scale, total.recip(), cells)
                })
            };
            let mut mixture = [F::zero(); STRIP];
            for (_, probability, per_trace, cells) in rows() {
                for (sum, cell) in mixture.iter_mut().zip(cells) {
                    *sum += probability * per_trace * cell.to::<F>();
                }
            }
            for (class, probability, per_trace, cells) in rows().filter(|row| row.1 * row.2 > least)
            {
                let mut part = F::zero();
                for (&mixed, cell) in mixture.iter().zip(cells) {
                    let chance = cell.to::<F>() * per_trace;
                    let counts =
                        if C::EXACT { *cell != C::ZERO } else { chance * probability > least };
                    if counts {
                        // Ratios, not differences of entropies: small values keep their digits.
                        part += chance * log2_normal(chance / mixed);
                    }
                }
                visit(class, probability, part);
            }
        }
        Ok(())
    }
}
