//! What users type: lists, ranges, the names of arrays, and the layouts of raw files.

#![no_main]

#[allow(dead_code)]
#[path = "../../crates/leak-cli/src/lists.rs"]
mod lists;
#[allow(dead_code)]
#[path = "../../crates/leak-cli/src/text.rs"]
mod text;

use leak_fuzz::files::read_array;
use leak_io::{File, RawLayout};

const FILE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../crates/leak-io/tests/fixtures/v5.mat");

libfuzzer_sys::fuzz_target!(|typed: &str| {
    if let Ok(indices) = typed.parse::<lists::Indices>() {
        assert!(!indices.is_empty() && indices.is_sorted_by(|a, b| a < b));
        lists::named("sample", &indices[..indices.len().min(1000)]);
    }
    assert!(lists::range::<f64>(typed).ok().is_none_or(|range| range.start < range.end));
    let raw = typed.parse::<RawLayout>().and_then(|layout| File::open_raw(FILE, layout)?.traces());
    for array in [raw, File::open(FILE).unwrap().array(typed)].into_iter().flatten() {
        let _ = read_array(&array);
    }
});
