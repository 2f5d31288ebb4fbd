use anyhow::{Context, Result, ensure};
use clap::{Args, ValueEnum};
use leak_metrics::{Metric, Subset, scan_targets};
use serde_json::json;

use super::{Outcome, Usage};
use crate::input::{Place, blame};
use crate::labels::{Kind, LabelArguments};
use crate::lists::Indices;
use crate::progress::with_bar;
use crate::text::{counted, figure};

const PEAKS: usize = 5;
const PLOT_WIDTH: usize = 64;

#[derive(Args)]
pub struct Arguments {
    /// A file with one trace in each row, FILE:name for an array in a container, or a state
    traces: Place,
    /// What to compute
    #[arg(long, value_enum, default_value_t = MetricName::Snr)]
    metric: MetricName,
    /// The order of the t-test [default: 1]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=2))]
    order: Option<u8>,
    /// The samples to scan, such as 3,10..20 [default: all]
    #[arg(long, value_name = "LIST")]
    samples: Option<Indices>,
    #[command(flatten)]
    labels: LabelArguments,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum MetricName {
    /// Signal-to-noise ratio
    Snr,
    /// Normalised inter-class variance
    Nicv,
    /// Pearson's correlation with the label
    Correlation,
    /// Welch's t between two classes, such as fixed and random
    T,
    /// Empirical hypothetical information in bits: above the MI on average
    Ehi,
    /// Mutual information in bits: an estimate, not a bound
    Mi,
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    ensure!(
        arguments.order.is_none() || arguments.metric == MetricName::T,
        Usage("--order goes with --metric t".into())
    );
    let metric = match arguments.metric {
        MetricName::Snr => Metric::Snr,
        MetricName::Nicv => Metric::Nicv,
        MetricName::Correlation => Metric::Correlation,
        MetricName::T if arguments.order == Some(2) => Metric::T2,
        MetricName::T => Metric::T,
        MetricName::Ehi => Metric::Ehi,
        MetricName::Mi => Metric::Mi,
    };
    let samples = arguments.samples.as_ref().map(|samples| &samples.0[..]);
    if let Some(state) = arguments.traces.state()? {
        arguments.labels.refuse_for_state()?;
        let path = arguments.traces.path.display();
        let (all, positions) = (
            state.scan(metric).with_context(|| path.to_string())?,
            samples.unwrap_or(state.positions()),
        );
        let value = |sample| {
            state
                .positions()
                .binary_search(sample)
                .ok()
                .map(|place| all[place])
                .with_context(|| format!("{path}: the state does not hold sample {sample}"))
        };
        let values = positions.iter().map(value).collect::<Result<_>>()?;
        return Ok(outcome(arguments.metric, state.traces(), positions, &[""], &[values]));
    }
    let (file, traces) = arguments.traces.open(&["traces"])?;
    let targets = arguments.labels.read(&file, &traces)?;
    let renumbered = targets.iter().any(|labels| labels.kind == Kind::Ranks { even: false });
    ensure!(
        !renumbered || metric != Metric::Correlation,
        "{traces}: correlation needs labels from 0 to 65535, or evenly spaced ones"
    );
    let chosen = Subset::new(&traces, samples).with_context(|| traces.to_string())?;
    let (names, labels): (Vec<&str>, Vec<&[u16]>) =
        targets.iter().map(|labels| (labels.name.as_str(), &labels.values[..])).unzip();
    let values = with_bar(|monitor| scan_targets(&chosen, &labels, metric, monitor))
        .map_err(|error| blame(&traces)(chosen.relocate(error)))?;
    Ok(outcome(arguments.metric, labels[0].len() as u64, chosen.positions(), &names, &values))
}

fn outcome(
    metric: MetricName,
    traces: u64,
    positions: &[usize],
    names: &[&str],
    values: &[Vec<f64>],
) -> Outcome {
    let option = metric.to_possible_value().unwrap_or_default();
    let mut json = json!({ "metric": option.get_name(), "traces": traces, "samples": positions });
    let title = option.get_help().map(ToString::to_string).unwrap_or_default();
    let mut lines = vec![format!(
        "{title}\n{}, {}\n",
        counted(traces, "trace"),
        counted(positions.len() as u64, "sample")
    )];
    if let [values] = values {
        json["values"] = json!(values);
        lines.push(format!("{}\n\n{:>8}  {:>10}", plot(values), "sample", option.get_name()));
        lines.extend(
            peaks(values)
                .into_iter()
                .take(PEAKS)
                .map(|at| format!("{:>8}  {:>10}", positions[at], figure(values[at]))),
        );
    } else {
        (json["targets"], json["values"]) = (json!(names), json!(values));
        lines.extend(names.iter().zip(values).map(|(name, values)| {
            let peak = peaks(values)
                .first()
                .map(|&at| format!("{:>10} at sample {}", figure(values[at]), positions[at]));
            format!("{name:<10}{} {}", plot(values), peak.unwrap_or_default())
        }));
    }
    Outcome { table: lines.join("\n"), json }
}

/// The places that neither neighbour exceeds in magnitude, the greatest first.
fn peaks(values: &[f64]) -> Vec<usize> {
    let exceeds = |other: usize, at: usize| {
        values.get(other).is_some_and(|value| value.abs() > values[at].abs())
    };
    let mut peaks: Vec<usize> = (0..values.len())
        .filter(|&at| {
            !values[at].is_nan() && !exceeds(at.wrapping_sub(1), at) && !exceeds(at + 1, at)
        })
        .collect();
    peaks.sort_by(|&a, &b| values[b].abs().total_cmp(&values[a].abs()));
    peaks
}

/// The magnitudes on one line; each character shows the greatest of its stretch.
fn plot(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let greatest = |values: &[f64]| {
        values.iter().fold(0.0, |greatest: f64, value| greatest.max(value.abs().min(f64::MAX)))
    };
    let top = greatest(values);
    values
        .chunks(values.len().div_ceil(PLOT_WIDTH))
        .map(|stretch| BARS[((greatest(stretch) / top * 8.0) as usize).min(7)])
        .collect()
}
