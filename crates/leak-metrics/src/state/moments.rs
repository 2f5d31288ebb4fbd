//! Moments whose sample type is known only at run time.

use alloc::boxed::Box;
use core::any::Any;
use core::fmt::Debug;

use leak_core::store::{Damage, Header, Save};
use leak_core::{Error, Result, Sample};

use crate::{Accumulator, Metric, Moments, Restore};

pub trait AnyMoments: Any + Save + Debug + Send + Sync {
    fn header(&self) -> Header;
    fn counts(&self) -> &[u64];
    fn scan(&self, metric: Metric, out: &mut [f64]) -> Result<()>;
    fn joined(&self, other: &dyn AnyMoments) -> Result<Box<dyn AnyMoments>>;
}

impl<T: Sample> AnyMoments for Moments<T> {
    fn header(&self) -> Header {
        Restore::header(self)
    }

    fn counts(&self) -> &[u64] {
        Self::counts(self)
    }

    fn scan(&self, metric: Metric, out: &mut [f64]) -> Result<()> {
        metric.of_moments(self, |class| class as f64, out)
    }

    fn joined(&self, other: &dyn AnyMoments) -> Result<Box<dyn AnyMoments>> {
        let other = (other as &dyn Any)
            .downcast_ref()
            .ok_or(Error::Stored(Damage::Other("sample type")))?;
        let mut joined = self.clone();
        joined.merge(other)?;
        Ok(Box::new(joined))
    }
}

pub fn load(header: &Header, input: &mut &[u8]) -> Result<Box<dyn AnyMoments>> {
    fn typed<T: Sample>(header: &Header, input: &mut &[u8]) -> Result<Box<dyn AnyMoments>> {
        let [classes, samples, ..] = header.sizes;
        // Each sum takes at least a byte.
        Damage::Truncated.unless(classes.saturating_mul(samples) <= input.len() / 2)?;
        let mut moments = Moments::<T>::new(classes, samples)?;
        moments.restore(input)?;
        Ok(Box::new(moments))
    }
    match header.number {
        u8::TAG => typed::<u8>(header, input),
        i8::TAG => typed::<i8>(header, input),
        u16::TAG => typed::<u16>(header, input),
        i16::TAG => typed::<i16>(header, input),
        f32::TAG => typed::<f32>(header, input),
        _ => typed::<f64>(header, input),
    }
}
