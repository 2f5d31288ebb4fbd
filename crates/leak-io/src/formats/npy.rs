//! NumPy's `.npy`.

use std::io::ErrorKind;

use bytes::Bytes;
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use crate::item::Item;
use crate::strided::Layout;
use crate::{ByteOrder, Number};

pub const MAGIC: &[u8] = b"\x93NUMPY";
pub const PICKLED: &str =
    "the file holds pickled objects, which are never loaded; save an array of numbers";
const TRUNCATED: &str = "the file is truncated inside its header";

/// An array of numbers needs a few hundred bytes, and NumPy itself refuses more than 10,000.
pub const MAX_HEADER: usize = 1 << 14;

pub fn read(bytes: &Bytes) -> Result<Vec<Item>, String> {
    Ok(vec![Item::new("", Ok(layout(bytes)?.over(bytes)?))])
}

/// What the header at the start of `bytes` says.
pub fn layout(bytes: &[u8]) -> Result<Layout, String> {
    // The library allocates whatever length the header gives for itself.
    let start = if bytes.get(MAGIC.len()) == Some(&1) { 10 } else { 12 };
    let length = ByteOrder::Little.unsigned(bytes.get(8..start).ok_or(TRUNCATED)?);
    if length > MAX_HEADER as u64 - 12 {
        return Err(format!("the .npy header is malformed: it claims {length} bytes"));
    }
    let text = &bytes[start..bytes.len().min(start + length as usize)];
    // The library's time doubles with each bracket left open, and plain numbers need only two.
    if text.iter().filter(|byte| b"([{".contains(byte)).count() > 8 {
        return Err(
            "the .npy header is malformed or of a structured type, and plain numbers are needed"
                .to_owned(),
        );
    }
    if overflows(text) {
        return Err("the .npy header is malformed: no file can hold its shape".to_owned());
    }
    let mut rest = bytes;
    let header = NpyHeader::from_reader(&mut rest).map_err(|error| match error.kind() {
        ErrorKind::UnexpectedEof => TRUNCATED.to_owned(),
        _ => format!("the .npy header is malformed: {error}"),
    })?;
    if header.uses_pickled_array() {
        return Err(PICKLED.to_owned());
    }
    let unsupported = || {
        format!("the values are of type {}, and plain numbers are needed", header.dtype().descr())
    };
    let DType::Plain(kind) = header.dtype() else { return Err(unsupported()) };
    let number = match (kind.type_char(), u8::try_from(kind.size_field())) {
        (TypeChar::Uint | TypeChar::Bool, Ok(size)) => Number::Unsigned(size),
        (TypeChar::Int, Ok(size)) => Number::Signed(size),
        (TypeChar::Float, Ok(size)) => Number::Float(size),
        _ => return Err(unsupported()),
    };
    let order =
        if kind.endianness() == Endianness::Big { ByteOrder::Big } else { ByteOrder::Little };
    let layout = Layout::new(header.shape(), number, order, bytes.len() - rest.len());
    Ok(if header.order() == Order::Fortran { layout.column_major() } else { layout })
}

/// Whether the lengths of the shape, which the library multiplies unchecked, pass 64 bits.
fn overflows(header: &[u8]) -> bool {
    let header = String::from_utf8_lossy(header);
    let shape = header.split("shape").nth(1).and_then(|rest| rest.split(')').next());
    let lens = shape.unwrap_or("").split(|c: char| !c.is_ascii_digit());
    lens.flat_map(str::parse::<u64>)
        .try_fold(1u64, |all, len| all.checked_mul(len.max(1)))
        .is_none()
}
