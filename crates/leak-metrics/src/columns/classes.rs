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

    /// Where each class lies in a column from [`read_columns`](Self::read_columns).
    pub fn ranges(&self) -> impl Iterator<Item = Range<usize>> + Clone {
        self.counts.iter().scan(0, |end, &count| Some(core::mem::replace(end, *end + count)..*end))
    }

    /// Reads some `samples` of every trace. Each column holds class 0's values, then class 1's, and so on.
    pub fn read_columns(
        &self,
        source: &dyn Source,
        samples: Range<usize>,
    ) -> Result<Vec<Vec<f64>>, JobError> {
        let mut columns = vec![vec![0.0; self.indices.len()]; samples.len()];
        let mut next: Vec<usize> = self.ranges().map(|range| range.start).collect();
        for_each_batch(source, samples, |rows, batch| {
            Ok(
                with_traces!(batch, traces => deal(traces, &self.indices[rows], &mut next, &mut columns))?,
            )
        })?;
        Ok(columns)
    }
}

fn deal<T: Sample>(
    traces: Traces<'_, T>,
    classes: &[Label],
    next: &mut [usize],
    columns: &mut [Vec<f64>],
) -> Result<()> {
    traces.check_values()?;
    for (trace, &class) in traces.iter().zip(classes) {
        let position = &mut next[usize::from(class)];
        columns.iter_mut().zip(trace).for_each(|(column, value)| column[*position] = value.widen());
        *position += 1;
    }
    Ok(())
}
