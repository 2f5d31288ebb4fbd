//! Finds the separator from the lines that hold nothing but numbers.

use super::Fault;
use super::cells::{Separator, decimal, has_leading_zero, is_digits, is_value, trim};

fn is_numeric(line: &str) -> bool {
    let words = line.split([',', ';', '|', '\t', ' ']).map(trim);
    words.filter(|word| !word.is_empty()).all(is_value)
}

pub fn find<'a>(lines: &[&'a str]) -> Result<Separator, Fault<'a>> {
    let first = lines.iter().position(|line| is_numeric(line)).unwrap_or(0);
    let body = &lines[first..];
    let most = |test: &dyn Fn(&str) -> bool| {
        2 * body.iter().filter(|line| test(line.trim())).count() >= body.len()
    };
    let marks = [(";", b';'), ("|", b'|'), (", ", b','), (",\t", b','), ("\t", b'\t')];
    if let Some(&(_, separator)) = marks.iter().find(|(mark, _)| most(&|line| line.contains(mark)))
    {
        return Ok(Separator(separator));
    }
    // With no space beside them, commas between spaced values are decimal.
    let is_spaced = |line: &str| {
        Separator::SPACES.cells(line).nth(1).is_some()
            && !line.contains(" ,")
            && Separator::SPACES.cells(line).all(is_value)
    };
    if most(&is_spaced) || !body.iter().any(|line| line.contains(',') && is_numeric(line)) {
        let has_commas = !is_numeric(body[0]) && most(&|line| line.contains(','));
        return Ok(if has_commas { Separator::COMMA } else { Separator::SPACES });
    }
    let header = first.checked_sub(1).map(|above| lines[above]);
    Ok(if is_one_column(header, body)? { Separator::SEMICOLON } else { Separator::COMMA })
}

/// Whether lines such as `1,5` hold one number each, and not two.
fn is_one_column<'a>(header: Option<&str>, body: &[&'a str]) -> Result<bool, Fault<'a>> {
    let halves = |line: &&'a str| Some((*line, line.trim().split_once(',')?));
    let pairs: Vec<_> = body.iter().filter_map(halves).collect();
    let is_number = |&(line, (whole, fraction)): &(&str, (&str, &str))| {
        let whole = whole.trim_start_matches(['-', '+', '−']);
        is_digits(whole)
            && !has_leading_zero(whole)
            && fraction.starts_with(|c: char| c.is_ascii_digit())
            && decimal(line.trim()).is_some()
    };
    let names = header.map_or(0, |header| Separator::COMMA.cells(header).count());
    if names == 2 || !pairs.iter().all(is_number) {
        return Ok(false);
    }
    let fractions = || pairs.iter().map(|(_, (_, fraction))| *fraction);
    let has_one_name = names == 1 && header.is_some_and(|name| !name.trim().contains([' ', ':']));
    // A spreadsheet writes neither a whole number's comma nor a fraction's last zero.
    let is_trimmed = body.len() >= pairs.len() + 2 && !fractions().any(|it| it.ends_with('0'));
    let is_no_integer = |fraction: &str| has_leading_zero(fraction) || !is_digits(fraction);
    if has_one_name
        || is_trimmed
        || fractions().any(is_no_integer)
        || fractions().all(|fraction| fraction == "0")
        || pairs.iter().any(|(_, (whole, _))| *whole == "-0")
    {
        return Ok(true);
    }
    let line = pairs[0].0.trim();
    Err(Fault::new(
        line,
        format!(
            "{line:.40?} may be one number with a decimal comma, or two numbers; put a line with one column name, or two, at the top"
        ),
    ))
}
