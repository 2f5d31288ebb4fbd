use core::f64::consts::TAU;
use core::marker::PhantomData;

use leak_core::math::ln;
use leak_core::simd::{Fusing, keep_lanes};
use leak_core::storage::{Shape, Storage, prefix};
use leak_core::store::{Damage, Header, Kind};
use leak_metrics::{GaussianEstimate, integrated_information};

use crate::parameters::{self, evaluate_in_lanes};
use crate::{Error, Fitted, Float, Model, Moments, Owned, Result, Sample, Save, Variance};

/// The least share of a sample's total variance that counts as noise, so that leakage without
/// noise still has a density.
pub(crate) const LEAST_NOISE: f64 = 1e-10;

/// A Gaussian for each class, on one sample.
///
/// A class without traces gets the overall mean and variance. One that shows no variance of its
/// own, such as a class of one trace, gets the pooled one.
#[derive(Clone, Debug, PartialEq)]
pub struct Gaussian<F = f64, P = Owned<F>> {
    classes: usize,
    /// For each class its mean, one over its deviation, and the log-density at the mean.
    parameters: P,
    float: PhantomData<F>,
}

impl Gaussian {
    /// The number of parameters.
    pub const fn buffer_len(classes: usize) -> usize {
        3 * classes
    }

    /// Fits the model to one `sample` of the moments.
    #[cfg(feature = "alloc")]
    pub fn fit<T: Sample>(
        moments: &Moments<T, impl Storage>,
        sample: usize,
        variance: Variance,
    ) -> Result<Self> {
        Self::fit_in(
            moments,
            sample,
            variance,
            alloc::vec![0.0; Self::buffer_len(moments.shape().classes)],
        )
    }
}

impl<F: Float, P: AsRef<[F]>> Gaussian<F, P> {
    /// Fits the model to one `sample`, in a `buffer` of [`Gaussian::buffer_len`] floats.
    pub fn fit_in<T: Sample>(
        moments: &Moments<T, impl Storage>,
        sample: usize,
        variance: Variance,
        mut buffer: P,
    ) -> Result<Self>
    where
        P: AsMut<[F]>,
    {
        let Shape { classes, samples, .. } = moments.shape();
        Error::check_index("sample", sample, samples)?;
        let centre = moments.overall_mean(sample).ok_or(Error::NoTraces)?;
        let (mut within, mut between, mut freedom) = (0.0, 0.0, 0.0);
        for (class, &count) in moments.counts().iter().enumerate() {
            if let (Some(mean), Some(scatter)) =
                (moments.mean(class, sample), moments.scatter(class, sample))
            {
                between += count as f64 * (mean - centre) * (mean - centre);
                (within, freedom) = (within + scatter, freedom + count as f64 - 1.0);
            }
        }
        let total = Some((within + between) / moments.traces() as f64)
            .filter(|&total| total > 0.0)
            .unwrap_or(1.0);
        let pooled =
            if freedom > 0.0 { (within / freedom).max(LEAST_NOISE * total) } else { total };

        let places = prefix(buffer.as_mut(), Gaussian::buffer_len(classes))?.as_chunks_mut().0;
        for (class, place) in places.iter_mut().enumerate() {
            let own = moments
                .variance(class, sample)
                .filter(|&own| own > 0.0 && variance == Variance::PerClass);
            let (mean, variance) = moments
                .mean(class, sample)
                .map_or((centre, total), |mean| (mean, own.unwrap_or(pooled)));
            *place = [mean, 1.0 / libm::sqrt(variance), -ln(TAU * variance) / 2.0].map(F::nearest);
        }
        Ok(Self { classes, parameters: buffer, float: PhantomData })
    }

    /// Each class's mean and standard deviation.
    pub fn components(&self) -> impl Iterator<Item = (f64, f64)> + Clone {
        self.parameters()
            .as_chunks()
            .0
            .iter()
            .map(|[mean, scale, _]| (mean.widen(), 1.0 / scale.widen()))
    }

    /// The exact gHI: the MI of a device that leaks just as this model says (Bronchain et al.,
    /// Eq. 7), by quadrature. `prior` is a weight for each class, and `scratch` has a place for each.
    pub fn ghi(&self, prior: &[f64], scratch: &mut [F]) -> Result<GaussianEstimate> {
        let bumps =
            self.components().zip(prior).filter(|&(_, &weight)| weight > 0.0).map(|(bump, _)| bump);
        integrated_information(self, prior, bumps, scratch).map(GaussianEstimate::new)
    }

    #[inline(always)]
    fn evaluate<const N: usize>(&self, fusing: Fusing, block: &[[F; N]], out: &mut [[F; N]]) {
        let values = block[0];
        for (out, &[mean, scale, peak]) in out.iter_mut().zip(self.parameters().as_chunks().0) {
            keep_lanes::<N>();
            for lane in 0..N {
                let z = (values[lane] - mean) * scale;
                out[lane] = fusing.mul_add(z * F::nearest(-0.5), z, peak);
            }
        }
    }
}

impl<F: Float, P: AsRef<[F]>> Model<F> for Gaussian<F, P> {
    fn classes(&self) -> usize {
        self.classes
    }

    fn samples(&self) -> usize {
        1
    }

    evaluate_in_lanes!();
}

impl<F: Float, P: AsRef<[F]>> Fitted<F, P> for Gaussian<F, P> {
    fn header(&self) -> Header {
        Header::new(Kind::GAUSSIAN, F::TAG, [self.classes, 1, 0, 0])
    }

    fn parameters(&self) -> &[F] {
        &self.parameters.as_ref()[..Gaussian::buffer_len(self.classes)]
    }

    fn parameters_len(header: &Header) -> Result<usize> {
        Damage::Other("kind").unless(header.kind == Kind::GAUSSIAN)?;
        Ok(Gaussian::buffer_len(Shape::new(header.sizes[0], 1, 1)?.classes))
    }

    fn from_parts(header: &Header, parameters: P) -> Result<Self> {
        parameters::check(parameters.as_ref(), Self::parameters_len(header)?)?;
        Ok(Self { classes: header.sizes[0], parameters, float: PhantomData })
    }
}

impl<F: Float, P: AsRef<[F]>> Save for Gaussian<F, P> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        parameters::save(self, sink);
    }
}
