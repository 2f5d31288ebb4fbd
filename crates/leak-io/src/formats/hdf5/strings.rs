//! Strings of hex digits, as rows of bytes.

use std::ops::Range;

use hdf5_reader::{Dataset, Datatype, StringSize, VarLenKind};
use leak_core::source::{Batch, Block};

use super::chunked::stored_bytes;
use super::{Set, describe};
use crate::Number;
use crate::formats::text::hex_bytes;
use crate::item::{Reader, Values, rows_and_columns};

/// Shorter strings of digits may as well be decimal numbers.
const MIN_BYTES: usize = 8;

/// The first string decides whether a data set is listed, and how wide it is.
pub fn values(
    set: &Set<'_>,
    kind: &Datatype,
    offset: usize,
    field_shape: &[u64],
) -> Result<Values, String> {
    let (len, is_reference) = match *kind {
        Datatype::String { size: StringSize::Fixed(len), .. } => (len as usize, false),
        Datatype::String { .. } | Datatype::VarLen { kind: VarLenKind::String, .. } => {
            (set.dataset.vlen_reference_size(), true)
        }
        _ => return Err("the values are neither numbers nor strings".to_owned()),
    };
    let [rows @ (1..), 1] = rows_and_columns(&[set.dataset.shape(), field_shape].concat()) else {
        return Err("the values are strings, and not one for each row".to_owned());
    };
    let field = offset..offset.saturating_add(len);
    let mut strings = Strings { dataset: set.dataset.clone(), field, is_reference, width: 0 };
    strings.width = strings.decode(0..1)?.concat().len();
    if strings.width < MIN_BYTES {
        return Err(format!("the values are strings of fewer than {} hex digits", 2 * MIN_BYTES));
    }
    Ok(Values::new(&[rows as u64, strings.width as u64], Number::BYTE, strings))
}

struct Strings {
    dataset: Dataset,
    /// Where the string, or the reference to it, lies in an element.
    field: Range<usize>,
    is_reference: bool,
    width: usize,
}

impl Strings {
    fn decode(&self, rows: Range<usize>) -> Result<Vec<Vec<u8>>, String> {
        let stored = stored_bytes(&self.dataset, [rows.clone(), 0..1], false)?;
        let elements = stored.chunks((stored.len() / rows.len()).max(1));
        let decode = |(row, element): (usize, &[u8])| {
            let field = element.get(self.field.clone()).ok_or_else(|| describe("a string"))?;
            let string = match self.is_reference {
                true => &self.dataset.resolve_vlen_reference_bytes(field, 1).map_err(describe)?,
                false => field,
            };
            let string = String::from_utf8_lossy(string);
            let string = string.trim_end_matches('\0');
            hex_bytes(string)
                .ok_or_else(|| format!("row {row}: {string:.80?} is not hex digits in pairs"))
        };
        rows.zip(elements).map(decode).collect()
    }
}

impl Reader for Strings {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        let mut values = Vec::with_capacity(rows.len() * columns.len());
        for (row, bytes) in rows.clone().zip(self.decode(rows)?) {
            if bytes.len() != self.width {
                return Err(format!(
                    "row {row} has {} bytes, and row 0 has {}",
                    bytes.len(),
                    self.width
                ));
            }
            values.extend_from_slice(&bytes[columns.clone()]);
        }
        Ok(Block::Decoded(values, columns.len()).into())
    }
}
