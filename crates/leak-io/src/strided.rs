//! A matrix whose values lie at even steps in a run of bytes.

use std::ops::Range;

use bytemuck::Pod;
use bytes::Bytes;
use leak_core::source::{Batch, Block};
use leak_core::{Sample, Traces};

use crate::decode::{Part, Tile, Tiled, decode};
use crate::item::{Reader, Values, rows_and_columns};
use crate::{ByteOrder, Number};

/// Where the values lie, and how each is written.
#[derive(Clone)]
pub struct Layout {
    pub shape: Vec<u64>,
    pub number: Number,
    pub order: ByteOrder,
    /// Where the first value lies.
    pub start: usize,
    /// The bytes from one row to the next, and from one column to the next.
    pub strides: [usize; 2],
}

impl Layout {
    /// Row after row, without gaps.
    pub fn new(shape: &[u64], number: Number, order: ByteOrder, start: usize) -> Self {
        let strides = [rows_and_columns(shape)[1].saturating_mul(number.size()), number.size()];
        Self { shape: shape.to_vec(), number, order, start, strides }
    }

    /// Column after column, without gaps.
    pub fn column_major(self) -> Self {
        let size = self.number.size();
        match rows_and_columns(&self.shape) {
            [rows, columns] if rows > 1 && columns > 1 => {
                Self { strides: [size, rows.saturating_mul(size)], ..self }
            }
            _ => self,
        }
    }

    /// A row in each record of `size` bytes.
    pub fn in_records(self, size: usize) -> Self {
        Self { strides: [size, self.strides[1]], ..self }
    }

    /// The bytes from the first value to the end of the last.
    pub fn span(&self) -> usize {
        let lens = rows_and_columns(&self.shape);
        if lens.contains(&0) {
            return 0;
        }
        let steps = [0, 1].map(|axis| (lens[axis] - 1).saturating_mul(self.strides[axis]));
        steps.into_iter().fold(self.number.size(), usize::saturating_add)
    }

    /// Refuses a layout that reaches past `len` bytes.
    pub fn check(&self, len: usize) -> Result<(), String> {
        self.number.checked()?;
        let (needed, there) = (self.span(), len.saturating_sub(self.start));
        if needed > there {
            return Err(format!(
                "the file is truncated: shape {:?} needs {needed} bytes after the header, and there are {there}",
                self.shape
            ));
        }
        Ok(())
    }

    /// The values that `bytes` holds in this layout.
    pub fn over(self, bytes: &Bytes) -> Result<Values, String> {
        let (shape, number) = (self.shape.clone(), self.number);
        Ok(Values::new(&shape, number, Strided::new(bytes.clone(), self)?))
    }
}

#[derive(Clone)]
pub struct Strided {
    bytes: Bytes,
    layout: Layout,
}

impl Strided {
    pub fn new(bytes: Bytes, layout: Layout) -> Result<Self, String> {
        layout.check(bytes.len())?;
        Ok(Self { bytes, layout })
    }

    fn lend(&self, part: Part) -> Option<Batch<'_>> {
        match self.layout.number {
            Number::Unsigned(1) => self.lend_as::<u8>(part),
            Number::Unsigned(2) => self.lend_as::<u16>(part),
            Number::Signed(1) => self.lend_as::<i8>(part),
            Number::Signed(2) => self.lend_as::<i16>(part),
            Number::Float(4) => self.lend_as::<f32>(part),
            Number::Float(8) => self.lend_as::<f64>(part),
            _ => None,
        }
    }

    /// Views whole records as rows, of which the values are some columns.
    fn lend_as<T: Sample + Pod>(&self, [rows, columns]: Part) -> Option<Batch<'_>> {
        let Layout { order, start, strides: [down, across], ref shape, .. } = self.layout;
        let size = size_of::<T>();
        if across != size || down % size != 0 || (size > 1 && order != ByteOrder::NATIVE) {
            return None;
        }
        let len = rows_and_columns(shape)[0].checked_mul(down)?;
        // The last record may end with its values, so the gap is taken from before them.
        let skipped = start.checked_add(len)?.saturating_sub(self.bytes.len()).div_ceil(size);
        let records = self.bytes.get(start.checked_sub(skipped * size)?..)?.get(..len)?;
        let all = Traces::<T>::new(bytemuck::try_cast_slice(records).ok()?, down / size).ok()?;
        let columns = skipped + columns.start..skipped + columns.end;
        Some(Block::Lent(all.rows(rows).columns(columns)).into())
    }
}

impl Tiled for Strided {
    fn encoding(&self) -> (Number, ByteOrder) {
        (self.layout.number, self.layout.order)
    }

    fn tile_shape(&self, columns: usize) -> [usize; 2] {
        let [down, across] = self.layout.strides;
        let fewest_rows = if down < across { 128 } else { 1 };
        [((1 << 18) / columns).max(fewest_rows), usize::MAX]
    }

    fn tile(&self, [rows, columns]: Part) -> Result<Tile, String> {
        let Layout { start, strides, .. } = self.layout;
        let start = start + rows.start * strides[0] + columns.start * strides[1];
        Ok(Tile { bytes: self.bytes.clone(), start, strides })
    }
}

impl Reader for Strided {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        let part = [rows, columns];
        self.lend(part.clone()).map_or_else(|| decode(self, part), Ok)
    }

    fn lends(&self) -> bool {
        self.lend([0..1, 0..1]).is_some()
    }
}
