//! This package only owns the examples, the benchmarks and the tests that span crates.
