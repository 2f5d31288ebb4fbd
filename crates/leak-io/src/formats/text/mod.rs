//! CSV and other delimited text, parsed whole.
//!
//! The first lines settle the separator, the titles and the notation. Every line must keep to them.

mod cells;
mod notation;
mod separator;
mod table;
mod titles;

use bytes::Bytes;

use crate::item::Item;
pub use cells::hex_bytes;
use cells::lines;

const MAX_GIB: u64 = 4;
const SURVEY_BYTES: usize = 1 << 17;
const SURVEY_LINES: usize = 8;

/// What is wrong, and the part of the text where it shows.
struct Fault<'a> {
    at: &'a str,
    cause: String,
}

impl<'a> Fault<'a> {
    fn new(at: &'a str, cause: impl Into<String>) -> Self {
        Self { at, cause: cause.into() }
    }

    fn not_a_number(cell: &'a str, column: usize) -> Self {
        let value = column + 1;
        Self::new(
            cell,
            match cell {
                "" => format!("value {value} is missing"),
                _ => format!("value {value}, {cell:.40?}, is not a number"),
            },
        )
    }

    fn describe(&self, text: &str) -> String {
        let before = &text[..offset(text, self.at)];
        let ends = before.matches(['\n', '\r']).count() - before.matches("\r\n").count();
        format!("line {}: {}", ends + 1, self.cause)
    }
}

/// Where `part`, which is a slice of `text`, starts in it.
fn offset(text: &str, part: &str) -> usize {
    part.as_ptr().addr() - text.as_ptr().addr()
}

fn decode(bytes: &[u8]) -> std::borrow::Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

pub fn is_text(bytes: &[u8]) -> bool {
    let is_binary = |c: char| c.is_ascii_control() && !c.is_whitespace() && c != cells::DOS_END;
    !decode(&bytes[..bytes.len().min(4096)]).contains(is_binary)
}

pub fn read(bytes: &Bytes) -> Result<Vec<Item>, String> {
    if bytes.len() as u64 > MAX_GIB << 30 {
        return Err(format!(
            "{} bytes are past the limit of {MAX_GIB} GiB for text, which is parsed whole; convert it to .npy",
            bytes.len()
        ));
    }
    let text = decode(bytes);
    let is_early =
        |&(index, line): &(usize, &str)| index < SURVEY_LINES || offset(&text, line) < SURVEY_BYTES;
    let survey: Vec<_> = lines(&text).enumerate().take_while(is_early).map(|it| it.1).collect();
    if survey.is_empty() {
        return Err("the file holds no values".to_owned());
    }
    parse(&text, &survey).map_err(|fault| fault.describe(&text))
}

fn parse<'a>(text: &'a str, survey: &[&'a str]) -> Result<Vec<Item>, Fault<'a>> {
    let separator = separator::find(survey)?;
    let mut rows: Vec<Vec<_>> = survey.iter().map(|line| separator.cells(line).collect()).collect();
    let (skipped, width) = (titles::text_columns(&rows), rows.last().map_or(0, Vec::len));
    for row in rows.iter_mut().filter(|row| row.len() == width) {
        let mut columns = 0..;
        row.retain(|_| {
            columns.next().is_some_and(|column| skipped.binary_search(&column).is_err())
        });
    }
    let (titles, body) = rows.split_at(titles::count(&rows)?);
    let (notation, doubt) = notation::find(body, separator)?;
    let table = table::Table::new(titles, body, separator, notation)?.skipping(&skipped);
    let mut items = table.parse(&text[offset(text, survey[titles.len()])..])?;
    for values in items.iter_mut().flat_map(|item| &mut item.values) {
        values.doubt = doubt.as_ref().map(|(fault, only_as_blocks)| crate::item::Doubt {
            cause: fault.describe(text),
            only_as_blocks: *only_as_blocks,
        });
    }
    Ok(items)
}
