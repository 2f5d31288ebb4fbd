//! Tells the lines above the values from values with a typing error.

use super::Fault;
use super::cells::{block, counts_from, decimal, is_digits, is_hex, is_value, needs_hex};

type Row<'a> = Vec<&'a str>;

const MISSING: [&str; 11] =
    ["na", "n/a", "null", "none", "-", "?", "#n/a", "#div/0!", "#value!", "#ref!", "#num!"];

fn is_readable(cell: &str) -> bool {
    is_value(cell) || block(cell).is_some()
}

/// The number of rows before the first of values.
pub fn count<'a>(rows: &[Row<'a>]) -> Result<usize, Fault<'a>> {
    let is_values = |row: &Row<'_>| row.iter().all(|cell| is_readable(cell));
    let Some(mut first) = rows.iter().position(is_values) else {
        // The first row may well be a header.
        return Err(unreadable(&rows[1.min(rows.len() - 1)]));
    };
    while is_hex_like_header(&rows[first], &rows[first + 1..]) {
        first += 1;
    }
    let is_named = first > 0 && rows[first - 1].len() == rows[first].len();
    if !is_named && is_numbered_header(&rows[first], &rows[first + 1..])? {
        first += 1;
    } else if first > 0 && is_damaged(&rows[first - 1], rows[first].len()) {
        let damaged =
            rows[..first].iter().rev().take_while(|row| is_damaged(row, rows[first].len()));
        return Err(unreadable(damaged.last().unwrap_or(&rows[first - 1])));
    } else if let ([.., name, words], [_]) = (&rows[..first], &rows[first][..])
        && name.len() == 1
        && words.iter().any(|word| decimal(word).is_some())
    {
        // Below the name of the only column, `about 8` is a value.
        return Err(unreadable(words));
    }
    Ok(first)
}

/// The columns of remarks, names or dates: under a header, and with no number in any row.
pub fn text_columns(rows: &[Row<'_>]) -> Vec<usize> {
    let [_, .., last] = rows else { return Vec::new() };
    let table = || rows.iter().rev().take_while(|row| row.len() == last.len());
    let has_header = table().any(|row| !row.iter().any(|cell| decimal(cell).is_some()));
    if !has_header || !last.iter().any(|cell| is_readable(cell)) {
        return Vec::new();
    }
    let is_text = |cell: &str| {
        let is_wordy = cell.starts_with(char::is_alphabetic) || is_date_or_time(cell);
        is_wordy && !is_readable(cell) && !is_misspelt(cell) && !is_missing(cell)
    };
    let is_all_text = |&column: &usize| {
        let values = table().take_while(|row| row.iter().any(|cell| decimal(cell).is_some()));
        let mut cells = values.map(|row| row[column]).peekable();
        cells.next().is_some_and(is_text) && cells.peek().is_some() && cells.all(is_text)
    };
    (0..last.len()).filter(is_all_text).collect()
}

fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

fn is_date_or_time(cell: &str) -> bool {
    cell.matches(['-', '/']).count() >= 2 || cell.contains(':')
}

fn unreadable<'a>(row: &Row<'a>) -> Fault<'a> {
    let column = row.iter().position(|cell| !is_readable(cell)).unwrap_or(0);
    Fault::not_a_number(row[column], column)
}

/// Whether a row that is not all numbers was meant to be.
fn is_damaged(row: &Row<'_>, width: usize) -> bool {
    let is_number =
        |cell: &&str| is_readable(cell) && (cell.len() <= 2 || !needs_hex(cell) || cell.len() > 8);
    let (first, others) = (row[0], &row[1..]);
    let numbers = others.iter().copied().filter(|cell| is_number(cell)).count();
    // As pandas heads its columns, after the index or the labels.
    let is_numbered = (0..2).any(|start| counts_from(start, others.iter().copied()));
    let is_word = first.chars().filter(|c| c.is_alphabetic()).count() >= 2;
    if row == &[""] || is_missing(first) || is_misspelt(first) {
        // A row of units has a dash where there is none.
        numbers > 0 || (row.len() == width && (first != "-" || width == 1))
    } else if decimal(first).is_some() {
        row.len() == width || 2 * numbers >= others.len()
    } else if is_numbered && (first.is_empty() || (is_word && others.len() > 2)) {
        false
    } else if is_word && (width <= 2 || row.len() != width) {
        // A scope's `Record Length,1000`.
        false
    } else {
        let decimals = others.iter().filter(|cell| decimal(cell).is_some()).count();
        decimals > 0 && 2 * numbers >= others.len()
    }
}

/// Whether it is a number or a block but for a character or two.
fn is_misspelt(cell: &str) -> bool {
    let strays = |belongs: fn(&char) -> bool| cell.chars().filter(|c| !belongs(c)).count();
    let starts_as_number =
        cell.trim_start_matches(['-', '+']).starts_with(|c: char| c.is_ascii_digit())
            || cell.get(1..2) == Some(".");
    let is_near_number =
        starts_as_number && strays(|c| c.is_ascii_digit() || ".,-+".contains(*c)) <= 2;
    let is_near_block = cell.len() >= 24 && strays(char::is_ascii_hexdigit) <= 2;
    let is_other_script = !cell.is_ascii() && cell.starts_with(char::is_numeric);
    !is_readable(cell)
        && (is_near_block || is_other_script || (is_near_number && !is_date_or_time(cell)))
}

/// Names such as `a,b,c` or `ADC`, above values that are not written as they are.
fn is_hex_like_header(row: &Row<'_>, below: &[Row<'_>]) -> bool {
    let is_name =
        |cell: &&str| needs_hex(cell) && cell.len() < 8 && cell.starts_with(char::is_alphabetic);
    if below.is_empty() || !row.iter().all(is_name) {
        return false;
    }
    let cells = || below.iter().flatten();
    if !cells().all(|cell| is_hex(cell)) || below[0].iter().any(|cell| block(cell).is_some()) {
        return !cells().any(|cell| needs_hex(cell) && block(cell).is_none());
    }
    let digits = below[0].first().map_or(0, |cell| cell.len());
    if digits > 1 && cells().all(|cell| cell.len() == digits) {
        return row.iter().any(|cell| cell.len() != digits);
    }
    !cells().any(|cell| needs_hex(cell)) && (row.len() > 1 || row[0].len() > 2)
}

/// Column numbers, as pandas and spreadsheets write them.
fn is_numbered_header<'a>(row: &Row<'a>, below: &[Row<'a>]) -> Result<bool, Fault<'a>> {
    let counts = |start| counts_from(start, row.iter().copied());
    let Some(next) = below.first().filter(|_| row.len() > 1 && (counts(0) || counts(1))) else {
        return Ok(false);
    };
    let next_start = next.first().and_then(|cell| cell.parse().ok());
    if next_start.is_some_and(|start| counts_from(start, next.iter().copied())) {
        return Ok(false);
    }
    let is_integer = |cell: &&str| is_digits(cell.trim_start_matches('-')) || is_hex(cell);
    match row.len() {
        ..8 => Ok(counts(0) && !next.iter().any(is_integer)),
        8..=16 if next.iter().all(is_integer) => Err(Fault::new(
            row[0],
            "these may be values, or the numbers of the columns; delete the line, or put a line of column names above it",
        )),
        _ => Ok(true),
    }
}
