use core::fmt::Debug;
use core::ops::{AddAssign, SubAssign};

use leak_core::{Error, Float, Result};

mod sealed {
    pub trait Sealed {}
}

/// What a histogram's cells hold: counts in `u16`, `u32` or `u64`, or weights in `f32` or `f64`.
///
/// A float cell is full once adding 1 would no longer be exact.
pub trait Cell:
    sealed::Sealed + Copy + Debug + PartialOrd + AddAssign + SubAssign + Send + Sync + 'static
{
    /// An empty cell.
    const ZERO: Self;
    /// One trace.
    const ONE: Self;
    /// Whether adding and then subtracting always restores the cell.
    const EXACT: bool;

    /// The sum, unless it does not fit.
    fn checked_add(self, other: Self) -> Option<Self>;

    /// A number of traces, unless it does not fit.
    fn from_count(count: u64) -> Option<Self>;

    /// The nearest cell to a stored weight.
    fn from_weight(weight: f64) -> Self;

    /// The whole part of the value.
    fn to_count(self) -> u64;

    /// The value as a float.
    fn to<F: Float>(self) -> F;

    /// Refuses NaN and negative weights.
    fn check_weight(self) -> Result<()> {
        Error::check_setting(self >= Self::ZERO, "a weight", "be a number, and not negative")
    }
}

/// A [`Cell`] that counts whole traces, as confidence bounds and tests require.
pub trait Count: Cell + Into<u64> {}

macro_rules! cell {
    ($type:ty, exact: $exact:literal, $checked_add:item) => {
        impl sealed::Sealed for $type {}

        impl Cell for $type {
            const ZERO: Self = 0 as Self;
            const ONE: Self = 1 as Self;
            const EXACT: bool = $exact;

            #[inline(always)]
            $checked_add

            #[inline]
            fn from_count(count: u64) -> Option<Self> {
                (count as Self as u64 == count).then_some(count as Self)
            }

            fn from_weight(weight: f64) -> Self {
                weight as Self
            }

            #[inline]
            fn to_count(self) -> u64 {
                self as u64
            }

            #[inline(always)]
            fn to<F: Float>(self) -> F {
                // Not by way of `f64`, which a board may have to emulate.
                F::from(self).unwrap_or_else(F::nan)
            }
        }
    };
    (counts $($type:ty),*) => {$(
        impl Count for $type {}

        cell!($type, exact: true, fn checked_add(self, other: Self) -> Option<Self> {
            <$type>::checked_add(self, other)
        });
    )*};
    (weights $($type:ty),*) => {$(
        cell!($type, exact: false, fn checked_add(self, other: Self) -> Option<Self> {
            Some(self + other).filter(|&sum| sum < (1u64 << Self::MANTISSA_DIGITS) as Self)
        });
    )*};
}

cell!(counts u16, u32, u64);
cell!(weights f32, f64);
