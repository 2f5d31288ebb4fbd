//! A campaign's histograms and moments, gathered in shards on any machines or boards.

mod moments;
mod shards;

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::source::{JobError, Monitor, Source, Subset, for_each_batch};
use leak_core::store::{Damage, Header, Kind, Save, fingerprint};
use leak_core::{Error, Label, Result, Sample, Traces, with_traces};

use self::moments::AnyMoments;
use self::shards::Shards;
use crate::{
    Accumulator, AnyBins, Binning, Codes, Heap, Histograms, Metric, Moments, Pair, Restore, Shape,
    Uniform,
};

/// The most classes × samples × bins in a [`State`].
pub const MAX_STATE_CELLS: usize = 1 << 28;

/// What [`State::accumulate`] takes of a source.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct StateSettings<'a> {
    /// The rows; by default all.
    pub rows: Option<Range<usize>>,
    /// The samples; by default all.
    pub samples: Option<&'a [usize]>,
    /// A range of values and a number of equal bins. By default each code of an integer type has
    /// its own; floats have no default, since every shard must choose the same.
    pub bins: Option<(Range<f64>, usize)>,
    /// Hears of the progress, and may cancel.
    pub monitor: Monitor<'a>,
}

impl<'a> StateSettings<'a> {
    leak_core::setters! {
        rows: Range<usize> as Some,
        samples: &'a [usize] as Some,
        bins: (Range<f64>, usize) as Some,
        monitor: Monitor<'a>,
    }
}

/// The histograms and moments of some traces, and a note of which traces they were.
///
/// States of one campaign merge in any order; for integer samples the result is the same, bit
/// for bit, as that of one pass. Traces that both hold are refused, since counting them twice
/// would narrow an interval falsely.
#[derive(Debug)]
pub struct State {
    histograms: Histograms<u32, Heap, AnyBins>,
    pair: Option<Histograms<u32, Heap, Pair<AnyBins>>>,
    moments: Option<Box<dyn AnyMoments>>,
    shards: Shards,
}

impl State {
    /// Gathers a state from `source`, for which `labels` has one label a row, all below `classes`.
    pub fn accumulate(
        source: &dyn Source,
        labels: &[Label],
        classes: usize,
        settings: &StateSettings<'_>,
    ) -> Result<Self, JobError> {
        leak_core::check_labels(labels, source.traces(), classes)?;
        let rows = settings.rows.clone().unwrap_or(0..source.traces());
        let subset = Subset::new(source, settings.samples)?.with_rows(rows.clone())?;
        let shards = Shards::of_rows(source, rows.clone(), subset.positions())?;
        let gathered = with_traces!(&subset.read(0..1, 0..1)?, example => Self::gather(example, &subset, &labels[rows], classes, settings, shards));
        gathered.map_err(|error| subset.relocate(error))
    }

    /// `_example` tells the sample type.
    fn gather<T: Sample>(
        _example: Traces<'_, T>,
        source: &dyn Source,
        labels: &[Label],
        classes: usize,
        settings: &StateSettings<'_>,
        shards: Shards,
    ) -> Result<Self, JobError> {
        let (binning, bins) = match (&settings.bins, T::LIMITS) {
            (Some((range, bins)), _) => (
                AnyBins::Uniform(Uniform::new(
                    range.start,
                    (range.end - range.start) / *bins as f64,
                )?),
                *bins,
            ),
            (None, Some([low, high])) => {
                (AnyBins::Codes(Codes::new(low.code())), (high.code() - low.code()) as usize + 1)
            }
            (None, None) => Err(Error::Setting {
                name: "float samples",
                rule: "be given a range and a number of bins",
            })?,
        };
        let samples = source.samples();
        let mut histograms = new_histograms(Shape { classes, samples, bins }, binning)?;
        let joint = Pair { first: binning, second: binning, second_bins: bins };
        let mut pair = (samples == 2)
            .then(|| {
                new_histograms(
                    Shape { classes, samples: 1, bins: bins.saturating_mul(bins) },
                    joint,
                )
                .ok()
            })
            .flatten();
        let mut moments = Moments::<T>::new(classes, samples)?;
        for_each_batch(source, 0..samples, |rows, batch| {
            settings.monitor.report("accumulating", rows.start, labels.len())?;
            let (traces, labels) = (batch.traces::<T>()?, &labels[rows]);
            histograms.record_batch(traces, labels)?;
            pair.iter_mut().try_for_each(|pair| pair.record_batch(traces, labels))?;
            Ok(moments.record_batch(traces, labels)?)
        })?;
        Ok(Self { histograms, pair, moments: Some(Box::new(moments)), shards })
    }

    /// Loads a saved state, or what a board sent: a record of [`Histograms`] with whole counts and,
    /// if it likes, one of [`Moments`] and one of a [`Pair`], in any order.
    pub fn load(bytes: &[u8]) -> Result<Self> {
        let (mut histograms, mut pair, mut moments, mut shards, mut rest) =
            (None, None, None, None, bytes);
        loop {
            let header = Header::peek(rest)?;
            let repeated = match (header.kind, AnyBins::from_stored(header.bins)) {
                (Kind::HISTOGRAMS, Some(binning)) => {
                    histograms.replace(load_histograms(&header, binning, &mut rest)?).is_some()
                }
                (Kind::HISTOGRAMS, None) => {
                    let binning = Pair::from_stored(header.bins)
                        .ok_or(Error::Stored(Damage::Other("binning")))?;
                    pair.replace(load_histograms(&header, binning, &mut rest)?).is_some()
                }
                (Kind::MOMENTS, _) => moments.replace(moments::load(&header, &mut rest)?).is_some(),
                (Kind::SHARDS, _) => shards.replace(Shards::load(&mut rest)?).is_some(),
                _ => return Err(Error::Stored(Damage::Other("kind than histograms and moments"))),
            };
            Damage::Other("layout: it is several states in a row, which must be merged")
                .unless(!repeated)?;
            if rest.is_empty() {
                break;
            }
        }
        let histograms = histograms.ok_or(Error::Stored(if shards.is_some() {
            Damage::Truncated
        } else {
            Damage::Other("kind: it has no histograms")
        }))?;
        let counts: Vec<u64> =
            histograms.table(0)?.totals().iter().map(|&total| total.into()).collect();
        // Without a note of its rows, a state is known by its counts.
        let own = || {
            Shards::of_board(
                fingerprint(|sink| histograms.save(sink)),
                counts.iter().sum(),
                histograms.shape().samples,
            )
        };
        let (shards, records) =
            shards.map_or_else(|| (own(), None), |(shards, records)| (shards, Some(records)));
        let state = Self { histograms, pair, moments, shards };
        Damage::Truncated.unless(records.is_none_or(|records| records == state.records()))?;

        let samples = state.histograms.shape().samples;
        let same_counts = |totals: &[u32]| {
            totals.iter().map(|&total| u64::from(total)).eq(counts.iter().copied())
        };
        let pair_fits = |pair: &Histograms<u32, Heap, Pair<AnyBins>>| {
            samples == 2
                && pair.shape().samples == 1
                && pair.table(0).is_ok_and(|table| same_counts(table.totals()))
        };
        let moments_fit = state.moments.as_ref().is_none_or(|moments| {
            moments.counts() == counts && moments.header().sizes[1] == samples
        });
        Damage::Inconsistent.unless(
            moments_fit
                && state.pair.as_ref().is_none_or(pair_fits)
                && state.positions().len() == samples,
        )?;
        Ok(state)
    }

    /// Adds `other`'s traces; on an error nothing changes.
    pub fn merge(&mut self, other: &Self) -> Result<()> {
        self.histograms.header().check(&other.histograms.header())?;
        let parts = |state: &Self| {
            (
                state.pair.as_ref().map(Restore::header),
                state.moments.as_ref().map(|moments| moments.header()),
            )
        };
        Damage::Other("sample type, or has other records").unless(parts(self) == parts(other))?;
        let shards = self.shards.joined(&other.shards)?;
        let moments = self
            .moments
            .as_ref()
            .zip(other.moments.as_ref())
            .map(|(ours, theirs)| ours.joined(&**theirs))
            .transpose()?;
        // The pair has the same class totals, so it cannot overflow once these have not.
        self.histograms.merge(&other.histograms)?;
        self.pair.iter_mut().zip(&other.pair).try_for_each(|(ours, theirs)| ours.merge(theirs))?;
        (self.moments, self.shards) = (moments, shards);
        Ok(())
    }

    /// The number of traces.
    pub fn traces(&self) -> u64 {
        self.histograms.traces()
    }

    /// Where each of its samples lay in the whole trace.
    pub fn positions(&self) -> &[usize] {
        self.shards.positions()
    }

    /// A table for each sample.
    pub fn histograms(&self) -> &Histograms<u32, Heap, AnyBins> {
        &self.histograms
    }

    /// The joint table, if there are two samples and it is within the limit.
    pub fn pair(&self) -> Option<&Histograms<u32, Heap, Pair<AnyBins>>> {
        self.pair.as_ref()
    }

    /// Whether a bin can hold several values, so that the counts show less than the traces did.
    pub fn is_binned(&self) -> bool {
        !matches!(self.histograms.binning(), AnyBins::Codes(codes) if codes == codes.dropping(0))
    }

    /// As [`scan`](crate::scan), but eHI and MI are of the state's bins, and there is no t-test of order 2.
    pub fn scan(&self, metric: Metric) -> Result<Vec<f64>> {
        if matches!(metric, Metric::Ehi | Metric::Mi) {
            return metric.of_tables(&self.histograms);
        }
        let mut values = vec![0.0; self.histograms.shape().samples];
        let moments =
            self.moments.as_ref().ok_or(Error::Stored(Damage::Other("kind: it has no moments")))?;
        moments.scan(metric, &mut values).map(|()| values)
    }

    /// The number of records after the note of the shards.
    fn records(&self) -> usize {
        1 + usize::from(self.pair.is_some()) + usize::from(self.moments.is_some())
    }
}

impl Save for State {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        self.shards.save(self.records(), sink);
        self.histograms.save(sink);
        self.pair.iter().for_each(|pair| pair.save(sink));
        self.moments.iter().for_each(|moments| moments.save(sink));
    }
}

fn new_histograms<B: Binning>(shape: Shape, binning: B) -> Result<Histograms<u32, Heap, B>> {
    Error::check_limit("cells (classes × samples × bins)", MAX_STATE_CELLS, shape.cells())?;
    Histograms::new(shape.classes, shape.samples, shape.bins, binning)
}

fn load_histograms<B: Binning>(
    header: &Header,
    binning: B,
    input: &mut &[u8],
) -> Result<Histograms<u32, Heap, B>> {
    let [classes, samples, bins, _] = header.sizes;
    let mut histograms = new_histograms(Shape { classes, samples, bins }, binning)?;
    histograms.restore(input).map(|()| histograms)
}
