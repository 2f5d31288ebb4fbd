//! Arrays that are compressed as one stream, and so are inflated whole when first read.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Mutex;

use bytes::Bytes;
use flate2::bufread::{DeflateDecoder, ZlibDecoder};
use leak_core::source::Batch;
use memmap2::MmapMut;

use crate::decode::{decode, lock};
use crate::item::{Reader, Values};
use crate::strided::{Layout, Strided};

const MAX_GIB: u64 = 16;

/// No deflate stream grows by more than this factor.
pub const MAX_RATIO: usize = 1032;

#[derive(Clone)]
pub struct Stream {
    pub compressed: Bytes,
    /// The checksum of a ZIP member. Without one the stream is zlib's, which holds its own.
    pub crc: Option<u32>,
}

impl Stream {
    pub fn reader(&self) -> Box<dyn Read + '_> {
        match self.crc {
            Some(_) => Box::new(DeflateDecoder::new(&self.compressed[..])),
            None => Box::new(ZlibDecoder::new(&self.compressed[..])),
        }
    }

    /// Refuses to believe in `len` inflated bytes, or to hold them.
    pub fn check(&self, len: usize) -> Result<(), String> {
        let compressed = self.compressed.len();
        if len / MAX_RATIO > compressed {
            return Err(format!(
                "the header claims {len} bytes, which {compressed} compressed bytes cannot hold"
            ));
        }
        if len as u64 > MAX_GIB << 30 {
            return Err(format!(
                "{len} bytes are past the limit of {MAX_GIB} GiB for an array that is inflated whole; save it uncompressed, or in several files"
            ));
        }
        Ok(())
    }

    /// The values in this `layout` among the `len` inflated bytes.
    pub fn values(&self, len: usize, layout: Layout) -> Result<Values, String> {
        self.check(len)?;
        layout.check(len)?;
        let (shape, number) = (layout.shape.clone(), layout.number);
        let reader = Inflated { stream: self.clone(), len, layout, whole: Mutex::default() };
        Ok(Values::new(&shape, number, reader))
    }

    fn inflate(&self, len: usize) -> Result<Bytes, String> {
        // Unlike a vector, a map fails softly, and takes memory only as it is filled.
        let mut whole = MmapMut::map_anon(len)
            .map_err(|error| format!("there is no memory for {len} inflated bytes: {error}"))?;
        #[cfg(target_os = "linux")]
        let _ = whole.advise(memmap2::Advice::HugePage);
        let mut reader = self.reader();
        reader.read_exact(&mut whole).map_err(describe)?;
        // zlib's checksum is tested on reaching the end.
        let surplus = io::copy(&mut reader.take(8), &mut io::sink()).map_err(describe)?;
        let is_other = |crc| {
            let mut found = flate2::Crc::new();
            found.update(&whole);
            found.sum() != crc
        };
        if surplus == 8 || self.crc.is_some_and(is_other) {
            return Err(describe("its length or checksum is wrong"));
        }
        Ok(Bytes::from_owner(whole))
    }
}

pub fn describe(error: impl std::fmt::Display) -> String {
    format!("the compressed data is damaged or truncated: {error}")
}

struct Inflated {
    stream: Stream,
    len: usize,
    layout: Layout,
    whole: Mutex<Option<Strided>>,
}

impl Reader for Inflated {
    fn read(&self, rows: Range<usize>, columns: Range<usize>) -> Result<Batch<'_>, String> {
        let mut kept = lock(&self.whole);
        let inflate = || Strided::new(self.stream.inflate(self.len)?, self.layout.clone());
        let whole = kept.take().map_or_else(inflate, Ok)?;
        *kept = Some(whole.clone());
        // While it waits for the decoding, this thread may take up another read.
        drop(kept);
        decode(&whole, [rows, columns])
    }

    fn release(&self) {
        *lock(&self.whole) = None;
    }
}
