use core::marker::PhantomData;

use leak_core::random::{Generator, Rng, stream};
use leak_core::simd::vectorized;
use leak_core::{Error, Result, Sample};

use crate::aes::SBOX;
use crate::{Adc, Noise, Scenario, Simulator, split_into_shares};

/// The rows that share a random stream.
pub(crate) const BLOCK_ROWS: usize = 1024;

/// A [`Simulator`]'s traces one by one, as an interrupt handler would get them.
#[derive(Clone, Debug)]
pub struct Run<T> {
    device: Simulator,
    deviation: f64,
    innovation: f64,
    adc: Option<Adc>,
    row: u64,
    rng: Generator,
    noise: Noise,
    sample: PhantomData<T>,
}

impl<T: Sample> Run<T> {
    pub(crate) fn new(device: &Simulator, first: u64) -> Result<Self> {
        let (deviation, adc) = device.front_end()?;
        if let Some([_, greatest]) = T::LIMITS {
            let fits = adc.is_some_and(|adc| i32::from(adc.top()) <= greatest.code());
            Error::check_setting(
                fits,
                "integer samples",
                "come from an ADC whose codes they hold",
            )?;
        }
        let innovation = deviation * libm::sqrt(1.0 - device.correlation * device.correlation);
        let (rng, noise) = (stream(0, 0), Noise::default());
        let run = Self {
            device: *device,
            deviation,
            innovation,
            adc,
            row: 0,
            rng,
            noise,
            sample: PhantomData,
        };
        Ok(run.at(first))
    }

    /// The same run, from another row.
    pub(crate) fn at(&self, row: u64) -> Self {
        let mut run = Self { row: row - row % BLOCK_ROWS as u64, ..self.clone() };
        while run.row < row {
            run.step(None, &mut []);
        }
        run
    }

    /// Writes the next trace, and returns its plaintext byte.
    pub fn next_trace(&mut self, trace: &mut [T]) -> Result<u8> {
        Error::check_shape("samples", self.device.samples(), trace.len())?;
        Ok(self.step(None, trace))
    }

    /// Writes the next trace for a chosen plaintext byte.
    pub fn next_trace_for(&mut self, plaintext: u8, trace: &mut [T]) -> Result<()> {
        Error::check_shape("samples", self.device.samples(), trace.len())?;
        self.step(Some(plaintext), trace);
        Ok(())
    }

    pub(crate) fn write(mut self, traces: &mut [T], plaintexts: &mut [u8]) {
        let samples = self.device.samples();
        vectorized(
            #[inline(always)]
            || {
                for (trace, plaintext) in traces.chunks_exact_mut(samples).zip(plaintexts) {
                    *plaintext = self.step(None, trace);
                }
            },
        );
    }

    /// Simulates a trace, and keeps as much of it as `trace` holds.
    #[inline(always)]
    fn step(&mut self, chosen: Option<u8>, trace: &mut [T]) -> u8 {
        if self.row.is_multiple_of(BLOCK_ROWS as u64) {
            self.rng = stream(self.device.seed, self.row / BLOCK_ROWS as u64);
            self.noise = Noise::default();
        }
        self.row = self.row.wrapping_add(1);

        let plaintext = chosen.unwrap_or((self.rng.next_u64() >> 56) as u8);
        let input = plaintext ^ self.device.key;
        let output = SBOX[usize::from(input)];
        let mut out = trace.iter_mut();
        match self.device.scenario {
            Scenario::Unprotected => self.pulse(self.device.leakage.of(output), &mut out),
            Scenario::Bivariate => {
                for value in [input, output] {
                    self.pulse(self.device.leakage.of(value), &mut out);
                }
            }
            Scenario::Masked => {
                let shares = split_into_shares(output, self.device.shares, &mut self.rng);
                let level = shares.map(|share| self.device.leakage.of(share)).sum();
                self.pulse(level, &mut out);
            }
            Scenario::SplitShares => {
                let mut masks = stream(self.rng.next_u64(), 0);
                for share in split_into_shares(output, self.device.shares, &mut masks) {
                    self.pulse(self.device.leakage.of(share), &mut out);
                }
            }
        }
        plaintext
    }

    #[inline(always)]
    fn pulse(&mut self, mut level: f64, out: &mut core::slice::IterMut<'_, T>) {
        for _ in 0..self.device.parallel_sboxes {
            level += f64::from((self.rng.next_u64() >> 56).count_ones());
        }
        let adc = self.adc;
        let mut emit = |value: f64| {
            if let Some(out) = out.next() {
                *out = T::nearest(adc.map_or(value, |adc| adc.convert(value).into()));
            }
        };
        let mut noise = self.deviation * self.noise.draw(&mut self.rng);
        if self.device.length == 1 {
            return emit(level + noise);
        }
        for sample in 0..self.device.length {
            emit(level * self.device.height(sample) + noise);
            noise =
                self.device.correlation * noise + self.innovation * self.noise.draw(&mut self.rng);
        }
    }
}
