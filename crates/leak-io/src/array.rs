use std::fmt;
use std::ops::Range;

use leak_core::source::{Batch, JobError, Source, for_each_batch};
use leak_core::{Sample, with_traces};

use crate::{Error, Result};

/// The type of an array's values. Those that are no sample type are read as the next wider float.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    /// An unsigned integer of this many bytes.
    Unsigned(u8),
    /// A signed integer of this many bytes.
    Signed(u8),
    /// A float of this many bytes.
    Float(u8),
}

impl Number {
    pub(crate) fn size(self) -> usize {
        let (Self::Unsigned(size) | Self::Signed(size) | Self::Float(size)) = self;
        size.into()
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let letter = match self {
            Self::Unsigned(_) => 'u',
            Self::Signed(_) => 'i',
            Self::Float(_) => 'f',
        };
        write!(f, "{letter}{}", 8 * self.size())
    }
}

/// How one format reads a part of a matrix. An error is the cause alone.
pub(crate) trait Reader: Send + Sync {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String>;

    fn lends(&self) -> bool {
        false
    }
}

/// A matrix of numbers in a file. One of a single dimension has one column.
pub struct Array {
    place: String,
    name: String,
    shape: [usize; 2],
    reader: Box<dyn Reader>,
}

impl Array {
    pub(crate) fn new(
        place: String,
        name: &str,
        shape: &[u64],
        reader: Box<dyn Reader>,
    ) -> Result<Self> {
        let shape = match *shape {
            [rows] => [rows as usize, 1],
            [rows, columns] => [rows as usize, columns as usize],
            _ => {
                return Err(Error::new(
                    place,
                    format!("the array has shape {shape:?}, and one or two dimensions are needed"),
                ));
            }
        };
        Ok(Self { place, name: name.to_owned(), shape, reader })
    }

    /// Its name in its container; empty if the file is just this array.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// All values, row by row, as whole numbers. Floats must be whole.
    pub fn integers<I: TryFrom<i64>>(&self) -> Result<Vec<I>> {
        let mut integers = Vec::new();
        if self.shape[1] == 0 {
            return Ok(integers);
        }
        let mut refused = None;
        let mut take = |value: f64| {
            // Past 2⁵³, reading as a float may have made different integers equal.
            let whole = Some(value as i64)
                .filter(|&whole| whole as f64 == value && whole.unsigned_abs() < 1 << 53);
            match whole.and_then(|whole| I::try_from(whole).ok()) {
                Some(integer) => integers.push(integer),
                None => refused = refused.or(Some((integers.len(), value))),
            }
        };
        let read = for_each_batch(self, 0..self.shape[1], |_, batch| {
            with_traces!(batch, values => values.iter().flatten().for_each(|value| take(value.widen())));
            Ok(())
        });
        read.map_err(|error| match error {
            JobError::Read(error) => {
                error.downcast().map_or_else(|error| Error::new(self, error), |error| *error)
            }
            other => Error::new(self, other),
        })?;
        let Some((index, value)) = refused else { return Ok(integers) };
        let problem =
            if value.fract() == 0.0 { "is out of range" } else { "is not a whole number" };
        Err(Error::new(
            self,
            format!(
                "row {}, column {}: {value} {problem}",
                index / self.shape[1],
                index % self.shape[1]
            ),
        ))
    }

    /// All values as blocks of 16 bytes: plaintexts, ciphertexts or keys.
    pub fn blocks(&self) -> Result<Vec<[u8; 16]>> {
        if !matches!(self.shape, [_, 16] | [16, 1]) {
            return Err(Error::new(
                self,
                format!(
                    "expected rows of 16 bytes, found {} × {} values",
                    self.shape[0], self.shape[1]
                ),
            ));
        }
        Ok(self.integers()?.as_chunks().0.to_vec())
    }
}

impl Source for Array {
    fn traces(&self) -> usize {
        self.shape[0]
    }

    fn samples(&self) -> usize {
        self.shape[1]
    }

    fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError> {
        for (of, range, len) in [("row", &rows, self.shape[0]), ("sample", &samples, self.shape[1])]
        {
            leak_core::Error::check_index(
                of,
                range.clone().last().ok_or(leak_core::Error::NoTraces)?,
                len,
            )?;
        }
        self.reader
            .read(rows, samples)
            .map_err(|cause| JobError::Read(Box::new(Error::new(self, cause))))
    }

    fn lends(&self) -> bool {
        self.reader.lends()
    }
}

/// The file and, in a container, the array's name.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.place)
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Array").field("place", &self.place).field("shape", &self.shape).finish()
    }
}
