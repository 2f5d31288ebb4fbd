//! What a template's class means are fitted to.

use alloc::vec::Vec;

use super::Basis;
use crate::{Covariance, Label, Means, Rank, Sample, Template, TemplateSettings};

/// The most axes of a template.
const MOST_AXES: usize = 32;

/// A label's value in one term of a regression.
pub fn term(basis: Basis, label: Label, index: usize) -> f64 {
    match basis {
        Basis::Bits => (label >> index & 1).into(),
        Basis::Weight => label.count_ones().into(),
        Basis::Value | Basis::Classes => label.into(),
    }
}

/// The bases worth trying for these labels, each with its terms.
pub fn bases(labels: &[Label], traces: usize) -> Vec<(Basis, Vec<f64>)> {
    let bits = (Label::BITS - labels[labels.len() - 1].leading_zeros()) as usize;
    let mut bases = Vec::new();
    if labels.len() == 2 || traces >= 2 * labels.len() {
        bases.push((Basis::Classes, 0));
    }
    if labels.len() > 2 {
        bases.push((Basis::Value, 1));
    }
    // Fewer classes are more likely a Hamming weight than a word of bits.
    if labels.len() >= 16 {
        bases.extend([(Basis::Weight, 1), (Basis::Bits, bits)]);
    }
    let values = |basis, terms| {
        labels
            .iter()
            .flat_map(|&label| (0..terms).map(move |index| term(basis, label, index)))
            .collect()
    };
    bases.into_iter().map(|(basis, terms)| (basis, values(basis, terms))).collect()
}

/// Fits the template that `certify` tries for these terms, on some samples or on all.
pub fn fit<T: Sample>(
    training: &Covariance<T>,
    terms: &[f64],
    samples: Option<&[usize]>,
) -> crate::Result<Template> {
    let means = if terms.is_empty() { Means::PerClass } else { Means::Basis(terms) };
    Template::fit_lda(
        training,
        &TemplateSettings { samples, means, shrinkage: None },
        Rank::Significant(MOST_AXES),
    )
}
