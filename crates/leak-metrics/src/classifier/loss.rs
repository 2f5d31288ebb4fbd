use leak_core::math::{exp, ln};
use leak_core::storage::prefix;
use leak_core::{Error, Float, Label, Result, Traces, check_labels};

use super::{PROBABILITY_FLOOR, check_row};
use crate::prior::total_weight;

/// A classifier's output, with a row for each trace and a column for each class.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Outputs<'a, F> {
    /// Scores that a softmax turns into probabilities. A model's log-posteriors are such scores.
    Logits(Traces<'a, F>),
    /// Probabilities. One below [`PROBABILITY_FLOOR`] counts as that, and has no gradient.
    Probabilities(Traces<'a, F>),
}

/// A loss over its own mean under shuffled labels: 1 for a classifier that has learnt nothing,
/// whatever the imbalance, and less for one that has.
///
/// One trace's loss is −α·(1 − p)^γ·ln p, with p the probability of its label. The mean under
/// shuffling is exact: each trace meets each class as often as the class occurs in the batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct RatioLoss<'a> {
    /// The exponent γ: 0, or at least 1.
    pub gamma: f64,
    /// A weight α for each class. One that all classes share, such as 0.25, cancels in the ratio.
    pub alpha: Option<&'a [f64]>,
}

impl RatioLoss<'_> {
    /// The cross-entropy ratio of Zhang et al.
    pub const CROSS_ENTROPY: Self = Self { gamma: 0.0, alpha: None };

    /// The focal loss ratio of Kerkhof et al., with γ = 2.
    pub const FOCAL: Self = Self { gamma: 2.0, alpha: None };

    /// The ratio on a batch. `scratch` has three places for each class.
    pub fn value<F: Float>(
        &self,
        outputs: Outputs<'_, F>,
        labels: &[Label],
        scratch: &mut [f64],
    ) -> Result<f64> {
        let [own, shuffled] = Batch::new(self, outputs, labels, scratch)?.sums()?;
        Ok(own / shuffled)
    }

    /// The ratio, and its `gradient` with respect to each of the outputs, row after row.
    pub fn with_gradient<F: Float>(
        &self,
        outputs: Outputs<'_, F>,
        labels: &[Label],
        gradient: &mut [F],
        scratch: &mut [f64],
    ) -> Result<f64> {
        let mut batch = Batch::new(self, outputs, labels, scratch)?;
        let classes = batch.shares.len();
        Error::check_shape("places in the gradient", labels.len() * classes, gradient.len())?;
        let [own, shuffled] = batch.sums()?;
        let ratio = own / shuffled;
        for (row, out) in gradient.chunks_exact_mut(classes).enumerate() {
            batch.load(row)?;
            // The slope of the ratio in each ln p takes the place of ln p.
            for (class, (log, &p)) in batch.logs.iter_mut().zip(&*batch.chances).enumerate() {
                let is_own = f64::from(u8::from(class == usize::from(labels[row])));
                *log =
                    (is_own - ratio * batch.shares[class]) * self.slope(class, p, *log) / shuffled;
            }
            let total: f64 = batch.logs.iter().sum();
            for ((out, &slope), &p) in out.iter_mut().zip(&*batch.logs).zip(&*batch.chances) {
                *out = F::nearest(match outputs {
                    Outputs::Logits(_) => slope - p * total,
                    Outputs::Probabilities(_) if p > PROBABILITY_FLOOR => slope / p,
                    Outputs::Probabilities(_) => 0.0,
                });
            }
        }
        Ok(ratio)
    }

    /// α·(1 − p)^`power`.
    fn focus(&self, class: usize, p: f64, power: f64) -> f64 {
        let rest = (1.0 - p).max(0.0);
        self.alpha.map_or(1.0, |alpha| alpha[class])
            * match power {
                0.0 => 1.0,
                1.0 => rest,
                2.0 => rest * rest,
                _ => libm::pow(rest, power),
            }
    }

    fn loss(&self, class: usize, p: f64, log: f64) -> f64 {
        -self.focus(class, p, self.gamma) * log
    }

    /// The loss's derivative in ln p.
    fn slope(&self, class: usize, p: f64, log: f64) -> f64 {
        self.gamma * p * log * self.focus(class, p, (self.gamma - 1.0).max(0.0))
            - self.focus(class, p, self.gamma)
    }
}

/// A checked batch, and one of its rows as probabilities and their logarithms.
struct Batch<'a, F> {
    loss: &'a RatioLoss<'a>,
    outputs: Outputs<'a, F>,
    labels: &'a [Label],
    shares: &'a [f64],
    chances: &'a mut [f64],
    logs: &'a mut [f64],
}

impl<'a, F: Float> Batch<'a, F> {
    fn new(
        loss: &'a RatioLoss<'a>,
        outputs: Outputs<'a, F>,
        labels: &'a [Label],
        scratch: &'a mut [f64],
    ) -> Result<Self> {
        let (Outputs::Logits(rows) | Outputs::Probabilities(rows)) = outputs;
        let (classes, gamma) = (rows.samples(), loss.gamma);
        let sound = gamma == 0.0 || (1.0..=100.0).contains(&gamma);
        Error::check_setting(sound, "gamma", "be 0, or from 1 to 100")?;
        if let Some(alpha) = loss.alpha {
            Error::check_shape("weights, one for each class", classes, alpha.len())?;
            total_weight(alpha)?;
        }
        labels.first().ok_or(Error::NoTraces)?;
        check_labels(labels, rows.len(), classes)?;
        rows.check_values()?;
        let (shares, rest) = prefix(scratch, 3 * classes)?.split_at_mut(classes);
        shares.fill(0.0);
        labels.iter().for_each(|&label| shares[usize::from(label)] += 1.0);
        shares.iter_mut().for_each(|share| *share /= labels.len() as f64);
        let (chances, logs) = rest.split_at_mut(classes);
        Ok(Self { loss, outputs, labels, shares, chances, logs })
    }

    fn load(&mut self, row: usize) -> Result<()> {
        match self.outputs {
            Outputs::Logits(rows) => {
                let scores = rows.row(row).iter().map(|score| score.widen());
                let peak = scores.clone().fold(f64::MIN, f64::max);
                let log_sum = ln(scores.clone().map(|score| exp(score - peak)).sum::<f64>());
                for ((p, log), score) in self.chances.iter_mut().zip(&mut *self.logs).zip(scores) {
                    *log = score - peak - log_sum;
                    *p = exp(*log);
                }
            }
            Outputs::Probabilities(rows) => {
                check_row(rows.row(row), row)?;
                for ((p, log), given) in
                    self.chances.iter_mut().zip(&mut *self.logs).zip(rows.row(row))
                {
                    *p = given.widen().clamp(PROBABILITY_FLOOR, 1.0);
                    *log = ln(*p);
                }
            }
        }
        Ok(())
    }

    /// The summed loss under the labels, and its mean under shuffled ones.
    fn sums(&mut self) -> Result<[f64; 2]> {
        let (mut own, mut shuffled) = (0.0, 0.0);
        for (row, &label) in self.labels.iter().enumerate() {
            self.load(row)?;
            let loss = |class: usize| self.loss.loss(class, self.chances[class], self.logs[class]);
            own += loss(label.into());
            shuffled += self
                .shares
                .iter()
                .enumerate()
                .map(|(class, share)| share * loss(class))
                .sum::<f64>();
        }
        Error::check_setting(
            shuffled > 0.0,
            "a ratio's batch",
            "have a loss under shuffled labels",
        )?;
        Ok([own, shuffled])
    }
}
