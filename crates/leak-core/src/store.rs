//! The stored form of accumulators and models: a header, a payload and a checksum.
//!
//! It is the same bytes on every target, and is written and read in small pieces.

use crc::{CRC_32_ISO_HDLC, Crc, Digest};

use crate::{Error, Result};

#[cfg(feature = "std")]
type Tables = crc::Table<16>;
#[cfg(not(feature = "std"))]
type Tables = crc::NoTable;

static CRC: Crc<u32, Tables> = Crc::<u32, Tables>::new(&CRC_32_ISO_HDLC);

/// The first bytes of every record.
pub const MAGIC: [u8; 4] = *b"LEAK";

/// The version of the format that this release writes.
pub const VERSION: u16 = 1;

/// The length of a header in bytes.
pub const HEADER_LEN: usize = 64;

/// The most bytes that a sink gets in one call.
pub const PIECE_LEN: usize = 64;

/// Why stored bytes were refused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Damage {
    /// They do not start with [`MAGIC`].
    Foreign,
    /// They are of this later version of the format.
    Newer(u16),
    /// They end too soon.
    Truncated,
    /// A checksum does not match.
    Corrupted,
    /// The checksums match, but no traces or fit could have given these values.
    Inconsistent,
    /// They hold something else than the receiver: this names what differs.
    Other(&'static str),
}

impl core::fmt::Display for Damage {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        match self {
            Self::Foreign => f.write_str("this is not a stored state or model of leak"),
            Self::Newer(version) => write!(
                f,
                "the state is of format version {version}, newer than this release's {VERSION}"
            ),
            Self::Truncated => f.write_str("the state is truncated"),
            Self::Corrupted => f.write_str("the state is corrupted: its checksum does not match"),
            Self::Inconsistent => f.write_str("the state's values contradict each other"),
            Self::Other(what) => write!(f, "the state is of another {what}"),
        }
    }
}

impl Damage {
    /// Reports this damage unless all is `well`.
    #[doc(hidden)]
    pub fn unless(self, well: bool) -> Result<()> {
        if well { Ok(()) } else { Err(Error::Stored(self)) }
    }
}

/// What a record holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind(pub u8);

#[allow(missing_docs, reason = "each is named after the type that it stands for")]
impl Kind {
    pub const HISTOGRAMS: Self = Self(1);
    pub const MOMENTS: Self = Self(2);
    pub const HIGHER_MOMENTS: Self = Self(3);
    pub const COVARIANCE: Self = Self(4);
    pub const CLASS_COVARIANCES: Self = Self(5);
    pub const SHARDS: Self = Self(6);
    pub const SCORE: Self = Self(7);
    pub const EXHAUSTIVE: Self = Self(16);
    pub const GAUSSIAN: Self = Self(17);
    pub const TEMPLATE: Self = Self(18);
    pub const CLASS_TEMPLATE: Self = Self(19);
}

/// How values map to bins, in stored form.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct StoredBins {
    /// 0 for none, 1 for codes, 2 for equal widths; 16 more for a pair.
    pub kind: u8,
    /// The number of bins of a pair's second sample.
    pub second_bins: u32,
    /// Two numbers for each sample.
    pub numbers: [f64; 4],
}

/// The start of a record.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    /// What the record holds.
    pub kind: Kind,
    /// The [`Sample::TAG`](crate::Sample::TAG) of its samples or parameters; 0 for whole counts.
    pub number: u8,
    /// The classes, the samples, and two sizes that depend on the kind.
    pub sizes: [usize; 4],
    /// The bins, if it has any.
    pub bins: StoredBins,
}

impl Header {
    /// A header without bins.
    pub fn new(kind: Kind, number: u8, sizes: [usize; 4]) -> Self {
        Self { kind, number, sizes, bins: StoredBins::default() }
    }

    /// The header at the start of `bytes`.
    pub fn peek(mut bytes: &[u8]) -> Result<Self> {
        Reader::new(&mut bytes).map(|(header, _)| header)
    }

    /// Checks that a `stored` header describes what this one does.
    pub fn check(&self, stored: &Self) -> Result<()> {
        Damage::Other("kind").unless(self.kind == stored.kind)?;
        Damage::Other("number type").unless(self.number == stored.number)?;
        for (index, of) in ["classes", "samples", "bins", "parts"].into_iter().enumerate() {
            Error::check_shape(of, self.sizes[index], stored.sizes[index])?;
        }
        Damage::Other("binning").unless(self.bins == stored.bins)
    }
}

/// Where stored bytes come from: a `&[u8]`, which is advanced, or [`Pieces`].
pub trait Input {
    /// Fills all of `bytes`, or returns `false` if too few are left.
    fn fill(&mut self, bytes: &mut [u8]) -> bool;
}

impl Input for &[u8] {
    #[inline]
    fn fill(&mut self, bytes: &mut [u8]) -> bool {
        self.split_off(..bytes.len()).map(|next| bytes.copy_from_slice(next)).is_some()
    }
}

/// Bytes as they arrive, such as from a serial port.
#[derive(Clone, Debug)]
pub struct Pieces<I>(pub I);

impl<I: Iterator<Item = u8>> Input for Pieces<I> {
    fn fill(&mut self, bytes: &mut [u8]) -> bool {
        bytes.iter_mut().all(|byte| self.0.next().map(|next| *byte = next).is_some())
    }
}

/// Hands a record to a sink in pieces of at most [`PIECE_LEN`] bytes.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "its checksum has none")]
pub struct Writer<'a> {
    sink: &'a mut dyn FnMut(&[u8]),
    piece: [u8; PIECE_LEN],
    len: usize,
    digest: Digest<'static, u32, Tables>,
}

impl Writer<'_> {
    /// Writes a header, what `payload` writes, and the checksum.
    pub fn record(
        header: &Header,
        sink: &mut dyn FnMut(&[u8]),
        payload: impl FnOnce(&mut Writer<'_>),
    ) {
        let mut writer = Writer { sink, piece: [0; PIECE_LEN], len: 0, digest: CRC.digest() };
        writer.bytes(&MAGIC);
        writer.bytes(&VERSION.to_le_bytes());
        writer.bytes(&[header.kind.0, header.number]);
        header.sizes.iter().for_each(|&size| writer.bytes(&(size as u32).to_le_bytes()));
        writer.bytes(&(header.bins.second_bins << 8 | u32::from(header.bins.kind)).to_le_bytes());
        header.bins.numbers.iter().for_each(|&number| writer.float(number));
        writer.seal();
        payload(&mut writer);
        writer.seal();
    }

    /// Writes bytes as they are.
    #[inline]
    pub fn bytes(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            if self.len >= PIECE_LEN {
                self.flush();
            }
            self.piece[self.len % PIECE_LEN] = byte;
            self.len += 1;
        }
    }

    /// Writes seven bits to a byte, lowest first; the top bit says that more follow.
    #[inline]
    pub fn count(&mut self, mut count: u64) {
        while count >= 0x80 {
            self.bytes(&[count as u8 | 0x80]);
            count >>= 7;
        }
        self.bytes(&[count as u8]);
    }

    /// Writes a signed number as a count, with the sign in the lowest bit.
    pub fn integer(&mut self, value: i64) {
        self.count((value << 1 ^ value >> 63) as u64);
    }

    /// Writes eight bytes, lowest first.
    pub fn float(&mut self, value: f64) {
        self.bytes(&value.to_le_bytes());
    }

    fn flush(&mut self) {
        let piece = &self.piece[..core::mem::take(&mut self.len).min(PIECE_LEN)];
        self.digest.update(piece);
        (self.sink)(piece);
    }

    /// Writes the checksum of all since the last one.
    fn seal(&mut self) {
        self.flush();
        (self.sink)(&core::mem::replace(&mut self.digest, CRC.digest()).finalize().to_le_bytes());
    }
}

/// Reads what a [`Writer`] wrote.
#[doc(hidden)]
#[expect(missing_debug_implementations, reason = "its checksum has none")]
pub struct Reader<'a, I> {
    input: &'a mut I,
    digest: Digest<'static, u32, Tables>,
}

impl<'a, I: Input> Reader<'a, I> {
    /// Reads and checks a header.
    pub fn new(input: &'a mut I) -> Result<(Header, Self)> {
        let mut reader = Self { input, digest: CRC.digest() };
        Damage::Foreign.unless(reader.bytes()? == MAGIC)?;
        let version = u16::from_le_bytes(reader.bytes()?);
        Damage::Newer(version).unless(version <= VERSION)?;
        let [kind, number] = reader.bytes()?;
        let mut header = Header::new(Kind(kind), number, [0; 4]);
        for size in &mut header.sizes {
            *size = u32::from_le_bytes(reader.bytes()?) as usize;
        }
        let word = u32::from_le_bytes(reader.bytes()?);
        (header.bins.kind, header.bins.second_bins) = (word as u8, word >> 8);
        for number in &mut header.bins.numbers {
            *number = reader.float()?;
        }
        reader.check_seal()?;
        Ok((header, reader))
    }

    /// Reads bytes as they are.
    #[inline]
    pub fn bytes<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        Damage::Truncated.unless(self.input.fill(&mut bytes))?;
        self.digest.update(&bytes);
        Ok(bytes)
    }

    /// Reads what [`Writer::count`] wrote.
    #[inline]
    pub fn count(&mut self) -> Result<u64> {
        let mut count = 0;
        for shift in (0..64).step_by(7) {
            let [byte] = self.bytes()?;
            count |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(count);
            }
        }
        Err(Error::Stored(Damage::Corrupted))
    }

    /// Reads what [`Writer::integer`] wrote.
    pub fn integer(&mut self) -> Result<i64> {
        self.count().map(|count| (count >> 1) as i64 ^ -((count & 1) as i64))
    }

    /// Reads what [`Writer::float`] wrote.
    pub fn float(&mut self) -> Result<f64> {
        self.bytes().map(f64::from_le_bytes)
    }

    /// Checks the checksum that ends the payload.
    pub fn check_seal(&mut self) -> Result<()> {
        let expected = core::mem::replace(&mut self.digest, CRC.digest()).finalize();
        let mut found = [0; 4];
        Damage::Truncated.unless(self.input.fill(&mut found))?;
        Damage::Corrupted.unless(u32::from_le_bytes(found) == expected)
    }
}

/// An accumulator or model that can be stored.
pub trait Save {
    /// Hands the stored form to `sink`, in pieces of at most [`PIECE_LEN`] bytes.
    fn save(&self, sink: &mut dyn FnMut(&[u8]));

    /// The stored form.
    #[cfg(feature = "alloc")]
    fn to_bytes(&self) -> alloc::vec::Vec<u8> {
        let mut bytes = alloc::vec::Vec::new();
        self.save(&mut |piece| bytes.extend_from_slice(piece));
        bytes
    }
}

/// A 64-bit checksum of all that `feed` hands to its sink, to tell contents apart.
#[cfg(feature = "alloc")]
pub fn fingerprint(feed: impl FnOnce(&mut dyn FnMut(&[u8]))) -> u64 {
    static WIDE: Crc<u64> = Crc::<u64>::new(&crc::CRC_64_XZ);
    let mut digest = WIDE.digest();
    feed(&mut |bytes| digest.update(bytes));
    digest.finalize()
}
