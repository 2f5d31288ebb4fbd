//! Charts as inline SVG, whose size does not grow with the number of points.

use std::ops::Range;

use anyhow::Result;
use maud::{Markup, PreEscaped, html};
use plotters::coord::Shift;
use plotters::coord::types::RangedCoordf64;
use plotters::prelude::*;

/// Okabe and Ito's colours, which stay apart for colour-blind readers.
pub const BLUE: RGBColor = RGBColor(0, 114, 178);
pub const ORANGE: RGBColor = RGBColor(213, 94, 0);
pub const GREEN: RGBColor = RGBColor(0, 158, 115);
pub const PURPLE: RGBColor = RGBColor(170, 68, 153);
pub const GREY: RGBColor = RGBColor(110, 118, 130);

/// Twice the size at which it shows, since the drawing's coordinates are whole.
const WIDTH: u32 = 1600;
pub const FONT: (&str, u32) = ("sans-serif", 32);
/// A curve keeps its extremes in each of this many columns.
const COLUMNS: f64 = 500.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Scale {
    Linear,
    /// Linear, with ticks at whole numbers only.
    Whole,
    Log,
}

#[derive(Clone, Copy)]
pub struct Axis<'a>(pub &'a str, pub Scale);

impl Axis<'_> {
    /// Not finite for a value that the axis cannot show.
    fn position(self, value: f64) -> f64 {
        if self.1 == Scale::Log { value.log10() } else { value }
    }

    fn label(self, position: f64) -> String {
        let value = if self.1 == Scale::Log { 10f64.powf(position) } else { position };
        let value: f64 = format!("{value:.8e}").parse().unwrap_or(value);
        match value.abs() {
            _ if self.1 != Scale::Linear && (position - position.round()).abs() > 1e-6 => {
                String::new()
            }
            0.0..1e-15 => "0".into(),
            1e3..1e10 if value.fract() == 0.0 && value > 0.0 => {
                indicatif::HumanCount(value as u64).to_string()
            }
            1e-5..1e10 => value.to_string(),
            _ => format!("{value:e}"),
        }
    }

    /// The positions to show. A logarithmic axis holds at least one power of ten.
    fn range(self, positions: impl Iterator<Item = f64> + Clone) -> Range<f64> {
        let (low, high) = (positions.clone().reduce(f64::min), positions.reduce(f64::max));
        let (low, high) = low.zip(high).unwrap_or((0.0, 1.0));
        let margin = if high > low { 0.02 * (high - low) } else { 1.0 };
        if self.1 == Scale::Log && high - low < 1.5 {
            (low - margin).floor()..(high + margin).ceil()
        } else {
            low - margin..high + margin
        }
    }

    fn ticks(self, range: &Range<f64>) -> usize {
        if self.1 == Scale::Linear { 8 } else { ((range.end - range.start) as usize + 2).min(10) }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mark {
    Line,
    Points,
    /// A dashed line to compare with.
    Guide,
    Bars,
}

pub struct Series {
    /// Empty to leave it out of the legend.
    pub name: String,
    pub colour: RGBColor,
    pub mark: Mark,
    /// Rising in x. Those that the axes cannot show are left out.
    pub points: Vec<(f64, f64)>,
}

impl Series {
    pub fn new(
        name: &str,
        colour: RGBColor,
        mark: Mark,
        points: impl IntoIterator<Item = (f64, f64)>,
    ) -> Self {
        Self { name: name.into(), colour, mark, points: points.into_iter().collect() }
    }

    /// A guide at one height, as wide as this series.
    pub fn level(&self, name: &str, height: f64) -> Self {
        let ends = self.points.first().into_iter().chain(self.points.last());
        Self::new(name, GREY, Mark::Guide, ends.map(|&(x, _)| (x, height)))
    }
}

pub type Plane<'a, 'b> =
    ChartContext<'a, SVGBackend<'b>, Cartesian2d<RangedCoordf64, RangedCoordf64>>;

/// Draws an SVG of this height. Its text is ours alone.
pub fn drawing(
    height: u32,
    draw: impl FnOnce(&DrawingArea<SVGBackend<'_>, Shift>) -> Result<()>,
) -> Result<String> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH, height)).into_drawing_area();
        draw(&area)?;
        area.present()?;
    }
    Ok(svg)
}

/// Labelled axes with a light grid.
pub fn plane<'a, 'b>(
    area: &'a DrawingArea<SVGBackend<'b>, Shift>,
    [x, y]: [Axis<'_>; 2],
    [xs, ys]: [Range<f64>; 2],
    grid: bool,
) -> Result<Plane<'a, 'b>> {
    let mut plane = ChartBuilder::on(area)
        .margin(16)
        .margin_right(56)
        .x_label_area_size(90)
        .y_label_area_size(160)
        .build_cartesian_2d(xs.clone(), ys.clone())?;
    plane
        .configure_mesh()
        .x_desc(x.0)
        .y_desc(y.0)
        .x_labels(x.ticks(&xs))
        .y_labels(y.ticks(&ys))
        .max_light_lines(0)
        .bold_line_style(BLACK.mix(if grid { 0.1 } else { 0.0 }).stroke_width(2))
        .axis_style(GREY.stroke_width(2))
        .label_style(FONT)
        .x_label_formatter(&|&position| x.label(position))
        .y_label_formatter(&|&position| y.label(position))
        .draw()?;
    Ok(plane)
}

pub fn chart(x: Axis<'_>, y: Axis<'_>, series: &[Series]) -> Result<Markup> {
    let placed = |series: &Series| -> Vec<(f64, f64)> {
        let positions =
            series.points.iter().map(|point| (x.position(point.0), y.position(point.1)));
        positions.filter(|(x, y)| x.is_finite() && y.is_finite()).collect()
    };
    let shown: Vec<_> = series
        .iter()
        .map(|series| (series, placed(series)))
        .filter(|(_, points)| !points.is_empty())
        .collect();
    let all = || shown.iter().flat_map(|(_, points)| points);
    let reach = if series.iter().any(|series| series.mark == Mark::Bars) { 0.5 } else { 0.0 };
    let xs = x.range(all().flat_map(|point| [point.0 - reach, point.0 + reach]));
    let ys = y.range(all().map(|point| point.1).chain((y.1 != Scale::Log).then_some(0.0)));
    let svg = drawing(560, |area| {
        let mut plane = plane(area, [x, y], [xs.clone(), ys], true)?;
        for (series, points) in &shown {
            let (points, colour) = (extremes(points, &xs), series.colour);
            let pen = colour.stroke_width(if points.len() > 300 { 2 } else { 4 });
            match series.mark {
                Mark::Guide => plane.draw_series(DashedLineSeries::new(
                    points,
                    14,
                    10,
                    colour.stroke_width(3),
                ))?,
                Mark::Bars => plane.draw_series(points.iter().map(|&(x, y)| {
                    let half = 0.4f64.max((xs.end - xs.start) / COLUMNS / 2.0);
                    Rectangle::new([(x - half, 0.0), (x + half, y)], colour.filled())
                }))?,
                Mark::Points => plane.draw_series(
                    points.into_iter().map(|point| Circle::new(point, 8, colour.filled())),
                )?,
                Mark::Line => {
                    let radius = if points.len() < 20 { 7 } else { 0 };
                    plane.draw_series(
                        LineSeries::new(points, ShapeStyle { filled: true, ..pen })
                            .point_size(radius),
                    )?
                }
            };
        }
        Ok(())
    })?;
    Ok(html! {
        div role="img" aria-label={ (y.0) " against " (x.0) } { (PreEscaped(svg)) }
        div.legend {
            @for (Series { name, colour: RGBColor(r, g, b), mark, .. }, _) in shown.iter().filter(|(series, _)| !series.name.is_empty()) {
                @let stroke = match mark { Mark::Guide => "dashed", Mark::Points => "dotted", _ => "solid" };
                span { i style={ "border-top-style:" (stroke) ";color:rgb(" (r) "," (g) "," (b) ")" } {} (name) }
            }
        }
    })
}

/// The lowest and the highest point of each column, so that no peak is lost.
fn extremes(points: &[(f64, f64)], xs: &Range<f64>) -> Vec<(f64, f64)> {
    let column = |point: &(f64, f64)| ((point.0 - xs.start) / (xs.end - xs.start) * COLUMNS) as u32;
    let ends = |column: &[(f64, f64)]| {
        let low =
            column.iter().fold(column[0], |low, &point| if point.1 < low.1 { point } else { low });
        let high = column
            .iter()
            .fold(column[0], |high, &point| if point.1 > high.1 { point } else { high });
        if low.0 < high.0 { [low, high] } else { [high, low] }
    };
    let mut kept: Vec<_> = points.chunk_by(|a, b| column(a) == column(b)).flat_map(ends).collect();
    kept.dedup();
    kept
}
