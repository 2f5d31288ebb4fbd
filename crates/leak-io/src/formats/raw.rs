//! Bare values, trace after trace.

use std::str::FromStr;

use bytes::Bytes;

use crate::item::Item;
use crate::strided::Layout;
use crate::{ByteOrder, Error, Number};

/// What [`File::open_raw`](crate::File::open_raw) must be told.
///
/// It parses from text such as `i16x500`, or `i16bex500+128` for big-endian values after 128 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RawLayout {
    /// The type of the values.
    pub number: Number,
    /// The order of each value's bytes.
    pub order: ByteOrder,
    /// The values in a row.
    pub samples: usize,
    /// The bytes before the first row.
    pub offset: usize,
}

impl RawLayout {
    /// Little-endian rows of `samples` values, from the file's first byte.
    pub fn new(number: Number, samples: usize) -> Self {
        Self { number, order: ByteOrder::Little, samples, offset: 0 }
    }

    pub(crate) fn read(self, bytes: &Bytes) -> Result<Vec<Item>, String> {
        let Self { number, order, samples, offset } = self;
        let row = samples.saturating_mul(number.checked()?.size());
        let len = bytes.len().checked_sub(offset).ok_or_else(|| {
            format!("the offset {offset} is past the file's {} bytes", bytes.len())
        })?;
        let rows = len.checked_div(row).ok_or("a row must have at least one value")?;
        if len % row != 0 {
            return Err(format!(
                "{len} bytes make {rows} rows of {samples} {number} values and leave {} over; the file is truncated, or the type, row length or offset is wrong",
                len % row
            ));
        }
        let layout = Layout::new(&[rows as u64, samples as u64], number, order, offset);
        Ok(vec![Item::new("", layout.over(bytes))])
    }
}

impl FromStr for RawLayout {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (kind, size) = text.split_once('x')?;
            let (samples, offset) = size.split_once('+').unwrap_or((size, "0"));
            let (number, order) = kind
                .strip_suffix("be")
                .map_or((kind, ByteOrder::Little), |number| (number, ByteOrder::Big));
            let (number, samples, offset) =
                (number.parse().ok()?, samples.parse().ok()?, offset.parse().ok()?);
            Some(Self { number, order, samples, offset })
        };
        parse().ok_or_else(|| Error::new(text, "a layout is written as i16x500 or i16bex500+128"))
    }
}
