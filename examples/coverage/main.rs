//! Measures how often the certified interval misses the exact MI.
//!
//! `cargo run --release --example coverage` runs the whole grid, `-- quick` a part of it, and
//! `-- A..B` the settings with those numbers. It fails if, at either end of any setting, a binomial
//! test rejects a miss rate of 0.5%, at the level 0.05 over all of them.

mod grid;

use std::process::ExitCode;

use leak_metrics::{State, StateSettings};
use leak_models::{CertifySettings, Interval, JobError, Traces, certify, certify_state};
use rayon::prelude::*;

use crate::grid::{Setting, Twist, grid};

const NOMINAL: f64 = 0.005;
const LEVEL: f64 = 0.05;

fn interval(setting: &Setting, seed: u64) -> Result<Interval, JobError> {
    let (values, samples, labels) = setting.simulate(seed)?;
    let traces = Traces::new(&values, samples)?;
    if setting.twist != Twist::State {
        return Ok(certify(
            &traces,
            &labels,
            &CertifySettings::default().classes(setting.classes),
        )?
        .interval);
    }
    let codes = 1 << setting.adc;
    let shard = |rows| {
        let settings = StateSettings::default().rows(rows).bins((0.0..codes as f64, codes));
        State::accumulate(&traces, &labels, setting.classes, &settings)
    };
    let mut state = shard(labels.len() / 3..labels.len())?;
    state.merge(&shard(0..labels.len() / 3)?)?;
    Ok(certify_state(&state, None, 0.99)?.interval)
}

/// The chance of at least this many `misses` at the nominal rate.
fn p_value(misses: usize, runs: usize) -> f64 {
    let (mut chance, mut fewer) = ((1.0 - NOMINAL).powi(runs as i32), 0.0);
    for count in 0..misses {
        fewer += chance;
        chance *= (runs - count) as f64 / (count + 1) as f64 * NOMINAL / (1.0 - NOMINAL);
    }
    (1.0 - fewer).max(0.0)
}

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let argument = std::env::args().nth(1).unwrap_or_default();
    let quick = argument == "quick";
    let (first, end) = argument
        .split_once("..")
        .map_or(Ok((0, usize::MAX)), |(a, b)| a.parse().and_then(|a| Ok((a, b.parse()?))))?;
    let chosen = |(index, setting): &(usize, Setting)| {
        (first..end).contains(index) && (!quick || setting.traces <= 1_280)
    };
    let settings: Vec<(usize, Setting)> = grid().into_iter().enumerate().filter(chosen).collect();

    println!(
        "  # device          SNR   traces classes ADC twist     runs  exact MI mean lower mean upper  misses: lower upper"
    );
    let (mut least, mut all_runs, mut all_misses) = (1.0f64, 0, [0, 0]);
    for &(index, setting) in &settings {
        let (exact, runs) =
            (setting.exact_mi()?, if quick || setting.traces >= 100_000 { 200 } else { 2000 });
        let run = |run: usize| interval(&setting, (index as u64) << 32 | run as u64);
        let intervals: Vec<Interval> =
            (0..runs).into_par_iter().map(run).collect::<Result<_, _>>()?;
        let lower = intervals.iter().filter(|interval| interval.lower > exact).count();
        // The quadrature is good to about this much.
        let upper = intervals.iter().filter(|interval| interval.upper.bits < exact - 1e-9).count();
        let mean = |end: fn(&Interval) -> f64| intervals.iter().map(end).sum::<f64>() / runs as f64;
        let Setting { device, snr, traces, classes, adc, twist } = setting;
        println!(
            "{index:3} {:15} {snr:4} {traces:7} {classes:7} {adc:3} {:9} {runs:4} {exact:9.5} {:10.5} {:10.5} {lower:14} {upper:5}",
            format!("{device:?}"),
            format!("{twist:?}"),
            mean(|interval| interval.lower),
            mean(|interval| interval.upper.bits),
        );
        least = least.min(p_value(lower.max(upper), runs));
        (all_runs, all_misses) = (all_runs + runs, [all_misses[0] + lower, all_misses[1] + upper]);
    }
    let threshold = LEVEL / (2 * settings.len()) as f64;
    println!(
        "{} settings, {all_runs} runs, {} lower and {} upper misses",
        settings.len(),
        all_misses[0],
        all_misses[1]
    );
    println!("least p-value {least:.2e}; rejected below {threshold:.2e}");
    Ok(if least < threshold { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}
