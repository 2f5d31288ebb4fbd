use core::f64::consts::FRAC_PI_2;

use crate::math::{INVERSE_FACTORIALS, ln, polynomial};
use crate::random::Rng;
use crate::simd::vectorized;

const PAIRS: usize = 16;

/// Standard normal draws, with the same bits on every target.
///
/// It uses the Box–Muller transform, many draws at a time.
#[derive(Clone, Debug)]
pub struct Noise {
    draws: [[f64; PAIRS]; 2],
    used: usize,
}

impl Default for Noise {
    fn default() -> Self {
        Self { draws: [[0.0; PAIRS]; 2], used: 2 * PAIRS }
    }
}

impl Noise {
    /// The noise's standard deviation at which a signal of this variance has the given SNR.
    pub fn deviation(signal_variance: f64, snr: f64) -> f64 {
        libm::sqrt(signal_variance / snr)
    }

    /// The next draw.
    #[inline(always)]
    pub fn draw(&mut self, rng: &mut impl Rng) -> f64 {
        if self.used >= Self::GROUP {
            self.next_group(rng);
            self.used = 0;
        }
        self.used += 1;
        self.draws.as_flattened()[self.used - 1]
    }

    /// The draws that take their random words together, when the first of them is asked for.
    #[doc(hidden)]
    pub const GROUP: usize = 2 * PAIRS;

    /// A whole group of draws. What was left of the last one is dropped.
    #[doc(hidden)]
    #[inline(always)]
    pub fn next_group(&mut self, rng: &mut impl Rng) -> &[f64] {
        let mut words = [[0; PAIRS]; 2];
        for word in words.as_flattened_mut() {
            *word = rng.next_u64();
        }
        self.refill(&words);
        self.draws.as_flattened()
    }

    #[inline(never)]
    fn refill(&mut self, words: &[[u64; PAIRS]; 2]) {
        const COSINE: [f64; 8] = {
            let mut terms = [0.0; 8];
            let mut i = 0;
            while i < terms.len() {
                terms[i] = INVERSE_FACTORIALS[2 * i] * if i % 2 == 0 { 1.0 } else { -1.0 };
                i += 1;
            }
            terms
        };
        let unit = |word: u64| f64::from_bits(1f64.to_bits() | word >> 12) - 1.0;
        let signed = |value: f64, bit: u64| f64::from_bits(value.to_bits() ^ bit << 63);
        self.used = Self::GROUP;
        vectorized(
            #[inline(always)]
            || {
                for (pair, (&size, &turn)) in words[0].iter().zip(&words[1]).enumerate() {
                    let radius = sqrt(-2.0 * ln(1.0 - unit(size)));
                    // An angle in the first quadrant; two spare bits reflect it.
                    let angle = FRAC_PI_2 * unit(turn);
                    let rest = FRAC_PI_2 - angle;
                    self.draws[0][pair] = signed(radius * polynomial(angle * angle, &COSINE), turn);
                    self.draws[1][pair] =
                        signed(radius * polynomial(rest * rest, &COSINE), turn >> 1);
                }
            },
        );
    }
}

/// Both are correctly rounded, and only the first vectorises.
#[inline(always)]
fn sqrt(value: f64) -> f64 {
    #[cfg(feature = "std")]
    return value.sqrt();
    #[cfg(not(feature = "std"))]
    libm::sqrt(value)
}
