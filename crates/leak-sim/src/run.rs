use core::marker::PhantomData;

use leak_core::random::{Generator, Rng, stream};
use leak_core::simd::vectorized;
use leak_core::{Error, Result, Sample};

use crate::aes::SBOX;
use crate::{Adc, Leakage, Noise, Scenario, Simulator, split_into_shares};

/// The rows that share a random stream.
pub(crate) const BLOCK_ROWS: usize = 1024;

/// A [`Simulator`]'s traces one by one, as an interrupt handler would get them.
#[derive(Clone, Debug)]
pub struct Run<T> {
    source: Source,
    row: u64,
    rng: Generator,
    noise: Noise,
    sample: PhantomData<T>,
}

/// What stays the same from trace to trace.
#[derive(Clone, Copy, Debug)]
struct Source {
    device: Simulator,
    deviation: f64,
    innovation: f64,
    adc: Option<Adc>,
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
            source: Source { device: *device, deviation, innovation, adc },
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
        Error::check_shape("samples", self.source.device.samples(), trace.len())?;
        Ok(self.step(None, trace))
    }

    /// Writes the next trace for a chosen plaintext byte.
    pub fn next_trace_for(&mut self, plaintext: u8, trace: &mut [T]) -> Result<()> {
        Error::check_shape("samples", self.source.device.samples(), trace.len())?;
        self.step(Some(plaintext), trace);
        Ok(())
    }

    pub(crate) fn write(mut self, traces: &mut [T], plaintexts: &mut [u8]) {
        let mut rows = traces.chunks_exact_mut(self.source.device.samples()).zip(plaintexts);
        while rows.len() > 0 {
            self.renew();
            // As locals, these stay in registers.
            let (source, mut rng, mut noise) = (self.source, self.rng.clone(), self.noise.clone());
            let rest_of_block =
                rows.by_ref().take(BLOCK_ROWS - (self.row % BLOCK_ROWS as u64) as usize);
            self.row = self.row.wrapping_add(rest_of_block.len() as u64);
            vectorized(
                #[inline(always)]
                move || {
                    if source.is_plain() {
                        // The same loop, which the compiler strips of all else.
                        for (trace, plaintext) in rest_of_block {
                            *plaintext =
                                source.capture(None, &mut rng, &mut noise, &mut trace[..1]);
                        }
                    } else {
                        for (trace, plaintext) in rest_of_block {
                            *plaintext = source.capture(None, &mut rng, &mut noise, trace);
                        }
                    }
                },
            );
        }
    }

    /// Each block of rows starts a stream of its own.
    fn renew(&mut self) {
        if self.row.is_multiple_of(BLOCK_ROWS as u64) {
            self.rng = stream(self.source.device.seed, self.row / BLOCK_ROWS as u64);
            self.noise = Noise::default();
        }
    }

    fn step(&mut self, chosen: Option<u8>, trace: &mut [T]) -> u8 {
        self.renew();
        self.row = self.row.wrapping_add(1);
        self.source.capture(chosen, &mut self.rng, &mut self.noise, trace)
    }
}

impl Source {
    /// One noisy Hamming weight.
    #[inline(always)]
    fn is_plain(&self) -> bool {
        let Simulator { scenario, leakage, length, parallel_sboxes, .. } = self.device;
        matches!(
            (scenario, leakage, length, parallel_sboxes),
            (Scenario::Unprotected, Leakage::HammingWeight, 1, 0)
        )
    }

    /// Simulates a trace, and keeps as much of it as `trace` holds.
    #[inline(always)]
    fn capture<T: Sample>(
        &self,
        chosen: Option<u8>,
        rng: &mut Generator,
        source: &mut Noise,
        trace: &mut [T],
    ) -> u8 {
        let plaintext = chosen.unwrap_or((rng.next_u64() >> 56) as u8);
        let input = plaintext ^ self.device.key;
        let output = SBOX[usize::from(input)];
        let mut out = trace.iter_mut();
        match self.device.scenario {
            Scenario::Unprotected => {
                self.pulse(self.device.leakage.of(output), rng, source, &mut out)
            }
            Scenario::Bivariate => {
                for value in [input, output] {
                    self.pulse(self.device.leakage.of(value), rng, source, &mut out);
                }
            }
            Scenario::Masked => {
                let shares = split_into_shares(output, self.device.shares, rng);
                let level = shares.map(|share| self.device.leakage.of(share)).sum();
                self.pulse(level, rng, source, &mut out);
            }
            Scenario::SplitShares => {
                let mut masks = stream(rng.next_u64(), 0);
                for share in split_into_shares(output, self.device.shares, &mut masks) {
                    self.pulse(self.device.leakage.of(share), rng, source, &mut out);
                }
            }
        }
        plaintext
    }

    #[inline(always)]
    fn pulse<T: Sample>(
        &self,
        mut level: f64,
        rng: &mut Generator,
        source: &mut Noise,
        out: &mut core::slice::IterMut<'_, T>,
    ) {
        for _ in 0..self.device.parallel_sboxes {
            level += f64::from((rng.next_u64() >> 56).count_ones());
        }
        let adc = self.adc;
        let mut emit = |value: f64| {
            if let Some(out) = out.next() {
                *out = T::nearest(adc.map_or(value, |adc| adc.convert(value).into()));
            }
        };
        let mut noise = self.deviation * source.draw(rng);
        if self.device.length == 1 {
            return emit(level + noise);
        }
        for sample in 0..self.device.length {
            emit(level * self.device.height(sample) + noise);
            noise = self.device.correlation * noise + self.innovation * source.draw(rng);
        }
    }
}
