//! A scan's values: for the terminal, as JSON, as a file and as a report.

use anyhow::Result;
use clap::ValueEnum;
use leak_io::{NpyWriter, Output};
use maud::{Markup, html};
use serde_json::json;

use super::MetricName;
use crate::commands::Outcome;
use crate::report::chart::{Axis, BLUE, Mark, Scale, Series, chart};
use crate::report::{self, numbers};
use crate::text::{counted, figure};

const PEAKS: usize = 5;
const PLOT_WIDTH: usize = 64;
/// The usual threshold of a t-test.
const T_THRESHOLD: f64 = 4.5;
/// A report draws this many targets.
const MOST_CHARTS: usize = 32;

pub struct Scanned {
    pub metric: MetricName,
    pub traces: u64,
    pub positions: Vec<usize>,
    /// The name of each target, and its value at each position.
    pub targets: Vec<(String, Vec<f64>)>,
}

impl Scanned {
    /// The metric's name, and what it is.
    fn metric(&self) -> (String, String) {
        let option = self.metric.to_possible_value().unwrap_or_default();
        (option.get_name().into(), option.get_help().map(ToString::to_string).unwrap_or_default())
    }

    fn input(&self) -> String {
        format!(
            "{}, {}",
            counted(self.traces, "trace"),
            counted(self.positions.len() as u64, "sample")
        )
    }

    /// The highest peaks' samples and values.
    fn peaks(&self, values: &[f64]) -> Vec<(usize, String)> {
        peaks(values)
            .into_iter()
            .take(PEAKS)
            .map(|at| (self.positions[at], figure(values[at])))
            .collect()
    }

    pub fn outcome(&self) -> Outcome {
        let (metric, title) = self.metric();
        let mut json =
            json!({ "metric": metric, "traces": self.traces, "samples": self.positions });
        let mut lines = vec![format!("{title}\n{}\n", self.input())];
        if let [(_, values)] = &self.targets[..] {
            json["values"] = json!(values);
            lines.push(format!("{}\n\n{:>8}  {metric:>10}", plot(values), "sample"));
            lines.extend(
                self.peaks(values).iter().map(|(at, value)| format!("{at:>8}  {value:>10}")),
            );
        } else {
            let (names, values): (Vec<_>, Vec<_>) =
                self.targets.iter().map(|(name, values)| (name, values)).unzip();
            (json["targets"], json["values"]) = (json!(names), json!(values));
            lines.extend(self.targets.iter().map(|(name, values)| {
                let peak = self
                    .peaks(values)
                    .first()
                    .map(|(at, value)| format!("{value:>10} at sample {at}"));
                format!("{name:<10}{} {}", plot(values), peak.unwrap_or_default())
            }));
        }
        Outcome { table: lines.join("\n"), json }
    }

    /// One value for each sample; with several targets, a row for each.
    pub fn save_npy(&self, output: Output) -> Result<()> {
        let shape = [self.targets.len() as u64, self.positions.len() as u64];
        let mut writer = NpyWriter::new(output, &shape[usize::from(shape[0] == 1)..])?;
        self.targets.iter().try_for_each(|(_, values)| writer.write(values))?;
        Ok(writer.finish()?)
    }

    /// A line for each sample. An undefined value is an empty cell.
    pub fn save_csv(&self, mut output: Output) -> Result<()> {
        let names: Vec<String> = self.targets.iter().map(|(name, _)| name.clone()).collect();
        let head = if names.len() == 1 { self.metric().0 } else { names.join(",") };
        output.write(format!("sample,{head}\n").as_bytes())?;
        for (index, sample) in self.positions.iter().enumerate() {
            let values = self.targets.iter().map(|(_, values)| values[index]);
            let cells: String = values
                .map(|value| if value.is_nan() { ",".into() } else { format!(",{value:?}") })
                .collect();
            output.write(format!("{sample}{cells}\n").as_bytes())?;
        }
        Ok(output.finish()?)
    }

    pub fn page(&self) -> Result<Markup> {
        let (metric, title) = self.metric();
        let all = self
            .targets
            .iter()
            .filter_map(|(name, values)| Some((name, values, *peaks(values).first()?)));
        let highest = all.max_by(|a, b| a.1[a.2].abs().total_cmp(&b.1[b.2].abs()));
        let several = self.targets.len() > 1;
        Ok(html! {
            p.verdict {
                @match highest {
                    Some((name, values, at)) => {
                        "The highest peak is " (figure(values[at])) ", at sample " (self.positions[at])
                        @if several { " of " (name) } "."
                    }
                    None => "The metric is undefined at every sample.",
                }
            }
            p {
                (title) ". It was measured on " (self.input()) ". Each sample is taken alone: "
                "samples can leak together what none shows by itself, so low values do not prove a device safe."
            }
            @for (name, values) in self.targets.iter().take(MOST_CHARTS) {
                @let title = if several { format!("Leakage over time: {name}") } else { "Leakage over time".into() };
                (report::figure(&title, &self.chart(values)?, ""))
                (numbers(&["peak at sample", &metric], self.peaks(values).into_iter().map(|(at, value)| vec![at.to_string(), value])))
            }
            @if self.targets.len() > MOST_CHARTS { p { "Only the first " (MOST_CHARTS) " targets are drawn." } }
        })
    }

    fn chart(&self, values: &[f64]) -> Result<Markup> {
        let points = self.positions.iter().map(|&sample| sample as f64).zip(values.iter().copied());
        let mut series = vec![Series::new("", BLUE, Mark::Line, points)];
        if self.metric == MetricName::T {
            series.extend([
                series[0].level("the usual threshold, ±4.5", T_THRESHOLD),
                series[0].level("", -T_THRESHOLD),
            ]);
        }
        let unit = match self.metric {
            MetricName::Snr => "SNR (variance ratio)",
            MetricName::Nicv => "NICV (share of the variance)",
            MetricName::Correlation => "correlation (−1 to 1)",
            MetricName::T => "t (standard errors)",
            MetricName::Ehi => "eHI (bits)",
            MetricName::Mi => "MI estimate (bits)",
        };
        chart(Axis("time (samples)", Scale::Whole), Axis(unit, Scale::Linear), &series)
    }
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
