//! Cuts the rows into blocks that each fill a small region, and that the cache holds.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::Sample;
use leak_core::simd::{aligned, vectorized};

use super::Rows;
use super::coarse::{Coder, FAR};

/// The rows whose codes lie side by side.
pub const PANEL: usize = 32;

/// The norm and the gate of a place without a row, which nothing passes.
const NOBODY: i32 = FAR + FAR / 20;

/// Some rows' codes.
pub struct Codes {
    pub rows: Vec<u32>,
    /// Half of each row's squared norm.
    pub norms: Vec<i32>,
    /// The words of a row; each holds two codes.
    pub words: usize,
    panels: Vec<i32>,
    /// The least and the greatest code of each sample.
    bounds: [Vec<i16>; 2],
}

/// Those rows' neighbours so far.
pub struct Found {
    /// Each row's norm less the reach of its last neighbour.
    pub gates: Vec<i32>,
    pub nearest: Vec<u32>,
    pub distances: Vec<f64>,
}

impl Codes {
    pub fn new<T: Sample>(row: Rows<'_, T>, rows: Vec<u32>, coder: &Coder) -> Self {
        let (words, places) = (row.at(0).len().div_ceil(2), rows.len().next_multiple_of(PANEL));
        let (mut norms, mut panels) = (vec![NOBODY; places], Vec::new());
        let (mut codes, mut bounds) =
            (vec![0; 2 * words], [i16::MAX, i16::MIN].map(|bound| vec![bound; 2 * words]));
        let packed = aligned(&mut panels, places * words);
        vectorized(
            #[inline(always)]
            || {
                for (place, &index) in rows.iter().enumerate() {
                    norms[place] = coder.encode(row.at(index as usize), &mut codes);
                    let [lows, highs] = &mut bounds;
                    for ((low, high), &code) in lows.iter_mut().zip(highs).zip(&codes) {
                        (*low, *high) = (code.min(*low), code.max(*high));
                    }
                    let panel = packed[place / PANEL * PANEL * words..].as_chunks_mut::<PANEL>().0;
                    for (lanes, &[low, high]) in panel.iter_mut().zip(codes.as_chunks().0) {
                        lanes[place % PANEL] = i32::from(low as u16) | i32::from(high) << 16;
                    }
                }
            },
        );
        Self { rows, norms, words, panels, bounds }
    }

    /// Each word of the rows in the panel that holds `place`.
    #[inline(always)]
    pub fn panel(&self, place: usize) -> &[[i32; PANEL]] {
        let start = self.panels.as_ptr().align_offset(64).min(64);
        &self.panels[start..].as_chunks().0[place / PANEL * self.words..][..self.words]
    }

    /// Half the squared distance between the two blocks' regions.
    pub fn gap(&self, other: &Self) -> i64 {
        let ([lows, highs], [other_lows, other_highs]) = (&self.bounds, &other.bounds);
        let beyond = |lows: &[i16], highs: &[i16]| -> i64 {
            let gaps = lows.iter().zip(highs).map(|(&low, &high)| i64::from(low) - i64::from(high));
            gaps.map(|gap| gap.max(0).pow(2)).sum()
        };
        (beyond(lows, other_highs) + beyond(other_lows, highs)) / 2
    }
}

impl Found {
    pub fn new(codes: &Codes, count: usize) -> Self {
        let gate = |&norm: &i32| if norm == NOBODY { NOBODY } else { norm - FAR };
        let len = codes.rows.len() * count;
        let gates = codes.norms.iter().map(gate).collect();
        Self { gates, nearest: vec![0; len], distances: vec![f64::INFINITY; len] }
    }

    /// The greatest reach of any row.
    pub fn reach(&self, codes: &Codes) -> i64 {
        codes
            .norms
            .iter()
            .zip(&self.gates)
            .fold(0, |most, (norm, gate)| most.max(norm - gate))
            .into()
    }
}

/// The rows of each block. Blocks whose numbers share their leading bits lie near each other.
pub fn partition<T: Sample>(row: Rows<'_, T>, rows: usize) -> Vec<Vec<u32>> {
    let size = ((1 << 17) / row.at(0).len()).clamp(2 * PANEL, 512).next_multiple_of(PANEL);
    let mut keyed: Vec<(f32, u32)> = (0..rows as u32).map(|index| (0.0, index)).collect();
    split(row, &mut keyed, size);
    let block = |keyed: &[(f32, u32)]| {
        let mut rows: Vec<u32> = keyed.iter().map(|&(_, index)| index).collect();
        // Rows that came ever nearer would each displace a neighbour.
        rows.sort_unstable_by_key(|index| index.wrapping_mul(0x9e37_79b9));
        rows
    };
    keyed.chunks(size).map(block).collect()
}

/// Halves the rows along the sample that spreads most among a few of them, again and again.
fn split<T: Sample>(row: Rows<'_, T>, keyed: &mut [(f32, u32)], size: usize) {
    if keyed.len() <= size {
        return;
    }
    let probe = |index: usize| row.at(keyed[index * (keyed.len() / 16)].1 as usize);
    let mut spreads = vec![0.0; probe(0).len()];
    for index in 0..8 {
        for ((spread, a), b) in spreads.iter_mut().zip(probe(index)).zip(probe(index + 8)) {
            *spread += (a.widen() - b.widen()).abs();
        }
    }
    let widest = (0..spreads.len()).max_by(|&a, &b| spreads[a].total_cmp(&spreads[b])).unwrap_or(0);
    keyed.iter_mut().for_each(|(key, index)| *key = row.at(*index as usize)[widest].widen() as f32);
    let middle = keyed.len().div_ceil(size).next_power_of_two() / 2 * size;
    keyed.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
    let (low, high) = keyed.split_at_mut(middle);
    [low, high].into_iter().for_each(|half| split(row, half, size));
}
