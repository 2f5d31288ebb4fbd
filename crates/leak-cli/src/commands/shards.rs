//! `accumulate` and `merge`.

use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use leak_io::Output;
use leak_metrics::{Error, JobError, Save, Shape, State, StateSettings};
use serde_json::json;

use super::{Outcome, Usage};
use crate::input::{Set, blame, load_state};
use crate::labels::{Kind, LabelArguments};
use crate::lists::{Indices, range};
use crate::output::create;
use crate::place::Place;
use crate::progress::with_bar;
use crate::text::counted;

#[derive(Args)]
pub struct Accumulate {
    /// Files with one trace in each row; FILE:name picks an array, and FILE:i16x500 reads raw values
    #[arg(required = true)]
    traces: Vec<Place>,
    /// The rows of this shard [default: all]
    #[arg(long, value_name = "A..B", value_parser = range::<usize>)]
    rows: Option<Range<usize>>,
    /// The samples to keep, such as 3,10..20 [default: all]
    #[arg(long, value_name = "LIST")]
    samples: Option<Indices>,
    /// The values that the bins cover [default: a bin for each code of the integer type]
    #[arg(long, value_name = "LO..HI", value_parser = range::<f64>, requires = "bins", allow_hyphen_values = true)]
    range: Option<Range<f64>>,
    /// The number of equal bins in that range
    #[arg(long, value_name = "B", requires = "range", value_parser = clap::value_parser!(u32).range(2..=65536))]
    bins: Option<u32>,
    /// The state to write
    #[arg(long, value_name = "STATE")]
    out: PathBuf,
    #[command(flatten)]
    labels: LabelArguments,
}

#[derive(Args)]
pub struct Merge {
    /// States with the same classes, samples and bins, and no traces in common
    #[arg(value_name = "STATE", required = true)]
    states: Vec<PathBuf>,
    /// The state to write
    #[arg(long, value_name = "STATE")]
    out: PathBuf,
}

pub fn accumulate(arguments: &Accumulate) -> Result<Outcome> {
    let output = create(&arguments.out, &arguments.labels.inputs(&arguments.traces))?;
    let set = Set::traces(&arguments.traces)?;
    let (traces, labels) = (&set.array, arguments.labels.read_one(&set)?);
    ensure!(
        !matches!(labels.kind, Kind::Ranks { .. }),
        "{traces}: a state needs labels from 0 to 65535, so that all shards agree on them"
    );
    let classes = labels.span();
    let (rows, samples) = (arguments.rows.clone(), arguments.samples.as_deref());
    let bins = arguments.range.clone().zip(arguments.bins.map(|bins| bins as usize));
    let state = with_bar(|monitor| {
        let mut settings = StateSettings::default().monitor(monitor);
        (settings.rows, settings.samples, settings.bins) = (rows, samples, bins);
        State::accumulate(traces, &labels.values, classes, &settings)
    });
    let state = state.map_err(|error| match error {
        JobError::Input(error @ Error::Setting { .. }) => {
            Usage::error(format!("{traces}: {error}; give --range and --bins"))
        }
        JobError::Input(error @ Error::Limit { .. }) => anyhow::anyhow!(
            "{traces}: {error}; choose fewer with --samples, or with --range and --bins"
        ),
        other => blame(traces)(other),
    })?;
    write(&state, output, &arguments.out)
}

pub fn merge(arguments: &Merge) -> Result<Outcome> {
    let output = create(&arguments.out, &arguments.states)?;
    let state = with_bar(|monitor| {
        let mut state = load_state(&arguments.states[0])?;
        for (done, path) in arguments.states.iter().enumerate().skip(1) {
            monitor.report("merging", done, arguments.states.len())?;
            state.merge(&load_state(path)?).with_context(|| {
                format!("{}: it does not go with the states before it", path.display())
            })?;
        }
        Ok::<_, anyhow::Error>(state)
    })?;
    write(&state, output, &arguments.out)
}

pub fn contents(state: &State) -> String {
    let Shape { classes, samples, bins } = state.histograms().shape();
    let counts = [
        (state.traces(), "trace"),
        (classes as u64, "class"),
        (samples as u64, "sample"),
        (bins as u64, "bin"),
    ];
    counts.map(|(count, noun)| counted(count, noun)).join(", ")
}

fn write(state: &State, mut output: Output, path: &Path) -> Result<Outcome> {
    let (bytes, Shape { classes, samples, bins }) = (state.to_bytes(), state.histograms().shape());
    output.write(&bytes)?;
    output.finish()?;
    let table = format!(
        "Wrote {}: {}, {}.",
        path.display(),
        contents(state),
        counted(bytes.len() as u64, "byte")
    );
    Ok(Outcome {
        table,
        json: json!({ "traces": state.traces(), "classes": classes, "samples": samples, "bins": bins, "bytes": bytes.len() }),
    })
}
