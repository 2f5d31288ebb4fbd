//! Our side of the comparison with the peers; `benches/peers/run` drives it.
//!
//! It takes a workload, a `.npy` of traces, one of labels, and a file to write its answer to, and
//! prints the best time of several runs. The data is in memory before the clock starts.

use std::error::Error;
use std::time::Instant;

use leak_balance::{Balancer, Method, Rule, Spare};
use leak_io::{File, NpyWriter, Source};
use leak_metrics::{
    Codes, Evidence, HigherMoments, Histograms, Metric, Monitor, Orders, Posteriors, scan,
    scan_targets,
};
use leak_models::{
    Covariance, Label, Model, Prior, Rank, Sample, Template, TemplateSettings, Traces,
    cross_validate, perceived_information,
};
use leak_sim::{Scenario, Simulator};

type Outcome<T> = Result<T, Box<dyn Error>>;

const CLASSES: usize = 256;
const RANK: Rank = Rank::Fixed(8);

/// Prints the best time, and returns the last result.
fn timed<R>(mut job: impl FnMut() -> Outcome<R>) -> Outcome<R> {
    let mut best = f64::INFINITY;
    for _ in 1..7 {
        let start = Instant::now();
        let result = job()?;
        best = best.min(start.elapsed().as_secs_f64());
        drop(result);
    }
    println!("{best}");
    job()
}

fn load<T: Sample>(path: &str) -> Outcome<(Vec<T>, usize)> {
    let array = File::open(path)?.traces()?;
    let batch = array.read(0..array.traces(), 0..array.samples())?;
    Ok((batch.traces::<T>()?.iter().flatten().copied().collect(), array.samples()))
}

fn histograms(path: &str, labels: &[Label]) -> Outcome<Vec<f64>> {
    let (values, samples) = load::<u8>(path)?;
    let histograms = timed(|| {
        let mut histograms: Histograms = Histograms::new(CLASSES, samples, 256, Codes::from(0))?;
        histograms.record_batch(Traces::new(&values, samples)?, labels)?;
        Ok(histograms)
    })?;
    let tables =
        (0..samples).map(|sample| histograms.table(sample)).collect::<Result<Vec<_>, _>>()?;
    Ok(tables
        .iter()
        .flat_map(|table| table.rows().flatten().map(|&count| f64::from(count)))
        .collect())
}

fn on_codes(workload: &str, traces: Traces<'_, i16>, labels: &[Label]) -> Outcome<Vec<f64>> {
    let (settings, samples) = (TemplateSettings::default(), traces.samples());
    let fit = || {
        let mut covariance = Covariance::new(CLASSES, samples)?;
        covariance.record_batch(traces, labels)?;
        Ok(Template::fit_lda(&covariance, &settings, RANK)?)
    };
    match workload {
        "snr" => timed(|| Ok(scan(&traces, labels, Metric::Snr, Monitor::default())?)),
        "snr-targets" => {
            let targets: Vec<&[Label]> = labels.chunks(traces.len()).collect();
            Ok(timed(|| Ok(scan_targets(&traces, &targets, Metric::Snr, Monitor::default())?))?
                .concat())
        }
        "t" => timed(|| {
            let (mut moments, mut values) =
                (HigherMoments::new(2, samples)?, vec![0.0; 2 * samples]);
            moments.record_batch(traces, labels)?;
            (1..)
                .zip(values.chunks_mut(samples))
                .try_for_each(|(order, out)| moments.t_test(order, out))?;
            Ok(values)
        }),
        "lda" => {
            let (template, mut posteriors) = (timed(fit)?, vec![0.0; 1000 * CLASSES]);
            for (trace, out) in traces.iter().zip(posteriors.chunks_mut(CLASSES)) {
                template.log_likelihoods(
                    &trace.iter().map(|&code| f64::from(code)).collect::<Vec<_>>(),
                    out,
                )?;
                let sum: f64 = out.iter().map(|value| value.exp()).sum();
                out.iter_mut().for_each(|value| *value = value.exp() / sum);
            }
            Ok(posteriors)
        }
        "gpi" => {
            let template = fit()?;
            timed(|| {
                Ok(vec![perceived_information(&template, traces, labels, Prior::Uniform)?.bits])
            })
        }
        "folds" => timed(|| {
            let fit = |training: &Covariance<i16>| {
                Ok(vec![Template::fit_lda(training, &settings, RANK)?])
            };
            Ok(vec![
                cross_validate(traces, labels, 10, Covariance::new(CLASSES, samples)?, fit)?.1[0]
                    .bits,
            ])
        }),
        _ => Err(format!("there is no workload {workload}").into()),
    }
}

fn simulation(traces: usize) -> Outcome<Vec<f64>> {
    let values = timed(|| {
        let (mut values, mut plaintexts) = (vec![0f32; traces], vec![0; traces]);
        Simulator::new(Scenario::Unprotected, 1.0).fill(&mut values, &mut plaintexts)?;
        Ok(values)
    })?;
    Ok(first_moments(&values))
}

fn first_moments<T: Sample>(values: &[T]) -> Vec<f64> {
    let sum = |power| values.iter().map(|value| value.widen().powi(power)).sum::<f64>();
    [1, 2].map(|power| sum(power) / values.len() as f64).to_vec()
}

/// With imbalanced-learn's rules.
fn balance<T: Sample>(workload: &str, path: &str, labels: &[Label]) -> Outcome<Vec<f64>> {
    let (values, samples) = load::<T>(path)?;
    let enn = Balancer::new(Method::Enn).spare(Spare::Smallest);
    let balancer = match workload {
        "smote" => Balancer::new(Method::Smote),
        "smote-enn" => Balancer::new(Method::SmoteEnn).rule(Rule::All).spare(Spare::Nothing),
        "enn-all" => enn.rule(Rule::All),
        _ => enn.rule(Rule::Mode),
    };
    let balanced = timed(|| Ok(balancer.balance(Traces::new(&values, samples)?, labels)?))?;
    let (rows, mut kept) = (balanced.labels.len() as f64, vec![0.0; labels.len()]);
    balanced.origins.iter().for_each(|origin| kept[origin.row as usize] = 1.0);
    Ok(match workload {
        "smote" => first_moments(&balanced.values),
        "smote-enn" => balanced.classes.iter().map(|class| class.after as f64 / rows).collect(),
        _ => kept,
    })
}

fn guessing_entropy(path: &str, classes: &[Label]) -> Outcome<Vec<f64>> {
    let (outputs, _) = load::<f32>(path)?;
    let curves = timed(|| {
        let (model, mut evidence) = (Posteriors::new(&[1.0; CLASSES])?, Evidence::new(256)?);
        let class_of = |row: usize, guess: usize| classes[256 * row + guess].into();
        evidence.record_batch(&model, Traces::new(&outputs, CLASSES)?, |_| 0, class_of)?;
        Ok(evidence.curves(&Orders::default())?)
    })?;
    Ok(curves.guessing_entropy.iter().map(|rank| rank / 256.0).collect())
}

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [workload, traces, labels, answer, ..] = &arguments[..] else {
        return Err("run this through benches/peers/run".into());
    };
    let (labels, _) = load::<Label>(labels)?;
    let values = match workload.as_str() {
        "histograms" => histograms(traces, &labels)?,
        "simulation" => simulation(labels.len())?,
        "ranks" => guessing_entropy(traces, &labels)?,
        "smote" | "smote-enn" | "enn-all" | "enn-mode" => {
            if File::open(traces)?.entries()[0].number == leak_io::Number::Float(4) {
                balance::<f32>(workload, traces, &labels)?
            } else {
                balance::<f64>(workload, traces, &labels)?
            }
        }
        _ => load(traces).and_then(|(values, samples)| {
            on_codes(workload, Traces::new(&values, samples)?, &labels)
        })?,
    };
    let mut writer = NpyWriter::create(answer, &[values.len() as u64])?;
    writer.write(&values)?;
    Ok(writer.finish()?)
}
