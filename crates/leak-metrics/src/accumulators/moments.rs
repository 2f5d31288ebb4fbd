use core::marker::PhantomData;

use leak_core::storage::{Borrowed, Fixed, Heap, Nested, Shape, Storage, prefix};
use leak_core::{Error, Label, Result, Sample, Sum, Traces, check_labels, simd};

use super::powers::add_powers;
use super::{Accumulator, Record};

/// Each class's mean and variance at each sample. Integer samples are summed exactly.
pub type Moments<T, S = Heap> = PowerSums<T, <T as Sample>::Sum, 2, S>;

/// Each class's first four moments at each sample, summed in `f64`.
pub type HigherMoments<T, S = Heap> = PowerSums<T, f64, 4, S>;

/// Sums in `A` of the first `P` powers of samples of type `T`: use it as [`Moments`] or
/// [`HigherMoments`].
///
/// Float sums are taken about one of the first traces, so an offset costs no precision.
#[derive(Clone, Debug, PartialEq)]
pub struct PowerSums<T, A: Sum, const P: usize, S: Storage = Heap> {
    pub(super) counts: S::PerClass<u64>,
    pub(super) traces: u64,
    pub(super) origin: S::PerSample<A>,
    pub(super) sums: S::Cells<[A; P]>,
    storage: S,
    sample: PhantomData<T>,
}

impl<T: Sample, A: Sum, const P: usize, const K: usize, const D: usize>
    PowerSums<T, A, P, Fixed<K, D>>
{
    /// Empty sums in arrays.
    pub const fn fixed() -> Self {
        Self::from_parts([0; K], [A::ZERO; D], Nested::filled([A::ZERO; P]), Fixed)
    }
}

impl<T: Sample, A: Sum, const P: usize, const K: usize, const D: usize> Default
    for PowerSums<T, A, P, Fixed<K, D>>
{
    fn default() -> Self {
        Self::fixed()
    }
}

impl<'a, T: Sample, A: Sum, const P: usize> PowerSums<T, A, P, Borrowed<'a>> {
    /// Empty sums with a class for each place in `counts`, in a buffer of [`buffer_len`](Self::buffer_len).
    pub fn in_buffer(samples: usize, counts: &'a mut [u64], buffer: &'a mut [A]) -> Result<Self> {
        let shape = Shape::new(counts.len(), samples, 1)?;
        let (origin, sums) =
            prefix(buffer, Self::buffer_len(shape.classes, samples))?.split_at_mut(samples);
        let mut sums = Self::from_parts(counts, origin, sums.as_chunks_mut().0, shape.into());
        sums.clear();
        Ok(sums)
    }

    /// The length of the buffer for this shape.
    pub const fn buffer_len(classes: usize, samples: usize) -> usize {
        samples * (1 + classes * P)
    }
}

#[cfg(feature = "alloc")]
impl<T: Sample, A: Sum, const P: usize> PowerSums<T, A, P, Heap> {
    /// Empty sums on the heap.
    pub fn new(classes: usize, samples: usize) -> Result<Self> {
        use alloc::vec;
        let shape = Shape::new(classes, samples, 1)?;
        Ok(Self::from_parts(
            vec![0; classes],
            vec![A::ZERO; samples],
            leak_core::storage::zeros([A::ZERO; P], shape.cells()),
            shape.into(),
        ))
    }
}

impl<T: Sample, A: Sum, const P: usize, S: Storage> PowerSums<T, A, P, S> {
    const fn from_parts(
        counts: S::PerClass<u64>,
        origin: S::PerSample<A>,
        sums: S::Cells<[A; P]>,
        storage: S,
    ) -> Self {
        const {
            assert!(
                P >= 2 && (!A::EXACT || (P == 2 && T::LIMITS.is_some())),
                "use `Moments` or `HigherMoments`"
            )
        }
        Self { counts, traces: 0, origin, sums, storage, sample: PhantomData }
    }

    /// The numbers of classes and of samples.
    pub fn shape(&self) -> Shape {
        self.storage.shape()
    }

    /// The number of traces of each class.
    pub fn counts(&self) -> &[u64] {
        self.counts.as_ref()
    }

    /// The number of traces.
    pub fn traces(&self) -> u64 {
        self.traces
    }

    /// A class's mean at a sample, if the class has traces and the sample exists.
    #[inline]
    pub fn mean(&self, class: usize, sample: usize) -> Option<f64> {
        let (count, sums) = self.cell(class, sample)?;
        Some(self.origin()[sample].to_f64() + sums[0].to_f64() / count as f64)
    }

    /// A class's sum of squared deviations from its mean, likewise.
    #[inline]
    pub fn scatter(&self, class: usize, sample: usize) -> Option<f64> {
        let (count, sums) = self.cell(class, sample)?;
        Some(scatter(count, sums))
    }

    /// A class's unbiased variance at a sample, if it has at least two traces.
    pub fn variance(&self, class: usize, sample: usize) -> Option<f64> {
        let freedom = self.counts().get(class)?.checked_sub(1).filter(|&freedom| freedom > 0)?;
        Some(self.scatter(class, sample)? / freedom as f64)
    }

    /// A class's first `P` central moments at a sample, each a mean over its traces.
    pub fn central_moments(&self, class: usize, sample: usize) -> Option<[f64; P]> {
        let (count, sums) = self.cell(class, sample)?;
        let mut central = shifted(count, &sums.map(A::to_f64), -sums[0].to_f64() / count as f64);
        (central[0], central[1]) = (0.0, scatter(count, sums));
        Some(central.map(|sum| sum / count as f64))
    }

    /// The mean of all traces at a sample, if there are any and the sample exists.
    pub fn overall_mean(&self, sample: usize) -> Option<f64> {
        let origin = self.origin().get(sample).filter(|_| self.traces > 0)?;
        Some(origin.to_f64() + self.overall_sum(sample).to_f64() / self.traces as f64)
    }

    /// Adds one trace.
    #[inline]
    pub fn record(&mut self, trace: &[T], label: Label) -> Result<()> {
        self.admit(Traces::single(trace), &[label])?;
        self.add_one(trace, label.into());
        Ok(())
    }

    /// Adds a batch of traces: all of them or, on an error, none.
    pub fn record_batch(&mut self, traces: Traces<'_, T>, labels: &[Label]) -> Result<()> {
        self.admit(traces, labels)?;
        #[cfg(feature = "alloc")]
        if traces.samples().min(traces.len()) >= 8
            && traces.len() * traces.samples() >= 64 * self.shape().classes
        {
            let (origin, counts) = (self.origin.as_ref(), self.counts.as_mut());
            let kernel =
                |tile: super::by_class::Tile<'_, T, _>| super::powers::add_tile(tile, origin);
            super::by_class::for_each_tile(
                traces,
                labels,
                counts.len(),
                self.sums.as_mut(),
                kernel,
                |class, count| counts[class] += count as u64,
            );
            return Ok(());
        }
        simd::vectorized(
            #[inline(always)]
            || {
                for (trace, &label) in traces.iter().zip(labels) {
                    self.add_one(trace, label.into());
                }
            },
        );
        Ok(())
    }

    /// Checks a batch; then counts it as taken, and settles the origin.
    #[inline]
    fn admit(&mut self, traces: Traces<'_, T>, labels: &[Label]) -> Result<()> {
        Error::check_shape("samples", self.shape().samples, traces.samples())?;
        check_labels(labels, traces.len(), self.shape().classes)?;
        traces.check_values()?;
        if let Some(&label) = labels.get(usize::try_from(self.room()).unwrap_or(usize::MAX)) {
            return Err(Error::Overflow { class: label.into() });
        }
        if !A::EXACT && self.traces == 0 && !traces.is_empty() {
            // The median of three, which one glitch cannot move far.
            let [a, b, c] = [0, traces.len() / 2, traces.len() - 1].map(|row| traces.row(row));
            for (j, origin) in self.origin.as_mut().iter_mut().enumerate() {
                let (a, b, c) = (a[j].widen(), b[j].widen(), c[j].widen());
                *origin = A::from_f64(a.max(b).min(a.min(b).max(c)));
            }
        }
        self.traces += traces.len() as u64;
        Ok(())
    }

    /// The greatest magnitude of a term of an exact sum; otherwise 1.
    pub(super) fn greatest_term() -> u64 {
        let magnitude = |limit: T| u64::from(limit.code().unsigned_abs());
        T::LIMITS.filter(|_| A::EXACT).map_or(1, |[low, high]| magnitude(low).max(magnitude(high)))
    }

    /// How many more traces cannot overflow a sum of products, whatever their values.
    #[inline]
    pub(super) fn room(&self) -> u64 {
        (i64::MAX as u64 / Self::greatest_term().pow(2)).saturating_sub(self.traces)
    }

    /// Adds a trace this many `times`.
    pub(super) fn record_repeated(&mut self, trace: &[T], label: Label, times: u32) -> Result<()> {
        let (class, more) = (usize::from(label), u64::from(times).saturating_sub(1));
        if more >= self.room() {
            return Err(Error::Overflow { class });
        }
        self.admit(Traces::single(trace), &[label])?;
        self.traces += more;
        self.counts.as_mut()[class] += more + 1;
        for ((cell, &value), &origin) in self.sums.as_mut()[class * trace.len()..]
            .iter_mut()
            .zip(trace)
            .zip(self.origin.as_ref())
        {
            let mut term = A::from_f64(times.into());
            for sum in cell {
                term = term * (A::of(value) - origin);
                *sum += term;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn add_one(&mut self, trace: &[T], class: usize) {
        self.counts.as_mut()[class] += 1;
        add_powers(
            &mut self.sums.as_mut()[class * trace.len()..][..trace.len()],
            self.origin.as_ref(),
            trace,
        );
    }

    #[inline]
    fn cell(&self, class: usize, sample: usize) -> Option<(u64, &[A; P])> {
        let count = *self.counts().get(class).filter(|&&count| count > 0)?;
        Some((count, self.class_sums(class).get(sample)?))
    }

    /// A class's sums about the [`origin`](Self::origin).
    #[inline]
    pub(crate) fn class_sums(&self, class: usize) -> &[[A; P]] {
        let samples = self.shape().samples;
        &self.sums.as_ref()[class * samples..][..samples]
    }

    pub(crate) fn all_sums(&self) -> &[[A; P]] {
        self.sums.as_ref()
    }

    pub(crate) fn overall_sum(&self, sample: usize) -> A {
        self.sums.as_ref()[sample..]
            .iter()
            .step_by(self.shape().samples)
            .fold(A::ZERO, |sum, cell| sum + cell[0])
    }

    #[inline]
    pub(crate) fn origin(&self) -> &[A] {
        self.origin.as_ref()
    }
}

#[inline]
pub(crate) fn scatter<A: Sum, const P: usize>(count: u64, sums: &[A; P]) -> f64 {
    let scatter = A::scatter(count, sums[0], sums[0], sums[1]);
    // What is left of a constant after rounding must not pass for noise.
    if A::EXACT || scatter > 1e-13 * sums[1].to_f64() { scatter } else { 0.0 }
}

/// The power sums of `count` values after adding `shift` to each.
#[inline(always)]
fn shifted<const P: usize>(count: u64, sums: &[f64; P], shift: f64) -> [f64; P] {
    // Repeated differences build the binomial coefficients.
    let mut sums = *sums;
    for round in 0..P {
        for power in (round..P).rev() {
            sums[power] += shift * if power == 0 { count as f64 } else { sums[power - 1] };
        }
    }
    sums
}

impl<T: Sample, A: Sum, const P: usize, S: Storage> Accumulator for PowerSums<T, A, P, S> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        self.shape().check(other.shape())?;
        if other.traces > self.room() {
            let class = other.counts().iter().position(|&count| count > 0).unwrap_or(0);
            return Err(Error::Overflow { class });
        }
        if self.traces == 0 {
            self.origin.as_mut().copy_from_slice(other.origin());
        }
        let classes =
            self.sums.as_mut().chunks_exact_mut(other.shape().samples).zip(self.counts.as_mut());
        for (class, (cells, count)) in
            classes.enumerate().filter(|&(class, _)| other.counts()[class] > 0)
        {
            let added = other.counts()[class];
            *count += added;
            let (from, to, theirs) =
                (other.origin(), self.origin.as_ref(), other.class_sums(class));
            simd::vectorized(
                #[inline(always)]
                || {
                    for (((cell, theirs), &from), &to) in
                        cells.iter_mut().zip(theirs).zip(from).zip(to)
                    {
                        let moved =
                            shifted(added, &simd::map(*theirs, A::to_f64), (from - to).to_f64());
                        for power in 0..P {
                            cell[power] +=
                                if A::EXACT { theirs[power] } else { A::from_f64(moved[power]) };
                        }
                    }
                },
            );
        }
        self.traces += other.traces;
        Ok(())
    }

    fn clear(&mut self) {
        self.traces = 0;
        self.counts.as_mut().fill(0);
        self.origin.as_mut().fill(A::ZERO);
        self.sums.as_mut().fill([A::ZERO; P]);
    }
}

impl<T: Sample, A: Sum, const P: usize, S: Storage> Record<T> for PowerSums<T, A, P, S> {
    fn record_batch(&mut self, traces: Traces<'_, T>, labels: &[Label]) -> Result<()> {
        self.record_batch(traces, labels)
    }
}
