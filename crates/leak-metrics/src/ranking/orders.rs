//! Guessing entropy and success rate: the true key's rank, over random orders of the traces.

#[cfg(feature = "alloc")]
use alloc::{vec, vec::Vec};

use leak_core::random::{shuffle, stream};
use leak_core::simd::{keep_lanes, prefetch, vectorized};
use leak_core::storage::prefix;
use leak_core::{Error, Result, parallel};

use super::{DEPTH, Evidence, UNITS_PER_NAT, middle_rank};

/// The guesses whose sums registers hold…
const STRIP: usize = 128;
/// …as `i32`, over this many traces. Together they move a sum by less than [`SETTLED`].
const RUN: usize = 32;
const SETTLED: i64 = 2 * RUN as i64 * (DEPTH * UNITS_PER_NAT) as i64;

/// How to average over orders of the attack traces.
///
/// All orders draw on the same traces, so they differ less and less as they use them up, and all
/// end at one rank. Have several times as many traces as the attack needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Orders {
    /// The number of random orders; 100 by default.
    pub count: u32,
    /// An attack succeeds if the true key's rank is at most this; 1 by default.
    pub success_rank: u32,
    /// The same seed gives the same orders on every target.
    pub seed: u64,
}

impl Default for Orders {
    fn default() -> Self {
        Self { count: 100, success_rank: 1, seed: 0 }
    }
}

impl Orders {
    leak_core::setters! { count: u32, success_rank: u32, seed: u64 }

    /// The length of the scratch space for [`Evidence::curves_in`].
    pub const fn scratch_len(guesses: usize, traces: usize) -> usize {
        guesses.saturating_add(traces)
    }

    pub(super) fn check(&self, traces: usize) -> Result<()> {
        let positive = self.count > 0 && self.success_rank > 0;
        Error::check_setting(positive, "the orders and the success rank", "each be at least 1")?;
        Error::check_limit("orders", 1 << 20, self.count as usize)?;
        if traces == 0 { Err(Error::NoTraces) } else { Ok(()) }
    }

    /// Halves sum exactly, so the order of the orders does not matter.
    fn tally(&self, signs: &[i64], guesses: usize, ranks: &mut [f64], successes: &mut [f64]) {
        for ((&signs, ranks), successes) in signs.iter().zip(ranks).zip(successes) {
            let rank = middle_rank(signs, guesses);
            *ranks += rank;
            *successes += f64::from(u8::from(rank <= self.success_rank.into()));
        }
    }

    fn average(&self, sums: [&mut [f64]; 2]) {
        sums.into_iter().flatten().for_each(|sum| *sum /= f64::from(self.count));
    }
}

/// How an attack fares. Entry i of each curve is for i + 1 traces.
#[cfg(feature = "alloc")]
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Curves {
    /// The true key's mean rank, from 1.
    pub guessing_entropy: Vec<f64>,
    /// The share of the orders in which the attack succeeds.
    pub success_rate: Vec<f64>,
}

/// The fewest traces from which on a `success_rate` stays at `rate` or above, if it ends there.
pub fn traces_to_reach(success_rate: &[f64], rate: f64) -> Option<usize> {
    let reached = success_rate.iter().rev().take_while(|&&success| success >= rate).count();
    (reached > 0).then(|| success_rate.len() - reached + 1)
}

impl<B: AsRef<[i32]>> Evidence<B> {
    /// The guessing entropy and the success rate, on all threads.
    #[cfg(feature = "alloc")]
    pub fn curves(&self, orders: &Orders) -> Result<Curves>
    where
        B: Sync,
    {
        let traces = self.traces();
        orders.check(traces)?;
        let (mut guessing_entropy, mut success_rate) = (vec![0.0; traces], vec![0.0; traces]);
        let follow = |order: core::ops::Range<usize>| {
            let mut scratch = vec![0; Orders::scratch_len(self.guesses, traces)];
            self.follow(orders.seed, order.start as u64, &mut scratch);
            scratch
        };
        parallel::in_order(orders.count as usize, 1, follow, |signs| {
            orders.tally(&signs, self.guesses, &mut guessing_entropy, &mut success_rate);
            Ok::<(), Error>(())
        })?;
        orders.average([&mut guessing_entropy, &mut success_rate]);
        Ok(Curves { guessing_entropy, success_rate })
    }

    /// The same curves, each with a place for each trace; entry i is for i + 1 traces.
    /// `scratch` has [`Orders::scratch_len`] places.
    pub fn curves_in(
        &self,
        orders: &Orders,
        guessing_entropy: &mut [f64],
        success_rate: &mut [f64],
        scratch: &mut [i64],
    ) -> Result<()> {
        orders.check(self.traces())?;
        let scratch = prefix(scratch, Orders::scratch_len(self.guesses, self.traces()))?;
        for curve in [&mut *guessing_entropy, &mut *success_rate] {
            Error::check_shape("places, one for each trace", self.traces(), curve.len())?;
            curve.fill(0.0);
        }
        for order in 0..orders.count {
            self.follow(orders.seed, order.into(), scratch);
            orders.tally(scratch, self.guesses, guessing_entropy, success_rate);
        }
        orders.average([guessing_entropy, success_rate]);
        Ok(())
    }

    /// Lays one order of the traces in `scratch`, and replaces each by the sum of the signs of the leads so far.
    fn follow(&self, seed: u64, order: u64, scratch: &mut [i64]) {
        let (steps, sums) = scratch.split_at_mut(self.traces());
        (0..).zip(&mut *steps).for_each(|(trace, step)| *step = trace);
        shuffle(&mut stream(seed, order), steps);
        sums.fill(0);
        vectorized(
            #[inline(always)]
            || {
                for run in parallel::blocks(steps.len(), RUN) {
                    let mut signs = [0; RUN];
                    let (strips, rest) = sums.as_chunks_mut::<STRIP>();
                    let (ahead, done) = (&steps[run.start..], strips.len() * STRIP);
                    for (strip, sums) in strips.iter_mut().enumerate() {
                        self.advance(ahead, strip * STRIP, sums, &mut signs);
                    }
                    for (guess, sum) in (done..).zip(rest) {
                        self.advance(ahead, guess, core::array::from_mut(sum), &mut signs);
                    }
                    steps[run].iter_mut().zip(signs).for_each(|(step, signs)| *step = signs.into());
                }
            },
        );
    }

    /// Adds a run of the traces `ahead` to the `sums` of the guesses from `first` on.
    #[inline(always)]
    fn advance<const N: usize>(
        &self,
        ahead: &[i64],
        first: usize,
        sums: &mut [i64; N],
        signs: &mut [i32; RUN],
    ) {
        let mut near = [0; N];
        for (near, sum) in near.iter_mut().zip(sums.iter_mut()) {
            *near = (*sum).clamp(-SETTLED, SETTLED) as i32;
            *sum -= i64::from(*near);
        }
        for (step, (&trace, signs)) in ahead.iter().zip(signs).enumerate() {
            keep_lanes::<N>();
            if let Some(&upcoming) = ahead.get(step + RUN).filter(|_| N > 1) {
                prefetch(&self.leads(upcoming as usize)[first..][..N]);
            }
            let mut total = 0;
            for (near, lead) in near.iter_mut().zip(&self.leads(trace as usize)[first..][..N]) {
                *near = near.wrapping_add(*lead);
                total = (*near).clamp(-1, 1).wrapping_add(total);
            }
            *signs += total;
        }
        sums.iter_mut().zip(near).for_each(|(sum, near)| *sum += i64::from(near));
    }
}
