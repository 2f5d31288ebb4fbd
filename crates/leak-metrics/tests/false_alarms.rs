//! The two hypothesis tests: their false-alarm rates, and that they see what they should.
//!
//! `cargo test --test false_alarms -- --nocapture` prints the rates.

use leak_metrics::{Codes, HigherMoments, Histograms, Label, Traces, Variance, moments_test};
use leak_sim::{Scenario, Simulator};
use rayon::prelude::*;

/// The rates at 5% and 1% must lie within four standard errors of their level.
fn check_rates(name: &str, runs: u64, p_value: impl Fn(u64) -> f64 + Send + Sync) {
    let p_values: Vec<f64> = (0..runs).into_par_iter().map(p_value).collect();
    for level in [0.05, 0.01] {
        let rate = p_values.iter().filter(|&&p| p <= level).count() as f64 / runs as f64;
        println!("{name}, {runs} runs: {rate:.4} at level {level}");
        assert!(
            (rate - level).abs() < 4.0 * (level * (1.0 - level) / runs as f64).sqrt(),
            "{name}: {rate} at level {level}"
        );
    }
}

fn zero_leakage(
    device: Simulator,
    traces: usize,
    label: impl Fn(usize, u8) -> Label,
    seed: u64,
) -> leak_metrics::ZeroLeakageTest {
    let (mut values, mut plaintexts) = (vec![0u8; traces], vec![0; traces]);
    device.seed(seed).fill(&mut values, &mut plaintexts).unwrap();
    let labels: Vec<Label> =
        plaintexts.iter().enumerate().map(|(row, &plaintext)| label(row, plaintext)).collect();
    let mut histogram = Histograms::<u32>::new(256, 1, 256, Codes::new(0)).unwrap();
    histogram.record_batch(Traces::univariate(&values), &labels).unwrap();
    histogram.table(0).unwrap().zero_leakage_test(seed).unwrap()
}

#[test]
fn the_zero_leakage_test_keeps_its_level() {
    let [noisy, device] = [1.0, 100.0].map(|snr| Simulator::new(Scenario::Unprotected, snr));
    for (name, bits, traces, classes, runs, permuted) in [
        ("χ², 4 × 4", 2, 10_000, 4, 4000, false),
        ("permutations, 9 × 64", 6, 500, 9, 2000, true),
        ("permutations, 256 × 256", 8, 5000, 256, 400, true),
    ] {
        check_rates(name, runs, |seed| {
            let test = zero_leakage(
                if permuted { noisy } else { device }.adc(bits),
                traces,
                |row, _| (row % classes) as Label,
                seed,
            );
            assert_eq!(test.permutations > 0, permuted);
            test.p_value
        });
    }
    let leaking = zero_leakage(
        noisy.adc(6),
        500,
        |_, plaintext| device.label(plaintext).count_ones() as Label,
        0,
    );
    assert_eq!(leaking.p_value, 1.0 / 2000.0);
}

fn misfit(device: Simulator, traces: usize, classes: usize, variance: Variance) -> f64 {
    let mut run = device.run(0).unwrap();
    let [training, held_out] = [(); 2].map(|()| {
        let (mut moments, mut trace) = (HigherMoments::new(classes, 1).unwrap(), [0f64]);
        for class in (0..traces).map(|row| row % classes) {
            run.next_trace_for(class as u8, &mut trace).unwrap();
            moments.record(&trace, class as Label).unwrap();
        }
        moments
    });
    moments_test(&training, &held_out, 0, variance).unwrap().p_value
}

#[test]
fn the_moments_test_keeps_its_level() {
    let gaussian = Simulator::new(Scenario::Unprotected, 1.0);
    for (traces, classes, variance) in [
        (100, 2, Variance::Pooled),
        (4500, 9, Variance::Pooled),
        (4500, 9, Variance::PerClass),
        (10_240, 256, Variance::Pooled),
    ] {
        check_rates(
            &format!("moments, {traces} traces, {classes} classes, {variance:?}"),
            4000,
            |seed| misfit(gaussian.seed(seed), traces, classes, variance),
        );
    }
    for variance in [Variance::Pooled, Variance::PerClass] {
        assert!(misfit(Simulator::new(Scenario::Masked, 100.0), 200_000, 256, variance) < 1e-6);
    }
}
