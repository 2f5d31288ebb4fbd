//! The figures and the tables.

use std::fmt::Write;
use std::path::Path;

use anyhow::{Result, anyhow};
use plotters::prelude::*;

use crate::data::{CLASSES, DPA_V2};
use crate::learners::Learner;
use crate::plot::{self, BLUE, Curve, EXACT, GREEN, ORANGE, PURPLE, Panel, SKY, Scale};
use crate::remedy::Remedy;
use crate::trial::{METRICS, Trial};

/// In the order of the remedies.
const COLOURS: [RGBColor; 10] = [
    RGBColor(120, 120, 120),
    EXACT,
    SKY,
    RGBColor(221, 204, 68),
    BLUE,
    ORANGE,
    RGBColor(136, 34, 34),
    RGBColor(240, 150, 160),
    GREEN,
    PURPLE,
];

pub fn write(trials: &[Trial], folder: &Path) -> Result<()> {
    let mut trials = trials.to_vec();
    for set in trials.chunk_by_mut(|a, b| a.data == b.data) {
        set.sort_by_key(|trial| (trial.learner, trial.size, trial.remedy));
        let name = &set[0].data;
        let (classic, networks) =
            set.split_at(set.partition_point(|trial| !trial.learner.is_network()));
        curves(classic, &folder.join(format!("{name}-classic.svg")))?;
        curves(networks, &folder.join(format!("{name}-networks.svg")))?;
    }
    class_counts(&trials, &folder.join("class-counts.svg"))?;
    Ok(std::fs::write(folder.join("results.md"), tables(&trials)?)?)
}

fn title(data: &str) -> String {
    if data == DPA_V2 { "DPA Contest v2, byte 9".into() } else { format!("The {data} stand-in") }
}

/// The trials of one learner at one size.
fn cells(trials: &[Trial]) -> impl Iterator<Item = &[Trial]> {
    trials.chunk_by(|a, b| (a.learner, a.size) == (b.learner, b.size))
}

/// A row of panels for each learner, and a column for each size.
fn curves(trials: &[Trial], path: &Path) -> Result<()> {
    let has_data = |size| trials.iter().any(|trial| trial.size == size && trial.outcome.is_ok());
    let scores = || trials.iter().filter_map(|trial| trial.outcome.as_ref().ok());
    // The axis ends where the slowest attack has succeeded.
    let end = scores()
        .map(|scores| scores.needed.map_or(f64::MAX, |n| 2.0 * n as f64))
        .fold(10.0, f64::max);
    let top = scores()
        .flat_map(|scores| &scores.curve)
        .fold(1.0, |top: f64, point| top.max(1.05 * point.1));
    let curve = |trial: &Trial| {
        let points = trial.outcome.as_ref().map_or(&[][..], |scores| &scores.curve);
        let points = points.iter().copied().take_while(|point| point.0 <= end).collect();
        Curve { name: trial.remedy.name(), colour: COLOURS[trial.remedy as usize], points }
    };
    let panel = |cell: &[Trial]| Panel {
        title: format!("{}, {} profiling traces", cell[0].learner.name(), cell[0].size),
        x: ("attack traces", if end < 100.0 { Scale::Linear } else { Scale::Log }),
        y: (0.0, top, Scale::Linear),
        // The thin line of prior correction goes on top.
        curves: cell.iter().rev().map(curve).collect(),
    };
    let panels: Vec<Panel> =
        cells(trials).filter(|cell| has_data(cell[0].size)).map(panel).collect();
    let rows = trials.chunk_by(|a, b| a.learner == b.learner).count();
    plot::draw_grid(path, &title(&trials[0].data), "guessing entropy", &panels, rows)
        .map_err(|error| anyhow!("{error}"))
}

/// The largest training set of the first campaign.
fn class_counts(trials: &[Trial], path: &Path) -> Result<()> {
    let plain = trials.iter().filter(|trial| {
        (&trial.data, trial.learner, trial.remedy)
            == (&trials[0].data, Learner::Template, Remedy::None)
    });
    let counts = plain
        .filter_map(|trial| trial.outcome.as_ref().ok())
        .next_back()
        .map_or([0.0; CLASSES], |scores| scores.counts);
    let page = SVGBackend::new(path, (640, 360)).into_drawing_area();
    page.fill(&WHITE)?;
    let top = 1.1 * counts.into_iter().fold(1.0, f64::max);
    let mut chart = ChartBuilder::on(&page)
        .caption(
            format!("The classes of {} training traces", counts.iter().sum::<f64>()),
            ("sans-serif", 20),
        )
        .margin(12)
        .x_label_area_size(40)
        .y_label_area_size(70)
        .build_cartesian_2d(-0.6..8.6, 0.0..top)?;
    let whole = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .x_desc("Hamming weight")
        .y_desc("traces")
        .x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .label_style(("sans-serif", 15))
        .draw()?;
    let bars = || (0u8..).map(f64::from).zip(counts);
    chart.draw_series(
        bars().map(|(x, count)| Rectangle::new([(x - 0.4, 0.0), (x + 0.4, count)], BLUE.filled())),
    )?;
    chart.draw_series(bars().map(|(x, count)| {
        Text::new(whole(&count), (x - 0.3, count + top / 18.0), ("sans-serif", 15))
    }))?;
    Ok(page.present()?)
}

fn tables(trials: &[Trial]) -> Result<String> {
    let mut text = String::from(
        "# The imbalance study's results\n\nThe study writes this page; [imbalance.md](../imbalance.md) has the method and the findings.\n\n\
         The first table of each set gives the attack traces from which on 90% of the attacks succeed or,\n\
         in brackets, the key's rank after all of them. A dash has its reason in the second table.\n",
    );
    let head = |columns: &[&str]| {
        format!("| {} |\n{}|", columns.join(" | "), "| --- ".repeat(columns.len()))
    };
    let needed = |trial: &Trial| match &trial.outcome {
        Ok(scores) => scores.needed.map_or(format!("({})", scores.metrics[0]), |n| n.to_string()),
        Err(_) => "–".into(),
    };
    for set in trials.chunk_by(|a, b| a.data == b.data) {
        let data = &set[0].data;
        let remedies =
            cells(set).last().unwrap_or_default().iter().map(|trial| trial.remedy.name());
        let columns: Vec<&str> = ["learner", "traces"].into_iter().chain(remedies).collect();
        writeln!(text, "\n## {}\n\n{}", title(data), head(&columns))?;
        for cell in cells(set) {
            let mut row: Vec<String> = cell.iter().map(needed).collect();
            row.resize(COLOURS.len(), String::new());
            writeln!(
                text,
                "| {} | {} | {} |",
                cell[0].learner.name(),
                cell[0].size,
                row.join(" | ")
            )?;
        }
        for learners in ["classic", "networks"] {
            writeln!(text, "\n![Guessing entropy]({data}-{learners}.svg)")?;
        }
        let columns = [&["learner", "traces", "remedy", "90% success"], &METRICS[1..]].concat();
        writeln!(text, "\n{}", head(&columns))?;
        for trial in set {
            let metrics = trial.outcome.as_ref().map_or_else(String::clone, |scores| {
                scores.metrics[1..]
                    .iter()
                    .map(|value| format!("{value:.3}"))
                    .collect::<Vec<_>>()
                    .join(" | ")
            });
            let (learner, remedy) = (trial.learner.name(), trial.remedy.name());
            writeln!(
                text,
                "| {learner} | {} | {remedy} | {} | {metrics} |",
                trial.size,
                needed(trial)
            )?;
        }
    }
    Ok(text)
}
