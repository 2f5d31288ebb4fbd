//! MATLAB 5 files.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"MATLAB 5.0") {
        leak_fuzz::files::read(bytes, ".mat");
    }
});
