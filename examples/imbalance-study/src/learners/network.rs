//! Networks in candle, trained by Adam until the validation loss stops falling.

use anyhow::Result;
use candle_core::{Device, Tensor, Var};
use candle_nn::ops::{log_softmax, softmax};
use candle_nn::{AdamW, Optimizer};
use leak_metrics::{Label, Outputs, Traces};
use leak_sim::{Generator, Noise, SeedableRng};
use ndarray::{Array2, ArrayView2, Axis};
use rand::RngExt;

use crate::data::CLASSES;
use crate::remedy::Lesson;

const BATCH: usize = 256;
const LEARNING_RATE: f64 = 1e-3;
const MOST_STEPS: usize = 4000;
/// The validation loss is taken once an epoch, or after this many steps.
const CHECK_STEPS: usize = 50;
/// Training ends after this many steps without a new best.
const PATIENCE: usize = 400;

#[derive(Clone, Copy, PartialEq)]
pub enum Design {
    /// Softmax regression.
    Linear,
    /// Two hidden layers of 64.
    Mlp,
    /// 8 filters of 5 samples, 16 filters of 2 at stride 2, and a hidden layer of 32.
    Cnn,
}

/// The weights and the biases of each layer in turn.
fn initial(design: Design, lesson: &Lesson<'_>, rng: &mut Generator) -> Result<Vec<Var>> {
    let (inputs, prior) = (lesson.set.rows.ncols(), lesson.prior());
    let layers = match design {
        Design::Linear => vec![(inputs, CLASSES)],
        Design::Mlp => vec![(inputs, 64), (64, 64), (64, CLASSES)],
        Design::Cnn => vec![(5, 8), (2 * 8, 16), ((inputs - 4) / 2 * 16, 32), (32, CLASSES)],
    };
    let (mut noise, mut parameters) = (Noise::default(), Vec::new());
    for (index, &(from, to)) in layers.iter().enumerate() {
        // He's rule; the last layer starts at what knowing nothing calls for: the prior or, under a ratio, equal outputs.
        let is_last = index + 1 == layers.len();
        let deviation = if is_last { 0.0 } else { (2.0 / from as f64).sqrt() };
        let bias = |class: usize| {
            if is_last && lesson.loss.is_none() { prior[class].max(0.01).ln() as f32 } else { 0.0 }
        };
        let weights = (0..from * to).map(|_| (deviation * noise.draw(rng)) as f32).collect();
        parameters.push(Var::from_vec(weights, (from, to), &Device::Cpu)?);
        parameters.push(Var::from_vec((0..to).map(bias).collect(), to, &Device::Cpu)?);
    }
    Ok(parameters)
}

/// Convolutions are matrix products over windows, which candle differentiates far faster.
fn logits(design: Design, parameters: &[Tensor], rows: ArrayView2<'_, f32>) -> Result<Tensor> {
    let window = if design == Design::Cnn { 5 } else { rows.ncols() };
    let rows = rows.as_standard_layout();
    let flat = rows.as_slice().unwrap_or_default().chunks(rows.ncols());
    let values = flat.flat_map(|row| row.windows(window)).collect::<Vec<_>>().concat();
    let mut x = Tensor::from_vec(values, ((), window), &Device::Cpu)?;
    for (index, layer) in parameters.chunks(2).enumerate() {
        let input = if index == 0 { x } else { x.relu()?.reshape(((), layer[0].dim(0)?))? };
        let ones = Tensor::ones((input.dim(0)?, 1), input.dtype(), &Device::Cpu)?;
        x = (input.matmul(&layer[0])? + ones.matmul(&layer[1].unsqueeze(0)?)?)?;
    }
    Ok(x)
}

/// The loss's value, and a tensor that has its gradient.
fn loss(
    lesson: &Lesson<'_>,
    logits: &Tensor,
    labels: &[Label],
    weights: &[f64],
) -> Result<(f64, Tensor)> {
    let mut factors = vec![0f32; labels.len() * CLASSES];
    let times = |tensor: &Tensor, factors| {
        (tensor * Tensor::from_vec(factors, logits.shape(), &Device::Cpu)?)?.sum_all()
    };
    if let Some(ratio) = lesson.loss {
        let values = logits.flatten_all()?.to_vec1::<f32>()?;
        let outputs = Outputs::Logits(Traces::new(&values, CLASSES)?);
        let value = ratio.with_gradient(outputs, labels, &mut factors, &mut [0.0; 3 * CLASSES])?;
        return Ok((value, times(logits, factors)?));
    }
    let classes = || labels.iter().map(|&label| usize::from(label));
    let total: f64 = classes().map(|class| weights[class]).sum();
    for (row, class) in factors.chunks_mut(CLASSES).zip(classes()) {
        row[class] = (-weights[class] / total) as f32;
    }
    let cross_entropy = times(&log_softmax(logits, 1)?, factors)?;
    Ok((cross_entropy.to_scalar::<f32>()?.into(), cross_entropy))
}

pub fn classify(design: Design, lesson: &Lesson<'_>, attack: &Array2<f32>) -> Result<Array2<f32>> {
    let (Lesson { set, validation, .. }, mut rng) = (lesson, Generator::seed_from_u64(0));
    let variables = initial(design, lesson, &mut rng)?;
    let live: Vec<Tensor> = variables.iter().map(|variable| variable.as_tensor().clone()).collect();
    let mut adam = AdamW::new_lr(variables, LEARNING_RATE)?;
    let (len, validation_weights) = (set.labels.len(), lesson.validation_weights());
    let (mut best, mut best_step, mut kept) = (f64::INFINITY, 0, Vec::new());
    for step in 1..=MOST_STEPS {
        let rows: Vec<usize> = (0..BATCH).map(|_| rng.random_range(0..len)).collect();
        let labels: Vec<Label> = rows.iter().map(|&row| set.labels[row]).collect();
        let outputs = logits(design, &live, set.rows.select(Axis(0), &rows).view())?;
        adam.backward_step(&loss(lesson, &outputs, &labels, &lesson.weights)?.1)?;
        if step % len.div_ceil(BATCH).min(CHECK_STEPS) == 0 {
            let frozen =
                live.iter().map(|tensor| tensor.detach().copy()).collect::<Result<Vec<_>, _>>()?;
            let outputs = in_batches(design, &frozen, &validation.rows)?;
            let value = loss(lesson, &outputs, &validation.labels, &validation_weights)?.0;
            if value < best {
                (best, best_step, kept) = (value, step, frozen);
            } else if step > best_step + PATIENCE {
                break;
            }
        }
    }
    let outputs = softmax(&in_batches(design, &kept, attack)?, 1)?;
    Ok(Array2::from_shape_vec((attack.nrows(), CLASSES), outputs.flatten_all()?.to_vec1()?)?)
}

fn in_batches(design: Design, parameters: &[Tensor], rows: &Array2<f32>) -> Result<Tensor> {
    let parts = rows.axis_chunks_iter(Axis(0), BATCH).map(|part| logits(design, parameters, part));
    Ok(Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)?)
}
