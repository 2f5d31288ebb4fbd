//! `certify` and `convergence` against the exact MI. Coverage is measured by `examples/coverage`.

use std::ops::ControlFlow;

use approx::assert_abs_diff_eq;
use leak_models::metrics::{Resolution, State, StateSettings};
use leak_models::*;
use leak_sim::Scenario::{Masked, SplitShares, Unprotected};
use leak_sim::Simulator;

fn run<T: Sample>(
    values: &[T],
    labels: &[Label],
    settings: CertifySettings<'_>,
) -> Result<Certificate, JobError> {
    certify(&Traces::new(values, values.len() / labels.len()).unwrap(), labels, &settings)
}

/// Certifies by default, and checks that the interval holds `exact`.
fn covering<T: Sample>(values: &[T], labels: &[Label], exact: f64) -> Certificate {
    let certificate = run(values, labels, CertifySettings::default()).unwrap();
    let Interval { lower, upper, .. } = certificate.interval;
    println!(
        "MI {exact:.5}: {lower:.5} to {:.5}; eHI {:?}, debiased gHI {:?}",
        upper.bits, certificate.ehi, certificate.ghi_debiased
    );
    assert!(lower <= exact && exact <= upper.bits);
    certificate
}

#[test]
fn the_interval_is_five_times_narrower_than_ehis_excess() {
    for snr in [0.01, 0.1] {
        let device = Simulator::new(Unprotected, snr).adc(8);
        let ((values, labels), exact) =
            (device.simulate::<u8>(1_000_000).unwrap(), device.exact_mi().unwrap());
        let Certificate { interval, ehi, .. } = covering(&values, &labels, exact);
        assert!(5.0 * (interval.upper.bits - interval.lower) <= ehi.unwrap().bits - exact);
    }
}

#[test]
fn masked_leakage_is_found_where_the_gaussian_estimate_is_blind() {
    let device = Simulator::new(Masked, 10.0).adc(8);
    let ((values, labels), exact) =
        (device.simulate::<u8>(1_000_000).unwrap(), device.exact_mi().unwrap());
    let certificate = covering(&values, &labels, exact);
    assert!(certificate.interval.lower >= 0.9 * exact && certificate.ghi.unwrap().bits < 0.01);
    assert!(certificate.best_sample.unwrap().moments_test.unwrap().p_value < 1e-9);
}

#[test]
fn long_traces_come_close_to_the_mi() {
    let device = Simulator::new(Unprotected, 0.1).pulse(250, 0.8);
    let ((values, labels), exact) =
        (device.simulate::<f32>(100_000).unwrap(), device.exact_mi().unwrap());
    let certificate = covering(&values, &labels, exact);
    assert!(certificate.interval.lower >= 0.85 * exact);
    assert_abs_diff_eq!(certificate.ghi_debiased.unwrap().bits / exact, 1.0, epsilon = 0.15);
    assert_eq!(certificate.interval.upper.resolution, Resolution::Ceiling);
}

#[test]
fn the_check_of_long_traces_holds_a_bounded_share_of_each_class() {
    let device = Simulator::new(Unprotected, 1.0).pulse(3, 0.0);
    let (values, bytes) = device.simulate::<f32>(1_200_000).unwrap();
    let mut rows: Vec<_> =
        bytes.iter().map(|byte| byte.count_ones() as Label).zip(values.chunks(3)).collect();
    rows.sort_by_key(|&(weight, _)| weight);
    let (weights, rows): (Vec<Label>, Vec<&[f32]>) = rows.into_iter().unzip();

    let exact = device.exact_mi().unwrap();
    let check = covering(&rows.concat(), &weights, exact).best_sample.unwrap();
    assert_abs_diff_eq!(check.gpi.traces, f64::from(1 << 20), epsilon = 9.0);
    assert_abs_diff_eq!(check.gpi.bits, exact, epsilon = 4.0 * check.gpi.standard_error);
}

#[test]
fn the_best_of_many_noise_samples_is_nothing() {
    for (samples, traces, classes) in [(600, 5000, 256), (600, 2000, 2), (20_000, 300, 9)] {
        let (values, _) =
            Simulator::new(Unprotected, 1e-9).pulse(samples, 0.0).simulate::<f32>(traces).unwrap();
        let labels: Vec<Label> = (0..traces).map(|row| (row % classes) as Label).collect();
        assert_eq!(covering(&values, &labels, 0.0).witness, None);
    }
}

#[test]
fn training_counts_do_not_give_away_the_labels_of_small_classes() {
    for traces in [300, 600, 1000, 2000] {
        let (noise, labels) =
            Simulator::new(Unprotected, 1e-9).adc(8).simulate::<u8>(traces).unwrap();
        let state =
            State::accumulate(&Traces::univariate(&noise), &labels, 256, &StateSettings::default())
                .unwrap();
        for certificate in
            [covering(&noise, &labels, 0.0), certify_state(&state, None, 0.99).unwrap()]
        {
            let epi = certificate.epi.unwrap();
            assert!(
                epi.bits < 3.0 * epi.standard_error && certificate.interval.lower == 0.0,
                "{traces}: {epi:?}"
            );
        }
    }
}

#[test]
fn a_leak_is_found_among_a_hundred_thousand_samples() {
    let device = Simulator::new(Unprotected, 3.0);
    let ((signal, labels), (mut values, _)) = (
        device.adc(8).simulate::<u8>(600).unwrap(),
        Simulator::new(Unprotected, 1e-9)
            .pulse(100_000, 0.0)
            .adc(8)
            .seed(1)
            .simulate::<u8>(600)
            .unwrap(),
    );
    values
        .iter_mut()
        .skip(77_777)
        .step_by(100_000)
        .zip(signal)
        .for_each(|(value, leak)| *value = leak);
    let weights: Vec<Label> = labels.iter().map(|label| label.count_ones() as Label).collect();
    let certificate = covering(&values, &weights, device.exact_mi().unwrap());
    assert!(
        certificate.interval.lower > 0.6 && certificate.witness.unwrap().samples.contains(&77_777)
    );
}

#[test]
fn shared_noise_cancels() {
    let device = Simulator::new(Unprotected, 1.0);
    let ((signal, labels), (noise, _)) = (
        device.simulate::<f64>(100_000).unwrap(),
        Simulator::new(Unprotected, 1e-4).seed(1).simulate::<f64>(100_000).unwrap(),
    );
    let (values, exact) = (
        signal.iter().zip(&noise).flat_map(|(s, n)| [s + n, *n]).collect::<Vec<_>>(),
        device.exact_mi().unwrap(),
    );
    assert!(covering(&values, &labels, exact).interval.lower >= 0.9 * exact);
}

#[test]
fn two_shares_leak_together_and_not_apart() {
    let device = Simulator::new(SplitShares, 10.0).pulse(5, 0.0);
    let ((values, labels), exact) =
        (device.simulate::<f32>(100_000).unwrap(), device.exact_mi().unwrap());
    let among_others = covering(&values, &labels, exact).witness.unwrap();
    assert!(
        matches!(among_others.family, Family::Template { products: true, .. })
            && among_others.samples.contains(&7)
    );

    let chosen =
        |samples| run(&values, &labels, CertifySettings::default().samples(samples)).unwrap();
    let both = chosen(&[7, 2]);
    assert!(
        both.interval.lower > 0.2 * exact
            && both.interval.upper.bits > exact
            && both.witness.unwrap().samples == [2, 7]
    );
    assert_eq!(chosen(&[7]).interval.lower, 0.0);
}

#[test]
fn codes_saved_as_floats_give_the_same_interval_with_any_threads() {
    let (codes, labels) = Simulator::new(Unprotected, 1.0).adc(12).simulate::<u16>(30_000).unwrap();
    let volts: Vec<f32> = codes.iter().map(|&code| f32::from(code) * 0.0031 - 2.0).collect();
    let (exact, scaled) = (
        run(&codes, &labels, CertifySettings::default()).unwrap(),
        run(&volts, &labels, CertifySettings::default()).unwrap(),
    );
    assert_abs_diff_eq!(exact.interval.upper.bits, scaled.interval.upper.bits, epsilon = 1e-12);
    assert_abs_diff_eq!(exact.interval.lower, scaled.interval.lower, epsilon = 1e-4);
    assert!(exact.binned_interval.unwrap().upper.bits < exact.interval.upper.bits);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(7).build().unwrap();
    assert_eq!(pool.install(|| run(&volts, &labels, CertifySettings::default()).unwrap()), scaled);
}

#[test]
fn a_leak_in_the_lowest_bit_is_kept_unless_bins_are_asked_for() {
    let (noise, _) = Simulator::new(Unprotected, 1e-9).adc(7).simulate::<u8>(20_000).unwrap();
    let labels: Vec<Label> = (0..20_000).map(|row| row % 2).collect();
    let values: Vec<u8> =
        noise.iter().zip(&labels).map(|(noise, &label)| 2 * noise + label as u8).collect();
    assert!(covering(&values, &labels, 1.0).interval.lower > 0.95);
    let binned = run(&values, &labels, CertifySettings::default().bins(4)).unwrap();
    assert!(binned.interval.upper.bits < 0.02 && binned.bins == Some(4));
}

#[test]
fn a_glitch_costs_little_and_runs_are_noticed() {
    let device = Simulator::new(Unprotected, 1.0).pulse(9, 0.3);
    let (mut values, labels) = device.simulate::<f32>(20_000).unwrap();
    let clean = run(&values, &labels, CertifySettings::default()).unwrap();
    values[..9].fill(1e30);
    assert_abs_diff_eq!(
        run(&values, &labels, CertifySettings::default()).unwrap().interval.lower,
        clean.interval.lower,
        epsilon = 0.01
    );
    let halves: Vec<Label> = (0..20_000).map(|row| row / 10_000).collect();
    assert_eq!(
        (
            clean.labels_in_runs,
            run(&values, &halves, CertifySettings::default()).unwrap().labels_in_runs
        ),
        (Some(false), Some(true))
    );
}

#[test]
fn odd_but_ordinary_input_gets_an_answer() {
    for traces in [2, 3, 11, 50, 250] {
        for samples in [1, 2, 3, 70] {
            let (noisy, _) = Simulator::new(Unprotected, 1.0)
                .pulse(samples, 0.0)
                .simulate::<f64>(traces)
                .unwrap();
            let labellings: [fn(usize) -> usize; 4] =
                [|row| row, |row| row % 2 * 60_000, |row| usize::from(row == 1), |row| row % 10];
            for labels in labellings
                .map(|label| (0..traces).map(|row| label(row) as Label).collect::<Vec<_>>())
            {
                let noiseless: Vec<f64> =
                    labels.iter().flat_map(|&label| vec![f64::from(label); samples]).collect();
                let scaled =
                    |scale: f64| noisy.iter().map(|value| value * scale).collect::<Vec<_>>();
                for values in [scaled(1.0), scaled(0.0), scaled(1e55), scaled(1e-200), noiseless] {
                    let context = format!(
                        "{traces} × {samples}, labels {:?}, first value {}",
                        &labels[..2],
                        values[0]
                    );
                    let Interval { lower, upper, .. } =
                        run(&values, &labels, CertifySettings::default()).expect(&context).interval;
                    assert!(
                        0.0 <= lower
                            && lower <= upper.bits
                            && upper.bits <= (upper.classes as f64).log2() + 1e-12,
                        "{context}"
                    );
                }
                let codes: Vec<u8> = noisy.iter().map(|&value| value as u8).collect();
                let classes: Vec<Label> = labels.iter().map(|label| label % 251).collect();
                let state = State::accumulate(
                    &Traces::new(&codes, samples).unwrap(),
                    &classes,
                    251,
                    &StateSettings::default(),
                )
                .unwrap();
                assert_eq!(
                    certify_state(&state, None, 0.99).unwrap().interval.upper.resolution,
                    Resolution::Ceiling
                );
            }
        }
    }
}

#[test]
fn bad_input_is_named() {
    let refusal = |values: &[f32], labels: &[Label], settings| match certify(
        &Traces::new(values, 3).unwrap(),
        labels,
        &settings,
    ) {
        Err(JobError::Input(error)) => error,
        other => panic!("{other:?}"),
    };
    let (plain, values) = (CertifySettings::default(), [0.0, 1.0, 2.0, 3.0, 4.0, f32::NAN]);
    assert_eq!(
        refusal(&values, &[0, 1], plain.samples(&[0, 2])),
        Error::NotFinite { row: 1, column: 2 }
    );
    assert_eq!(
        refusal(&values, &[0, 2], plain.classes(2)),
        Error::Label { row: 1, label: 2, classes: 2 }
    );
    assert_eq!(refusal(&values, &[4, 4], plain), Error::SingleClass { class: 4 });
    assert_eq!(refusal(&[], &[], plain), Error::NoTraces);
    assert!(matches!(refusal(&values, &[0], plain), Error::Shape { expected: 2, found: 1, .. }));
    assert!(matches!(
        refusal(&values, &[0, 1], plain.samples(&[3])),
        Error::Index { index: 3, len: 3, .. }
    ));
    assert!(matches!(refusal(&values, &[0, 1], plain.confidence(1.0)), Error::Setting { .. }));
    let monitor = Monitor::new(&|_| ControlFlow::Break(()));
    assert!(matches!(run(&[0u8, 1], &[0, 1], plain.monitor(monitor)), Err(JobError::Cancelled)));
}

#[test]
fn the_curves_close_in_on_the_mi() {
    let device = Simulator::new(Unprotected, 1.0).adc(6);
    let ((values, labels), exact) =
        (device.simulate::<u8>(300_000).unwrap(), device.exact_mi().unwrap());
    let fit = |training: &Covariance<f64>| Gaussian::fit(training.moments(), 0, Variance::Pooled);
    let curve = convergence(
        &Traces::univariate(&values),
        &labels,
        &[3000, 30_000, 300_000],
        fit,
        Monitor::default(),
    )
    .unwrap();
    assert!(curve.is_sorted_by(|a, b| a.ehi > b.ehi
        && a.epi.unwrap().bits < b.epi.unwrap().bits
        && a.gpi.bits < b.gpi.bits
        && a.ghi > b.ghi));
    let (last, whole) = (curve[2], covering(&values, &labels, exact));
    assert_abs_diff_eq!(last.ehi.unwrap().bits, whole.ehi.unwrap().bits, epsilon = 1e-9);
    assert_abs_diff_eq!(last.ghi.unwrap().bits, whole.ghi.unwrap().bits, epsilon = 1e-9);
    assert_abs_diff_eq!(last.gpi.bits, exact, epsilon = 0.01);
}
