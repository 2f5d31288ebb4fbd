//! Counts the instructions of recording a long trace, and of eHI on a full table.
#![cfg_attr(target_os = "none", no_std, no_main)]

use core::hint::black_box;

use firmware::board::counted;
use leak_metrics::{Fixed, FixedCodes, Histograms, Prior, Result};

#[inline(never)]
fn recording() -> Result<()> {
    // Codes above twelve bits have no bin, so each sample's range is checked.
    let mut histograms = Histograms::<u16, Fixed<9, 64, 8>, FixedCodes<0, 9>>::fixed(FixedCodes);
    let trace: [u16; 64] = core::array::from_fn(|sample| 61 * sample as u16);
    counted("record-histograms", 64, || {
        black_box(&mut histograms).record(black_box(&trace), black_box(4))
    })
}

#[inline(never)]
fn information() -> Result<()> {
    let mut histogram = Histograms::<u16, Fixed<9, 1, 256>, FixedCodes>::fixed(FixedCodes);
    for cell in 0..9 * 256u16 {
        histogram.record_weighted(&[cell % 256], cell / 256, 1 + cell % 97)?;
    }
    counted("ehi-9x256", 1, || black_box(&histogram).table(0)?.ehi_as::<f32>(Prior::Observed))
        .map(drop)
}

fn run() -> Result<()> {
    recording().and_then(|()| information())
}

firmware::program!(run);
