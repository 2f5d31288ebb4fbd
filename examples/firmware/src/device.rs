//! The device under test: a simulation, in place of an ADC and a cipher.

use leak_sim::{Label, Result, Run, Scenario, Simulator};

/// The Hamming weights of a byte.
pub const CLASSES: usize = 9;
pub const SAMPLES: usize = 16;
/// How often each class occurs among 256 bytes.
pub const PRIOR: [f64; CLASSES] = [1.0, 8.0, 28.0, 56.0, 70.0, 56.0, 28.0, 8.0, 1.0];

const DEVICE: Simulator = Simulator::new(Scenario::Unprotected, 2.0).pulse(SAMPLES, 0.5).adc(12);

pub struct Device(Run<u16>);

impl Device {
    pub fn new(seed: u64) -> Result<Self> {
        DEVICE.seed(seed).run(0).map(Self)
    }

    /// The next trace of 12-bit codes, and the Hamming weight of its S-box output.
    pub fn capture(&mut self) -> Result<([u16; SAMPLES], Label)> {
        let mut trace = [0; SAMPLES];
        let plaintext = self.0.next_trace(&mut trace)?;
        Ok((trace, DEVICE.label(plaintext).count_ones() as Label))
    }
}
