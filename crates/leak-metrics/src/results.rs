//! Results whose types say what they are. All are in bits.

use core::fmt;

use leak_core::math::{bits, ln};
use leak_core::{Error, Result};

use crate::special::normal_upper_quantile;

/// An estimate of information that is **not a bound**.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Estimate {
    /// The value.
    pub bits: f64,
}

impl Estimate {
    /// Labels a value as an estimate.
    pub const fn new(bits: f64) -> Self {
        Self { bits }
    }
}

/// What the information would be if the leakage were Gaussian. It is **not a bound**: on masked
/// leakage it lies far below the MI.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct GaussianEstimate {
    /// The value.
    pub bits: f64,
}

impl GaussianEstimate {
    /// Labels a value as one that assumes Gaussian leakage.
    pub const fn new(bits: f64) -> Self {
        Self { bits }
    }
}

/// A value whose mean over repeated campaigns is at least the MI. One campaign's may be below it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct MeanUpperBound<F = f64> {
    /// The value.
    pub bits: F,
}

/// What an [`UpperBound`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Resolution {
    /// The values as they were counted: a table's bins, or a bin for each value.
    AsCounted,
    /// Values that were merged into bins. It assumes no structure finer than a bin.
    Binned,
    /// Nothing but the number of classes: the data allow no better than log₂ of it.
    Ceiling,
}

/// The upper end of a confidence interval on the MI.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct UpperBound {
    /// The bound.
    pub bits: f64,
    /// The confidence of the whole interval. This end takes half of the risk.
    pub confidence: f64,
    /// The number of classes of the label.
    pub classes: usize,
    /// What the bound is about.
    pub resolution: Resolution,
}

impl UpperBound {
    /// log₂ `classes`, which no leakage exceeds.
    pub fn ceiling(classes: usize, confidence: f64) -> Self {
        let bits = libm::log2(classes as f64);
        Self { bits, confidence, classes, resolution: Resolution::Ceiling }
    }

    /// A bound that you know from elsewhere, such as an exact MI.
    pub fn given(bits: f64, classes: usize, confidence: f64) -> Result<Self> {
        Error::check_setting(bits >= 0.0, "a bound", "be at least 0")?;
        Ok(Self::ceiling(classes, confidence).or_lower(bits, Resolution::AsCounted))
    }

    pub(crate) fn or_lower(self, bits: f64, resolution: Resolution) -> Self {
        if bits < self.bits { Self { bits, resolution, ..self } } else { self }
    }
}

/// A confidence interval on the MI.
///
/// ```
/// use leak_metrics::{Interval, UpperBound};
///
/// let interval = Interval::new(0.129, UpperBound::given(0.131, 2, 0.99)?);
/// assert_eq!(format!("{interval:.2}"), "0.12 to 0.14 bits at confidence 0.99");
/// # Ok::<(), leak_metrics::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Interval {
    /// The device leaks at least this much.
    pub lower: f64,
    /// The device leaks at most this much, and the confidence of both ends together.
    pub upper: UpperBound,
}

impl Interval {
    /// Joins two ends. Should they cross, one of them has missed, and the upper end is raised:
    /// that errs on the side of more leakage.
    pub fn new(lower: f64, mut upper: UpperBound) -> Self {
        let lower = lower.min(libm::log2(upper.classes as f64));
        upper.bits = upper.bits.max(lower);
        Self { lower, upper }
    }

    /// Checks a confidence level: it must be at least 0.5 and below 1.
    pub fn check_confidence(confidence: f64) -> Result<()> {
        Error::check_setting(
            (0.5..1.0).contains(&confidence),
            "the confidence",
            "be at least 0.5 and below 1",
        )
    }

    /// How many standard errors one end allows, when it is the best of `tries`.
    pub(crate) fn deviations(confidence: f64, tries: usize) -> Result<f64> {
        Self::check_confidence(confidence)?;
        Ok(normal_upper_quantile((1.0 - confidence) / 2.0 / tries.max(1) as f64))
    }
}

/// Both ends, rounded outward: to six decimals, unless you give a precision.
impl fmt::Display for Interval {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = f.precision().unwrap_or(6).min(15);
        let scale = libm::exp10(decimals as f64);
        let (lower, upper) =
            (libm::floor(self.lower * scale) / scale, libm::ceil(self.upper.bits * scale) / scale);
        write!(
            f,
            "{lower:.decimals$} to {upper:.decimals$} bits at confidence {}",
            self.upper.confidence
        )
    }
}

/// The perceived information (PI) of a model: what it extracts from test traces.
///
/// On traces that the model was not fitted to, it is a lower bound on the MI up to sampling
/// error (Bronchain et al., Theorem 6). A negative PI means a bad model, not a secure device.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Perceived {
    /// The PI.
    pub bits: f64,
    /// Its standard error.
    pub standard_error: f64,
    /// The fraction of test traces whose own class's likelihood was raised to the model's floor.
    pub floored: f64,
    /// The number of test traces.
    pub traces: f64,
}

impl Perceived {
    /// The lower end of an interval at `confidence`, when this is the best of `tries` models.
    ///
    /// It is PI − z·√(error² + (ln n / n)²) in nats, and at least 0, with z at a risk of
    /// (1 − `confidence`) / (2·`tries`). The second term stands for mistakes too rare to have
    /// shown among n traces.
    pub fn lower_bound(&self, confidence: f64, tries: usize) -> Result<f64> {
        let unseen = bits(ln(self.traces.max(3.0)) / self.traces);
        let margin =
            Interval::deviations(confidence, tries)? * libm::hypot(self.standard_error, unseen);
        Ok((self.bits - margin).max(0.0))
    }
}

/// The PI and its standard error: to six decimals, unless you give a precision.
impl fmt::Display for Perceived {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = f.precision().unwrap_or(6);
        write!(f, "{:.decimals$} ± {:.decimals$} bits", self.bits, self.standard_error)
    }
}
