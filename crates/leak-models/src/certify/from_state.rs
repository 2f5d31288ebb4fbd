//! Certifies from counts alone.

use alloc::boxed::Box;
use alloc::vec;
use alloc::vec::Vec;
use core::num::NonZeroU32;

use leak_core::parallel;
use leak_core::random::{Generator, Rng, stream};
use leak_metrics::{Binning, Heap, Pair, State, Table, UpperBound};

use super::bases::{bases, fit};
use super::few_samples::{kernel, kernel_bins};
use super::study::robust_mix;
use super::{Certificate, Family, Witness};
use crate::cross_validation::{perceived, score_histograms};
use crate::points::rank_highest;
use crate::{
    Codes, Covariance, Error, Exhaustive, Histograms, Interval, Label, Model, Prior, Result,
    Smoothing,
};

/// Three halvings deal a cell's count.
const FOLDS: usize = 8;
/// The samples on which models are tried. The margin pays for all the others too.
const TRIED_SAMPLES: usize = 3;
/// Fewer traces could all fall in one fold, and could show no leakage anyway.
const LEAST_TRACES: usize = 16;
/// The most cells of a fold's table.
const CELLS: usize = 1 << 21;

/// Like [`certify`](crate::certify), from a [`State`], for the leakage as the state binned it.
///
/// `samples` are positions in the whole trace. A state has no folds, so they are drawn from its
/// counts with a fixed seed. It holds each sample's own table, and a joint one only if it has just
/// two samples: otherwise the lower end is that of the best single sample, and the upper end the
/// ceiling. Figures that need the traces are `None`.
pub fn certify_state(
    state: &State,
    samples: Option<&[usize]>,
    confidence: f64,
) -> Result<Certificate> {
    Interval::check_confidence(confidence)?;
    let (histograms, positions) = (state.histograms(), state.positions());
    let absent =
        Error::Setting { name: "the samples", rule: "be among those that the state holds" };
    let mut chosen: Vec<usize> = (0..positions.len()).collect();
    if let Some(samples) = samples {
        let places =
            samples.iter().map(|sample| positions.binary_search(sample).map_err(|_| absent));
        chosen = super::features::sorted_union(places.collect::<Result<Vec<_>>>()?.into_iter());
    }
    let first = histograms.table(*chosen.first().ok_or(absent)?)?;
    let estimates = parallel::try_map(16 * histograms.shape().cells(), chosen.iter(), |&index| {
        Ok(histograms.table(index)?.mi_estimate()?.bits)
    })?;
    let mut best = vec![0; TRIED_SAMPLES.min(chosen.len())];
    rank_highest(&estimates, &mut best);

    let (mut witnesses, mut tries) = (Vec::new(), 0);
    for index in best.into_iter().map(|place| chosen[place]) {
        let tried = try_models(&histograms.table(index)?, None, &[positions[index]])?;
        tries = tried.len() * chosen.len();
        witnesses.extend(tried);
    }
    let mut joint = (chosen.len() == 1).then_some((first, witnesses.len()));
    if let Some(pair) = state.pair().filter(|_| chosen.len() == 2) {
        let tried = try_models(&pair.table(0)?, pair.binning().row_len(), positions)?;
        (joint, tries) = (Some((pair.table(0)?, tried.len())), tries + tried.len());
        witnesses.extend(tried);
    }

    let upper = joint
        .map_or(Ok(UpperBound::ceiling(first.classes(), confidence)), |(table, _)| {
            table.upper_bound(confidence)
        })?;
    let of_joint = &witnesses[witnesses.len() - joint.map_or(0, |(_, tried)| tried)..];
    let epi = of_joint
        .iter()
        .find(|witness| witness.family == Family::Exhaustive)
        .map(|witness| witness.perceived);
    let counts = (0..=Label::MAX)
        .zip(first.totals())
        .filter(|(_, total)| **total > 0)
        .map(|(label, &total)| (label, total.into()));
    let mut certificate =
        Certificate::new(counts.collect(), chosen.len(), witnesses, tries, upper)?;
    certificate.ehi = joint.map(|(table, _)| table.ehi(Prior::Observed)).transpose()?;
    (certificate.epi, certificate.bins) = (epi, state.is_binned().then_some(first.bins()));
    Ok(certificate)
}

/// Cross-validates models on a table of one sample, or of a pair with rows of `row_len` bins.
fn try_models(
    table: &Table<'_, u32>,
    row_len: Option<usize>,
    samples: &[usize],
) -> Result<Vec<Witness>> {
    let point = |bin: usize| row_len.map_or([bin, 0], |len| [bin / len, bin % len]);
    let present = || {
        (0..=Label::MAX)
            .zip(table.rows())
            .zip(table.totals())
            .filter(|(_, total)| **total > 0)
            .map(|(class, _)| class)
    };
    let labels: Vec<Label> = present().map(|(label, _)| label).collect();
    let mut cells = Vec::new();
    let mut ends = [[usize::MAX, 0]; 2];
    for (class, (_, row)) in (0..=Label::MAX).zip(present()) {
        for (bin, &count) in row.iter().enumerate().filter(|(_, count)| **count > 0) {
            cells.push((point(bin).map(|at| at as f64), class, count));
            ends.iter_mut()
                .zip(point(bin))
                .for_each(|([low, high], at)| (*low, *high) = (at.min(*low), at.max(*high)));
        }
    }
    // The bins are cropped to those in use, and merged if they are still too many.
    let bins = |shift: u8| ends.map(|[low, high]| ((high - low) >> shift) + 1);
    let shift = (0..16)
        .find(|&shift| labels.len() * bins(shift)[0] * bins(shift)[1] <= CELLS)
        .unwrap_or(16);
    let ([first, second], [rows, second_bins]) =
        (ends.map(|[low, _]| Codes::new(low as i32).dropping(shift)), bins(shift));
    let traces = table.totals().iter().map(|&total| total as usize).sum();
    let counted = Counted { cells, labels, traces, longest: rows.max(second_bins) };
    let tried = match row_len {
        None => counted.try_models(first, rows),
        Some(_) => counted.try_models(Pair { first, second, second_bins }, rows * second_bins),
    };
    Ok(tried?
        .into_iter()
        .map(|(family, perceived)| Witness { family, samples: samples.to_vec(), perceived })
        .collect())
}

/// A table's occupied cells: their place on each axis, their class and their count.
struct Counted {
    cells: Vec<([f64; 2], Label, u32)>,
    labels: Vec<Label>,
    traces: usize,
    /// The number of bins on the longer axis.
    longest: usize,
}

impl Counted {
    fn try_models<B: Binning + Send + 'static>(
        &self,
        binning: B,
        bins: usize,
    ) -> Result<Vec<(Family, crate::Perceived)>> {
        let (classes, traces) = (self.labels.len(), self.traces);
        if traces < LEAST_TRACES {
            return Ok(Vec::new());
        }
        let mut folds = vec![Histograms::<u32, Heap, B>::new(classes, 1, bins, binning)?; FOLDS];
        let mut rng = stream(0, 0);
        for (point, class, count) in &self.cells {
            for (fold, share) in
                folds.iter_mut().zip(deal(*count, &mut rng)).filter(|&(_, share)| share > 0)
            {
                fold.record_weighted(&point[..B::ARITY], *class, share)?;
            }
        }
        let kernels = kernel_bins(traces, classes, B::ARITY)
            .into_iter()
            .map(|wanted| kernel((self.longest / wanted).max(1)));
        let tables: Vec<Smoothing> = [Smoothing::NONE].into_iter().chain(kernels).collect();
        let bases = bases(&self.labels, traces);
        let scores = score_histograms(&folds, 0, robust_mix(traces), |_, training| {
            let covariance = at_centres(training)?;
            let mut models: Vec<Box<dyn Model>> = Vec::new();
            for &smoothing in &tables {
                models.push(Box::new(Exhaustive::fit(training, 0, smoothing)?));
            }
            for (_, terms) in &bases {
                models.push(Box::new(fit(&covariance, terms, None)?));
            }
            Ok(models)
        })?;
        let table_family = |&smoothing: &Smoothing| {
            if smoothing == Smoothing::NONE { Family::Exhaustive } else { Family::KernelDensity }
        };
        let templates = bases.iter().map(|&(basis, _)| Family::Template {
            basis,
            rank: B::ARITY,
            products: false,
        });
        Ok(tables.iter().map(table_family).chain(templates).zip(perceived(&scores)?).collect())
    }
}

/// The covariance of a table's traces, each taken at the centre of its bin.
fn at_centres<B: Binning>(histograms: &Histograms<u32, Heap, B>) -> Result<Covariance<f64>> {
    let (table, mut centre) = (histograms.table(0)?, [0.0; 2]);
    let mut covariance = Covariance::new(table.classes(), B::ARITY)?;
    for (class, row) in (0..=Label::MAX).zip(table.rows()) {
        for (bin, times) in
            row.iter().enumerate().filter_map(|(bin, &count)| Some((bin, NonZeroU32::new(count)?)))
        {
            histograms.binning().centre(bin, &mut centre);
            covariance.record_repeated(&centre[..B::ARITY], class, times)?;
        }
    }
    Ok(covariance)
}

/// Sends each of `count` traces to a fold at random, 64 coin tosses at a time.
fn deal(count: u32, rng: &mut Generator) -> [u32; FOLDS] {
    let mut shares = [0; FOLDS];
    shares[0] = count;
    for fold in 1..FOLDS {
        let parent = fold - (1 << fold.ilog2());
        let tosses = parallel::blocks(shares[parent] as usize, 64);
        shares[fold] =
            tosses.map(|tosses| (rng.next_u64() >> (64 - tosses.len())).count_ones()).sum();
        shares[parent] -= shares[fold];
    }
    shares
}
