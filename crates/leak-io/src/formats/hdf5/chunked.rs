//! Data sets that lie in chunks, perhaps behind filters.

use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use hdf5_reader::error::{Error as LibraryError, Result as LibraryResult};
use hdf5_reader::{Dataset, Datatype, H5Type, SliceInfo, SliceInfoElem};
use leak_core::source::Batch;

use super::{Set, describe};
use crate::decode::{Part, Tile, Tiled, decode, lock};
use crate::item::{Reader, Values, rows_and_columns};
use crate::strided::Layout;
use crate::{ByteOrder, Number};

const MAX_KEPT_BYTES: usize = 256 << 20;
const TILE_BYTES: usize = 1 << 21;

pub fn values(set: &Set<'_>, element: usize, layout: Layout) -> Values {
    let stored = set.dataset.shape().iter().copied();
    let chunk = set.dataset.chunks().unwrap_or_default().into_iter().map(u64::from);
    let [stored, chunk] = [stored.collect(), chunk.collect()].map(|mut lens: Vec<u64>| {
        if set.reversed {
            lens.reverse();
        }
        rows_and_columns(&lens).map(|len| len.max(1))
    });
    let (shape, number) = (layout.shape.clone(), layout.number);
    let reader = Chunked {
        dataset: set.dataset.clone(),
        reversed: set.reversed,
        stored,
        element,
        chunk,
        layout,
        in_place: set.plain_chunks(element),
        kept: Mutex::default(),
    };
    Values::new(&shape, number, reader)
}

struct Chunked {
    dataset: Dataset,
    reversed: bool,
    /// The data set's rows and columns, in elements.
    stored: [usize; 2],
    chunk: [usize; 2],
    element: usize,
    layout: Layout,
    /// The chunks, row by row, if the library is not needed for them.
    in_place: Option<Vec<Bytes>>,
    /// The tiles of the latest rows, which the next read often shares.
    kept: Mutex<Vec<(Part, Bytes)>>,
}

impl Chunked {
    /// Whole chunks that cover `part`, and their bytes.
    fn fetch(&self, part: &Part) -> Result<(Part, Bytes), String> {
        if let Some(chunks) = &self.in_place {
            let cell = [0, 1].map(|axis| part[axis].start / self.chunk[axis]);
            let whole = [0, 1]
                .map(|axis| cell[axis] * self.chunk[axis]..(cell[axis] + 1) * self.chunk[axis]);
            let index = cell[0] * self.stored[1].div_ceil(self.chunk[1]) + cell[1];
            return Ok((whole, chunks[index].clone()));
        }
        let covers = |(kept, _): &&(Part, Bytes)| {
            kept.iter()
                .zip(part)
                .all(|(kept, part)| kept.start <= part.start && part.end <= kept.end)
        };
        if let Some(found) = lock(&self.kept).iter().find(covers) {
            return Ok(found.clone());
        }
        let whole = [0, 1].map(|axis| {
            let (Range { start, end }, step) = (&part[axis], self.chunk[axis]);
            start - start % step..end.div_ceil(step).saturating_mul(step).min(self.stored[axis])
        });
        let bytes = Bytes::from(stored_bytes(&self.dataset, whole.clone(), self.reversed)?);
        let mut kept = lock(&self.kept);
        if kept.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() + bytes.len() <= MAX_KEPT_BYTES
        {
            kept.push((whole.clone(), bytes.clone()));
        }
        Ok((whole, bytes))
    }
}

impl Tiled for Chunked {
    fn encoding(&self) -> (Number, ByteOrder) {
        (self.layout.number, self.layout.order)
    }

    /// Whole chunks, so that no two threads inflate the same one.
    fn tile_shape(&self, columns: usize) -> [usize; 2] {
        let [down, across] = self.chunk;
        let chunks = (TILE_BYTES / self.element / down / across).max(1);
        match chunks / columns.min(self.stored[1]).div_ceil(across) {
            _ if self.in_place.is_some() => {
                [down, if self.stored[1] == 1 { usize::MAX } else { across }]
            }
            0 => [down, chunks * across],
            bands => [bands * down, usize::MAX],
        }
    }

    /// Few enough that the rows being filled stay in the processor's cache.
    fn rows_at_a_time(&self) -> usize {
        if self.in_place.is_some() { ((1 << 18) / self.stored[1]).max(64) } else { usize::MAX }
    }

    fn tile(&self, [rows, columns]: Part) -> Result<Tile, String> {
        // An element that is an array holds all the columns of its row.
        let is_array = self.stored[1] == 1;
        let elements = if is_array { 0..1 } else { columns.clone() };
        let ([all_rows, all_columns], bytes) = self.fetch(&[rows.clone(), elements])?;
        let strides = match self.element {
            element if is_array => [all_columns.len() * element, self.layout.number.size()],
            element if self.reversed => [element, all_rows.len() * element],
            element => [all_columns.len() * element, element],
        };
        let [down, across] = [rows.start - all_rows.start, columns.start - all_columns.start];
        Ok(Tile {
            bytes,
            start: self.layout.start + down * strides[0] + across * strides[1],
            strides,
        })
    }
}

impl Reader for Chunked {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        lock(&self.kept).retain(|([kept, _], _)| kept.start < rows.end && rows.start < kept.end);
        decode(self, [rows, columns])
    }

    fn release(&self) {
        lock(&self.kept).clear();
    }
}

/// The elements in some rows and columns, undecoded.
pub fn stored_bytes(dataset: &Dataset, part: Part, reversed: bool) -> Result<Vec<u8>, String> {
    let element = dataset.raw_element_size().map_err(describe)?;
    let expected = part[0].len() * part[1].len() * element;
    let ranges = part.into_iter().chain(std::iter::repeat(0..1)).take(dataset.ndim());
    let slice = |range: Range<usize>| SliceInfoElem::Slice {
        start: range.start as u64,
        end: range.end as u64,
        step: 1,
    };
    let mut part = SliceInfo { selections: ranges.map(slice).collect() };
    if reversed {
        part.selections.reverse();
    }
    let bytes = match element {
        1 => words::<1>(dataset, &part),
        2 => words::<2>(dataset, &part),
        4 => words::<4>(dataset, &part),
        8 => words::<8>(dataset, &part),
        _ => {
            dataset.read_slice(&part).map(|all| all.into_iter().flat_map(|Record(it)| it).collect())
        }
    }
    .map_err(describe)?;
    if bytes.len() == expected { Ok(bytes) } else { Err(describe("a chunk has the wrong size")) }
}

fn words<const N: usize>(dataset: &Dataset, part: &SliceInfo) -> LibraryResult<Vec<u8>> {
    let words = dataset.read_slice::<Word<N>>(part)?.into_raw_vec_and_offset().0;
    Ok(words.into_iter().map(|word| word.0).collect::<Vec<_>>().into_flattened())
}

/// An element of a common size, which the library copies in runs.
#[derive(Clone)]
#[repr(transparent)]
struct Word<const N: usize>([u8; N]);

impl<const N: usize> H5Type for Word<N> {
    fn hdf5_type() -> Datatype {
        Datatype::Opaque { size: N as u32, tag: String::new() }
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> LibraryResult<Self> {
        let word = bytes.first_chunk().copied().map(Self);
        word.ok_or_else(|| LibraryError::InvalidData("an element is cut short".to_owned()))
    }

    fn element_size(_: &Datatype) -> usize {
        N
    }

    fn native_copy_compatible(_: &Datatype) -> bool {
        true
    }
}

/// An element of any other size.
#[derive(Clone)]
struct Record(Vec<u8>);

impl H5Type for Record {
    fn hdf5_type() -> Datatype {
        Word::<0>::hdf5_type()
    }

    fn from_bytes(bytes: &[u8], _: &Datatype) -> LibraryResult<Self> {
        Ok(Self(bytes.to_vec()))
    }

    fn element_size(kind: &Datatype) -> usize {
        hdf5_reader::dtype_element_size(kind).unwrap_or(0)
    }
}
