use leak_core::storage::{Borrowed, Fixed, Heap, Nested, Shape, Storage, prefix};
use leak_core::{Error, Label, Result, Sample, Traces, check_labels};

use super::check_row;
use crate::Accumulator;

/// Over which classes a precision, a recall or an F1 is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Average {
    /// One class alone.
    Class(Label),
    /// The plain mean over the classes that occur, as truth or as prediction.
    Macro,
    /// The mean in which each class weighs as its true traces.
    Weighted,
}

/// How often each class was taken for each other.
///
/// None of its metrics tells whether an attack succeeds: on Hamming weights, always answering 4
/// is right 27% of the time, and finds no key. A ratio of 0 to 0 is 0, as in scikit-learn.
///
/// ```
/// use leak_metrics::{Average, Confusion, Fixed};
///
/// let mut confusion = Confusion::<Fixed<2, 2>>::fixed();
/// confusion.record_batch(&[0, 0, 0, 1], &[0, 0, 0, 0])?;
/// assert_eq!((confusion.accuracy(), confusion.recall(Average::Macro)), (0.75, 0.5));
/// assert_eq!((confusion.matthews(), confusion.g_mean()), (0.0, 0.0));
/// # Ok::<(), leak_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Confusion<S: Storage = Heap> {
    storage: S,
    counts: S::Cells<u64>,
}

impl<const K: usize> Confusion<Fixed<K, K>> {
    /// An empty matrix in an array.
    pub const fn fixed() -> Self {
        Self { storage: Fixed, counts: Nested::filled(0) }
    }
}

impl<const K: usize> Default for Confusion<Fixed<K, K>> {
    fn default() -> Self {
        Self::fixed()
    }
}

impl<'a> Confusion<Borrowed<'a>> {
    /// An empty matrix in a buffer of `classes`² places.
    pub fn in_buffer(classes: usize, buffer: &'a mut [u64]) -> Result<Self> {
        let shape = Shape::new(classes, classes, 1)?;
        let counts = prefix(buffer, shape.cells())?;
        counts.fill(0);
        Ok(Self { storage: shape.into(), counts })
    }
}

#[cfg(feature = "alloc")]
impl Confusion<Heap> {
    /// An empty matrix on the heap.
    pub fn new(classes: usize) -> Result<Self> {
        let shape = Shape::new(classes, classes, 1)?;
        Ok(Self { storage: shape.into(), counts: alloc::vec![0; shape.cells()] })
    }
}

/// One class's right answers, true traces and predictions.
struct Tally {
    right: f64,
    truths: f64,
    predictions: f64,
}

fn ratio(part: f64, whole: f64) -> f64 {
    if whole > 0.0 { part / whole } else { 0.0 }
}

impl<S: Storage> Confusion<S> {
    /// Counts traces by their true `labels` and their `predictions`.
    pub fn record_batch(&mut self, labels: &[Label], predictions: &[Label]) -> Result<()> {
        check_labels(predictions, predictions.len(), self.classes())?;
        check_labels(labels, predictions.len(), self.classes())?;
        labels.iter().zip(predictions).for_each(|(&label, &answer)| self.add(label, answer.into()));
        Ok(())
    }

    /// Counts traces by their most probable class, the lowest of any that tie.
    pub fn record_probabilities<T: Sample>(
        &mut self,
        labels: &[Label],
        probabilities: Traces<'_, T>,
    ) -> Result<()> {
        Error::check_shape(
            "probabilities, one for each class",
            self.classes(),
            probabilities.samples(),
        )?;
        check_labels(labels, probabilities.len(), self.classes())?;
        probabilities.iter().enumerate().try_for_each(|(row, p)| check_row(p, row).map(drop))?;
        for (&label, p) in labels.iter().zip(probabilities.iter()) {
            self.add(
                label,
                (1..p.len()).fold(0, |best, class| if p[class] > p[best] { class } else { best }),
            );
        }
        Ok(())
    }

    /// A row for each true class, with a count for each prediction.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = &[u64]> {
        self.counts.as_ref().chunks_exact(self.classes())
    }

    /// The share of right answers.
    pub fn accuracy(&self) -> f64 {
        self.recall(Average::Weighted)
    }

    /// The share of a class's predictions that are right.
    pub fn precision(&self, average: Average) -> f64 {
        self.average(average, |class| ratio(class.right, class.predictions))
    }

    /// The share of a class's traces that are recognised.
    pub fn recall(&self, average: Average) -> f64 {
        self.average(average, |class| ratio(class.right, class.truths))
    }

    /// The harmonic mean of a class's precision and recall.
    pub fn f1(&self, average: Average) -> f64 {
        self.average(average, |class| ratio(2.0 * class.right, class.truths + class.predictions))
    }

    /// The geometric mean of the recalls of the classes that have traces.
    pub fn g_mean(&self) -> f64 {
        let present = self.tallies().filter(|class| class.truths > 0.0);
        let logs = present.map(|class| libm::log(class.right / class.truths));
        let (sum, count) = logs.fold((0.0, 0.0), |(sum, count), log| (sum + log, count + 1.0));
        if count > 0.0 { libm::exp(sum / count) } else { 0.0 }
    }

    /// The Matthews correlation between truth and prediction, from −1 to 1.
    pub fn matthews(&self) -> f64 {
        let (all, chance) = (self.sum(|c| c.truths), self.sum(|c| c.truths * c.predictions));
        let spreads = self.sum(|c| c.truths * (all - c.truths))
            * self.sum(|c| c.predictions * (all - c.predictions));
        ratio(all * self.sum(|c| c.right) - chance, libm::sqrt(spreads))
    }

    /// Cohen's kappa: the accuracy beyond chance, as a share of what lies beyond chance.
    pub fn kappa(&self) -> f64 {
        let (all, chance) = (self.sum(|c| c.truths), self.sum(|c| c.truths * c.predictions));
        ratio(all * self.sum(|c| c.right) - chance, all * all - chance)
    }

    fn classes(&self) -> usize {
        self.storage.shape().classes
    }

    fn add(&mut self, label: Label, prediction: usize) {
        let cell = usize::from(label) * self.classes() + prediction;
        self.counts.as_mut()[cell] += 1;
    }

    fn tallies(&self) -> impl Iterator<Item = Tally> {
        self.rows().enumerate().map(|(class, row)| Tally {
            right: row[class] as f64,
            truths: row.iter().sum::<u64>() as f64,
            predictions: self.rows().map(|row| row[class]).sum::<u64>() as f64,
        })
    }

    fn sum(&self, term: impl Fn(&Tally) -> f64) -> f64 {
        self.tallies().map(|class| term(&class)).sum()
    }

    fn average(&self, average: Average, metric: impl Fn(&Tally) -> f64) -> f64 {
        let weight: fn(&Tally) -> f64 = match average {
            Average::Class(label) => {
                return self.tallies().nth(label.into()).map_or(0.0, |class| metric(&class));
            }
            Average::Macro => |class| (class.truths + class.predictions).min(1.0),
            Average::Weighted => |class| class.truths,
        };
        ratio(self.sum(|class| weight(class) * metric(class)), self.sum(weight))
    }
}

impl<S: Storage> Accumulator for Confusion<S> {
    fn merge(&mut self, other: &Self) -> Result<()> {
        Error::check_shape("classes", self.classes(), other.classes())?;
        let cells = self.counts.as_mut().iter_mut().zip(other.counts.as_ref());
        cells.for_each(|(ours, theirs)| *ours += theirs);
        Ok(())
    }

    fn clear(&mut self) {
        self.counts.as_mut().fill(0);
    }
}
