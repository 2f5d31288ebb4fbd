use leak_core::storage::prefix;
use leak_core::{Error, Float, Result};

/// The number of traces in a block.
pub const LANES: usize = 16;

/// One value for each trace of a block.
pub type Lanes<F> = [F; LANES];

/// A model of the leakage: how likely a trace is under each class.
///
/// Implement the first three methods, and every metric takes your model.
///
/// ```
/// use leak_metrics::{Model, Prior, Result, Traces, perceived_information};
///
/// /// Laplace noise about the class number.
/// struct Laplace;
///
/// impl Model for Laplace {
///     fn classes(&self) -> usize { 2 }
///     fn samples(&self) -> usize { 1 }
///     fn log_likelihoods(&self, trace: &[f64], out: &mut [f64]) -> Result<()> {
///         for (class, out) in out.iter_mut().enumerate() {
///             *out = -3.0 * (trace[0] - class as f64).abs();
///         }
///         Ok(())
///     }
/// }
///
/// let traces = Traces::univariate(&[0.1, 0.9, -0.2, 1.3]);
/// assert!(perceived_information(&Laplace, traces, &[0, 1, 0, 1], Prior::Uniform)?.bits > 0.8);
/// # Ok::<(), leak_metrics::Error>(())
/// ```
pub trait Model<F: Float = f64> {
    /// The number of classes.
    fn classes(&self) -> usize;

    /// The number of samples in a trace.
    fn samples(&self) -> usize;

    /// Writes ln m(`trace` | class) for each class, up to a term that all classes share.
    /// −∞ stands for impossible.
    fn log_likelihoods(&self, trace: &[F], out: &mut [F]) -> Result<()>;

    /// The least log-likelihood of each class. Metrics raise lower ones to it, and report how often.
    fn log_floors(&self) -> Option<&[F]> {
        None
    }

    /// The same for a block of traces, with an entry of `block` for each sample and one of `out`
    /// for each class. Override it to use vectors; `scratch` holds a trace and its result.
    fn log_likelihoods_block(
        &self,
        block: &[Lanes<F>],
        out: &mut [Lanes<F>],
        scratch: &mut [F],
    ) -> Result<()> {
        let (trace, result) = prefix(scratch, block.len() + out.len())?.split_at_mut(block.len());
        for lane in 0..LANES {
            trace.iter_mut().zip(block).for_each(|(value, lanes)| *value = lanes[lane]);
            self.log_likelihoods(trace, result)
                .map_err(|error| error.relocate(|_| lane, |column| column))?;
            out.iter_mut().zip(&*result).for_each(|(lanes, &value)| lanes[lane] = value);
        }
        Ok(())
    }

    /// Checks that a trace and a result have this model's lengths.
    fn check_lengths(&self, samples: usize, classes: usize) -> Result<()> {
        Error::check_shape("samples", self.samples(), samples)?;
        Error::check_shape("classes", self.classes(), classes)
    }
}

/// References and boxes let one list hold models of different types.
macro_rules! forward_model {
    ($pointer:ty) => {
        impl<F: Float, M: Model<F> + ?Sized> Model<F> for $pointer {
            fn classes(&self) -> usize {
                (**self).classes()
            }

            fn samples(&self) -> usize {
                (**self).samples()
            }

            fn log_likelihoods(&self, trace: &[F], out: &mut [F]) -> Result<()> {
                (**self).log_likelihoods(trace, out)
            }

            fn log_floors(&self) -> Option<&[F]> {
                (**self).log_floors()
            }

            fn log_likelihoods_block(
                &self,
                block: &[Lanes<F>],
                out: &mut [Lanes<F>],
                scratch: &mut [F],
            ) -> Result<()> {
                (**self).log_likelihoods_block(block, out, scratch)
            }
        }
    };
}

forward_model!(&M);
#[cfg(feature = "alloc")]
forward_model!(alloc::boxed::Box<M>);
