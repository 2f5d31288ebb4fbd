//! Each workload as a user would write it, and an answer to compare with the peer's.

use leak_balance::{Augmentation, Balancer, Method, Rule, Spare};
use leak_metrics::{
    Codes, Evidence, HigherMoments, Histograms, Metric, Moments, Monitor, Orders, Posteriors, scan,
    scan_targets,
};
use leak_models::{
    CertifySettings, Covariance, Label, Model, Prior, Rank, Sample, Template, TemplateSettings,
    Traces, certify, cross_validate, perceived_information,
};
use leak_sim::{Scenario, Simulator};

use crate::{Outcome, timed};

pub fn run<T: Sample>(
    name: &str,
    classes: usize,
    traces: Traces<'_, T>,
    labels: &[Label],
) -> Outcome<Vec<f64>> {
    let samples = traces.samples();
    let scanned = |metric| {
        let targets: Vec<&[Label]> = labels.chunks(traces.len()).collect();
        Ok(timed(|| Ok(scan_targets(&traces, &targets, metric, Monitor::default())?))?.concat())
    };
    match name {
        "snr" => scanned(Metric::Snr),
        "mi" => timed(|| Ok(scan(&traces, labels, Metric::Mi, Monitor::default())?)),
        "snr-singly" => timed(|| {
            let (mut moments, mut values) = (Moments::new(classes, samples)?, vec![0.0; samples]);
            traces
                .iter()
                .zip(labels)
                .try_for_each(|(trace, &label)| moments.record(trace, label))?;
            Ok(moments.snr(Prior::Observed, &mut values).map(|()| values)?)
        }),
        "t" => timed(|| {
            let (mut moments, mut values) =
                (HigherMoments::new(2, samples)?, vec![0.0; 2 * samples]);
            moments.record_batch(traces, labels)?;
            (1..)
                .zip(values.chunks_mut(samples))
                .try_for_each(|(order, out)| moments.t_test(order, out))?;
            Ok(values)
        }),
        "histograms" | "histograms-singly" => {
            histograms(classes, traces, labels, name == "histograms")
        }
        "lda" | "lda-singly" | "gpi" | "folds" => templates(name, classes, traces, labels),
        "certify" => timed(|| {
            Ok(vec![certify(&traces, labels, &CertifySettings::default())?.interval.lower])
        }),
        "ranks" => guessing_entropy(traces, labels),
        "simulation" => simulation(traces.len()),
        "augment" => {
            let jitter = Augmentation::default().warps(samples / 10).shift(samples / 10).noise(1.0);
            Ok(first_moments(&timed(|| Ok(jitter.copies(traces, 1, 0)?))?))
        }
        _ => balance(name, traces, labels),
    }
}

fn histograms<T: Sample>(
    classes: usize,
    traces: Traces<'_, T>,
    labels: &[Label],
    in_a_batch: bool,
) -> Outcome<Vec<f64>> {
    let first = if T::LIMITS.is_some_and(|[least, _]| least.code() == 0) { 0 } else { -128 };
    let histograms = timed(|| {
        let mut histograms: Histograms =
            Histograms::new(classes, traces.samples(), 256, Codes::new(first))?;
        if in_a_batch {
            histograms.record_batch(traces, labels)?;
        } else {
            traces
                .iter()
                .zip(labels)
                .try_for_each(|(trace, &label)| histograms.record(trace, label))?;
        }
        Ok(histograms)
    })?;
    let tables = (0..traces.samples())
        .map(|sample| histograms.table(sample))
        .collect::<Result<Vec<_>, _>>()?;
    Ok(tables
        .iter()
        .flat_map(|table| table.rows().flatten().map(|&count| f64::from(count)))
        .collect())
}

fn templates<T: Sample>(
    name: &str,
    classes: usize,
    traces: Traces<'_, T>,
    labels: &[Label],
) -> Outcome<Vec<f64>> {
    let solve = |sums: &Covariance<T>| {
        Template::fit_lda(sums, &TemplateSettings::default(), Rank::Fixed(8))
    };
    let empty = || Covariance::new(classes, traces.samples());
    let fit = || {
        let mut sums = empty()?;
        if name == "lda-singly" {
            traces.iter().zip(labels).try_for_each(|(trace, &label)| sums.record(trace, label))?;
        } else {
            sums.record_batch(traces, labels)?;
        }
        Ok(solve(&sums)?)
    };
    match name {
        "gpi" => {
            let template = fit()?;
            timed(|| {
                Ok(vec![perceived_information(&template, traces, labels, Prior::Uniform)?.bits])
            })
        }
        "folds" => timed(|| {
            Ok(vec![
                cross_validate(traces, labels, 10, empty()?, |sums| Ok(vec![solve(sums)?]))?.1[0]
                    .bits,
            ])
        }),
        _ => {
            let template = timed(fit)?;
            let uniform = vec![1.0; template.classes()];
            Ok(leak_metrics::class_probabilities(&template, traces.rows(0..100), &uniform)?)
        }
    }
}

fn simulation(traces: usize) -> Outcome<Vec<f64>> {
    let device = Simulator::new(Scenario::Unprotected, 1.0);
    let (values, _labels) = timed(|| Ok(device.simulate::<f32>(traces)?))?;
    Ok(first_moments(&values))
}

fn first_moments<T: Sample>(values: &[T]) -> Vec<f64> {
    let sum = |power| values.iter().map(|value| value.widen().powi(power)).sum::<f64>();
    [1, 2].map(|power| sum(power) / values.len() as f64).to_vec()
}

/// With imbalanced-learn's rules.
fn balance<T: Sample>(name: &str, traces: Traces<'_, T>, labels: &[Label]) -> Outcome<Vec<f64>> {
    let enn = Balancer::new(Method::Enn).spare(Spare::Smallest);
    let balancer = match name {
        "undersample" => Balancer::new(Method::Undersample),
        "oversample" => Balancer::new(Method::Oversample),
        "smote" => Balancer::new(Method::Smote),
        "smote-enn" => Balancer::new(Method::SmoteEnn).rule(Rule::All).spare(Spare::Nothing),
        "enn-all" => enn.rule(Rule::All),
        "enn-mode" => enn.rule(Rule::Mode),
        _ => return Err(format!("there is no workload {name}").into()),
    };
    let balanced = timed(|| Ok(balancer.balance(traces, labels)?))?;
    let (rows, mut kept) = (balanced.labels.len() as f64, vec![0.0; labels.len()]);
    balanced.origins.iter().for_each(|origin| kept[origin.row as usize] = 1.0);
    Ok(match name {
        "smote" => first_moments(&balanced.values),
        "enn-all" | "enn-mode" => kept,
        _ => balanced.classes.iter().map(|class| class.after as f64 / rows).collect(),
    })
}

/// `classes` holds each trace's class under each guess.
fn guessing_entropy<T: Sample>(outputs: Traces<'_, T>, classes: &[Label]) -> Outcome<Vec<f64>> {
    let curves = timed(|| {
        let (model, mut evidence) =
            (Posteriors::new(&vec![1.0; outputs.samples()])?, Evidence::new(256)?);
        evidence.record_batch(
            &model,
            outputs,
            |_| 0,
            |row, guess| classes[256 * row + guess].into(),
        )?;
        Ok(evidence.curves(&Orders::default())?)
    })?;
    Ok(curves.guessing_entropy.iter().map(|rank| rank / 256.0).collect())
}
