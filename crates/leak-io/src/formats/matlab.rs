//! MATLAB's version 5: a tree of tagged elements, with each variable perhaps compressed.

use std::io::{self, BufRead, BufReader, ErrorKind};
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use leak_core::source::{Batch, Block};
use leak_core::{Sample, with_traces};

use crate::inflate::Stream;
use crate::item::{Item, Reader, Values};
use crate::strided::Layout;
use crate::{ByteOrder, Number};

const HEADER: usize = 128;
const COMPRESSED: u32 = 15;

const STRUCT: u64 = 2;
const DOUBLE: u64 = 6;
const LAST_NUMERIC: u64 = 15;
const OPAQUE: u64 = 17;
const COMPLEX: u64 = 0x800;

const MAX_DEPTH: usize = 16;
/// For dimensions, a name, or all the field names of a structure.
const MAX_DESCRIPTION: usize = 1 << 20;

pub const NOT_NUMERIC: &str =
    "this is text, a cell array, a sparse matrix or an object, and a plain matrix is needed";

/// Names, each with its layout and whether MATLAB shows it as `double`.
type Found = Vec<(String, Result<(Layout, bool), String>)>;

pub fn read(bytes: &Bytes) -> Result<Vec<Item>, String> {
    let order = match bytes.get(HEADER - 2..HEADER) {
        Some(b"IM") => ByteOrder::Little,
        Some(b"MI") => ByteOrder::Big,
        _ => return Err("the file is truncated or damaged inside its MATLAB header".to_owned()),
    };
    let (mut items, mut start) = (Vec::new(), HEADER);
    while start < bytes.len() {
        let blame = |error: io::Error| match error.kind() {
            ErrorKind::UnexpectedEof => {
                format!("the file is truncated in the variable at byte {start}")
            }
            _ => format!("the variable at byte {start} is damaged: {error}"),
        };
        let tag = Elements::new(&bytes[start..], order).tag().map_err(blame)?;
        if tag.data.end > bytes.len() - start {
            return Err(blame(ErrorKind::UnexpectedEof.into()));
        }
        let element = bytes.slice(start..start + tag.data.end);
        let stream = (tag.kind == COMPRESSED)
            .then(|| Stream { compressed: element.slice(tag.data.start..), crc: None });
        let mut found = Found::new();
        let len = match &stream {
            Some(stream) => {
                Elements::new(BufReader::new(stream.reader()), order).matrix(&[], &mut found)
            }
            None => Elements::new(&element[..], order).matrix(&[], &mut found),
        }
        .map_err(blame)?;
        items.extend(found.into_iter().map(|(name, found)| {
            let values = found.and_then(|(layout, is_double)| {
                let values = match &stream {
                    Some(stream) => stream.values(len, layout)?,
                    None => layout.over(&element)?,
                };
                Ok(if is_double { as_double(values) } else { values })
            });
            Item::new(name, values)
        }));
        start += element.len();
    }
    Ok(items)
}

struct Tag {
    kind: u32,
    data: Range<usize>,
}

/// Reads forwards only, and passes over values only when something after them is wanted.
struct Elements<R> {
    reader: R,
    order: ByteOrder,
    position: usize,
    next: usize,
}

impl<R: BufRead> Elements<R> {
    fn new(reader: R, order: ByteOrder) -> Self {
        Self { reader, order, position: 0, next: 0 }
    }

    fn bytes(&mut self, len: usize) -> io::Result<Vec<u8>> {
        if len > MAX_DESCRIPTION {
            return Err(io::Error::other(format!("its description claims {len} bytes")));
        }
        let mut bytes = vec![0; len];
        self.reader.read_exact(&mut bytes)?;
        self.position += len;
        Ok(bytes)
    }

    fn word(&mut self) -> io::Result<u32> {
        self.bytes(4).map(|bytes| self.order.unsigned(&bytes) as u32)
    }

    fn tag(&mut self) -> io::Result<Tag> {
        while self.position < self.next {
            let step = self.reader.fill_buf()?.len().min(self.next - self.position);
            if step == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
            self.reader.consume(step);
            self.position += step;
        }
        // A short element packs its length and its kind into one word.
        let first = self.word()?;
        let len = if first >> 16 == 0 { self.word()? } else { first >> 16 };
        let data = self.position..self.position.saturating_add(len as usize);
        self.next = data.end.checked_next_multiple_of(8).unwrap_or(usize::MAX);
        Ok(Tag { kind: first & 0xffff, data })
    }

    fn element(&mut self) -> io::Result<Vec<u8>> {
        let tag = self.tag()?;
        self.bytes(tag.data.len())
    }

    fn words(&mut self) -> io::Result<Vec<u64>> {
        Ok(self.element()?.chunks(4).map(|word| self.order.unsigned(word)).collect())
    }

    /// Lists a variable, or the field at `path` in one, and tells where it ends.
    fn matrix(&mut self, path: &[String], found: &mut Found) -> io::Result<usize> {
        let (data, after) = (self.tag()?.data, self.next);
        if !data.is_empty() {
            self.next = data.start;
            self.contents(path, found)?;
        }
        self.next = after;
        Ok(data.end)
    }

    fn contents(&mut self, path: &[String], found: &mut Found) -> io::Result<()> {
        let flags = self.words()?.first().copied().unwrap_or(0);
        let class = flags & 0xff;
        let shape = if class == OPAQUE { Vec::new() } else { self.words()? };
        let own_name = [text(&self.element()?)];
        let path = if path.is_empty() { &own_name } else { path };
        let name = path.join("/");
        match class {
            // The objects' own storage is a variable without a name.
            _ if name.is_empty() => {}
            STRUCT if shape == [1, 1] && path.len() < MAX_DEPTH => {
                let width = self.words()?.first().map_or(1, |&width| width.max(1) as usize);
                for field in self.element()?.chunks(width) {
                    self.matrix(&[path, &[text(field)]].concat(), found)?;
                }
            }
            DOUBLE..=LAST_NUMERIC => {
                let parts: &[_] = if flags & COMPLEX == 0 { &[""] } else { &["/real", "/imag"] };
                for part in parts {
                    let layout = layout(&self.tag()?, &shape, self.order);
                    found.push((format!("{name}{part}"), layout.map(|it| (it, class == DOUBLE))));
                }
            }
            _ => found.push((name, Err(NOT_NUMERIC.to_owned()))),
        }
        Ok(())
    }
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or(bytes)).into_owned()
}

fn layout(tag: &Tag, shape: &[u64], order: ByteOrder) -> Result<Layout, String> {
    let number = match tag.kind {
        1 => Number::Signed(1),
        2 => Number::Unsigned(1),
        3 => Number::Signed(2),
        4 => Number::Unsigned(2),
        5 => Number::Signed(4),
        6 => Number::Unsigned(4),
        7 => Number::Float(4),
        9 => Number::Float(8),
        12 => Number::Signed(8),
        13 => Number::Unsigned(8),
        other => return Err(format!("the values have the unknown type code {other}")),
    };
    let layout = Layout::new(shape, number, order, tag.data.start).column_major();
    let (needed, there) = (layout.span(), tag.data.len());
    if needed != there {
        return Err(format!(
            "the variable is damaged: shape {shape:?} needs {needed} bytes, and it has {there}"
        ));
    }
    Ok(layout)
}

/// MATLAB packs whole doubles into the smallest integers that hold them, which differ by file.
fn as_double(values: Values) -> Values {
    match values.number {
        Number::Float(8) => values,
        _ => Values::new(&values.shape, Number::Float(8), Widened(values.reader)),
    }
}

struct Widened(Arc<dyn Reader>);

impl Reader for Widened {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        let (mut values, width) = (Vec::with_capacity(rows.len() * columns.len()), columns.len());
        let batch = self.0.read(rows, columns)?;
        let mut widen = || {
            with_traces!(&batch, packed => for row in packed.iter() {
                values.extend(row.iter().map(|value| value.widen()));
            });
            Ok::<_, leak_core::Error>(())
        };
        widen().map_err(|error| error.to_string())?;
        Ok(Block::Decoded(values, width).into())
    }

    fn release(&self) {
        self.0.release();
    }
}
