use leak_core::math::{bits, ln};
use leak_core::simd::{self, Fusing};
use leak_core::storage::{Borrowed, Fixed, Heap, Shape, Storage, prefix};
use leak_core::{Error, Float, Label, Result, Sample, Traces, check_labels, parallel};

use super::blocks::Workspace;
use super::posterior::{log_evidence, mixed};
use super::{LANES, Lanes, Model};
use crate::prior::total_weight;
use crate::{Accumulator, Binning, Cell, Histograms, Perceived, Prior};

/// What a [`Score`] keeps of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ClassScore {
    pub(super) prior: f64,
    pub(super) traces: f64,
    pub(super) floored: f64,
    /// Of ln(posterior / prior) of the true class.
    pub(super) sum: f64,
    pub(super) squares: f64,
}

impl ClassScore {
    fn absorb(&mut self, other: &Self) {
        self.traces += other.traces;
        self.floored += other.floored;
        self.sum += other.sum;
        self.squares += other.squares;
    }

    /// The same posteriors, over another `prior`.
    pub(super) fn against(self, prior: f64) -> Self {
        if self.traces == 0.0 || self.prior == prior {
            return Self { prior, ..self };
        }
        let shift = ln(self.prior / prior);
        let squares = self.squares + shift * (2.0 * self.sum + self.traces * shift);
        Self { prior, sum: self.sum + self.traces * shift, squares, ..self }
    }

    #[inline(always)]
    fn add(&mut self, weight: f64, term: f64) {
        self.traces += weight;
        self.sum += weight * term;
        self.squares += weight * term * term;
    }
}

/// Gathers a model's perceived information (PI) over test traces:
/// H(Y) + Σ p(y)·mean of log₂ m(y|l) (Bronchain et al., Eq. 9 to 11).
///
/// It needs no allocator; with `alloc`, `perceived_information` does it all in one call. To
/// cross-validate, give each fold a score of its own, and join them by [`merge_fold`](Self::merge_fold).
#[derive(Clone, Debug, PartialEq)]
pub struct Score<S: Storage = Heap> {
    pub(super) classes: S::PerClass<ClassScore>,
    pub(super) mix: f64,
}

impl<const K: usize> Score<Fixed<K>> {
    /// An empty score in an array. Bayes' rule takes the `prior`, which is a weight for each class.
    pub fn fixed(prior: &[f64; K]) -> Result<Self> {
        Self::from_parts([ClassScore::default(); K], prior)
    }
}

impl<'a> Score<Borrowed<'a>> {
    /// An empty score in a buffer with a place for each weight of the `prior`.
    pub fn in_buffer(prior: &[f64], buffer: &'a mut [ClassScore]) -> Result<Self> {
        Self::from_parts(prefix(buffer, prior.len())?, prior)
    }
}

#[cfg(feature = "alloc")]
impl Score<Heap> {
    /// An empty score on the heap. Bayes' rule takes the `prior`, which is a weight for each class.
    pub fn new(prior: &[f64]) -> Result<Self> {
        Self::from_parts(alloc::vec![ClassScore::default(); prior.len()], prior)
    }
}

impl<S: Storage> Score<S> {
    fn from_parts(mut classes: S::PerClass<ClassScore>, prior: &[f64]) -> Result<Self> {
        let total = total_weight(prior)?;
        for (class, weight) in classes.as_mut().iter_mut().zip(prior) {
            *class = ClassScore { prior: weight / total, ..ClassScore::default() };
        }
        Ok(Self { classes, mix: 0.0 })
    }

    /// Mixes this `share` of the prior into every posterior, so that one glitch costs at most
    /// log₂(1/`share`) bits. The result is still a posterior, and its PI still a lower bound.
    pub fn mixing_prior(self, share: f64) -> Result<Self> {
        Error::check_setting(
            (0.0..=1.0).contains(&share),
            "the prior's share",
            "lie between 0 and 1",
        )?;
        Ok(Self { mix: share, ..self })
    }

    /// Scores one trace. `scratch` has a place for each sample and each class.
    pub fn record<T: Sample, F: Float>(
        &mut self,
        model: &(impl Model<F> + ?Sized),
        trace: &[T],
        label: Label,
        scratch: &mut [F],
    ) -> Result<()> {
        let classes = self.classes.as_ref().len();
        model.check_lengths(trace.len(), classes)?;
        Traces::single(trace).check_values()?;
        let (values, out) = prefix(scratch, trace.len() + classes)?.split_at_mut(trace.len());
        values
            .iter_mut()
            .zip(trace)
            .for_each(|(value, sample)| *value = F::nearest(sample.widen()));
        model.log_likelihoods(values, out)?;
        self.add::<F, 1>(Fusing::OFF, out.as_chunks_mut().0, model.log_floors(), &[label])
    }

    /// Scores a block from [`load_block`](crate::load_block), with a label for each of its traces.
    /// `scratch` has [`scratch_len`](crate::scratch_len) places.
    pub fn record_block<F: Float>(
        &mut self,
        model: &(impl Model<F> + ?Sized),
        block: &[Lanes<F>],
        labels: &[Label],
        scratch: &mut [F],
    ) -> Result<()> {
        model.check_lengths(block.len(), self.classes.as_ref().len())?;
        Error::check_limit("labels for a block", LANES, labels.len())?;
        let Workspace { out, spare, .. } = Workspace::new(model, scratch)?;
        model.log_likelihoods_block(block, out, spare)?;
        simd::fusing(
            #[inline(always)]
            |fusing| self.add(fusing, out, model.log_floors(), labels),
        )
    }

    #[inline(always)]
    fn add<F: Float, const N: usize>(
        &mut self,
        fusing: Fusing,
        out: &mut [[F; N]],
        floors: Option<&[F]>,
        labels: &[Label],
    ) -> Result<()> {
        let classes = self.classes.as_mut();
        check_labels(labels, labels.len(), classes.len())?;
        let mut floored = [false; N];
        for (lane, &label) in labels.iter().enumerate() {
            let floor = floors.and_then(|floors| floors.get(usize::from(label)));
            floored[lane] = floor.is_some_and(|&floor| out[usize::from(label)][lane] < floor);
        }
        let mut terms =
            log_evidence(fusing, out, floors, |class| F::nearest(classes[class].prior))?;
        for (lane, &label) in labels.iter().enumerate() {
            terms[lane] = out[usize::from(label)][lane] - terms[lane];
        }
        for ((&label, term), floored) in
            labels.iter().zip(mixed(fusing, terms, F::nearest(self.mix))).zip(floored)
        {
            let class = &mut classes[usize::from(label)];
            class.add(1.0, term.widen());
            class.floored += f64::from(u8::from(floored));
        }
        Ok(())
    }

    /// Adds the traces counted in one table of `histograms`, each taken at the centre of its bin.
    /// `scratch` has [`scratch_len`](crate::scratch_len) places.
    pub fn with_histogram<F: Float, C: Cell, B: Binning>(
        mut self,
        model: &(impl Model<F> + ?Sized),
        histograms: &Histograms<C, impl Storage, B>,
        index: usize,
        scratch: &mut [F],
    ) -> Result<Self> {
        let (table, classes, floors) =
            (histograms.table(index)?, self.classes.as_mut(), model.log_floors());
        let Shape { classes: rows, bins, .. } = histograms.shape();
        Error::check_shape("classes", classes.len(), rows)?;
        model.check_lengths(B::ARITY, rows)?;
        let Workspace { block, out, spare } = Workspace::new(model, scratch)?;
        for strip in parallel::blocks(bins, LANES) {
            let occupied = |row: &[C]| row[strip.clone()].iter().any(|&cell| cell != C::ZERO);
            if !table.rows().any(occupied) {
                continue;
            }
            for lane in 0..LANES {
                let mut centre = [0.0; 2];
                histograms.binning().centre((strip.start + lane).min(bins - 1), &mut centre);
                block
                    .iter_mut()
                    .zip(centre)
                    .for_each(|(lanes, value)| lanes[lane] = F::nearest(value));
            }
            model.log_likelihoods_block(block, out, spare)?;
            for (((class, row), lanes), &floor) in
                classes.iter_mut().zip(table.rows()).zip(&*out).zip(floors.unwrap_or_default())
            {
                let below =
                    row[strip.clone()].iter().zip(lanes).filter(|&(_, &value)| value < floor);
                class.floored += below.map(|(cell, _)| cell.to::<f64>()).sum::<f64>();
            }
            simd::fusing(
                #[inline(always)]
                |fusing| {
                    let evidence = log_evidence(fusing, out, floors, |class| {
                        F::nearest(classes[class].prior)
                    })?;
                    for ((class, row), lanes) in classes.iter_mut().zip(table.rows()).zip(&mut *out)
                    {
                        if occupied(row) {
                            (0..LANES).for_each(|lane| lanes[lane] -= evidence[lane]);
                            for (cell, term) in row[strip.clone()].iter().zip(mixed(
                                fusing,
                                *lanes,
                                F::nearest(self.mix),
                            )) {
                                class.add(
                                    cell.to(),
                                    if *cell == C::ZERO { 0.0 } else { term.widen() },
                                );
                            }
                        }
                    }
                    Ok(())
                },
            )?;
        }
        Ok(self)
    }

    /// Adds the score of one fold of a cross-validation, whose PI is then read under the observed prior.
    ///
    /// A training set's class counts reveal which classes its fold holds, and with few traces a
    /// class, a model gains from that even on pure noise. So each fold counts only what it tells
    /// beyond its own class shares. Make its score with those shares as the prior, or it loses by the difference.
    pub fn merge_fold(&mut self, fold: &Self) -> Result<()> {
        Error::check_shape("classes", self.classes.as_ref().len(), fold.classes.as_ref().len())?;
        let traces =
            |score: &Self| score.classes.as_ref().iter().map(|class| class.traces).sum::<f64>();
        let (our_traces, their_traces) = (traces(self), traces(fold));
        if their_traces > 0.0 {
            for (ours, theirs) in self.classes.as_mut().iter_mut().zip(fold.classes.as_ref()) {
                *ours = ours.against(ours.traces / our_traces);
                ours.absorb(&theirs.against(theirs.traces / their_traces));
                ours.prior = ours.traces / (our_traces + their_traces);
            }
        }
        Ok(())
    }

    /// The PI so far, for labels that follow `prior`.
    ///
    /// It is a lower bound whichever prior Bayes' rule took, and greatest if that was this one.
    pub fn perceived(&self, prior: Prior<'_>) -> Result<Perceived> {
        let classes = self.classes.as_ref();
        let traces: f64 = classes.iter().map(|class| class.traces).sum();
        let nats: f64 = self.terms(prior)?.map(|(_, p, mean, _)| p * mean).sum();
        let overall: f64 = self
            .terms(prior)?
            .map(|(_, p, mean, variance)| p * (variance + (mean - nats) * (mean - nats)))
            .sum();
        let variance = match prior {
            _ if nats == f64::NEG_INFINITY => f64::INFINITY,
            Prior::Observed => overall / (traces - 1.0).max(1.0),
            // With the prior fixed, only the spread within each class counts.
            _ => {
                let error =
                    |n: f64, variance: f64| if n > 1.0 { variance / (n - 1.0) } else { overall };
                self.terms(prior)?
                    .map(|(class, p, _, variance)| p * p * error(classes[class].traces, variance))
                    .sum()
            }
        };
        let floored = classes.iter().map(|class| class.floored).sum::<f64>() / traces;
        Ok(Perceived {
            bits: bits(nats),
            standard_error: bits(libm::sqrt(variance)),
            floored,
            traces,
        })
    }

    /// Writes each class's own PI, the mean of log₂(m(y|l) / p(y)) over its traces; NaN if it has none.
    pub fn class_information(&self, prior: Prior<'_>, out: &mut [f64]) -> Result<()> {
        Error::check_shape("classes", self.classes.as_ref().len(), out.len())?;
        out.fill(f64::NAN);
        self.terms(prior)?.for_each(|(class, _, mean, _)| out[class] = bits(mean));
        Ok(())
    }

    /// Each present class, its probability, and the mean and variance of ln(m(y|l) / p(y)).
    fn terms(&self, prior: Prior<'_>) -> Result<impl Iterator<Item = (usize, f64, f64, f64)>> {
        let classes = self.classes.as_ref();
        let scale = prior.scale(classes.iter().map(|class| class.traces))?;
        Ok(classes.iter().enumerate().filter_map(move |(index, class)| {
            let p = Some(prior.weight(index, class.traces) * scale).filter(|&p| p > 0.0)?;
            let mean = class.sum / class.traces;
            Some((
                index,
                p,
                mean + ln(class.prior / p),
                (class.squares / class.traces - mean * mean).max(0.0),
            ))
        }))
    }
}

impl<S: Storage> Accumulator for Score<S> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        let (ours, theirs) = (self.classes.as_mut(), other.classes.as_ref());
        Error::check_shape("classes", ours.len(), theirs.len())?;
        let same = ours.iter().zip(theirs).all(|(ours, theirs)| ours.prior == theirs.prior);
        Error::check_setting(same, "scores to merge", "have the same prior")?;
        ours.iter_mut().zip(theirs).for_each(|(ours, theirs)| ours.absorb(theirs));
        Ok(())
    }

    fn clear(&mut self) {
        self.classes
            .as_mut()
            .iter_mut()
            .for_each(|class| *class = ClassScore { prior: class.prior, ..ClassScore::default() });
    }
}
