use core::fmt::Debug;
use core::ops::{Add, AddAssign, Mul, Sub};

use crate::Result;
#[cfg(feature = "alloc")]
use crate::source::{Batch, Block};
use crate::store::{Input, Reader, Writer};

/// The largest magnitude of a sample: sums of fourth powers must stay finite.
pub const MAX_MAGNITUDE: f64 = 1e60;

mod sealed {
    pub trait Sealed {}
}

/// The type of a trace's values: `u8`, `i8`, `u16`, `i16`, `f32` or `f64`.
pub trait Sample:
    sealed::Sealed + Copy + Debug + Default + PartialOrd + Send + Sync + 'static
{
    /// What sums of these samples are kept in: `i64`, which is exact, for integers.
    type Sum: Sum;

    /// The least and the greatest value of an integer type.
    const LIMITS: Option<[Self; 2]>;

    /// The type's number in the stored format.
    const TAG: u8;

    /// The value, exactly.
    fn widen(self) -> f64;

    /// The nearest value of this type; integers saturate.
    fn nearest(value: f64) -> Self;

    /// The nearest integer. NaN gives `i32::MIN`.
    fn code(self) -> i32;

    /// Whether the value is a number within [`MAX_MAGNITUDE`].
    fn is_usable(self) -> bool;

    #[doc(hidden)]
    #[cfg(feature = "alloc")]
    fn erase(block: Block<'_, Self>) -> Batch<'_>;

    #[doc(hidden)]
    #[cfg(feature = "alloc")]
    fn recover<'a, 'b>(batch: &'b Batch<'a>) -> Option<&'b Block<'a, Self>>;
}

/// The nearest integer from `least` to `greatest`, half to even; NaN gives the least.
/// Unlike a cast, it vectorises.
#[inline(always)]
fn round(value: f64, least: f64, greatest: f64) -> i32 {
    // Adding this leaves the integer in the lowest bits.
    const SHIFT: f64 = 1.5 * (1u64 << 52) as f64;
    let raised = if value > least { value } else { least };
    ((if raised < greatest { raised } else { greatest }) + SHIFT).to_bits() as i32
}

macro_rules! sample {
    ($type:ty, $variant:ident, $($kind:item)*) => {
        impl sealed::Sealed for $type {}

        impl Sample for $type {
            $($kind)*

            #[inline(always)]
            fn widen(self) -> f64 {
                self.into()
            }

            #[cfg(feature = "alloc")]
            fn erase(block: Block<'_, Self>) -> Batch<'_> {
                Batch::$variant(block)
            }

            #[cfg(feature = "alloc")]
            fn recover<'a, 'b>(batch: &'b Batch<'a>) -> Option<&'b Block<'a, Self>> {
                if let Batch::$variant(block) = batch { Some(block) } else { None }
            }
        }
    };
    (integers $($type:ty, $variant:ident = $tag:literal);*) => {$(
        sample! { $type, $variant,
            type Sum = i64;
            const TAG: u8 = $tag;
            const LIMITS: Option<[Self; 2]> = Some([Self::MIN, Self::MAX]);

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                round(value, Self::MIN.into(), Self::MAX.into()) as Self
            }

            #[inline(always)]
            fn code(self) -> i32 {
                self.into()
            }

            #[inline(always)]
            fn is_usable(self) -> bool {
                true
            }
        }
    )*};
    (floats $($type:ty, $variant:ident = $tag:literal);*) => {$(
        sample! { $type, $variant,
            type Sum = f64;
            const TAG: u8 = $tag;
            const LIMITS: Option<[Self; 2]> = None;

            #[inline(always)]
            fn nearest(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn code(self) -> i32 {
                round(self.into(), i32::MIN.into(), i32::MAX.into())
            }

            #[inline(always)]
            fn is_usable(self) -> bool {
                self.abs() <= const { (MAX_MAGNITUDE as Self).min(Self::MAX) }
            }
        }
    )*};
}

sample!(integers u8, U8 = 1; i8, I8 = 2; u16, U16 = 3; i16, I16 = 4);
sample!(floats f32, F32 = 5; f64, F64 = 6);

/// What an accumulator keeps its sums in: `i64` or `f64`.
pub trait Sum:
    sealed::Sealed
    + Copy
    + Debug
    + PartialOrd
    + Send
    + Sync
    + Add<Output = Self>
    + AddAssign
    + Sub<Output = Self>
    + Mul<Output = Self>
    + 'static
{
    /// The empty sum.
    const ZERO: Self;

    /// Whether sums are free of rounding.
    const EXACT: bool;

    /// A sample as a term of a sum.
    fn of<T: Sample>(sample: T) -> Self;

    /// A value that is whole wherever this type is.
    fn from_f64(value: f64) -> Self;

    /// The sum, rounded.
    fn to_f64(self) -> f64;

    /// Writes the sum in the stored format.
    #[doc(hidden)]
    fn write(self, writer: &mut Writer<'_>);

    /// Reads what [`write`](Self::write) wrote.
    #[doc(hidden)]
    fn read(reader: &mut Reader<'_, impl Input>) -> Result<Self>;

    /// Σ (x − x̄)(y − ȳ) over `count` pairs, from Σx, Σy and Σxy.
    fn scatter(count: u64, x: Self, y: Self, xy: Self) -> f64;
}

impl sealed::Sealed for i64 {}

impl Sum for i64 {
    const ZERO: Self = 0;
    const EXACT: bool = true;

    fn write(self, writer: &mut Writer<'_>) {
        writer.integer(self);
    }

    fn read(reader: &mut Reader<'_, impl Input>) -> Result<Self> {
        reader.integer()
    }

    #[inline(always)]
    fn of<T: Sample>(sample: T) -> Self {
        sample.code().into()
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as Self
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self as f64
    }

    #[inline]
    fn scatter(count: u64, x: Self, y: Self, xy: Self) -> f64 {
        #[cold]
        #[inline(never)]
        fn slowly(wide: i128) -> f64 {
            wide as f64
        }
        // So few 16-bit codes cannot overflow, and this vectorises.
        if count < 1 << 15 {
            return (count as i64).wrapping_mul(xy).wrapping_sub(x.wrapping_mul(y)) as f64
                / count as f64;
        }
        let scaled = i128::from(count) * i128::from(xy) - i128::from(x) * i128::from(y);
        i64::try_from(scaled).map_or_else(|_| slowly(scaled), |narrow| narrow as f64) / count as f64
    }
}

impl Sum for f64 {
    const ZERO: Self = 0.0;
    const EXACT: bool = false;

    fn write(self, writer: &mut Writer<'_>) {
        writer.float(self);
    }

    fn read(reader: &mut Reader<'_, impl Input>) -> Result<Self> {
        reader.float()
    }

    #[inline(always)]
    fn of<T: Sample>(sample: T) -> Self {
        sample.widen()
    }

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }

    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }

    #[inline]
    fn scatter(count: u64, x: Self, y: Self, xy: Self) -> f64 {
        xy - x * y / count as f64
    }
}
