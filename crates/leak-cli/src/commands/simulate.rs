use std::path::PathBuf;

use anyhow::{Context, Result};
use bytemuck::Pod;
use clap::{Args, ValueEnum};
use leak_io::{NpyWriter, Output};
use leak_metrics::Monitor;
use leak_sim::{Generator, Leakage, Rng, Sample, Scenario, SeedableRng, Simulator};
use npyz::AutoSerialize;
use serde_json::json;

use super::{Outcome, Usage};
use crate::lists::one_of;
use crate::progress::with_bar;
use crate::text::{counted, figure};

#[derive(Args)]
pub struct Arguments {
    /// What leaks: the S-box output; its input too; the sum of its shares; or each share apart
    #[arg(long, value_name = "NAME", value_parser = one_of(Scenario::ALL, Scenario::name))]
    scenario: Scenario,
    /// The variance of one byte's leakage over that of the noise
    #[arg(long)]
    snr: f64,
    /// The number of traces
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=u32::MAX.into()))]
    traces: u64,
    /// The same seed gives the same files
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// The folder for traces.npy, labels.npy, plaintext.npy and key.npy; byte 0 leaks
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// How a byte leaks
    #[arg(long, value_enum, default_value_t = LeakageName::Hw)]
    leakage: LeakageName,
    /// Write the codes of an ADC with this many bits, and not floats
    #[arg(long, value_name = "BITS")]
    adc: Option<u32>,
    /// The number of shares in the masked scenarios
    #[arg(long, default_value_t = 2)]
    shares: usize,
    /// The number of other S-boxes that leak at the same time
    #[arg(long, default_value_t = 0)]
    parallel: usize,
    /// Spread each leak over this many samples; the SNR is that of all together
    #[arg(long, default_value_t = 1)]
    length: usize,
    /// The correlation of the noise between those samples
    #[arg(long, default_value_t = 0.0, allow_negative_numbers = true)]
    correlation: f64,
}

#[derive(Clone, Copy, ValueEnum)]
enum LeakageName {
    /// Its Hamming weight
    Hw,
    /// Its value
    Id,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let leakage = match arguments.leakage {
        LeakageName::Hw => Leakage::HammingWeight,
        LeakageName::Id => Leakage::Identity,
    };
    let (mut rng, mut key) = (Generator::seed_from_u64(arguments.seed), [0; 16]);
    rng.fill_bytes(&mut key);
    let device = Simulator::new(arguments.scenario, arguments.snr)
        .leakage(leakage)
        .shares(arguments.shares)
        .parallel_sboxes(arguments.parallel)
        .pulse(arguments.length, arguments.correlation)
        .key(key[0])
        .seed(arguments.seed);
    let device = arguments.adc.map_or(device, |bits| device.adc(bits));
    device.run::<f32>(0).map_err(|error| Usage::error(error.to_string()))?;

    std::fs::create_dir_all(&arguments.out).with_context(|| arguments.out.display().to_string())?;
    with_bar(|monitor| match arguments.adc {
        None => write::<f32>(arguments, &device, &key, rng, monitor),
        Some(..=8) => write::<u8>(arguments, &device, &key, rng, monitor),
        Some(_) => write::<u16>(arguments, &device, &key, rng, monitor),
    })?;

    let exact = device.exact_mi().ok();
    let table = format!(
        "Wrote {} of {} to {}.\n{}",
        counted(arguments.traces, "trace"),
        counted(device.samples() as u64, "sample"),
        arguments.out.display(),
        exact.map_or("Their exact MI is not known.".to_owned(), |bits| format!(
            "Each leaks {} bits about its label, the S-box output.",
            figure(bits)
        )),
    );
    Ok(Outcome {
        table,
        json: json!({ "traces": arguments.traces, "samples": device.samples(), "exact_mi": exact }),
    })
}

fn write<T: Sample + AutoSerialize + Pod>(
    arguments: &Arguments,
    device: &Simulator,
    key: &[u8; 16],
    mut rng: Generator,
    monitor: Monitor<'_>,
) -> Result<()> {
    let (count, samples, path) =
        (arguments.traces, device.samples(), |name| arguments.out.join(name));
    let mut traces = NpyWriter::<T>::create(path("traces.npy"), &[count, samples as u64])?;
    let mut labels = NpyWriter::create(path("labels.npy"), &[count])?;
    let mut plaintexts = NpyWriter::create(path("plaintext.npy"), &[count, 16])?;
    let mut keys = NpyWriter::create(path("key.npy"), &[16])?;
    keys.write(key)?;

    // Whole blocks of the simulator where memory allows, so that no row is drawn twice.
    let step = ((1 << 26) / samples).clamp(1, 1 << 18);
    let step = if step > 1024 { step - step % 1024 } else { step };
    for first in (0..count).step_by(step) {
        monitor.report("simulating", first as usize, count as usize)?;
        let rows = (count - first).min(step as u64) as usize;
        let (mut values, mut bytes, mut blocks) =
            (vec![T::default(); rows * samples], vec![0; rows], vec![0; 16 * rows]);
        device.fill_from(first, &mut values, &mut bytes)?;
        rng.fill_bytes(&mut blocks);
        blocks.iter_mut().step_by(16).zip(&bytes).for_each(|(first, &byte)| *first = byte);
        traces.write(&values)?;
        plaintexts.write(&blocks)?;
        labels.write(&bytes.iter().map(|&byte| device.label(byte) as u8).collect::<Vec<_>>())?;
    }
    let [labels, plaintexts, keys] = [labels, plaintexts, keys].map(NpyWriter::into_output);
    Ok(Output::finish_together([traces.into_output()?, labels?, plaintexts?, keys?])?)
}
