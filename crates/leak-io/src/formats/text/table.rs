//! Parses the lines of values into arrays.

use bytemuck::Pod;
use bytes::Bytes;
use leak_core::parallel;

use super::Fault;
use super::cells::{Separator, block, counts_from, hex_bytes, is_digits, lines};
use super::notation::Notation;
use crate::item::{Item, Values};
use crate::strided::Layout;
use crate::{ByteOrder, Number};

/// Headings of columns that hold no samples.
const METADATA: [&str; 7] = ["label", "labels", "class", "plaintext", "ciphertext", "key", "index"];
const INDEX: [&str; 12] =
    ["", "#", "index", "idx", "id", "no", "no.", "nr", "row", "trace", "trace_id", "unnamed: 0"];

const PIECE_BYTES: usize = 1 << 18;

/// The columns that make one array.
struct Group {
    name: String,
    /// Its values in a row: one for each column, or the bytes of its one column of blocks.
    width: usize,
    is_block: bool,
}

#[derive(Clone, Default)]
struct Parsed {
    numbers: Vec<f64>,
    bytes: Vec<u8>,
}

pub struct Table {
    separator: Separator,
    notation: Notation,
    groups: Vec<Group>,
    /// The group of each column; none for an index or text.
    columns: Vec<Option<usize>>,
}

impl Table {
    pub fn new<'a>(
        titles: &[Vec<&'a str>],
        body: &[Vec<&'a str>],
        separator: Separator,
        notation: Notation,
    ) -> Result<Self, Fault<'a>> {
        let first = &body[0];
        let header = header(titles, first.len());
        let has_index = has_index(header, body)?;
        let names = if header.len() == first.len() { header } else { &[] };
        let (mut groups, mut samples) = (Vec::<Group>::new(), None);
        let mut group_of = |(column, cell): (usize, &&str)| {
            let (name, block) = (names.get(column), block(cell));
            let is_metadata = name.is_some_and(|name| is_among(&METADATA, name));
            if block.is_some() || is_metadata {
                let name = name.map_or_else(|| format!("column{column}"), |&name| name.to_owned());
                let is_block = block.is_some();
                groups.push(Group { name, width: block.map_or(1, |it| it.len()), is_block });
                return groups.len() - 1;
            }
            let index = *samples.get_or_insert_with(|| {
                groups.push(Group { name: "traces".to_owned(), width: 0, is_block: false });
                groups.len() - 1
            });
            groups[index].width += 1;
            index
        };
        let columns = first.iter().enumerate();
        let columns = columns.map(|it| (it.0 > 0 || !has_index).then(|| group_of(it))).collect();
        if let [only] = &mut groups[..]
            && (names.is_empty() || samples.is_some())
        {
            only.name.clear();
        }
        Ok(Self { separator, notation, groups, columns })
    }

    /// Passes over further `columns`, which are in rising order.
    pub fn skipping(mut self, columns: &[usize]) -> Self {
        for &column in columns {
            self.columns.insert(column.min(self.columns.len()), None);
        }
        self
    }

    pub fn parse<'a>(&self, text: &'a str) -> Result<Vec<Item>, Fault<'a>> {
        let line_end = |from: usize| match from {
            0 => 0,
            _ => memchr::memchr2(b'\n', b'\r', &text.as_bytes()[from..])
                .map_or(text.len(), |at| from + at),
        };
        let mut all = vec![Parsed::default(); self.groups.len()];
        // Pieces grow with the lines, so that looking for their ends stays cheap.
        let step = PIECE_BYTES.max(line_end(1));
        let piece = |bytes: std::ops::Range<usize>| {
            self.parse_piece(&text[line_end(bytes.start)..line_end(bytes.end)])
        };
        parallel::in_order(text.len(), step, piece, |parsed| {
            for (all, parsed) in all.iter_mut().zip(parsed?) {
                all.numbers.extend(parsed.numbers);
                all.bytes.extend(parsed.bytes);
            }
            Ok(())
        })?;
        let item = |(group, parsed): (&Group, _)| Item::new(&group.name, group.values(parsed));
        Ok(self.groups.iter().zip(all).map(item).collect())
    }

    fn parse_piece<'a>(&self, piece: &'a str) -> Result<Vec<Parsed>, Fault<'a>> {
        let mut parsed = vec![Parsed::default(); self.groups.len()];
        for line in lines(piece) {
            let mut found = 0;
            for cell in self.separator.cells(line) {
                if let Some(&Some(group)) = self.columns.get(found) {
                    self.parse_cell(cell, found, &self.groups[group], &mut parsed[group])?;
                }
                found += 1;
            }
            let expected = self.columns.len();
            if found != expected {
                let cause = format!("there are {found} values, and the first row has {expected}");
                return Err(Fault::new(line, cause));
            }
        }
        Ok(parsed)
    }

    #[inline]
    fn parse_cell<'a>(
        &self,
        cell: &'a str,
        column: usize,
        group: &Group,
        parsed: &mut Parsed,
    ) -> Result<(), Fault<'a>> {
        if group.is_block {
            let bytes = hex_bytes(cell).filter(|bytes| bytes.len() == group.width);
            let refuse =
                || Fault::new(cell, format!("{cell:.80?} is not {} hex digits", 2 * group.width));
            parsed.bytes.extend(bytes.ok_or_else(refuse)?);
        } else {
            let number = self.notation.parse(cell);
            parsed.numbers.push(number.ok_or_else(|| Fault::not_a_number(cell, column))?);
        }
        Ok(())
    }
}

fn is_among(names: &[&str], heading: &str) -> bool {
    names.iter().any(|name| heading.eq_ignore_ascii_case(name))
}

/// The last title, or the one before it where the last holds units.
fn header<'a, 'b>(titles: &'b [Vec<&'a str>], width: usize) -> &'b [&'a str] {
    let has_known_name = |row: &[&str]| {
        is_among(&INDEX[1..], row[0]) || row.iter().any(|heading| is_among(&METADATA, heading))
    };
    match titles {
        [.., names, last]
            if names.len() == width && has_known_name(names) && !has_known_name(last) =>
        {
            names
        }
        // Further headings stand above empty columns.
        [.., last] => &last[..last.len().min(width)],
        [] => &[],
    }
}

/// Whether the first column only numbers the rows.
fn has_index<'a>(header: &[&'a str], body: &[Vec<&'a str>]) -> Result<bool, Fault<'a>> {
    let (width, Some(&heading)) = (body[0].len(), header.first()) else { return Ok(false) };
    let counts = (0..2).any(|start| counts_from(start, body.iter().map(|row| row[0])));
    if header.len() != width || width == 1 {
        // R leaves the heading out.
        return Ok(counts && header.len() > 1 && header.len() + 1 == width);
    }
    if !heading.is_empty() || counts {
        return Ok(counts && is_among(&INDEX, heading));
    }
    // Rows that were filtered or shuffled keep their numbers.
    let mut seen = std::collections::HashSet::new();
    if body.iter().all(|row| row[0].parse::<u64>().is_ok_and(|index| seen.insert(index)))
        && (header.len() > 8 || !is_digits(header[1]))
    {
        return Ok(true);
    }
    Err(Fault::new(
        heading,
        "the first cell is empty, and the column under it does not count the rows; give it a value, or the name `index`",
    ))
}

impl Group {
    /// Whole numbers get an integer type, as they would have in a binary file.
    fn values(&self, Parsed { numbers, bytes }: Parsed) -> Result<Values, String> {
        if self.is_block {
            self.over(bytes, Number::BYTE)
        } else if numbers.iter().all(|&value| f64::from(value as i16) == value) {
            self.over(numbers.iter().map(|&value| value as i16).collect(), Number::Signed(2))
        } else if numbers.iter().all(|&value| f64::from(value as u16) == value) {
            self.over(numbers.iter().map(|&value| value as u16).collect(), Number::Unsigned(2))
        } else {
            self.over(numbers, Number::Float(8))
        }
    }

    fn over<T: Pod + Send>(&self, values: Vec<T>, number: Number) -> Result<Values, String> {
        let shape = [values.len() / self.width, self.width].map(|len| len as u64);
        Layout::new(&shape, number, ByteOrder::NATIVE, 0).over(&Bytes::from_owner(Owned(values)))
    }
}

struct Owned<T>(Vec<T>);

impl<T: Pod> AsRef<[u8]> for Owned<T> {
    fn as_ref(&self) -> &[u8] {
        bytemuck::cast_slice(&self.0)
    }
}
