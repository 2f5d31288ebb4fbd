//! The cost of each kernel and estimator. `cargo bench -- NAME` picks some.
#![allow(missing_docs, reason = "criterion's macros make public functions")]

use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use leak_metrics::{HigherMoments, Metric, Monitor, Record, ghi_scratch_len, scan};
use leak_models::{
    ClassCovariances, ClassTemplate, Codes, Covariance, Exhaustive, Gaussian, Histograms, Label,
    Moments, Prior, Rank, Settings, Smoothing, Template, TemplateSettings, Traces, Variance,
    certify, cross_validate, perceived_information,
};
use leak_sim::{Scenario, Simulator};

const CLASSES: usize = 256;
const TRACES: usize = 100_000;

fn device(samples: usize) -> Simulator {
    Simulator::new(Scenario::Unprotected, 0.1).pulse(samples, 0.7).adc(8)
}

fn simulate(samples: usize) -> (Vec<u8>, Vec<Label>) {
    let (mut values, mut plaintexts) = (vec![0; TRACES * samples], vec![0; TRACES]);
    device(samples).fill(&mut values, &mut plaintexts).unwrap();
    (values, plaintexts.iter().map(|&plaintext| device(samples).label(plaintext)).collect())
}

fn filled<A: Record<u8>>(
    empty: leak_models::Result<A>,
    traces: Traces<'_, u8>,
    labels: &[Label],
) -> A {
    let mut accumulator = empty.unwrap();
    accumulator.add_batch(traces, labels).unwrap();
    accumulator
}

fn histograms(traces: Traces<'_, u8>, labels: &[Label]) -> Histograms {
    filled(Histograms::new(CLASSES, traces.samples(), 256, Codes::from(0)), traces, labels)
}

/// Throughput is in samples.
fn kernels(criterion: &mut Criterion) {
    for samples in [1, 100] {
        let (mut values, labels) = simulate(samples);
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
            b.iter(|| certify(&traces, &labels, &Settings::default()).unwrap())
        });
        group.bench_function("simulate", |b| {
            b.iter(|| device(samples).fill(&mut values, &mut vec![0; TRACES]).unwrap())
        });
    }
}

/// Each estimator from the traces to its value, so that their costs compare. Throughput is in traces.
fn estimators(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("estimator");
    group.throughput(Throughput::Elements(TRACES as u64)).sample_size(20);
    let (values, labels) = simulate(1);
    let (traces, labels) = (Traces::univariate(&values), &labels[..]);
    let no_counts = || Histograms::<u32>::new(CLASSES, 1, 256, Codes::from(0)).unwrap();
    group.bench_function("ehi", |b| {
        b.iter(|| histograms(traces, labels).table(0).unwrap().ehi(Prior::Observed).unwrap())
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

criterion_group!(benches, kernels, estimators);
criterion_main!(benches);
