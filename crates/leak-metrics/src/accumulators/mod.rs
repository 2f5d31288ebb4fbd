//! Sufficient statistics, of a size that does not grow with the traces.

mod binning;
#[cfg(feature = "alloc")]
mod by_class;
#[cfg(feature = "alloc")]
mod counting;
mod covariance;
#[cfg(feature = "alloc")]
mod gram;
mod histograms;
mod moments;
mod powers;
mod stored;
#[cfg(feature = "alloc")]
mod target_sums;

pub use self::stored::Restore;
pub(crate) use self::stored::restore;
#[cfg(feature = "alloc")]
pub(crate) use self::target_sums::TargetSums;

use leak_core::{Label, Result, Traces};

pub use self::binning::{AnyBins, Binning, Codes, FixedCodes, Pair, Uniform};
pub use self::covariance::{
    ClassCovariances, Covariance, CrossProducts, MAX_COVARIANCE_SAMPLES, PerClass, Pooled, Pooling,
};
pub use self::histograms::Histograms;
pub(crate) use self::moments::scatter;
pub use self::moments::{HigherMoments, Moments, PowerSums};

/// Statistics that can be gathered in parts and then joined.
pub trait Accumulator {
    /// Adds `other`'s traces. It must be of the same shape; on an error nothing changes.
    fn merge(&mut self, other: &Self) -> Result<()>;

    /// Forgets all traces.
    fn clear(&mut self);
}

/// An [`Accumulator`] that takes traces of type `T`, for code that serves any of them.
pub trait Record<T>: Accumulator {
    /// Adds a batch of traces: all of them or, on an error, none.
    fn record_batch(&mut self, traces: Traces<'_, T>, labels: &[Label]) -> Result<()>;
}
