//! Logarithm and exponential without branches or tables.
//!
//! Loops over them vectorise, a microcontroller runs them in a few dozen instructions, and they
//! give the same bits on every target.

use core::f64::consts::{LN_2, LOG2_E};

use fearless_simd::Simd;

use crate::Sample;
use crate::pack::{Pack, Vectors};
use crate::simd::Fusing;

/// The type that a metric or a model computes in: `f64`, or `f32` for a board with that FPU.
pub trait Float:
    Sample + bytemuck::Pod + num_traits::Float + num_traits::NumAssign + core::iter::Sum
{
    #[doc(hidden)]
    const PRECISE: bool;

    /// As many of them as a vector holds of `f32`.
    #[doc(hidden)]
    type Wide<S: Simd>: Pack<Self, Token = S>;

    /// A small whole number as an index.
    #[doc(hidden)]
    fn to_index(self) -> usize;

    /// Splits a positive normal number into m·2ᵉ with m in [√½, √2).
    #[doc(hidden)]
    fn split(self) -> (Self, Self);

    /// The nearest integer k, and 2ᵏ.
    #[doc(hidden)]
    fn round_with_power(self) -> (Self, Self);
}

macro_rules! float {
    ($type:ident, $bits:ty, $vector:ident) => {
        impl Float for $type {
            type Wide<S: Simd> = Vectors<S, S::$vector, { size_of::<$type>() / 4 }>;
            const PRECISE: bool = Self::MANTISSA_DIGITS > 24;

            #[inline(always)]
            fn to_index(self) -> usize {
                self as u32 as usize
            }

            #[inline(always)]
            fn split(self) -> (Self, Self) {
                const DIGITS: u32 = $type::MANTISSA_DIGITS - 1;
                let least = core::$type::consts::FRAC_1_SQRT_2.to_bits();
                let exponent = self.to_bits().wrapping_sub(least) as $bits >> DIGITS;
                let mantissa = (self.to_bits() as $bits).wrapping_sub(exponent << DIGITS);
                (Self::from_bits(mantissa as _), exponent as i32 as Self)
            }

            #[inline(always)]
            fn round_with_power(self) -> (Self, Self) {
                const DIGITS: u32 = $type::MANTISSA_DIGITS - 1;
                // Adding this leaves the biased exponent in the lowest bits.
                const SHIFT: $type =
                    1.5 * (1u64 << DIGITS) as $type + ($type::MAX_EXP - 1) as $type;
                let shifted = self + SHIFT;
                (shifted - SHIFT, Self::from_bits(shifted.to_bits() << DIGITS))
            }
        }
    };
}

float!(f32, i32, f32s);
float!(f64, i64, f64s);

/// Σ `coefficients[i]`·xⁱ.
#[inline(always)]
pub fn polynomial<F: Float>(x: F, coefficients: &[f64]) -> F {
    let mut terms = coefficients.iter().rev().map(|&c| F::nearest(c));
    let highest = terms.next().unwrap_or_else(F::zero);
    terms.fold(highest, |sum, c| sum * x + c)
}

/// 1/0!, 1/1!, 1/2!, …
pub const INVERSE_FACTORIALS: [f64; 16] = {
    let mut terms = [1.0; 16];
    let mut i = 1;
    while i < terms.len() {
        terms[i] = terms[i - 1] / i as f64;
        i += 1;
    }
    terms
};

/// The natural logarithm of a finite `x` ≥ 0. A subnormal counts as the least normal number.
#[inline(always)]
pub fn ln<F: Float>(x: F) -> F {
    let least = F::min_positive_value();
    let logarithm = logarithm(if x < least { least } else { x }, 1.0);
    if x == F::zero() { F::neg_infinity() } else { logarithm }
}

/// The logarithm to base 2 of a number that is known to be positive and normal.
#[inline(always)]
pub fn log2_normal<F: Float>(x: F) -> F {
    logarithm(x, LOG2_E)
}

/// `unit`·ln `x`; the constants take the unit at compile time.
#[inline(always)]
fn logarithm<F: Float>(x: F, unit: f64) -> F {
    // ln m = 2·atanh(s), with s = (m − 1)/(m + 1).
    let coefficient = |term: u8| F::nearest(2.0 * unit / f64::from(2 * term + 1));
    let (mantissa, exponent) = x.split();
    let s = (mantissa - F::one()) / (mantissa + F::one());
    let last = if F::PRECISE { 9 } else { 3 };
    let mut series = coefficient(last);
    for term in (0..last).rev() {
        series = series * (s * s) + coefficient(term);
    }
    s * series + exponent * F::nearest(LN_2 * unit)
}

/// eˣ for `x` up to 80, within 10⁻¹¹ of its value in `f64`. What would be subnormal is 0.
#[inline(always)]
pub fn exp<F: Float>(x: F) -> F {
    exp_fused(Fusing::OFF, x)
}

/// [`exp`], with fused operations if they are allowed.
#[inline(always)]
pub fn exp_fused<F: Float>(fusing: Fusing, x: F) -> F {
    // (2ʳ − 1)/r for r within ±½, interpolated at Chebyshev's nodes.
    const SERIES: [f64; 8] = [
        LN_2 - 3.1126e-12,
        0.240_226_506_958_885_53,
        0.055_504_109_063_239_875,
        0.009_618_129_135_214_126,
        0.001_333_347_847_555_513,
        0.000_154_034_752_051_375_3,
        1.530_370_022_652_836e-5,
        1.325_080_111_020_191e-6,
    ];
    let (least, exponent) =
        (F::nearest(if F::PRECISE { -700.0 } else { -86.0 }), x * F::nearest(LOG2_E));
    let (k, power) = exponent.round_with_power();
    let rest = if F::PRECISE {
        exponent - k
    } else {
        // In two parts, of which the first is short enough for an exact product.
        let first = fusing.mul_add(k, F::nearest(-0.693_359_375), x);
        fusing.mul_add(k, F::nearest(0.693_359_375 - LN_2), first) * F::nearest(LOG2_E)
    };
    // Even and odd terms apart, which halves the chain of operations that wait for each other.
    let (square, mut even, mut odd) = (rest * rest, F::nearest(SERIES[7]), F::nearest(SERIES[6]));
    for i in [5, 3, 1] {
        (even, odd) = (
            fusing.mul_add(even, square, F::nearest(SERIES[i])),
            fusing.mul_add(odd, square, F::nearest(SERIES[i - 1])),
        );
    }
    let series = fusing.mul_add(odd, rest, fusing.mul_add(even, square, F::one()));
    if x < least { F::zero() } else { series * power }
}

/// Nats as bits.
#[inline(always)]
pub fn bits<F: Float>(nats: F) -> F {
    nats * F::nearest(LOG2_E)
}

/// Σ aᵢ·bᵢ, in an order that vectorises.
#[inline(always)]
pub fn dot(a: &[f64], b: &[f64]) -> f64 {
    let len = a.len().min(b.len());
    let ((a, a_rest), (b, b_rest)) = (a[..len].as_chunks::<8>(), b[..len].as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        for lane in 0..8 {
            sums[lane] += a[lane] * b[lane];
        }
    }
    sums.iter().sum::<f64>() + a_rest.iter().zip(b_rest).map(|(a, b)| a * b).sum::<f64>()
}

/// Adds `scale`·`terms` to `sums`.
#[inline(always)]
pub fn add_scaled<F: Float>(sums: &mut [F], scale: F, terms: &[F]) {
    for (sum, &term) in sums.iter_mut().zip(terms) {
        *sum += scale * term;
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    #[test]
    fn ln_and_exp_agree_with_libm() {
        for step in -8000..8000 {
            let x = f64::from(step) * 0.01001;
            let y = libm::exp(x);
            assert_relative_eq!(exp(x), y, epsilon = 0.0, max_relative = 1e-11);
            assert_relative_eq!(ln(y), libm::log(y), max_relative = 2e-15);
            let (x, y) = (x as f32, y as f32);
            assert_relative_eq!(exp(x), libm::expf(x), epsilon = 0.0, max_relative = 3e-7);
            assert_relative_eq!(ln(y), libm::logf(y), max_relative = 4e-7);
        }
    }

    #[test]
    fn zero_and_minus_infinity_map_to_each_other() {
        assert_eq!((ln(0.0), exp(f64::NEG_INFINITY), exp(-1e9)), (f64::NEG_INFINITY, 0.0, 0.0));
        assert_eq!((ln(0f32), exp(f32::NEG_INFINITY)), (f32::NEG_INFINITY, 0.0));
        assert_eq!((ln(1.0), exp(0.0)), (0.0, 1.0));
    }
}
