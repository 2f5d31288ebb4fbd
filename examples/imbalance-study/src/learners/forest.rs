//! A random forest of linfa's trees. A tree answers with the class shares of its leaf.

use std::collections::HashMap;

use anyhow::Result;
use leak_sim::{Generator, SeedableRng};
use linfa::prelude::*;
use linfa_trees::{DecisionTree, TreeNode};
use ndarray::{Array1, Array2, ArrayView1, Axis};
use rand::RngExt;
use rand::seq::index;

use crate::data::{CLASSES, FEATURES};
use crate::remedy::Lesson;

const TREES: u64 = 100;
/// A tree's splits come from a bootstrap of at most this many rows, and its leaves from all rows.
const ROWS: usize = 3000;
const FEATURES_OF_A_TREE: usize = 12;
const LEAST_LEAF: f32 = 5.0;

pub fn classify(lesson: &Lesson<'_>, attack: &Array2<f32>) -> Result<Array2<f32>> {
    let Lesson { set, weights, .. } = lesson;
    let class = |row: usize| usize::from(set.labels[row]);
    let mut outputs = Array2::zeros((attack.nrows(), CLASSES));
    for seed in 0..TREES {
        let (mut rng, len) = (Generator::seed_from_u64(seed), set.labels.len());
        let rows: Vec<usize> = (0..len.min(ROWS)).map(|_| rng.random_range(0..len)).collect();
        let features = index::sample(&mut rng, FEATURES, FEATURES_OF_A_TREE).into_vec();
        let records = set.rows.select(Axis(0), &rows).select(Axis(1), &features);
        let bootstrap =
            Dataset::new(records, rows.iter().map(|&row| class(row)).collect::<Array1<_>>())
                .with_weights(rows.iter().map(|&row| weights[class(row)] as f32).collect());
        let tree = DecisionTree::params().min_weight_leaf(LEAST_LEAF).fit(&bootstrap)?;

        let mut leaves: HashMap<_, Array1<f32>> = HashMap::new();
        for (row, values) in set.rows.rows().into_iter().enumerate() {
            let leaf = leaves.entry(leaf(tree.root_node(), values, &features));
            leaf.or_insert_with(|| Array1::zeros(CLASSES))[class(row)] +=
                weights[class(row)] as f32;
        }
        for (mut out, values) in outputs.rows_mut().into_iter().zip(attack.rows()) {
            if let Some(shares) = leaves.get(&leaf(tree.root_node(), values, &features)) {
                out.scaled_add(1.0 / shares.sum(), shares);
            }
        }
    }
    Ok(&outputs / &outputs.sum_axis(Axis(1)).insert_axis(Axis(1)))
}

fn leaf(
    mut node: &TreeNode<f32, usize>,
    values: ArrayView1<'_, f32>,
    features: &[usize],
) -> *const TreeNode<f32, usize> {
    while !node.is_leaf() {
        let (feature, threshold, _) = node.split();
        match node.children()[usize::from(values[features[feature]] >= threshold)] {
            Some(child) => node = child,
            None => break,
        }
    }
    node
}
