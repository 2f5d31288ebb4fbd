//! The multivariate templates.

use super::*;

#[test]
fn templates_follow_the_gaussian_density() {
    let device = Simulator::new(Scenario::Bivariate, 2.0).pulse(2, 0.6);
    let (values, labels) = device.simulate::<f64>(900).unwrap();
    let (labels, trace) = (labels.iter().map(|label| label % 3).collect::<Vec<_>>(), &values[..4]);
    let (pooled, own) = (
        filled(Covariance::new(3, 4), &values, &labels),
        filled(ClassCovariances::new(3, 4), &values, &labels),
    );

    let rows = |class: Label| {
        values
            .chunks(4)
            .zip(&labels)
            .filter(move |(_, y)| **y == class)
            .map(|(x, _)| nalgebra::Vector4::from_column_slice(x))
    };
    let count = |class| rows(class).count() as f64;
    let mean = |class| rows(class).sum::<nalgebra::Vector4<f64>>() / count(class);
    let scatter = |class| {
        rows(class)
            .map(|x| (x - mean(class)) * (x - mean(class)).transpose())
            .sum::<nalgebra::Matrix4<f64>>()
    };
    let shared = (scatter(0) + scatter(1) + scatter(2)) / 897.0;
    let check = |model: &dyn Model, covariance: &dyn Fn(Label) -> nalgebra::Matrix4<f64>| {
        let density = |class| {
            let offset = nalgebra::Vector4::from_column_slice(trace) - mean(class);
            -(offset.dot(&(covariance(class).try_inverse().unwrap() * offset))
                + covariance(class).determinant().ln())
                / 2.0
        };
        let mut out = [0.0; 3];
        model.log_likelihoods(trace, &mut out).unwrap();
        assert_abs_diff_eq!(
            [out[1] - out[0], out[2] - out[0]][..],
            [density(1) - density(0), density(2) - density(0)][..],
            epsilon = 1e-8
        );
    };
    let settings = TemplateSettings::default();
    check(&Template::fit(&pooled, &settings).unwrap(), &|_| shared);
    // Three classes span two axes, and two terms fit them exactly.
    check(&Template::fit_lda(&pooled, &settings, Rank::Fixed(2)).unwrap(), &|_| shared);
    check(
        &Template::fit(
            &pooled,
            &settings.means(Means::Basis(&[0., 0., 5., 1., 1., 5., 2., 4., 5.])),
        )
        .unwrap(),
        &|_| shared,
    );
    check(&ClassTemplate::fit(&own, Some(0.0)).unwrap(), &|class| {
        scatter(class) / (count(class) - 1.0)
    });
    check(&ClassTemplate::fit(&own, Some(50.0)).unwrap(), &|class| {
        (scatter(class) + 50.0 * shared) / (count(class) + 49.0)
    });
}

#[test]
fn regression_lda_and_chosen_points_beat_the_plain_template() {
    let device = Simulator::new(Scenario::Unprotected, 0.5)
        .leakage(Leakage::WeightedBits([1., 2., 1., 3., 1., 1., 2., 1.]))
        .pulse(60, 0.5);
    let (values, labels) = device.simulate::<f32>(8000).unwrap();
    let (traces, plain) = (Traces::new(&values, 60).unwrap(), TemplateSettings::default());
    let bits = plain.means(Means::Bits);
    let (_, pi) =
        cross_validate(traces, &labels, 10, Covariance::new(256, 60).unwrap(), |training| {
            let mut points = [0; 10];
            points_of_interest(training.moments(), Criterion::Snr, &mut points, &mut [0.0; 60])?;
            assert!(points.iter().all(|point| (20..40).contains(point)));
            let chosen = plain.samples(&points);
            let lda = Template::fit_lda(training, &bits, Rank::Significant(8))?;
            Ok(vec![
                Template::fit(training, &plain)?,
                Template::fit(training, &chosen)?,
                Template::fit(training, &bits)?,
                lda,
            ])
        })
        .unwrap();
    assert!(pi.is_sorted_by(|a, b| a.bits < b.bits), "{pi:?}");
    assert_abs_diff_eq!(pi[3].bits, device.exact_mi().unwrap(), epsilon = 0.03);
    assert_eq!(
        Template::fit_lda_cross_validated(traces, &labels, 256, &plain, &[1, 2, 8])
            .unwrap()
            .0
            .rank(),
        1
    );
}

#[test]
fn centred_products_see_two_shares() {
    let device = Simulator::new(Scenario::SplitShares, 10.0);
    let ((values, labels), (test, test_labels)) =
        (device.simulate::<f32>(20_000).unwrap(), device.seed(1).simulate::<f32>(20_000).unwrap());
    let products = CentredProducts::new(&[[0, 1]], &[4.0, 4.0]).unwrap();
    let mut features = vec![0.0; labels.len()];
    values
        .chunks(2)
        .zip(features.chunks_mut(1))
        .for_each(|(trace, out)| products.apply(trace, out).unwrap());
    let fit = |covariance| Template::fit(&covariance, &TemplateSettings::default()).unwrap();
    let second_order = fit(filled(Covariance::new(9, 1), &features, &weights(&labels)))
        .on_products(&products)
        .unwrap();
    let first_order = Template::fit(
        &filled(Covariance::new(9, 2), &values, &weights(&labels)),
        &TemplateSettings::default(),
    )
    .unwrap();
    assert!(
        pi(&second_order, &test, &weights(&test_labels)).bits > 0.05
            && pi(&first_order, &test, &weights(&test_labels)).bits < 0.001
    );
}

#[test]
fn singular_traces_get_an_answer_unless_an_exact_fit_is_asked_for() {
    let (signal, labels) =
        Simulator::new(Scenario::Unprotected, 10.0).pulse(30, 0.0).simulate::<f64>(2000).unwrap();
    let labels = weights(&labels);
    let values: Vec<f64> = signal.iter().flat_map(|&value| [value, 7.0, value]).collect();
    for traces in [3, 40, 1000] {
        let (training, labels_so_far) = (&values[..traces * 90], &labels[..traces]);
        let (pooled, own) = (
            filled(Covariance::new(9, 90), training, labels_so_far),
            filled(ClassCovariances::new(9, 90), training, labels_so_far),
        );
        let default = pi(
            &Template::fit(&pooled, &TemplateSettings::default()).unwrap(),
            &values[90_000..],
            &labels[1000..],
        )
        .bits;
        assert!(default > if traces == 1000 { 1.3 } else { f64::MIN });
        assert!(
            pi(&ClassTemplate::fit(&own, None).unwrap(), &values[90_000..], &labels[1000..])
                .bits
                .is_finite()
        );
        if traces == 1000 {
            let exact = TemplateSettings::default().shrinkage(0.0).samples(&[3, 9, 11]);
            assert_eq!(
                Template::fit(&pooled, &exact),
                Err(Error::Singular { column: 11, class: None })
            );
            assert!(matches!(
                ClassTemplate::fit(&own, Some(0.0)),
                Err(Error::Singular { class: Some(0), .. })
            ));
        }
    }
}
