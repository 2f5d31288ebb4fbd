//! The settings on which coverage is measured, and how each is simulated.

use leak_models::{Label, Result};
use leak_sim::Scenario::{Bivariate, Masked, SplitShares, Unprotected};
use leak_sim::aes::INVERSE_SBOX;
use leak_sim::{Generator, Leakage, Noise, Rng, SeedableRng, Simulator};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Device {
    Weight,
    Pair,
    Sum,
    Identity,
    Silent,
    /// Two shares, in a sample each.
    Shares,
    /// Two samples with the same strong noise, of which only one leaks.
    Cancelling,
    /// A pulse of this many samples with correlated noise.
    Long(usize),
    /// This many samples of pure noise.
    LongSilent(usize),
    /// Two shares, each a pulse of this many samples.
    LongShares(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Twist {
    None,
    Glitch,
    Sorted,
    Counter,
    /// Certified from two merged shards.
    State,
}

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub device: Device,
    pub snr: f64,
    pub traces: usize,
    pub classes: usize,
    /// The bits of the ADC; 0 for floats.
    pub adc: u32,
    pub twist: Twist,
}

pub fn grid() -> Vec<Setting> {
    use Device::*;
    const SNRS: [f64; 6] = [0.01, 0.1, 1.0, 10.0, 100.0, 500.0];
    const TWISTS: [Twist; 5] =
        [Twist::None, Twist::Glitch, Twist::Sorted, Twist::Counter, Twist::None];
    let mut grid = Vec::new();
    // Every device meets every size and number of classes; the other axes take turns.
    for (d, device) in [Weight, Pair, Sum, Identity, Silent].into_iter().enumerate() {
        for (n, traces) in [100, 1_000, 10_000, 100_000].into_iter().enumerate() {
            for (k, classes) in [2, 9, 256].into_iter().enumerate() {
                let (snr, twist) =
                    (SNRS[(d + 3 * n + n / 2 + 2 * k) % 6], TWISTS[(d + n + 2 * k) % 5]);
                grid.push(Setting {
                    device,
                    snr,
                    traces,
                    classes,
                    adc: [8, 0][(d / 2 + n + k) % 2],
                    twist,
                });
            }
        }
    }
    let more = [
        (Weight, 0.01, 1_000_000, 256, 8, Twist::None),
        (Weight, 500.0, 1_000_000, 9, 0, Twist::Glitch),
        (Sum, 10.0, 1_000_000, 9, 8, Twist::Counter),
        (Pair, 1.0, 1_000_000, 2, 0, Twist::None),
        (Identity, 10.0, 1_000_000, 2, 8, Twist::Sorted),
        (Silent, 1.0, 1_000_000, 9, 8, Twist::None),
        // Nearly separate classes, and the fewest traces that give an upper end.
        (Weight, 100.0, 1_000, 9, 0, Twist::None),
        (Weight, 500.0, 100, 9, 8, Twist::None),
        (Identity, 500.0, 1_280, 256, 0, Twist::Counter),
        (Weight, 1.0, 1_280, 256, 8, Twist::None),
        (Identity, 500.0, 10_000, 2, 0, Twist::None),
        (Weight, 1.0, 1_000, 9, 14, Twist::None),
        (Pair, 500.0, 10_000, 9, 0, Twist::None),
        (Shares, 10.0, 10_000, 9, 0, Twist::None),
        (Shares, 1.0, 1_000, 2, 4, Twist::Glitch),
        (Shares, 100.0, 10_000, 9, 5, Twist::Sorted),
        (Cancelling, 1.0, 1_000, 9, 0, Twist::None),
        (Cancelling, 100.0, 10_000, 9, 0, Twist::Glitch),
        (Cancelling, 0.1, 100_000, 256, 0, Twist::Counter),
        (Long(20), 1.0, 1_000, 9, 0, Twist::Glitch),
        (Long(60), 100.0, 100, 9, 0, Twist::Sorted),
        (Long(250), 0.1, 100_000, 9, 0, Twist::None),
        (Long(8), 10.0, 2_000, 256, 0, Twist::Counter),
        (LongSilent(600), 1.0, 300, 2, 8, Twist::None),
        (LongSilent(30), 1.0, 1_000, 9, 0, Twist::None),
        (LongShares(4), 10.0, 3_000, 9, 0, Twist::None),
        // So few traces a class that the training counts give away a fold's labels.
        (Silent, 1.0, 600, 256, 8, Twist::None),
        (Weight, 0.01, 1_000, 256, 8, Twist::None),
        (Silent, 1.0, 1_000, 256, 8, Twist::State),
        (Weight, 1.0, 100, 2, 6, Twist::State),
        (Weight, 100.0, 1_000, 9, 8, Twist::State),
        (Weight, 0.1, 100_000, 256, 8, Twist::State),
        (Sum, 10.0, 10_000, 9, 4, Twist::State),
        (Pair, 10.0, 10_000, 9, 4, Twist::State),
        (Identity, 500.0, 10_000, 256, 5, Twist::State),
        (Silent, 1.0, 1_000, 9, 8, Twist::State),
        (LongSilent(30), 1.0, 1_000, 2, 4, Twist::State),
    ];
    grid.extend(more.map(|(device, snr, traces, classes, adc, twist)| Setting {
        device,
        snr,
        traces,
        classes,
        adc,
        twist,
    }));
    // A counter must make whole rounds, or its labels are not those of the exact MI.
    for setting in grid.iter_mut().filter(|setting| setting.twist == Twist::Counter) {
        setting.traces = setting.traces.next_multiple_of(256);
    }
    grid
}

impl Setting {
    pub fn simulator(&self) -> Simulator {
        let plain = Simulator::new(Unprotected, self.snr).key(0);
        let simulator = match self.device {
            Device::Weight | Device::Silent | Device::Cancelling => plain,
            Device::Identity => plain.leakage(Leakage::Identity),
            Device::Pair => Simulator::new(Bivariate, self.snr),
            Device::Sum => Simulator::new(Masked, self.snr),
            Device::Shares => Simulator::new(SplitShares, self.snr),
            Device::Long(length) | Device::LongSilent(length) => plain.pulse(length, 0.7),
            Device::LongShares(length) => Simulator::new(SplitShares, self.snr).pulse(length, 0.5),
        };
        if self.adc > 0 { simulator.adc(self.adc) } else { simulator }.key(0)
    }

    fn label(&self, output: u8) -> u8 {
        match self.classes {
            2 => output >> 7,
            9 => output.count_ones() as u8,
            _ => output,
        }
    }

    fn is_silent(&self) -> bool {
        matches!(self.device, Device::Silent | Device::LongSilent(_))
    }

    pub fn exact_mi(&self) -> Result<f64> {
        if self.is_silent() {
            Ok(0.0)
        } else {
            self.simulator().exact_mi_of(|output| self.label(output))
        }
    }

    /// The traces, their number of samples, and the labels.
    pub fn simulate(&self, seed: u64) -> Result<(Vec<f64>, usize, Vec<Label>)> {
        let (mut rng, simulator) = (Generator::seed_from_u64(!seed), self.simulator().seed(seed));
        let draw = |row: usize| {
            if self.twist == Twist::Counter { row as u8 } else { rng.next_u64() as u8 }
        };
        let mut outputs: Vec<u8> = (0..self.traces).map(draw).collect();
        if self.twist == Twist::Sorted {
            outputs.sort_by_key(|&output| self.label(output));
        }
        let (mut samples, mut run) = (simulator.samples(), simulator.run(0)?);
        let mut values = vec![0.0; self.traces * samples];
        for (trace, &output) in values.chunks_mut(samples).zip(&outputs) {
            let leaked = if self.is_silent() { rng.next_u64() as u8 } else { output };
            run.next_trace_for(INVERSE_SBOX[usize::from(leaked)], trace)?;
        }
        if self.device == Device::Cancelling {
            // The second sample is the added noise alone, so the pair tells just what the first did before.
            let mut noise = Noise::default();
            let pair = |&value: &f64| {
                let shared = 100.0 * noise.draw(&mut rng);
                [value + shared, shared]
            };
            (values, samples) = (values.iter().flat_map(pair).collect(), 2);
        }
        if self.twist == Twist::Glitch {
            let row = rng.next_u64() as usize % self.traces;
            values[row * samples..][..samples].fill(if self.adc > 0 { 32_767.0 } else { 1e9 });
        }
        Ok((values, samples, outputs.iter().map(|&output| self.label(output).into()).collect()))
    }
}
