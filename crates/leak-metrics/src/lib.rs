#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

mod accumulators;
#[cfg(feature = "alloc")]
mod bootstrap;
mod classifier;
#[cfg(feature = "alloc")]
#[doc(hidden)]
pub mod columns;
mod gaussian;
mod moments_test;
mod prior;
mod ranking;
mod results;
#[cfg(feature = "alloc")]
mod scan;
mod scoring;
mod security;
mod snr;
mod special;
#[cfg(feature = "alloc")]
mod state;
mod table;
mod welch;

pub use accumulators::{
    Accumulator, AnyBins, Binning, ClassCovariances, Codes, Covariance, CrossProducts, FixedCodes,
    HigherMoments, Histograms, MAX_COVARIANCE_SAMPLES, Moments, Pair, PerClass, Pooled, Pooling,
    PowerSums, Record, Restore, Uniform,
};
pub use classifier::{
    Average, Confusion, Outputs, PROBABILITY_FLOOR, Posteriors, RatioLoss, divergence_from_prior,
    to_probabilities,
};
pub use gaussian::{ghi_from_correlation, ghi_scratch_len};
pub use leak_core::random::{Generator, Rng, SeedableRng};
#[cfg(feature = "alloc")]
pub use leak_core::source::{Batch, Block, JobError, Monitor, Progress, Source, Subset};
pub use leak_core::storage::{Borrowed, Fixed, Heap, MAX_CELLS, Shape, Storage};
pub use leak_core::store::{Damage, Header, Input, Kind, MAGIC, Pieces, Save, StoredBins};
#[cfg(feature = "alloc")]
pub use leak_core::with_traces;
pub use leak_core::{Error, Float, Label, MAX_CLASSES, MAX_MAGNITUDE, Result, Sample, Sum, Traces};
pub use moments_test::{MomentsTest, Variance, moments_test};
pub use prior::{Prior, entropy};
pub use ranking::{Evidence, KeyScores, MAX_GUESSES, Orders, traces_to_reach};
pub use results::{
    Estimate, GaussianEstimate, Interval, MeanUpperBound, Perceived, Resolution, UpperBound,
};
pub use scoring::{
    ClassScore, LANES, Lanes, Model, PiMatrix, Score, integrated_information, load_block,
    sampled_information, scratch_len,
};
pub use security::{masking_bound, traces_needed};
pub use table::{Cell, Count, Table};
#[cfg(feature = "alloc")]
pub use {
    bootstrap::{Spread, bootstrap},
    classifier::class_probabilities,
    ranking::{Attack, Curves, KeyTarget, attack},
    scan::{Metric, scan, scan_targets},
    scoring::{effective_pi, perceived_information, training_information},
    state::{MAX_STATE_CELLS, State, StateSettings},
    table::ZeroLeakageTest,
};
