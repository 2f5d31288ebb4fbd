#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

mod augment;
mod balancer;
mod classes;
mod enn;
mod neighbours;
#[cfg(feature = "alloc")]
mod one_call;
mod origin;
mod smote;

pub use augment::Augmentation;
pub use balancer::{Balancer, Buffers, MAX_ROWS, Method, Plan};
pub use classes::{ClassReport, class_weights};
pub use enn::{Rule, Spare};
pub use leak_core::random::{Generator, Rng, SeedableRng};
pub use leak_core::{Error, Label, Result, Sample, Traces};
pub use neighbours::{MAX_NEIGHBOURS, nearest_neighbours};
pub use origin::{Origin, write_rows};
pub use smote::Smote;
#[cfg(feature = "alloc")]
pub use {
    leak_core::source::{JobError, Monitor, Progress},
    one_call::Balanced,
};
