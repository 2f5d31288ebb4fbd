//! NumPy's `.npy`, read where it lies.

use std::io::ErrorKind;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;
use half::f16;
use leak_core::source::{Batch, Block};
use leak_core::{Sample, Traces};
use memmap2::Mmap;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::array::Reader;
use crate::{Entry, Number};

pub const MAGIC: &[u8] = b"\x93NUMPY";

#[derive(Clone)]
pub struct Npy {
    map: Arc<Mmap>,
    data: Range<usize>,
    shape: Vec<u64>,
    number: Number,
    swapped: bool,
    /// The values from one row to the next, and from one column to the next.
    strides: [usize; 2],
}

impl Npy {
    pub fn new(map: Arc<Mmap>) -> Result<Self, String> {
        let mut rest = &map[..];
        let header = NpyHeader::from_reader(&mut rest).map_err(|error| match error.kind() {
            ErrorKind::UnexpectedEof => "the file is truncated inside its header".to_owned(),
            _ => format!("the .npy header is malformed: {error}"),
        })?;
        if header.uses_pickled_array() {
            return Err(
                "the file holds pickled objects, which are never loaded; save an array of numbers"
                    .to_owned(),
            );
        }
        let unsupported = || {
            format!(
                "the values are of type {}, and plain numbers are needed",
                header.dtype().descr()
            )
        };
        let DType::Plain(kind) = header.dtype() else { return Err(unsupported()) };
        let number = match (kind.type_char(), kind.size_field()) {
            (TypeChar::Uint | TypeChar::Bool, size @ (1 | 2 | 4 | 8)) => {
                Number::Unsigned(size as u8)
            }
            (TypeChar::Int, size @ (1 | 2 | 4 | 8)) => Number::Signed(size as u8),
            (TypeChar::Float, size @ (2 | 4 | 8)) => Number::Float(size as u8),
            _ => return Err(unsupported()),
        };
        let (shape, start) = (header.shape().to_vec(), map.len() - rest.len());
        let needed =
            shape.iter().fold(number.size() as u64, |bytes, &len| bytes.saturating_mul(len));
        if needed > rest.len() as u64 {
            return Err(format!(
                "the file is truncated: shape {shape:?} needs {needed} bytes after the header, and there are {}",
                rest.len()
            ));
        }
        let strides = match (&shape[..], header.order()) {
            (&[_, columns], Order::C) => [columns as usize, 1],
            (&[rows, columns], Order::Fortran) if columns > 1 => [1, rows as usize],
            _ => [1, 1],
        };
        let swapped = number.size() > 1 && kind.endianness() != Endianness::of_machine();
        Ok(Self { data: start..start + needed as usize, map, shape, number, swapped, strides })
    }

    pub fn entry(&self) -> Entry {
        Entry { name: String::new(), shape: self.shape.clone(), number: self.number }
    }

    fn columns(&self) -> usize {
        self.shape.get(1).map_or(1, |&columns| columns as usize)
    }

    fn is_row_major(&self) -> bool {
        !self.swapped && self.strides == [self.columns(), 1]
    }

    fn lend_or_decode<T: Sample + Pod>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
    ) -> Batch<'_> {
        let values = bytemuck::try_cast_slice(&self.map[self.data.clone()])
            .ok()
            .filter(|_| self.is_row_major());
        match values.and_then(|values| Traces::<T>::new(values, self.columns()).ok()) {
            Some(traces) => Block::Lent(traces.rows(rows).columns(columns)).into(),
            None => self.decode(rows, columns, |value: T| value),
        }
    }

    fn decode<S: Pod, T: Sample>(
        &self,
        rows: Range<usize>,
        columns: Range<usize>,
        convert: impl Fn(S) -> T,
    ) -> Batch<'static> {
        let (bytes, width) = (&self.map[self.data.clone()], columns.len());
        let mut values = Vec::with_capacity(rows.len() * width);
        for row in rows {
            values.extend(columns.clone().map(|column| {
                let index = row * self.strides[0] + column * self.strides[1];
                let mut value: S = bytemuck::pod_read_unaligned(
                    &bytes[index * size_of::<S>()..][..size_of::<S>()],
                );
                if self.swapped {
                    bytemuck::bytes_of_mut(&mut value).reverse();
                }
                convert(value)
            }));
        }
        Block::Decoded(values, width).into()
    }
}

impl Reader for Npy {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        Ok(match self.number {
            Number::Unsigned(1) => self.lend_or_decode::<u8>(rows, columns),
            Number::Unsigned(2) => self.lend_or_decode::<u16>(rows, columns),
            Number::Unsigned(4) => self.decode(rows, columns, |value: u32| f64::from(value)),
            Number::Unsigned(_) => self.decode(rows, columns, |value: u64| value as f64),
            Number::Signed(1) => self.lend_or_decode::<i8>(rows, columns),
            Number::Signed(2) => self.lend_or_decode::<i16>(rows, columns),
            Number::Signed(4) => self.decode(rows, columns, |value: i32| f64::from(value)),
            Number::Signed(_) => self.decode(rows, columns, |value: i64| value as f64),
            Number::Float(2) => {
                self.decode(rows, columns, |bits: u16| f16::from_bits(bits).to_f32())
            }
            Number::Float(4) => self.lend_or_decode::<f32>(rows, columns),
            Number::Float(_) => self.lend_or_decode::<f64>(rows, columns),
        })
    }

    fn lends(&self) -> bool {
        let is_sample = matches!(
            self.number,
            Number::Unsigned(1 | 2) | Number::Signed(1 | 2) | Number::Float(4 | 8)
        );
        is_sample && self.is_row_major() && self.data.start.is_multiple_of(self.number.size())
    }
}
