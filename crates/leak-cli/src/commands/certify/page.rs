//! A certificate's report.

use anyhow::Result;
use leak_metrics::Resolution;
use leak_models::{Certificate, Diagnostics};
use maud::{Markup, html};

use super::explain::Explanation;
use crate::report::chart::{Axis, BLUE, GREEN, GREY, Mark, ORANGE, PURPLE, Scale, Series, chart};
use crate::report::figure;
use crate::report::heat_map::heat_map;

/// `snr` holds samples and their SNR; `chosen` are the certified ones, if not all. A state gives no `diagnostics`.
pub fn body(
    certificate: &Certificate,
    explanation: &Explanation,
    snr: impl Iterator<Item = (usize, f64)>,
    chosen: Option<&[usize]>,
    diagnostics: Option<&Diagnostics>,
) -> Result<Markup> {
    Ok(html! {
        p.verdict { (explanation.verdict) }
        p {
            "This is the mutual information between a trace's certified samples and its label: the most that any attacker, "
            "with any model, learns from them on average. It was measured on " (explanation.input) "."
        }
        @for section in [&explanation.bounds, &explanation.assumptions, &explanation.advice] { (section) }
        (over_time(certificate, snr, chosen.unwrap_or_default())?)
        @if let Some(diagnostics) = diagnostics.filter(|diagnostics| !diagnostics.convergence.is_empty()) {
            (convergence(certificate, &diagnostics.convergence)?)
        }
        @if !explanation.figures.is_empty() { (explanation.figures) }
        (class_counts(certificate.class_counts.iter().map(|&(label, count)| (label.into(), count as f64)))?)
        @match diagnostics {
            None => p { "A state keeps no traces, so there is no convergence curve, PI matrix or plot of the noise." },
            Some(diagnostics) if diagnostics.pi_matrix.is_empty() => {
                p { "There is no PI matrix: it needs labels below 512, and two classes in each half of the traces." }
            }
            Some(diagnostics) => (pi_matrix(&diagnostics.pi_matrix)?),
        }
        @if let Some(check) = &explanation.gaussian_check { (check) }
        @if let Some(diagnostics) = diagnostics.filter(|diagnostics| !diagnostics.quantiles.is_empty()) {
            (quantiles(&diagnostics.quantiles)?)
        }
    })
}

fn over_time(
    certificate: &Certificate,
    snr: impl Iterator<Item = (usize, f64)>,
    chosen: &[usize],
) -> Result<Markup> {
    let curve = Series::new("SNR", BLUE, Mark::Line, snr.map(|(sample, snr)| (sample as f64, snr)));
    let certified = curve
        .points
        .iter()
        .copied()
        .filter(|point| chosen.binary_search(&(point.0 as usize)).is_ok());
    let certified = Series::new("certified samples", ORANGE, Mark::Points, certified);
    let (classes, traces) = (certificate.class_counts.len() as f64, certificate.traces as f64);
    let noise =
        curve.level("the mean of pure noise", (classes - 1.0) / (traces - classes - 2.0).max(0.0));
    let drawing = chart(
        Axis("time (samples)", Scale::Whole),
        Axis("SNR (variance ratio)", Scale::Linear),
        &[curve, noise, certified],
    )?;
    let caption = "How far the classes' means lie apart at each sample, against the noise. \
        Masked leakage does not show here.";
    Ok(figure("Leakage over time", &drawing, caption))
}

fn convergence(last: &Certificate, earlier: &[Certificate]) -> Result<Markup> {
    let curve = |name, colour, of: &dyn Fn(&Certificate) -> Option<f64>| {
        let points =
            earlier.iter().chain([last]).filter_map(|one| Some((one.traces as f64, of(one)?)));
        // Rounding leaves a model without any axis just off 0.
        Series::new(
            name,
            colour,
            Mark::Line,
            points.map(|(x, y)| (x, if y.abs() < 1e-10 { 0.0 } else { y })),
        )
    };
    let mut series = vec![
        curve("gHI, debiased (no bound)", GREEN, &|one| Some(one.ghi_debiased?.bits)),
        curve("gPI (no bound)", PURPLE, &|one| Some(one.gpi?.bits)),
        curve("lower bound", BLUE, &|one| Some(one.interval.lower)),
    ];
    let (scale, remark) = if last.interval.upper.resolution == Resolution::Ceiling {
        (Scale::Linear, "The upper bound is only the ceiling, and is not drawn.")
    } else {
        series.push(curve("upper bound", ORANGE, &|one| Some(one.interval.upper.bits)));
        (Scale::Log, "A value of 0 or less has no dot.")
    };
    let drawing = chart(Axis("traces", Scale::Log), Axis("information (bits)", scale), &series)?;
    let caption = format!(
        "The same analysis on a half of the traces, a quarter, and so on; the confidence holds for each alone. {remark}"
    );
    Ok(figure("Convergence", &drawing, &caption))
}

fn class_counts(counts: impl Iterator<Item = (f64, f64)>) -> Result<Markup> {
    let bars = Series::new("", BLUE, Mark::Bars, counts);
    let drawing = chart(Axis("class", Scale::Whole), Axis("traces", Scale::Whole), &[bars])?;
    Ok(figure("Class counts", &drawing, "The number of traces of each class."))
}

fn pi_matrix(rows: &[Vec<f64>]) -> Result<Markup> {
    let caption = "How much a template that was fitted to half of the traces favours each candidate class on the other half. \
        Where a row's highest value is on the diagonal, enough traces of that class reveal it. Grey rows had no traces.";
    Ok(figure("PI matrix", &heat_map(rows, ["candidate class", "true class", "bits"])?, caption))
}

fn quantiles(points: &[(f64, f64)]) -> Result<Markup> {
    let diagonal = points.first().into_iter().chain(points.last()).map(|&(z, _)| (z, z));
    let series = [
        Series::new("the noise at that sample", BLUE, Mark::Line, points.iter().copied()),
        Series::new("Gaussian noise", GREY, Mark::Guide, diagonal),
    ];
    let axes = ["Gaussian quantile (standard deviations)", "measured quantile"];
    let [x, y] = axes.map(|name| Axis(name, Scale::Linear));
    Ok(html! {
        figure {
            (chart(x, y, &series)?)
            figcaption { "The values about their class's mean. Gaussian noise follows the dashed line. The bounds do not rest on this; gHI does." }
        }
    })
}
