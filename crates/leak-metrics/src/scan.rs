//! One value for each sample, from a source of any size.

use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::source::{JobError, Monitor, Source, for_each_batch};
use leak_core::{Error, Label, Result, Sample, Sum, Traces, parallel, simd, with_traces};

use crate::accumulators::TargetSums;
use crate::columns::{Classes, Discretised};
use crate::snr::{Parts, standardised};
use crate::{Binning, Codes, Heap, HigherMoments, Histograms, Moments, PowerSums, Prior};

/// The bytes of sums, counts or values that a scan holds at once, give or take.
const MEMORY: usize = 1 << 26;

/// What [`scan`] computes for each sample, under the observed prior.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Metric {
    /// [`Moments::snr`].
    #[default]
    Snr,
    /// [`Moments::nicv`].
    Nicv,
    /// [`Moments::correlation`] with the label's value.
    Correlation,
    /// [`Moments::t_test`] of order 1, the lower of two labels against the higher.
    T,
    /// The same, of order 2.
    T2,
    /// [`Discretised::ehi`], in bits: an upper bound on average.
    Ehi,
    /// [`Discretised::mi_estimate`], in bits: an estimate, not a bound.
    Mi,
}

impl Metric {
    /// One of the metrics that second moments give; `value` is a class's label.
    pub(crate) fn of_moments<T: Sample>(
        self,
        moments: &Moments<T>,
        value: impl Fn(usize) -> f64 + Sync,
        out: &mut [f64],
    ) -> Result<()> {
        match self {
            Self::Snr => moments.snr(Prior::Observed, out),
            Self::Nicv => moments.nicv(Prior::Observed, out),
            Self::Correlation => moments.correlation(value, out),
            Self::T => moments.t_test(1, out),
            _ => Err(Error::Setting { name: "a t-test of order 2", rule: "be given the traces" }),
        }
    }

    /// eHI or U of each table.
    pub(crate) fn of_tables(
        self,
        histograms: &Histograms<u32, Heap, impl Binning>,
    ) -> Result<Vec<f64>> {
        parallel::try_map(16 * histograms.shape().cells(), 0..histograms.shape().samples, |index| {
            let table = histograms.table(index)?;
            Ok(if self == Self::Ehi {
                table.ehi(Prior::Observed)?.bits
            } else {
                table.mi_estimate()?.bits
            })
        })
    }
}

/// Computes `metric` at each sample of `source`. A value that is undefined is NaN.
///
/// ```
/// use leak_metrics::{Metric, Monitor, Traces, scan};
///
/// let traces = Traces::new(&[1u8, 5, 3, 5, 7, 5, 9, 5], 2)?;
/// let snr = scan(&traces, &[0, 0, 1, 1], Metric::Snr, Monitor::default())?;
/// assert!(snr[0] == 9.0 && snr[1].is_nan());
/// # Ok::<(), leak_metrics::JobError>(())
/// ```
pub fn scan(
    source: &dyn Source,
    labels: &[Label],
    metric: Metric,
    monitor: Monitor<'_>,
) -> Result<Vec<f64>, JobError> {
    Ok(scan_targets(source, &[labels], metric, monitor)?.swap_remove(0))
}

/// Like [`scan`] for several sets of labels, such as the 16 bytes of a state.
///
/// All but eHI and MI read the traces once for all targets.
pub fn scan_targets(
    source: &dyn Source,
    targets: &[&[Label]],
    metric: Metric,
    monitor: Monitor<'_>,
) -> Result<Vec<Vec<f64>>, JobError> {
    let targets =
        targets.iter().map(|labels| Classes::new(source, labels)).collect::<Result<Vec<_>>>()?;
    if targets.is_empty() {
        return Ok(Vec::new());
    }
    let job = Job { source, targets: &targets, metric, monitor };
    with_traces!(&source.read(0..1, 0..1)?, example => job.run(example))
}

struct Job<'a> {
    source: &'a dyn Source,
    targets: &'a [Classes<'a>],
    metric: Metric,
    monitor: Monitor<'a>,
}

impl Job<'_> {
    /// `_example` tells the source's sample type.
    fn run<T: Sample>(&self, _example: Traces<'_, T>) -> Result<Vec<Vec<f64>>, JobError> {
        match self.metric {
            Metric::T | Metric::T2 => {
                self.targets.iter().try_for_each(|classes| {
                    Error::check_shape("classes for a t-test", 2, classes.labels().len())
                })?;
                if self.metric == Metric::T2 {
                    return self
                        .by_moments(|moments: &HigherMoments<T>, _, out| moments.t_test(2, out));
                }
                self.by_moments(|moments: &Moments<T>, _, out| moments.t_test(1, out))
            }
            Metric::Snr | Metric::Nicv | Metric::Correlation
                if T::LIMITS.is_some()
                    && self.targets.len() > 1
                    && self.source.traces() <= TargetSums::MAX_TRACES =>
            {
                self.by_target_sums::<T>()
            }
            Metric::Snr | Metric::Nicv | Metric::Correlation => {
                self.by_moments(|moments: &Moments<T>, classes, out| {
                    self.metric.of_moments(moments, |class| classes.labels()[class].into(), out)
                })
            }
            Metric::Ehi | Metric::Mi => {
                let codes = self.code_range::<T>()?;
                self.targets
                    .iter()
                    .map(|classes| self.by_tables::<T>(classes, codes.clone()))
                    .collect()
            }
        }
    }

    /// The bytes of sums to hold. Few traces do not repay fresh memory, if a strip is cheap to read.
    fn memory(&self) -> usize {
        if self.source.lends() {
            self.source.traces().saturating_mul(1 << 11).clamp(1 << 21, MEMORY)
        } else {
            MEMORY
        }
    }

    /// Hands each batch of some `samples` to `visit`, and reports the progress.
    fn read<T: Sample>(
        &self,
        samples: Range<usize>,
        mut visit: impl FnMut(Range<usize>, Traces<'_, T>) -> Result<()>,
    ) -> Result<(), JobError> {
        let (traces, width) = (self.source.traces(), samples.len());
        for_each_batch(self.source, samples.clone(), |rows, batch| {
            self.monitor.report(
                "scanning",
                samples.start * traces + rows.start * width,
                self.source.samples() * traces,
            )?;
            Ok(visit(rows, batch.traces()?)?)
        })
    }

    fn by_moments<T: Sample, A: Sum, const P: usize>(
        &self,
        finish: impl Fn(&PowerSums<T, A, P>, &Classes<'_>, &mut [f64]) -> Result<()> + Sync,
    ) -> Result<Vec<Vec<f64>>, JobError> {
        let mut values = vec![vec![0.0; self.source.samples()]; self.targets.len()];
        let all_classes: usize = self.targets.iter().map(|classes| classes.labels().len()).sum();
        for samples in parallel::blocks(
            self.source.samples(),
            self.memory() / (all_classes * size_of::<[A; P]>()),
        ) {
            let empty = self
                .targets
                .iter()
                .map(|classes| PowerSums::new(classes.labels().len(), samples.len()));
            let mut sums = empty.collect::<Result<Vec<_>>>()?;
            self.read(samples.clone(), |rows, traces| {
                let mut targets = sums.iter_mut().zip(self.targets);
                targets.try_for_each(|(sums, classes)| {
                    sums.record_batch(traces, &classes.indices()[rows.clone()])
                })
            })?;
            let targets = sums.iter().zip(self.targets).zip(&mut values);
            parallel::try_map(
                all_classes * samples.len(),
                targets,
                |((sums, classes), values)| finish(sums, classes, &mut values[samples.clone()]),
            )?;
        }
        Ok(values)
    }

    fn by_target_sums<T: Sample>(&self) -> Result<Vec<Vec<f64>>, JobError> {
        let mut values = vec![vec![0.0; self.source.samples()]; self.targets.len()];
        let sizes: Vec<usize> = self.targets.iter().map(|classes| classes.labels().len()).collect();
        let all_classes: usize = sizes.iter().sum();
        let finish = match self.metric {
            Metric::Snr => Parts::snr,
            Metric::Nicv => Parts::nicv,
            _ => Parts::correlation,
        };
        for samples in
            parallel::blocks(self.source.samples(), MEMORY / (all_classes * size_of::<i64>()))
        {
            let mut sums = TargetSums::new(sizes.clone(), samples.len());
            self.read(samples.clone(), |rows, traces: Traces<'_, T>| {
                sums.add(
                    traces,
                    &self
                        .targets
                        .iter()
                        .map(|classes| &classes.indices()[rows.clone()])
                        .collect::<Vec<_>>(),
                );
                Ok(())
            })?;
            let targets = self.targets.iter().zip(&mut values).enumerate();
            parallel::for_each(
                all_classes * samples.len(),
                targets,
                |(target, (classes, values))| {
                    let counts: Vec<u64> =
                        classes.counts().iter().map(|&count| count as u64).collect();
                    let of_class: Vec<f64> = (0..counts.len())
                        .map(standardised(&counts, |class| classes.labels()[class].into()))
                        .collect();
                    sums.decompose(
                        target,
                        &counts,
                        &of_class,
                        &mut values[samples.clone()],
                        finish,
                    );
                },
            );
        }
        Ok(values)
    }

    /// The codes that integer samples take.
    fn code_range<T: Sample>(&self) -> Result<Option<Range<i32>>, JobError> {
        let Some([mut high, mut low]) = T::LIMITS else { return Ok(None) };
        self.read(0..self.source.samples(), |_, traces: Traces<'_, T>| {
            (low, high) = simd::vectorized(
                #[inline(always)]
                || {
                    traces.iter().flatten().fold((low, high), |(low, high), &x| {
                        (if x < low { x } else { low }, if x > high { x } else { high })
                    })
                },
            );
            Ok(())
        })?;
        Ok(Some(low.code()..high.code() + 1))
    }

    fn by_tables<T: Sample>(
        &self,
        classes: &Classes<'_>,
        codes: Option<Range<i32>>,
    ) -> Result<Vec<f64>, JobError> {
        let (traces, count) = (self.source.traces(), classes.labels().len());
        let mut values = Vec::with_capacity(self.source.samples());
        // Stored tables pay where the traces outnumber their cells; otherwise columns are walked.
        if let Some(codes) = codes.filter(|codes| count * codes.len() <= 2 * traces) {
            for samples in
                parallel::blocks(self.source.samples(), MEMORY / (4 * count * codes.len()))
            {
                let mut histograms: Histograms =
                    Histograms::new(count, samples.len(), codes.len(), Codes::new(codes.start))?;
                self.read(samples.clone(), |rows, traces: Traces<'_, T>| {
                    histograms.record_batch(traces, &classes.indices()[rows])
                })?;
                values.extend(self.metric.of_tables(&histograms)?);
            }
            return Ok(values);
        }
        for samples in parallel::blocks(self.source.samples(), (MEMORY / (8 * traces)).min(256)) {
            self.monitor.report("scanning", samples.start, self.source.samples())?;
            let columns = classes.read_columns(self.source, samples, classes.counts())?;
            values.extend(parallel::try_map(
                64 * traces * columns.len(),
                columns.iter(),
                |column| {
                    let column = Discretised::new(classes, &[column])?;
                    Ok::<_, Error>(if self.metric == Metric::Ehi {
                        column.ehi().bits
                    } else {
                        column.mi_estimate().bits
                    })
                },
            )?);
        }
        Ok(values)
    }
}
