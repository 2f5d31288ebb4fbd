//! HDF5, which eShard's `.ets` is too.

use std::collections::HashSet;
use std::ops::Range;

use hdf5_reader::{Dataset, Datatype, H5Type, Hdf5File, OpenOptions, SliceInfo, SliceInfoElem};
use leak_core::source::{Batch, Block};
use leak_core::{Sample, Traces};
use memmap2::Mmap;

use crate::array::Reader;
use crate::{Entry, Number};

/// The signature stands at the start, or after a user block of 512 bytes times a power of two.
pub fn is_hdf5(bytes: &[u8]) -> bool {
    let mut offsets = [0].into_iter().chain((9..31).map(|power| 1 << power));
    offsets.any(|offset| {
        bytes.get(offset..).is_some_and(|rest| rest.starts_with(b"\x89HDF\r\n\x1a\n"))
    })
}

fn describe(error: impl std::fmt::Display) -> String {
    format!("the HDF5 file is damaged, truncated or uses an unsupported feature: {error}")
}

pub struct Hdf5(Hdf5File);

impl Hdf5 {
    pub fn new(map: Mmap) -> Result<Self, String> {
        Hdf5File::from_mmap_with_options(map, OpenOptions::default()).map(Self).map_err(describe)
    }

    pub fn entries(&self) -> Result<Vec<Entry>, String> {
        let (mut entries, mut seen) = (Vec::new(), HashSet::new());
        let mut pending = vec![(String::new(), self.0.root_group().map_err(describe)?)];
        // Hard links can form cycles.
        while let Some((path, group)) = pending.pop() {
            if !seen.insert(group.address()) {
                continue;
            }
            let (groups, datasets) = group.members().map_err(describe)?;
            pending.extend(
                groups.into_iter().map(|group| (format!("{path}{}/", group.name()), group)),
            );
            entries.extend(datasets.iter().filter_map(|dataset| {
                let number = match *dataset.dtype() {
                    _ if is_boolean(dataset) => Number::Unsigned(1),
                    Datatype::FixedPoint { size, signed: false, .. } => Number::Unsigned(size),
                    Datatype::FixedPoint { size, signed: true, .. } => Number::Signed(size),
                    Datatype::FloatingPoint { size, .. } => Number::Float(size),
                    _ => return None,
                };
                Some(Entry {
                    name: format!("{path}{}", dataset.name()),
                    shape: dataset.shape().to_vec(),
                    number,
                })
            }));
        }
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }

    pub fn reader(&self, entry: &Entry) -> Result<Box<dyn Reader>, String> {
        let dataset = self.0.dataset(&entry.name).map_err(describe)?;
        if is_boolean(&dataset) {
            leak_core::Error::check_limit(
                "booleans",
                u32::MAX as usize,
                dataset.raw_byte_len().map_err(describe)?,
            )
            .map_err(|error| error.to_string())?;
            let columns = entry.shape.get(1).map_or(1, |&columns| columns as usize);
            return Ok(Box::new(Booleans {
                bytes: dataset.read_raw_bytes().map_err(describe)?,
                columns,
            }));
        }
        Ok(Box::new(Matrix { dataset, number: entry.number }))
    }
}

/// h5py stores booleans as an enumeration, which can only be read whole.
fn is_boolean(dataset: &Dataset) -> bool {
    matches!(dataset.dtype(), Datatype::Enum { base, members } if members.len() == 2 && matches!(**base, Datatype::FixedPoint { size: 1, .. }))
}

struct Booleans {
    bytes: Vec<u8>,
    columns: usize,
}

impl Reader for Booleans {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        Ok(Block::Lent(
            Traces::new(&self.bytes, self.columns).map_err(describe)?.rows(rows).columns(columns),
        )
        .into())
    }
}

struct Matrix {
    dataset: Dataset,
    number: Number,
}

impl Matrix {
    fn decode<S: H5Type + Copy, T: Sample>(
        &self,
        part: [Range<usize>; 2],
        convert: impl Fn(S) -> T,
    ) -> Result<Batch<'static>, String> {
        let slice = |range: &Range<usize>| SliceInfoElem::Slice {
            start: range.start as u64,
            end: range.end as u64,
            step: 1,
        };
        let selections = part.iter().take(self.dataset.ndim()).map(slice).collect();
        let values = self.dataset.read_slice::<S>(&SliceInfo { selections }).map_err(describe)?;
        Ok(Block::Decoded(
            values.into_raw_vec_and_offset().0.into_iter().map(convert).collect(),
            part[1].len(),
        )
        .into())
    }
}

impl Reader for Matrix {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        let part = [rows, columns];
        match self.number {
            Number::Unsigned(1) => self.decode(part, |value: u8| value),
            Number::Unsigned(2) => self.decode(part, |value: u16| value),
            Number::Unsigned(4) => self.decode(part, |value: u32| f64::from(value)),
            Number::Unsigned(8) => self.decode(part, |value: u64| value as f64),
            Number::Signed(1) => self.decode(part, |value: i8| value),
            Number::Signed(2) => self.decode(part, |value: i16| value),
            Number::Signed(4) => self.decode(part, |value: i32| f64::from(value)),
            Number::Signed(8) => self.decode(part, |value: i64| value as f64),
            Number::Float(4) => self.decode(part, |value: f32| value),
            Number::Float(8) => self.decode(part, |value: f64| value),
            other => Err(format!("values of type {other} cannot be read from HDF5")),
        }
    }
}
