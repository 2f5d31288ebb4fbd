//! What the programs in `src/bin` share. They also build for the host, to compare with.
#![cfg_attr(target_os = "none", no_std)]

#[cfg_attr(not(target_os = "none"), path = "host.rs")]
pub mod board;
pub mod device;
