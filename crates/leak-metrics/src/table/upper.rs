//! The upper end of the certified interval.

use core::f64::consts::LN_2;

use leak_core::math::{bits, ln, polynomial};
use leak_core::{Result, parallel};

use super::{Count, STRIP, Table};
use crate::{Estimate, Interval, Prior, Resolution, UpperBound};

/// With fewer traces than this for each class, the normal approximation fails.
const LEAST_TRACES_PER_CLASS: f64 = 5.0;

impl<C: Count> Table<'_, C> {
    /// U, a nearly unbiased estimate of the MI under the observed prior. It may be negative.
    ///
    /// It is the plug-in estimate with each c·ln c replaced by Grassberger's
    /// φ(c) = c·(ψ(⌊c/2⌋ + ½) + ln 2). With cells c, class totals a and bin totals b, in nats,
    /// U = (Σφ(c) − Σχ(a) − Σχ(b) + φ(n)) / n, where χ(t) = min(φ(t), t·ln t − ½).
    /// Like eHI it errs upward on average, but by an amount that falls exponentially with the counts.
    pub fn mi_estimate(&self) -> Result<Estimate> {
        Ok(Estimate::new(bits(self.sums()?.estimate())))
    }

    /// The upper end of an interval on the MI of the leakage as binned, at `confidence`.
    ///
    /// In nats it is max(U, 0) + s + √(s² + z²·v), with U from [`mi_estimate`](Self::mi_estimate),
    /// z the normal quantile for half of the risk, s = z²/n, and
    /// v = (Σ c·(i − ī)² + occupied cells / 4) / n² for i = ln(c·n / (a·b)).
    ///
    /// It assumes independent traces from one distribution, and rests on a normal approximation
    /// whose coverage is tested by simulation. With fewer than five traces a class it is the ceiling.
    pub fn upper_bound(&self, confidence: f64) -> Result<UpperBound> {
        self.sums()?.upper_bound(self.classes(), confidence, 0.0, Resolution::AsCounted)
    }

    pub(crate) fn sums(&self) -> Result<CellSums> {
        Prior::Observed.scale(self.totals.iter().map(|total| total.to::<f64>()))?;
        let mut sums = CellSums::new(self.totals.iter().map(|&total| total.into()));
        for strip in parallel::blocks(self.bins, STRIP) {
            let mut totals = [0u64; STRIP];
            for row in self.rows() {
                totals
                    .iter_mut()
                    .zip(&row[strip.clone()])
                    .for_each(|(sum, &cell)| *sum += cell.into());
            }
            totals.iter().for_each(|&total| sums.add_margin(total));
            for (row, &class_total) in self.rows().zip(self.totals) {
                for (&cell, bin_total) in row[strip.clone()].iter().zip(totals) {
                    sums.add_cell(cell.into(), class_total.into(), bin_total);
                }
            }
        }
        Ok(sums)
    }
}

/// What eHI, U and the upper end need of a table, whether it is stored or only walked through.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct CellSums {
    traces: f64,
    information: f64,
    squares: f64,
    occupied: f64,
    correction: f64,
}

impl CellSums {
    pub fn new(class_totals: impl Iterator<Item = u64>) -> Self {
        let (mut sums, mut traces) = (Self::default(), 0u64);
        for total in class_totals {
            sums.add_margin(total);
            traces = traces.saturating_add(total);
        }
        sums.correction += excess(traces);
        Self { traces: traces as f64, ..sums }
    }

    /// Takes the total of a class or of a bin.
    #[inline]
    pub fn add_margin(&mut self, total: u64) {
        // φ alternates with parity, and designed totals may all be even: hence the cap.
        if total > 0 {
            self.correction -= excess(total).min(-0.5);
        }
    }

    #[inline]
    pub fn add_cell(&mut self, count: u64, class_total: u64, bin_total: u64) {
        if count > 0 {
            let cell = count as f64;
            let information = ln(cell * self.traces / (class_total as f64 * bin_total as f64));
            self.information += cell * information;
            self.squares += cell * information * information;
            self.occupied += 1.0;
            self.correction += excess(count);
        }
    }

    /// eHI under the observed prior, in nats.
    #[cfg(feature = "alloc")]
    pub fn plug_in(&self) -> f64 {
        (self.information / self.traces).max(0.0)
    }

    /// U, in nats.
    pub fn estimate(&self) -> f64 {
        (self.information + self.correction) / self.traces
    }

    /// `allowance` is added for what binning may have lost, in nats.
    pub fn upper_bound(
        &self,
        classes: usize,
        confidence: f64,
        allowance: f64,
        resolution: Resolution,
    ) -> Result<UpperBound> {
        let (z, n) = (Interval::deviations(confidence, 1)?, self.traces);
        let ceiling = UpperBound::ceiling(classes, confidence);
        if n < LEAST_TRACES_PER_CLASS * classes as f64 {
            return Ok(ceiling);
        }
        let scatter = (self.squares - self.information * self.information / n).max(0.0);
        let variance = (scatter + self.occupied / 4.0) / (n * n);
        let shift = z * z / n;
        let margin = shift + libm::sqrt(shift * shift + z * z * variance);
        Ok(ceiling.or_lower(bits(self.estimate().max(0.0) + margin + allowance), resolution))
    }
}

/// φ(c) − c·ln c, without forming either: both are large where their difference is not.
#[inline]
fn excess(count: u64) -> f64 {
    const EULER_GAMMA: f64 = 0.577_215_664_901_532_9;
    const SMALL: [f64; 32] = {
        let (mut values, mut digamma, mut logarithm) = ([0.0; 32], -EULER_GAMMA - LN_2, 0.0);
        let mut count = 1;
        while count < values.len() {
            let c = count as f64;
            if count % 2 == 0 {
                digamma += 2.0 / (c - 1.0);
            }
            values[count] = c * (digamma - logarithm);
            // ln(c + 1) − ln c = 2·atanh(s).
            let s = 1.0 / (2.0 * c + 1.0);
            let (mut power, mut term) = (s, 1.0);
            while power > 1e-18 {
                (logarithm, power, term) =
                    (logarithm + 2.0 * power / term, power * s * s, term + 2.0);
            }
            count += 1;
        }
        values
    };
    if count < SMALL.len() as u64 {
        return SMALL[count as usize];
    }
    let c = count as f64;
    let half = (count / 2) as f64;
    let digamma_less_ln =
        polynomial(1.0 / (half * half), &[0.0, 1.0 / 24.0, -7.0 / 960.0, 31.0 / 8064.0]);
    // An odd count is rounded down first, which costs c·ln(1 − 1/c).
    let rounding = polynomial(
        1.0 / c,
        &[1.0, 1.0 / 2.0, 1.0 / 3.0, 1.0 / 4.0, 1.0 / 5.0, 1.0 / 6.0, 1.0 / 7.0],
    );
    c * digamma_less_ln - (count % 2) as f64 * rounding
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn excess_follows_its_definition() {
        for count in 1..500 {
            let c = count as f64;
            let phi = c * (crate::special::digamma((count / 2) as f64 + 0.5) + LN_2);
            approx::assert_abs_diff_eq!(excess(count), phi - c * libm::log(c), epsilon = 1e-10);
        }
    }
}
