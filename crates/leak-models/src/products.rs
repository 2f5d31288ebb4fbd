use crate::{Error, Result, Sample};

/// Centred products (xᵢ − x̄ᵢ)·(xⱼ − x̄ⱼ) of pairs of samples.
///
/// Two shares of a masked value each tell nothing, but the mean of their centred product depends
/// on the value. Record the products in place of the traces, fit a [`Template`](crate::Template)
/// to them, and [`on_products`](crate::Template::on_products) makes it a model of the traces.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CentredProducts<'a> {
    pub(crate) pairs: &'a [[usize; 2]],
    pub(crate) means: &'a [f64],
}

impl<'a> CentredProducts<'a> {
    /// The products of these `pairs`, about the `means` of all of a trace's samples.
    /// A sample paired with itself gives its centred square.
    pub fn new(pairs: &'a [[usize; 2]], means: &'a [f64]) -> Result<Self> {
        pairs
            .as_flattened()
            .iter()
            .try_for_each(|&sample| Error::check_index("sample", sample, means.len()))?;
        Ok(Self { pairs, means })
    }

    /// Writes the products of one trace.
    #[inline]
    pub fn apply<T: Sample>(&self, trace: &[T], out: &mut [f64]) -> Result<()> {
        Error::check_shape("samples", self.means.len(), trace.len())?;
        Error::check_shape("products", self.pairs.len(), out.len())?;
        for (out, &[i, j]) in out.iter_mut().zip(self.pairs) {
            *out = (trace[i].widen() - self.means[i]) * (trace[j].widen() - self.means[j]);
        }
        Ok(())
    }
}
