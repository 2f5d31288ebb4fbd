//! Draws panels of curves side by side, as SVG.

use std::error::Error;
use std::path::Path;

use plotters::prelude::*;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub const BLUE: RGBColor = RGBColor(0, 114, 178);
pub const ORANGE: RGBColor = RGBColor(213, 94, 0);
pub const GREEN: RGBColor = RGBColor(0, 158, 115);
pub const PURPLE: RGBColor = RGBColor(170, 68, 153);
pub const SKY: RGBColor = RGBColor(86, 180, 233);
pub const EXACT: RGBColor = RGBColor(0, 0, 0);

pub struct Curve {
    pub name: &'static str,
    pub colour: RGBColor,
    pub points: Vec<(f64, f64)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    Log,
}

impl Scale {
    fn apply(self, value: f64) -> f64 {
        if self == Self::Log { value.log10() } else { value }
    }

    fn label(self, position: f64) -> String {
        match self {
            Self::Log if (position - position.round()).abs() > 1e-6 => {
                format!("{:.1e}", 10f64.powf(position))
            }
            Self::Log => format!("1e{}", position.round() + 0.0),
            Self::Linear => ((position * 1e6).round() / 1e6 + 0.0).to_string(),
        }
    }
}

pub struct Panel {
    pub title: String,
    pub x: (&'static str, Scale),
    /// The heights shown. A curve is cut where it leaves them.
    pub y: (f64, f64, Scale),
    pub curves: Vec<Curve>,
}

/// The part of a segment that lies between two heights.
fn clipped(a: (f64, f64), b: (f64, f64), low: f64, high: f64) -> Option<Vec<(f64, f64)>> {
    let visible = a.1.is_finite() && b.1.is_finite() && a.1.max(b.1) >= low && a.1.min(b.1) <= high;
    let pull_in = |point: (f64, f64)| {
        let y = point.1.clamp(low, high);
        if y == point.1 { point } else { (a.0 + (b.0 - a.0) * (y - a.1) / (b.1 - a.1), y) }
    };
    visible.then(|| vec![pull_in(a), pull_in(b)])
}

/// One row of panels, in bits.
pub fn draw(path: &Path, title: &str, panels: &[Panel]) -> Result<(), Box<dyn Error>> {
    draw_grid(path, title, "bits", panels, 1)
}

pub fn draw_grid(
    path: &Path,
    title: &str,
    y_name: &str,
    panels: &[Panel],
    rows: usize,
) -> Result<(), Box<dyn Error>> {
    let (columns, height) = (panels.len() / rows, 360 * rows as u32);
    let names = panels[0].curves.iter().map(|curve| 50 + 7 * curve.name.len() as u32);
    let width = (460 * columns as u32).max(760).max(70 + names.sum::<u32>());
    let page = SVGBackend::new(path, (width, height + 60)).into_drawing_area();
    page.fill(&WHITE)?;
    let (plots, legend) = page.titled(title, ("sans-serif", 20))?.split_vertically(height);
    for (area, panel) in plots.split_evenly((rows, columns)).iter().zip(panels) {
        let ((x_name, x_scale), (low, high, y_scale)) = (panel.x, panel.y);
        let (low, high) = (y_scale.apply(low), y_scale.apply(high));
        let xs = || {
            panel.curves.iter().flat_map(|curve| &curve.points).map(|point| x_scale.apply(point.0))
        };
        let mut chart = ChartBuilder::on(area)
            .caption(&panel.title, ("sans-serif", 17))
            .margin(8)
            .margin_right(20)
            .x_label_area_size(40)
            .y_label_area_size(64)
            .build_cartesian_2d(
                xs().fold(f64::MAX, f64::min)..xs().fold(f64::MIN, f64::max),
                low..high,
            )?;
        chart
            .configure_mesh()
            .x_desc(x_name)
            .y_desc(y_name)
            .x_labels(7)
            .y_labels(7)
            .max_light_lines(0)
            .label_style(("sans-serif", 15))
            .x_label_formatter(&|&x| x_scale.label(x))
            .y_label_formatter(&|&y| y_scale.label(y))
            .draw()?;
        for curve in &panel.curves {
            let points: Vec<(f64, f64)> =
                curve.points.iter().map(|&(x, y)| (x_scale.apply(x), y_scale.apply(y))).collect();
            let mut lines: Vec<Vec<(f64, f64)>> = Vec::new();
            for segment in points.windows(2).filter_map(|pair| clipped(pair[0], pair[1], low, high))
            {
                match lines.last_mut().filter(|line| line.last() == segment.first()) {
                    Some(line) => line.push(segment[1]),
                    None => lines.push(segment),
                }
            }
            let thickness = if curve.colour == EXACT { 1 } else { 2 };
            chart.draw_series(
                lines
                    .into_iter()
                    .map(|line| PathElement::new(line, curve.colour.stroke_width(thickness))),
            )?;
        }
    }
    let mut left = 70;
    for curve in &panels[0].curves {
        legend
            .draw(&PathElement::new([(left, 14), (left + 22, 14)], curve.colour.stroke_width(2)))?;
        legend.draw(&Text::new(curve.name, (left + 27, 8), ("sans-serif", 15)))?;
        left += 50 + 7 * curve.name.len() as i32;
    }
    Ok(page.present()?)
}
