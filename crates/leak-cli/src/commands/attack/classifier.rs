//! An attack with the probabilities from the user's own classifier.

use anyhow::{Context, Result, bail, ensure};
use leak_io::{Array, Source, with_traces};
use leak_metrics::{Confusion, Posteriors, Sample, divergence_from_prior};

use super::Arguments;
use super::result::{Attacked, Classifier};
use crate::commands::Usage;
use crate::input::{Set, blame, check_count};
use crate::place::Place;
use crate::target::Model;

/// How many bytes have each Hamming weight.
const BINOMIAL: [f64; 9] = [1.0, 8.0, 28.0, 56.0, 70.0, 56.0, 28.0, 8.0, 1.0];

pub fn run(arguments: &Arguments, prior: &Place) -> Result<Attacked> {
    let &[byte] = arguments.target.bytes()? else {
        bail!(Usage("--probabilities are those of one byte".into()));
    };
    let set = Set::open(&arguments.probabilities, &["probabilities", "predictions"])?;
    let outputs = &set.array;
    let mut campaign = if arguments.traces.is_empty() {
        arguments.target.read(&set)?
    } else {
        let traces = Set::traces(&arguments.traces)?;
        check_count(outputs, outputs.traces(), "rows", &traces.array)?;
        arguments.target.read(&traces)?
    };
    let classes = outputs.samples();
    let mut models = [Model::Hw, Model::Id].into_iter();
    campaign.model = models
        .find(|&model| {
            model.classes() == classes && arguments.target.model.is_none_or(|given| given == model)
        })
        .with_context(|| {
            format!(
                "{outputs}: there are {classes} columns; --model hw has 9 classes, and id has 256"
            )
        })?;

    let weights = read_prior(prior, classes)?;
    let model =
        Posteriors::new(&weights).map_err(|error| Usage::error(format!("--prior: {error}")))?;
    let attack = arguments.attack_with(&model, outputs, 0, &campaign, byte)?;

    let rows = attack.curves.success_rate.len();
    let mut confusion = Confusion::new(classes)?;
    let divergence = with_traces!(&outputs.read(0..rows, 0..classes).map_err(blame(outputs))?, values => {
        confusion.record_probabilities(&campaign.labels(byte)[..rows], values)?;
        divergence_from_prior(values, &weights)?
    });
    Ok(Attacked {
        byte,
        attack,
        profile: None,
        classifier: Some(Classifier { confusion, divergence }),
    })
}

fn read_prior(place: &Place, classes: usize) -> Result<Vec<f64>> {
    let typed = place.path.to_string_lossy();
    let weights = match &*typed {
        "uniform" => vec![1.0; classes],
        "binomial" => BINOMIAL.to_vec(),
        _ if place.path.exists() => numbers(&place.array(&place.file()?, &["prior"])?, classes)?,
        _ => {
            typed.split(',').map(|weight| weight.trim().parse()).collect::<Result<_, _>>().map_err(
                |_| Usage::error("--prior is not binomial, uniform, a list of numbers or a file"),
            )?
        }
    };
    ensure!(
        weights.len() == classes,
        Usage(format!("--prior has {} weights for {classes} classes", weights.len()))
    );
    Ok(weights)
}

fn numbers(array: &Array, classes: usize) -> Result<Vec<f64>> {
    let (rows, columns) = (array.traces(), array.samples());
    ensure!(
        [rows, columns] == [1, classes] || [rows, columns] == [classes, 1],
        "{array}: there are {rows} × {columns} values, and a prior has one weight for each of {classes} classes"
    );
    let batch = array.read(0..rows, 0..columns).map_err(blame(array))?;
    Ok(with_traces!(&batch, values => values.iter().flatten().map(|value| value.widen()).collect()))
}
