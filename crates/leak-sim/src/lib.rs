#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "std")]
extern crate std;

mod adc;
pub mod aes;
mod exact;
mod leakage;
mod noise;
mod run;
mod simulator;
mod target;

pub use adc::Adc;
pub use leak_core::random::{Generator, Rng, SeedableRng};
pub use leak_core::{Error, Label, Result, Sample};
pub use leakage::{Leakage, split_into_shares};
pub use noise::Noise;
pub use run::Run;
pub use simulator::{Scenario, Simulator};
pub use target::Target;
