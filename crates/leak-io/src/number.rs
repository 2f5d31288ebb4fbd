use std::fmt;
use std::str::FromStr;

use crate::Error;

/// The type of an array's values. Those that are no sample type are read as the next wider float.
///
/// It prints as, and parses from, `u8`, `i16`, `f32` and so on.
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
    pub(crate) const BYTE: Self = Self::Unsigned(1);

    pub(crate) fn size(self) -> usize {
        let (Self::Unsigned(size) | Self::Signed(size) | Self::Float(size)) = self;
        size.into()
    }

    /// Refuses the sizes that cannot be decoded.
    pub(crate) fn checked(self) -> Result<Self, String> {
        match self {
            Self::Unsigned(1 | 2 | 4 | 8) | Self::Signed(1 | 2 | 4 | 8) => Ok(self),
            Self::Float(2 | 4 | 8) => Ok(self),
            _ => Err(format!("values of type {self} cannot be read")),
        }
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

impl FromStr for Number {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let kinds = [Self::Unsigned, Self::Signed, Self::Float];
        let all = kinds.into_iter().flat_map(|kind| [1, 2, 4, 8].map(kind));
        all.flat_map(Self::checked).find(|number| number.to_string() == text).ok_or_else(|| {
            Error::new(text, "the types are u8, u16, u32, u64, i8, i16, i32, i64, f16, f32 and f64")
        })
    }
}

/// Which byte of a value comes first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ByteOrder {
    /// The least significant.
    #[default]
    Little,
    /// The most significant.
    Big,
}

impl ByteOrder {
    pub(crate) const NATIVE: Self =
        if cfg!(target_endian = "big") { Self::Big } else { Self::Little };

    /// The value of up to eight bytes.
    pub(crate) fn unsigned(self, bytes: &[u8]) -> u64 {
        let append = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        match self {
            Self::Little => bytes.iter().rev().fold(0, append),
            Self::Big => bytes.iter().fold(0, append),
        }
    }
}
