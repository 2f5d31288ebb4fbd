use anyhow::Result;
use leak_balance::{Balancer, Method, class_weights};
use leak_metrics::RatioLoss;
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use crate::data::{CLASSES, FEATURES, Set, Split};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Remedy {
    None,
    /// The classifier of `None`, with its training prior divided out when keys are ranked.
    PriorCorrection,
    Weights,
    Undersample,
    Oversample,
    Smote,
    SmoteEnn,
    /// ENN leaves the classes uneven again; this divides their shares out.
    SmoteEnnCorrected,
    CrossEntropyRatio,
    FocalRatio,
}

/// What a learner is given.
pub struct Lesson<'a> {
    pub set: Set,
    /// The weight of each class's rows.
    pub weights: [f64; CLASSES],
    /// In place of the cross-entropy.
    pub loss: Option<RatioLoss<'static>>,
    /// Traces that no remedy has touched.
    pub validation: &'a Set,
}

impl Remedy {
    /// Those that need a classifier of their own.
    pub const TRAINED: [Self; 8] = [
        Self::None,
        Self::Weights,
        Self::Undersample,
        Self::Oversample,
        Self::Smote,
        Self::SmoteEnn,
        Self::CrossEntropyRatio,
        Self::FocalRatio,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "none",
            Self::PriorCorrection => "prior correction",
            Self::Weights => "weights",
            Self::Undersample => "undersampling",
            Self::Oversample => "oversampling",
            Self::Smote => "SMOTE",
            Self::SmoteEnn => "SMOTE+ENN",
            Self::SmoteEnnCorrected => "SMOTE+ENN, corrected",
            Self::CrossEntropyRatio => "CER loss",
            Self::FocalRatio => "FLR loss",
        }
    }

    /// The same classifier with prior correction, where its prior is not uniform.
    pub fn corrected(self) -> Option<Self> {
        match self {
            Self::None => Some(Self::PriorCorrection),
            Self::SmoteEnn => Some(Self::SmoteEnnCorrected),
            _ => None,
        }
    }

    pub fn loss(self) -> Option<RatioLoss<'static>> {
        match self {
            Self::CrossEntropyRatio => Some(RatioLoss::CROSS_ENTROPY),
            Self::FocalRatio => Some(RatioLoss::FOCAL),
            _ => None,
        }
    }

    fn method(self) -> Option<Method> {
        match self {
            Self::Undersample => Some(Method::Undersample),
            Self::Oversample => Some(Method::Oversample),
            Self::Smote => Some(Method::Smote),
            Self::SmoteEnn => Some(Method::SmoteEnn),
            _ => None,
        }
    }

    pub fn apply(self, split: &Split) -> Result<Lesson<'_>> {
        let (mut set, mut weights) = (split.training.clone(), [1.0; CLASSES]);
        if let Some(method) = self.method() {
            let balanced = Balancer::new(method).balance(set.traces()?, &set.labels)?;
            let rows = Array2::from_shape_vec((balanced.labels.len(), FEATURES), balanced.values)?;
            set = Set { rows, labels: balanced.labels };
        } else if self == Self::Weights {
            class_weights(&set.labels, &mut weights)?;
        }
        Ok(Lesson { set, weights, loss: self.loss(), validation: &split.validation })
    }
}

impl Lesson<'_> {
    /// Each class's share as the learner sees it.
    pub fn prior(&self) -> [f64; CLASSES] {
        let counts = self.set.counts();
        std::array::from_fn(|class| counts[class] * self.weights[class])
    }

    /// The weights that give the validation traces that same prior.
    pub fn validation_weights(&self) -> [f64; CLASSES] {
        let (prior, counts) = (self.prior(), self.validation.counts());
        std::array::from_fn(|class| prior[class] / counts[class].max(1.0))
    }
}
