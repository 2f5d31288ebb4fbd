use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use leak_core::source::{Batch, Block, JobError, Source};
use leak_core::{Sample, Traces, with_traces};

use crate::item::{Doubt, Reader, Values, rows_and_columns};
use crate::{Error, Number, Result};

/// A matrix of numbers in a file, or in several. One of a single dimension has one column.
pub struct Array {
    place: String,
    name: String,
    shape: [usize; 2],
    number: Number,
    pub(crate) segments: Vec<Segment>,
}

/// The rows that one file gives.
pub(crate) struct Segment {
    pub place: String,
    pub doubt: Option<Doubt>,
    rows: Range<usize>,
    first_column: usize,
    reader: Arc<dyn Reader>,
}

impl Segment {
    /// Reads those of the array's `rows` that lie here.
    fn read(&self, rows: &Range<usize>, columns: &Range<usize>) -> Result<Batch<'_>, JobError> {
        let Range { start, end } = self.rows;
        let rows = rows.start.max(start) - start..rows.end.min(end) - start;
        let columns = self.first_column + columns.start..self.first_column + columns.end;
        let blame = |cause| JobError::Read(Box::new(Error::new(&self.place, cause)));
        self.reader.read(rows, columns).map_err(blame)
    }

    fn overlaps(&self, rows: &Range<usize>) -> bool {
        self.rows.start.max(rows.start) < self.rows.end.min(rows.end)
    }
}

impl Array {
    /// All columns of `values`, or those from a first one up to an optional end.
    pub(crate) fn new(
        place: String,
        name: &str,
        values: Values,
        picked: Option<(usize, Option<usize>)>,
    ) -> Result<Self> {
        let Values { shape, number, reader, doubt } = values;
        if shape.is_empty() || shape.iter().skip(2).any(|&len| len != 1) {
            let cause =
                format!("the array has shape {shape:?}, and one or two dimensions are needed");
            return Err(Error::new(place, cause));
        }
        let [rows, width] = rows_and_columns(&shape);
        let columns = picked.map_or(0..width, |(start, end)| start..end.unwrap_or(width));
        if picked.is_some() && (columns.is_empty() || columns.end > width) {
            return Err(Error::new(
                place,
                format!("the range is empty or not within columns 0..{width}"),
            ));
        }
        let first_column = columns.start;
        let segments =
            vec![Segment { place: place.clone(), doubt, rows: 0..rows, first_column, reader }];
        Ok(Self { place, name: name.to_owned(), shape: [rows, columns.len()], number, segments })
    }

    /// Several arrays as one, with the rows of each after those of the one before.
    ///
    /// They must agree in width and type. The result has the first one's [`name`](Self::name).
    pub fn concat(arrays: Vec<Self>) -> Result<Self> {
        let mut arrays = arrays.into_iter();
        let mut all = arrays.next().ok_or_else(|| Error::new("the set of files", "it is empty"))?;
        for next in arrays {
            if (next.shape[1], next.number) != (all.shape[1], all.number) {
                let [here, there] = [&next, &all]
                    .map(|array| format!("{} values of type {}", array.shape[1], array.number));
                let first = &all.segments[0].place;
                return Err(Error::new(
                    &next,
                    format!("a row has {here}, and one of {first} has {there}"),
                ));
            }
            let before = all.shape[0];
            let total = before.checked_add(next.shape[0]);
            all.shape[0] = total.ok_or_else(|| Error::new(&next, "there are too many rows"))?;
            all.segments.extend(next.segments.into_iter().map(|segment| Segment {
                rows: before + segment.rows.start..before + segment.rows.end,
                ..segment
            }));
        }
        if let [first, rest @ ..] = &all.segments[..]
            && !rest.is_empty()
        {
            all.place = format!("{} and {} more", first.place, rest.len());
        }
        Ok(all)
    }

    /// Its name in its container; empty if the file is just this array.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The type of its values in the file.
    pub fn number(&self) -> Number {
        self.number
    }

    /// The file that holds a `row`, and the row's index in that file.
    pub fn locate(&self, row: usize) -> (&str, usize) {
        let holder = self.segments.iter().find(|segment| segment.rows.contains(&row));
        holder.map_or((&self.place, row), |segment| (&segment.place, row - segment.rows.start))
    }
}

/// Copies `first` and the batches after it into one.
fn append<'a, T: Sample>(
    first: Traces<'_, T>,
    others: impl Iterator<Item = Result<Batch<'a>, JobError>>,
    rows: usize,
) -> Result<Batch<'static>, JobError> {
    let mut values = Vec::with_capacity(rows * first.samples());
    first.iter().for_each(|row| values.extend_from_slice(row));
    for batch in others {
        batch?.traces::<T>()?.iter().for_each(|row| values.extend_from_slice(row));
    }
    Ok(Block::Decoded(values, first.samples()).into())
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
        let (needed, idle): (Vec<_>, Vec<_>) =
            self.segments.iter().partition(|segment| segment.overlaps(&rows));
        idle.iter().for_each(|segment| segment.reader.release());
        let mut batches = needed.iter().map(|segment| segment.read(&rows, &samples));
        let first = batches.next().ok_or(leak_core::Error::NoTraces)??;
        if needed.len() == 1 {
            return Ok(first);
        }
        with_traces!(&first, first => append(first, batches, rows.len()))
    }

    fn lends(&self) -> bool {
        matches!(&self.segments[..], [only] if only.reader.lends())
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
