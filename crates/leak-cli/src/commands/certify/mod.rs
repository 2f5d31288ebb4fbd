mod explain;
mod page;

use anyhow::{Context, Result, ensure};
use clap::Args;
use leak_io::Source;
use leak_metrics::{Interval, Metric, Resolution, State, traces_needed};
use leak_models::{Certificate, CertifySettings, certify, certify_state, diagnose};
use serde_json::json;

use self::explain::Explanation;
use super::{Outcome, Usage};
use crate::input::{self, Set, blame};
use crate::labels::{Kind, LabelArguments};
use crate::lists::{Indices, named};
use crate::place::Place;
use crate::progress::with_bar;
use crate::report::{Report, ReportArguments};
use crate::text::remark;

/// The success rate for which the number of traces is given.
pub const SUCCESS: f64 = 0.9;

const TITLE: &str = "Leakage certificate";

#[derive(Args)]
pub struct Arguments {
    /// Files with one trace in each row; FILE:name picks an array, and FILE:i16x500 reads raw values. Or a state
    #[arg(required = true)]
    traces: Vec<Place>,
    /// The samples to certify together, such as 3,10..20 [default: all]
    #[arg(long, value_name = "LIST")]
    samples: Option<Indices>,
    /// The chance that the interval holds the true leakage
    #[arg(long, default_value_t = 0.99, value_parser = confidence)]
    confidence: f64,
    /// Cut each sample into this many equal bins, and certify the leakage so binned
    #[arg(long, value_name = "B", value_parser = clap::value_parser!(u32).range(2..=65536))]
    bins: Option<u32>,
    #[command(flatten)]
    report: ReportArguments,
    #[command(flatten)]
    labels: LabelArguments,
}

fn confidence(text: &str) -> Result<f64> {
    let confidence = text.parse()?;
    Interval::check_confidence(confidence)?;
    Ok(confidence)
}

/// What the command knows beyond the certificate.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub kind: Kind,
    pub classes_known: bool,
    pub all_samples: bool,
    pub from_state: bool,
}

impl Circumstances {
    /// The fewest traces of any attack, where the upper end bounds that.
    pub fn traces_needed(self, certificate: &Certificate) -> Option<f64> {
        let bounds_attacks = self.kind == Kind::WholeByte
            && self.all_samples
            && certificate.bins.is_none()
            && certificate.labels_look_uniform();
        traces_needed(&certificate.interval.upper, 8, SUCCESS)
            .ok()
            .filter(|_| bounds_attacks)
            .map(f64::ceil)
    }
}

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let inputs = arguments.labels.inputs(&arguments.traces);
    let report = arguments.report.start(&inputs)?;
    match input::state(&arguments.traces)? {
        Some(state) => of_state(arguments, &state, report),
        None => of_traces(arguments, report),
    }
}

fn of_state(arguments: &Arguments, state: &State, report: Option<Report<'_>>) -> Result<Outcome> {
    arguments.labels.refuse_for_state()?;
    ensure!(arguments.bins.is_none(), Usage("a state's bins are fixed; leave out --bins".into()));
    let (samples, path) =
        (arguments.samples.as_deref(), arguments.traces[0].path.display().to_string());
    let certificate = certify_state(state, samples, arguments.confidence).context(path.clone())?;
    let circumstances = Circumstances {
        kind: Kind::Given,
        classes_known: true,
        all_samples: false,
        from_state: true,
    };
    if let Some(report) = report {
        let (snr, explanation) =
            (state.scan(Metric::Snr)?, Explanation::new(&certificate, circumstances));
        report.finish(
            TITLE,
            &path,
            &page::body(
                &certificate,
                &explanation,
                state.positions().iter().copied().zip(snr),
                samples,
                None,
            )?,
        )?;
    }
    Ok(outcome(&certificate, circumstances))
}

fn of_traces(arguments: &Arguments, report: Option<Report<'_>>) -> Result<Outcome> {
    let set = Set::traces(&arguments.traces)?;
    let (traces, labels) = (&set.array, arguments.labels.read_one(&set)?);
    let (confidence, samples, bins) = (
        arguments.confidence,
        arguments.samples.as_deref(),
        arguments.bins.map(|bins| bins as usize),
    );
    let (certificate, diagnostics) = with_bar(|monitor| {
        let mut settings = CertifySettings::default().confidence(confidence).monitor(monitor);
        (settings.classes, settings.samples, settings.bins) = (labels.classes, samples, bins);
        let certificate = certify(traces, &labels.values, &settings)?;
        let diagnose = || diagnose(traces, &labels.values, &settings, &certificate);
        report.is_some().then(diagnose).transpose().map(|diagnostics| (certificate, diagnostics))
    })
    .map_err(blame(traces))?;
    let circumstances = Circumstances {
        kind: labels.kind,
        classes_known: labels.classes.is_some(),
        all_samples: certificate.samples == traces.samples(),
        from_state: false,
    };
    if let Some((report, diagnostics)) = report.zip(diagnostics) {
        let (snr, explanation) = (
            diagnostics.snr.iter().copied().enumerate(),
            Explanation::new(&certificate, circumstances),
        );
        let body = page::body(&certificate, &explanation, snr, samples, Some(&diagnostics))?;
        let chosen =
            samples.map(|samples| format!("; {}", named("sample", samples))).unwrap_or_default();
        report.finish(TITLE, &(arguments.labels.describe(traces) + &chosen), &body)?;
    }
    Ok(outcome(&certificate, circumstances))
}

pub fn outcome(certificate: &Certificate, circumstances: Circumstances) -> Outcome {
    if certificate.labels_in_runs == Some(true) {
        remark(
            "warning: the labels come in runs, so any drift of the setup counts as leakage; capture the classes in random order",
        );
    }
    let (Interval { lower, upper, .. }, needed) =
        (certificate.interval, circumstances.traces_needed(certificate));
    let json = json!({
        "traces": certificate.traces,
        "samples": certificate.samples,
        "classes": upper.classes,
        "classes_known": circumstances.classes_known,
        "class_counts": class_counts(certificate),
        "entropy": certificate.entropy,
        "confidence": upper.confidence,
        "lower": lower,
        "upper": upper.bits,
        "upper_from": match upper.resolution {
            Resolution::Ceiling => "ceiling",
            Resolution::Binned => "bins",
            _ => "values",
        },
        "upper_binned": certificate.binned_interval.map(|interval| interval.upper.bits),
        "bins": certificate.bins,
        "lower_model": certificate.witness.as_ref().map(|witness| witness.family.to_string()),
        "lower_samples": certificate.witness.as_ref().map(|witness| &witness.samples),
        "models_tried": certificate.models_tried,
        "ehi": certificate.ehi.map(|ehi| ehi.bits),
        "epi": certificate.epi.map(|epi| epi.bits),
        "epi_floored": certificate.epi.map(|epi| epi.floored),
        "gpi": certificate.gpi.map(|gpi| gpi.bits),
        "ghi": certificate.ghi.map(|ghi| ghi.bits),
        "ghi_debiased": certificate.ghi_debiased.map(|ghi| ghi.bits),
        "best_sample": certificate.best_sample.map(|check| json!({
            "sample": check.sample,
            "ehi": check.ehi.bits,
            "epi": check.epi.map(|epi| epi.bits),
            "ghi": check.ghi.map(|ghi| ghi.bits),
            "gpi": check.gpi.bits,
            "moments_p_value": check.moments_test.map(|test| test.p_value),
        })),
        "traces_needed": needed.map(|needed| needed as u64),
        "labels_in_runs": certificate.labels_in_runs,
    });
    Outcome { table: Explanation::new(certificate, circumstances).text(), json }
}

/// The number of traces of each label from 0 on.
fn class_counts(certificate: &Certificate) -> Vec<u64> {
    let past_last = certificate.class_counts.last().map_or(0, |&(label, _)| usize::from(label) + 1);
    let mut counts = vec![0; past_last.max(certificate.interval.upper.classes)];
    certificate.class_counts.iter().for_each(|&(label, count)| counts[usize::from(label)] = count);
    counts
}
