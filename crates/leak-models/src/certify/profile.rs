//! The model for an attack: the best of the templates that `certify` tries, fitted to all traces.

use alloc::vec::Vec;

use leak_core::math::{exp, ln};
use leak_core::simd::keep_lanes;
use leak_core::{MAX_CLASSES, check_labels};
use leak_metrics::columns::Classes;
use leak_metrics::{Lanes, Subset};

use super::features::{Feature, sorted_union};
use super::study::{Fence, Study};
use super::{Family, Witness, templates};
use crate::{Error, JobError, Label, Model, Monitor, Result, Source, Template};

/// A model of whole traces, from [`profile`].
///
/// It clips glitches, and takes a class that the profiling traces lack as their overall distribution.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Which template won, on which samples, and its cross-validated PI. That PI flatters it a
    /// little, since it is the best of several.
    pub choice: Witness,
    template: Template,
    /// The template's inputs, with the fence of each of their samples.
    inputs: Vec<Feature<(usize, Fence)>>,
    /// The label of each of the template's classes, and its share of the traces.
    present: Vec<(Label, f64)>,
    classes: usize,
    samples: usize,
}

/// Chooses samples and a template by cross-validation, as [`certify`](crate::certify) does, and
/// fits it to all the traces.
///
/// The labels lie below `classes`. With `samples`, it chooses among only those.
pub fn profile(
    source: &dyn Source,
    labels: &[Label],
    classes: usize,
    samples: Option<&[usize]>,
    monitor: Monitor<'_>,
) -> Result<Profile, JobError> {
    let observed = Classes::new(source, labels)?;
    Error::check_limit("classes", MAX_CLASSES, classes)?;
    check_labels(labels, labels.len(), classes)?;
    let chosen = Subset::new(source, samples)?;
    let choose = || {
        let study = Study::new(&chosen, &observed, monitor)?;
        let linear = templates::on_samples(&study)?.trial;
        // Noise alone lifts some product above a weak linear leak, so products must win clearly.
        let products =
            templates::on_products(&study, linear.best().perceived)?.0.filter(|products| {
                let (ours, theirs) = (products.best().perceived, linear.best().perceived);
                ours.bits > theirs.bits.max(0.0) + 2.0 * ours.standard_error
            });
        let trial = products.unwrap_or(linear);
        let (choice, (template, features)) = (trial.best().clone(), (trial.refit)()?);
        let locate = |sample: usize| (chosen.positions()[sample], study.fences[sample]);
        let inputs: Vec<_> = features.into_iter().map(|feature| feature.map(locate)).collect();
        Ok((choice, template, inputs))
    };
    let (mut choice, template, inputs) = choose().map_err(|error| chosen.relocate(error))?;
    let used = inputs.iter().flat_map(|input| input.factors()).map(|&(sample, _)| sample);
    choice.samples = sorted_union(used);
    if let Family::Template { rank, .. } = &mut choice.family {
        *rank = template.rank();
    }
    let shares = observed.counts().iter().map(|&count| count as f64 / labels.len() as f64);
    let present = observed.labels().iter().copied().zip(shares).collect();
    Ok(Profile { choice, template, inputs, present, classes, samples: source.samples() })
}

impl Profile {
    /// The classes that the profiling traces lack.
    pub fn absent_classes(&self) -> impl Iterator<Item = Label> {
        let is_absent = |label: &Label| self.present.binary_search_by_key(label, |p| p.0).is_err();
        (0..=Label::MAX).take(self.classes).filter(is_absent)
    }

    fn inputs<const N: usize>(&self, block: &[[f64; N]]) -> Vec<[f64; N]> {
        let clipped = |&(sample, fence): &(usize, Fence)| block[sample].map(|x| fence.clip(x));
        let input = |input: &Feature<(usize, Fence)>| match input {
            Feature::Sample(sample) => clipped(sample),
            Feature::Product([a, b]) => {
                let (x, y) = (clipped(a), clipped(b));
                core::array::from_fn(|lane| (x[lane] - a.1.mean) * (y[lane] - b.1.mean))
            }
        };
        self.inputs.iter().map(input).collect()
    }

    /// Moves the template's classes, which lead `out`, to their labels, and fills in the others.
    fn spread<const N: usize>(&self, out: &mut [[f64; N]]) {
        if self.present.len() == self.classes {
            return;
        }
        let mut overall = [0.0; N];
        for (lane, overall) in overall.iter_mut().enumerate() {
            keep_lanes::<N>();
            let values = out.iter().map(|lanes| lanes[lane]).zip(&self.present);
            let peak = values.clone().fold(f64::MIN, |peak, (value, _)| peak.max(value));
            *overall = peak + ln(values.map(|(value, p)| p.1 * exp(value - peak)).sum::<f64>());
        }
        for (class, &(label, _)) in self.present.iter().enumerate().rev() {
            out[usize::from(label)] = out[class];
        }
        self.absent_classes().for_each(|label| out[usize::from(label)] = overall);
    }
}

impl Model for Profile {
    fn classes(&self) -> usize {
        self.classes
    }

    fn samples(&self) -> usize {
        self.samples
    }

    fn log_likelihoods(&self, trace: &[f64], out: &mut [f64]) -> Result<()> {
        self.check_lengths(trace.len(), out.len())?;
        let inputs = self.inputs::<1>(trace.as_chunks().0);
        self.template.log_likelihoods(inputs.as_flattened(), &mut out[..self.present.len()])?;
        self.spread::<1>(out.as_chunks_mut().0);
        Ok(())
    }

    fn log_likelihoods_block(
        &self,
        block: &[Lanes<f64>],
        out: &mut [Lanes<f64>],
        scratch: &mut [f64],
    ) -> Result<()> {
        self.check_lengths(block.len(), out.len())?;
        let present = &mut out[..self.present.len()];
        self.template.log_likelihoods_block(&self.inputs(block), present, scratch)?;
        self.spread(out);
        Ok(())
    }
}
