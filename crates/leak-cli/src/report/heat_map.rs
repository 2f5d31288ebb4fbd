//! A square matrix of signed values, as colours.

use anyhow::Result;
use base64::prelude::*;
use maud::{Markup, PreEscaped, html};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::chart::{Axis, BLUE, FONT, ORANGE, Scale, drawing, plane};
use crate::text::figure;

const HEIGHT: u32 = 1000;
/// Up to this many rows, each cell shows its value.
const NUMBERED: usize = 10;

/// Blue above 0 and orange below, each at its fullest at that side's extreme; grey for NaN.
pub fn heat_map(rows: &[Vec<f64>], [x, y, unit]: [&str; 3]) -> Result<Markup> {
    let finite = || rows.iter().flatten().copied().filter(|value| value.is_finite());
    let (low, high) = (finite().fold(0.0, f64::min), finite().fold(0.0, f64::max));
    let colour = |value: f64| {
        let (RGBColor(r, g, b), extreme) = if value < 0.0 { (ORANGE, low) } else { (BLUE, high) };
        // Few shades keep the image small.
        let depth =
            if value == 0.0 { 0.0 } else { (24.0 * value / extreme).round().min(24.0) / 30.0 };
        let shade = |full: u8| (255.0 - depth * f64::from(255 - full)) as u8;
        if value.is_nan() { [225; 3] } else { [r, g, b].map(shade) }
    };
    let (size, mut png) = (rows.len(), Vec::new());
    let mut encoder = png::Encoder::new(&mut png, size as u32, size as u32);
    encoder.set_color(png::ColorType::Rgb);
    let pixels: Vec<u8> = rows.iter().rev().flatten().flat_map(|&value| colour(value)).collect();
    encoder.write_header()?.write_image_data(&pixels)?;

    let mut frame = (0..0, 0..0);
    let svg = drawing(HEIGHT, |area| {
        let (area, classes) = (area.margin(0, 0, 150, 200), -0.5..size as f64 - 0.5);
        let axes = [x, y].map(|name| Axis(name, Scale::Whole));
        let mut plane = plane(&area, axes, [classes.clone(), classes], false)?;
        frame = plane.plotting_area().get_pixel_range();
        let style = TextStyle::from(FONT).pos(Pos::new(HPos::Center, VPos::Center));
        let decimals = (2.0 - high.max(-low).log10().ceil()).clamp(0.0, 5.0) as usize;
        for (y, row) in (0u32..).zip(rows).filter(|_| size <= NUMBERED) {
            let cells = (0u32..).zip(row).filter(|(_, value)| value.is_finite());
            plane.draw_series(cells.map(|(x, value)| {
                let unit = 10f64.powi(decimals as i32);
                // Adding 0 turns −0 into 0.
                Text::new(
                    format!("{:.decimals$}", (value * unit).round() / unit + 0.0),
                    (x.into(), y.into()),
                    style.clone(),
                )
            }))?;
        }
        Ok(())
    })?;
    let (opening, rest) = svg.split_at(svg.find('>').map_or(0, |end| end + 1));
    Ok(html! {
        div role="img" aria-label={ (y) " against " (x) } {
            (PreEscaped(opening))
            image x=(frame.0.start) y=(frame.1.start) width=(frame.0.len()) height=(frame.1.len())
                preserveAspectRatio="none" style="image-rendering:pixelated"
                href={ "data:image/png;base64," (BASE64_STANDARD.encode(png)) } {}
            (PreEscaped(rest))
        }
        div.legend {
            @for value in [low, low / 2.0, high / 2.0, high].into_iter().filter(|&value| value != 0.0) {
                @let [r, g, b] = colour(value);
                span { i style={ "border-top:1em solid rgb(" (r) "," (g) "," (b) ")" } {} (figure(value)) " " (unit) }
            }
        }
    })
}
