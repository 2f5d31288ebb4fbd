//! How the numbers are written: in hex, or with which decimal mark.

use super::Fault;
use super::cells::{
    Separator, block, decimal, has_leading_zero, is_digits, is_hex, needs_hex, strip_hex_prefix,
};

#[derive(Clone, Copy)]
pub enum Notation {
    Hex,
    /// With the mark that may not occur, because the other is the decimal one.
    Decimal(Option<char>),
}

impl Notation {
    #[inline]
    pub fn parse(self, cell: &str) -> Option<f64> {
        if let (Self::Decimal(_), Some(code)) = (self, short_integer(cell)) {
            return Some(code.into());
        }
        let hex = |digits: &str| {
            u32::from_str_radix(digits, 16).ok().filter(|_| is_hex(digits)).map(f64::from)
        };
        match (self, strip_hex_prefix(cell)) {
            (_, Some(digits)) => hex(digits),
            (Self::Hex, _) => hex(cell),
            (Self::Decimal(Some(',')), _) if cell.is_ascii() => fast_float2::parse(cell).ok(),
            (Self::Decimal(Some(foreign)), _) if cell.contains(foreign) => None,
            (Self::Decimal(_), _) => decimal(cell),
        }
    }
}

/// An ADC's code, which is read faster than a float.
#[inline]
fn short_integer(cell: &str) -> Option<i32> {
    let is_negative = cell.starts_with('-');
    let digits =
        Some(&cell.as_bytes()[is_negative.into()..]).filter(|it| (1..=5).contains(&it.len()))?;
    let append =
        |all: i32, digit: &u8| digit.is_ascii_digit().then(|| 10 * all + i32::from(digit - b'0'));
    digits.iter().try_fold(0, append).map(|size| if is_negative { -size } else { size })
}

/// The cell that may be hex after all, and whether that matters only in a cipher's block.
type Doubt<'a> = (Fault<'a>, bool);

pub fn find<'a>(
    body: &[Vec<&'a str>],
    separator: Separator,
) -> Result<(Notation, Option<Doubt<'a>>), Fault<'a>> {
    let cells: Vec<_> = body.iter().flatten().copied().filter(|it| block(it).is_none()).collect();
    let bare: Vec<_> = cells.iter().copied().filter(|it| strip_hex_prefix(it).is_none()).collect();
    // A few stray cells are errors in either notation, and are reported where they stand.
    let is_hex_shaped = 8 * bare.iter().filter(|cell| !is_hex(cell)).count() < bare.len()
        && !bare.iter().any(|cell| !is_hex(cell) && decimal(cell).is_some());
    if !is_hex_shaped {
        return Ok((Notation::Decimal(foreign_mark(&bare, separator)?), None));
    }
    let digits = bare[0].len();
    let is_even = digits > 1 && bare.iter().all(|cell| cell.len() == digits || !is_hex(cell));
    let is_padded = is_even && bare.iter().any(|cell| has_leading_zero(cell));
    let lettered: Vec<_> = bare.iter().copied().filter(|cell| needs_hex(cell)).collect();
    if let Some(first) = lettered.first() {
        let is_hex = match is_even {
            true => is_padded || 8 * lettered.len() >= bare.len(),
            false => lettered.len() > 1 && 8 * lettered.len() >= bare.len(),
        };
        return match is_hex {
            true => Ok((Notation::Hex, None)),
            false => Err(Fault::new(
                first,
                format!(
                    "{first:.40?} is not a decimal number, and too few values look like hex; correct it, or start hex values with 0x"
                ),
            )),
        };
    }
    // Among this many values past 9, hex would have shown a letter.
    let past_nine: Vec<_> = bare.iter().filter(|it| it.trim_start_matches('0').len() > 1).collect();
    let is_few = past_nine.len() < 64;
    let doubt = match bare.iter().find(|cell| is_hex(cell) && !is_digits(cell)) {
        Some(exponent) => Some((exponent, false)),
        None if is_even && digits == 2 => past_nine.first().map(|&it| (it, !(is_padded && is_few))),
        None => None,
    };
    let doubt = doubt.map(|(cell, only_as_blocks)| {
        let cause = format!(
            "{cell:.40?} may be decimal or hex; start hex values with 0x, or give a decimal one a point, as in 10.0"
        );
        (Fault::new(cell, cause), only_as_blocks)
    });
    Ok((Notation::Decimal(None), doubt))
}

fn foreign_mark<'a>(cells: &[&'a str], separator: Separator) -> Result<Option<char>, Fault<'a>> {
    let with = |mark| cells.iter().copied().filter(|cell| cell.contains(mark)).collect::<Vec<_>>();
    let (points, commas) = (with('.'), with(','));
    let (marked, mark, foreign) =
        if commas.len() > points.len() { (commas, ',', '.') } else { (points, '.', ',') };
    let Some(first) = marked.first() else { return Ok(None) };
    let is_grouped = |cell: &&str| {
        let groups = cell.trim_start_matches('-').split_once(mark);
        groups.is_some_and(|(high, low)| {
            matches!(high.as_bytes(), [b'1'..=b'9', ..])
                && high.len() <= 3
                && low.len() == 3
                && is_digits(low)
        })
    };
    // Semicolons go with decimal commas. Numbers below 1000 would have no thousands' mark.
    let is_usual = match separator {
        Separator::SEMICOLON => mark == ',' || marked.len() == cells.len(),
        _ => mark == '.',
    };
    if !is_usual && marked.iter().all(is_grouped) {
        return Err(Fault::new(
            first,
            format!(
                "the mark in {first:?} may be a decimal one, or group thousands; save the numbers without grouping, or with a fourth decimal"
            ),
        ));
    }
    Ok(Some(foreign))
}
