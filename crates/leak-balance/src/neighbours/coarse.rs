//! Rows as 16-bit codes, whose distances multiply out exactly and bound the true ones from below.
//!
//! A row is centred, pulled into a ball, scaled and rounded. Pulling brings no two rows further
//! apart, and rounding moves each by at most half a code in every sample.

use alloc::vec::Vec;

use leak_core::Sample;

use super::Rows;

/// The ball's radius in codes. With [`MAX_SAMPLES`], it keeps every sum within an `i32`.
const RADIUS: f64 = 20_000.0;
pub const MAX_SAMPLES: usize = 1 << 24;

/// Half the squared distance of any two coded rows is less.
pub const FAR: i32 = 1_000_000_000;

/// The rows that place the ball.
const PROBES: usize = 64;

pub struct Coder {
    centre: Vec<f64>,
    scale: f64,
    /// What rounding can add to a distance, in codes.
    slack: f64,
}

impl Coder {
    /// Medians and quantiles place the ball, so that a glitch does not coarsen every code.
    pub fn new<T: Sample>(row: Rows<'_, T>, rows: usize) -> Self {
        let count = PROBES.min(rows);
        let probes: Vec<&[T]> = (0..count).map(|probe| row.at(probe * (rows / count))).collect();
        let mut values = alloc::vec![0.0; count];
        let median = |sample: usize| {
            values.iter_mut().zip(&probes).for_each(|(out, row)| *out = row[sample].widen());
            *values.select_nth_unstable_by(count / 2, f64::total_cmp).1
        };
        let centre: Vec<f64> = (0..probes[0].len()).map(median).collect();
        let mut norms: Vec<f64> = probes.iter().map(|row| norm(row, &centre)).collect();
        norms.sort_unstable_by(f64::total_cmp);
        let usual = norms[count * 9 / 10..].iter().find(|&&norm| norm > 1e-140);
        // Norms spread the less, the more samples there are.
        let reach = 1.2 + 3.0 / libm::sqrt(centre.len() as f64);
        let scale = usual.map_or(1.0, |norm| RADIUS / (reach * norm));
        Self { scale, slack: libm::sqrt(centre.len() as f64) + 1.0, centre }
    }

    /// Writes a row's codes, and returns half of their squared norm, rounded down.
    #[inline(always)]
    pub fn encode<T: Sample>(&self, row: &[T], codes: &mut [i16]) -> i32 {
        let (scale, mut squares) = (self.scale.min(RADIUS / norm(row, &self.centre)), 0);
        for ((code, value), centre) in codes.iter_mut().zip(row).zip(&self.centre) {
            *code = i16::nearest((value.widen() - centre) * scale);
            squares += i32::from(*code) * i32::from(*code);
        }
        squares / 2
    }

    /// The most that half the squared distance of two rows' codes can be, given the true square.
    #[inline(always)]
    pub fn reach(&self, squared_distance: f64) -> i32 {
        let codes = libm::sqrt(squared_distance) * self.scale + self.slack;
        (codes * codes / 2.0 + 1.0).min(FAR.into()) as i32
    }
}

#[inline(always)]
fn norm<T: Sample>(row: &[T], centre: &[f64]) -> f64 {
    libm::sqrt(super::float_distance(row, centre))
}
