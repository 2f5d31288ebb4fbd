//! What a format finds in a file.

use std::ops::Range;
use std::sync::Arc;

use leak_core::source::Batch;

use crate::Number;

/// How one format reads a part of a matrix. An error is the cause alone.
pub trait Reader: Send + Sync {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String>;

    fn lends(&self) -> bool {
        false
    }

    /// Frees what was kept to make the next read faster.
    fn release(&self) {}
}

/// A named thing in a file: numbers, or the reason why it cannot be read as such.
pub struct Item {
    pub name: String,
    /// The usual name for what the format calls otherwise.
    pub alias: Option<&'static str>,
    pub values: Result<Values, String>,
}

impl Item {
    pub fn new(name: impl Into<String>, values: Result<Values, String>) -> Self {
        Self { name: name.into(), alias: None, values }
    }

    /// Whether its alias, or the last part of its path, is one of `names` in any case.
    pub fn is_called(&self, names: &[&str]) -> bool {
        let mut own = self.name.rsplit('/').take(1).chain(self.alias);
        own.any(|own| names.iter().any(|name| own.eq_ignore_ascii_case(name)))
    }
}

#[derive(Clone)]
pub struct Values {
    pub shape: Vec<u64>,
    pub number: Number,
    pub reader: Arc<dyn Reader>,
    pub doubt: Option<Doubt>,
}

impl Values {
    pub fn new(shape: &[u64], number: Number, reader: impl Reader + 'static) -> Self {
        Self { shape: shape.to_vec(), number, reader: Arc::new(reader), doubt: None }
    }
}

/// Why text that was read as decimal may be hexadecimal, as samples never are.
#[derive(Clone)]
pub struct Doubt {
    pub cause: String,
    /// Labels that look like this are decimal.
    pub only_as_blocks: bool,
}

/// The rows, and the values in each, of an array of any number of dimensions.
pub fn rows_and_columns(shape: &[u64]) -> [usize; 2] {
    let (rows, rest) = shape.split_at(shape.len().min(1));
    [rows, rest].map(|lens| {
        let product = lens.iter().fold(1u64, |product, &len| product.saturating_mul(len));
        product.try_into().unwrap_or(usize::MAX)
    })
}
