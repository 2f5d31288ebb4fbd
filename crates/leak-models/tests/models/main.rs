//! Each model against known values, closed forms and the exact MI.

mod templates;

use approx::assert_abs_diff_eq;
use leak_models::metrics::{
    Generator, PiMatrix, Record, Score, SeedableRng, effective_pi, sampled_information,
    scratch_len, training_information,
};
use leak_models::*;
use leak_sim::{Leakage, Noise, Scenario, Simulator};

fn weights(labels: &[Label]) -> Vec<Label> {
    labels.iter().map(|label| label.count_ones() as Label).collect()
}

fn filled<T: Sample, A: Record<T>>(empty: Result<A>, values: &[T], labels: &[Label]) -> A {
    let mut accumulator = empty.unwrap();
    accumulator
        .record_batch(Traces::new(values, values.len() / labels.len()).unwrap(), labels)
        .unwrap();
    accumulator
}

fn pi<T: Sample>(model: &(impl Model + Sync), values: &[T], labels: &[Label]) -> Perceived {
    perceived_information(
        model,
        Traces::new(values, model.samples()).unwrap(),
        labels,
        Prior::Observed,
    )
    .unwrap()
}

fn expand(counts: [[usize; 4]; 3]) -> (Vec<u8>, Vec<Label>) {
    (0..12)
        .flat_map(|cell| {
            std::iter::repeat_n(((cell % 4) as u8, (cell / 4) as Label), counts[cell / 4][cell % 4])
        })
        .unzip()
}

#[test]
fn the_worked_example() {
    let count = |(values, labels): &(Vec<u8>, Vec<Label>)| {
        filled(Histograms::<u32>::new(3, 1, 4, Codes::new(0)), values, labels)
    };
    let (training, test) = (
        expand([[8, 3, 1, 0], [2, 6, 3, 1], [0, 1, 5, 10]]),
        expand([[5, 2, 0, 1], [1, 4, 2, 1], [1, 0, 3, 4]]),
    );
    let (model, traces) = (
        Exhaustive::fit(&count(&training), 0, Smoothing::NONE).unwrap(),
        Traces::univariate(&test.0),
    );
    let scratch = &mut [0.0; scratch_len(3, 1)];

    let mut singly = Score::new(&[1.0; 3]).unwrap();
    traces
        .iter()
        .zip(&test.1)
        .for_each(|(trace, &label)| singly.record(&model, trace, label, scratch).unwrap());
    let counted =
        Score::new(&[1.0; 3]).unwrap().with_histogram(&model, &count(&test), 0, scratch).unwrap();
    for epi in [
        perceived_information(&model, traces, &test.1, Prior::Uniform),
        singly.perceived(Prior::Uniform),
        counted.perceived(Prior::Uniform),
    ] {
        assert_abs_diff_eq!(epi.unwrap().bits, 0.404049311, epsilon = 1e-9);
        assert_eq!(epi.unwrap().floored, 2.0 / 24.0);
    }
    assert_abs_diff_eq!(model.hi(&[1.0; 3], scratch).unwrap().bits, 0.620250916, epsilon = 1e-9);

    let (mut buffer, mut own) = ([0.0; PiMatrix::buffer_len(3)], [0.0; 3]);
    let matrix =
        PiMatrix::new(&model, traces, &test.1, Prior::Uniform, &mut buffer, scratch).unwrap();
    assert_abs_diff_eq!(
        matrix.row(0).unwrap(),
        &[0.487446160, -0.512553840, -1.783590952][..],
        epsilon = 1e-9
    );
    singly.class_information(Prior::Uniform, &mut own).unwrap();
    assert_abs_diff_eq!(own[2], matrix.row(2).unwrap()[2], epsilon = 1e-9);
    assert_eq!(matrix.succeeds(0), Some(true));
    let swapped: Vec<Label> = test.1.iter().map(|label| 2 - label).collect();
    assert_eq!(
        PiMatrix::new(&model, traces, &swapped, Prior::Uniform, &mut buffer, scratch)
            .unwrap()
            .succeeds(0),
        Some(false)
    );

    // Two bins in one give the table [[11, 1], [8, 4], [1, 15]].
    let merged = Exhaustive::fit(&count(&training), 0, Smoothing::NONE.merge(2)).unwrap();
    let expected = metrics::Table::new(&[11u32, 1, 8, 4, 1, 15], &mut [0; 3])
        .unwrap()
        .ehi(Prior::Uniform)
        .unwrap()
        .bits;
    assert_abs_diff_eq!(merged.hi(&[1.0; 3], scratch).unwrap().bits, expected, epsilon = 1e-12);
}

/// Theorem 6 of Bronchain et al. The test set is the true distribution to within its standard error.
#[test]
fn no_models_pi_exceeds_the_mi() {
    for (scenario, snr) in
        [(Scenario::Unprotected, 1.0), (Scenario::Unprotected, 0.01), (Scenario::Masked, 10.0)]
    {
        let device = Simulator::new(scenario, snr).adc(7);
        let (exact, (test, test_labels)) =
            (device.exact_mi().unwrap(), device.seed(1).simulate::<u8>(200_000).unwrap());
        let mut best = f64::MIN;
        for traces in [300, 10_000, 1_000_000] {
            let (values, labels) = device.simulate::<u8>(traces).unwrap();
            let histogram =
                filled(Histograms::<u32>::new(256, 1, 128, Codes::new(0)), &values, &labels);
            let (covariance, own) = (
                filled(Covariance::new(256, 1), &values, &labels),
                filled(ClassCovariances::new(256, 1), &values, &labels),
            );
            let smoothings = [
                Smoothing::NONE,
                Smoothing::NONE.merge(8),
                Smoothing::kernel(1.0),
                Smoothing::silverman(&histogram.table(0).unwrap()),
            ];
            let mut models: Vec<Box<dyn Model + Sync>> =
                vec![Box::new(ClassTemplate::fit(&own, None).unwrap())];
            models.extend(smoothings.map(|smoothing| {
                Box::new(Exhaustive::fit(&histogram, 0, smoothing).unwrap()) as _
            }));
            models.extend([Variance::Pooled, Variance::PerClass].map(|variance| {
                Box::new(Gaussian::fit(covariance.moments(), 0, variance).unwrap()) as _
            }));
            let settings = [Means::PerClass, Means::Bits]
                .map(|means| TemplateSettings::default().means(means));
            models.extend(
                settings
                    .map(|settings| Box::new(Template::fit(&covariance, &settings).unwrap()) as _),
            );
            for perceived in models.iter().map(|model| pi(model, &test, &test_labels)) {
                assert!(
                    perceived.bits <= exact + 4.0 * perceived.standard_error,
                    "{perceived:?} against {exact}"
                );
                best = best.max(perceived.bits);
            }
        }
        assert!(best > 0.9 * exact, "the best model must come close: {best} against {exact}");
    }
}

#[test]
fn absent_classes_add_no_information() {
    let (values, labels) =
        Simulator::new(Scenario::Unprotected, 1e-9).simulate::<f32>(400_000).unwrap();
    let (training, test) = values.split_at(200_000);
    let labels: Vec<Label> = labels.iter().map(|label| label % 248).collect();
    let model = Gaussian::fit(
        &filled(Moments::new(256, 1), training, &labels[..200_000]),
        0,
        Variance::Pooled,
    )
    .unwrap();
    assert_abs_diff_eq!(
        perceived_information(&model, Traces::univariate(test), &labels[200_000..], Prior::Uniform)
            .unwrap()
            .bits,
        0.0,
        epsilon = 0.002
    );
    // Even if Bayes' rule is given all 256.
    let (mut score, scratch) = (Score::new(&[1.0; 256]).unwrap(), &mut [0.0; 257]);
    test.iter()
        .zip(&labels[200_000..])
        .take(20_000)
        .for_each(|(&value, &label)| score.record(&model, &[value], label, scratch).unwrap());
    assert_abs_diff_eq!(
        score.perceived(Prior::Uniform).unwrap().bits,
        (248.0f64 / 256.0).log2(),
        epsilon = 0.003
    );
}

#[test]
fn the_exact_ghi_of_the_true_model_is_the_mi() {
    for (snr, mi) in [(10.0f64, 1.72691), (0.01, 0.00717765)] {
        // Two traces a class, placed so that the fit is exact.
        let labels: Vec<Label> = (0..512).map(|row| row / 2).collect();
        let values: Vec<f64> = (0..512u32)
            .map(|row| {
                f64::from((row / 2).count_ones()) + (f64::from(row % 2) * 2.0 - 1.0) / snr.sqrt()
            })
            .collect();
        let model =
            Gaussian::fit(&filled(Moments::new(256, 1), &values, &labels), 0, Variance::PerClass)
                .unwrap();
        approx::assert_relative_eq!(
            model.ghi(&[1.0; 256], &mut [0.0; 256]).unwrap().bits,
            mi,
            max_relative = 5e-6
        );

        let (mut rng, mut noise, bumps) =
            (Generator::seed_from_u64(0), Noise::default(), model.components().collect::<Vec<_>>());
        let draw = |class: Label, trace: &mut [f64]| {
            trace[0] =
                bumps[usize::from(class)].0 + bumps[usize::from(class)].1 * noise.draw(&mut rng)
        };
        let (sampled, error) = sampled_information(
            &model,
            &[1.0; 256],
            200,
            draw,
            Score::new(&[1.0; 256]).unwrap(),
            &mut [0.0; 258],
        )
        .unwrap();
        assert!((sampled.bits - mi).abs() < 4.0 * error && error < 0.005);
    }
}

#[test]
fn the_standard_error_is_the_spread_over_test_sets() {
    let device = Simulator::new(Scenario::Unprotected, 1.0);
    let (values, labels) = device.simulate::<f32>(5000).unwrap();
    let model =
        Gaussian::fit(&filled(Moments::new(9, 1), &values, &weights(&labels)), 0, Variance::Pooled)
            .unwrap();
    let tests = (1..=1000).map(|seed| device.seed(seed).simulate::<f32>(2000).unwrap());
    let results: Vec<Perceived> =
        tests.map(|(values, labels)| pi(&model, &values, &weights(&labels))).collect();
    let mean = |of: &dyn Fn(&Perceived) -> f64| results.iter().map(of).sum::<f64>() / 1000.0;
    let spread = (mean(&|pi| pi.bits * pi.bits) - mean(&|pi| pi.bits).powi(2)).sqrt();
    assert_abs_diff_eq!(mean(&|pi| pi.standard_error) / spread, 1.0, epsilon = 0.08);
}

#[test]
fn effective_pi_undoes_overconfidence_and_training_information_flatters() {
    let device = Simulator::new(Scenario::Unprotected, 1.0);
    let (values, labels) = device.simulate::<f32>(40_000).unwrap();
    // Fitted with a quarter of the noise variance, so the right power is a quarter.
    let (quiet, quiet_labels) =
        Simulator::new(Scenario::Unprotected, 4.0).seed(1).simulate::<f32>(400_000).unwrap();
    let model =
        Gaussian::fit(&filled(Moments::new(256, 1), &quiet, &quiet_labels), 0, Variance::Pooled)
            .unwrap();
    let (effective, power) =
        effective_pi(&model, Traces::univariate(&values), &labels, Prior::Uniform).unwrap();
    assert!(pi(&model, &values, &labels).bits < 0.0);
    assert_abs_diff_eq!(power, 0.25, epsilon = 0.01);
    assert_abs_diff_eq!(effective.bits, device.exact_mi().unwrap(), epsilon = 0.02);

    let overfitted = Gaussian::fit(
        &filled(Moments::new(256, 1), &values[..1000], &labels[..1000]),
        0,
        Variance::Pooled,
    )
    .unwrap();
    assert!(
        training_information(
            &overfitted,
            Traces::univariate(&values[..1000]),
            &labels[..1000],
            Prior::Observed
        )
        .unwrap()
        .bits
            > 0.6
    );
}

#[test]
fn single_precision_agrees_and_a_far_off_trace_gives_a_number() {
    let (mut values, labels) = Simulator::new(Scenario::Unprotected, 0.01)
        .pulse(12, 0.5)
        .simulate::<f32>(100_000)
        .unwrap();
    let double = Template::fit(
        &filled(Covariance::new(256, 12), &values, &labels),
        &TemplateSettings::default(),
    )
    .unwrap();
    let single = Template::<f32>::load(&double.to_bytes()).unwrap();
    let in_single =
        perceived_information(&single, Traces::new(&values, 12).unwrap(), &labels, Prior::Observed)
            .unwrap();
    assert_abs_diff_eq!(in_single.bits, pi(&double, &values, &labels).bits, epsilon = 1e-6);
    values[5] = 1e30;
    assert!(
        !perceived_information(
            &single,
            Traces::new(&values, 12).unwrap(),
            &labels,
            Prior::Observed
        )
        .unwrap()
        .bits
        .is_nan()
    );
}
