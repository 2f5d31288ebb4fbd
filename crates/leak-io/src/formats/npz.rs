//! NumPy's `.npz`: a ZIP archive of `.npy` files.

use std::io::{Cursor, Read};

use bytes::Bytes;
use zip::read::ZipFile;
use zip::{CompressionMethod, ZipArchive};

use super::npy;
use crate::inflate::{self, Stream};
use crate::item::{Item, Values};

fn describe(error: impl std::fmt::Display) -> String {
    format!("the .npz archive is damaged or truncated: {error}")
}

pub fn read(bytes: &Bytes) -> Result<Vec<Item>, String> {
    let mut archive = ZipArchive::new(Cursor::new(&bytes[..])).map_err(describe)?;
    let mut items = Vec::new();
    for index in 0..archive.len() {
        let member = archive.by_index_raw(index).map_err(describe)?;
        if let Some(name) = member.name().map_err(describe)?.strip_suffix(".npy") {
            items.push(Item::new(name, values(bytes, &member)));
        }
    }
    if items.is_empty() {
        return Err("this ZIP archive holds no .npy file; unpack it, or save a spreadsheet as CSV"
            .to_owned());
    }
    Ok(items)
}

fn values(archive: &Bytes, member: &ZipFile<'_, impl Read>) -> Result<Values, String> {
    let range = member.data_start().and_then(|start| {
        let end = start.checked_add(member.compressed_size())?;
        (end <= archive.len() as u64).then_some(start as usize..end as usize)
    });
    let stored = archive.slice(range.ok_or_else(|| describe("the array ends past the file"))?);
    match member.compression() {
        _ if member.encrypted() => Err("the array is encrypted".to_owned()),
        CompressionMethod::STORE => npy::layout(&stored)?.over(&stored),
        CompressionMethod::DEFLATE => {
            let stream = Stream { compressed: stored, crc: Some(member.crc32()) };
            let mut head = Vec::new();
            let mut reader = stream.reader().take(npy::MAX_HEADER as u64);
            reader.read_to_end(&mut head).map_err(inflate::describe)?;
            stream.values(member.size().try_into().unwrap_or(usize::MAX), npy::layout(&head)?)
        }
        other => Err(format!("the array is compressed as {other}, and only deflate can be read")),
    }
}
