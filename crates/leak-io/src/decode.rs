//! Turns strided bytes into samples, for every binary format.

use std::ops::Range;
use std::sync::{Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use half::f16;
use leak_core::source::{Batch, Block};
use leak_core::{Sample, parallel, simd};

use crate::{ByteOrder, Number};

/// Some rows and columns of a matrix, as they are stored.
pub struct Tile {
    pub bytes: Bytes,
    /// Where the first value lies.
    pub start: usize,
    /// The bytes from one row to the next, and from one column to the next.
    pub strides: [usize; 2],
}

/// Rows and columns.
pub type Part = [Range<usize>; 2];

/// A matrix that is fetched a tile at a time, on several threads.
pub trait Tiled: Sync {
    fn encoding(&self) -> (Number, ByteOrder);

    /// The rows and columns of the tiles that suit a read of this many columns.
    fn tile_shape(&self, columns: usize) -> [usize; 2];

    /// Where a part of a tile costs no more than its share, the rows to take of it at a time.
    fn rows_at_a_time(&self) -> usize {
        usize::MAX
    }

    fn tile(&self, part: Part) -> Result<Tile, String>;
}

pub fn decode(matrix: &dyn Tiled, part: Part) -> Result<Batch<'static>, String> {
    let (number, order) = matrix.encoding();
    macro_rules! read_as {
        ($stored:ty, $convert:expr) => {
            match order {
                ByteOrder::Little => {
                    gather(matrix, part, |b| $convert(<$stored>::from_le_bytes(b)))
                }
                ByteOrder::Big => gather(matrix, part, |b| $convert(<$stored>::from_be_bytes(b))),
            }
        };
    }
    match number {
        Number::Unsigned(1) => gather(matrix, part, u8::from_ne_bytes),
        Number::Unsigned(2) => read_as!(u16, u16::from),
        Number::Unsigned(4) => read_as!(u32, f64::from),
        Number::Unsigned(_) => read_as!(u64, |value| value as f64),
        Number::Signed(1) => gather(matrix, part, i8::from_ne_bytes),
        Number::Signed(2) => read_as!(i16, i16::from),
        Number::Signed(4) => read_as!(i32, f64::from),
        Number::Signed(_) => read_as!(i64, |value| value as f64),
        Number::Float(2) => read_as!(f16, f16::to_f32_const),
        Number::Float(4) => read_as!(f32, f32::from),
        Number::Float(_) => read_as!(f64, f64::from),
    }
}

/// What the readers guard stays sound if a holder panics.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// `range`, cut at the multiples of `step`.
fn cut(range: &Range<usize>, step: usize) -> impl Iterator<Item = Range<usize>> + use<> {
    let Range { start, end } = *range;
    let cells = start / step..end.div_ceil(step);
    cells.map(move |cell| start.max(cell * step)..end.min((cell + 1).saturating_mul(step)))
}

fn gather<const N: usize, T: Sample>(
    matrix: &dyn Tiled,
    [rows, columns]: Part,
    convert: impl Fn([u8; N]) -> T + Sync,
) -> Result<Batch<'static>, String> {
    let width = columns.len();
    let [tile_rows, tile_columns] = matrix.tile_shape(width);
    let mut values = leak_core::storage::zeros(T::default(), rows.len() * width);
    let mut rest = &mut values[..];
    // Tiles side by side share their rows of the result, and lock them only to copy.
    let bands: Vec<_> = cut(&rows, tile_rows)
        .flat_map(|rows| cut(&rows, matrix.rows_at_a_time()))
        .filter_map(|rows| Some((Mutex::new(rest.split_off_mut(..rows.len() * width)?), rows)))
        .collect();
    let tiles = bands.iter().flat_map(|band| cut(&columns, tile_columns).map(move |c| (band, c)));
    parallel::try_map(rows.len() * width, tiles, |((band, rows), run)| {
        let tile = matrix.tile([rows.clone(), run.clone()])?;
        let mut band = lock(band);
        let out = &mut band[run.start - columns.start..];
        simd::vectorized(
            #[inline(always)]
            || copy(&tile, [rows.len(), run.len()], out, width, &convert),
        );
        Ok::<_, String>(())
    })?;
    Ok(Block::Decoded(values, width).into())
}

/// Writes a tile to `out`, whose rows are `pitch` values apart.
#[inline(always)]
fn copy<const N: usize, T: Sample>(
    tile: &Tile,
    [rows, columns]: [usize; 2],
    out: &mut [T],
    pitch: usize,
    convert: &impl Fn([u8; N]) -> T,
) {
    let (bytes, [down, across]) = (&tile.bytes[tile.start..], tile.strides);
    if pitch == 1 {
        return copy_run(bytes, down, out, convert);
    }
    if pitch == columns && down == columns * across {
        return copy_run(bytes, across, out, convert);
    }
    // A column-major tile goes in squares, and then only its edges are left.
    let [low, wide] = [rows, columns].map(|len| if down == N { len - len % SIDE } else { 0 });
    let mut squares = [[T::default(); SIDE * SIDE]; 2];
    for column in (0..wide).step_by(SIDE) {
        for row in (0..low).step_by(SIDE) {
            for (index, run) in squares[0].chunks_exact_mut(SIDE).enumerate() {
                copy_run(
                    &bytes[(column + index) * across + row * N..][..SIDE * N],
                    N,
                    run,
                    convert,
                );
            }
            transpose(&mut squares);
            for (index, run) in squares[0].chunks_exact(SIDE).enumerate() {
                out[(row + index) * pitch + column..][..SIDE].copy_from_slice(run);
            }
        }
    }
    for (row, out) in out.chunks_mut(pitch).enumerate() {
        let done = if row < low { wide } else { 0 };
        if done < columns {
            copy_run(
                &bytes[row * down + done * across..],
                across,
                &mut out[done..columns],
                convert,
            );
        }
    }
}

const SIDE: usize = 16;

/// Transposes the first square. Interleaving the halves, which vectorises, rotates each value's
/// index by a bit, and four bits exchange its row and its column.
#[inline(always)]
fn transpose<T: Copy>([square, spare]: &mut [[T; SIDE * SIDE]; 2]) {
    #[inline(always)]
    fn interleave<T: Copy>(from: &[T; SIDE * SIDE], to: &mut [T; SIDE * SIDE]) {
        let (first, second) = from.split_at(SIDE * SIDE / 2);
        for ((pair, &first), &second) in to.as_chunks_mut().0.iter_mut().zip(first).zip(second) {
            *pair = [first, second];
        }
    }
    for _ in 0..SIDE.ilog2() / 2 {
        interleave(square, spare);
        interleave(spare, square);
    }
}

#[inline(always)]
fn copy_run<const N: usize, T>(
    bytes: &[u8],
    stride: usize,
    out: &mut [T],
    convert: &impl Fn([u8; N]) -> T,
) {
    if stride == N {
        for (out, &value) in out.iter_mut().zip(bytes.as_chunks().0) {
            *out = convert(value);
        }
    } else {
        for (index, out) in out.iter_mut().enumerate() {
            *out = convert(bytes[index * stride..][..N].as_chunks().0[0]);
        }
    }
}
