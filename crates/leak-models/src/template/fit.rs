//! Splits the traces' scatter into signal and noise, and solves a template from that.

use core::f64::consts::FRAC_1_SQRT_2;
use core::marker::PhantomData;

use leak_core::cholesky;
use leak_core::math::{add_scaled, ln};
use leak_core::simd::vectorized;
use leak_core::storage::{Storage, prefix};

use super::{INPUT_HEAD, Layout, Template};
use crate::gaussian::LEAST_NOISE;
use crate::{Covariance, Error, Float, Result, Sample};

/// Where a template's class means come from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Means<'a> {
    /// Each class's own traces. A class without any gets the overall distribution.
    #[default]
    PerClass,
    /// A least-squares regression on the bits of the label.
    Bits,
    /// A least-squares regression on these terms: an equally long row of them for each class.
    /// A constant term is implied, and terms that follow from others are left out.
    Basis(&'a [f64]),
}

impl Means<'_> {
    /// The number of terms in the regression; for [`PerClass`](Self::PerClass), the classes.
    pub const fn terms(&self, classes: usize) -> usize {
        match self {
            Self::PerClass => classes,
            Self::Bits => classes.next_power_of_two().ilog2() as usize,
            Self::Basis(_) if classes == 0 => 0,
            Self::Basis(values) => values.len() / classes,
        }
    }
}

/// How to fit a [`Template`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct TemplateSettings<'a> {
    /// The samples to use, such as points of interest; by default all. The template still takes whole traces.
    pub samples: Option<&'a [usize]>,
    /// Where the class means come from.
    pub means: Means<'a>,
    /// The weight, from 0 to 1, that the covariance gives to its own diagonal.
    ///
    /// By default it is 0 while the traces are at least twice the samples, and every input gets
    /// an answer. With `Some(0.0)`, [`Error::Singular`] names a column that cannot fit.
    pub shrinkage: Option<f64>,
}

impl<'a> TemplateSettings<'a> {
    leak_core::setters! { samples: &'a [usize] as Some, means: Means<'a>, shrinkage: f64 as Some }
}

impl Template {
    /// The length of the scratch space for fitting.
    pub const fn scratch_len(classes: usize, inputs: usize, means: &Means<'_>) -> usize {
        let terms = means.terms(classes);
        let regression =
            if matches!(means, Means::PerClass) { 0 } else { terms * (classes + terms) };
        inputs * (inputs + terms + 3) + regression
    }

    /// Fits a plain template, with an axis for each sample.
    #[cfg(feature = "alloc")]
    pub fn fit<T: Sample>(
        covariance: &Covariance<T, impl Storage>,
        settings: &TemplateSettings<'_>,
    ) -> Result<Self> {
        let (classes, inputs) = sizes(covariance, settings)?;
        let mut scratch = alloc::vec![0.0; Self::scratch_len(classes, inputs, &settings.means)];
        Self::fit_in(
            covariance,
            settings,
            alloc::vec![0.0; Self::buffer_len(classes, inputs, inputs)],
            &mut scratch,
        )
    }
}

impl<F: Float, P: AsRef<[F]> + AsMut<[F]>> Template<F, P> {
    /// Fits a plain template in a `buffer` of [`Template::buffer_len`] floats, with
    /// [`Template::scratch_len`] more as `scratch`.
    pub fn fit_in<T: Sample>(
        covariance: &Covariance<T, impl Storage>,
        settings: &TemplateSettings<'_>,
        buffer: P,
        scratch: &mut [f64],
    ) -> Result<Self> {
        let split = Split::new(covariance, settings, scratch)?;
        let rank = split.inputs;
        split.solve(rank, 1.0, buffer, |axis, direction| {
            direction.fill(0.0);
            direction[axis] = 1.0;
            1.0
        })
    }
}

/// The numbers of classes and of inputs.
pub(super) fn sizes<T: Sample>(
    covariance: &Covariance<T, impl Storage>,
    settings: &TemplateSettings<'_>,
) -> Result<(usize, usize)> {
    let shape = covariance.moments().shape();
    let inputs = settings.samples.map_or(shape.samples, <[usize]>::len);
    Error::check_limit("chosen samples", shape.samples, inputs)?;
    if settings.means != Means::PerClass {
        Error::check_limit(
            "terms of a regression",
            leak_metrics::MAX_COVARIANCE_SAMPLES,
            settings.means.terms(shape.classes),
        )?;
    }
    Ok((shape.classes, inputs))
}

/// The traces' scatter as signal and noise.
pub(super) struct Split<'a> {
    pub inputs: usize,
    /// Rows s, in whitened coordinates, whose Σ s·sᵀ is the scatter of the fitted means.
    /// Pure noise gives them entries of variance 1.
    pub signal: &'a [f64],
    /// The degrees of freedom of the signal and of the noise.
    #[cfg_attr(not(feature = "alloc"), expect(dead_code, reason = "only LDA asks"))]
    pub freedom: (f64, f64),
    /// The Cholesky factor of the noise's covariance.
    factor: &'a [f64],
    /// For a regression, each class's mean as weights on the signal's rows.
    weights: Option<&'a [f64]>,
    centre: &'a [f64],
    counts: &'a [u64],
    samples: (usize, Option<&'a [usize]>),
    spare: &'a mut [f64],
}

impl<'a> Split<'a> {
    pub fn new<T: Sample>(
        covariance: &'a Covariance<T, impl Storage>,
        settings: &TemplateSettings<'a>,
        scratch: &'a mut [f64],
    ) -> Result<Self> {
        let ((classes, inputs), moments) = (sizes(covariance, settings)?, covariance.moments());
        let (counts, terms, traces) =
            (moments.counts(), settings.means.terms(classes), moments.traces() as f64);
        let scratch = prefix(scratch, Template::scratch_len(classes, inputs, &settings.means))?;
        scratch.fill(0.0);
        let (matrix, scratch) = scratch.split_at_mut(inputs * inputs);
        let (signal, scratch) = scratch.split_at_mut(terms * inputs);
        let (centre, scratch) = scratch.split_at_mut(inputs);
        let (variances, scratch) = scratch.split_at_mut(inputs);
        let (offsets, scratch) = scratch.split_at_mut(inputs);

        covariance.total_scatter(settings.samples, matrix)?;
        let sample = |input: usize| settings.samples.map_or(input, |samples| samples[input]);
        for input in 0..inputs {
            centre[input] = moments.overall_mean(sample(input)).ok_or(Error::NoTraces)?;
            variances[input] = matrix[input * (inputs + 1)].max(0.0) / traces;
        }
        let (weights, signal_freedom) = match settings.means {
            Means::PerClass => (None, counts.iter().filter(|&&count| count > 0).count() - 1),
            means => orthonormal_basis(means, counts, scratch)
                .map(|(weights, rank)| (Some(weights), rank))?,
        };
        for (class, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0) {
            for (input, offset) in offsets.iter_mut().enumerate() {
                *offset =
                    moments.mean(class, sample(input)).map_or(0.0, |mean| mean - centre[input]);
            }
            match weights {
                None => {
                    add_scaled(&mut signal[class * inputs..], libm::sqrt(count as f64), offsets)
                }
                Some(weights) => {
                    for (row, weight) in
                        signal.chunks_exact_mut(inputs).zip(&weights[class * terms..])
                    {
                        add_scaled(row, count as f64 * weight, offsets);
                    }
                }
            }
        }
        vectorized(
            #[inline(always)]
            || {
                for (i, scatter) in matrix.chunks_exact_mut(inputs).enumerate() {
                    for row in signal.chunks_exact(inputs) {
                        add_scaled(&mut scatter[..=i], -row[i], row);
                    }
                }
            },
        );

        let noise_freedom = traces - 1.0 - signal_freedom as f64;
        factor_noise(matrix, variances, noise_freedom, settings.shrinkage)
            .map_err(|error| error.relocate(|row| row, sample))?;
        signal.chunks_exact_mut(inputs).for_each(|row| cholesky::solve(matrix, row));
        let (freedom, samples) =
            ((signal_freedom as f64, noise_freedom), (moments.shape().samples, settings.samples));
        Ok(Self {
            inputs,
            signal,
            freedom,
            factor: matrix,
            weights,
            centre,
            counts,
            samples,
            spare: offsets,
        })
    }

    /// The template along `rank` axes. `axis` writes one as a whitened unit vector, and returns
    /// the factor by which to shrink the means along it. The noise's `variance` on each is as given.
    pub fn solve<F: Float, P: AsRef<[F]> + AsMut<[F]>>(
        self,
        rank: usize,
        variance: f64,
        mut buffer: P,
        axis: impl Fn(usize, &mut [f64]) -> f64,
    ) -> Result<Template<F, P>> {
        let layout = Layout {
            classes: self.counts.len(),
            samples: self.samples.0,
            inputs: self.inputs,
            rank,
        };
        let (inputs, classes) =
            prefix(buffer.as_mut(), layout.len())?.split_at_mut(self.inputs * layout.input_len());
        for (input, row) in inputs.chunks_exact_mut(layout.input_len()).enumerate() {
            let sample = self.samples.1.map_or(input, |samples| samples[input]);
            row[..INPUT_HEAD].copy_from_slice(
                &[sample as f64, -1.0, 0.0, 0.0, self.centre[input]].map(F::nearest),
            );
        }
        classes.fill(F::zero());
        let (terms, traces) =
            (self.signal.len() / self.inputs, self.counts.iter().sum::<u64>() as f64);
        for index in 0..rank {
            let shrink = axis(index, self.spare);
            let along = |term: usize| {
                shrink
                    * leak_core::math::dot(
                        &self.signal[term * self.inputs..][..self.inputs],
                        self.spare,
                    )
            };
            // Each class's mean gathers where its scaled mean will stand.
            let mut spread = 0.0;
            for term in 0..terms {
                let coordinate = along(term);
                spread += coordinate * coordinate / traces;
                let mut means = classes[2 + 2 * index..].iter_mut().step_by(layout.class_len());
                if let Some(weights) = self.weights {
                    means
                        .zip(weights[term..].iter().step_by(terms))
                        .for_each(|(mean, weight)| *mean += F::nearest(weight * coordinate));
                } else if let Some(mean) = means.nth(term) {
                    *mean = F::nearest(coordinate / libm::sqrt(self.counts[term].max(1) as f64));
                }
            }
            for (row, &count) in classes.chunks_exact_mut(layout.class_len()).zip(self.counts) {
                let widening = if count == 0 && self.weights.is_none() {
                    1.0 + spread / variance
                } else {
                    1.0
                };
                let scale = F::nearest(FRAC_1_SQRT_2 / libm::sqrt(variance * widening));
                row[0] -= F::nearest(ln(widening) / 2.0);
                row[1 + 2 * index] = scale;
                row[2 + 2 * index] *= scale;
            }
            cholesky::solve_transposed(self.factor, self.spare);
            for (row, &weight) in inputs.chunks_exact_mut(layout.input_len()).zip(&*self.spare) {
                row[INPUT_HEAD + index] = F::nearest(weight);
            }
        }
        Ok(Template { layout, parameters: buffer, float: PhantomData })
    }
}

/// Each class's terms, recombined to have mean 0 and to be orthonormal over the traces; and how
/// many are independent.
fn orthonormal_basis<'a>(
    means: Means<'_>,
    counts: &[u64],
    scratch: &'a mut [f64],
) -> Result<(&'a [f64], usize)> {
    let terms = means.terms(counts.len());
    Error::check_setting(terms > 0, "a basis", "have a term for each class")?;
    let (basis, gram) = scratch.split_at_mut(counts.len() * terms);
    if let Means::Basis(values) = means {
        Error::check_shape("values in the basis", basis.len(), values.len())?;
        Error::check_setting(values.iter().all(|value| value.is_usable()), "a basis", "be finite")?;
        basis.copy_from_slice(values);
    } else {
        basis
            .iter_mut()
            .enumerate()
            .for_each(|(index, value)| *value = ((index / terms) >> (index % terms) & 1) as f64);
    }
    // Taken from a class that occurs, so that a constant term becomes exactly 0.
    let (present, traces) = (
        counts.iter().position(|&count| count > 0).unwrap_or(0),
        counts.iter().sum::<u64>() as f64,
    );
    for term in 0..terms {
        let base = basis[present * terms + term];
        let mean = basis[term..]
            .iter()
            .step_by(terms)
            .zip(counts)
            .map(|(value, &count)| (value - base) * count as f64)
            .sum::<f64>()
            / traces;
        basis[term..].iter_mut().step_by(terms).for_each(|value| *value = *value - base - mean);
    }
    for (row, &count) in basis.chunks_exact(terms).zip(counts) {
        gram.chunks_exact_mut(terms)
            .zip(row)
            .for_each(|(sums, value)| add_scaled(sums, count as f64 * value, row));
    }
    cholesky::factor(gram, terms, |_, diagonal| 1e-9 * diagonal);
    basis.chunks_exact_mut(terms).for_each(|row| cholesky::solve(gram, row));
    Ok((basis, gram.iter().step_by(terms + 1).filter(|&&root| root > 0.0).count()))
}

/// Turns the noise's scatter into the Cholesky factor of its covariance. `variances` are the samples' total ones.
fn factor_noise(
    scatter: &mut [f64],
    variances: &[f64],
    freedom: f64,
    shrinkage: Option<f64>,
) -> Result<()> {
    let size = variances.len();
    let weight = shrinkage.unwrap_or(if freedom >= 2.0 * size as f64 {
        0.0
    } else {
        size as f64 / (size as f64 + freedom)
    });
    Error::check_setting((0.0..=1.0).contains(&weight), "the shrinkage", "lie between 0 and 1")?;
    let strict = shrinkage == Some(0.0);
    for (i, row) in scatter.chunks_exact_mut(size).enumerate() {
        row[..i].iter_mut().for_each(|value| *value *= (1.0 - weight) / freedom.max(1.0));
        row[i] = row[i].max(0.0) / freedom.max(1.0);
        if !strict {
            row[i] += variances[i] * if freedom < 1.0 { 1.0 } else { LEAST_NOISE };
        }
    }
    cholesky::factor(scatter, size, |j, _| {
        if variances[j] > 0.0 { LEAST_NOISE / 2.0 * variances[j] } else { f64::INFINITY }
    });
    cholesky::first_dependent(scatter, size)
        .filter(|_| strict)
        .map_or(Ok(()), |column| Err(Error::Singular { column, class: None }))
}
