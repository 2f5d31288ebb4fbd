//! The lower triangle of Σ x·xᵀ over a batch, as a blocked matrix product.

use alloc::vec;
use alloc::vec::Vec;
use core::convert::Infallible;
use core::ops::Range;

use fearless_simd::{Simd, dispatch, prelude::*};
use leak_core::simd::aligned;
use leak_core::{Label, Sample, Sum, Traces, parallel, simd};

use super::by_class::ByClass;

/// The traces packed at a time.
const ROWS: usize = 128;
/// The greatest magnitude of which [`ROWS`] products fit an `i32`: 12-bit codes qualify.
const SMALL: u32 = 4095;
/// The block of sums held in registers: this many rows…
const TALL: usize = 4;
/// …by this many vectors.
const WIDE: usize = 3;

/// Adds the products of `traces` about `origin` to one matrix or, given `labels`, to each class's.
pub fn add_products<T: Sample>(
    traces: Traces<'_, T>,
    labels: Option<&[Label]>,
    origin: &[T::Sum],
    products: &mut [T::Sum],
) {
    let size = traces.samples();
    let Some(labels) = labels else {
        return add_rows(traces.len(), &|row| traces.row(row), origin, products);
    };
    for block in parallel::blocks(traces.len(), 1 << 20) {
        let groups = ByClass::new(&labels[block.clone()], products.len() / (size * size));
        let classes = products.chunks_exact_mut(size * size).zip(groups.iter());
        parallel::for_each(block.len() * size, classes, |(products, rows)| {
            add_rows(
                rows.len(),
                &|index| traces.row(block.start + rows[index] as usize),
                origin,
                products,
            );
        });
    }
}

type Rows<'a, 'b, T> = &'b (dyn Fn(usize) -> &'a [T] + Sync);

fn add_rows<T: Sample>(
    count: usize,
    row: Rows<'_, '_, T>,
    origin: &[T::Sum],
    products: &mut [T::Sum],
) {
    let size = origin.len();
    // Few enough rows that sums of integers stay exact in `f64`.
    let step = (32 * size).max(1 << 13);
    let multiply =
        |rows: Range<usize>| dispatch!(simd::level(), simd => multiply(simd, rows, row, origin));
    let Ok(()) = parallel::in_order(count, step, multiply, |(sums, stride)| {
        for (i, (products, sums)) in
            products.chunks_exact_mut(size).zip(sums.chunks(stride)).enumerate()
        {
            products[..=i]
                .iter_mut()
                .zip(sums)
                .for_each(|(product, &sum)| *product += T::Sum::from_f64(sum));
        }
        Ok::<(), Infallible>(())
    });
}

/// The sums of products over `rows`, and the padded length of their matrix's rows.
#[inline(always)]
fn multiply<S: Simd, T: Sample>(
    simd: S,
    rows: Range<usize>,
    row: Rows<'_, '_, T>,
    origin: &[T::Sum],
) -> (Vec<f64>, usize) {
    let size = origin.len();
    let stride = size
        .next_multiple_of(if T::Sum::EXACT { S::i32s::LEN } else { S::f64s::LEN })
        .next_multiple_of(TALL);
    let mut sums = vec![0.0; size.next_multiple_of(TALL) * stride];
    let (mut pairs, mut floats) = (Vec::new(), Vec::new());
    for first in rows.clone().step_by(ROWS) {
        let rows = first..rows.end.min(first + ROWS);
        if T::Sum::EXACT {
            let packed = aligned(&mut pairs, rows.len().div_ceil(2) * stride);
            if pack_pairs(packed, stride, rows.clone(), row) {
                add_block::<S, i32>(simd, packed, stride, size, &mut sums);
                continue;
            }
        }
        let packed = aligned(&mut floats, rows.len() * stride);
        for (packed, index) in packed.chunks_exact_mut(stride).zip(rows) {
            for ((packed, value), origin) in packed.iter_mut().zip(row(index)).zip(origin) {
                *packed = value.widen() - origin.to_f64();
            }
        }
        add_block::<S, f64>(simd, packed, stride, size, &mut sums);
    }
    (sums, stride)
}

/// Packs two traces into each row of words, and says whether all codes were small enough.
#[inline(always)]
fn pack_pairs<T: Sample>(
    packed: &mut [i32],
    stride: usize,
    rows: Range<usize>,
    row: Rows<'_, '_, T>,
) -> bool {
    let mut magnitudes = 0;
    for (packed, index) in packed.chunks_exact_mut(stride).zip(rows.clone().step_by(2)) {
        let (second, keep) = if index + 1 < rows.end { (index + 1, -1) } else { (index, 0) };
        for ((word, low), high) in packed.iter_mut().zip(row(index)).zip(row(second)) {
            magnitudes |= low.code().unsigned_abs() | high.code().unsigned_abs();
            *word = (low.code() & 0xffff) | (high.code() << 16 & keep);
        }
    }
    magnitudes <= SMALL
}

/// What packed traces are made of: a float, or two 16-bit codes in an `i32`.
trait Word: Copy + Default + Into<f64> {
    type Vector<S: Simd>: SimdBase<S, Element = Self>;

    fn add_product<S: Simd>(
        sum: Self::Vector<S>,
        a: Self::Vector<S>,
        b: Self::Vector<S>,
    ) -> Self::Vector<S>;
}

impl Word for f64 {
    type Vector<S: Simd> = S::f64s;

    #[inline(always)]
    fn add_product<S: Simd>(sum: S::f64s, a: S::f64s, b: S::f64s) -> S::f64s {
        a.mul_add(b, sum)
    }
}

impl Word for i32 {
    type Vector<S: Simd> = S::i32s;

    #[inline(always)]
    fn add_product<S: Simd>(sum: S::i32s, a: S::i32s, b: S::i32s) -> S::i32s {
        sum + a.bitcast::<S::i16s>().pairwise_dot_product(b.bitcast::<S::i16s>())
    }
}

#[inline(always)]
fn add_block<S: Simd, W: Word>(
    simd: S,
    packed: &[W],
    stride: usize,
    size: usize,
    sums: &mut [f64],
) {
    let lanes = W::Vector::<S>::LEN;
    for column in (0..size).step_by(WIDE * lanes) {
        match (size - column).div_ceil(lanes) {
            1 => add_columns::<S, W, 1>(simd, packed, stride, column..size, sums),
            2 => add_columns::<S, W, 2>(simd, packed, stride, column..size, sums),
            _ => add_columns::<S, W, WIDE>(simd, packed, stride, column..size, sums),
        }
    }
}

/// Adds to these `rows` of the sums, in `VECTORS` of columns from the diagonal on.
#[inline(always)]
fn add_columns<S: Simd, W: Word, const VECTORS: usize>(
    simd: S,
    packed: &[W],
    stride: usize,
    rows: Range<usize>,
    sums: &mut [f64],
) {
    let (lanes, column, size) = (W::Vector::<S>::LEN, rows.start, rows.end);
    for top in (column - column % TALL..size).step_by(TALL) {
        let mut block = [[W::Vector::<S>::splat(simd, W::default()); VECTORS]; TALL];
        for trace in packed.chunks_exact(stride) {
            let (down, across) = (&trace[top..][..TALL], &trace[column..][..VECTORS * lanes]);
            for v in 0..VECTORS {
                let b = W::Vector::<S>::from_slice(simd, &across[v * lanes..][..lanes]);
                for i in 0..TALL {
                    block[i][v] =
                        W::add_product::<S>(block[i][v], W::Vector::<S>::splat(simd, down[i]), b);
                }
            }
        }
        for i in 0..TALL {
            let sums = &mut sums[(top + i) * stride + column..][..VECTORS * lanes];
            for (sums, vector) in sums.chunks_exact_mut(lanes).zip(block[i]) {
                sums.iter_mut().zip(vector.as_slice()).for_each(|(sum, &word)| *sum += word.into());
            }
        }
    }
}
