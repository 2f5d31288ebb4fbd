//! HDF5, which eShard's `.ets` and MATLAB's version 7.3 are too.

mod chunked;
mod in_place;
mod strings;

use std::collections::HashSet;

use bytes::Bytes;
use hdf5_reader::{Attribute, Dataset, Datatype, Hdf5File, OpenOptions};

use super::matlab::NOT_NUMERIC;
use crate::inflate::MAX_RATIO;
use crate::item::{Item, Values, rows_and_columns};
use crate::strided::Layout;
use crate::{ByteOrder, Number};

/// The signature stands at the start, or after a user block of 512 bytes times a power of two.
pub fn is_hdf5(bytes: &[u8]) -> bool {
    let mut offsets = [0].into_iter().chain((9..31).map(|power| 1 << power));
    offsets.any(|offset| {
        bytes.get(offset..).is_some_and(|rest| rest.starts_with(b"\x89HDF\r\n\x1a\n"))
    })
}

fn describe(error: impl std::fmt::Display) -> String {
    format!("the HDF5 file is damaged, truncated or uses an unsupported feature: {error}")
}

pub fn read(bytes: &Bytes, is_matlab: bool) -> Result<Vec<Item>, String> {
    // The readers keep whole tiles, which spares them the chunk index too.
    let options = OpenOptions::default().with_chunk_cache_bytes(0);
    let file = Hdf5File::from_owner(bytes.clone(), options).map_err(describe)?;
    let (claimed, len) = (file.superblock().eof_address, bytes.len());
    if claimed > len as u64 {
        return Err(format!(
            "the file is truncated: its header gives {claimed} bytes, and there are {len}"
        ));
    }
    let (mut items, mut seen) = (Vec::new(), HashSet::new());
    let mut pending = vec![(String::new(), file.root_group().map_err(describe)?)];
    while let Some((path, group)) = pending.pop() {
        // Hard links can form cycles. MATLAB keeps the insides of cells and objects under `#…#`.
        if !seen.insert(group.address()) || (is_matlab && path.starts_with('#')) {
            continue;
        }
        if is_matlab && !is_plain(&group.attributes().map_err(describe)?) {
            items.push(Item::new(path.trim_end_matches('/'), Err(NOT_NUMERIC.to_owned())));
            continue;
        }
        let (groups, datasets) = group.members().map_err(describe)?;
        pending.extend(groups.into_iter().map(|group| (format!("{path}{}/", group.name()), group)));
        for dataset in datasets {
            let path = format!("{path}{}", dataset.name());
            if is_matlab && !is_plain(&dataset.attributes()) {
                items.push(Item::new(path, Err(NOT_NUMERIC.to_owned())));
                continue;
            }
            let set = Set { bytes, file: &file, dataset: &dataset, reversed: is_matlab };
            set.list(&path, dataset.dtype(), 0, &mut items);
        }
    }
    items.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(items)
}

/// Whether MATLAB means the values as they are stored, and not as characters, sizes or handles.
fn is_plain(attributes: &[Attribute]) -> bool {
    attributes.iter().all(|attribute| match attribute.name.as_str() {
        "MATLAB_empty" | "MATLAB_sparse" | "MATLAB_object_decode" => false,
        "MATLAB_class" => !attribute.read_string().is_ok_and(|class| class == "char"),
        _ => true,
    })
}

/// A data set in its file.
struct Set<'a> {
    bytes: &'a Bytes,
    file: &'a Hdf5File,
    dataset: &'a Dataset,
    /// MATLAB lists the dimensions backwards.
    reversed: bool,
}

impl Set<'_> {
    /// Lists the field of this `kind` at `offset` in each element, or the fields within it.
    fn list(&self, name: &str, kind: &Datatype, offset: usize, items: &mut Vec<Item>) {
        let Datatype::Compound { fields, .. } = kind else {
            return items.push(Item::new(name, self.values(kind, offset)));
        };
        for field in fields {
            let offset = offset.saturating_add(field.byte_offset as usize);
            self.list(&format!("{name}/{}", field.name), &field.datatype, offset, items);
        }
    }

    fn values(&self, kind: &Datatype, offset: usize) -> Result<Values, String> {
        let element = self.dataset.raw_element_size().map_err(describe)?;
        let (kind, field_shape) = match kind {
            Datatype::Array { base, dims } => (&**base, &dims[..]),
            other => (other, &[][..]),
        };
        let mut shape = self.dataset.shape().to_vec();
        if self.reversed {
            shape.reverse();
        }
        // Chunks that were never written take no room, so a small file could claim any size.
        let [rows, columns] = rows_and_columns(&shape);
        let claimed = rows.saturating_mul(columns).saturating_mul(element);
        if claimed / MAX_RATIO > self.bytes.len().max(1 << 16) {
            return Err(format!(
                "shape {shape:?} needs {claimed} bytes, far more than the file holds"
            ));
        }
        let Some((number, order)) = encoding(kind) else {
            return strings::values(self, kind, offset, field_shape);
        };
        let field = Layout::new(field_shape, number, order, offset);
        field.check(element).map_err(|_| describe(format!("a field of type {number}")))?;
        let field_values = field.span() / number.size();
        if field_values != 1 && columns != 1 {
            return Err("each element of this matrix is an array, and two dimensions are the most"
                .to_owned());
        }
        let across = if columns == 1 { number.size() } else { element };
        let strides = if self.reversed && rows > 1 && columns > 1 {
            [element, rows * element]
        } else {
            [columns * element, across]
        };
        if field_values != 1 {
            shape.truncate(1);
        }
        shape.extend(field_shape);
        let layout = Layout { shape, strides, ..field };
        match self.contiguous() {
            Some(stored) => layout.over(&stored),
            None => Ok(chunked::values(self, element, layout)),
        }
    }
}

fn encoding(kind: &Datatype) -> Option<(Number, ByteOrder)> {
    let (number, order) = match *kind {
        Datatype::FixedPoint { size, signed: true, byte_order } => {
            (Number::Signed(size), byte_order)
        }
        Datatype::FixedPoint { size, byte_order, .. } | Datatype::Bitfield { size, byte_order } => {
            (Number::Unsigned(size), byte_order)
        }
        Datatype::FloatingPoint { size, byte_order } => (Number::Float(size), byte_order),
        // Booleans are an enumeration.
        Datatype::Enum { ref base, .. } => return encoding(base),
        _ => return None,
    };
    let is_big = order == hdf5_reader::ByteOrder::BigEndian;
    Some((number, if is_big { ByteOrder::Big } else { ByteOrder::Little }))
}
