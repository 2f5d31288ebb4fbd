//! Resamplers one after another, the search for neighbours, and augmentation.

#![no_main]

use arbitrary::Unstructured;
use leak_balance::*;
use leak_fuzz::campaign::{Campaign, Outcome, number, size};

fn balance<T: Sample>(
    input: &mut Unstructured<'_>,
    rows: &mut Campaign<T>,
    classes: usize,
) -> Outcome {
    let targets =
        (0..classes).map(|_| input.int_in_range(0..=60)).collect::<Result<Vec<_>, _>>()?;
    let balancer = Balancer::new(*input.choose(Method::ALL)?)
        .smote_neighbours(size(input, 9)?)
        .enn_neighbours(size(input, 9)?)
        .rule(*input.choose(&[Rule::Majority, Rule::All, Rule::Mode])?)
        .spare(*input.choose(&[Spare::Emptied, Spare::Smallest, Spare::Nothing])?);
    let balancer = if input.ratio(1, 3)? { balancer.targets(&targets) } else { balancer };
    let balanced = balancer.balance(rows.traces(), &rows.labels)?;
    assert_eq!(
        balanced.classes.iter().map(|class| class.after).sum::<usize>(),
        balanced.labels.len()
    );
    for (origin, row) in balanced.origins.iter().zip(balanced.values.chunks(rows.samples)) {
        let parents = [origin.row, origin.toward].map(|parent| parent as usize);
        assert_eq!(parents.map(|parent| rows.labels[parent]), [origin.label; 2]);
        let [from, to] = parents.map(|parent| rows.traces().row(parent));
        for ((value, from), to) in row.iter().zip(from).zip(to) {
            assert!((from..=to).contains(&value) || (to..=from).contains(&value));
        }
    }
    (rows.values, rows.labels) = (balanced.values, balanced.labels);
    Ok(())
}

/// The nearest row is as near as brute force finds.
fn neighbours<T: Sample>(traces: Traces<'_, T>) -> Outcome {
    let mut nearest = vec![0; traces.len()];
    nearest_neighbours(traces, 1, &mut nearest)?;
    for (own, &found) in nearest.iter().enumerate().step_by(7) {
        let distance = |other: usize| -> f64 {
            traces
                .row(own)
                .iter()
                .zip(traces.row(other))
                .map(|(a, b)| (a.widen() - b.widen()).powi(2))
                .sum()
        };
        let least =
            (0..traces.len()).filter(|&other| other != own).map(distance).fold(f64::MAX, f64::min);
        assert!(found as usize != own && distance(found as usize) <= least * (1.0 + 1e-12));
    }
    Ok(())
}

fn run<T: Sample>(input: &mut Unstructured<'_>) -> Outcome {
    let (classes, samples) = (input.int_in_range(1..=5)?, input.int_in_range(1..=19)?);
    let mut rows = Campaign::<T>::new(input, classes, samples)?;
    for _ in 0..2 {
        match input.int_in_range(0..=3)? {
            0 => neighbours(rows.traces())?,
            1 => {
                let jitter = Augmentation::default().warps(size(input, 5)?).shift(size(input, 5)?);
                rows.values = jitter.noise(number(input)?).copies(rows.traces(), 1, 0)?;
            }
            _ => balance(input, &mut rows, classes)?,
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| leak_fuzz::for_any_sample!(bytes, run));
