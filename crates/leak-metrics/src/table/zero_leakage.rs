use alloc::vec;
use alloc::vec::Vec;

use leak_core::math::ln;
use leak_core::random::{below, stream};
use leak_core::{Error, Result, parallel};

use super::{Count, Table};
use crate::special::chi_squared_tail;

/// The most permutations; the least p-value is one over one more than this.
const PERMUTATIONS: usize = 1999;

/// The permutations end once this many have reached the observed value (Besag and Clifford).
const ENOUGH_EXCEEDANCES: usize = 20;

/// The outcome of [`Table::zero_leakage_test`].
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ZeroLeakageTest {
    /// The chance of an eHI this high if nothing leaks. A large one does not show that nothing does.
    pub p_value: f64,
    /// The number of permutations behind it; 0 where the χ² law served.
    pub permutations: usize,
}

impl<C: Count> Table<'_, C> {
    /// Tests whether leakage and label are independent.
    ///
    /// If they are, 2n·ln 2·eHI is χ² with (K − 1)(B − 1) degrees of freedom for K classes and
    /// B bins, once the table is well filled. Williams' correction tells whether it is; if not,
    /// the labels are permuted at random, and the p-value is at least 1/2000.
    pub fn zero_leakage_test(&self, seed: u64) -> Result<ZeroLeakageTest> {
        let sums = self.sums()?;
        let occupied = |totals: Vec<u64>| -> Vec<usize> {
            totals.iter().filter(|&&t| t > 0).map(|&t| t as usize).collect()
        };
        let mut bins = vec![0; self.bins];
        for row in self.rows() {
            bins.iter_mut().zip(row).for_each(|(sum, &cell)| *sum += cell.into());
        }
        let (classes, bins) =
            (occupied(self.totals.iter().map(|&t| t.into()).collect()), occupied(bins));
        let traces: usize = classes.iter().sum();

        let n = traces as f64;
        let freedom = ((classes.len() - 1) * (bins.len() - 1)) as f64;
        let sparseness = |totals: &[usize]| totals.iter().map(|&t| n / t as f64).sum::<f64>() - 1.0;
        let inflation = sparseness(&classes) * sparseness(&bins) / (6.0 * n);
        if inflation <= 0.02 * libm::sqrt(2.0 * freedom) {
            let p_value = chi_squared_tail(2.0 * n * sums.plug_in(), freedom);
            return Ok(ZeroLeakageTest { p_value, permutations: 0 });
        }

        Error::check_limit("traces to permute", u32::MAX as usize, traces)?;
        let observed: f64 = self.rows().flatten().map(|cell| term(cell.to())).sum();
        let reaches = |round: core::ops::Range<usize>| {
            permuted(&classes, &bins, seed, round.start as u64) >= observed * (1.0 - 1e-12)
        };
        let (mut permutations, mut exceedances) = (0, 0);
        let ended_early = parallel::in_order(PERMUTATIONS, 1, reaches, |reached| {
            (permutations, exceedances) = (permutations + 1, exceedances + usize::from(reached));
            if exceedances == ENOUGH_EXCEEDANCES { Err(()) } else { Ok(()) }
        });
        let itself = usize::from(ended_early.is_ok());
        let p_value = (exceedances + itself) as f64 / (permutations + itself) as f64;
        Ok(ZeroLeakageTest { p_value, permutations })
    }
}

/// With the totals fixed, eHI rises with the sum of these.
fn term(count: f64) -> f64 {
    if count > 1.0 { count * ln(count) } else { 0.0 }
}

/// Σ c·ln c of a random table with the given totals.
fn permuted(classes: &[usize], bins: &[usize], seed: u64, round: u64) -> f64 {
    let mut rng = stream(seed, round);
    let mut urn: Vec<u32> =
        (0..).zip(bins).flat_map(|(bin, &total)| core::iter::repeat_n(bin, total)).collect();
    let (mut counts, mut sum) = (vec![0u32; bins.len()], 0.0);
    for &total in classes {
        for _ in 0..total {
            counts[urn.swap_remove(below(&mut rng, urn.len())) as usize] += 1;
        }
        sum += counts.iter_mut().map(|count| term(core::mem::take(count).into())).sum::<f64>();
    }
    sum
}
