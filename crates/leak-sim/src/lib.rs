#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

mod adc;
pub mod aes;
mod exact;
mod leakage;
mod run;
mod simulator;
mod stand_in;
mod target;

pub use adc::Adc;
pub use leak_core::random::{Generator, Noise, Rng, SeedableRng};
pub use leak_core::{Error, Label, Result, Sample};
pub use leakage::{Leakage, split_into_shares};
pub use run::Run;
pub use simulator::{Scenario, Simulator};
pub use stand_in::StandIn;
pub use target::Target;
