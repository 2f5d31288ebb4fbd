//! Redraws Figures 1 to 9 of Bronchain et al., *Leakage Certification Revisited*.
//!
//! `cargo run --release --example figures -- FOLDER [DPA_V2.ets] [--quick]`. With the DPA Contest
//! v2 traces it also draws Figures 5 and 6 for them; `--quick` takes a hundredth of the traces.

mod plot;

use std::path::PathBuf;

use leak_io::File;
use leak_metrics::{Subset, ghi_scratch_len};
use leak_models::{
    ConvergencePoint, Covariance, Gaussian, Label, Means, Model, Monitor, Rank, Sample, Source,
    Template, TemplateSettings, Traces, Variance, convergence,
};
use leak_sim::Scenario::{Bivariate, Masked, Unprotected};
use leak_sim::{Simulator, Target};

use crate::plot::{BLUE, Curve, EXACT, GREEN, ORANGE, PURPLE, Panel, SKY, Scale, draw};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

/// The physical noise of the stand-in for the paper's FPGA.
const FPGA_SNR: f64 = 0.5;

/// The metrics at three sizes a decade, from a thousand traces to all.
fn follow<M: Model + Send + Sync>(
    source: &dyn Source,
    labels: &[Label],
    fit: impl Fn(&Covariance<f64>) -> leak_models::Result<M> + Sync,
) -> Result<Vec<ConvergencePoint>> {
    let sizes = (9..)
        .map(|step| 10f64.powf(f64::from(step) / 3.0).round() as usize)
        .take_while(|&size| size < labels.len());
    Ok(convergence(
        source,
        labels,
        &sizes.chain([labels.len()]).collect::<Vec<_>>(),
        fit,
        Monitor::default(),
    )?)
}

fn plain(training: &Covariance<f64>) -> leak_models::Result<Template> {
    Template::fit(training, &TemplateSettings::default())
}

/// The named curves against the number of traces.
fn curves(points: &[ConvergencePoint], names: &[&'static str]) -> Vec<Curve> {
    let curve = |&name: &&'static str| {
        let (colour, value): (_, fn(&ConvergencePoint) -> Option<f64>) = match name {
            "eHI" => (ORANGE, |point| Some(point.ehi?.bits)),
            "ePI" => (BLUE, |point| Some(point.epi?.bits)),
            "gHI" => (PURPLE, |point| Some(point.ghi?.bits)),
            "gHI, debiased" => (SKY, |point| Some(point.ghi_debiased?.bits)),
            "gPI" => (GREEN, |point| Some(point.gpi.bits)),
            _ => (BLUE, |point| Some(point.gpi.bits)),
        };
        Curve {
            name,
            colour,
            points: points
                .iter()
                .filter_map(|point| Some((point.traces as f64, value(point)?)))
                .collect(),
        }
    };
    names.iter().map(curve).collect()
}

/// A panel around a `reference` value, which is drawn if it is `exact`.
fn panel(
    title: String,
    x: (&'static str, Scale),
    mut curves: Vec<Curve>,
    reference: f64,
    exact: bool,
    scale: Scale,
) -> Panel {
    if exact {
        curves.push(Curve {
            name: "exact MI",
            colour: EXACT,
            points: curves[0].points.iter().map(|point| (point.0, reference)).collect(),
        });
    }
    let y = if scale == Scale::Log {
        (reference / 100.0, reference * 200.0, scale)
    } else {
        (-0.5 * reference, 2.5 * reference, scale)
    };
    Panel { title, x, y, curves }
}

const TRACES: (&str, Scale) = ("traces", Scale::Log);
const EMPIRICAL: &[&str] = &["eHI", "ePI", "gPI"];
const ALL_FOUR: &[&str] = &["eHI", "ePI", "gHI", "gPI"];

fn few_samples(
    title: String,
    device: Simulator,
    traces: usize,
    names: &[&'static str],
    scale: Scale,
) -> Result<Panel> {
    let (values, labels) = device.adc(8).simulate::<u8>(traces)?;
    let points = follow(&Traces::new(&values, device.samples())?, &labels, |training| {
        // One sample can afford a variance for each class, which the masked scenario needs.
        Ok(match device.samples() {
            1 => Box::new(Gaussian::fit(training.moments(), 0, Variance::PerClass)?)
                as Box<dyn Model + Send + Sync>,
            _ => Box::new(plain(training)?),
        })
    })?;
    Ok(panel(title, TRACES, curves(&points, names), device.adc(8).exact_mi()?, true, scale))
}

fn over_time<T: Sample>(
    title: String,
    traces: Traces<'_, T>,
    labels: &[Label],
    exact: Option<f64>,
) -> Result<Panel> {
    let mut covariance = Covariance::new(256, traces.samples())?;
    covariance.record_batch(traces, labels)?;
    let (mut each, mut plain, mut debiased) = (vec![0.0; traces.samples()], Vec::new(), Vec::new());
    covariance.moments().ghi_per_sample(&mut each)?;
    covariance.cumulative_ghi(
        &mut vec![0.0; ghi_scratch_len(traces.samples())],
        |so_far, less_bias| {
            plain.push(so_far.bits);
            debiased.push(less_bias.bits);
        },
    )?;
    let sums = each
        .iter()
        .scan(0.0, |sum, value| Some(std::mem::replace(sum, *sum + value) + value))
        .collect();
    let reference = exact.or(plain.last().copied()).unwrap_or(1.0);
    let named = [
        ("gHI of one sample", ORANGE, each),
        ("their sum (no bound)", BLUE, sums),
        ("joint gHI", PURPLE, plain),
        ("debiased", SKY, debiased),
    ];
    let curves = named.map(|(name, colour, values)| Curve {
        name,
        colour,
        points: (0..).map(f64::from).zip(values).collect(),
    });
    let mut panel = panel(
        title,
        ("sample", Scale::Linear),
        curves.into(),
        reference,
        exact.is_some(),
        Scale::Log,
    );
    panel.y = (reference / 300.0, reference * 30.0, Scale::Log);
    Ok(panel)
}

/// Two clock cycles of 125 samples, beside `parallel` other S-boxes.
fn fpga(parallel: usize) -> Simulator {
    Simulator::new(Bivariate, FPGA_SNR).parallel_sboxes(parallel).pulse(125, 0.8)
}

fn many_samples(length: usize, traces: usize, exact: f64) -> Result<Panel> {
    let (values, labels) = fpga(11).pulse(length, 0.8).simulate::<f32>(traces)?;
    let (source, settings) =
        (Traces::new(&values, 2 * length)?, TemplateSettings::default().means(Means::PerClass));
    let mut all = curves(&follow(&source, &labels, plain)?, &["gHI", "gHI, debiased", "gPI"]);
    all.extend(curves(
        &follow(&source, &labels, |training| {
            Template::fit_lda(training, &settings, Rank::Significant(8))
        })?,
        &["gPI with LDA"],
    ));
    Ok(panel(format!("{} samples, π = 11", 2 * length), TRACES, all, exact, true, Scale::Linear))
}

fn real_traces(path: &str, save: impl Fn(&str, &str, &[Panel]) -> Result<()>) -> Result<()> {
    let file = File::open(path)?;
    let (traces, key) =
        (file.traces()?, Target::LastRoundFlips.round_key(&file.array("key")?.blocks()?[0]));
    let label =
        |text: &[u8; 16]| Target::LastRoundFlips.value(text, 9, key[9]).count_ones() as Label;
    let labels: Vec<Label> = file.array("ciphertext")?.blocks()?.iter().map(label).collect();

    let points = follow(&Subset::new(&traces, Some(&[47]))?, &labels, plain)?;
    let mut panels = [Scale::Linear, Scale::Log].map(|scale| {
        panel("byte 9, sample 47".into(), TRACES, curves(&points, ALL_FOUR), 0.01, false, scale)
    });
    panels[0].y = (-0.6, 1.8, Scale::Linear);
    save("5-dpa-v2", "Figure 5 on real traces (DPA Contest v2); the MI is unknown", &panels)?;
    let all = traces.read(0..traces.traces(), 0..traces.samples())?;
    save(
        "6-dpa-v2",
        "Figure 6 on real traces (DPA Contest v2); the MI is unknown",
        &[over_time("byte 9".into(), all.traces::<i16>()?, &labels, None)?],
    )
}

fn main() -> Result<()> {
    let (flags, paths): (Vec<String>, Vec<String>) =
        std::env::args().skip(1).partition(|argument| argument == "--quick");
    let folder = PathBuf::from(paths.first().ok_or("give a folder for the figures")?);
    std::fs::create_dir_all(&folder)?;
    let million = if flags.is_empty() { 1_000_000 } else { 10_000 };
    let save = |name: &str, title: &str, panels: &[Panel]| {
        draw(&folder.join(format!("figure-{name}.svg")), title, panels)
    };
    let by_snr = |scenario, traces, panels: &[(f64, Scale)]| -> Result<Vec<Panel>> {
        panels
            .iter()
            .map(|&(snr, scale)| {
                few_samples(
                    format!("SNR {snr}"),
                    Simulator::new(scenario, snr),
                    traces,
                    EMPIRICAL,
                    scale,
                )
            })
            .collect()
    };
    let (linear, log) = (Scale::Linear, Scale::Log);
    save(
        "1",
        "Figure 1: unprotected S-box, one sample",
        &by_snr(Unprotected, million, &[(10.0, linear), (1.0, linear)])?,
    )?;
    save(
        "2",
        "Figure 2: unprotected S-box, low SNR",
        &by_snr(Unprotected, 10 * million, &[(0.01, linear), (0.01, log)])?,
    )?;
    let mut pairs = by_snr(Bivariate, 10 * million, &[(1.0, linear), (0.1, linear)])?;
    pairs.iter_mut().for_each(|panel| panel.y = (-2.0, 8.0, linear));
    save("3", "Figure 3: unprotected S-box, two samples", &pairs)?;
    save(
        "4",
        "Figure 4: masked S-box, one sample",
        &by_snr(Masked, 10 * million, &[(100.0, linear), (10.0, linear), (1.0, linear)])?,
    )?;

    for (number, counts) in [("5", [0, 7]), ("7", [3, 11])] {
        let device = |parallel| Simulator::new(Unprotected, FPGA_SNR).parallel_sboxes(parallel);
        let panels = counts.map(|parallel| {
            few_samples(format!("π = {parallel}"), device(parallel), 10 * million, ALL_FOUR, linear)
        });
        save(
            number,
            &format!("Figure {number}: a simulated FPGA, one sample"),
            &panels.into_iter().collect::<Result<Vec<_>>>()?,
        )?;
    }
    for (number, counts) in [("6", [3, 11]), ("8", [0, 7])] {
        let panels = counts.map(|parallel| {
            let (values, labels) = fpga(parallel).simulate::<f32>(million)?;
            over_time(
                format!("π = {parallel}"),
                Traces::new(&values, 250)?,
                &labels,
                Some(fpga(parallel).exact_mi()?),
            )
        });
        save(
            number,
            &format!("Figure {number}: a simulated FPGA, 250 samples"),
            &panels.into_iter().collect::<Result<Vec<_>>>()?,
        )?;
    }
    let exact = fpga(11).exact_mi()?;
    save(
        "9",
        "Figure 9: a simulated FPGA, many samples",
        &[many_samples(125, million, exact)?, many_samples(10, million, exact)?],
    )?;
    paths.get(1).map_or(Ok(()), |path| real_traces(path, save))
}
