#[cfg(feature = "alloc")]
use {
    alloc::vec::Vec,
    leak_core::storage::{MAX_VALUES, zeros},
};

use leak_core::{Error, Label, Result, Sample, parallel};

use crate::aes::SBOX;
use crate::run::{BLOCK_ROWS, Run};
use crate::{Adc, Leakage, Noise};

/// What the simulated device computes. The first three are those of Bronchain et al.,
/// *Leakage Certification Revisited*, section 4.1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Scenario {
    /// One leak, of S(x ⊕ k).
    Unprotected,
    /// Two leaks, of x ⊕ k and of S(x ⊕ k).
    Bivariate,
    /// One leak: the sum over the Boolean shares of S(x ⊕ k).
    Masked,
    /// A leak for each Boolean share of S(x ⊕ k).
    SplitShares,
}

impl Scenario {
    /// Every scenario.
    pub const ALL: &[Self] = &[Self::Unprotected, Self::Bivariate, Self::Masked, Self::SplitShares];

    /// The name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Unprotected => "unprotected",
            Self::Bivariate => "bivariate",
            Self::Masked => "masked",
            Self::SplitShares => "split-shares",
        }
    }

    /// The scenario with this [`name`](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|scenario| scenario.name() == name)
    }
}

/// A device that leaks one S-box computation on uniformly random plaintext bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
#[must_use]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Simulator {
    pub(crate) scenario: Scenario,
    pub(crate) leakage: Leakage,
    pub(crate) shares: usize,
    pub(crate) parallel_sboxes: usize,
    pub(crate) length: usize,
    pub(crate) correlation: f64,
    pub(crate) key: u8,
    pub(crate) seed: u64,
    snr: f64,
    adc_bits: Option<u32>,
}

impl Simulator {
    /// Hamming weight leakage with Gaussian noise, one sample for each leak.
    ///
    /// `snr` is the variance of one byte's leakage over that of the noise, in masked scenarios
    /// too. Infinity means no noise.
    pub const fn new(scenario: Scenario, snr: f64) -> Self {
        Self {
            scenario,
            leakage: Leakage::HammingWeight,
            shares: 2,
            parallel_sboxes: 0,
            length: 1,
            correlation: 0.0,
            key: 0x2b,
            seed: 0,
            snr,
            adc_bits: None,
        }
    }

    /// Sets how a byte leaks.
    pub const fn leakage(self, leakage: Leakage) -> Self {
        Self { leakage, ..self }
    }

    /// Sets the number of shares in the masked scenarios; 2 by default.
    pub const fn shares(self, shares: usize) -> Self {
        Self { shares, ..self }
    }

    /// Adds to each leak the Hamming weights of this many random bytes: algorithmic noise, on
    /// top of what the SNR sets.
    pub const fn parallel_sboxes(self, parallel_sboxes: usize) -> Self {
        Self { parallel_sboxes, ..self }
    }

    /// Spreads each leak as a pulse over `length` samples, whose noise has this `correlation`
    /// between neighbours.
    ///
    /// The SNR is then that of the best linear combination of those samples, so the MI is what
    /// one sample would give.
    pub const fn pulse(self, length: usize, correlation: f64) -> Self {
        Self { length, correlation, ..self }
    }

    /// Converts with an ADC that spans the signal and four deviations of the noise on each side.
    pub const fn adc(self, bits: u32) -> Self {
        Self { adc_bits: Some(bits), ..self }
    }

    /// Sets the key byte.
    pub const fn key(self, key: u8) -> Self {
        Self { key, ..self }
    }

    /// Sets the seed; 0 by default.
    pub const fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// The number of samples in a trace.
    pub const fn samples(&self) -> usize {
        self.leaks().saturating_mul(self.length)
    }

    /// The S-box output for a plaintext byte: the label that [`exact_mi`](Self::exact_mi) is about.
    #[inline(always)]
    pub fn label(&self, plaintext: u8) -> Label {
        SBOX[usize::from(plaintext ^ self.key)].into()
    }

    /// The traces one by one, from row `first` on.
    pub fn run<T: Sample>(&self, first: u64) -> Result<Run<T>> {
        Run::new(self, first)
    }

    /// The values of the first so many `traces`, one after another, and the [`label`](Self::label) of each.
    #[cfg(feature = "alloc")]
    pub fn simulate<T: Sample>(&self, traces: usize) -> Result<(Vec<T>, Vec<Label>)> {
        let len = traces.saturating_mul(self.samples().max(1));
        Error::check_limit("values", MAX_VALUES, len)?;
        let (mut values, mut labels) = (zeros(T::default(), len), zeros(0, traces));
        self.fill_blocks(0, &mut values, &mut labels, |plaintext| self.label(plaintext))?;
        Ok((values, labels))
    }

    /// Fills `traces` with the first traces, and `plaintexts` with a byte for each.
    pub fn fill<T: Sample>(&self, traces: &mut [T], plaintexts: &mut [u8]) -> Result<()> {
        self.fill_from(0, traces, plaintexts)
    }

    /// Like [`fill`](Self::fill), from row `first` on.
    pub fn fill_from<T: Sample>(
        &self,
        first: u64,
        traces: &mut [T],
        plaintexts: &mut [u8],
    ) -> Result<()> {
        self.fill_blocks(first, traces, plaintexts, |plaintext| plaintext)
    }

    /// `notes` get what `note` makes of each plaintext.
    fn fill_blocks<T: Sample, N: Send>(
        &self,
        first: u64,
        traces: &mut [T],
        notes: &mut [N],
        note: impl Fn(u8) -> N + Sync,
    ) -> Result<()> {
        let run = self.run(0)?;
        Error::check_shape("values", notes.len().saturating_mul(self.samples()), traces.len())?;
        let work = 16 * traces.len();
        let blocks =
            traces.chunks_mut(BLOCK_ROWS * self.samples()).zip(notes.chunks_mut(BLOCK_ROWS));
        parallel::for_each(work, blocks.enumerate(), |(block, (traces, notes))| {
            let plaintexts = &mut [0; BLOCK_ROWS][..notes.len()];
            run.at(first.wrapping_add((block * BLOCK_ROWS) as u64)).write(traces, plaintexts);
            notes.iter_mut().zip(plaintexts).for_each(|(out, plaintext)| *out = note(*plaintext));
        });
        Ok(())
    }

    pub(crate) const fn leaks(&self) -> usize {
        match self.scenario {
            Scenario::Unprotected | Scenario::Masked => 1,
            Scenario::Bivariate => 2,
            Scenario::SplitShares => self.shares,
        }
    }

    /// The noise on the best linear combination of a pulse's samples.
    pub(crate) fn effective_deviation(&self) -> f64 {
        Noise::deviation(self.leakage.variance(), self.snr)
    }

    /// The height of a pulse at `sample`: a smooth bump over its middle two fifths.
    #[inline(always)]
    pub(crate) fn height(&self, sample: usize) -> f64 {
        let offset = sample.abs_diff(self.length / 2) as f64 * (5.0 / self.length as f64);
        let dome = (1.0 - offset * offset).max(0.0);
        dome * dome
    }

    /// Checks the settings, and gives each sample's noise deviation and the ADC.
    pub(crate) fn front_end(&self) -> Result<(f64, Option<Adc>)> {
        let signal = self.leakage.variance();
        Error::check_setting(self.snr >= 1e-12, "the SNR", "be at least 1e-12")?;
        Error::check_setting(signal > 0.0 && signal < 1e30, "the leakage", "vary, and be finite")?;
        Error::check_setting(self.shares > 0, "the number of shares", "be at least 1")?;
        Error::check_setting(self.length > 0, "a pulse", "have at least one sample")?;
        Error::check_setting(
            self.correlation.abs() < 1.0,
            "the correlation",
            "lie between -1 and 1",
        )?;
        Error::check_limit("shares", 1 << 10, self.shares)?;
        Error::check_limit("parallel S-boxes", 1 << 10, self.parallel_sboxes)?;
        Error::check_limit("samples", 1 << 24, self.samples())?;

        // hᵀ·R⁻¹·h for first-order autoregressive noise: what combining the samples gains.
        let innovations =
            (1..self.length).map(|j| self.height(j) - self.correlation * self.height(j - 1));
        let gain = self.height(0) * self.height(0)
            + innovations.map(|x| x * x).sum::<f64>() / (1.0 - self.correlation * self.correlation);
        let deviation = self.effective_deviation() * libm::sqrt(gain);

        let terms = if self.scenario == Scenario::Masked { self.shares as f64 } else { 1.0 };
        let (low, high) = self.leakage.range();
        let (low, high) = (terms * low, terms * high + 8.0 * self.parallel_sboxes as f64);
        let adc =
            self.adc_bits.map(|bits| Adc::new(bits, low - 4.0 * deviation, high + 4.0 * deviation));
        Ok((deviation, adc.transpose()?))
    }
}
