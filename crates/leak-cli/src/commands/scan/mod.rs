mod result;

use std::path::PathBuf;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, ValueEnum};
use leak_io::{Output, Source};
use leak_metrics::{Metric, State, Subset, scan_targets};

use self::result::Scanned;
use super::{Outcome, Usage};
use crate::input::{self, Set, blame};
use crate::labels::{Kind, LabelArguments};
use crate::lists::Indices;
use crate::output;
use crate::place::Place;
use crate::progress::with_bar;
use crate::report::ReportArguments;

#[derive(Args)]
pub struct Arguments {
    /// Files with one trace in each row; FILE:name picks an array, and FILE:i16x500 reads raw values. Or a state
    #[arg(required = true)]
    traces: Vec<Place>,
    /// What to compute
    #[arg(long, value_enum, default_value_t = MetricName::Snr)]
    metric: MetricName,
    /// The order of the t-test [default: 1]
    #[arg(long, value_parser = clap::value_parser!(u8).range(1..=2))]
    order: Option<u8>,
    /// The samples to scan, such as 3,10..20 [default: all]
    #[arg(long, value_name = "LIST")]
    samples: Option<Indices>,
    /// Also save the values, as .npy or as .csv
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    report: ReportArguments,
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
    let inputs = arguments.labels.inputs(&arguments.traces);
    let (saving, report) = (arguments.saving(&inputs)?, arguments.report.start(&inputs)?);
    let (scanned, subject) = match input::state(&arguments.traces)? {
        Some(state) => of_state(arguments, metric, &state)?,
        None => of_traces(arguments, metric)?,
    };
    saving.map_or(Ok(()), |(save, output)| save(&scanned, output))?;
    report.map_or(Ok(()), |report| report.finish("Leakage scan", &subject, &scanned.page()?))?;
    Ok(scanned.outcome())
}

type Save = fn(&Scanned, Output) -> Result<()>;

impl Arguments {
    fn saving(&self, inputs: &[PathBuf]) -> Result<Option<(Save, Output)>> {
        let Some(path) = &self.out else { return Ok(None) };
        ensure!(self.report.path() != Some(path), Usage("--out and --report name one file".into()));
        let save: Save = match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("npy") => Scanned::save_npy,
            Some("csv") => Scanned::save_csv,
            _ => bail!(Usage("--out must end in .npy or .csv".into())),
        };
        Ok(Some((save, output::create(path, inputs)?)))
    }
}

/// The values, and what they are of.
fn of_state(arguments: &Arguments, metric: Metric, state: &State) -> Result<(Scanned, String)> {
    arguments.labels.refuse_for_state()?;
    let path = arguments.traces[0].path.display().to_string();
    let all = state.scan(metric).context(path.clone())?;
    let positions = arguments.samples.as_deref().unwrap_or(state.positions()).to_vec();
    let value = |sample| {
        let place = state.positions().binary_search(sample).ok();
        place
            .map(|place| all[place])
            .with_context(|| format!("{path}: the state does not hold sample {sample}"))
    };
    let targets = vec![(String::new(), positions.iter().map(value).collect::<Result<_>>()?)];
    Ok((Scanned { metric: arguments.metric, traces: state.traces(), positions, targets }, path))
}

fn of_traces(arguments: &Arguments, metric: Metric) -> Result<(Scanned, String)> {
    let set = Set::traces(&arguments.traces)?;
    let (traces, targets) = (&set.array, arguments.labels.read(&set)?);
    let renumbered = targets.iter().any(|labels| labels.kind == Kind::Ranks { even: false });
    ensure!(
        !renumbered || metric != Metric::Correlation,
        "{traces}: correlation needs labels from 0 to 65535, or evenly spaced ones"
    );
    let chosen =
        Subset::new(traces, arguments.samples.as_deref()).with_context(|| traces.to_string())?;
    let labels: Vec<&[u16]> = targets.iter().map(|labels| &labels.values[..]).collect();
    let values = with_bar(|monitor| scan_targets(&chosen, &labels, metric, monitor))
        .map_err(|error| blame(traces)(chosen.relocate(error)))?;
    let scanned = Scanned {
        metric: arguments.metric,
        traces: traces.traces() as u64,
        positions: chosen.positions().to_vec(),
        targets: targets.into_iter().map(|labels| labels.name).zip(values).collect(),
    };
    Ok((scanned, arguments.labels.describe(traces)))
}
