//! The cost of each kernel, estimator, model and resampler. `cargo bench -- NAME` picks some.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use leak_balance::{Augmentation, Balancer, Method, class_weights, nearest_neighbours};
use leak_metrics::*;
use leak_models::*;
use leak_sim::{Scenario, Simulator};

const CLASSES: usize = 256;
const TRACES: usize = 100_000;

fn device(samples: usize) -> Simulator {
    Simulator::new(Scenario::Unprotected, 0.1).pulse(samples, 0.7).adc(8)
}

fn simulate(samples: usize) -> (Vec<u8>, Vec<Label>) {
    device(samples).simulate(TRACES).unwrap()
}

fn filled<A: Record<u8>>(
    empty: leak_models::Result<A>,
    traces: Traces<'_, u8>,
    labels: &[Label],
) -> A {
    let mut accumulator = empty.unwrap();
    accumulator.record_batch(traces, labels).unwrap();
    accumulator
}

fn histograms(traces: Traces<'_, u8>, labels: &[Label]) -> Histograms {
    filled(Histograms::new(CLASSES, traces.samples(), 256, Codes::new(0)), traces, labels)
}

/// Throughput is in samples.
fn kernels(criterion: &mut Criterion) {
    for samples in [1, 100] {
        let (values, labels) = simulate(samples);
        let mut group = criterion.benchmark_group(format!("kernel/{samples}-samples"));
        group.throughput(Throughput::Elements(values.len() as u64)).sample_size(20);
        let traces = Traces::new(&values, samples).unwrap();
        group.bench_function("histograms", |b| b.iter(|| histograms(traces, &labels)));
        group.bench_function("moments", |b| {
            b.iter(|| filled(Moments::new(CLASSES, samples), traces, &labels))
        });
        group.bench_function("higher-moments", |b| {
            b.iter(|| filled(HigherMoments::new(CLASSES, samples), traces, &labels))
        });
        group.bench_function("covariance", |b| {
            b.iter(|| filled(Covariance::new(CLASSES, samples), traces, &labels))
        });
        for (name, metric) in
            [("scan-snr", Metric::Snr), ("scan-ehi", Metric::Ehi), ("scan-mi", Metric::Mi)]
        {
            group.bench_function(name, |b| {
                b.iter(|| scan(&traces, &labels, metric, Monitor::default()).unwrap())
            });
        }
        group.bench_function("certify", |b| {
            b.iter(|| certify(&traces, &labels, &CertifySettings::default()).unwrap())
        });
        let targets = [&labels[..]; 16];
        group.bench_function("scan-16-targets", |b| {
            b.iter(|| scan_targets(&traces, &targets, Metric::Snr, Monitor::default()).unwrap())
        });
        let halves: Vec<Label> = labels.iter().map(|label| label % 2).collect();
        for (name, metric, labels) in [
            ("scan-nicv", Metric::Nicv, &labels),
            ("scan-correlation", Metric::Correlation, &labels),
            ("scan-t", Metric::T, &halves),
            ("scan-t2", Metric::T2, &halves),
        ] {
            group.bench_function(name, |b| {
                b.iter(|| scan(&traces, labels, metric, Monitor::default()).unwrap())
            });
        }
        group.bench_function("profile", |b| {
            b.iter(|| profile(&traces, &labels, CLASSES, None, Monitor::default()).unwrap())
        });
        group.bench_function("simulate", |b| b.iter(|| simulate(samples)));
    }
}

/// Each estimator from the traces to its value, so that their costs compare. Throughput is in traces.
fn estimators(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("estimator");
    group.throughput(Throughput::Elements(TRACES as u64)).sample_size(20);
    let (values, labels) = simulate(1);
    let (traces, labels) = (Traces::univariate(&values), &labels[..]);
    let no_counts = || Histograms::<u32>::new(CLASSES, 1, 256, Codes::new(0)).unwrap();
    group.bench_function("ehi", |b| {
        b.iter(|| histograms(traces, labels).table(0).unwrap().ehi(Prior::Observed).unwrap())
    });
    group.bench_function("mi-estimate", |b| {
        b.iter(|| histograms(traces, labels).table(0).unwrap().mi_estimate().unwrap())
    });
    group.bench_function("zero-leakage-test", |b| {
        b.iter(|| histograms(traces, labels).table(0).unwrap().zero_leakage_test(0).unwrap())
    });
    group.bench_function("upper-bound", |b| {
        b.iter(|| histograms(traces, labels).table(0).unwrap().upper_bound(0.99).unwrap())
    });
    for (name, smoothing) in [("epi", Smoothing::NONE), ("kernel-pi", Smoothing::kernel(8.0))] {
        let fit = |training: &Histograms| Ok(vec![Exhaustive::fit(training, 0, smoothing)?]);
        group.bench_function(name, |b| {
            b.iter(|| cross_validate(traces, labels, 10, no_counts(), fit).unwrap())
        });
    }
    let gaussian = |moments: &Moments<u8>| Gaussian::fit(moments, 0, Variance::Pooled);
    group.bench_function("ghi-exact", |b| {
        b.iter(|| {
            gaussian(&filled(Moments::new(CLASSES, 1), traces, labels))
                .unwrap()
                .ghi(&[1.0; CLASSES], &mut [0.0; CLASSES])
                .unwrap()
        });
    });
    group.bench_function("gpi", |b| {
        b.iter(|| {
            cross_validate(traces, labels, 10, Moments::new(CLASSES, 1).unwrap(), |m| {
                Ok(vec![gaussian(m)?])
            })
            .unwrap()
        })
    });

    let (values, labels) = simulate(50);
    let (traces, settings) = (Traces::new(&values, 50).unwrap(), TemplateSettings::default());
    let covariance = || filled(Covariance::new(CLASSES, 50), traces, &labels);
    group.bench_function("50-samples/ghi", |b| {
        b.iter(|| covariance().ghi(&mut vec![0.0; ghi_scratch_len(50)]).unwrap())
    });
    let pi = |template: Template| {
        perceived_information(&template, traces, &labels, Prior::Observed).unwrap()
    };
    group.bench_function("50-samples/template-pi", |b| {
        b.iter(|| pi(Template::fit(&covariance(), &settings).unwrap()))
    });
    group.bench_function("50-samples/lda-pi", |b| {
        b.iter(|| pi(Template::fit_lda(&covariance(), &settings, Rank::Fixed(1)).unwrap()))
    });
    let bits = settings.means(Means::Bits);
    group.bench_function("50-samples/regression-pi", |b| {
        b.iter(|| pi(Template::fit(&covariance(), &bits).unwrap()))
    });
    let lda = Template::fit_lda(&covariance(), &settings, Rank::Fixed(1)).unwrap();
    group.bench_function("50-samples/effective-pi", |b| {
        b.iter(|| effective_pi(&lda, traces, &labels, Prior::Observed).unwrap())
    });
    let (mut buffer, mut scratch) =
        (vec![0.0; PiMatrix::buffer_len(CLASSES)], vec![0.0; scratch_len(CLASSES, 50)]);
    group.bench_function("50-samples/pi-matrix", |b| {
        b.iter(|| {
            PiMatrix::new(&lda, traces, &labels, Prior::Observed, &mut buffer, &mut scratch)
                .unwrap()
                .succeeds(0)
        })
    });
    let target = KeyTarget {
        guesses: 256,
        key_of: |_| 0,
        class_of: |row: usize, guess| usize::from(labels[row]) ^ guess,
    };
    group.bench_function("50-samples/guessing-entropy", |b| {
        b.iter(|| attack(&lda, &traces, &target, &Orders::default(), Monitor::default()).unwrap())
    });
    let few = traces.columns(23..27);
    group.bench_function("4-samples/class-template-pi", |b| {
        b.iter(|| {
            let template =
                ClassTemplate::fit(&filled(ClassCovariances::new(CLASSES, 4), few, &labels), None)
                    .unwrap();
            perceived_information(&template, few, &labels, Prior::Observed).unwrap()
        });
    });
}

/// Throughput is in input rows.
fn resamplers(criterion: &mut Criterion) {
    const ROWS: usize = 10_000;
    let (values, bytes) = device(50).simulate::<f32>(ROWS).unwrap();
    let labels: Vec<Label> = bytes.iter().map(|byte| byte.count_ones() as Label).collect();
    let (traces, mut group) =
        (Traces::new(&values, 50).unwrap(), criterion.benchmark_group("resampler"));
    group.throughput(Throughput::Elements(ROWS as u64)).sample_size(20);
    for &method in Method::ALL {
        group.bench_function(method.name(), |b| {
            b.iter(|| Balancer::new(method).balance(traces, &labels).unwrap())
        });
    }
    let (mut nearest, mut weights) = (vec![0; 5 * ROWS], [0.0; 9]);
    group.bench_function("neighbours", |b| {
        b.iter(|| nearest_neighbours(traces, 5, &mut nearest).unwrap())
    });
    group.bench_function("class-weights", |b| {
        b.iter(|| class_weights(&labels, &mut weights).unwrap())
    });
    let jitter = Augmentation::default().warps(5).shift(5).noise(1.0);
    group.bench_function("augmentation", |b| b.iter(|| jitter.copies(traces, 1, 0).unwrap()));
}

/// Metrics on a classifier's output. Throughput is in traces.
fn classifiers(criterion: &mut Criterion) {
    let (values, bytes) = simulate(1);
    let labels: Vec<Label> = bytes.iter().map(|byte| byte.count_ones() as Label).collect();
    let (traces, prior) = (Traces::univariate(&values), [1.0; 9]);
    let model =
        Gaussian::fit(&filled(Moments::new(9, 1), traces, &labels), 0, Variance::Pooled).unwrap();
    let probabilities = class_probabilities(&model, traces, &prior).unwrap();
    let (outputs, mut gradient) = (Traces::new(&probabilities, 9).unwrap(), vec![0.0; 9 * TRACES]);

    let mut group = criterion.benchmark_group("classifier");
    group.throughput(Throughput::Elements(TRACES as u64)).sample_size(20);
    group.bench_function("probabilities", |b| {
        b.iter(|| class_probabilities(&model, traces, &prior).unwrap())
    });
    group.bench_function("confusion", |b| {
        b.iter(|| Confusion::new(9).unwrap().record_probabilities(&labels, outputs).unwrap())
    });
    group.bench_function("divergence", |b| {
        b.iter(|| divergence_from_prior(outputs, &prior).unwrap())
    });
    for (name, loss) in
        [("cross-entropy-ratio", RatioLoss::CROSS_ENTROPY), ("focal-ratio", RatioLoss::FOCAL)]
    {
        let outputs = Outputs::Probabilities(outputs);
        group.bench_function(name, |b| {
            b.iter(|| loss.with_gradient(outputs, &labels, &mut gradient, &mut [0.0; 27]).unwrap())
        });
    }
}

criterion_group!(benches, kernels, estimators, resamplers, classifiers);
criterion_main!(benches);
