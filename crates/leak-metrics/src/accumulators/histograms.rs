use leak_core::storage::{Borrowed, Fixed, Heap, Nested, Shape, Storage, prefix};
use leak_core::{Error, Label, Result, Sample, Traces, check_labels};

use super::{Accumulator, Binning, Codes, Record};
use crate::{Cell, Table};

/// Histograms of class against leakage: a [`Table`] for each sample of a trace or, with a
/// [`Pair`](crate::Pair) binning, for each two consecutive samples.
///
/// ```
/// use leak_metrics::{Codes, Fixed, Histograms, Prior};
///
/// // 2 classes, 3 samples, 16 bins; this is a `const fn`, so it can fill a `static`.
/// let mut histograms = Histograms::<u16, Fixed<2, 3, 16>>::fixed(Codes::new(0).dropping(4));
/// histograms.record(&[10u8, 200, 7], 0)?;
/// histograms.record(&[12u8, 30, 9], 1)?;
/// assert_eq!(histograms.table(0)?.ehi(Prior::Observed)?.bits, 0.0);
/// assert_eq!(histograms.table(1)?.ehi(Prior::Observed)?.bits, 1.0);
/// # Ok::<(), leak_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Histograms<C: Cell = u32, S: Storage = Heap, B = Codes> {
    /// By class, then table, then bin: one trace writes to one stretch.
    pub(super) cells: S::Cells<C>,
    pub(super) totals: S::PerClass<C>,
    binning: B,
    storage: S,
}

impl<C: Cell, B: Binning, const K: usize, const TABLES: usize, const BINS: usize>
    Histograms<C, Fixed<K, TABLES, BINS>, B>
{
    /// Empty histograms in arrays.
    pub const fn fixed(binning: B) -> Self {
        Self { cells: Nested::filled(C::ZERO), totals: [C::ZERO; K], binning, storage: Fixed }
    }
}

impl<C: Cell, B: Binning + Default, const K: usize, const TABLES: usize, const BINS: usize> Default
    for Histograms<C, Fixed<K, TABLES, BINS>, B>
{
    fn default() -> Self {
        Self::fixed(B::default())
    }
}

impl<'a, C: Cell, B: Binning> Histograms<C, Borrowed<'a>, B> {
    /// Empty histograms in a buffer of [`buffer_len`](Self::buffer_len) cells.
    pub fn in_buffer(
        classes: usize,
        tables: usize,
        bins: usize,
        binning: B,
        buffer: &'a mut [C],
    ) -> Result<Self> {
        let shape = Shape::new(classes, tables, bins)?;
        let buffer = prefix(buffer, Self::buffer_len(classes, tables, bins))?;
        buffer.fill(C::ZERO);
        let (totals, cells) = buffer.split_at_mut(classes);
        Ok(Self { cells, totals, binning, storage: shape.into() })
    }

    /// The length of the buffer for this shape.
    pub const fn buffer_len(classes: usize, tables: usize, bins: usize) -> usize {
        classes * (1 + tables * bins)
    }
}

#[cfg(feature = "alloc")]
impl<C: Cell, B: Binning> Histograms<C, Heap, B> {
    /// Empty histograms on the heap.
    pub fn new(classes: usize, tables: usize, bins: usize, binning: B) -> Result<Self> {
        let shape = Shape::new(classes, tables, bins)?;
        let (cells, totals) =
            (leak_core::storage::zeros(C::ZERO, shape.cells()), alloc::vec![C::ZERO; classes]);
        Ok(Self { cells, totals, binning, storage: shape.into() })
    }
}

impl<C: Cell, S: Storage, B: Binning> Histograms<C, S, B> {
    /// The numbers of classes, of tables (as `samples`) and of bins.
    pub fn shape(&self) -> Shape {
        self.storage.shape()
    }

    /// The number of traces; of weighted ones, the whole part of each class's weight.
    pub fn traces(&self) -> u64 {
        self.totals.as_ref().iter().fold(0, |all, total| all.saturating_add(total.to_count()))
    }

    /// How values map to bins.
    pub fn binning(&self) -> B {
        self.binning
    }

    /// The table of one sample, or of one pair.
    #[inline]
    pub fn table(&self, index: usize) -> Result<Table<'_, C>> {
        let Shape { samples: tables, bins, .. } = self.shape();
        Error::check_index("table", index, tables)?;
        let cells = self.cells.as_ref().get(index * bins..).unwrap_or_default();
        Ok(Table { cells, totals: self.totals.as_ref(), bins, stride: tables * bins })
    }

    /// Counts one trace.
    #[inline]
    pub fn record<T: Sample>(&mut self, trace: &[T], label: Label) -> Result<()> {
        self.record_weighted(trace, label, C::ONE)
    }

    /// Adds `weight` for one trace.
    #[inline]
    pub fn record_weighted<T: Sample>(
        &mut self,
        trace: &[T],
        label: Label,
        weight: C,
    ) -> Result<()> {
        let Shape { classes, samples: tables, bins } = self.shape();
        let (class, binning) = (usize::from(label), self.binning);
        Error::check_shape("samples", tables * B::ARITY, trace.len())?;
        weight.check_weight()?;
        let cells = self.cells.as_mut().chunks_exact_mut(tables * bins).nth(class);
        let (Some(cells), Some(total)) = (cells, self.totals.as_mut().get_mut(class)) else {
            return Err(Error::Label { row: 0, label: class, classes });
        };
        // The class's total bounds each of its cells.
        let new_total = total.checked_add(weight).ok_or(Error::Overflow { class })?;

        // Counts are written at once and undone on a bad value; sums of floats cannot be undone.
        if !C::EXACT {
            check_bins(Traces::single(trace), binning, bins)?;
        }
        let written = update(cells, trace, binning, bins, |cell| *cell += weight);
        if written < tables {
            update(cells, trace, binning, bins, |cell| *cell -= weight);
            return Err(refusal::<T, B>(trace, 0, written));
        }
        *total = new_total;
        Ok(())
    }

    /// Counts a batch of traces: all of them or, on an error, none.
    pub fn record_batch<T: Sample>(
        &mut self,
        traces: Traces<'_, T>,
        labels: &[Label],
    ) -> Result<()> {
        let shape = self.shape();
        Error::check_shape("samples", shape.samples * B::ARITY, traces.samples())?;
        check_labels(labels, traces.len(), shape.classes)?;
        self.check_room(labels)?;
        check_bins(traces, self.binning, shape.bins)?;

        #[cfg(feature = "alloc")]
        super::counting::count(
            traces,
            labels,
            self.binning,
            shape,
            self.cells.as_mut(),
            self.totals.as_mut(),
        );
        #[cfg(not(feature = "alloc"))]
        traces.iter().zip(labels).try_for_each(|(trace, &label)| self.record(trace, label))?;
        Ok(())
    }

    fn check_room(&self, labels: &[Label]) -> Result<()> {
        let totals = self.totals.as_ref();
        let fits = |class: usize, more: usize| {
            C::from_count(more as u64).and_then(|more| totals[class].checked_add(more)).is_some()
        };
        let count = |class| labels.iter().filter(|&&label| label == class as Label).count();
        let is_full = |&class: &usize| !fits(class, labels.len()) && !fits(class, count(class));
        let full = if labels.len() < totals.len() {
            labels.iter().map(|&label| usize::from(label)).find(is_full)
        } else {
            (0..totals.len()).find(is_full)
        };
        full.map_or(Ok(()), |class| Err(Error::Overflow { class }))
    }
}

/// Changes the trace's cell in each table until a value has none, and returns how many it changed.
#[inline(always)]
fn update<C, T: Sample, B: Binning>(
    cells: &mut [C],
    trace: &[T],
    binning: B,
    bins: usize,
    change: impl Fn(&mut C),
) -> usize {
    let mut changed = 0;
    for (table, values) in cells.chunks_exact_mut(bins).zip(trace.chunks_exact(B::ARITY)) {
        let Some(cell) = table.get_mut(binning.bin(values)) else { break };
        change(cell);
        changed += 1;
    }
    changed
}

/// Why a table has no bin for this trace.
#[cold]
fn refusal<T: Sample, B: Binning>(trace: &[T], row: usize, table: usize) -> Error {
    let column = table * B::ARITY;
    match trace.iter().skip(column).take(B::ARITY).position(|value| !value.is_usable()) {
        Some(offset) => Error::NotFinite { row, column: column + offset },
        None => Error::OutsideBins { row, column },
    }
}

fn check_bins<T: Sample, B: Binning>(traces: Traces<'_, T>, binning: B, bins: usize) -> Result<()> {
    let outside = if B::ARITY == 1 {
        let inside = |value: T| binning.bin(&[value]) < bins;
        if T::LIMITS.is_some_and(|limits| limits.into_iter().all(inside)) {
            None
        } else {
            traces.find_refused(inside)
        }
    } else {
        traces.iter().enumerate().find_map(|(row, trace)| {
            Some((
                row,
                trace.chunks_exact(B::ARITY).position(|values| binning.bin(values) >= bins)?,
            ))
        })
    };
    outside.map_or(Ok(()), |(row, table)| Err(refusal::<T, B>(traces.row(row), row, table)))
}

impl<C: Cell, S: Storage, B: Binning> Accumulator for Histograms<C, S, B> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.shape().check(other.shape())?;
        Error::check_setting(
            self.binning == other.binning,
            "histograms to merge",
            "have the same bins",
        )?;
        let mut totals = self.totals.as_ref().iter().zip(other.totals.as_ref());
        if let Some(class) = totals.position(|(&ours, &theirs)| ours.checked_add(theirs).is_none())
        {
            return Err(Error::Overflow { class });
        }
        for (ours, theirs) in [
            (self.cells.as_mut(), other.cells.as_ref()),
            (self.totals.as_mut(), other.totals.as_ref()),
        ] {
            ours.iter_mut().zip(theirs).for_each(|(ours, &theirs)| *ours += theirs);
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.cells.as_mut().fill(C::ZERO);
        self.totals.as_mut().fill(C::ZERO);
    }
}

impl<T: Sample, C: Cell, S: Storage, B: Binning> Record<T> for Histograms<C, S, B> {
    fn record_batch(&mut self, traces: Traces<'_, T>, labels: &[Label]) -> Result<()> {
        self.record_batch(traces, labels)
    }
}
