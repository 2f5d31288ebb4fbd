//! The certified interval on a device's mutual information.

mod bases;
mod binned;
mod certificate;
mod features;
mod few_samples;
mod from_state;
mod profile;
mod race;
mod screening;
mod study;
mod templates;
mod trial;

use alloc::vec::Vec;

use leak_core::check_labels;
use leak_metrics::columns::Classes;
use leak_metrics::{MAX_CLASSES, Subset, UpperBound, entropy};

use self::binned::Binned;
pub use self::certificate::{Basis, Certificate, Family, SampleCheck, Witness};
pub(crate) use self::few_samples::exhaustive_pi;
pub use self::from_state::certify_state;
pub use self::profile::{Profile, profile};
pub(crate) use self::study::{FOLDS, Study};
use crate::{Error, Interval, JobError, Label, Monitor, Source};

/// What to certify, and how surely.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct CertifySettings<'a> {
    /// The chance that the interval holds the MI; 0.99 by default. Each end takes half of the risk.
    pub confidence: f64,
    /// The number of classes that the labels were drawn from. By default it is the number that
    /// occur, and the interval covers only those.
    pub classes: Option<usize>,
    /// The samples whose joint leakage is certified; by default all.
    pub samples: Option<&'a [usize]>,
    /// Cuts each sample's range into this many equal bins. The interval is then for the leakage
    /// so binned, which may be less than the device's.
    pub bins: Option<usize>,
    /// Hears of the progress, and may cancel.
    pub monitor: Monitor<'a>,
}

impl<'a> CertifySettings<'a> {
    leak_core::setters! {
        confidence: f64,
        classes: usize as Some,
        samples: &'a [usize] as Some,
        bins: usize as Some,
        monitor: Monitor<'a>,
    }
}

impl Default for CertifySettings<'_> {
    fn default() -> Self {
        Self {
            confidence: 0.99,
            classes: None,
            samples: None,
            bins: None,
            monitor: Monitor::default(),
        }
    }
}

/// Bounds the mutual information between the labels and the traces, from both sides.
///
/// The lower end is the best cross-validated PI among the models that the data's size supports,
/// less a margin that pays for the number tried. The upper end comes from the joint histogram of
/// one or two samples; for more it is the ceiling, log₂ of the classes. Both assume independent
/// traces from one distribution, and rest on a normal approximation.
///
/// The same input gives the same certificate with any number of threads.
pub fn certify(
    source: &dyn Source,
    labels: &[Label],
    settings: &CertifySettings<'_>,
) -> Result<Certificate, JobError> {
    Interval::check_confidence(settings.confidence)?;
    let classes = Classes::new(source, labels)?;
    if let Some(count) = settings.classes {
        Error::check_limit("classes", MAX_CLASSES, count)?;
        check_labels(labels, labels.len(), count)?;
    }
    let chosen = Subset::new(source, settings.samples)?;
    let run = || match settings.bins {
        None => examine(&chosen, &classes, settings),
        Some(bins) => examine(&Binned::new(&chosen, bins, settings.monitor)?, &classes, settings),
    };
    let mut certificate = run().map_err(|error| chosen.relocate(error))?;
    certificate.renumber(chosen.positions());
    certificate.bins = settings.bins;
    Ok(certificate)
}

fn examine(
    source: &dyn Source,
    classes: &Classes<'_>,
    settings: &CertifySettings<'_>,
) -> Result<Certificate, JobError> {
    let study = Study::new(source, classes, settings.monitor)?;
    let (samples, count) = (source.samples(), settings.classes.unwrap_or(classes.counts().len()));

    let linear = templates::on_samples(&study)?;
    let gpi = linear.trial.best().perceived;
    let (products, product_tries) = templates::on_products(&study, gpi)?;
    let mut witnesses = linear.trial.witnesses;
    witnesses.extend(products.into_iter().flat_map(|trial| trial.witnesses));
    let dropped = linear.trial.tries + product_tries - witnesses.len();
    witnesses.extend(few_samples::on_best_sample(&study, &linear.best_sample_of_fold)?);

    let (check, alone) = few_samples::check_sample(&study, linear.best_sample)?;
    let joint = match samples {
        1 => Some((alone, check.epi)),
        2 => Some(few_samples::on_pair(&study, &mut witnesses)?),
        _ => None,
    };
    let epi = joint.as_ref().and_then(|(_, epi)| *epi);
    witnesses.extend(epi.map(|perceived| Witness {
        family: Family::Exhaustive,
        samples: (0..samples).collect(),
        perceived,
    }));

    let joint = joint.map(|(bins, _)| bins);
    let upper =
        joint.as_ref().map_or(Ok(UpperBound::ceiling(count, settings.confidence)), |bins| {
            bins.upper_bound(count, settings.confidence)
        })?;
    let binned = joint
        .as_ref()
        .map_or(Ok(None), |bins| bins.binned_upper_bound(count, settings.confidence))?;
    let counts = classes
        .labels()
        .iter()
        .zip(classes.counts())
        .map(|(&label, &count)| (label, count as u64))
        .collect();
    let tries = witnesses.len() + dropped;
    let mut certificate = Certificate::new(counts, samples, witnesses, tries, upper)?;
    let lower = certificate.interval.lower;
    certificate.binned_interval =
        binned.filter(|binned| binned.bits < upper.bits).map(|binned| Interval::new(lower, binned));
    (certificate.ehi, certificate.epi, certificate.gpi) =
        (joint.map(|bins| bins.ehi()), epi, Some(gpi));
    (certificate.ghi, certificate.ghi_debiased) = linear.trial.ghi.unzip();
    (certificate.best_sample, certificate.labels_in_runs) =
        (Some(check), Some(come_in_runs(classes)));
    Ok(certificate)
}

/// Whether the label changes between neighbouring traces far less often than by chance.
fn come_in_runs(classes: &Classes<'_>) -> bool {
    let traces = classes.indices().len() as f64;
    let expected = traces
        - classes.counts().iter().map(|&count| count as f64 * count as f64).sum::<f64>() / traces;
    let changes = classes.indices().windows(2).filter(|pair| pair[0] != pair[1]).count() as f64;
    changes < (0.9 * expected).min(expected - 4.0 * libm::sqrt(expected))
}

impl Certificate {
    /// The interval from the best of `witnesses`, and none of the other figures yet.
    fn new(
        class_counts: Vec<(Label, u64)>,
        samples: usize,
        witnesses: Vec<Witness>,
        models_tried: usize,
        upper: UpperBound,
    ) -> Result<Self, Error> {
        let (mut lower, mut witness) = (0.0, None);
        for candidate in witnesses {
            let bound = candidate.perceived.lower_bound(upper.confidence, models_tried)?;
            if bound > lower {
                (lower, witness) = (bound, Some(candidate));
            }
        }
        let weights: Vec<f64> = class_counts.iter().map(|&(_, count)| count as f64).collect();
        Ok(Self {
            traces: class_counts.iter().map(|&(_, count)| count).sum(),
            samples,
            entropy: entropy(&weights)?,
            class_counts,
            interval: Interval::new(lower, upper),
            bins: None,
            binned_interval: None,
            witness,
            models_tried,
            ehi: None,
            epi: None,
            gpi: None,
            ghi: None,
            ghi_debiased: None,
            best_sample: None,
            labels_in_runs: None,
        })
    }

    /// Gives samples the numbers that they have in the whole trace.
    fn renumber(&mut self, positions: &[usize]) {
        let used = self.witness.iter_mut().flat_map(|witness| &mut witness.samples);
        used.chain(self.best_sample.as_mut().map(|check| &mut check.sample))
            .for_each(|sample| *sample = positions[*sample]);
    }
}

/// What at least half of the folds chose or, failing that, the most chosen; rising.
fn usual_choice(choices: impl Iterator<Item = usize>) -> Vec<usize> {
    let mut choices: Vec<usize> = choices.collect();
    choices.sort_unstable();
    let runs = || choices.chunk_by(|a, b| a == b);
    let enough = runs().map(<[usize]>::len).max().unwrap_or(0).min(FOLDS.div_ceil(2));
    runs().filter(|run| run.len() >= enough).map(|run| run[0]).collect()
}
