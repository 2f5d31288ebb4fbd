//! Inspector's trace sets.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if bytes.starts_with(b"A") {
        leak_fuzz::files::read(bytes, ".trs");
    }
});
