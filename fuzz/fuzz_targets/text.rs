//! Delimited text.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| leak_fuzz::files::read(bytes, ".csv"));
