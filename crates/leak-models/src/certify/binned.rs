use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::source::{Batch, Block, for_each_batch};
use leak_core::with_traces;

use super::study::fences;
use crate::{Error, JobError, Monitor, Sample, Source};

/// Another source with each sample cut into equal bins, from its least to its greatest ordinary
/// value. Glitches fall in the outer bins.
pub struct Binned<'a> {
    source: &'a dyn Source,
    ranges: Vec<[f64; 2]>,
    bins: f64,
}

impl<'a> Binned<'a> {
    pub fn new(
        source: &'a dyn Source,
        bins: usize,
        monitor: Monitor<'_>,
    ) -> Result<Self, JobError> {
        Error::check_setting((2..=1 << 16).contains(&bins), "the bins", "number 2 to 65536")?;
        let fences = fences(source, monitor)?;
        let mut ranges = vec![[f64::MAX, f64::MIN]; source.samples()];
        for_each_batch(source, 0..source.samples(), |rows, batch| {
            monitor.report("finding the ranges", rows.start, source.traces())?;
            with_traces!(batch, traces => for trace in traces.iter() {
                for (([low, high], fence), value) in ranges.iter_mut().zip(&fences).zip(trace) {
                    if fence.clip(value.widen()) == value.widen() {
                        (*low, *high) = (low.min(value.widen()), high.max(value.widen()));
                    }
                }
            });
            Ok(())
        })?;
        Ok(Self { source, ranges, bins: bins as f64 })
    }
}

impl Source for Binned<'_> {
    fn traces(&self) -> usize {
        self.source.traces()
    }

    fn samples(&self) -> usize {
        self.source.samples()
    }

    fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError> {
        let mut codes = Vec::with_capacity(rows.len() * samples.len());
        let bin = |value: f64, &[low, high]: &[f64; 2]| {
            (((value - low) / (high - low) * self.bins) as u16).min((self.bins - 1.0) as u16)
        };
        with_traces!(&self.source.read(rows, samples.clone())?, traces => for trace in traces.iter() {
            codes.extend(trace.iter().zip(&self.ranges[samples.clone()]).map(|(value, range)| bin(value.widen(), range)));
        });
        Ok(Block::Decoded(codes, samples.len()).into())
    }
}
