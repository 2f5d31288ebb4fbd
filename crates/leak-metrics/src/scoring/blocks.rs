//! Feeds a model with traces side by side.

use fearless_simd::{Simd, dispatch, f64x8, prelude::*};
use leak_core::simd;
use leak_core::storage::prefix;
use leak_core::{Error, Float, Result, Sample, Traces};

use super::{LANES, Lanes, Model};

/// The length of the scratch space for evaluating a model on blocks of traces.
/// One trace at a time needs only `classes` + `samples`.
pub const fn scratch_len(classes: usize, samples: usize) -> usize {
    (LANES + 1) * (classes + samples) + LANES
}

/// Scratch space, cut into its parts.
pub(crate) struct Workspace<'a, F> {
    pub block: &'a mut [Lanes<F>],
    pub out: &'a mut [Lanes<F>],
    pub spare: &'a mut [F],
}

impl<'a, F: Float> Workspace<'a, F> {
    pub fn new(model: &(impl Model<F> + ?Sized), scratch: &'a mut [F]) -> Result<Self> {
        let (classes, samples) = (model.classes(), model.samples());
        let scratch = prefix(scratch, scratch_len(classes, samples))?;
        // Vectors that straddle cache lines take twice as long.
        let padding = scratch.as_ptr().align_offset(64).min(LANES);
        let (lanes, spare) = scratch[padding..].split_at_mut(LANES * (classes + samples));
        let (block, out) = lanes.as_chunks_mut().0.split_at_mut(samples);
        Ok(Self { block, out, spare })
    }
}

/// Lays the first [`LANES`] of `traces` side by side; if there are fewer, the last is repeated.
#[inline]
pub fn load_block<T: Sample, F: Float>(
    traces: Traces<'_, T>,
    block: &mut [Lanes<F>],
) -> Result<()> {
    Error::check_shape("samples", block.len(), traces.samples())?;
    let last = traces.len().checked_sub(1).ok_or(Error::NoTraces)?;
    dispatch!(simd::level(), simd => transpose(simd, traces, last, block));
    Ok(())
}

#[inline(always)]
fn transpose<S: Simd, T: Sample, F: Float>(
    simd: S,
    traces: Traces<'_, T>,
    last: usize,
    block: &mut [Lanes<F>],
) {
    const SIDE: usize = LANES / 2;
    let samples = block.len();
    for half in 0..2 {
        let mut rows = [traces.row(0); SIDE];
        for (lane, row) in rows.iter_mut().enumerate() {
            *row = &traces.row((half * SIDE + lane).min(last))[..samples];
        }
        if samples < SIDE {
            for (j, lanes) in block.iter_mut().enumerate() {
                lanes.as_chunks_mut().0[half] = simd::map(rows, |row| F::nearest(row[j].widen()));
            }
            continue;
        }
        // The last square overlaps the one before.
        for first in (0..samples).step_by(SIDE).map(|first| first.min(samples - SIDE)) {
            let mut square = [f64x8::splat(simd, 0.0); SIDE];
            for (vector, row) in square.iter_mut().zip(rows) {
                let mut values = [0.0; SIDE];
                values.iter_mut().zip(&row[first..][..SIDE]).for_each(|(out, x)| *out = x.widen());
                *vector = f64x8::from_slice(simd, &values);
            }
            for _ in 0..SIDE.ilog2() {
                let before = square;
                for i in 0..SIDE / 2 {
                    (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + SIDE / 2]);
                }
            }
            for (lanes, vector) in block[first..][..SIDE].iter_mut().zip(square) {
                lanes[half * SIDE..]
                    .iter_mut()
                    .zip(vector.as_slice())
                    .for_each(|(out, &x)| *out = F::nearest(x));
            }
        }
    }
}

/// Hands `visit` each trace's row and its log-likelihoods, raised to their floors.
/// The row in `visit`'s errors is set to that one.
#[cfg(feature = "alloc")]
pub(crate) fn for_each_trace<T: Sample, F: Float>(
    model: &(impl Model<F> + ?Sized),
    traces: Traces<'_, T>,
    mut visit: impl FnMut(usize, &[F]) -> Result<()>,
) -> Result<()> {
    let mut scratch = alloc::vec![F::zero(); scratch_len(model.classes(), model.samples())];
    let Workspace { block, out, spare } = Workspace::new(model, &mut scratch)?;
    let floors = model.log_floors().unwrap_or_default();
    for rows in leak_core::parallel::blocks(traces.len(), LANES) {
        load_block(traces.rows(rows.clone()), block)?;
        model
            .log_likelihoods_block(block, out, spare)
            .map_err(|error| error.relocate(|lane| rows.start + lane, |column| column))?;
        for (lanes, &floor) in out.iter_mut().zip(floors) {
            *lanes = lanes.map(|value| if value < floor { floor } else { value });
        }
        for (lane, row) in rows.enumerate() {
            spare.iter_mut().zip(&*out).for_each(|(value, lanes)| *value = lanes[lane]);
            visit(row, &spare[..out.len()])
                .map_err(|error| error.relocate(|_| row, |column| column))?;
        }
    }
    Ok(())
}
