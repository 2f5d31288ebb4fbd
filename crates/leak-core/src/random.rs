//! Seeded randomness that gives the same values on every target.

pub use rand_core::{Rng, SeedableRng};

pub use crate::noise::Noise;

/// The generator behind every seed.
pub type Generator = rand_xoshiro::Xoshiro256PlusPlus;

/// One of a seed's independent streams, for one fixed block of work.
pub fn stream(seed: u64, index: u64) -> Generator {
    // Mixed first, so that stream 1 of seed 0 is not stream 0 of seed 1.
    let mixed = rand_xoshiro::SplitMix64::seed_from_u64(seed).next_u64();
    Generator::seed_from_u64(mixed ^ index)
}

/// A uniform index below `len`, with a bias of at most `len`/2⁶⁴.
#[inline]
pub fn below(rng: &mut impl Rng, len: usize) -> usize {
    ((u128::from(rng.next_u64()) * len as u128) >> 64) as usize
}

/// Puts `items` in a uniformly random order.
pub fn shuffle<T>(rng: &mut impl Rng, items: &mut [T]) {
    for last in (1..items.len()).rev() {
        items.swap(last, below(rng, last + 1));
    }
}

/// Whether to take the next of `left` items, when `wanted` of them are still to be taken.
/// Asked for each item in turn, it makes every choice of that many equally likely.
#[inline]
pub fn takes(rng: &mut impl Rng, wanted: usize, left: usize) -> bool {
    wanted > 0 && below(rng, left) < wanted
}
