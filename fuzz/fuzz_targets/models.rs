//! Fits each model with any settings, scores it on other traces, and attacks with it.

#![no_main]

use arbitrary::Unstructured;
use leak_fuzz::campaign::{Campaign, Outcome, number, size};
use leak_models::metrics::{Heap, KeyTarget, Orders, Record, attack, entropy};
use leak_models::*;

type AnyModel = Box<dyn Model + Sync>;

fn filled<T: Sample, A: Record<T>>(empty: Result<A>, training: &Campaign<T>) -> Result<A> {
    let mut sums = empty?;
    sums.record_batch(training.traces(), &training.labels).map(|()| sums)
}

fn fit<T: Sample>(
    input: &mut Unstructured<'_>,
    training: &Campaign<T>,
    classes: usize,
) -> Result<AnyModel, Box<dyn std::error::Error>> {
    let (samples, traces) = (training.samples, training.traces());
    let chosen = (0..input.int_in_range(0..=4)?)
        .map(|_| size(input, samples))
        .collect::<Result<Vec<_>, _>>()?;
    let chosen = input.ratio(1, 3)?.then_some(&chosen[..]);
    let weight = input.ratio(1, 3)?.then_some(number(input)? / 16.0);
    Ok(match input.int_in_range(0..=5)? {
        0 => {
            let variance = *input.choose(&[Variance::Pooled, Variance::PerClass])?;
            let model = Gaussian::fit(
                &filled(Moments::new(classes, samples), training)?,
                size(input, samples)?,
                variance,
            )?;
            let _ = model.ghi(&vec![1.0; classes], &mut vec![0.0; classes]);
            Box::new(model)
        }
        1 => {
            let empty = Histograms::<u32, Heap, _>::new(
                classes,
                samples,
                64,
                Uniform::new(-1.0, number(input)?)?,
            );
            let smoothing = Smoothing::kernel(number(input)?)
                .merge(size(input, 4)?)
                .pseudo_traces(number(input)?);
            Box::new(Exhaustive::fit(&filled(empty, training)?, 0, smoothing)?)
        }
        2 => Box::new(ClassTemplate::fit(
            &filled(ClassCovariances::new(classes, samples), training)?,
            weight,
        )?),
        3 => {
            let basis = (0..classes * input.int_in_range(0..=2)?)
                .map(|_| number(input))
                .collect::<Result<Vec<_>, _>>()?;
            let mut settings = TemplateSettings::default().means(*input.choose(&[
                Means::PerClass,
                Means::Bits,
                Means::Basis(&basis),
            ])?);
            (settings.samples, settings.shrinkage) = (chosen, weight);
            let (sums, rank) =
                (filled(Covariance::new(classes, samples), training)?, size(input, 12)?);
            Box::new(match input.int_in_range(0..=2)? {
                0 => Template::fit(&sums, &settings),
                1 => Template::fit_lda(&sums, &settings, Rank::Fixed(rank)),
                _ => Template::fit_lda(&sums, &settings, Rank::Significant(rank)),
            }?)
        }
        4 => Box::new(profile(&traces, &training.labels, classes, chosen, Monitor::default())?),
        _ => {
            let mut settings = CertifySettings::default();
            (settings.samples, settings.bins) =
                (chosen, input.ratio(1, 4)?.then_some(size(input, 20)?));
            let found = certify(&traces, &training.labels, &settings);
            // Traces that can be summed can be certified.
            let summable = filled(Moments::new(256, samples), training)
                .and_then(|sums| sums.snr(Prior::Observed, &mut vec![0.0; samples]));
            assert!(
                found.is_ok() || summable.is_err() || chosen.is_some() || settings.bins.is_some(),
                "{found:?}"
            );
            let Interval { lower, upper, .. } =
                found.as_ref().map_err(ToString::to_string)?.interval;
            assert!(0.0 <= lower && lower <= upper.bits && upper.bits.is_finite());
            diagnose(&traces, &training.labels, &settings, &found?)?;
            return Err("there is no model to score".into());
        }
    })
}

fn run<T: Sample>(input: &mut Unstructured<'_>) -> Outcome {
    let (classes, samples) = (input.int_in_range(1..=17)?, input.int_in_range(1..=9)?);
    let training = Campaign::<T>::new(input, classes, samples)?;
    let model = fit(input, &training, classes)?;
    let test = Campaign::<T>::new(input, classes, model.samples())?;
    let pi = perceived_information(&model, test.traces(), &test.labels, Prior::Observed)?;
    let mut shares = vec![0.0; classes];
    Prior::Observed.probabilities(&test.labels, &mut shares)?;
    assert!(pi.bits <= entropy(&shares)? + 1e-6 && pi.lower_bound(0.99, 1)? >= 0.0, "{pi:?}");

    let class_of = |row: usize, guess: usize| (usize::from(test.labels[row]) + guess) % classes;
    let target = KeyTarget { guesses: classes, key_of: |_| 0, class_of };
    let rank =
        attack(&model, &test.traces(), &target, &Orders::default().count(2), Monitor::default())?
            .rank;
    assert!((1.0..=classes as f64).contains(&rank));
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| leak_fuzz::for_any_sample!(bytes, run));
