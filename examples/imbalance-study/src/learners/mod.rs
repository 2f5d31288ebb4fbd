//! Each learner turns a lesson into class probabilities for the attack traces.

mod forest;
mod network;
mod svm;

use anyhow::Result;
use leak_metrics::{Covariance, class_probabilities};
use leak_models::{Template, TemplateSettings};
use ndarray::Array2;
use serde::{Deserialize, Serialize};

use self::network::Design;
use crate::data::{CLASSES, FEATURES, view};
use crate::remedy::Lesson;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Learner {
    Template,
    Forest,
    Svm,
    Mlp,
    Cnn,
}

impl Learner {
    pub const ALL: [Self; 5] = [Self::Template, Self::Forest, Self::Svm, Self::Mlp, Self::Cnn];

    pub fn name(self) -> &'static str {
        match self {
            Self::Template => "template",
            Self::Forest => "random forest",
            Self::Svm => "SVM",
            Self::Mlp => "MLP",
            Self::Cnn => "CNN",
        }
    }

    pub fn is_network(self) -> bool {
        matches!(self, Self::Mlp | Self::Cnn)
    }

    /// The SVM's time and memory grow with the square of the rows.
    pub fn most_rows(self) -> usize {
        if self == Self::Svm { 25_000 } else { usize::MAX }
    }

    pub fn classify(self, lesson: &Lesson<'_>, attack: &Array2<f32>) -> Result<Array2<f32>> {
        match self {
            Self::Template => template(lesson, attack),
            Self::Forest => forest::classify(lesson, attack),
            Self::Svm => svm::classify(lesson, attack),
            Self::Mlp => network::classify(Design::Mlp, lesson, attack),
            Self::Cnn => network::classify(Design::Cnn, lesson, attack),
        }
    }
}

/// A pooled template as a classifier: Bayes' rule under the lesson's prior.
fn template(lesson: &Lesson<'_>, attack: &Array2<f32>) -> Result<Array2<f32>> {
    let mut covariance = Covariance::new(CLASSES, FEATURES)?;
    covariance.record_batch(lesson.set.traces()?, &lesson.set.labels)?;
    let template = Template::fit(&covariance, &TemplateSettings::default())?;
    let outputs = class_probabilities(&template, view(attack)?, &lesson.prior())?;
    Ok(Array2::from_shape_vec((attack.nrows(), CLASSES), outputs)?.mapv(|p| p as f32))
}
