use leak_core::{Error, Result};

/// An analogue-to-digital converter with equal steps, which clips at both ends.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Adc {
    low: f64,
    codes_per_unit: f64,
    top: u16,
}

impl Adc {
    /// A converter of 1 to 16 `bits` whose codes, from 0, divide `low..high`.
    pub fn new(bits: u32, low: f64, high: f64) -> Result<Self> {
        Error::check_setting((1..=16).contains(&bits), "an ADC", "have 1 to 16 bits")?;
        let span = high - low;
        Error::check_setting(span > 0.0 && span.is_finite(), "an ADC's range", "rise")?;
        Ok(Self { low, codes_per_unit: f64::from(1 << bits) / span, top: u16::MAX >> (16 - bits) })
    }

    /// The code for `value`.
    #[inline(always)]
    pub fn convert(&self, value: f64) -> u16 {
        (((value - self.low) * self.codes_per_unit) as u16).min(self.top)
    }

    /// The greatest code.
    pub fn top(&self) -> u16 {
        self.top
    }

    /// The values between which `code` results.
    pub(crate) fn edges(&self, code: u16) -> (f64, f64) {
        let edge = |step: f64| self.low + (f64::from(code) + step) / self.codes_per_unit;
        let low = if code == 0 { f64::NEG_INFINITY } else { edge(0.0) };
        (low, if code == self.top { f64::INFINITY } else { edge(1.0) })
    }
}
