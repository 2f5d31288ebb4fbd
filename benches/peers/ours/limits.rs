//! What the machine can do at best, on all threads.

use std::hint::black_box;

use fearless_simd::{Simd, dispatch, prelude::*};
use leak_core::simd::{level, vectorized};
use rayon::prelude::*;

use crate::{Outcome, best_time};

const STEPS: usize = 1 << 22;
const CHAINS: usize = 12;

/// Prints bytes read, `f64` operations and 16-bit operations a second. A multiply-add is two.
pub fn print() -> Outcome<()> {
    let words = vec![1u64; 50_000_000];
    let sum = |part: &[u64]| {
        vectorized(
            #[inline(always)]
            || part.iter().sum::<u64>(),
        )
    };
    let (time, ..) = best_time(|| Ok(words.par_chunks(1 << 18).map(sum).sum::<u64>()))?;
    let rate = |kernel: fn() -> usize| -> Outcome<f64> {
        let (time, _, operations) = best_time(|| Ok(rayon::broadcast(|_| kernel())))?;
        Ok(operations.iter().sum::<usize>() as f64 / time)
    };
    let floats = rate(|| dispatch!(level(), simd => float_chains(simd)))?;
    let codes = rate(|| dispatch!(level(), simd => code_chains(simd)))?;
    println!("{} {floats} {codes}", size_of_val(&words[..]) as f64 / time);
    Ok(())
}

#[inline(always)]
fn float_chains<S: Simd>(simd: S) -> usize {
    let (mut chains, factor) =
        black_box(([S::f64s::splat(simd, 1.0); CHAINS], S::f64s::splat(simd, 0.5)));
    for _ in 0..STEPS {
        for chain in &mut chains {
            *chain = chain.mul_add(factor, factor);
        }
    }
    black_box(chains);
    2 * STEPS * CHAINS * S::f64s::LEN
}

#[inline(always)]
fn code_chains<S: Simd>(simd: S) -> usize {
    let (mut chains, factor) =
        black_box(([S::i32s::splat(simd, 1); CHAINS], S::i16s::splat(simd, 3)));
    for _ in 0..STEPS {
        for chain in &mut chains {
            *chain += chain.bitcast::<S::i16s>().pairwise_dot_product(factor);
        }
    }
    black_box(chains);
    2 * STEPS * CHAINS * S::i16s::LEN
}
