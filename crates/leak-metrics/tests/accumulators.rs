//! Batch kernels against one trace at a time and against plain formulas; merging; bad input.

use std::fmt::Debug;

use approx::{assert_abs_diff_eq, assert_relative_eq};
use leak_metrics::{
    Accumulator, Borrowed, ClassCovariances, Codes, Covariance, Error, Fixed, Generator,
    HigherMoments, Histograms, Label, Metric, Moments, Monitor, Pair, Prior, Record, Rng, Sample,
    SeedableRng, Traces, Uniform, ghi_from_correlation, ghi_scratch_len, scan, scan_targets,
};

/// Traces, samples and classes that reach every kernel, with odd sizes.
const SHAPES: [(usize, usize, usize); 7] = [
    (5, 3, 7),
    (70_001, 1, 3),
    (9_000, 2, 2),
    (777, 9, 5),
    (9_001, 53, 9),
    (300, 1100, 2),
    (600, 17, 256),
];

fn random<T: Sample>(
    traces: usize,
    samples: usize,
    classes: usize,
    (low, high): (f64, f64),
) -> (Vec<T>, Vec<Label>) {
    let mut rng = Generator::seed_from_u64(traces as u64);
    let mut unit = || (rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
    let values = (0..traces * samples).map(|_| T::nearest(low + (high - low) * unit())).collect();
    (values, (0..traces).map(|_| (unit() * classes as f64) as Label).collect())
}

fn filled<T: Sample, A: Record<T>>(
    mut accumulator: A,
    traces: Traces<'_, T>,
    labels: &[Label],
) -> A {
    accumulator.record_batch(traces, labels).unwrap();
    accumulator
}

/// One batch, one trace at a time, and two merged parts must agree exactly.
fn check_exact<T: Sample, A: Record<T> + Clone + PartialEq + Debug>(
    empty: A,
    traces: Traces<'_, T>,
    labels: &[Label],
) {
    let whole = filled(empty.clone(), traces, labels);
    let singly = traces
        .iter()
        .zip(labels)
        .fold(empty.clone(), |sums, (trace, &label)| filled(sums, Traces::single(trace), &[label]));
    let cut = labels.len() / 3;
    let mut merged = filled(empty.clone(), traces.rows(cut..labels.len()), &labels[cut..]);
    merged.merge(&filled(empty, traces.rows(0..cut), &labels[..cut])).unwrap();
    assert!(whole == singly && whole == merged, "{} × {}", traces.len(), traces.samples());
}

fn check_integers<T: Sample>(range: (f64, f64)) {
    for (traces, samples, classes) in SHAPES {
        let (values, labels) = random::<T>(traces, samples + 2, classes, range);
        let traces = Traces::new(&values, samples + 2).unwrap().columns(1..samples + 1);
        let codes = Codes::new(range.0 as i32)
            .dropping(((range.1 - range.0).log2().ceil() - 4.0).max(0.0) as u8);
        check_exact(Histograms::<u32>::new(classes, samples, 17, codes).unwrap(), traces, &labels);
        check_exact(Moments::new(classes, samples).unwrap(), traces, &labels);
        let few = traces.columns(0..61);
        check_exact(Covariance::new(classes, few.samples()).unwrap(), few, &labels);
        check_exact(ClassCovariances::new(classes, few.samples()).unwrap(), few, &labels);
        let (pair, even) = (
            Pair { first: codes, second: codes, second_bins: 17 },
            traces.columns(0..samples / 2 * 2),
        );
        if samples > 1 {
            check_exact(
                Histograms::<u32, _, _>::new(classes, samples / 2, 17 * 17, pair).unwrap(),
                even,
                &labels,
            );
        }
    }
}

#[test]
fn integer_kernels_are_exact() {
    check_integers::<u8>((0.0, 255.0));
    check_integers::<u16>((0.0, 65_535.0));
    // The edge of the 16-bit product kernel, full range, and the one value at which it would wrap.
    for range in
        [(4094.0, 4095.0), (-4096.0, 4096.0), (-32_768.0, 32_767.0), (-32_768.0, -32_768.0)]
    {
        check_integers::<i16>(range);
    }
}

#[test]
fn float_sums_keep_their_precision_on_an_offset_and_after_merging() {
    let (rows, size) = (3000, 11);
    let (values, labels) = random::<f32>(rows, size, 3, (30_000.0, 30_001.0));
    let traces = Traces::new(&values, size).unwrap();
    let part = |rows: std::ops::Range<usize>| {
        let (traces, labels) = (traces.rows(rows.clone()), &labels[rows]);
        let pooled = filled(Covariance::new(3, size).unwrap(), traces, labels);
        (
            pooled,
            filled(ClassCovariances::new(3, size).unwrap(), traces, labels),
            filled(HigherMoments::new(3, size).unwrap(), traces, labels),
        )
    };
    let ((mut pooled, mut own, mut higher), rest) = (part(0..5), part(5..rows));
    pooled.merge(&rest.0).and(own.merge(&rest.1)).and(higher.merge(&rest.2)).unwrap();

    let centred = |class: usize, sample: usize| -> Vec<f64> {
        let column: Vec<f64> = traces
            .iter()
            .zip(&labels)
            .filter(|(_, y)| usize::from(**y) == class)
            .map(|(x, _)| x[sample].into())
            .collect();
        let mean = column.iter().sum::<f64>() / column.len() as f64;
        column.iter().map(|x| x - mean).collect()
    };
    let scatter = |class, i, j| {
        centred(class, i).iter().zip(centred(class, j)).map(|(a, b)| a * b).sum::<f64>()
    };
    let (mut within, mut first) = (vec![0.0; size * size], vec![0.0; size * size]);
    pooled.within_scatter(None, &mut within, &mut vec![0.0; 2 * size]).unwrap();
    own.class_scatter(0, &mut first).unwrap();
    for (i, j) in [(0, 0), (3, 7), (10, 2)] {
        assert_relative_eq!(
            within[i * size + j],
            (0..3).map(|class| scatter(class, i, j)).sum(),
            max_relative = 1e-9
        );
        assert_relative_eq!(first[i * size + j], scatter(0, i, j), max_relative = 1e-9);
    }
    let column = centred(1, 4);
    for (power, moment) in (1..).zip(higher.central_moments(1, 4).unwrap()) {
        assert_abs_diff_eq!(
            moment,
            column.iter().map(|x| x.powi(power)).sum::<f64>() / column.len() as f64,
            epsilon = 1e-10
        );
    }
}

#[test]
fn first_order_statistics_follow_their_formulas() {
    // Class means 2 and 8, variances 1 and 4; then a constant, and a copy of the first sample.
    let (traces, labels) =
        (Traces::new(&[1i16, 5, 1, 3, 5, 3, 6, 5, 6, 10, 5, 10], 3).unwrap(), [3, 3, 9, 9]);
    let values = |metric| scan(&traces, &labels, metric, Monitor::default()).unwrap();
    let (snr, rho) = (9.0 / 2.5, (9.0f64 / 11.5).sqrt());
    for (metric, expected) in [
        (Metric::Snr, snr),
        (Metric::Nicv, rho * rho),
        (Metric::Correlation, rho),
        (Metric::T, -6.0 / 2.5f64.sqrt()),
    ] {
        assert_abs_diff_eq!(values(metric)[0], expected, epsilon = 1e-12);
        assert!(values(metric)[1].is_nan());
    }
    let covariance = filled(Covariance::new(10, 3).unwrap(), traces, &labels);
    let (scratch, ghi) = (&mut [0.0; ghi_scratch_len(3)], ghi_from_correlation(rho).bits);
    assert_abs_diff_eq!(ghi, (1.0f64 + snr).log2() / 2.0, epsilon = 1e-12);
    assert_abs_diff_eq!(covariance.ghi(scratch).unwrap().0.bits, ghi, epsilon = 1e-12);
    assert_abs_diff_eq!(
        covariance.moments().ghi_per_sample(&mut [0.0; 3]).unwrap().bits,
        2.0 * ghi,
        epsilon = 1e-12
    );
    let entropy = (std::f64::consts::TAU * std::f64::consts::E * 46.0 / 3.0).log2() / 2.0;
    assert_abs_diff_eq!(
        covariance.gaussian_entropy(scratch).unwrap().bits,
        entropy,
        epsilon = 1e-12
    );
}

#[test]
fn ghi_names_the_column_at_which_the_traces_run_out() {
    let (values, labels) = random::<f64>(6, 8, 2, (0.0, 1.0));
    let covariance =
        filled(Covariance::new(2, 8).unwrap(), Traces::new(&values, 8).unwrap(), &labels);
    assert_eq!(
        covariance.ghi(&mut [0.0; ghi_scratch_len(8)]),
        Err(Error::Singular { column: 4, class: None })
    );
}

#[test]
fn scans_do_not_depend_on_the_type_or_the_threads() {
    for (traces, span) in [(20_000, 40.0), (300, 4000.0)] {
        let (codes, labels) = random::<i16>(traces, 37, 2, (-span, span));
        let volts: Vec<f32> = codes.iter().map(|&code| f32::from(code) * 0.0137 + 1.0).collect();
        for metric in [Metric::Snr, Metric::T2, Metric::Ehi, Metric::Mi] {
            let exact =
                scan(&Traces::new(&codes, 37).unwrap(), &labels, metric, Monitor::default())
                    .unwrap();
            let of_volts = || {
                scan_targets(
                    &Traces::new(&volts, 37).unwrap(),
                    &[&labels, &labels],
                    metric,
                    Monitor::default(),
                )
                .unwrap()
            };
            assert_abs_diff_eq!(of_volts()[1][..], exact[..], epsilon = 1e-4);
            assert_eq!(
                rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap().install(of_volts),
                of_volts()
            );
        }
    }
}

#[test]
fn many_targets_give_what_each_gives_alone() {
    let (mut codes, first) = random::<u16>(9000, 45, 9, (0.0, 65_535.0));
    let second: Vec<Label> = (0..9000).map(|row| row % 200 * 3).collect();
    // A constant sample, and one without noise.
    codes
        .chunks_mut(45)
        .zip(&first)
        .for_each(|(trace, &label)| trace[..2].copy_from_slice(&[60_000, 7 * label]));
    let traces = Traces::new(&codes, 45).unwrap();
    for metric in [Metric::Snr, Metric::Nicv, Metric::Correlation] {
        let together =
            scan_targets(&traces, &[&first, &second], metric, Monitor::default()).unwrap();
        for (together, labels) in together.iter().zip([&first, &second]) {
            let alone = scan(&traces, labels, metric, Monitor::default()).unwrap();
            assert!(together[0].is_nan() && alone[0].is_nan());
            assert_relative_eq!(together[1..], alone[1..], epsilon = 1e-12, max_relative = 1e-9);
        }
    }
}

fn check_refusals<A: Record<f32> + Clone + PartialEq + Debug>(empty: A) {
    let (mut values, mut labels) = random::<f32>(500, 9, 3, (0.0, 1.0));
    let mut accumulator = filled(empty, Traces::new(&values, 9).unwrap(), &labels);
    let before = accumulator.clone();
    let mut refusal = |values: &[f32], samples, labels: &[Label]| {
        accumulator.record_batch(Traces::new(values, samples).unwrap(), labels).unwrap_err()
    };
    assert!(matches!(
        refusal(&values, 9, &labels[1..]),
        Error::Shape { expected: 500, found: 499, .. }
    ));
    assert!(matches!(
        refusal(&values, 10, &labels[..450]),
        Error::Shape { expected: 9, found: 10, .. }
    ));
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        values[9 * 400 + 7] = bad;
        assert_eq!(refusal(&values, 9, &labels), Error::NotFinite { row: 400, column: 7 });
    }
    labels[321] = 3;
    assert_eq!(refusal(&values, 9, &labels), Error::Label { row: 321, label: 3, classes: 3 });
    assert_eq!(accumulator, before);
}

#[test]
fn bad_input_is_named_and_changes_nothing() {
    check_refusals(
        Histograms::<f64, _, _>::new(3, 9, 4, Uniform::new(0.0, 0.25).unwrap()).unwrap(),
    );
    check_refusals(Histograms::<u16>::new(3, 9, 2, Codes::new(0)).unwrap());
    check_refusals(Moments::new(3, 9).unwrap());
    check_refusals(Covariance::new(3, 9).unwrap());
    assert_eq!(
        Moments::new(2, 2).unwrap().record(&[0.0, 1e200], 0),
        Err(Error::TooLarge { row: 0, column: 1 })
    );
}

#[test]
fn a_full_counter_or_a_stray_value_loses_nothing() {
    let mut histograms = Histograms::<u16, Fixed<2, 3, 4>>::fixed(Codes::new(-1));
    histograms.record_weighted(&[0i8, 1, 2], 1, u16::MAX - 1).unwrap();
    let before = histograms.clone();
    assert_eq!(histograms.record(&[0i8, 1, 3], 0), Err(Error::OutsideBins { row: 0, column: 2 }));
    assert_eq!(histograms.record(&[0i8, -2, 0], 0), Err(Error::OutsideBins { row: 0, column: 1 }));
    let batch = Traces::new(&[0i8; 9], 3).unwrap();
    assert_eq!(histograms.record_batch(batch, &[0, 1, 1]), Err(Error::Overflow { class: 1 }));
    assert_eq!(histograms.merge(&before), Err(Error::Overflow { class: 1 }));
    assert_eq!(histograms, before);
    histograms.record_batch(batch, &[0, 1, 0]).unwrap();
    assert_eq!(histograms.record(&[0i8; 3], 1), Err(Error::Overflow { class: 1 }));

    let mut moments = Moments::<u16, Fixed<2>>::fixed();
    moments.record(&[u16::MAX], 1).unwrap();
    let refusal = std::iter::repeat_with(|| moments.merge(&moments.clone())).find_map(Result::err);
    assert_eq!(
        (refusal, moments.traces(), moments.mean(1, 0)),
        (Some(Error::Overflow { class: 1 }), 1 << 31, Some(65_535.0))
    );
}

#[test]
fn all_three_storages_agree() {
    let (values, labels) = random::<u8>(200, 3, 2, (0.0, 7.0));
    let traces = Traces::new(&values, 3).unwrap();
    let ehi = |table: leak_metrics::Table<'_, u16>| table.ehi(Prior::Observed).unwrap();
    let mut cells = [9; Histograms::<u16, Borrowed<'_>>::buffer_len(2, 3, 8)];
    let borrowed =
        filled(Histograms::in_buffer(2, 3, 8, Codes::new(0), &mut cells).unwrap(), traces, &labels);
    let fixed = filled(Histograms::<u16, Fixed<2, 3, 8>>::fixed(Codes::new(0)), traces, &labels);
    assert_eq!(ehi(borrowed.table(2).unwrap()), ehi(fixed.table(2).unwrap()));

    let (mut counts, mut sums, scratch) = (
        [9; 2],
        [9; Covariance::<u8, Borrowed<'_>>::buffer_len(2, 3)],
        &mut [0.0; ghi_scratch_len(3)],
    );
    let expected = filled(Covariance::new(2, 3).unwrap(), traces, &labels).ghi(scratch);
    assert_eq!(
        filled(Covariance::in_buffer(3, &mut counts, &mut sums).unwrap(), traces, &labels)
            .ghi(scratch),
        expected
    );
    assert_eq!(
        filled(Covariance::<u8, Fixed<2, 3>>::fixed(), traces, &labels).ghi(scratch),
        expected
    );
}

#[test]
fn values_whose_squares_underflow_count_as_constant() {
    let labels = [0, 0, 0, 1, 1, 1];
    let scanned = |scale: f64, metric| {
        let values = [1.0, 2.0, 4.0, 5.0, 7.0, 11.0].map(|value| value * scale);
        scan(&Traces::univariate(&values), &labels, metric, Monitor::default()).unwrap()[0]
    };
    for metric in [Metric::Snr, Metric::Nicv, Metric::Correlation, Metric::T, Metric::T2] {
        approx::assert_relative_eq!(
            scanned(1e-60, metric),
            scanned(1.0, metric),
            max_relative = 1e-12
        );
        assert!(scanned(1e-300, metric).is_nan(), "{metric:?}");
    }
    assert!(scanned(1e-100, Metric::T2).is_nan());
}
