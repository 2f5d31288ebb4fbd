use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::random::{below, stream};
use leak_core::source::for_each_batch;
use leak_core::with_traces;
use leak_metrics::columns::Classes;

use crate::deal::Deal;
use crate::{JobError, Label, Monitor, Result, Sample, Source, Traces};

/// The number of folds.
pub const FOLDS: usize = 10;

/// What every stage of a certification shares.
pub struct Study<'a> {
    pub source: &'a dyn Source,
    pub classes: &'a Classes<'a>,
    pub deal: Deal<'a>,
    pub fences: Vec<Fence>,
    /// Whether the samples are integers.
    pub integers: bool,
    pub monitor: Monitor<'a>,
}

impl<'a> Study<'a> {
    pub fn new(
        source: &'a dyn Source,
        classes: &'a Classes<'a>,
        monitor: Monitor<'a>,
    ) -> Result<Self, JobError> {
        let (deal, fences) = (Deal::all(classes.indices(), FOLDS), fences(source, monitor)?);
        Ok(Self { source, classes, deal, fences, integers: limits(source)?.is_some(), monitor })
    }

    pub fn traces(&self) -> usize {
        self.classes.indices().len()
    }

    /// Each class's part of this many traces; rounded up, so that every class has one.
    pub fn share(&self, traces: usize) -> Vec<usize> {
        let part =
            |&count: &usize| (count as u64 * traces as u64).div_ceil(self.traces() as u64) as usize;
        self.classes.counts().iter().map(part).collect()
    }

    pub fn mix(&self) -> f64 {
        robust_mix(self.traces())
    }

    /// Some `samples` of about so many `traces`, class by class; and the class of each entry.
    pub fn columns(
        &self,
        samples: Range<usize>,
        traces: usize,
    ) -> Result<(Vec<Vec<f64>>, Vec<Label>), JobError> {
        let share = self.share(traces.min(self.traces()));
        let columns = self.classes.read_columns(self.source, samples, &share)?;
        let labels = (0..=Label::MAX)
            .zip(share)
            .flat_map(|(class, count)| core::iter::repeat_n(class, count));
        Ok((columns, labels.collect()))
    }
}

/// The share of the prior in each posterior at which one glitch costs no more than the margin for
/// unseen mistakes.
pub fn robust_mix(traces: usize) -> f64 {
    1.0 / traces as f64
}

/// Where a sample's ordinary values lie, found without the labels.
///
/// Models see values clipped to `low..=high`, so that a glitch cannot spoil a variance. Clipping
/// only loses information, so their PI is still a lower bound.
#[derive(Clone, Copy, Debug)]
pub struct Fence {
    pub low: f64,
    pub high: f64,
    /// Roughly the mean of the clipped values.
    pub mean: f64,
}

impl Fence {
    #[inline(always)]
    pub fn clip(&self, value: f64) -> f64 {
        clip(value, self.low, self.high)
    }
}

#[inline(always)]
pub fn clip(value: f64, low: f64, high: f64) -> f64 {
    let raised = if value < low { low } else { value };
    if raised > high { high } else { raised }
}

/// Checks all values, and finds each sample's fence from up to 1,024 traces.
pub fn fences(source: &dyn Source, monitor: Monitor<'_>) -> Result<Vec<Fence>, JobError> {
    const TRACES: usize = 1024;
    let (traces, samples) = (source.traces(), source.samples());
    let limits = limits(source)?;
    if limits.is_none() {
        for_each_batch(source, 0..samples, |rows, batch| {
            monitor.report("checking the values", rows.start, traces)?;
            Ok(with_traces!(batch, traces => traces.check_values())?)
        })?;
    }
    // One from each stretch, at random: evenly spaced rows could all be of one class.
    let (mut rng, count) = (stream(0, 0), traces.min(TRACES));
    let edge = |index: usize| (index as u64 * traces as u64 / count as u64) as usize;
    let rows: Vec<usize> = (0..count)
        .map(|index| edge(index) + below(&mut rng, edge(index + 1) - edge(index)))
        .collect();
    let mut row = vec![0.0; samples];
    let mut for_each_row = |visit: &mut dyn FnMut(&[f64])| {
        rows.iter().try_for_each(|&index| {
            with_traces!(&source.read(index..index + 1, 0..samples)?, trace => {
                row.iter_mut().zip(trace.iter().flatten()).for_each(|(out, value)| *out = value.widen());
            });
            visit(&row);
            Ok::<(), JobError>(())
        })
    };

    // The few least and greatest values of each sample, the innermost last.
    let depth = if count < 8 { 1 } else { 2 + count / 512 };
    let mut extremes = vec![[[f64::INFINITY, f64::NEG_INFINITY]; 4]; samples];
    for_each_row(&mut |row| {
        for (extremes, &value) in extremes.iter_mut().zip(row) {
            if value < extremes[depth - 1][0] || value > extremes[depth - 1][1] {
                extremes[..depth].iter_mut().fold([value; 2], |[low, high], kept| {
                    let pushed_on = [kept[0].max(low), kept[1].min(high)];
                    *kept = [kept[0].min(low), kept[1].max(high)];
                    pushed_on
                });
            }
        }
    })?;
    let around = |extremes: &[[f64; 2]; 4]| {
        let [low, high] = extremes[depth - 1];
        // A sample that is nearly constant may leak in just its rare values.
        let reach = if high > low { 1.5 * (high - low) } else { f64::INFINITY };
        let (low, high) = limits.map_or((low - reach, high + reach), |[least, greatest]| {
            (libm::floor(low - reach).max(least), libm::ceil(high + reach).min(greatest))
        });
        Fence { low, high, mean: 0.0 }
    };
    let mut fences: Vec<Fence> = extremes.iter().map(around).collect();
    for_each_row(&mut |row| {
        fences
            .iter_mut()
            .zip(row)
            .for_each(|(fence, &value)| fence.mean += fence.clip(value) / count as f64);
    })?;
    Ok(fences)
}

/// The least and the greatest value of a source of integers.
fn limits(source: &dyn Source) -> Result<Option<[f64; 2]>, JobError> {
    fn of<T: Sample>(_example: Traces<'_, T>) -> Option<[f64; 2]> {
        T::LIMITS.map(|limits| limits.map(T::widen))
    }
    Ok(with_traces!(&source.read(0..1, 0..1)?, example => of(example)))
}
