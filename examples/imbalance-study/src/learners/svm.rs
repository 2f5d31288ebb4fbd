//! linfa's SVM with a Gaussian kernel, one for each pair of classes.
//!
//! A softmax regression on their decision values gives probabilities. It is fitted to the
//! validation traces, weighted to the prior that the machines saw.

use anyhow::{Result, ensure};
use linfa::prelude::*;
use linfa_svm::Svm;
use ndarray::{Array1, Array2, Axis, concatenate};

use super::network::{self, Design};
use crate::data::{CLASSES, FEATURES, Set};
use crate::remedy::Lesson;

/// The kernel is exp(−distance² / `WIDTH`), and C is 1: scikit-learn's defaults.
const WIDTH: f32 = FEATURES as f32;

pub fn classify(lesson: &Lesson<'_>, attack: &Array2<f32>) -> Result<Array2<f32>> {
    let machines = Machines::fit(lesson)?;
    let decisions = machines.decide(&lesson.validation.rows)?;
    let (mean, spread) = (
        decisions.sum_axis(Axis(0)) / decisions.nrows() as f32,
        decisions.std_axis(Axis(0), 0.0) + 1e-6,
    );
    let scaled = |decisions: Array2<f32>| (decisions - &mean) / &spread;
    let set = Set { rows: scaled(decisions), labels: lesson.validation.labels.clone() };
    let calibration = Lesson {
        set: set.clone(),
        weights: lesson.validation_weights(),
        loss: None,
        validation: &set,
    };
    network::classify(Design::Linear, &calibration, &scaled(machines.decide(attack)?))
}

/// All the machines as one product with the kernel, which is far quicker than asking each.
struct Machines<'a> {
    rows: &'a Array2<f32>,
    /// Each row's coefficient in each machine.
    alphas: Array2<f32>,
    offsets: Array1<f32>,
}

impl<'a> Machines<'a> {
    fn fit(lesson: &'a Lesson<'_>) -> Result<Self> {
        let Lesson { set, weights, .. } = lesson;
        let (counts, class) = (set.counts(), |row: usize| usize::from(set.labels[row]));
        let pairs = (0..CLASSES).flat_map(|a| (0..a).map(move |b| [a, b]));
        let pairs: Vec<_> = pairs.filter(|pair| pair.iter().all(|&c| counts[c] > 0.0)).collect();
        let alphas = Array2::zeros((set.labels.len(), pairs.len()));
        let mut machines = Self { rows: &set.rows, alphas, offsets: Array1::zeros(pairs.len()) };
        let mut expected = Vec::new();
        for (machine, pair) in pairs.iter().enumerate() {
            let rows: Vec<usize> =
                (0..set.labels.len()).filter(|&row| pair.contains(&class(row))).collect();
            let sides: Array1<bool> = rows.iter().map(|&row| class(row) == pair[0]).collect();
            let svm = Svm::<f32, bool>::params()
                .pos_neg_weights(weights[pair[0]] as f32, weights[pair[1]] as f32)
                .gaussian_kernel(WIDTH)
                .eps(1e-3)
                .fit(&Dataset::new(set.rows.select(Axis(0), &rows), sides))?;
            rows.iter()
                .zip(&svm.alpha)
                .for_each(|(&row, &alpha)| machines.alphas[[row, machine]] = alpha);
            machines.offsets[machine] = svm.rho;
            expected.push(svm.weighted_sum(&set.rows.row(0)) - svm.rho);
        }
        let found = machines.decide(&set.rows.select(Axis(0), &[0]))?;
        let agree = found.iter().zip(expected).all(|(a, b)| (a - b).abs() < 0.01 || !b.is_finite());
        ensure!(agree, "the kernel product differs from linfa's own decisions");
        Ok(machines)
    }

    fn decide(&self, rows: &Array2<f32>) -> Result<Array2<f32>> {
        let norms = self.rows.pow2().sum_axis(Axis(1));
        let decide = |part: ndarray::ArrayView2<'_, f32>| {
            let own = part.pow2().sum_axis(Axis(1)).insert_axis(Axis(1));
            let kernel =
                ((part.dot(&self.rows.t()) * 2.0 - &norms - own) / WIDTH).mapv_into(f32::exp);
            kernel.dot(&self.alphas)
                - self.offsets.mapv(|rho| if rho.is_finite() { rho } else { 0.0 })
        };
        let parts: Vec<_> = rows.axis_chunks_iter(Axis(0), 128).map(decide).collect();
        let all = concatenate(Axis(0), &parts.iter().map(Array2::view).collect::<Vec<_>>())?;
        Ok(all.as_standard_layout().into_owned())
    }
}
