//! Lines, their cells, and what a cell looks like.

/// What old Windows programs end a file with.
pub const DOS_END: char = '\x1a';

/// How CSV writers tell a missing value in the only column from a blank line.
const MISSING_ALONE: &str = "\"\"";

/// No decimal number has this many digits, and a block of AES does.
const BLOCK_DIGITS: usize = 32;

/// The lines that are neither blank nor comments.
pub fn lines(text: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let ends = memchr::memchr2_iter(b'\n', b'\r', text.as_bytes()).chain([text.len()]);
    let all = ends.map(move |end| &text[std::mem::replace(&mut start, end + 1)..end]);
    all.filter(|line| {
        let is_blank = line.chars().all(|c| is_padding(c) || matches!(c, ',' | ';' | '|'));
        // A spreadsheet's `#N/A` is a missing value, and no comment.
        (!is_blank || *line == MISSING_ALONE) && !line.starts_with("# ")
    })
}

/// What may stand around a value: spaces, quotes, and the brackets of a printed list.
fn is_padding(c: char) -> bool {
    c.is_whitespace() || matches!(c, '"' | '\'' | '[' | ']' | '\u{feff}' | DOS_END)
}

#[inline]
pub fn trim(cell: &str) -> &str {
    match cell.as_bytes() {
        // Everything from the minus sign to the 9 is no padding.
        bytes
            if [bytes.first(), bytes.last()].iter().all(|end| matches!(end, Some(b'-'..=b'9'))) =>
        {
            cell
        }
        _ => cell.trim_matches(is_padding),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Separator(pub u8);

impl Separator {
    /// Any run of spaces.
    pub const SPACES: Self = Self(b' ');
    pub const COMMA: Self = Self(b',');
    pub const SEMICOLON: Self = Self(b';');

    /// The cells of a line, without the empty ones at its end.
    pub fn cells(self, line: &str) -> impl Iterator<Item = &str> {
        let mut rest = Some(line.trim_end_matches(|c| c == char::from(self.0) || is_padding(c)));
        let all = std::iter::from_fn(move || {
            let (line, mut quoted) = (rest?, false);
            let end = line.bytes().position(|byte| {
                quoted ^= byte == b'"';
                byte == self.0 && !quoted
            });
            rest = end.map(|end| &line[end + 1..]);
            Some(trim(&line[..end.unwrap_or(line.len())]))
        });
        all.filter(move |cell| self != Self::SPACES || !cell.is_empty() || line == MISSING_ALONE)
    }
}

/// A number with a decimal point or a decimal comma.
pub fn decimal(cell: &str) -> Option<f64> {
    fast_float2::parse(cell).ok().or_else(|| {
        let mut plain = [0; 64];
        let mut len = 0;
        for c in cell.chars() {
            *plain.get_mut(len)? = match c {
                ',' => b'.',
                '−' => b'-',
                other => other.try_into().ok()?,
            };
            len += 1;
        }
        fast_float2::parse(&plain[..len]).ok()
    })
}

pub fn strip_hex_prefix(cell: &str) -> Option<&str> {
    cell.strip_prefix("0x").or_else(|| cell.strip_prefix("0X"))
}

pub fn is_digits(cell: &str) -> bool {
    !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_digit())
}

pub fn is_hex(cell: &str) -> bool {
    !cell.is_empty() && cell.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Whether only hexadecimal can read it.
pub fn needs_hex(cell: &str) -> bool {
    is_hex(cell) && decimal(cell).is_none()
}

pub fn has_leading_zero(cell: &str) -> bool {
    matches!(cell.as_bytes(), [b'0', next, ..] if next.is_ascii_hexdigit())
}

/// Whether it is a number in some notation.
pub fn is_value(cell: &str) -> bool {
    is_hex(strip_hex_prefix(cell).unwrap_or(cell)) || decimal(cell).is_some()
}

/// The bytes of a plaintext, ciphertext or key that fills one cell.
pub fn block(cell: &str) -> Option<Vec<u8>> {
    let bytes = (cell.len() >= BLOCK_DIGITS).then(|| hex_bytes(cell))??;
    (bytes.len() >= BLOCK_DIGITS / 2).then_some(bytes)
}

/// Pairs of hex digits, perhaps in groups with spaces or colons between them.
pub fn hex_bytes(text: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len() / 2);
    for group in trim(text).split([' ', ':']) {
        let (digits, done) = (strip_hex_prefix(group).unwrap_or(group), bytes.len());
        bytes.resize(done + digits.len() / 2, 0);
        hex::decode_to_slice(digits, &mut bytes[done..]).ok()?;
    }
    Some(bytes)
}

/// Whether the cells are `first`, `first + 1` and so on.
pub fn counts_from<'a>(first: u32, cells: impl IntoIterator<Item = &'a str>) -> bool {
    (first..).zip(cells).all(|(count, cell)| !has_leading_zero(cell) && cell.parse() == Ok(count))
}
