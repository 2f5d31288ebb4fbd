//! What each method gives, and what it refuses.

use leak_balance::{
    Augmentation, Balanced, Balancer, Buffers, ClassReport, Error, Generator, Label, Method,
    Origin, Rng, Sample, SeedableRng, Smote, Spare, Traces, write_rows,
};

/// Noisy Hamming weights in each of five samples.
fn binomial(rows: usize) -> (Vec<i16>, Vec<Label>) {
    let mut rng = Generator::seed_from_u64(3);
    let labels: Vec<Label> =
        (0..rows).map(|_| (rng.next_u32() as u8).count_ones() as Label).collect();
    let values = (0..5 * rows).map(|i| 100 * labels[i / 5] as i16 + (rng.next_u32() % 300) as i16);
    (values.collect(), labels)
}

fn after<T>(balanced: &Balanced<T>) -> Vec<usize> {
    let count =
        |class| balanced.labels.iter().filter(|&&label| usize::from(label) == class).count();
    let counts: Vec<usize> = (0..balanced.classes.len()).map(count).collect();
    assert!(balanced.classes.iter().map(|class| class.after).eq(counts.iter().copied()));
    counts
}

fn between<T: Sample>(ends: [T; 2], rows: usize) -> Vec<f64> {
    let targets = [rows];
    let smote = Balancer::new(Method::Smote).targets(&targets);
    smote.balance(Traces::univariate(&ends), &[0, 0]).unwrap().values[2..]
        .iter()
        .map(|v| v.widen())
        .collect()
}

#[test]
fn smote_on_integers_has_no_bias_and_never_wraps() {
    let values = between([10u8, 21], 400_002);
    let share = |value: u8| values.iter().filter(|&&v| v == f64::from(value)).count() as f64 / 4e5;
    for value in 0..=255 {
        match value {
            10 | 21 => assert!((share(value) - 1.0 / 22.0).abs() < 0.002),
            11..=20 => assert!((share(value) - 1.0 / 11.0).abs() < 0.002),
            _ => assert_eq!(share(value), 0.0),
        }
    }
    // The standard error is 0.005.
    assert!((values.iter().sum::<f64>() / 4e5 - 15.5).abs() < 0.02);
    let wide = between([i16::MIN, i16::MAX], 40_002);
    let inner = wide.iter().filter(|value| value.abs() < 16_384.0).count();
    assert!((19_500..20_500).contains(&inner));
}

#[test]
fn rows_follow_their_origins() {
    let (values, labels) = binomial(3000);
    let traces = Traces::new(&values, 5).unwrap();
    for &method in Method::ALL {
        let balanced = Balancer::new(method).balance(traces, &labels).unwrap();
        for (origin, row) in balanced.origins.iter().zip(balanced.values.chunks(5)) {
            let [from, to] = [origin.row, origin.toward].map(|row| row as usize);
            assert_eq!([labels[from], labels[to]], [origin.label; 2]);
            for ((&value, &a), &b) in row.iter().zip(traces.row(from)).zip(traces.row(to)) {
                assert!(
                    (f32::from(a) + origin.step * f32::from(b - a) - f32::from(value)).abs()
                        < 0.501
                );
            }
        }
        let before = || balanced.classes.iter().map(|class| class.before);
        let kept = balanced.origins.iter().take(3000).take_while(|origin| !origin.is_synthetic());
        assert!(
            kept.clone().count() >= 45 && kept.is_sorted_by(|a, b| a.row < b.row),
            "{method:?}: {:?}",
            balanced.classes
        );
        match method {
            Method::Undersample => assert_eq!(after(&balanced), [before().min().unwrap(); 9]),
            Method::Oversample | Method::Smote => {
                assert_eq!(after(&balanced), [before().max().unwrap(); 9])
            }
            _ => assert!(after(&balanced)[4] < balanced.classes[4].before),
        }
    }
}

#[test]
fn smote_goes_to_each_of_the_nearest_of_its_class_and_no_further() {
    let values: Vec<u8> = (0..80).collect();
    let labels: Vec<Label> = (0..80).map(|row| row % 2).collect();
    let smote = Smote::new(Traces::univariate(&values), &labels, 4).unwrap();
    let mut origins = [Origin::default(); 4000];
    smote.draw_batch(&mut Generator::seed_from_u64(0), &mut origins);
    let inner = origins.iter().filter(|origin| (4..76).contains(&origin.row));
    let steps: std::collections::BTreeSet<_> =
        inner.map(|o| o.toward as i32 - o.row as i32).collect();
    assert!(steps.into_iter().eq([-4, -2, 2, 4]));
    assert_eq!(origins.iter().filter(|origin| origin.label == 1).count(), 2000);
}

#[test]
fn smote_enn_is_one_after_the_other() {
    let (values, labels) = binomial(1500);
    let run = |method, values: &[i16], labels: &[Label]| {
        Balancer::new(method).balance(Traces::new(values, 5).unwrap(), labels).unwrap()
    };
    let smote = run(Method::Smote, &values, &labels);
    assert_eq!(
        run(Method::SmoteEnn, &values, &labels).values,
        run(Method::Enn, &smote.values, &smote.labels).values
    );
}

#[test]
fn selection_is_uniform() {
    let labels = [0, 1, 1, 1, 1, 1, 0];
    let (mut kept, mut repeated) = ([0; 7], [0; 7]);
    for seed in 0..5000 {
        for (method, counts) in
            [(Method::Undersample, &mut kept), (Method::Oversample, &mut repeated)]
        {
            let plan = Balancer::new(method).seed(seed).select(&labels).unwrap();
            plan.origins.iter().for_each(|origin| counts[origin.row as usize] += 1);
        }
    }
    assert!(kept[1..6].iter().all(|count| (1880..2120).contains(count)) && kept[0] == 5000);
    assert!((12_300..12_700).contains(&repeated[0]) && repeated[1] == 5000);
}

#[test]
fn a_seed_gives_the_same_rows_on_any_threads_and_in_any_buffers() {
    let (values, labels) = binomial(6000);
    let traces = Traces::new(&values, 5).unwrap();
    let jitter = Augmentation::default().warps(1).shift(1).noise(3.0);
    for &method in Method::ALL {
        let balancer = Balancer::new(method).seed(9);
        let on = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| {
                (balancer.balance(traces, &labels).unwrap(), jitter.copies(traces, 3, 1).unwrap())
            })
        };
        let alone = on(1);
        assert!(alone == on(5));
        let other = balancer.seed(10).balance(traces, &labels).unwrap();
        assert_eq!(other == alone.0, method == Method::Enn);

        let classes = &mut [ClassReport::default(); 9];
        let rows = balancer.rows(&labels, classes).unwrap();
        let (origins, scratch) =
            (&mut vec![Origin::default(); rows], &mut vec![7; balancer.scratch_len(6000, rows, 9)]);
        let buffers = Buffers { classes, origins, scratch };
        let plan = balancer.plan_in(traces, &labels, buffers, &mut vec![0; 5 * rows]).unwrap();
        assert!(plan.origins == alone.0.origins && plan.classes == alone.0.classes);
    }
}

#[test]
fn small_and_absent_classes_are_reported() {
    let labels = [0, 2, 2, 2, 3, 3, 3, 3, 3, 3, 3, 3];
    let values: Vec<f64> =
        [7.5, 50.0, 51.0, 52.0].into_iter().chain((4..12).map(f64::from)).collect();
    let run =
        |balancer: Balancer<'_>| balancer.balance(Traces::univariate(&values), &labels).unwrap();

    let smote = run(Balancer::new(Method::Smote));
    assert_eq!(after(&smote), [8, 0, 8, 8]);
    assert!(smote.classes.iter().map(|class| class.neighbours).eq([Some(0), None, Some(2), None]));
    assert_eq!(smote.values[12..19], [7.5; 7]);
    assert_eq!(
        after(&run(Balancer::new(Method::Smote).targets(&[2, 5, 1, 9, 4]))),
        [2, 0, 3, 9, 0]
    );
    assert_eq!(
        after(&run(Balancer::new(Method::Undersample).targets(&[2, 5, 1, 4]))),
        [1, 0, 1, 4]
    );

    let enn = run(Balancer::new(Method::Enn));
    assert!(
        after(&enn) == [1, 0, 3, 8]
            && enn.classes.iter().map(|c| c.rescued).eq([true, false, false, false])
    );
    assert_eq!(after(&run(Balancer::new(Method::Enn).spare(Spare::Nothing))), [0, 0, 3, 8]);
    assert_eq!(after(&run(Balancer::new(Method::Enn).spare(Spare::Smallest))), [1, 0, 3, 8]);
    for &method in Method::ALL {
        assert_eq!(
            Balancer::new(method).balance(Traces::univariate(&[1u8]), &[0]).unwrap().values,
            [1]
        );
    }
}

#[test]
fn bad_input_is_named() {
    let refusal = |balancer: Balancer<'_>, values: &[f32], labels: &[Label]| {
        balancer.balance(Traces::univariate(values), labels).unwrap_err()
    };
    for &method in Method::ALL {
        let balancer = Balancer::new(method);
        assert_eq!(
            refusal(balancer, &[0.0, f32::NAN], &[0, 1]),
            Error::NotFinite { row: 1, column: 0 }
        );
        assert_eq!(refusal(balancer, &[], &[]), Error::NoTraces);
        assert!(matches!(
            refusal(balancer, &[0.0], &[0, 1]),
            Error::Shape { expected: 1, found: 2, .. }
        ));
        assert!(matches!(refusal(balancer.enn_neighbours(0), &[0.0], &[0]), Error::Setting { .. }));
    }
    let smote = Balancer::new(Method::Smote);
    assert!(matches!(
        refusal(smote.targets(&[usize::MAX; 2]), &[0.0, 1.0], &[0, 1]),
        Error::Limit { .. }
    ));
    assert!(matches!(
        refusal(smote.targets(&[5]), &[0.0, 1.0], &[0, 1]),
        Error::Label { row: 1, .. }
    ));
    assert!(smote.select(&[0, 1]).is_err());
    assert!(write_rows(Traces::univariate(&[0u8]), &[Origin::copy(1, 0)], &mut [0]).is_err());
}

#[test]
fn augmentation_shifts_warps_and_adds_noise() {
    let ramp: Vec<i16> = (0..40).map(|sample| 2 * sample).collect();
    let copies =
        |augmentation: Augmentation| augmentation.copies(Traces::single(&ramp), 2000, 5).unwrap();
    let none = Augmentation::default();
    assert_eq!(copies(none), ramp.repeat(2000));

    let mut shifts = std::collections::BTreeSet::new();
    for row in copies(none.shift(3)).chunks(40) {
        let shift = row[20] - 40;
        assert!(row.iter().zip(&ramp).all(|(&value, x)| value == (x + shift).clamp(0, 78)));
        shifts.insert(shift / 2);
    }
    assert!(shifts.into_iter().eq(-3..=3));

    // Inserted samples are odd, and each survives the removals with a chance of 40/44.
    let warped = copies(none.warps(4));
    assert!(warped.chunks(40).all(|row| row.is_sorted_by(|a, b| a < b)));
    let inserted = warped.iter().filter(|&&value| value % 2 == 1).count() as f64 / 2000.0;
    assert!((inserted - 4.0 * 40.0 / 44.0).abs() < 0.05);

    let noisy = copies(none.noise(10.0));
    let squares = noisy.iter().zip(ramp.iter().cycle()).map(|(a, b)| f64::from(a - b).powi(2));
    assert!((squares.sum::<f64>() / 8e4 - 100.0).abs() < 2.0);
    let top = none.noise(5.0).copies(Traces::single(&[255u8, 0]), 500, 0).unwrap();
    assert!(top.chunks(2).all(|row| row[0] > 220 && row[1] < 35));
    assert!(none.shift(40).copies(Traces::single(&ramp), 1, 0).is_err());
}
