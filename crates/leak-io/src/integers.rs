//! Arrays as labels, and as blocks of a cipher.

use leak_core::source::{JobError, Source, for_each_batch};
use leak_core::{Sample, with_traces};

use crate::{Array, Error, Result};

impl Array {
    /// All values, row by row, as whole numbers. Floats must be whole.
    pub fn integers<I: TryFrom<i64>>(&self) -> Result<Vec<I>> {
        self.check_radix(false)?;
        let (mut integers, width) = (Vec::new(), self.samples());
        if width == 0 {
            return Ok(integers);
        }
        let mut take = |value: f64| {
            // Past 2⁵³, reading as a float may have made different integers equal.
            let whole = Some(value as i64)
                .filter(|&whole| whole as f64 == value && whole.unsigned_abs() < 1 << 53);
            let integer = whole.and_then(|whole| I::try_from(whole).ok());
            integers.push(integer.ok_or_else(|| self.refuse(integers.len(), value))?);
            Ok(())
        };
        let read = for_each_batch(
            self,
            0..width,
            |_, batch| with_traces!(batch, values => values.iter().flatten().try_for_each(|value| take(value.widen()))),
        );
        read.map_err(|error| match error {
            JobError::Read(error) => {
                error.downcast().map_or_else(|error| Error::new(self, error), |error| *error)
            }
            other => Error::new(self, other),
        })?;
        Ok(integers)
    }

    /// All values as blocks of 16 bytes: plaintexts, ciphertexts or keys.
    pub fn blocks(&self) -> Result<Vec<[u8; 16]>> {
        let (rows, columns) = (self.traces(), self.samples());
        if !matches!((rows, columns), (_, 16) | (16, 1)) {
            let hint = if columns > 16 { "; pick 16 columns, as in FILE:name[0..16]" } else { "" };
            let cause = format!("expected rows of 16 bytes, found {rows} × {columns} values{hint}");
            return Err(Error::new(self, cause));
        }
        self.check_radix(true)?;
        bytemuck::try_cast_vec(self.integers::<u8>()?)
            .or_else(|(_, bytes)| Ok(bytes.as_chunks().0.to_vec()))
    }

    fn check_radix(&self, as_blocks: bool) -> Result<()> {
        self.segments.iter().try_for_each(|segment| match &segment.doubt {
            Some(doubt) if as_blocks || !doubt.only_as_blocks => {
                Err(Error::new(&segment.place, &doubt.cause))
            }
            _ => Ok(()),
        })
    }

    #[cold]
    fn refuse(&self, index: usize, value: f64) -> JobError {
        let ((place, row), column) = (self.locate(index / self.samples()), index % self.samples());
        let problem =
            if value.fract() == 0.0 { "is out of range" } else { "is not a whole number" };
        let cause = format!("row {row}, column {column}: {value} {problem}");
        JobError::Read(Box::new(Error::new(place, cause)))
    }
}
