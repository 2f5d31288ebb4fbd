//! Ranges and lists of indices, as typed and as shown.

use std::ops::Range;
use std::str::FromStr;

use clap::builder::{PossibleValuesParser, TypedValueParser};

/// Past any trace's length, and still quick to list.
const MOST_INDICES: usize = 1 << 24;

/// Parses the `name` of one of `all`.
pub fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().map(|&item| name(item))).try_map(move |typed| {
        all.iter().copied().find(|&item| name(item) == typed).ok_or("there is no such name")
    })
}

/// Parses `A..B`, which leaves out its end.
pub fn range<N: FromStr + PartialOrd>(text: &str) -> Result<Range<N>, String> {
    let parse = |number: &str| number.trim().parse::<N>().ok();
    let range = text.split_once("..").and_then(|(start, end)| Some(parse(start)?..parse(end)?));
    range
        .filter(|range| range.start < range.end)
        .ok_or(format!("{text:?} is not a range A..B with A below B"))
}

/// Indices, typed as `3,10..20`; rising, and each once.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Indices(pub Vec<usize>);

impl std::ops::Deref for Indices {
    type Target = [usize];

    fn deref(&self) -> &[usize] {
        &self.0
    }
}

impl FromStr for Indices {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut indices = Vec::new();
        for part in text.split(',') {
            let part = match part.trim().parse::<usize>() {
                Ok(index) => index..index.saturating_add(1),
                Err(_) => range(part).map_err(|_| {
                    format!("{part:?} is neither an index nor a range A..B with A below B")
                })?,
            };
            if part.is_empty() || part.len() > MOST_INDICES - indices.len() {
                return Err(format!("at most {MOST_INDICES} indices can be listed"));
            }
            indices.extend(part);
        }
        indices.sort_unstable();
        indices.dedup();
        Ok(Self(indices))
    }
}

/// Rising indices as they would be typed, cut short after a few ranges.
fn show<I: Copy + TryInto<i64>>(indices: &[I]) -> String {
    const MOST_RUNS: usize = 6;
    let indices: Vec<i64> = indices.iter().filter_map(|&index| index.try_into().ok()).collect();
    let show_run = |run: &[i64]| {
        if run.len() == 1 {
            run[0].to_string()
        } else {
            format!("{}..{}", run[0], run[0] + run.len() as i64)
        }
    };
    let runs: Vec<String> = indices.chunk_by(|a, b| a + 1 == *b).map(show_run).collect();
    if runs.len() <= MOST_RUNS {
        runs.join(",")
    } else {
        format!("{},… ({} in all)", runs[..MOST_RUNS].join(","), indices.len())
    }
}

/// Such as "sample 3" or "classes 0,8".
pub fn named<I: Copy + TryInto<i64>>(noun: &str, indices: &[I]) -> String {
    format!("{} {}", crate::text::noun_for(indices.len() as u64, noun), show(indices))
}
