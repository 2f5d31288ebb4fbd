#[cfg(feature = "alloc")]
use {
    crate::scoring::for_each_trace,
    crate::{Model, Sample, Traces},
    alloc::vec::Vec,
    leak_core::parallel,
};

use leak_core::storage::{MAX_CELLS, prefix};
use leak_core::{Error, Float, Result};

use super::{Levels, middle_rank};

/// The most guesses of a key.
pub const MAX_GUESSES: usize = 1 << 16;

/// What each attack trace says for each guess, beside the true key: four bytes for each of them.
///
/// Keys may differ from trace to trace. Guesses are then matched by their offset from each true
/// key: XOR if their number is a power of two, and otherwise the sum modulo that number.
///
/// ```
/// use leak_metrics::{Evidence, Orders, Posteriors, Traces};
///
/// // A classifier's output for three traces, whose class is plaintext XOR key.
/// let (outputs, plaintexts, key) = ([0.6, 0.4, 0.9, 0.1, 0.95, 0.05], [0, 1, 0], 1);
/// let classifier = Posteriors::new(&[0.8, 0.2])?;
///
/// let mut evidence = Evidence::new(2)?;
/// let class_of = |row: usize, guess: usize| plaintexts[row] ^ guess;
/// evidence.record_batch(&classifier, Traces::new(&outputs, 2)?, |_| key, class_of)?;
/// assert_eq!(evidence.ranks().collect::<Vec<_>>(), [1.0, 1.0, 1.0]);
/// assert!(evidence.curves(&Orders::default())?.success_rate[0] < 0.9);
/// # Ok::<(), leak_metrics::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Evidence<B> {
    pub(super) guesses: usize,
    traces: usize,
    /// A row for each trace: each offset's lead over the true key.
    leads: B,
}

impl<'a> Evidence<&'a mut [i32]> {
    /// No traces yet, in a buffer with a place for each guess of each trace to come.
    pub fn in_buffer(guesses: usize, buffer: &'a mut [i32]) -> Result<Self> {
        Self::from_parts(guesses, buffer)
    }

    /// Adds a trace, given its log-likelihood under each class, its true `key`, and the class that
    /// each guess implies.
    pub fn record<F: Float>(
        &mut self,
        log_likelihoods: &[F],
        key: usize,
        class_of: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let end = self.cells_with(1)?;
        let (levels, leads) = (Levels::new(log_likelihoods)?, prefix(self.leads, end)?);
        write_leads(|class| levels.of(class), key, class_of, &mut leads[end - self.guesses..])?;
        self.traces += 1;
        Ok(())
    }
}

#[cfg(feature = "alloc")]
impl Evidence<Vec<i32>> {
    /// No traces yet, on the heap.
    pub fn new(guesses: usize) -> Result<Self> {
        Self::from_parts(guesses, Vec::new())
    }

    /// Adds traces as `model` sees them. `key_of` takes a row of this batch, and `class_of` a row and a guess.
    pub fn record_batch<T: Sample, F: Float>(
        &mut self,
        model: &(impl Model<F> + Sync + ?Sized),
        traces: Traces<'_, T>,
        key_of: impl Fn(usize) -> usize + Sync,
        class_of: impl Fn(usize, usize) -> usize + Sync,
    ) -> Result<()> {
        const STEP: usize = 512;
        traces.check_values()?;
        let (start, end) = (self.cells_with(0)?, self.cells_with(traces.len())?);
        if start == 0 {
            // Fresh zeros cost nothing until the threads touch them.
            self.leads = leak_core::storage::zeros(0, end);
        }
        self.leads.resize(end, 0);
        let parts = self.leads[start..].chunks_mut(STEP * self.guesses);
        let parts = parallel::blocks(traces.len(), STEP).zip(parts);
        parallel::try_map(4 * (end - start), parts, |(rows, leads)| {
            let mut table = alloc::vec![0; model.classes()];
            let visited = for_each_trace(model, traces.rows(rows.clone()), |index, likelihoods| {
                let (levels, row) = (Levels::new(likelihoods)?, rows.start + index);
                for (class, level) in table.iter_mut().enumerate() {
                    *level = levels.of(class)?;
                }
                let level =
                    |class| Error::check_index("class", class, table.len()).map(|()| table[class]);
                let leads = &mut leads[index * self.guesses..][..self.guesses];
                write_leads(level, key_of(row), |guess| class_of(row, guess), leads)
            });
            visited.map_err(|error| error.relocate(|row| rows.start + row, |column| column))
        })?;
        self.traces += traces.len();
        Ok(())
    }

    /// The true key's rank after each trace, in the order in which they were recorded.
    pub fn ranks(&self) -> impl Iterator<Item = f64> {
        let mut sums = alloc::vec![0i64; self.guesses];
        (0..self.traces).map(move |trace| {
            let add = |(sum, &lead): (&mut i64, &i32)| {
                *sum += i64::from(lead);
                sum.signum()
            };
            middle_rank(sums.iter_mut().zip(self.leads(trace)).map(add).sum(), self.guesses)
        })
    }
}

impl<B: AsRef<[i32]>> Evidence<B> {
    fn from_parts(guesses: usize, leads: B) -> Result<Self> {
        Error::check_setting(guesses > 1, "a key", "have at least two guesses")?;
        Error::check_limit("guesses", MAX_GUESSES, guesses)?;
        Ok(Self { guesses, traces: 0, leads })
    }

    /// The number of traces.
    pub fn traces(&self) -> usize {
        self.traces
    }

    /// The true key's rank after all the traces, from 1. Guesses that tie all get their middle rank.
    pub fn rank(&self) -> f64 {
        const STRIP: usize = 64;
        let signs = leak_core::parallel::blocks(self.guesses, STRIP).map(|strip| {
            let mut sums = [0i64; STRIP];
            for trace in 0..self.traces {
                let leads = &self.leads(trace)[strip.clone()];
                sums.iter_mut().zip(leads).for_each(|(sum, &lead)| *sum += i64::from(lead));
            }
            sums.iter().map(|sum| sum.signum()).sum::<i64>()
        });
        middle_rank(signs.sum(), self.guesses)
    }

    #[inline(always)]
    pub(super) fn leads(&self, trace: usize) -> &[i32] {
        &self.leads.as_ref()[trace * self.guesses..][..self.guesses]
    }

    pub(super) fn cells_with(&self, more: usize) -> Result<usize> {
        let traces = self.traces.saturating_add(more);
        Error::check_limit("attack traces", MAX_CELLS / self.guesses, traces)?;
        Ok(traces * self.guesses)
    }
}

#[inline(always)]
fn write_leads(
    level: impl Fn(usize) -> Result<i32>,
    key: usize,
    class_of: impl Fn(usize) -> usize,
    leads: &mut [i32],
) -> Result<()> {
    let guesses = leads.len();
    Error::check_index("key", key, guesses)?;
    let own = level(class_of(key))?;
    for (offset, lead) in leads.iter_mut().enumerate() {
        let guess = if guesses.is_power_of_two() { key ^ offset } else { (key + offset) % guesses };
        *lead = level(class_of(guess))? - own;
    }
    Ok(())
}
