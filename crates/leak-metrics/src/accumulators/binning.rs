use leak_core::store::StoredBins;
use leak_core::{Error, Result, Sample};

/// Maps values to the bins of a histogram, which knows how many there are.
pub trait Binning: Copy + PartialEq + Sync {
    /// The number of consecutive samples that choose one bin: 1, or 2 for a [`Pair`].
    const ARITY: usize = 1;

    /// The bin of [`ARITY`](Self::ARITY) values. Values below the first bin, and NaN, give an
    /// index past any histogram's end. The index must not fall as a single value rises.
    fn bin<T: Sample>(&self, values: &[T]) -> usize;

    /// Writes values that stand for `bin`, and fall in it.
    fn centre(&self, bin: usize, values: &mut [f64]);

    /// The number of consecutive bins that differ only in the last value, if there are two values.
    fn row_len(&self) -> Option<usize> {
        None
    }

    /// The stored form.
    fn to_stored(&self) -> StoredBins;

    /// The binning that `stored` describes, if it is of this type.
    fn from_stored(stored: StoredBins) -> Option<Self>;
}

/// Bins for integer codes, found without floating point. Floats are rounded to the nearest code.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Codes {
    first: i32,
    shift: u8,
}

impl Codes {
    /// A bin for each code, from `first` on.
    pub const fn new(first: i32) -> Self {
        Self { first, shift: 0 }
    }

    /// Drops this many low `bits`, at most 16, so that a bin holds 2^`bits` codes.
    #[must_use]
    pub const fn dropping(self, bits: u8) -> Self {
        Self { shift: if bits < 16 { bits } else { 16 }, ..self }
    }
}

impl Binning for Codes {
    #[inline(always)]
    fn bin<T: Sample>(&self, values: &[T]) -> usize {
        // The arithmetic shift keeps a code below the first negative, and so past the end.
        (values[0].code().wrapping_sub(self.first) >> self.shift) as u32 as usize
    }

    fn centre(&self, bin: usize, values: &mut [f64]) {
        values[0] = f64::from(self.first) + (bin as f64 + 0.5) * f64::from(1 << self.shift) - 0.5;
    }

    fn to_stored(&self) -> StoredBins {
        StoredBins {
            kind: 1,
            second_bins: 0,
            numbers: [self.first.into(), self.shift.into(), 0.0, 0.0],
        }
    }

    fn from_stored(stored: StoredBins) -> Option<Self> {
        Some(Self::new(stored.numbers[0] as i32).dropping(stored.numbers[1] as u8))
            .filter(|codes| codes.to_stored() == stored)
    }
}

/// [`Codes`] that are known at compile time: from `FIRST` on, without the low `DROPPED` bits.
///
/// It takes no memory, so a `static` histogram stays in `.bss`, and it saves instructions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FixedCodes<const FIRST: i32 = 0, const DROPPED: u8 = 0>;

impl<const FIRST: i32, const DROPPED: u8> FixedCodes<FIRST, DROPPED> {
    const CODES: Codes = Codes::new(FIRST).dropping(DROPPED);
}

impl<const FIRST: i32, const DROPPED: u8> Binning for FixedCodes<FIRST, DROPPED> {
    #[inline(always)]
    fn bin<T: Sample>(&self, values: &[T]) -> usize {
        Self::CODES.bin(values)
    }

    fn centre(&self, bin: usize, values: &mut [f64]) {
        Self::CODES.centre(bin, values);
    }

    fn to_stored(&self) -> StoredBins {
        Self::CODES.to_stored()
    }

    fn from_stored(stored: StoredBins) -> Option<Self> {
        (stored == Self.to_stored()).then_some(Self)
    }
}

/// Bins of equal width. Each includes its lower edge and not its upper one.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Uniform {
    low: f64,
    width: f64,
}

impl Uniform {
    /// Bins of this `width`, from `low` on.
    pub const fn new(low: f64, width: f64) -> Result<Self> {
        if low.is_finite() && width.is_normal() && width > 0.0 {
            Ok(Self { low, width })
        } else {
            Err(Error::Setting { name: "bins", rule: "have a finite start and a positive width" })
        }
    }
}

impl Binning for Uniform {
    #[inline(always)]
    fn bin<T: Sample>(&self, values: &[T]) -> usize {
        let position = (values[0].widen() - self.low) / self.width;
        (if position >= 0.0 { position as u32 } else { u32::MAX }) as usize
    }

    fn centre(&self, bin: usize, values: &mut [f64]) {
        values[0] = self.low + (bin as f64 + 0.5) * self.width;
    }

    fn to_stored(&self) -> StoredBins {
        StoredBins { kind: 2, second_bins: 0, numbers: [self.low, self.width, 0.0, 0.0] }
    }

    fn from_stored(stored: StoredBins) -> Option<Self> {
        Self::new(stored.numbers[0], stored.numbers[1])
            .ok()
            .filter(|bins| bins.to_stored() == stored)
    }
}

/// [`Codes`] or [`Uniform`], chosen at run time.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "each variant is the type of its name")]
#[non_exhaustive]
pub enum AnyBins {
    Codes(Codes),
    Uniform(Uniform),
}

impl Binning for AnyBins {
    #[inline(always)]
    fn bin<T: Sample>(&self, values: &[T]) -> usize {
        match self {
            Self::Codes(codes) => codes.bin(values),
            Self::Uniform(uniform) => uniform.bin(values),
        }
    }

    fn centre(&self, bin: usize, values: &mut [f64]) {
        match self {
            Self::Codes(codes) => codes.centre(bin, values),
            Self::Uniform(uniform) => uniform.centre(bin, values),
        }
    }

    fn to_stored(&self) -> StoredBins {
        match self {
            Self::Codes(codes) => codes.to_stored(),
            Self::Uniform(uniform) => uniform.to_stored(),
        }
    }

    fn from_stored(stored: StoredBins) -> Option<Self> {
        Codes::from_stored(stored)
            .map(Self::Codes)
            .or(Uniform::from_stored(stored).map(Self::Uniform))
    }
}

/// Joint bins of two samples: the first's bin × `second_bins` + the second's bin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair<B> {
    /// The binning of the first sample.
    pub first: B,
    /// The binning of the second sample.
    pub second: B,
    /// The number of bins of the second sample.
    pub second_bins: usize,
}

impl<B: Binning> Binning for Pair<B> {
    const ARITY: usize = {
        assert!(B::ARITY == 1, "a pair is made of two single samples");
        2
    };

    #[inline(always)]
    fn bin<T: Sample>(&self, values: &[T]) -> usize {
        let (first, second) = (self.first.bin(values), self.second.bin(&values[1..]));
        if second < self.second_bins {
            first.saturating_mul(self.second_bins).saturating_add(second)
        } else {
            usize::MAX
        }
    }

    fn centre(&self, bin: usize, values: &mut [f64]) {
        self.first.centre(bin / self.second_bins.max(1), values);
        self.second.centre(bin % self.second_bins.max(1), &mut values[1..]);
    }

    fn row_len(&self) -> Option<usize> {
        Some(self.second_bins.max(1))
    }

    fn to_stored(&self) -> StoredBins {
        let (first, second) = (self.first.to_stored(), self.second.to_stored());
        let numbers = [first.numbers[0], first.numbers[1], second.numbers[0], second.numbers[1]];
        StoredBins { kind: first.kind + 16, second_bins: self.second_bins as u32, numbers }
    }

    fn from_stored(stored: StoredBins) -> Option<Self> {
        let single = |at: usize| {
            let numbers = [stored.numbers[at], stored.numbers[at + 1], 0.0, 0.0];
            B::from_stored(StoredBins {
                kind: stored.kind.checked_sub(16)?,
                second_bins: 0,
                numbers,
            })
        };
        Some(Self {
            first: single(0)?,
            second: single(2)?,
            second_bins: stored.second_bins as usize,
        })
    }
}
