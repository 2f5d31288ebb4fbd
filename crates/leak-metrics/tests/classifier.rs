//! The classifier metrics, against scikit-learn, closed forms and finite differences.

use approx::assert_abs_diff_eq;
use leak_metrics::{
    Accumulator, Average, Confusion, Error, Generator, Label, Outputs, Posteriors, Prior,
    RatioLoss, Rng, SeedableRng, Traces, class_probabilities, divergence_from_prior,
    perceived_information,
};

/// From scikit-learn 1.9.1 and, for the G-mean, imbalanced-learn 0.14.2.
#[test]
fn confusion_metrics_equal_scikit_learn() {
    let truth = |i: usize| ((i * i * 7 + i * 3) % 16).count_ones() as Label % 4;
    let fair = |i: usize| if i.is_multiple_of(3) { truth(i) } else { (i * i / 7 % 4) as Label };
    // Never answers 3, and answers 5, which never occurs.
    let lopsided = |i: usize| match (i % 3, i % 5) {
        (0, _) => truth(i) % 3,
        (_, 0) => 5,
        _ => 1,
    };
    #[rustfmt::skip]
    let cases: [(&dyn Fn(usize) -> Label, _); 2] = [
        (&fair, [0.506, 0.5006231156016732, 0.6008763845833998, 0.5184120392192983, 0.506, 0.478336395127145,
            0.525931739039058, 0.5959885386819485, 0.5150359216137825, 0.3463328256710583, 0.3331533477321815]),
        (&lopsided, [0.49, 0.39879518072289155, 0.6227349397590362, 0.30530587476770205, 0.49, 0.3033198380566801,
            0.4692696356275304, 0.6307692307692307, 0.0, 0.3091297905974574, 0.2660518771802577]),
    ];
    for (answer, expected) in cases {
        let (labels, answers): (Vec<_>, Vec<_>) = (0..500).map(|i| (truth(i), answer(i))).unzip();
        let (mut all, mut rest) = (Confusion::new(7).unwrap(), Confusion::new(7).unwrap());
        all.record_batch(&labels[..123], &answers[..123]).unwrap();
        let row =
            |&answer: &Label| (0..7).map(move |class| if class == answer { 0.4 } else { 0.1 });
        let probabilities: Vec<f32> = answers[123..].iter().flat_map(row).collect();
        rest.record_probabilities(&labels[123..], Traces::new(&probabilities, 7).unwrap()).unwrap();
        all.merge(&rest).unwrap();

        let mut found = vec![all.accuracy()];
        for metric in [Confusion::precision, Confusion::recall, Confusion::f1] {
            found.extend([Average::Macro, Average::Weighted].map(|average| metric(&all, average)));
        }
        found.extend([all.f1(Average::Class(1)), all.g_mean(), all.matthews(), all.kappa()]);
        assert_abs_diff_eq!(found[..], expected[..], epsilon = 1e-14);
    }
}

const LABELS: [Label; 5] = [0, 2, 2, 1, 2];
const LOSSES: [RatioLoss<'_>; 3] = [
    RatioLoss::CROSS_ENTROPY,
    RatioLoss::FOCAL,
    RatioLoss { gamma: 1.5, alpha: Some(&[3.0, 1.0, 0.5, 2.0]) },
];

/// Logits for four classes, and their probabilities.
fn outputs() -> [Vec<f64>; 2] {
    let mut rng = Generator::seed_from_u64(2);
    let logits: Vec<f64> = (0..20).map(|_| f64::from(rng.next_u32() % 4000) / 1000.0).collect();
    let softmax = |row: &[f64]| {
        row.iter().map(|x| x.exp() / row.iter().map(|x| x.exp()).sum::<f64>()).collect::<Vec<_>>()
    };
    [logits.clone(), logits.chunks(4).flat_map(softmax).collect()]
}

fn view(values: &[f64], is_logits: bool) -> Outputs<'_, f64> {
    let rows = Traces::new(values, 4).unwrap();
    if is_logits { Outputs::Logits(rows) } else { Outputs::Probabilities(rows) }
}

#[test]
fn a_ratio_is_the_loss_over_its_mean_under_all_shuffles() {
    let [logits, probabilities] = outputs();
    for loss in LOSSES {
        let summed = |order: &[usize]| -> f64 {
            let term = |(row, &other): (usize, &usize)| {
                let class = usize::from(LABELS[other]);
                let p = probabilities[4 * row + class];
                -0.25
                    * loss.alpha.map_or(1.0, |alpha| alpha[class])
                    * (1.0 - p).powf(loss.gamma)
                    * p.ln()
            };
            order.iter().enumerate().map(term).sum()
        };
        let tuples = (0..3125).map(|code| [1, 5, 25, 125, 625].map(|place| code / place % 5));
        let shuffles = tuples.filter(|order| (0..5).all(|row| order.contains(&row)));
        let expected =
            summed(&[0, 1, 2, 3, 4]) / (shuffles.map(|order| summed(&order)).sum::<f64>() / 120.0);
        for outputs in [view(&logits, true), view(&probabilities, false)] {
            assert_abs_diff_eq!(
                loss.value(outputs, &LABELS, &mut [0.0; 12]).unwrap(),
                expected,
                epsilon = 1e-10
            );
        }
    }
}

#[test]
fn gradients_match_finite_differences() {
    for (values, is_logits) in outputs().into_iter().zip([true, false]) {
        for loss in LOSSES {
            let (mut gradient, scratch) = ([0.0; 20], &mut [0.0; 12]);
            loss.with_gradient(view(&values, is_logits), &LABELS, &mut gradient, scratch).unwrap();
            assert!(gradient.iter().any(|slope| slope.abs() > 0.01));
            for (index, slope) in gradient.into_iter().enumerate() {
                let [below, above] = [-1e-5, 1e-5].map(|step| {
                    let mut moved = values.clone();
                    moved[index] += step;
                    loss.value(view(&moved, is_logits), &LABELS, scratch).unwrap()
                });
                assert_abs_diff_eq!(slope, (above - below) / 2e-5, epsilon = 2e-6);
            }
        }
    }
}

#[test]
fn probabilities_give_their_information_and_divergence() {
    // A channel that errs one time in four, seen by a classifier that was trained on 9 to 1.
    let (prior, labels) = ([9.0, 1.0], [0, 0, 0, 1, 1, 1, 1, 0]);
    let outputs = [[[27.0 / 28.0, 1.0 / 28.0]; 4], [[0.75, 0.25]; 4]];
    let outputs = Traces::new(outputs.as_flattened().as_flattened(), 2).unwrap();
    let model = Posteriors::new(&prior).unwrap();
    let pi = perceived_information(&model, outputs, &labels, Prior::Observed).unwrap();
    assert_abs_diff_eq!(pi.bits, 1.0 + 0.75 * 0.75f64.log2() - 0.5, epsilon = 1e-9);
    let balanced = class_probabilities(&model, outputs, &[1.0, 1.0]).unwrap();
    assert_abs_diff_eq!(balanced[6..10], [0.75, 0.25, 0.25, 0.75][..], epsilon = 1e-9);

    let divergence = |p: f64| 0.9 * (0.9 / p).log2() + 0.1 * (0.1 / (1.0 - p)).log2();
    let expected = (divergence(27.0 / 28.0) + divergence(0.75)) / 2.0;
    assert_abs_diff_eq!(divergence_from_prior(outputs, &prior).unwrap(), expected, epsilon = 1e-12);

    let certain = Traces::new(&[1.0, 0.0, 1.0, 0.0], 2).unwrap();
    let pi = perceived_information(&model, certain, &[0, 1], Prior::Observed).unwrap();
    assert!(pi.floored == 0.5 && pi.bits < -5.0 && pi.bits.is_finite());
}

#[test]
fn what_is_not_a_probability_is_refused_with_its_row() {
    for bad in [[0.7, 0.7], [-0.2, 1.2], [f64::NAN, 1.0]] {
        let mut values = [[0.5; 2]; 40];
        values[21] = bad;
        let (rows, labels) = (Traces::new(values.as_flattened(), 2).unwrap(), [0, 1].repeat(20));
        for refusal in [
            divergence_from_prior(rows, &[1.0; 2]).err(),
            Confusion::new(2).unwrap().record_probabilities(&labels, rows).err(),
            RatioLoss::FOCAL.value(Outputs::Probabilities(rows), &labels, &mut [0.0; 6]).err(),
            perceived_information(
                &Posteriors::new(&[1.0; 2]).unwrap(),
                rows,
                &labels,
                Prior::Observed,
            )
            .err(),
        ] {
            assert!(matches!(
                refusal,
                Some(Error::Probabilities { row: 21 } | Error::NotFinite { row: 21, .. })
            ));
        }
    }
}
