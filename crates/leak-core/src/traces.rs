use core::ops::Range;

use crate::{Error, Result, Sample, parallel, simd};

/// The class of a trace, from 0.
pub type Label = u16;

/// The most classes there can be.
pub const MAX_CLASSES: usize = 1 << Label::BITS;

/// Checks that there is a label for each of `traces`, and that all are below `classes`.
pub fn check_labels(labels: &[Label], traces: usize, classes: usize) -> Result<()> {
    Error::check_shape("labels, one for each trace", traces, labels.len())?;
    let greatest = simd::vectorized(
        #[inline(always)]
        || labels.iter().fold(0, |a, &b| a.max(b)),
    );
    if usize::from(greatest) < classes {
        return Ok(());
    }
    let mut labels = labels.iter().map(|&label| usize::from(label)).enumerate();
    let first = labels.find(|&(_, label)| label >= classes);
    first.map_or(Ok(()), |(row, label)| Err(Error::Label { row, label, classes }))
}

/// A borrowed matrix with one trace in each row and one sample in each column.
#[derive(Clone, Copy, Debug)]
pub struct Traces<'a, T> {
    values: &'a [T],
    len: usize,
    samples: usize,
    stride: usize,
}

impl<'a, T: Sample> Traces<'a, T> {
    /// Views `values` as consecutive traces of `samples` values each.
    pub fn new(values: &'a [T], samples: usize) -> Result<Self> {
        Error::check_setting(samples > 0, "a trace", "have at least one sample")?;
        let rest = values.len() % samples;
        if rest > 0 {
            return Err(Error::Shape {
                of: "samples in the last trace",
                expected: samples,
                found: rest,
            });
        }
        Ok(Self { values, len: values.len() / samples, samples, stride: samples })
    }

    /// Views `values` as traces of one sample each.
    pub fn univariate(values: &'a [T]) -> Self {
        Self { values, len: values.len(), samples: 1, stride: 1 }
    }

    /// Views `values` as a single trace.
    pub fn single(values: &'a [T]) -> Self {
        Self { values, len: 1, samples: values.len(), stride: values.len() }
    }

    /// The number of traces.
    #[inline]
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no traces.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of samples in a trace.
    #[inline]
    pub fn samples(&self) -> usize {
        self.samples
    }

    /// One trace. Like a slice, it panics on an index past the end.
    #[inline(always)]
    pub fn row(&self, row: usize) -> &'a [T] {
        &self.values[row * self.stride..][..self.samples]
    }

    /// The traces, in order.
    #[inline(always)]
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a [T]> {
        (0..self.len).map(
            #[inline(always)]
            move |row| self.row(row),
        )
    }

    /// All the values, if the rows have no gaps between them.
    #[inline]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        (self.stride == self.samples).then_some(self.values)
    }

    /// The values from the first row to the last, and the distance between rows.
    #[cfg(feature = "ndarray")]
    pub(crate) fn strided(&self) -> (&'a [T], usize) {
        (self.values, self.stride)
    }

    /// The traces in `range`, cut to those that exist.
    #[must_use]
    pub fn rows(&self, range: Range<usize>) -> Self {
        let len = range.end.min(self.len).saturating_sub(range.start);
        self.part(range.start.saturating_mul(self.stride), len, self.samples)
    }

    /// The samples in `range` of every trace, cut to those that exist.
    #[must_use]
    pub fn columns(&self, range: Range<usize>) -> Self {
        let samples = range.end.min(self.samples).saturating_sub(range.start);
        self.part(range.start, self.len, samples)
    }

    fn part(&self, start: usize, len: usize, samples: usize) -> Self {
        if len == 0 || samples == 0 {
            return Self { values: &[], len, samples, stride: 0 };
        }
        let values = &self.values[start..][..(len - 1) * self.stride + samples];
        Self { values, len, samples, stride: self.stride }
    }

    /// The row and column of the first value that `accept` refuses.
    pub fn find_refused(&self, accept: impl Fn(T) -> bool + Sync) -> Option<(usize, usize)> {
        let all_accepted = |part: Self| {
            simd::vectorized(
                #[inline(always)]
                || {
                    let mut all = true;
                    let (runs, whole) = part.as_slice().map_or((part.len, None), |v| (1, Some(v)));
                    for run in 0..runs {
                        for &value in whole.unwrap_or_else(|| part.row(run)) {
                            all &= accept(value);
                        }
                    }
                    all
                },
            )
        };
        let step = ((1 << 18) / self.samples.max(1)).max(1);
        let find = |rows: Range<usize>| {
            let part = self.rows(rows.clone());
            if all_accepted(part) {
                return Ok(());
            }
            rows.zip(part.iter()).try_for_each(|(row, trace)| {
                trace.iter().position(|&value| !accept(value)).map_or(Ok(()), |at| Err((row, at)))
            })
        };
        parallel::in_order(self.len, step, find, |found| found).err()
    }

    /// Refuses NaN, infinity, and values too large to sum.
    pub fn check_values(&self) -> Result<()> {
        if T::LIMITS.is_some() {
            return Ok(());
        }
        match self.find_refused(T::is_usable) {
            None => Ok(()),
            Some((row, column)) if self.row(row)[column].widen().is_finite() => {
                Err(Error::TooLarge { row, column })
            }
            Some((row, column)) => Err(Error::NotFinite { row, column }),
        }
    }
}
