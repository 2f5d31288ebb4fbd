use anyhow::{Context, Result, ensure};
use clap::Args;
use leak_metrics::{Interval, Resolution, traces_needed};
use leak_models::{Certificate, Settings, certify, certify_state};
use serde_json::json;

use super::{Outcome, Usage, explain};
use crate::input::{Place, blame};
use crate::labels::{Kind, LabelArguments};
use crate::lists::Indices;
use crate::progress::with_bar;
use crate::text::remark;

/// The success rate for which the number of traces is given.
pub const SUCCESS: f64 = 0.9;

#[derive(Args)]
pub struct Arguments {
    /// A file with one trace in each row, FILE:name for an array in a container, or a state
    traces: Place,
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

pub fn run(arguments: &Arguments) -> Result<Outcome> {
    let samples = arguments.samples.as_ref().map(|samples| &samples.0[..]);
    if let Some(state) = arguments.traces.state()? {
        arguments.labels.refuse_for_state()?;
        ensure!(
            arguments.bins.is_none(),
            Usage("a state's bins are fixed; leave out --bins".into())
        );
        let certificate = certify_state(&state, samples, arguments.confidence)
            .with_context(|| arguments.traces.path.display().to_string())?;
        return Ok(outcome(
            &certificate,
            Circumstances {
                kind: Kind::Given,
                classes_known: true,
                all_samples: false,
                from_state: true,
            },
        ));
    }
    let (file, traces) = arguments.traces.open(&["traces"])?;
    let labels = arguments.labels.read_one(&file, &traces)?;
    let (confidence, classes, bins) =
        (arguments.confidence, labels.classes, arguments.bins.map(|bins| bins as usize));
    let certificate = with_bar(|monitor| {
        certify(&traces, &labels.values, &Settings { confidence, classes, samples, bins, monitor })
    })
    .map_err(blame(&traces))?;
    let all_samples = certificate.samples == leak_io::Source::samples(&traces);
    Ok(outcome(
        &certificate,
        Circumstances {
            kind: labels.kind,
            classes_known: classes.is_some(),
            all_samples,
            from_state: false,
        },
    ))
}

pub fn outcome(certificate: &Certificate, circumstances: Circumstances) -> Outcome {
    if certificate.labels_in_runs == Some(true) {
        remark(
            "warning: the labels come in runs, so any drift of the setup counts as leakage; capture the classes in random order",
        );
    }
    let Interval { lower, upper, .. } = certificate.interval;
    let bounds_attacks = circumstances.kind == Kind::WholeByte
        && circumstances.all_samples
        && certificate.bins.is_none()
        && certificate.labels_look_uniform();
    let needed = traces_needed(&upper, 8, SUCCESS).ok().filter(|_| bounds_attacks).map(f64::ceil);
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
    Outcome { table: explain::table(certificate, circumstances, needed), json }
}

/// The number of traces of each label from 0 on.
fn class_counts(certificate: &Certificate) -> Vec<u64> {
    let past_last = certificate.class_counts.last().map_or(0, |&(label, _)| usize::from(label) + 1);
    let mut counts = vec![0; past_last.max(certificate.interval.upper.classes)];
    certificate.class_counts.iter().for_each(|&(label, count)| counts[usize::from(label)] = count);
    counts
}
