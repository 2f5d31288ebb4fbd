//! Gaussian templates with one covariance for all classes.

mod evaluate;
mod fit;
#[cfg(feature = "alloc")]
mod lda;

use core::marker::PhantomData;

use leak_core::storage::Shape;
use leak_core::store::{Damage, Header, Kind};

pub use self::fit::{Means, TemplateSettings};
#[cfg(feature = "alloc")]
pub use self::lda::Rank;
use crate::parameters;
use crate::{CentredProducts, Error, Fitted, Float, Owned, Result, Save};

/// A multivariate Gaussian for each class, all with the same covariance.
///
/// It projects some of a trace's samples onto axes along which the noise is white, and compares
/// the result with each class's mean. The plain template keeps an axis for each sample; LDA keeps
/// only those along which the classes differ most. The means are each class's own, or come from
/// a regression: see [`TemplateSettings`].
#[derive(Clone, Debug, PartialEq)]
pub struct Template<F = f64, P = Owned<F>> {
    layout: Layout,
    parameters: P,
    float: PhantomData<F>,
}

/// The parameters are a row for each input and then one for each class.
///
/// An input's row holds its sample, that of a second factor or −1, the means of both, the input's
/// own mean, and its weight on each axis. A class's row holds its log-density at its mean, and for
/// each axis a scale and its scaled mean.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Layout {
    classes: usize,
    samples: usize,
    inputs: usize,
    rank: usize,
}

/// The places in an input's row before its weights.
const INPUT_HEAD: usize = 5;

/// Sample numbers are kept as floats, and must be exact in `f32`.
const MAX_SAMPLES: usize = 1 << 24;

impl Layout {
    const fn input_len(self) -> usize {
        INPUT_HEAD + self.rank
    }

    const fn class_len(self) -> usize {
        1 + 2 * self.rank
    }

    const fn len(self) -> usize {
        self.inputs * self.input_len() + self.classes * self.class_len()
    }

    fn stored(header: &Header) -> Result<Self> {
        Damage::Other("kind").unless(header.kind == Kind::TEMPLATE)?;
        let [classes, samples, inputs, rank] = header.sizes;
        Shape::new(classes, inputs, 1)?;
        Damage::Inconsistent.unless(
            rank <= inputs
                && inputs <= leak_metrics::MAX_COVARIANCE_SAMPLES
                && samples <= MAX_SAMPLES,
        )?;
        Ok(Self { classes, samples, inputs, rank })
    }
}

impl Template {
    /// The number of parameters of a template on this many `inputs`, the samples that it uses.
    /// The `rank` of a plain template is its number of inputs.
    pub const fn buffer_len(classes: usize, inputs: usize, rank: usize) -> usize {
        Layout { classes, samples: inputs, inputs, rank }.len()
    }
}

impl<F: Float, P: AsRef<[F]>> Template<F, P> {
    /// The number of axes.
    pub fn rank(&self) -> usize {
        self.layout.rank
    }

    /// Turns a template that was fitted to `products` into a model of the traces they came from.
    pub fn on_products(mut self, products: &CentredProducts<'_>) -> Result<Self>
    where
        P: AsMut<[F]>,
    {
        Error::check_shape("products", self.layout.samples, products.pairs.len())?;
        Error::check_limit("samples", MAX_SAMPLES, products.means.len())?;
        for input in self
            .parameters
            .as_mut()
            .chunks_exact_mut(self.layout.input_len())
            .take(self.layout.inputs)
        {
            Error::check_setting(
                input[1] < F::zero(),
                "a template",
                "be put on products only once",
            )?;
            let [i, j] = products.pairs[input[0].to_index()];
            input[..4].copy_from_slice(
                &[i as f64, j as f64, products.means[i], products.means[j]].map(F::nearest),
            );
        }
        self.layout.samples = products.means.len();
        Ok(self)
    }

    /// Makes it take just its inputs, in their order, and each by its offset greater.
    #[cfg(feature = "alloc")]
    pub(crate) fn on_its_inputs(mut self, offsets: impl Iterator<Item = f64>) -> Self
    where
        P: AsMut<[F]>,
    {
        let rows = self.parameters.as_mut().chunks_exact_mut(self.layout.input_len());
        for ((row, input), offset) in rows.zip(0..self.layout.inputs).zip(offsets) {
            (row[0], row[4]) = (F::nearest(input as f64), row[4] + F::nearest(offset));
        }
        self.layout.samples = self.layout.inputs;
        self
    }

    fn rows(&self) -> (core::slice::ChunksExact<'_, F>, core::slice::ChunksExact<'_, F>) {
        let (inputs, classes) =
            self.parameters().split_at(self.layout.inputs * self.layout.input_len());
        (
            inputs.chunks_exact(self.layout.input_len()),
            classes.chunks_exact(self.layout.class_len()),
        )
    }
}

impl<F: Float, P: AsRef<[F]>> Fitted<F, P> for Template<F, P> {
    fn header(&self) -> Header {
        let Layout { classes, samples, inputs, rank } = self.layout;
        Header::new(Kind::TEMPLATE, F::TAG, [classes, samples, inputs, rank])
    }

    fn parameters(&self) -> &[F] {
        &self.parameters.as_ref()[..self.layout.len()]
    }

    fn parameters_len(header: &Header) -> Result<usize> {
        Layout::stored(header).map(Layout::len)
    }

    fn from_parts(header: &Header, parameters: P) -> Result<Self> {
        let layout = Layout::stored(header)?;
        parameters::check(parameters.as_ref(), layout.len())?;
        let template = Self { layout, parameters, float: PhantomData };
        let exists = |sample: F| {
            sample >= F::zero() && sample.to_usize().is_some_and(|sample| sample < layout.samples)
        };
        Damage::Inconsistent.unless(
            template
                .rows()
                .0
                .all(|input| exists(input[0]) && (input[1] < F::zero() || exists(input[1]))),
        )?;
        Ok(template)
    }
}

impl<F: Float, P: AsRef<[F]>> Save for Template<F, P> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        parameters::save(self, sink);
    }
}
