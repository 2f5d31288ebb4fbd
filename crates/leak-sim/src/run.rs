use core::marker::PhantomData;

use leak_core::math::add_scaled;
use leak_core::random::{Generator, Rng, stream};
use leak_core::simd::{map, vectorized};
use leak_core::{Error, Result, Sample};

use crate::aes::SBOX;
use crate::leakage::random_byte;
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

    pub(crate) fn write(mut self, mut traces: &mut [T], mut plaintexts: &mut [u8]) {
        let samples = self.source.device.samples();
        while !plaintexts.is_empty() {
            self.renew();
            let done = (self.row % BLOCK_ROWS as u64) as usize;
            let rows = plaintexts.len().min(BLOCK_ROWS - done);
            let (now, texts);
            ((now, traces), (texts, plaintexts)) =
                (traces.split_at_mut(rows * samples), plaintexts.split_at_mut(rows));
            self.row = self.row.wrapping_add(rows as u64);
            let grouped =
                if done == 0 && self.source.is_plain() { rows - rows % Noise::GROUP } else { 0 };
            let (source, mut rng, mut noise) = (self.source, self.rng.clone(), self.noise.clone());
            vectorized(
                #[inline(always)]
                move || {
                    let groups = now[..grouped].as_chunks_mut().0.iter_mut();
                    for (values, texts) in groups.zip(texts.as_chunks_mut().0) {
                        match source.device.leakage {
                            // Named, so that the usual kind is not looked up for each trace.
                            Leakage::HammingWeight => source.capture_group(
                                &Leakage::HammingWeight,
                                (&mut rng, &mut noise),
                                values,
                                texts,
                            ),
                            other => {
                                source.capture_group(&other, (&mut rng, &mut noise), values, texts)
                            }
                        }
                    }
                    for (trace, text) in now.chunks_exact_mut(samples).zip(texts).skip(grouped) {
                        *text = source.capture(None, &mut rng, &mut noise, trace);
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
    /// Whether a trace is one leak and one draw of noise.
    fn is_plain(&self) -> bool {
        let Simulator { scenario, length, parallel_sboxes, .. } = self.device;
        (scenario, length, parallel_sboxes) == (Scenario::Unprotected, 1, 0)
    }

    /// What [`capture`](Self::capture) gives on a plain device, for a group of traces side by side.
    #[inline(always)]
    fn capture_group<T: Sample>(
        &self,
        leakage: &Leakage,
        (rng, source): (&mut Generator, &mut Noise),
        values: &mut [T; Noise::GROUP],
        plaintexts: &mut [u8; Noise::GROUP],
    ) {
        let mut levels = [0.0; Noise::GROUP];
        let mut draw = |row: usize, rng: &mut Generator| {
            plaintexts[row] = random_byte(rng);
            levels[row] = leakage.of(SBOX[usize::from(plaintexts[row] ^ self.device.key)]);
        };
        draw(0, rng);
        let noise = source.next_group(rng);
        for row in 1..Noise::GROUP {
            draw(row, rng);
        }
        add_scaled(&mut levels, self.deviation, noise);
        if let Some(adc) = self.adc {
            levels = map(levels, |level| adc.convert(level).into());
        }
        *values = map(levels, T::nearest);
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
        let plaintext = chosen.unwrap_or(random_byte(rng));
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
            level += f64::from(random_byte(rng).count_ones());
        }

        let mut emit = |value: f64| {
            if let Some(out) = out.next() {
                *out = T::nearest(self.adc.map_or(value, |adc| adc.convert(value).into()));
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
