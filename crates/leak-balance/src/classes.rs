//! Counts the classes, and groups the rows by class.

use leak_core::storage::prefix;
use leak_core::{Error, Label, MAX_CLASSES, Result, check_labels};

use crate::MAX_ROWS;

/// What became of one class.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct ClassReport {
    /// Its rows in the input. A class with none stays absent.
    pub before: usize,
    /// Its rows in the output.
    pub after: usize,
    /// How many neighbours SMOTE drew from, if it added rows. A small class has fewer than were
    /// asked for; with 0, its only row was repeated.
    pub neighbours: Option<usize>,
    /// ENN would have removed all of its rows, and so removed none.
    pub rescued: bool,
}

/// Writes the weight of each class's rows at which all classes weigh the same, and the rows weigh
/// 1 on average: rows / (classes present × rows of the class). An absent class gets 0.
///
/// ```
/// let mut weights = [0.0; 3];
/// leak_balance::class_weights(&[0, 2, 2, 2, 2], &mut weights)?;
/// assert_eq!(weights, [2.5, 0.0, 0.625]);
/// # Ok::<(), leak_balance::Error>(())
/// ```
pub fn class_weights(labels: &[Label], weights: &mut [f64]) -> Result<()> {
    check(labels, weights.len())?;
    weights.fill(0.0);
    labels.iter().for_each(|&label| weights[usize::from(label)] += 1.0);
    let share = labels.len() as f64 / weights.iter().filter(|&&count| count > 0.0).count() as f64;
    weights.iter_mut().filter(|count| **count > 0.0).for_each(|count| *count = share / *count);
    Ok(())
}

fn check(labels: &[Label], classes: usize) -> Result<()> {
    Error::check_limit("classes", MAX_CLASSES, classes)?;
    Error::check_limit("rows", MAX_ROWS, labels.len())?;
    labels.first().ok_or(Error::NoTraces)?;
    check_labels(labels, labels.len(), classes)
}

/// One more than the greatest label.
#[cfg(feature = "alloc")]
pub fn span(labels: &[Label]) -> usize {
    labels.iter().max().map_or(0, |&label| usize::from(label) + 1)
}

/// Starts a report for each class, as if nothing were to change.
pub fn count(labels: &[Label], classes: &mut [ClassReport]) -> Result<()> {
    check(labels, classes.len())?;
    classes.fill(ClassReport::default());
    labels.iter().for_each(|&label| classes[usize::from(label)].before += 1);
    classes.iter_mut().for_each(|class| class.after = class.before);
    Ok(())
}

/// The rows of each class, rising: where each class starts, and then the rows.
#[derive(Clone, Copy, Debug)]
pub struct Groups<'a> {
    starts: &'a [u32],
    rows: &'a [u32],
}

impl<'a> Groups<'a> {
    pub const fn buffer_len(rows: usize, classes: usize) -> usize {
        rows.saturating_add(classes).saturating_add(1)
    }

    pub fn sort(labels: &[Label], classes: usize, buffer: &'a mut [u32]) -> Result<Self> {
        check(labels, classes)?;
        let buffer = prefix(buffer, Self::buffer_len(labels.len(), classes))?;
        let (starts, rows) = buffer.split_at_mut(classes + 1);
        starts.fill(0);
        labels.iter().for_each(|&label| starts[usize::from(label)] += 1);
        (1..=classes).for_each(|class| starts[class] += starts[class - 1]);
        for (row, &label) in labels.iter().enumerate().rev() {
            starts[usize::from(label)] -= 1;
            rows[starts[usize::from(label)] as usize] = row as u32;
        }
        Ok(Self::sorted(classes, buffer))
    }

    /// A buffer that [`sort`](Self::sort) has filled.
    pub fn sorted(classes: usize, buffer: &'a [u32]) -> Self {
        let (starts, rows) = buffer.split_at(classes + 1);
        Self { starts, rows }
    }

    /// How many rows the classes before this one have.
    pub fn start(&self, class: usize) -> usize {
        self.starts[class] as usize
    }

    pub fn of(&self, class: usize) -> &'a [u32] {
        &self.rows[self.start(class)..self.start(class + 1)]
    }
}
