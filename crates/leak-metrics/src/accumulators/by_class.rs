//! Visits a batch class by class, so that the cells being written stay in the cache.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::{Label, Sample, Traces, parallel};

/// The rows of a batch of at most 2³² traces, grouped by class and otherwise in order.
pub struct ByClass {
    rows: Vec<u32>,
    ends: Vec<u32>,
}

impl ByClass {
    pub fn new(labels: &[Label], classes: usize) -> Self {
        let mut ends = vec![0; classes];
        labels.iter().for_each(|&label| ends[usize::from(label)] += 1);
        ends.iter_mut().fold(0, |start, end| start + core::mem::replace(end, start));
        let mut rows = vec![0; labels.len()];
        for (row, &label) in (0..).zip(labels) {
            let next = &mut ends[usize::from(label)];
            rows[*next as usize] = row;
            *next += 1;
        }
        Self { rows, ends }
    }

    /// The rows of each class.
    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        self.ends.iter().scan(0, |start, &end| {
            Some(&self.rows[core::mem::replace(start, end) as usize..end as usize])
        })
    }
}

/// Some columns of one class's traces, and the cells that they add to.
pub struct Tile<'a, T, E> {
    pub traces: Traces<'a, T>,
    pub first_column: usize,
    pub rows: &'a [u32],
    pub cells: &'a mut [E],
}

/// Runs `kernel` on every tile, and tells `count` how many traces each class has gained.
///
/// `cells` are by class and then by sample. Threads write to different cells, so no sum depends
/// on their number.
pub fn for_each_tile<T: Sample, E: Send>(
    traces: Traces<'_, T>,
    labels: &[Label],
    classes: usize,
    cells: &mut [E],
    kernel: impl Fn(Tile<'_, T, E>) + Sync,
    mut count: impl FnMut(usize, usize),
) {
    const COLUMNS: usize = 1024;
    let (per_class, samples) = (cells.len() / classes, traces.samples());
    // Short rows share cache lines, so they go in blocks that the cache holds.
    let row_bytes = samples * size_of::<T>();
    let step = if row_bytes >= 128 { 1 << 20 } else { ((1 << 22) / row_bytes).max(16 * classes) };
    for block in parallel::blocks(traces.len(), step) {
        let (traces, groups) = (traces.rows(block.clone()), ByClass::new(&labels[block], classes));
        let present = cells
            .chunks_exact_mut(per_class)
            .zip(groups.iter())
            .filter(|(_, rows)| !rows.is_empty());
        let tiles = present.flat_map(|(cells, rows)| {
            let cells = cells.chunks_mut((per_class * COLUMNS / samples).max(1));
            cells.zip(parallel::blocks(samples, COLUMNS)).map(move |(cells, columns)| Tile {
                first_column: columns.start,
                traces: traces.columns(columns),
                rows,
                cells,
            })
        });
        parallel::for_each(traces.len() * samples / 4, tiles, &kernel);
        groups.iter().enumerate().for_each(|(class, rows)| count(class, rows.len()));
    }
}
