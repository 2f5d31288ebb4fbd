use leak_core::random::{Generator, Noise, Rng, stream};
use leak_core::{Error, Label, Result, Sample, parallel};

use crate::Target;
use crate::aes::Block;

/// Whole traces of AES that stand in for the three public sets of Picek et al., *Tipping the
/// Balance*. They have those sets' lengths, leakage models and kinds of difficulty, and are no
/// copies of them.
///
/// A trace is a row of clock cycles. Each draws a pulse as high as the Hamming weight of the data
/// that it moves, under correlated Gaussian noise. Most move random data; a few move one byte of the
/// [`target`](Self::target). Values are the codes of an 8-bit ADC, from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum StandIn {
    /// Software with little noise, for DPAcontest v4: 4,000 samples, the best at an SNR near 6.
    Software,
    /// Software after up to 16 random dummy cycles, for AES_RD: 3,500 samples, the best at an SNR near 0.04.
    RandomDelays,
    /// Hardware whose 16 bytes flip together, for AES_HD: 1,250 samples, the best at an SNR near 0.01.
    Hardware,
}

struct Device {
    cycles: usize,
    cycle_len: usize,
    /// The bytes that a cycle moves.
    width: usize,
    /// The cycles that move the target, when there is no delay.
    leaks: &'static [usize],
    /// Each is a dummy cycle with a chance of ½.
    delays: u32,
    /// The codes that one bit adds at a pulse's peak.
    gain: f64,
    /// The noise's standard deviation, in codes.
    deviation: f64,
}

/// Between the noise of neighbouring samples.
const CORRELATION: f64 = 0.8;

impl StandIn {
    /// Every stand-in.
    pub const ALL: &[Self] = &[Self::Software, Self::RandomDelays, Self::Hardware];

    /// The cipher key of every trace.
    pub const KEY: Block = *b"a stand-in's key";

    /// The name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Software => "software",
            Self::RandomDelays => "random-delays",
            Self::Hardware => "hardware",
        }
    }

    /// The number of samples in a trace.
    pub const fn samples(self) -> usize {
        self.device().cycles * self.device().cycle_len
    }

    /// What leaks, by the Hamming weight of one [`byte`](Self::byte).
    pub const fn target(self) -> Target {
        if matches!(self, Self::Hardware) { Target::LastRoundFlips } else { Target::Sbox }
    }

    /// The byte that leaks. In the last round it is one that ShiftRows moves, so that its distance is binomial.
    pub const fn byte(self) -> usize {
        if matches!(self, Self::Hardware) { 11 } else { 0 }
    }

    /// The byte of the round key that an attack looks for.
    pub fn key_byte(self) -> u8 {
        self.target().round_key(&Self::KEY)[self.byte()]
    }

    /// That Hamming weight, for one trace's text.
    pub fn label(self, text: &Block) -> Label {
        self.weight(text, self.key_byte()) as Label
    }

    /// Fills `traces` from row `first` on, and `texts` with the plaintext of each or, where the
    /// target takes that, the ciphertext.
    pub fn fill<T: Sample>(
        self,
        seed: u64,
        first: u64,
        traces: &mut [T],
        texts: &mut [Block],
    ) -> Result<()> {
        let fits = T::LIMITS.is_none_or(|[_, greatest]| greatest.code() >= 255);
        Error::check_setting(fits, "a stand-in's samples", "hold codes up to 255")?;
        Error::check_shape("values", texts.len().saturating_mul(self.samples()), traces.len())?;
        let (device, key) = (self.device(), self.key_byte());
        let work = traces.len().saturating_mul(16);
        let rows = traces.chunks_exact_mut(self.samples()).zip(texts).enumerate();
        parallel::for_each(work, rows, |(row, (trace, text))| {
            let mut rng = stream(seed, first.wrapping_add(row as u64));
            rng.fill_bytes(text);
            device.capture(self.weight(text, key), &mut rng, trace);
        });
        Ok(())
    }

    fn weight(self, text: &Block, key: u8) -> u32 {
        self.target().value(text, self.byte(), key).count_ones()
    }

    const fn device(self) -> Device {
        let software = Device {
            cycles: 200,
            cycle_len: 20,
            width: 1,
            leaks: &[60, 62, 131],
            delays: 0,
            gain: 12.0,
            deviation: 7.0,
        };
        match self {
            Self::Software => software,
            Self::RandomDelays => {
                Device { cycles: 350, cycle_len: 10, leaks: &[120], delays: 16, ..software }
            }
            Self::Hardware => Device {
                cycles: 10,
                cycle_len: 125,
                width: 16,
                leaks: &[9],
                delays: 0,
                gain: 1.2,
                deviation: 15.7,
            },
        }
    }
}

impl Device {
    fn capture<T: Sample>(&self, target: u32, rng: &mut Generator, trace: &mut [T]) {
        let (delay, mut source) = (random_weight(self.delays, rng) as usize, Noise::default());
        let innovation = self.deviation * libm::sqrt(1.0 - CORRELATION * CORRELATION);
        let (mut noise, step) = (self.deviation * source.draw(rng), 2.0 / self.cycle_len as f64);
        for (cycle, samples) in trace.chunks_exact_mut(self.cycle_len).enumerate() {
            let leaks = self.leaks.iter().any(|leak| leak + delay == cycle);
            let weight = random_weight(8 * (self.width as u32 - 1), rng)
                + if leaks { target } else { random_weight(8, rng) };
            for (sample, out) in samples.iter_mut().enumerate() {
                let offset = sample as f64 * step - 1.0;
                let dome = 1.0 - offset * offset;
                let level = 80.0 + self.gain * f64::from(weight) * dome * dome + noise;
                *out = T::nearest(u8::nearest(level).into());
                noise = CORRELATION * noise + innovation * source.draw(rng);
            }
        }
    }
}

/// The Hamming weight of up to 128 random bits.
fn random_weight(bits: u32, rng: &mut Generator) -> u32 {
    let random = u128::from(rng.next_u64()) << 64 | u128::from(rng.next_u64());
    random.checked_shr(128 - bits).unwrap_or(0).count_ones()
}
