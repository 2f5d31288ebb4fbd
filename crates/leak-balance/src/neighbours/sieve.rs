//! Meets each pair of rows once, in a blocked matrix product of their codes, and measures only the
//! pairs that may be nearer than either row's last neighbour.

use alloc::vec::Vec;
use core::convert::Infallible;

use fearless_simd::{Simd, dispatch, prelude::*};
use leak_core::{Sample, parallel, simd};

use super::blocks::{Codes, Found, PANEL, partition};
use super::coarse::Coder;
use super::{Rows, Watch, distance, offer};

/// The products held in registers are this many vectors wide.
const WIDE: usize = 2;

pub fn search<T: Sample, E>(
    row: Rows<'_, T>,
    count: usize,
    table: &mut [u32],
    watch: Watch<'_, E>,
) -> Result<(), E> {
    let rows = table.len() / count;
    let (sieve, work) = (Sieve { coder: Coder::new(row, rows), count }, rows.saturating_mul(256));
    let Ok(mut blocks) = parallel::try_map(work, partition(row, rows).into_iter(), |rows| {
        let codes = Codes::new(row, rows, &sieve.coder);
        let mut found = Found::new(&codes, count);
        sieve.meet(row, (&codes, &mut found), None);
        Ok::<_, Infallible>((codes, found))
    });
    // In each round, block i meets block i XOR round: no block twice, and near blocks first.
    let rounds = blocks.len().next_power_of_two();
    for round in 1..rounds {
        watch(round, rounds)?;
        let mut idle: Vec<_> = blocks.iter_mut().map(Some).collect();
        let pairs = (0..idle.len())
            .filter_map(|block| Some((idle[block].take()?, idle.get_mut(block ^ round)?.take()?)));
        parallel::for_each(work, pairs, |((ours, our_found), (theirs, their_found))| {
            let gap = ours.gap(theirs);
            if gap == 0 || gap <= our_found.reach(ours).max(their_found.reach(theirs)) {
                sieve.meet(row, (ours, our_found), Some((theirs, their_found)));
            }
        });
    }
    for (codes, found) in &blocks {
        for (&row, nearest) in codes.rows.iter().zip(found.nearest.chunks_exact(count)) {
            table[row as usize * count..][..count].copy_from_slice(nearest);
        }
    }
    Ok(())
}

type Block<'a> = (&'a Codes, &'a mut Found);

struct Sieve {
    coder: Coder,
    count: usize,
}

impl Sieve {
    /// Meets the rows of one block with those of another, or with each other.
    fn meet<T: Sample>(&self, row: Rows<'_, T>, down: Block<'_>, across: Option<Block<'_>>) {
        dispatch!(simd::level(), simd => self.meet_in_registers(simd, row, down, across));
    }

    #[inline(always)]
    fn meet_in_registers<S: Simd, T: Sample>(
        &self,
        simd: S,
        row: Rows<'_, T>,
        down: Block<'_>,
        across: Option<Block<'_>>,
    ) {
        // The widest vectors come with twice the registers.
        if S::i32s::LEN == 16 {
            self.meet_in_tiles::<S, T, 8>(simd, row, down, across);
        } else {
            self.meet_in_tiles::<S, T, 4>(simd, row, down, across);
        }
    }

    #[inline(always)]
    fn meet_in_tiles<S: Simd, T: Sample, const TALL: usize>(
        &self,
        simd: S,
        row: Rows<'_, T>,
        (down, down_found): Block<'_>,
        across: Option<Block<'_>>,
    ) {
        let (lanes, alone) = (S::i32s::LEN, across.is_none());
        let (across, mut across_found) = across.map_or((down, None), |(c, found)| (c, Some(found)));
        for left in (0..across.rows.len()).step_by(WIDE * lanes) {
            let end = down.rows.len().min(if alone { left + WIDE * lanes } else { usize::MAX });
            for top in (0..end).step_by(TALL) {
                let products = multiply::<S, TALL>(simd, (down, top), (across, left));
                let gates = &across_found.as_deref().unwrap_or(down_found).gates;
                let Some(mut passed) = sift::<S, TALL>(
                    simd,
                    &products,
                    [&down.norms[top..], &down_found.gates[top..]],
                    [&across.norms[left..], &gates[left..]],
                ) else {
                    continue;
                };
                while let Some(bit) = take_lowest(&mut passed) {
                    let (i, j) = (top + bit / PANEL, left + bit % PANEL);
                    if alone && i >= j {
                        continue;
                    }
                    let (ours, theirs) = (down.rows[i], across.rows[j]);
                    let distance = distance(row.at(ours as usize), row.at(theirs as usize));
                    self.offer((down, down_found), i, theirs, distance);
                    let found = across_found.as_deref_mut().unwrap_or(down_found);
                    self.offer((across, found), j, ours, distance);
                }
            }
        }
    }

    #[inline(always)]
    fn offer(&self, (codes, found): Block<'_>, place: usize, row: u32, distance: f64) {
        let list = place * self.count..(place + 1) * self.count;
        let distances = &mut found.distances[list.clone()];
        if offer(&mut found.nearest[list], distances, row, distance) {
            found.gates[place] = codes.norms[place] - self.coder.reach(distances[self.count - 1]);
        }
    }
}

/// The dot products of `TALL` rows from `top` on with `WIDE` vectors of rows from `left` on.
#[inline(always)]
fn multiply<S: Simd, const TALL: usize>(
    simd: S,
    (down, top): (&Codes, usize),
    (across, left): (&Codes, usize),
) -> [[S::i32s; WIDE]; TALL] {
    let lanes = S::i32s::LEN;
    let (row, column) = (top % PANEL / TALL * TALL, left % PANEL / (WIDE * lanes) * WIDE * lanes);
    let mut products = [[S::i32s::splat(simd, 0); WIDE]; TALL];
    for (down, across) in down.panel(top).iter().zip(across.panel(left)) {
        for v in 0..WIDE {
            let b = S::i32s::from_slice(simd, &across[column + v * lanes..][..lanes]);
            for i in 0..TALL {
                let a = S::i32s::splat(simd, down[row + i]).bitcast::<S::i16s>();
                products[i][v] += a.pairwise_dot_product(b.bitcast::<S::i16s>());
            }
        }
    }
    products
}

/// A bit for each pair of the tile that is within either row's reach, [`PANEL`] bits to a row.
/// Each side gives its norms and its gates.
#[inline(always)]
fn sift<S: Simd, const TALL: usize>(
    simd: S,
    products: &[[S::i32s; WIDE]; TALL],
    down: [&[i32]; 2],
    across: [&[i32]; 2],
) -> Option<[u64; 4]> {
    let lanes = S::i32s::LEN;
    let (norms, gates) = (&down[0][..TALL], &down[1][..TALL]);
    let (mut margins, mut widest) = (*products, S::i32s::splat(simd, -1));
    for v in 0..WIDE {
        let their_norms = S::i32s::from_slice(simd, &across[0][v * lanes..][..lanes]);
        let their_gates = S::i32s::from_slice(simd, &across[1][v * lanes..][..lanes]);
        for i in 0..TALL {
            margins[i][v] -= (their_norms + gates[i]).min(their_gates + norms[i]);
            widest = widest.max(margins[i][v]);
        }
    }
    if !widest.simd_ge(0).any_true() {
        return None;
    }
    let mut passed = [0; 4];
    for (i, margins) in margins.iter().enumerate() {
        for (v, margin) in margins.iter().enumerate() {
            passed[i / 2] |= margin.simd_ge(0).to_bitmask() << (i % 2 * PANEL + v * lanes);
        }
    }
    Some(passed)
}

#[inline(always)]
fn take_lowest(bits: &mut [u64; 4]) -> Option<usize> {
    let word = (0..4).fold(0u32, |set, word| set | u32::from(bits[word] != 0) << word);
    let word = word.trailing_zeros() as usize;
    let bits = bits.get_mut(word)?;
    let bit = bits.trailing_zeros() as usize;
    *bits &= *bits - 1;
    Some(64 * word + bit)
}
