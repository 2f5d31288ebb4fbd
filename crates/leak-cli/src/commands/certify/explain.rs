//! A certificate in plain words.

use leak_metrics::Resolution;
use leak_models::{Certificate, Perceived, SampleCheck, Witness};

use super::{Circumstances, SUCCESS};
use crate::labels::Kind;
use crate::lists;
use crate::section::Section;
use crate::text::{counted, figure, rounded};

/// Below this p-value, the Gaussian assumption is called wrong.
const MISFIT: f64 = 0.01;

pub struct Explanation {
    pub input: String,
    pub verdict: String,
    pub bounds: Section,
    pub figures: Section,
    pub gaussian_check: Option<Section>,
    pub assumptions: Section,
    pub advice: Section,
}

impl Explanation {
    pub fn new(certificate: &Certificate, circumstances: Circumstances) -> Self {
        let upper = certificate.interval.upper;
        Self {
            input: format!(
                "{}, {}, {} (label entropy {} bits)",
                counted(certificate.traces, "trace"),
                counted(certificate.samples as u64, "sample"),
                counted(upper.classes as u64, "class"),
                figure(certificate.entropy),
            ),
            verdict: format!(
                "A trace leaks between {} and {} bits about its label, at {}% confidence.",
                rounded(certificate.interval.lower, f64::floor),
                rounded(upper.bits, f64::ceil),
                (upper.confidence * 1e8).round() / 1e6,
            ),
            bounds: bounds(certificate, circumstances),
            figures: figures(certificate),
            gaussian_check: certificate.best_sample.as_ref().map(gaussian_check),
            assumptions: Section {
                bullets: assumptions(certificate, circumstances),
                ..Section::new("The bounds assume")
            },
            advice: Section {
                remarks: advice(certificate, circumstances),
                ..Section::new("Would more traces help?")
            },
        }
    }

    pub fn text(&self) -> String {
        let sections = [&self.bounds, &self.figures]
            .into_iter()
            .chain(&self.gaussian_check)
            .chain([&self.assumptions, &self.advice]);
        let sections = sections.filter(|section| !section.is_empty()).map(Section::text);
        [self.input.clone(), self.verdict.clone()]
            .into_iter()
            .chain(sections)
            .collect::<Vec<_>>()
            .join("\n\n")
    }
}

fn too_few_for_upper(certificate: &Certificate) -> bool {
    certificate.traces < 5 * certificate.interval.upper.classes as u64
}

fn bounds(certificate: &Certificate, circumstances: Circumstances) -> Section {
    let (interval, tried) =
        (certificate.interval, counted(certificate.models_tried as u64, "model"));
    let mut section = Section::new("Bounds on the mutual information (MI), in bits");
    let witness = match &certificate.witness {
        Some(Witness { family, samples, .. }) => format!(
            "what the best of {tried} extracts from unseen traces, less a margin:\n{family}\non {}",
            lists::named("sample", samples)
        ),
        None => format!("none of {tried} showed leakage; that does not mean there is none"),
    };
    section.fact("lower", rounded(interval.lower, f64::floor), witness);
    let basis = match interval.upper.resolution {
        Resolution::Ceiling if certificate.ehi.is_none() && circumstances.from_state => {
            "only log2 of the classes: the state has no joint histogram of these samples"
        }
        Resolution::Ceiling if certificate.ehi.is_none() => {
            "only log2 of the classes: no histogram can cover this many samples"
        }
        Resolution::Ceiling => "only log2 of the classes: these traces cannot rule out more",
        Resolution::Binned => "from a histogram of the values in fine bins, plus a margin",
        _ if certificate.bins.is_some() => "from the histogram of the binned values, plus a margin",
        _ => "from a histogram with a bin for each value, plus a margin",
    };
    section.fact("upper", rounded(interval.upper.bits, f64::ceil), basis);
    if let Some(binned) = certificate.binned_interval {
        let meaning = "from fewer bins; holds only if no leak hides inside a bin";
        section.fact("upper, binned", rounded(binned.upper.bits, f64::ceil), meaning);
    }
    if let Some(needed) = circumstances.traces_needed(certificate).filter(|&needed| needed > 1.0) {
        let meaning = format!(
            "the least for any attack with random plaintexts to find the key byte {}% of the time",
            SUCCESS * 100.0
        );
        section.fact("traces needed", needed.to_string(), meaning);
    }
    section
}

fn figures(certificate: &Certificate) -> Section {
    let floored = certificate.epi.map_or(0.0, |epi| 100.0 * epi.floored);
    let bits = |pi: Option<Perceived>| pi.map(|pi| pi.bits);
    let rows = [
        (
            "eHI",
            certificate.ehi.map(|ehi| ehi.bits),
            "the histogram's own information; above the MI on average".to_owned(),
        ),
        (
            "ePI",
            bits(certificate.epi),
            format!("what the histogram extracts from unseen traces ({floored:.1}% floored)"),
        ),
        (
            "gPI",
            bits(certificate.gpi),
            "what the best Gaussian template extracts from unseen traces".to_owned(),
        ),
        (
            "gHI",
            certificate.ghi.map(|ghi| ghi.bits),
            "the MI if the leakage is Gaussian; too high with few traces or little noise"
                .to_owned(),
        ),
        (
            "gHI, debiased",
            certificate.ghi_debiased.map(|ghi| ghi.bits),
            "the same, less what pure noise would give; blind to masked leakage".to_owned(),
        ),
    ];
    let mut section = Section::new("Other figures, which are not bounds at that confidence");
    for (name, value, meaning) in rows {
        if let Some(value) = value {
            section.fact(name, figure(value), meaning);
        }
    }
    if [certificate.epi, certificate.gpi].iter().flatten().any(|pi| pi.bits < 0.0) {
        section.remarks.push(
            "A negative PI means that the model is poor, not that the device is secure.".into(),
        );
    }
    section
}

fn gaussian_check(check: &SampleCheck) -> Section {
    let verdict = match check.moments_test {
        None => "The moments test needs 60 traces of some class.".to_owned(),
        Some(test) if test.p_value < MISFIT => format!(
            "No: the moments test finds a misfit (p = {:.1e}), so gHI may be far off.",
            test.p_value
        ),
        Some(test) => format!(
            "As far as these traces can tell: the moments test finds no misfit (p = {:.2}).",
            test.p_value
        ),
    };
    let title =
        format!("Is the leakage Gaussian? At sample {}, the most informative", check.sample);
    let mut section = Section { remarks: vec![verdict], ..Section::new(title) };
    let show = |bits: Option<f64>| bits.map_or("-".to_owned(), figure);
    section.fact("ePI", show(check.epi.map(|epi| epi.bits)), "what a histogram extracts there");
    section.fact("gPI", figure(check.gpi.bits), "what the Gaussian model extracts there");
    section.fact("eHI", figure(check.ehi.bits), "the histogram's own information");
    section.fact(
        "gHI",
        show(check.ghi.map(|ghi| ghi.bits)),
        "the Gaussian model's own information",
    );
    section
}

fn assumptions(certificate: &Certificate, circumstances: Circumstances) -> Vec<String> {
    let bins = certificate.bins.map(|bins| {
        format!("that only the leakage in {bins} bins matters: the device itself may leak more")
    });
    let conditional = [
        (
            certificate.labels_in_runs == Some(true),
            "no drift: the labels come in runs here, so drift would count as leakage",
        ),
        (
            certificate.interval.upper.resolution == Resolution::Binned,
            "no structure in the values finer than a bin",
        ),
        (
            !circumstances.classes_known,
            "only the classes that occur; give --classes if there are more",
        ),
        (!circumstances.all_samples, "only these samples: others may leak more"),
        (
            circumstances.kind == Kind::Weight,
            "that the Hamming weight is what matters: the byte itself may leak more",
        ),
    ];
    let always = "independent traces from one distribution, and a normal approximation".to_owned();
    let applying =
        conditional.iter().filter(|(applies, _)| *applies).map(|&(_, text)| text.to_owned());
    [always].into_iter().chain(bins).chain(applying).collect()
}

fn advice(certificate: &Certificate, circumstances: Circumstances) -> Vec<String> {
    let upper = certificate.interval.upper;
    let lines: &[&str] = if certificate.ehi.is_none() {
        let narrow = if circumstances.from_state {
            "For an upper bound, choose one sample with --samples."
        } else {
            "For an upper bound, choose one or two samples with --samples; it covers only those."
        };
        &[
            "They would raise the lower bound toward what the models can see, but never lower the upper one.",
            narrow,
        ]
    } else if too_few_for_upper(certificate) {
        return vec![format!(
            "Yes. An upper bound needs five traces a class, so at least {}.",
            counted(5 * upper.classes as u64, "trace")
        )];
    } else if upper.bits - certificate.interval.lower < 0.05 * upper.bits {
        &["Little: the ends are within 5% of each other."]
    } else {
        &["Yes. Four times the traces would roughly halve the interval, or better."]
    };
    lines.iter().map(|&line| line.to_owned()).collect()
}
