use alloc::vec;
use alloc::vec::Vec;

use leak_metrics::columns::{Classes, Discretised};
use leak_metrics::{GaussianEstimate, MeanUpperBound, ghi_scratch_len};

use crate::certify::{FOLDS, Study, exhaustive_pi};
use crate::cross_validation::{fit_folds, merge_all, perceived};
use crate::deal::Deal;
use crate::{
    Codes, Covariance, Error, Histograms, JobError, Label, Model, Monitor, Perceived, Prior,
    Result, Source, Traces,
};

/// The metrics of the first so many traces, under the observed prior.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ConvergencePoint {
    /// The number of traces.
    pub traces: usize,
    /// eHI, for one or two samples.
    pub ehi: Option<MeanUpperBound>,
    /// The exhaustive model's cross-validated PI, for one or two samples.
    pub epi: Option<Perceived>,
    /// Eq. 26, once the traces outnumber the samples and classes.
    pub ghi: Option<GaussianEstimate>,
    /// The same, debiased.
    pub ghi_debiased: Option<GaussianEstimate>,
    /// The given model's cross-validated PI.
    pub gpi: Perceived,
}

/// eHI, ePI, gHI and gPI against the number of traces, at each of the rising `sizes`.
///
/// A size takes that share of each class's traces, from its first on, so sorted labels do no
/// harm. The accumulators grow from size to size, and each trace is recorded once; only gPI
/// passes over the traces again. `fit` gives its model, from classes numbered without gaps.
/// As in `certify`, bins are chosen for all the traces, and the models are guarded against glitches.
pub fn convergence<M: Model + Send + Sync>(
    source: &dyn Source,
    labels: &[Label],
    sizes: &[usize],
    fit: impl Fn(&Covariance<f64>) -> Result<M> + Sync,
    monitor: Monitor<'_>,
) -> Result<Vec<ConvergencePoint>, JobError> {
    let classes = Classes::new(source, labels)?;
    let rising = sizes.is_sorted() && sizes.iter().all(|size| (1..=labels.len()).contains(size));
    Error::check_setting(rising, "the sizes", "rise from 1 to at most the number of traces")?;
    let study = Study::new(source, &classes, monitor)?;
    let (count, samples) = (classes.counts().len(), source.samples());
    let features = study.samples::<f64>((0..samples).collect(), "following the convergence");
    let mut sums = vec![Covariance::new(count, samples)?; FOLDS];
    let mut tables = if samples <= 2 { Tables::new(&study)? } else { None };

    let (mut points, mut done) = (Vec::new(), vec![0; count]);
    for &size in sizes {
        let (share, is_new) = (study.share(size), |class: usize, earlier| earlier >= done[class]);
        Deal::new(classes.indices(), FOLDS, &share, is_new).accumulate(&features, &mut sums)?;
        let models = fit_folds(&sums, count * samples, |_, training| Ok(vec![fit(training)?]))?;
        let so_far = Deal::new(classes.indices(), FOLDS, &share, |_, _| true);
        let gpi = perceived(&so_far.score(&features, &models, study.mix())?)?[0];
        let (ghi, ghi_debiased) =
            merge_all(sums.clone())?.ghi(&mut vec![0.0; ghi_scratch_len(samples)]).ok().unzip();
        let (ehi, epi) = tables
            .as_mut()
            .map(|tables| tables.grow(&share, is_new, study.mix()))
            .transpose()?
            .unzip();
        points.push(ConvergencePoint {
            traces: gpi.traces as usize,
            ehi,
            epi,
            ghi,
            ghi_debiased,
            gpi,
        });
        done = share;
    }
    Ok(points)
}

/// The bins of all traces in the order of their classes, and each fold's counts so far.
struct Tables {
    codes: Vec<f64>,
    labels: Vec<Label>,
    folds: Vec<Histograms>,
}

impl Tables {
    fn new(study: &Study<'_>) -> Result<Option<Self>, JobError> {
        let (columns, labels) = study.columns(0..study.source.samples(), usize::MAX)?;
        let bins = Discretised::new(
            study.classes,
            &columns.iter().map(Vec::as_slice).collect::<Vec<_>>(),
        )?;
        let count = study.classes.counts().len();
        if count * bins.bins() > 1 << 24 {
            return Ok(None);
        }
        let folds = vec![Histograms::new(count, 1, bins.bins(), Codes::new(0))?; FOLDS];
        Ok(Some(Self {
            codes: bins.codes().iter().map(|&code| code.into()).collect(),
            labels,
            folds,
        }))
    }

    fn grow(
        &mut self,
        share: &[usize],
        is_new: impl Fn(usize, usize) -> bool,
        mix: f64,
    ) -> Result<(MeanUpperBound, Perceived)> {
        Deal::new(&self.labels, FOLDS, share, is_new)
            .accumulate(&Traces::univariate(&self.codes), &mut self.folds)?;
        Ok((
            merge_all(self.folds.clone())?.table(0)?.ehi(Prior::Observed)?,
            exhaustive_pi(&self.folds, mix)?,
        ))
    }
}
