#![doc = include_str!("../README.md")]
#![no_std]
#![forbid(unsafe_code)]

#[cfg(feature = "alloc")]
extern crate alloc;

#[cfg(feature = "alloc")]
mod certify;
mod class_template;
#[cfg(feature = "alloc")]
mod convergence;
#[cfg(feature = "alloc")]
mod cross_validation;
#[cfg(feature = "alloc")]
mod deal;
#[cfg(feature = "alloc")]
mod diagnostics;
mod exhaustive;
mod folds;
mod gaussian;
mod parameters;
mod points;
mod products;
mod template;

pub use class_template::ClassTemplate;
pub use exhaustive::{Exhaustive, Smoothing};
pub use folds::{fold_of, merge_others};
pub use gaussian::Gaussian;
/// The accumulators that models are fitted from, and the metrics that take them.
pub use leak_metrics as metrics;
pub use leak_metrics::{
    Accumulator, ClassCovariances, Codes, Covariance, Error, Fixed, Float, Histograms, Interval,
    Label, Model, Moments, Perceived, Prior, Result, Sample, Save, Traces, Uniform, Variance,
};
pub use parameters::{Fitted, Owned};
pub use points::{Criterion, points_of_interest};
pub use products::CentredProducts;
pub use template::{Means, Template, TemplateSettings};
#[cfg(feature = "alloc")]
pub use {
    certify::{
        Basis, Certificate, CertifySettings, Family, Profile, SampleCheck, Witness, certify,
        certify_state, profile,
    },
    convergence::{ConvergencePoint, convergence},
    cross_validation::{cross_validate, cross_validate_histograms},
    diagnostics::{Diagnostics, diagnose},
    leak_metrics::{JobError, Monitor, Progress, Source, perceived_information},
    template::Rank,
};
