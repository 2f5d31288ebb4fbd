//! What a reader needs to judge a certificate by.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

use leak_core::random::{below, stream};
use leak_core::source::{Batch, Block};
use leak_core::with_traces;
use leak_metrics::columns::Classes;
use leak_metrics::{Metric, PiMatrix, Subset, scan, scratch_len};

use crate::{
    Certificate, CertifySettings, Error, JobError, Label, Model, Prior, Sample, Source, Traces,
    certify, profile,
};

/// The most classes of a PI matrix, and the most values that it is measured on.
const MATRIX_CLASSES: usize = 512;
const MATRIX_VALUES: usize = 1 << 23;

/// The data behind the figures of a report.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Diagnostics {
    /// The SNR of every sample; NaN for those that were not certified, if some value among them is unusable.
    pub snr: Vec<f64>,
    /// The certificates of up to six ever smaller halves of the traces, the smallest first.
    pub convergence: Vec<Certificate>,
    /// For up to 512 classes, the [`PiMatrix`] of the template that [`profile`] fits to one half of
    /// the traces, on the other half: a row for each class, of NaN if that half lacks it.
    pub pi_matrix: Vec<Vec<f64>>,
    /// At the most informative sample: quantiles of the normal distribution, each with that of the
    /// values about their class's mean, in standard deviations.
    pub quantiles: Vec<(f64, f64)>,
}

/// Examines the traces that gave `certificate` under `settings`. It takes about twice as long again.
pub fn diagnose(
    source: &dyn Source,
    labels: &[Label],
    settings: &CertifySettings<'_>,
    certificate: &Certificate,
) -> Result<Diagnostics, JobError> {
    let monitor = settings.monitor;
    let (classes, in_runs) =
        (Classes::new(source, labels)?, certificate.labels_in_runs == Some(true));
    let part = |parts, index| Part::new(source, labels, parts, index, in_runs);

    let mut convergence = Vec::new();
    for parts in
        (1..=6).rev().map(|halvings| 1 << halvings).filter(|parts| labels.len() / parts >= 20)
    {
        let part = part(parts, 0)?;
        convergence.extend(unless_one_class(certify(&*part.source, &part.labels, settings))?);
    }

    let span = classes.labels().last().map_or(0, |&last| usize::from(last) + 1);
    let matrix = || {
        let (training, test) = (part(2, 0)?, part(2, 1)?);
        let model = profile(&*training.source, &training.labels, span, settings.samples, monitor)?;
        pi_matrix(&model, &test)
    };
    let pi_matrix = if span <= MATRIX_CLASSES { unless_one_class(matrix())? } else { None };

    let quantiles = match certificate.best_sample {
        Some(check) => quantiles(source, &classes, check.sample)?,
        None => Vec::new(),
    };
    let snr = snr(source, labels, settings)?;
    Ok(Diagnostics { snr, convergence, pi_matrix: pi_matrix.unwrap_or_default(), quantiles })
}

fn snr(
    source: &dyn Source,
    labels: &[Label],
    settings: &CertifySettings<'_>,
) -> Result<Vec<f64>, JobError> {
    match scan(source, labels, Metric::Snr, settings.monitor) {
        Err(JobError::Input(Error::NotFinite { .. } | Error::TooLarge { .. })) => {
            let (chosen, mut all) =
                (Subset::new(source, settings.samples)?, vec![f64::NAN; source.samples()]);
            let values = scan(&chosen, labels, Metric::Snr, settings.monitor)?;
            chosen.positions().iter().zip(values).for_each(|(&sample, value)| all[sample] = value);
            Ok(all)
        }
        other => other,
    }
}

fn unless_one_class<R>(result: Result<R, JobError>) -> Result<Option<R>, JobError> {
    match result {
        Err(JobError::Input(Error::SingleClass { .. })) => Ok(None),
        other => other.map(Some),
    }
}

fn pi_matrix(model: &impl Model, test: &Part<'_>) -> Result<Vec<Vec<f64>>, JobError> {
    let (classes, samples, traces) = (model.classes(), model.samples(), test.labels.len());
    // Spread over all the traces, in case they are sorted.
    let thinned = Part::new(
        &*test.source,
        &test.labels,
        (traces * samples).div_ceil(MATRIX_VALUES).min(traces),
        0,
        true,
    )?;
    let (buffer, scratch) = (
        &mut vec![0.0; PiMatrix::buffer_len(classes)],
        &mut vec![0.0; scratch_len(classes, samples)],
    );
    let matrix = with_traces!(&thinned.source.read(0..thinned.labels.len(), 0..samples)?, traces => {
        PiMatrix::new(model, traces, &thinned.labels, Prior::Observed, buffer, scratch)?
    });
    let row = |class| matrix.row(class).map_or_else(|| vec![f64::NAN; classes], <[f64]>::to_vec);
    Ok((0..classes).map(row).collect())
}

fn quantiles(
    source: &dyn Source,
    classes: &Classes<'_>,
    sample: usize,
) -> Result<Vec<(f64, f64)>, JobError> {
    let (column, mut residuals) =
        (classes.read_columns(source, sample..sample + 1, classes.counts())?, Vec::new());
    for values in classes.ranges().map(|range| &column[0][range]).filter(|values| values.len() > 1)
    {
        let count = values.len() as f64;
        let (mean, stretch) =
            (values.iter().sum::<f64>() / count, libm::sqrt(count / (count - 1.0)));
        residuals.extend(values.iter().map(|value| (value - mean) * stretch));
    }
    residuals.sort_unstable_by(f64::total_cmp);
    let count = residuals.len() as f64;
    let deviation = libm::sqrt(residuals.iter().map(|value| value * value).sum::<f64>() / count);
    let below = |z: f64| libm::erfc(-z / core::f64::consts::SQRT_2) / 2.0 * count;
    let steps = (-40..=40).map(|step| f64::from(step) / 10.0);
    let reached = steps.filter(|z| deviation > 0.0 && below(-z.abs()) >= 1.0);
    Ok(reached.map(|z| (z, residuals[below(z) as usize] / deviation)).collect())
}

/// One of several equal parts of the traces.
struct Part<'a> {
    source: Box<dyn Source + 'a>,
    labels: Vec<Label>,
}

impl<'a> Part<'a> {
    /// A stretch of the traces or, if `scattered`, a random one out of each `parts` in a row.
    fn new(
        source: &'a dyn Source,
        labels: &[Label],
        parts: usize,
        index: usize,
        scattered: bool,
    ) -> Result<Self, Error> {
        let (len, mut rng) = (labels.len() / parts, stream(0, 0));
        if !scattered || parts == 1 {
            let rows = index * len..(index + 1) * len;
            let labels = labels[rows.clone()].to_vec();
            return Ok(Self {
                source: Box::new(Subset::new(source, None)?.with_rows(rows)?),
                labels,
            });
        }
        let rows: Vec<usize> =
            (0..len).map(|i| i * parts + (below(&mut rng, parts) + index) % parts).collect();
        let labels = rows.iter().map(|&row| labels[row]).collect();
        Ok(Self { source: Box::new(Picked { source, rows }), labels })
    }
}

/// Some rows of another source, rising.
struct Picked<'a> {
    source: &'a dyn Source,
    rows: Vec<usize>,
}

impl Picked<'_> {
    /// `_example` tells the sample type.
    fn gather<T: Sample>(
        &self,
        _example: Traces<'_, T>,
        rows: &[usize],
        samples: Range<usize>,
    ) -> Result<Batch<'static>, JobError> {
        let (mut values, stretch) = (Vec::new(), (1usize << 22).div_ceil(samples.len()));
        for near in rows.chunk_by(|a, b| a / stretch == b / stretch) {
            let batch = self.source.read(near[0]..near[near.len() - 1] + 1, samples.clone())?;
            let traces = batch.traces::<T>()?;
            near.iter().for_each(|row| values.extend_from_slice(traces.row(row - near[0])));
        }
        Ok(Block::Decoded(values, samples.len()).into())
    }
}

impl Source for Picked<'_> {
    fn traces(&self) -> usize {
        self.rows.len()
    }

    fn samples(&self) -> usize {
        self.source.samples()
    }

    fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError> {
        with_traces!(&self.source.read(0..1, 0..1)?, example => self.gather(example, &self.rows[rows], samples))
    }
}
