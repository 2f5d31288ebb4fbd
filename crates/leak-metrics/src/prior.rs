use leak_core::math::{bits, ln};
use leak_core::{Error, Float, Label, Result, check_labels};

/// The distribution of the label that a metric is about.
///
/// Classes without traces are left out, and the rest renormalised.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Prior<'a> {
    /// The classes' shares of the traces.
    #[default]
    Observed,
    /// Equal for all classes, as in Bronchain et al.
    Uniform,
    /// Proportional to these weights, one for each class.
    Given(&'a [f64]),
}

impl Prior<'_> {
    /// Writes the probability of each class among `labels`; `out` has a place for each class.
    pub fn probabilities(self, labels: &[Label], out: &mut [f64]) -> Result<()> {
        check_labels(labels, labels.len(), out.len())?;
        out.fill(0.0);
        labels.iter().for_each(|&label| out[usize::from(label)] += 1.0);
        let scale = self.scale(out.iter().copied())?;
        out.iter_mut().enumerate().for_each(|(class, p)| *p = self.weight(class, *p) * scale);
        Ok(())
    }

    /// A class's probability before normalising, given its number of traces.
    #[inline]
    pub(crate) fn weight<F: Float>(self, class: usize, count: F) -> F {
        match self {
            _ if count == F::zero() => count,
            Self::Observed => count,
            Self::Uniform => F::one(),
            Self::Given(weights) => weights.get(class).map_or(F::zero(), |&w| F::nearest(w)),
        }
    }

    /// What turns weights into probabilities. At least two classes must have weight.
    #[inline]
    pub(crate) fn scale<F: Float>(self, counts: impl ExactSizeIterator<Item = F>) -> Result<F> {
        if let Self::Given(weights) = self {
            Error::check_shape("prior weights, one for each class", counts.len(), weights.len())?;
            total_weight(weights)?;
        }
        let (mut total, mut present, mut last) = (F::zero(), 0, 0);
        for (class, count) in counts.enumerate() {
            let weight = self.weight(class, count);
            if weight > F::zero() {
                (total, present, last) = (total + weight, present + 1, class);
            }
        }
        match present {
            0 => Err(Error::NoTraces),
            1 => Err(Error::SingleClass { class: last }),
            _ => Ok(total.recip()),
        }
    }
}

/// The sum of weights that can stand for a distribution.
pub(crate) fn total_weight(weights: &[f64]) -> Result<f64> {
    let total: f64 = weights.iter().sum();
    let sound = weights.iter().all(|&weight| weight >= 0.0) && total > 0.0 && total.is_finite();
    Error::check_setting(sound, "weights", "be finite, not negative, and not all 0")?;
    Ok(total)
}

/// The entropy −Σ p·log₂ p, in bits, of the distribution proportional to `weights`.
pub fn entropy(weights: &[f64]) -> Result<f64> {
    let total = total_weight(weights)?;
    let chances = weights.iter().map(|weight| weight / total).filter(|&p| p > 0.0);
    Ok(bits(chances.map(|p| -p * ln(p)).sum::<f64>()).abs())
}
