use core::marker::PhantomData;

use leak_core::cholesky;
use leak_core::math::{add_scaled, ln};
use leak_core::simd::{Fusing, keep_lanes};
use leak_core::storage::{Shape, Storage, prefix};
use leak_core::store::{Damage, Header, Kind};

use crate::gaussian::LEAST_NOISE;
use crate::parameters::{self, evaluate_in_lanes};
use crate::{ClassCovariances, Error, Fitted, Float, Model, Owned, Result, Sample, Save};

/// A multivariate Gaussian for each class, each with its own covariance.
///
/// It sees leakage in the variances and correlations, as of a masked value's shares, but needs
/// many traces for few samples. A class without traces gets the overall mean and covariance.
#[derive(Clone, Debug, PartialEq)]
pub struct ClassTemplate<F = f64, P = Owned<F>> {
    classes: usize,
    samples: usize,
    /// For each class −½·ln det Σ, the mean, and the lower triangular L⁻¹ with L·Lᵀ = Σ.
    parameters: P,
    float: PhantomData<F>,
}

impl ClassTemplate {
    /// The number of parameters.
    pub const fn buffer_len(classes: usize, samples: usize) -> usize {
        classes * (1 + samples + samples * samples)
    }

    /// The length of the scratch space for fitting.
    pub const fn scratch_len(samples: usize) -> usize {
        samples * (3 * samples + 2)
    }

    /// Fits the model; see [`fit_in`](Self::fit_in) for `pooled_traces`.
    #[cfg(feature = "alloc")]
    pub fn fit<T: Sample>(
        sums: &ClassCovariances<T, impl Storage>,
        pooled_traces: Option<f64>,
    ) -> Result<Self> {
        let Shape { classes, samples, .. } = sums.moments().shape();
        let buffer = alloc::vec![0.0; Self::buffer_len(classes, samples)];
        Self::fit_in(sums, pooled_traces, buffer, &mut alloc::vec![0.0; Self::scratch_len(samples)])
    }
}

impl<F: Float, P: AsRef<[F]>> ClassTemplate<F, P> {
    /// Fits the model in a `buffer` of [`ClassTemplate::buffer_len`] floats.
    ///
    /// Each class's covariance is shrunk toward the pooled one, which counts as `pooled_traces`
    /// traces: by default ten for each sample, and every input then gets an answer. With
    /// `Some(0.0)` nothing is shrunk, and [`Error::Singular`] names a class and column that cannot fit.
    pub fn fit_in<T: Sample>(
        sums: &ClassCovariances<T, impl Storage>,
        pooled_traces: Option<f64>,
        mut buffer: P,
        scratch: &mut [f64],
    ) -> Result<Self>
    where
        P: AsMut<[F]>,
    {
        let moments = sums.moments();
        let Shape { classes, samples: size, .. } = moments.shape();
        let weight = pooled_traces.unwrap_or(10.0 * size as f64);
        Error::check_setting(
            (0.0..1e15).contains(&weight),
            "the pooled traces",
            "be finite and not negative",
        )?;
        let places = prefix(buffer.as_mut(), ClassTemplate::buffer_len(classes, size))?;
        let scratch = prefix(scratch, ClassTemplate::scratch_len(size))?;
        scratch.fill(0.0);
        let (pooled, scratch) = scratch.split_at_mut(size * size);
        let (total, scratch) = scratch.split_at_mut(size * size);
        let (matrix, scratch) = scratch.split_at_mut(size * size);
        let (centre, row) = scratch.split_at_mut(size);
        for (sample, centre) in centre.iter_mut().enumerate() {
            *centre = moments.overall_mean(sample).ok_or(Error::NoTraces)?;
        }
        let mean =
            |class: usize, sample: usize| moments.mean(class, sample).unwrap_or(centre[sample]);

        let traces = moments.traces() as f64;
        let freedom = traces - moments.counts().iter().filter(|&&count| count > 0).count() as f64;
        for (class, &count) in moments.counts().iter().enumerate().filter(|(_, count)| **count > 0)
        {
            sums.class_scatter(class, matrix)?;
            add_scaled(pooled, 1.0 / freedom.max(1.0), matrix);
            add_scaled(total, 1.0 / traces, matrix);
            row.iter_mut()
                .enumerate()
                .for_each(|(sample, offset)| *offset = mean(class, sample) - centre[sample]);
            for (total, &offset) in total.chunks_exact_mut(size).zip(&*row) {
                add_scaled(total, count as f64 / traces * offset, row);
            }
        }
        let pooled = if freedom > 0.0 { &*pooled } else { &*total };

        for (class, place) in
            places.chunks_exact_mut(ClassTemplate::buffer_len(1, size)).enumerate()
        {
            if let Some(own) = moments.counts()[class].checked_sub(1) {
                sums.class_scatter(class, matrix)?;
                matrix.iter_mut().zip(pooled).for_each(|(sum, pooled)| {
                    *sum = (*sum + weight * pooled) / (own as f64 + weight)
                });
            } else {
                matrix.copy_from_slice(total);
            }
            let variance = |sample: usize| total[sample * (size + 1)];
            if weight > 0.0 {
                (0..size).for_each(|j| matrix[j * (size + 1)] += LEAST_NOISE * variance(j));
            }
            cholesky::factor(matrix, size, |j, _| LEAST_NOISE / 2.0 * variance(j));
            if let Some(column) = cholesky::first_dependent(matrix, size).filter(|_| weight == 0.0)
            {
                return Err(Error::Singular { column, class: Some(class) });
            }
            let roots = matrix.iter().step_by(size + 1).filter(|&&root| root > 0.0);
            place[0] = F::nearest(-roots.map(|&root| ln(root)).sum::<f64>());
            for j in 0..size {
                place[1 + j] = F::nearest(mean(class, j));
                row.fill(0.0);
                row[j] = 1.0;
                cholesky::solve_transposed(matrix, row);
                place[1 + size * (j + 1)..]
                    .iter_mut()
                    .zip(&*row)
                    .for_each(|(place, &value)| *place = F::nearest(value));
            }
        }
        Ok(Self { classes, samples: size, parameters: buffer, float: PhantomData })
    }

    #[inline(always)]
    fn evaluate<const N: usize>(&self, fusing: Fusing, block: &[[F; N]], out: &mut [[F; N]]) {
        for (out, class) in out
            .iter_mut()
            .zip(self.parameters().chunks_exact(ClassTemplate::buffer_len(1, self.samples)))
        {
            let (mean, inverse) = class[1..].split_at(self.samples);
            let mut sums = [class[0]; N];
            for (i, weights) in inverse.chunks_exact(self.samples).enumerate() {
                let mut z = [F::zero(); N];
                for ((values, &mean), &weight) in block.iter().zip(mean).zip(&weights[..=i]) {
                    keep_lanes::<N>();
                    for lane in 0..N {
                        z[lane] = fusing.mul_add(values[lane] - mean, weight, z[lane]);
                    }
                }
                for lane in 0..N {
                    sums[lane] -= z[lane] * z[lane] * F::nearest(0.5);
                }
            }
            *out = sums;
        }
    }
}

impl<F: Float, P: AsRef<[F]>> Model<F> for ClassTemplate<F, P> {
    fn classes(&self) -> usize {
        self.classes
    }

    fn samples(&self) -> usize {
        self.samples
    }

    evaluate_in_lanes!();
}

impl<F: Float, P: AsRef<[F]>> Fitted<F, P> for ClassTemplate<F, P> {
    fn header(&self) -> Header {
        Header::new(Kind::CLASS_TEMPLATE, F::TAG, [self.classes, self.samples, 0, 0])
    }

    fn parameters(&self) -> &[F] {
        &self.parameters.as_ref()[..ClassTemplate::buffer_len(self.classes, self.samples)]
    }

    fn parameters_len(header: &Header) -> Result<usize> {
        Damage::Other("kind").unless(header.kind == Kind::CLASS_TEMPLATE)?;
        let Shape { classes, samples, .. } =
            Shape::new(header.sizes[0], header.sizes[1], header.sizes[1])?;
        Ok(ClassTemplate::buffer_len(classes, samples))
    }

    fn from_parts(header: &Header, parameters: P) -> Result<Self> {
        parameters::check(parameters.as_ref(), Self::parameters_len(header)?)?;
        Ok(Self {
            classes: header.sizes[0],
            samples: header.sizes[1],
            parameters,
            float: PhantomData,
        })
    }
}

impl<F: Float, P: AsRef<[F]>> Save for ClassTemplate<F, P> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        parameters::save(self, sink);
    }
}
