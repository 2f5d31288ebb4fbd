//! What all fitted models share: a header, and their parameters in one run of floats.

use leak_core::storage::prefix;
use leak_core::store::{Damage, HEADER_LEN, Header, Input, Reader, Writer};
use leak_core::{Error, Float, Result};

/// The parameters of a model that was fitted on the heap.
#[cfg(feature = "alloc")]
pub type Owned<F> = alloc::vec::Vec<F>;

/// Without `alloc` a model's parameters lie in your arrays or slices, and this is only a default.
#[cfg(not(feature = "alloc"))]
pub type Owned<F> = [F; 0];

/// A fitted model whose parameters are floats of type `F` held in `P`: an array, a slice or a `Vec`.
///
/// Store it with [`Save`](crate::Save). It loads in either float type, whichever it was saved in.
pub trait Fitted<F: Float, P: AsRef<[F]>>: Sized {
    /// The kind and shape.
    fn header(&self) -> Header;

    /// The parameters.
    fn parameters(&self) -> &[F];

    /// The number of parameters of a model of this type with this header.
    fn parameters_len(header: &Header) -> Result<usize>;

    /// A model from a header and parameters that another gave.
    fn from_parts(header: &Header, parameters: P) -> Result<Self>;

    /// Loads a stored model into `buffer`.
    fn load_in(input: &mut impl Input, mut buffer: P) -> Result<Self>
    where
        P: AsMut<[F]>,
    {
        let (header, mut reader) = Reader::new(input)?;
        for parameter in prefix(buffer.as_mut(), Self::parameters_len(&header)?)? {
            *parameter = F::nearest(match header.number {
                <f32 as leak_core::Sample>::TAG => f32::from_le_bytes(reader.bytes()?).into(),
                _ => reader.float()?,
            });
        }
        reader.check_seal()?;
        Self::from_parts(&header, buffer)
    }

    /// Loads a stored model onto the heap.
    #[cfg(feature = "alloc")]
    fn load(mut bytes: &[u8]) -> Result<Self>
    where
        P: AsMut<[F]> + From<alloc::vec::Vec<F>>,
    {
        let len = Self::parameters_len(&Header::peek(bytes)?)?;
        Damage::Truncated.unless(len <= bytes.len() / size_of::<f32>())?;
        Self::load_in(&mut bytes, alloc::vec![F::zero(); len].into())
    }

    /// Uses a stored model where it lies, such as in flash, after checking it.
    ///
    /// It must have been saved in `F`, `bytes` must be aligned for `F`, and the target little-endian.
    fn borrow<'a>(bytes: &'a [u8]) -> Result<Self>
    where
        P: From<&'a [F]>,
    {
        let mut input = bytes;
        let (header, mut reader) = Reader::new(&mut input)?;
        Damage::Other("number type").unless(header.number == F::TAG)?;
        let len = Self::parameters_len(&header)?.saturating_mul(size_of::<F>());
        (0..len).try_for_each(|_| reader.bytes::<1>().map(drop))?;
        reader.check_seal()?;
        let parameters = bytemuck::try_cast_slice(&bytes[HEADER_LEN..][..len])
            .ok()
            .filter(|_| cfg!(target_endian = "little"));
        let misplaced = Error::Setting {
            name: "a borrowed model",
            rule: "be aligned, on a little-endian target",
        };
        Self::from_parts(&header, parameters.ok_or(misplaced)?.into())
    }
}

pub(crate) fn save<F: Float, P: AsRef<[F]>>(
    model: &impl Fitted<F, P>,
    sink: &mut dyn FnMut(&[u8]),
) {
    Writer::record(&model.header(), sink, |writer| {
        for parameter in model.parameters() {
            if F::TAG == <f32 as leak_core::Sample>::TAG {
                writer.bytes(&(parameter.widen() as f32).to_le_bytes());
            } else {
                writer.float(parameter.widen());
            }
        }
    });
}

/// Checks that `parameters` are enough for a model, and numbers.
pub(crate) fn check<F: Float>(parameters: &[F], needed: usize) -> Result<()> {
    let used = parameters.get(..needed).ok_or(Error::Buffer { needed, found: parameters.len() })?;
    Damage::Inconsistent.unless(!used.iter().any(|parameter| parameter.is_nan()))
}

/// The two methods of [`Model`](crate::Model) from one `evaluate` that is generic over the lanes.
macro_rules! evaluate_in_lanes {
    () => {
        fn log_likelihoods(&self, trace: &[F], out: &mut [F]) -> Result<()> {
            self.check_lengths(trace.len(), out.len())?;
            self.evaluate::<1>(
                leak_core::simd::Fusing::OFF,
                trace.as_chunks().0,
                out.as_chunks_mut().0,
            );
            Ok(())
        }

        fn log_likelihoods_block(
            &self,
            block: &[leak_metrics::Lanes<F>],
            out: &mut [leak_metrics::Lanes<F>],
            _scratch: &mut [F],
        ) -> Result<()> {
            self.check_lengths(block.len(), out.len())?;
            leak_core::simd::fusing(
                #[inline(always)]
                |fusing| self.evaluate(fusing, block, out),
            );
            Ok(())
        }
    };
}

pub(crate) use evaluate_in_lanes;
