use leak_core::math::bits;
use leak_core::simd;
use leak_core::{Error, Float, Label, Result, Sample, Traces, parallel};

use super::blocks::Workspace;
use super::posterior::log_evidence;
use super::{LANES, Model, load_block};
use crate::Prior;

/// How much a model favours each candidate class on the traces of each true class.
///
/// Entry (y, y\*) is the mean of log₂(m(y\*|l) / p(y\*)) over the traces of y. For a uniform prior
/// that is Eq. 12 of Bronchain et al. The diagonal's mean under the prior is the PI.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PiMatrix<'a> {
    entries: &'a [f64],
    classes: usize,
}

impl<'a> PiMatrix<'a> {
    /// The length of the buffer that holds a matrix.
    pub const fn buffer_len(classes: usize) -> usize {
        classes * (classes + 2)
    }

    /// Computes the matrix on test traces. `scratch` has [`scratch_len`](crate::scratch_len) places.
    pub fn new<T: Sample, F: Float>(
        model: &(impl Model<F> + ?Sized),
        traces: Traces<'_, T>,
        labels: &[Label],
        prior: Prior<'_>,
        buffer: &'a mut [f64],
        scratch: &mut [F],
    ) -> Result<Self> {
        let classes = model.classes();
        let buffer = leak_core::storage::prefix(buffer, Self::buffer_len(classes))?;
        buffer.fill(0.0);
        let (entries, rest) = buffer.split_at_mut(classes * classes);
        let (probabilities, counts) = rest.split_at_mut(classes);
        Error::check_shape("labels, one for each trace", traces.len(), labels.len())?;
        prior.probabilities(labels, probabilities)?;
        traces.check_values()?;

        let Workspace { block, out, spare } = Workspace::new(model, scratch)?;
        for rows in parallel::blocks(traces.len(), LANES) {
            load_block(traces.rows(rows.clone()), block)?;
            model.log_likelihoods_block(block, out, spare)?;
            let evidence = simd::fusing(
                #[inline(always)]
                |fusing| {
                    log_evidence(fusing, out, model.log_floors(), |class| {
                        F::nearest(probabilities[class])
                    })
                },
            );
            let evidence = evidence
                .map_err(|error| error.relocate(|row| rows.start + row, |column| column))?;
            for (lane, &label) in labels[rows].iter().enumerate() {
                counts[usize::from(label)] += 1.0;
                let row = &mut entries[usize::from(label) * classes..];
                row.iter_mut()
                    .zip(&*out)
                    .for_each(|(sum, lanes)| *sum += (lanes[lane] - evidence[lane]).widen());
            }
        }
        for (row, &count) in entries.chunks_mut(classes).zip(&*counts) {
            row.iter_mut().for_each(|sum| *sum = bits(*sum / count));
        }
        Ok(Self { entries, classes })
    }

    /// The entries of a true class, in bits, if it had test traces.
    pub fn row(&self, class: usize) -> Option<&'a [f64]> {
        self.entries.chunks(self.classes).nth(class).filter(|row| !row[class].is_nan())
    }

    /// Eq. 13: whether a class's own entry is greater than the others in its row. If so, a maximum
    /// likelihood attack on enough of its traces finds it.
    pub fn succeeds(&self, class: usize) -> Option<bool> {
        let row = self.row(class)?;
        Some(row.iter().enumerate().all(|(other, &entry)| other == class || entry < row[class]))
    }
}
