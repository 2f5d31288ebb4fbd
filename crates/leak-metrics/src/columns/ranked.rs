use alloc::vec;
use alloc::vec::Vec;

/// The most steps that a lattice spans: an ADC of 16 bits.
const LATTICE_STEPS: f64 = 65_536.0;

/// A column as the rank of each entry among its distinct values.
pub struct Ranked {
    pub ranks: Vec<u32>,
    /// The distinct values, rising.
    pub values: Vec<f64>,
    /// How often each occurs.
    pub counts: Vec<u32>,
}

impl Ranked {
    /// `column` is finite and not empty.
    pub fn new(column: &[f64]) -> Self {
        let (low, high) = column.iter().fold((f64::MAX, f64::MIN), |(low, high), &x| {
            (if x < low { x } else { low }, if x > high { x } else { high })
        });
        let mut ranked =
            Self { ranks: vec![0; column.len()], values: Vec::new(), counts: Vec::new() };
        if high - low <= 4.0 * column.len() as f64
            && column.iter().all(|&x| f64::from(x as i32) == x)
        {
            // Codes are counted, not sorted.
            let mut slots = vec![0; (high - low) as usize + 1];
            column.iter().for_each(|x| slots[(x - low) as usize] += 1);
            for (offset, slot) in slots.iter_mut().enumerate().filter(|(_, count)| **count > 0) {
                ranked.counts.push(core::mem::replace(slot, ranked.values.len() as u32));
                ranked.values.push(low + offset as f64);
            }
            ranked
                .ranks
                .iter_mut()
                .zip(column)
                .for_each(|(rank, x)| *rank = slots[(x - low) as usize]);
            return ranked;
        }
        // Integer keys in the floats' order sort faster than the floats.
        let flip = |bits: i64| bits ^ (bits >> 63 & i64::MAX);
        let mut sorted: Vec<(i64, u32)> =
            column.iter().map(|&x| flip((x + 0.0).to_bits() as i64)).zip(0..).collect();
        sorted.sort_unstable_by_key(|&(key, _)| key);
        for run in sorted.chunk_by(|a, b| a.0 == b.0) {
            run.iter().for_each(|&(_, position)| {
                ranked.ranks[position as usize] = ranked.values.len() as u32
            });
            ranked.values.push(f64::from_bits(flip(run[0].0) as u64));
            ranked.counts.push(run.len() as u32);
        }
        ranked
    }

    /// Whether the values are an ADC's codes, however scaled, or few and much repeated.
    pub fn is_discrete(&self) -> bool {
        let distinct = self.values.len();
        if distinct > LATTICE_STEPS as usize + 2 {
            return false;
        }
        if distinct <= 4 || 4 * distinct <= self.ranks.len() {
            return true;
        }
        // The extremes are left out: either may be a glitch.
        let inner = &self.values[1..distinct - 1];
        let span = inner[inner.len() - 1] - inner[0];
        let mut gaps: Vec<f64> = inner.windows(2).map(|pair| pair[1] - pair[0]).collect();
        gaps.sort_unstable_by(f64::total_cmp);
        let steps = (1..).map(|parts| gaps[0] / f64::from(parts));
        steps
            .take_while(|step| span <= 1.01 * LATTICE_STEPS * step)
            .any(|step| are_multiples(&gaps, step))
    }

    /// The value below which this `share` of the entries lie, never the first or last of many.
    pub fn quantile(&self, share: f64) -> f64 {
        let len = self.ranks.len();
        let mut left = ((share * len as f64) as usize).max(1).min(len.saturating_sub(2)) as i64;
        let rank = self.counts.iter().position(|&count| {
            left -= i64::from(count);
            left < 0
        });
        self.values[rank.unwrap_or(0)]
    }

    /// The bin of each rank, and the number of bins, for this many equal-mass `edges` and a
    /// quarter as many evenly spaced ones.
    ///
    /// Equal widths alone fail on one glitch, and equal masses alone merge rare classes.
    pub fn bins(&self, edges: usize) -> (Vec<u32>, usize) {
        let (low, high) = (self.quantile(0.001), self.quantile(0.999));
        let (mut below, mut last, mut bins) = (0.0, None, 0);
        let bin_of_rank = self.values.iter().zip(&self.counts).map(|(value, &count)| {
            let mass = (below + f64::from(count) / 2.0) / self.ranks.len() as f64;
            below += f64::from(count);
            let even = ((value - low) / (high - low) * (edges / 4) as f64 + 1.0) as usize;
            let cell = Some(((mass * edges as f64) as usize, even.min(edges / 4 + 1)));
            bins += u32::from(core::mem::replace(&mut last, cell) != cell);
            bins - 1
        });
        (bin_of_rank.collect(), bins as usize)
    }
}

/// Whether rising `gaps` are all close to multiples of a step near `guess`.
fn are_multiples(gaps: &[f64], guess: f64) -> bool {
    // Each gap refines the step, so that rounding in the first does not grow with the later ones.
    let (mut length, mut steps) = (guess, 1.0);
    gaps.iter().all(|gap| {
        let multiple = gap / length * steps;
        (length, steps) = (length + gap, steps + libm::round(multiple));
        (multiple - libm::round(multiple)).abs() < 0.05
    })
}
