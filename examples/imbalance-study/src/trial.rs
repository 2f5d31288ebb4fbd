//! Trains one classifier, and judges it by its attack and by the classifier metrics.

use anyhow::Result;
use leak_metrics::{
    Average, Confusion, KeyTarget, Monitor, Orders, Outputs, Posteriors, RatioLoss, Traces, attack,
    divergence_from_prior, traces_to_reach,
};
use serde::{Deserialize, Serialize};

use crate::data::{CLASSES, Campaign, Split, view};
use crate::learners::Learner;
use crate::remedy::{Lesson, Remedy};

/// One cell of the study: its scores, or why there are none.
#[derive(Clone, Serialize, Deserialize)]
pub struct Trial {
    pub data: String,
    pub size: usize,
    pub learner: Learner,
    pub remedy: Remedy,
    pub outcome: Result<Scores, String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Scores {
    /// The training rows of each class.
    pub counts: [f64; CLASSES],
    /// Traces and guessing entropy, at steps that are even on a logarithmic axis.
    pub curve: Vec<(f64, f64)>,
    /// The traces from which on 90% of the attacks succeed.
    pub needed: Option<usize>,
    /// As [`METRICS`] names them.
    pub metrics: [f64; METRICS.len()],
}

pub const METRICS: [&str; 11] = [
    "final rank",
    "accuracy",
    "precision",
    "recall",
    "F1",
    "G-mean",
    "MCC",
    "kappa",
    "CER",
    "KL",
    "PI",
];

/// A classifier with an uneven prior is judged twice: as it is, and with prior correction.
pub fn run(
    campaign: &Campaign,
    size: usize,
    split: Option<&Split>,
    learner: Learner,
    remedy: Remedy,
) -> Result<Vec<Trial>> {
    let remedies = [remedy].into_iter().chain(remedy.corrected());
    let trial =
        |remedy, outcome| Trial { data: campaign.name.into(), size, learner, remedy, outcome };
    let skipped =
        |reason: &str| remedies.clone().map(|remedy| trial(remedy, Err(reason.into()))).collect();
    let Some(split) = split else { return Ok(skipped("too few traces")) };
    let lesson = remedy.apply(split)?;
    if lesson.set.labels.len() > learner.most_rows() {
        return Ok(skipped("too many rows"));
    }
    let outputs = learner.classify(&lesson, &split.attack.rows)?;
    let judged =
        |remedy| Ok(trial(remedy, Ok(judge(campaign, split, &lesson, view(&outputs)?, remedy)?)));
    remedies.map(judged).collect()
}

fn judge(
    campaign: &Campaign,
    split: &Split,
    lesson: &Lesson<'_>,
    outputs: Traces<'_, f32>,
    remedy: Remedy,
) -> Result<Scores> {
    // As in the paper, keys are otherwise ranked by the outputs as they are.
    let trained = lesson.prior();
    let flat = trained.map(|share| f64::from(share > 0.0));
    let model = Posteriors::new(if Remedy::TRAINED.contains(&remedy) { &flat } else { &trained })?;
    let target = KeyTarget {
        guesses: 256,
        key_of: |_| campaign.key.into(),
        class_of: |row, guess| campaign.attack_class(row, guess as u8).into(),
    };
    let result = attack(&model, &outputs, &target, &Orders::default(), Monitor::default())?;
    let steps = (0..=48).map(|step| (outputs.len() as f64).powf(f64::from(step) / 48.0).round());
    let mut curve: Vec<_> =
        steps.map(|n| (n, result.curves.guessing_entropy[n as usize - 1])).collect();
    curve.dedup();

    let (labels, mut confusion) = (&split.attack.labels, Confusion::new(CLASSES)?);
    confusion.record_probabilities(labels, outputs)?;
    let scratch = &mut [0.0; 3 * CLASSES];
    let metrics = [
        result.rank,
        confusion.accuracy(),
        confusion.precision(Average::Macro),
        confusion.recall(Average::Macro),
        confusion.f1(Average::Macro),
        confusion.g_mean(),
        confusion.matthews(),
        confusion.kappa(),
        RatioLoss::CROSS_ENTROPY.value(Outputs::Probabilities(outputs), labels, scratch)?,
        divergence_from_prior(outputs, &trained)?,
        result.perceived.map_or(0.0, |pi| pi.bits),
    ];
    let needed = traces_to_reach(&result.curves.success_rate, 0.9);
    Ok(Scores { counts: lesson.set.counts(), curve, needed, metrics })
}
