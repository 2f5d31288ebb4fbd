//! The fast ways to fill histograms from a batch that has been checked.

use alloc::vec;

use core::convert::Infallible;
use core::ops::Range;

use leak_core::simd::{map, prefetch};
use leak_core::storage::Shape;
use leak_core::{Label, Sample, Traces, parallel};

use super::Binning;
use super::by_class::{Tile, for_each_tile};
use crate::Cell;

/// Counts the batch.
pub fn count<C: Cell, T: Sample, B: Binning>(
    traces: Traces<'_, T>,
    labels: &[Label],
    binning: B,
    shape: Shape,
    cells: &mut [C],
    totals: &mut [C],
) {
    // The caller has checked that every count fits.
    let as_cell = |count: usize| C::from_count(count as u64).unwrap_or(C::ZERO);
    if shape.samples < 8 && cells.len() <= 1 << 19 && traces.len() >= 8 * cells.len() {
        let count_part = |rows: Range<usize>| {
            // Each thread has tables of its own.
            let mut counts = vec![0u32; shape.cells()];
            count_in_order(traces.rows(rows.clone()), &labels[rows], binning, shape, &mut counts);
            counts
        };
        let Ok(()) = parallel::in_order(
            traces.len(),
            (16 * cells.len()).max(1 << 18),
            count_part,
            |counts| {
                cells
                    .iter_mut()
                    .zip(&counts)
                    .for_each(|(cell, &count)| *cell += as_cell(count as usize));
                for (total, class) in
                    totals.iter_mut().zip(counts.chunks(shape.samples * shape.bins))
                {
                    *total += as_cell(class[..shape.bins].iter().sum::<u32>() as usize);
                }
                Ok::<(), Infallible>(())
            },
        );
    } else if shape.samples >= 4 && traces.len() >= 4 * shape.classes {
        let kernel = |tile: Tile<'_, T, C>| count_tile(tile, binning, shape.bins);
        for_each_tile(traces, labels, shape.classes, cells, kernel, |class, count| {
            totals[class] += as_cell(count)
        });
    } else {
        count_in_order(traces, labels, binning, shape, cells);
        labels.iter().for_each(|&label| totals[usize::from(label)] += C::ONE);
    }
}

fn count_in_order<C: Cell, T: Sample, B: Binning>(
    traces: Traces<'_, T>,
    labels: &[Label],
    binning: B,
    shape: Shape,
    counts: &mut [C],
) {
    let (bins, per_class) = (shape.bins, shape.samples * shape.bins);
    if let (Some(values), 1) = (traces.as_slice(), shape.samples) {
        for (values, &label) in values.chunks_exact(B::ARITY).zip(labels) {
            counts[usize::from(label) * bins + binning.bin(values)] += C::ONE;
        }
    } else {
        for (trace, &label) in traces.iter().zip(labels) {
            for (table, values) in trace.chunks_exact(B::ARITY).enumerate() {
                counts[usize::from(label) * per_class + table * bins + binning.bin(values)] +=
                    C::ONE;
            }
        }
    }
}

fn count_tile<C: Cell, T: Sample, B: Binning>(tile: Tile<'_, T, C>, binning: B, bins: usize) {
    const GROUP: usize = 8;
    const ROWS: usize = 512;
    let Tile { traces, rows, cells, .. } = tile;
    // As many tables at a time as the first-level cache holds.
    let tables = ((1 << 15) / (bins * size_of::<C>())).clamp(16, 256);
    for (index, chunk) in rows.chunks(ROWS).enumerate() {
        let mut upcoming = rows.iter().skip((index + 1) * ROWS).take(ROWS);
        for (strip, cells) in cells.chunks_mut(tables * bins).enumerate() {
            let width = cells.len() / bins * B::ARITY;
            let part = |row: u32| &traces.row(row as usize)[strip * tables * B::ARITY..][..width];
            let (groups, rest) = chunk.as_chunks::<GROUP>();
            for group in groups {
                upcoming.by_ref().take(2).for_each(|&row| prefetch(traces.row(row as usize)));
                add(cells, map(*group, part), binning, bins);
            }
            rest.iter().for_each(|&row| add(cells, [part(row)], binning, bins));
        }
    }
}

#[inline(always)]
fn add<C: Cell, T: Sample, B: Binning, const N: usize>(
    cells: &mut [C],
    traces: [&[T]; N],
    binning: B,
    bins: usize,
) {
    let mut rest = cells;
    for index in 0..traces[0].len() / B::ARITY {
        let table;
        (table, rest) = rest.split_at_mut(bins);
        for trace in traces {
            table[binning.bin(&trace[index * B::ARITY..][..B::ARITY])] += C::ONE;
        }
    }
}
