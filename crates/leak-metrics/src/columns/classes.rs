use alloc::borrow::Cow;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::source::{JobError, Source, for_each_batch};
use leak_core::{Error, Label, Result, Sample, Traces, with_traces};

/// The classes that occur among some labels, numbered from 0 without gaps.
#[derive(Clone, Debug)]
pub struct Classes<'a> {
    labels: Vec<Label>,
    counts: Vec<usize>,
    indices: Cow<'a, [Label]>,
}

impl<'a> Classes<'a> {
    /// Checks that there is a label for each of `source`'s traces, and at least two classes.
    pub fn new(source: &dyn Source, labels: &'a [Label]) -> Result<Self> {
        Error::check_shape("labels, one for each trace", source.traces(), labels.len())?;
        Error::check_limit("traces", u32::MAX as usize, labels.len())?;
        let greatest =
            labels.iter().copied().max().filter(|_| source.samples() > 0).ok_or(Error::NoTraces)?;
        let mut all = vec![0; usize::from(greatest) + 1];
        labels.iter().for_each(|&label| all[usize::from(label)] += 1);
        let (present, counts): (Vec<Label>, Vec<usize>) =
            (0..=greatest).zip(all.iter().copied()).filter(|&(_, count)| count > 0).unzip();
        if present.len() == 1 {
            return Err(Error::SingleClass { class: greatest.into() });
        }
        let indices = if present.len() == all.len() {
            Cow::Borrowed(labels)
        } else {
            present.iter().enumerate().for_each(|(index, &label)| all[usize::from(label)] = index);
            labels.iter().map(|&label| all[usize::from(label)] as Label).collect()
        };
        Ok(Self { labels: present, counts, indices })
    }

    /// The label of each class, rising.
    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    /// The number of traces of each class.
    pub fn counts(&self) -> &[usize] {
        &self.counts
    }

    /// The class of each trace.
    pub fn indices(&self) -> &[Label] {
        &self.indices
    }

    /// Where each class lies in a column of all traces from [`read_columns`](Self::read_columns).
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        ranges(&self.counts)
    }

    /// Reads some `samples` of each class's first traces, as many as its `share`, which is at most
    /// its [count](Self::counts). Each column holds class 0's values, then class 1's, and so on.
    pub fn read_columns(
        &self,
        source: &dyn Source,
        samples: Range<usize>,
        share: &[usize],
    ) -> Result<Vec<Vec<f64>>, JobError> {
        Error::check_shape("shares, one for each class", self.counts.len(), share.len())?;
        share
            .iter()
            .zip(&self.counts)
            .try_for_each(|(&part, &all)| Error::check_limit("traces", all, part))?;
        let mut columns = samples
            .clone()
            .map(|_| leak_core::storage::zeros(0.0, share.iter().sum()))
            .collect::<Vec<_>>();
        let mut places: Vec<_> = ranges(share).collect();
        for_each_batch(source, samples, |rows, batch| {
            Ok(
                with_traces!(batch, traces => deal(traces, &self.indices[rows], &mut places, &mut columns))?,
            )
        })?;
        Ok(columns)
    }
}

fn ranges(counts: &[usize]) -> impl Iterator<Item = Range<usize>> + Clone {
    counts.iter().scan(0, |end, &count| Some(core::mem::replace(end, *end + count)..*end))
}

fn deal<T: Sample>(
    traces: Traces<'_, T>,
    classes: &[Label],
    places: &mut [Range<usize>],
    columns: &mut [Vec<f64>],
) -> Result<()> {
    traces.check_values()?;
    for (trace, &class) in traces.iter().zip(classes) {
        if let Some(place) = places[usize::from(class)].next() {
            columns.iter_mut().zip(trace).for_each(|(column, value)| column[place] = value.widen());
        }
    }
    Ok(())
}
