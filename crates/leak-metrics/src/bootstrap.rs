use alloc::vec::Vec;

use leak_core::random::{below, stream};
use leak_core::{Error, Result, parallel};

use crate::Interval;

/// The range over which a statistic varies from one campaign to another.
///
/// It is centred on the statistic, bias included, so it is **not a bound** on the MI.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Spread {
    /// The statistic of the traces as they are.
    pub value: f64,
    /// The low end.
    pub low: f64,
    /// The high end.
    pub high: f64,
}

/// A bootstrap interval for any `statistic` of some of `traces` traces, given as their rows.
///
/// Each of `rounds` draws that many rows with replacement. The percentiles are then moved so that
/// the median falls on the statistic: repeated traces inflate eHI and its kin, and plain
/// percentiles would lie wholly above it. Do not cross-validate inside `statistic`, since a repeated
/// trace would be both fitted and tested; resample a fixed model's test traces instead.
pub fn bootstrap(
    traces: usize,
    rounds: usize,
    confidence: f64,
    seed: u64,
    statistic: impl Fn(&[usize]) -> Result<f64> + Sync,
) -> Result<Spread> {
    Interval::check_confidence(confidence)?;
    let outside = ((1.0 - confidence) / 2.0 * (rounds + 1) as f64 + 1e-9) as usize;
    Error::check_setting(outside > 0, "the rounds", "be at least 2 / (1 - confidence)")?;
    let value = statistic(&(0..traces).collect::<Vec<_>>())?;
    let mut values = parallel::try_map(traces.saturating_mul(rounds), 0..rounds, |round| {
        let mut rng = stream(seed, round as u64);
        statistic(&(0..traces).map(|_| below(&mut rng, traces)).collect::<Vec<_>>())
    })?;
    values.sort_by(f64::total_cmp);
    let shift = value - values[rounds / 2];
    Ok(Spread { value, low: values[outside - 1] + shift, high: values[rounds - outside] + shift })
}
