use alloc::vec::Vec;
use core::fmt;

use leak_metrics::{GaussianEstimate, MeanUpperBound, MomentsTest};

use crate::{Interval, Label, Perceived};

/// What [`certify`](crate::certify) found. Information is in bits, under the observed prior.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Certificate {
    /// The number of traces.
    pub traces: u64,
    /// The number of samples that the interval covers.
    pub samples: usize,
    /// Each label that occurs, and its number of traces.
    pub class_counts: Vec<(Label, u64)>,
    /// The entropy of the observed labels.
    pub entropy: f64,
    /// The certified interval on the MI.
    pub interval: Interval,
    /// If the caller chose bins, their number: everything here is then of the leakage so binned.
    pub bins: Option<usize>,
    /// For values on a fine lattice, a narrower interval that assumes no structure finer than a bin.
    pub binned_interval: Option<Interval>,
    /// The model that gave the lower end, if that is above 0.
    pub witness: Option<Witness>,
    /// The number of models that the lower end pays for.
    pub models_tried: usize,
    /// eHI, for one or two samples.
    pub ehi: Option<MeanUpperBound>,
    /// The exhaustive model's PI, for one or two samples unless its table is nearly empty.
    pub epi: Option<Perceived>,
    /// The best PI of a Gaussian template with pooled covariance.
    pub gpi: Option<Perceived>,
    /// Eq. 26 on all the samples, if they are at most 1,000 and the traces outnumber them and the classes.
    pub ghi: Option<GaussianEstimate>,
    /// The same, less its mean on pure noise.
    pub ghi_debiased: Option<GaussianEstimate>,
    /// How well the Gaussian assumption holds at the most informative sample.
    pub best_sample: Option<SampleCheck>,
    /// Whether the labels come in runs. If so, drift of the setup counts as leakage.
    pub labels_in_runs: Option<bool>,
}

impl Certificate {
    /// Whether the labels could have been drawn uniformly from all the classes, as
    /// [`traces_needed`](leak_metrics::traces_needed) and the masking bound assume.
    pub fn labels_look_uniform(&self) -> bool {
        // If so, this is χ² with one degree of freedom fewer than the classes.
        let classes = self.interval.upper.classes as f64;
        let statistic = 2.0
            * self.traces as f64
            * (libm::log2(classes) - self.entropy)
            * core::f64::consts::LN_2;
        statistic <= classes + 5.0 * libm::sqrt(2.0 * classes)
    }
}

/// A model, and what it extracted in cross-validation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Witness {
    /// The kind of model.
    pub family: Family,
    /// The samples that it used in most folds.
    pub samples: Vec<usize>,
    /// Its PI.
    pub perceived: Perceived,
}

/// A kind of model that [`certify`](crate::certify) tries.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Family {
    /// [`Exhaustive`](crate::Exhaustive), as it is.
    Exhaustive,
    /// [`Exhaustive`](crate::Exhaustive), smoothed by a kernel.
    KernelDensity,
    /// [`ClassTemplate`](crate::ClassTemplate).
    ClassTemplate,
    /// An LDA [`Template`](crate::Template).
    Template {
        /// Where its means came from.
        basis: Basis,
        /// Its median rank over the folds.
        rank: usize,
        /// Whether it took centred products of the samples.
        products: bool,
    },
}

/// What a template's class means were fitted to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Basis {
    /// Each class's own traces.
    Classes,
    /// The label's bits.
    Bits,
    /// The label as a number.
    Value,
    /// The label's Hamming weight.
    Weight,
}

impl fmt::Display for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (basis, rank, products) = match *self {
            Self::Exhaustive => return f.write_str("exhaustive model"),
            Self::KernelDensity => return f.write_str("kernel density model"),
            Self::ClassTemplate => return f.write_str("template with per-class covariance"),
            Self::Template { basis, rank, products } => (basis, rank, products),
        };
        let means = match basis {
            Basis::Classes => "class means",
            Basis::Bits => "regression on the label's bits",
            Basis::Value => "regression on the label's value",
            Basis::Weight => "regression on the label's Hamming weight",
        };
        write!(
            f,
            "LDA template of rank {rank} ({means}{})",
            if products { ", centred products" } else { "" }
        )
    }
}

/// The empirical and the Gaussian metrics of one sample, side by side.
///
/// Where they agree and the test finds no misfit, the Gaussian estimate for many samples is
/// credible. The sample was chosen by looking at all labels, so its PIs are not bounds.
/// Of more than two samples, these figures are from about 2²⁰ traces at most.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct SampleCheck {
    /// The sample.
    pub sample: usize,
    /// Its eHI.
    pub ehi: MeanUpperBound,
    /// The exhaustive model's PI, unless its table is nearly empty.
    pub epi: Option<Perceived>,
    /// The exact gHI with pooled variance, for up to 1,024 classes.
    pub ghi: Option<GaussianEstimate>,
    /// The PI of the Gaussian model with pooled variance.
    pub gpi: Perceived,
    /// That model's moments test, if some class has 60 traces.
    pub moments_test: Option<MomentsTest>,
}
