//! Cross-validation from the folds' histograms against that from the traces.

use approx::assert_abs_diff_eq;
use leak_models::*;
use leak_sim::{Scenario, Simulator};

#[test]
fn histograms_give_the_pi_that_the_traces_give() {
    let device = Simulator::new(Scenario::Unprotected, 1.0).adc(5);
    let (mut values, mut plaintexts) = (vec![0u8; 3000], vec![0; 3000]);
    device.fill(&mut values, &mut plaintexts).unwrap();
    let labels: Vec<Label> =
        plaintexts.iter().map(|&plaintext| device.label(plaintext).count_ones() as Label).collect();

    let empty: Histograms = Histograms::new(9, 1, 32, Codes::new(0)).unwrap();
    let (mut folds, mut seen) = (vec![empty.clone(); 5], [0; 9]);
    for (&value, &label) in values.iter().zip(&labels) {
        folds[fold_of(label, seen[usize::from(label)], 5)].record(&[value], label).unwrap();
        seen[usize::from(label)] += 1;
    }
    let fit = |training: &Histograms| Ok(vec![Exhaustive::fit(training, 0, Smoothing::NONE)?]);
    let counted = cross_validate_histograms(&folds, 0, fit).unwrap()[0];
    let traced = cross_validate(Traces::univariate(&values), &labels, 5, empty, fit).unwrap().1[0];
    assert_abs_diff_eq!(counted.bits, traced.bits, epsilon = 1e-12);
    assert_abs_diff_eq!(counted.standard_error, traced.standard_error, epsilon = 1e-12);
    assert!(counted.floored == traced.floored && counted.bits > 0.3);
}
