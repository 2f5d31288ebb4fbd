//! The least program that records traces and computes eHI, to measure its flash.
#![cfg_attr(target_os = "none", no_std, no_main)]

use core::hint::black_box;

use leak_metrics::{Fixed, FixedCodes, Histograms, Prior, Result};

fn run() -> Result<()> {
    let mut histograms = Histograms::<u16, Fixed<9, 16, 16>, FixedCodes<0, 8>>::fixed(FixedCodes);
    for label in 0..9 {
        // `black_box` stands for the ADC, and for whoever reads the result.
        histograms.record(&black_box([400 * label; 16]), black_box(label))?;
    }
    black_box(histograms.table(black_box(3))?.ehi_as::<f32>(Prior::Observed)?);
    Ok(())
}

firmware::program!(run);
