use leak_core::math::add_scaled;
use leak_core::storage::{Borrowed, Buffer, Fixed, Heap, Nested, Shape, Storage, prefix};
use leak_core::{Error, Label, Result, Sample, Sum, Traces, simd};

use super::{Accumulator, Moments, Record};

/// The most samples whose covariance can be kept.
pub const MAX_COVARIANCE_SAMPLES: usize = 4096;

/// Each class's means and variances, and the covariance of the samples pooled over the classes.
pub type Covariance<T, S = Heap> = CrossProducts<T, Pooled, S>;

/// Each class's means, and its own covariance of the samples.
pub type ClassCovariances<T, S = Heap> = CrossProducts<T, PerClass, S>;

/// Whether the classes share a matrix of products: [`Pooled`] or [`PerClass`].
pub trait Pooling {
    #[doc(hidden)]
    const PER_CLASS: bool;
    #[doc(hidden)]
    type Products<S: Storage, E: 'static>: Buffer<E>;
}

/// One matrix for all classes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pooled;

/// A matrix for each class.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerClass;

impl Pooling for Pooled {
    const PER_CLASS: bool = false;
    type Products<S: Storage, E: 'static> = S::Square<E>;
}

impl Pooling for PerClass {
    const PER_CLASS: bool = true;
    type Products<S: Storage, E: 'static> = S::Squares<E>;
}

/// [`Moments`], and the sums of products of every two samples: use it as [`Covariance`] or
/// [`ClassCovariances`]. Integer samples are summed exactly.
pub struct CrossProducts<T: Sample, G: Pooling, S: Storage = Heap> {
    pub(super) moments: Moments<T, S>,
    /// Row-major and about the moments' origin. The lower triangle holds the products.
    pub(super) products: G::Products<S, T::Sum>,
}

impl<T: Sample, G, const K: usize, const D: usize, const GROUPS: usize>
    CrossProducts<T, G, Fixed<K, D>>
where
    G: Pooling<Products<Fixed<K, D>, T::Sum> = Nested<T::Sum, GROUPS, D, D>>,
{
    /// Empty sums in arrays.
    pub const fn fixed() -> Self {
        Self { moments: Moments::fixed(), products: Nested::filled(T::Sum::ZERO) }
    }
}

impl<T: Sample, G, const K: usize, const D: usize, const GROUPS: usize> Default
    for CrossProducts<T, G, Fixed<K, D>>
where
    G: Pooling<Products<Fixed<K, D>, T::Sum> = Nested<T::Sum, GROUPS, D, D>>,
{
    fn default() -> Self {
        Self::fixed()
    }
}

impl<'a, T: Sample, G> CrossProducts<T, G, Borrowed<'a>>
where
    G: Pooling<Products<Borrowed<'a>, T::Sum> = &'a mut [T::Sum]>,
{
    /// Empty sums with a class for each place in `counts`, in a buffer of [`buffer_len`](Self::buffer_len).
    pub fn in_buffer(
        samples: usize,
        counts: &'a mut [u64],
        buffer: &'a mut [T::Sum],
    ) -> Result<Self> {
        let len = Self::products_len(counts.len(), samples)?;
        let (products, rest) =
            prefix(buffer, Self::buffer_len(counts.len(), samples))?.split_at_mut(len);
        products.fill(T::Sum::ZERO);
        Ok(Self { moments: Moments::in_buffer(samples, counts, rest)?, products })
    }

    /// The length of the buffer for this shape.
    pub const fn buffer_len(classes: usize, samples: usize) -> usize {
        Self::groups(classes) * samples * samples
            + Moments::<T, Borrowed<'_>>::buffer_len(classes, samples)
    }
}

#[cfg(feature = "alloc")]
impl<T: Sample, G> CrossProducts<T, G, Heap>
where
    G: Pooling<Products<Heap, T::Sum> = alloc::vec::Vec<T::Sum>>,
{
    /// Empty sums on the heap.
    pub fn new(classes: usize, samples: usize) -> Result<Self> {
        let products = alloc::vec![T::Sum::ZERO; Self::products_len(classes, samples)?];
        Ok(Self { moments: Moments::new(classes, samples)?, products })
    }
}

impl<T: Sample, G: Pooling, S: Storage> CrossProducts<T, G, S> {
    const fn groups(classes: usize) -> usize {
        if G::PER_CLASS { classes } else { 1 }
    }

    fn products_len(classes: usize, samples: usize) -> Result<usize> {
        Error::check_limit("samples in a covariance", MAX_COVARIANCE_SAMPLES, samples)?;
        Ok(Shape::new(Self::groups(classes), samples, samples)?.cells())
    }

    /// The classes' means and variances.
    pub fn moments(&self) -> &Moments<T, S> {
        &self.moments
    }

    /// Adds one trace.
    pub fn record(&mut self, trace: &[T], label: Label) -> Result<()> {
        self.record_batch(Traces::single(trace), &[label])
    }

    /// Adds a batch of traces: all of them or, on an error, none.
    pub fn record_batch(&mut self, traces: Traces<'_, T>, labels: &[Label]) -> Result<()> {
        self.moments.record_batch(traces, labels)?;
        #[cfg(feature = "alloc")]
        if traces.samples() > 2 && traces.len() >= 8 * Self::groups(self.moments.shape().classes) {
            super::gram::add_products(
                traces,
                G::PER_CLASS.then_some(labels),
                self.moments.origin(),
                self.products.as_mut(),
            );
            return Ok(());
        }
        simd::vectorized(
            #[inline(always)]
            || {
                for (trace, &label) in traces.iter().zip(labels) {
                    self.add_products(trace, label, T::Sum::from_f64(1.0));
                }
            },
        );
        Ok(())
    }

    /// Adds one trace this many `times`, such as the centre of a histogram's bin.
    pub fn record_repeated(
        &mut self,
        trace: &[T],
        label: Label,
        times: core::num::NonZeroU32,
    ) -> Result<()> {
        self.moments.record_repeated(trace, label, times.get())?;
        self.add_products(trace, label, T::Sum::from_f64(times.get().into()));
        Ok(())
    }

    #[inline(always)]
    fn add_products(&mut self, trace: &[T], label: Label, times: T::Sum) {
        let (size, group) = (trace.len(), if G::PER_CLASS { usize::from(label) } else { 0 });
        let rows = self.products.as_mut()[group * size * size..].chunks_exact_mut(size);
        let values = trace
            .iter()
            .zip(self.moments.origin())
            .map(|(&value, &origin)| T::Sum::of(value) - origin);
        for (i, (row, first)) in rows.zip(values.clone()).enumerate() {
            let first = times * first;
            row[..=i]
                .iter_mut()
                .zip(values.clone())
                .for_each(|(sum, second)| *sum += first * second);
        }
    }

    /// The number of a group's traces, and their sum at a sample.
    fn group_sum(&self, group: usize, sample: usize) -> (u64, T::Sum) {
        if G::PER_CLASS {
            (self.moments.counts()[group], self.moments.class_sums(group)[sample][0])
        } else {
            (self.moments.traces(), self.moments.overall_sum(sample))
        }
    }

    /// Writes Σ (x − x̄)(x − x̄)ᵀ over a group's traces, and returns its size.
    fn write_scatter(
        &self,
        group: usize,
        samples: Option<&[usize]>,
        out: &mut [f64],
    ) -> Result<usize> {
        let all = self.moments.shape().samples;
        let size = samples.map_or(all, <[usize]>::len);
        let sample = |index: usize| samples.map_or(index, |samples| samples[index]);
        Error::check_setting(size > 0, "a choice of samples", "not be empty")?;
        Error::check_shape("places in the matrix", size * size, out.len())?;
        (0..size).try_for_each(|index| Error::check_index("sample", sample(index), all))?;
        if self.group_sum(group, 0).0 == 0 {
            return Err(Error::NoTraces);
        }
        let products = &self.products.as_ref()[group * all * all..];
        self.for_each_pair(group, size, sample, |i, j, count, x, y| {
            let (a, b) = (sample(i).max(sample(j)), sample(i).min(sample(j)));
            let scatter = T::Sum::scatter(count, x, y, products[a * all + b]);
            (out[i * size + j], out[j * size + i]) = (scatter, scatter);
        });
        Ok(size)
    }

    /// Calls `visit` with each i ≥ j below `size`, the group's count, and its sums at both samples.
    fn for_each_pair(
        &self,
        group: usize,
        size: usize,
        sample: impl Fn(usize) -> usize,
        mut visit: impl FnMut(usize, usize, u64, T::Sum, T::Sum),
    ) {
        // A pooled sum walks all classes, so a strip of them is kept on the stack.
        const STRIP: usize = 64;
        let sums = |first: usize| -> [T::Sum; STRIP] {
            core::array::from_fn(|i| {
                if first + i < size {
                    self.group_sum(group, sample(first + i)).1
                } else {
                    T::Sum::ZERO
                }
            })
        };
        let count = self.group_sum(group, 0).0;
        for first in (0..size).step_by(STRIP) {
            let strip = sums(first);
            for i in first..size {
                let x = self.group_sum(group, sample(i)).1;
                (first..=i).zip(strip).for_each(|(j, y)| visit(i, j, count, x, y));
            }
        }
    }
}

impl<T: Sample, S: Storage> Covariance<T, S> {
    /// Writes the square matrix Σ (x − x̄)(x − x̄)ᵀ over all traces, for some `samples` or for all.
    pub fn total_scatter(&self, samples: Option<&[usize]>, out: &mut [f64]) -> Result<()> {
        self.write_scatter(0, samples, out).map(drop)
    }

    /// Like [`total_scatter`](Self::total_scatter), about each trace's class mean. Divided by the
    /// number of traces less that of classes, it is the pooled covariance.
    ///
    /// `scratch` has two places for each of the samples.
    pub fn within_scatter(
        &self,
        samples: Option<&[usize]>,
        out: &mut [f64],
        scratch: &mut [f64],
    ) -> Result<()> {
        let size = self.write_scatter(0, samples, out)?;
        let (centre, offsets) = prefix(scratch, 2 * size)?.split_at_mut(size);
        let sample = |index: usize| samples.map_or(index, |samples| samples[index]);
        for (index, centre) in centre.iter_mut().enumerate() {
            *centre =
                self.moments.overall_sum(sample(index)).to_f64() / self.moments.traces() as f64;
        }
        for (class, &count) in
            self.moments.counts().iter().enumerate().filter(|(_, count)| **count > 0)
        {
            let sums = self.moments.class_sums(class);
            for (index, offset) in offsets.iter_mut().enumerate() {
                *offset = sums[sample(index)][0].to_f64() / count as f64 - centre[index];
            }
            simd::vectorized(
                #[inline(always)]
                || {
                    for (i, row) in out.chunks_exact_mut(size).enumerate() {
                        add_scaled(&mut row[..=i], -(count as f64) * offsets[i], offsets);
                    }
                },
            );
        }
        (0..size).for_each(|i| (0..i).for_each(|j| out[j * size + i] = out[i * size + j]));
        Ok(())
    }
}

impl<T: Sample, S: Storage> ClassCovariances<T, S> {
    /// Writes the square matrix Σ (x − x̄)(x − x̄)ᵀ over one class's traces.
    pub fn class_scatter(&self, class: usize, out: &mut [f64]) -> Result<()> {
        Error::check_index("class", class, self.moments.shape().classes)?;
        self.write_scatter(class, None, out).map(drop)
    }
}

impl<T: Sample, G: Pooling, S: Storage> Accumulator for CrossProducts<T, G, S> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.moments.merge(&other.moments)?;
        let (Shape { classes, samples: size, .. }, ours) =
            (self.moments.shape(), self.products.as_mut());
        ours.iter_mut().zip(other.products.as_ref()).for_each(|(ours, &theirs)| *ours += theirs);
        let (to, from) = (self.moments.origin(), other.moments.origin());
        for group in (0..Self::groups(classes)).filter(|_| from != to) {
            other.for_each_pair(
                group,
                size,
                |index| index,
                |i, j, count, x, y| {
                    let (dx, dy) = (from[i] - to[i], from[j] - to[j]);
                    ours[(group * size + i) * size + j] +=
                        dx * y + dy * x + T::Sum::from_f64(count as f64) * dx * dy;
                },
            );
        }
        Ok(())
    }

    fn clear(&mut self) {
        self.moments.clear();
        self.products.as_mut().fill(T::Sum::ZERO);
    }
}

impl<T: Sample, G: Pooling, S: Storage> Clone for CrossProducts<T, G, S>
where
    Moments<T, S>: Clone,
    G::Products<S, T::Sum>: Clone,
{
    fn clone(&self) -> Self {
        Self { moments: self.moments.clone(), products: self.products.clone() }
    }
}

impl<T: Sample, G: Pooling, S: Storage> PartialEq for CrossProducts<T, G, S>
where
    Moments<T, S>: PartialEq,
{
    fn eq(&self, other: &Self) -> bool {
        self.moments == other.moments && self.products.as_ref() == other.products.as_ref()
    }
}

impl<T: Sample, G: Pooling, S: Storage> core::fmt::Debug for CrossProducts<T, G, S> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("CrossProducts")
            .field("shape", &self.moments.shape())
            .field("traces", &self.moments.traces())
            .finish_non_exhaustive()
    }
}

impl<T: Sample, G: Pooling, S: Storage> Record<T> for CrossProducts<T, G, S> {
    fn record_batch(&mut self, traces: Traces<'_, T>, labels: &[Label]) -> Result<()> {
        self.record_batch(traces, labels)
    }
}
