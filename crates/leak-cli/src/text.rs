//! Numbers and remarks as people read them.

use std::io::Write;

/// Writes a line to standard error. There is nowhere to report a failure to.
pub fn remark(line: &str) {
    let _ = writeln!(std::io::stderr(), "{line}");
}

/// `value` to four significant digits, by the given rounding. Bounds are rounded outward.
pub fn rounded(value: f64, round: fn(f64) -> f64) -> String {
    if value == 0.0 || !value.is_finite() {
        return if value.is_nan() { "undefined".to_owned() } else { (value + 0.0).to_string() };
    }
    let decimals = (3.0 - value.abs().log10().floor()).clamp(0.0, 12.0);
    let scale = 10f64.powf(decimals);
    format!("{:.*}", decimals as usize, round(value * scale) / scale)
}

/// `value` to the nearest four significant digits.
pub fn figure(value: f64) -> String {
    rounded(value, f64::round)
}

/// A count and its noun, such as "20,000 traces".
pub fn counted(count: u64, noun: &str) -> String {
    format!("{} {}", indicatif::HumanCount(count), noun_for(count, noun))
}

/// The noun in the singular or the plural.
pub fn noun_for(count: u64, noun: &str) -> String {
    let ending = match (count, noun.ends_with('s')) {
        (1, _) => "",
        (_, true) => "es",
        (_, false) => "s",
    };
    format!("{noun}{ending}")
}

/// Text from a file, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.replace(|c: char| c.is_control(), "\u{fffd}")
}
