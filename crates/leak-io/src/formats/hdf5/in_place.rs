//! Finds the values that can be read where they lie, without the library's copies.

use bytes::Bytes;
use hdf5_reader::btree_v1::{BTreeV1Key, collect_btree_v1_leaves_storage};
use hdf5_reader::messages::HdfMessage;
use hdf5_reader::messages::layout::DataLayout;

use super::Set;

/// With smaller chunks, their list would take a noticeable share of the file's size in memory.
const MIN_CHUNK_BYTES: u64 = 1 << 14;

impl Set<'_> {
    /// How the data set is stored, unless it passes through filters.
    fn plain_layout(&self) -> Option<DataLayout> {
        let header = self.file.get_or_parse_header(self.dataset.address()).ok()?;
        let mut layout = None;
        for message in &header.messages {
            match message {
                HdfMessage::DataLayout(message) => layout = Some(message.layout.clone()),
                HdfMessage::FilterPipeline(_) | HdfMessage::Shared(_) => return None,
                _ => {}
            }
        }
        layout
    }

    fn bytes_at(&self, address: u64, len: u64) -> Option<Bytes> {
        let start = address.checked_add(self.file.superblock().base_address)?;
        let end = start.checked_add(len).filter(|&end| end <= self.bytes.len() as u64)?;
        Some(self.bytes.slice(start as usize..end as usize))
    }

    /// The data set's bytes, if they lie together in the file.
    pub fn contiguous(&self) -> Option<Bytes> {
        let DataLayout::Contiguous { address, size } = self.plain_layout()? else { return None };
        self.bytes_at(address, size)
    }

    /// A matrix's chunks row by row, if all are there, unfiltered, and in HDF5's default index.
    pub fn plain_chunks(&self, element: usize) -> Option<Vec<Bytes>> {
        let DataLayout::Chunked { address, dims, chunk_indexing: None, .. } =
            self.plain_layout()?
        else {
            return None;
        };
        let (&[rows, columns], &[down, across]) = (self.dataset.shape(), &dims[..]) else {
            return None;
        };
        let [down, across] = [down, across].map(u64::from);
        let len = (down * across).checked_mul(element as u64)?;
        if self.reversed || len < MIN_CHUNK_BYTES {
            return None;
        }
        let (storage, sizes) = (self.file.storage(), self.file.superblock());
        let (offset, length) = (sizes.offset_size, sizes.length_size);
        let leaves =
            collect_btree_v1_leaves_storage(storage, address, offset, length, Some(2), &dims, None)
                .ok()?;
        let corners = (0..rows.div_ceil(down)).flat_map(|row| {
            (0..columns.div_ceil(across)).map(move |column| [row * down, column * across])
        });
        let mut leaves = leaves.into_iter();
        let chunk = |corner: [u64; 2]| match leaves.next()? {
            (BTreeV1Key::RawData { chunk_size, offsets, .. }, address)
                if offsets.starts_with(&corner) && u64::from(chunk_size) == len =>
            {
                self.bytes_at(address, len)
            }
            _ => None,
        };
        (columns > 0).then(|| corners.map(chunk).collect())?
    }
}
