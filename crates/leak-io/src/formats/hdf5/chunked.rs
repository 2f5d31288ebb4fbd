//! Data sets whose bytes the library must gather: from chunks, through filters.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use hdf5_reader::error::{Error as LibraryError, Result as LibraryResult};
use hdf5_reader::{Dataset, Datatype, H5Type, SliceInfo, SliceInfoElem};
use leak_core::source::Batch;

use super::{Set, describe, open};
use crate::decode::{Part, Tile, Tiled, decode};
use crate::inflate::Kept;
use crate::item::{Reader, Values, rows_and_columns};
use crate::strided::Layout;
use crate::{ByteOrder, Number};

const MAX_CACHE_BYTES: usize = 256 << 20;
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
        bytes: set.bytes.clone(),
        path: set.path.to_owned(),
        reversed: set.reversed,
        elements_in_row: stored[1],
        element,
        chunk,
        layout,
        dataset: Kept::new(),
    };
    Values::new(&shape, number, reader)
}

struct Chunked {
    bytes: Bytes,
    path: String,
    reversed: bool,
    elements_in_row: usize,
    element: usize,
    chunk: [usize; 2],
    layout: Layout,
    dataset: Kept<Arc<Dataset>>,
}

impl Chunked {
    /// Opens the file anew, with a cache for the rows of chunks in which a batch starts and ends.
    fn open(&self) -> Result<Arc<Dataset>, String> {
        let row = self.elements_in_row.saturating_add(self.chunk[1]).saturating_mul(self.element);
        let cache = row.saturating_mul(self.chunk[0]).saturating_mul(2);
        let file = open(&self.bytes, cache.clamp(4 << 20, MAX_CACHE_BYTES))?;
        file.dataset(&self.path).map(Arc::new).map_err(describe)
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
        match chunks / columns.min(self.elements_in_row).div_ceil(across) {
            0 => [down, chunks * across],
            bands => [bands * down, usize::MAX],
        }
    }

    fn tile(&self, [rows, columns]: Part) -> Result<Tile<'_>, String> {
        let (element, size) = (self.element, self.layout.number.size());
        let (elements, start, strides) = match self.elements_in_row {
            // The columns lie within one element.
            1 => (0..1, columns.start * size, [element, size]),
            _ if self.reversed => (columns, 0, [element, rows.len() * element]),
            _ => (columns.clone(), 0, [columns.len() * element, element]),
        };
        let dataset = self.dataset.get_or(|| self.open())?;
        let bytes = stored_bytes(&dataset, [rows, elements], self.reversed)?.into();
        Ok(Tile { bytes, start: self.layout.start + start, strides })
    }
}

impl Reader for Chunked {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        decode(self, [rows, columns])
    }

    fn release(&self) {
        self.dataset.release();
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
