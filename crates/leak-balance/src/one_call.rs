//! The [`Balancer`]'s calls that bring their own memory.

use alloc::vec;
use alloc::vec::Vec;

use leak_core::source::{JobError, Monitor};
use leak_core::storage::{MAX_VALUES, zeros};
use leak_core::{Error, Label, Result, Sample, Traces};

use crate::classes::span;
use crate::neighbours::Watch;
use crate::{Balancer, Buffers, ClassReport, Method, Origin, Plan, write_rows};

type OwnedPlan = Plan<Vec<Origin>, Vec<ClassReport>>;

/// Balanced traces.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Balanced<T> {
    /// The traces, one after another.
    pub values: Vec<T>,
    /// The class of each.
    pub labels: Vec<Label>,
    /// Where each came from.
    pub origins: Vec<Origin>,
    /// What became of each class.
    pub classes: Vec<ClassReport>,
}

/// Room for this many rows.
pub fn values_for<T: Sample>(rows: usize, samples: usize) -> Result<Vec<T>> {
    let len = rows.saturating_mul(samples);
    Error::check_limit("output values", MAX_VALUES, len).map(|()| zeros(T::default(), len))
}

impl Balancer<'_> {
    /// Balances the traces. There is a class for each target or, by default, up to the greatest label.
    pub fn balance<T: Sample>(
        &self,
        traces: Traces<'_, T>,
        labels: &[Label],
    ) -> Result<Balanced<T>> {
        let Plan { origins, classes } = self.plan_owned(traces, labels, &|_, _| Ok(()))?;
        let mut values = values_for(origins.len(), traces.samples())?;
        write_rows(traces, &origins, &mut values)?;
        let labels = origins.iter().map(|origin| origin.label).collect();
        Ok(Balanced { values, labels, origins, classes })
    }

    /// Says which rows [`balance`](Self::balance) would give. `monitor` hears of ENN's search, whose
    /// time grows with the square of the rows.
    pub fn plan<T: Sample>(
        &self,
        traces: Traces<'_, T>,
        labels: &[Label],
        monitor: Monitor<'_>,
    ) -> Result<OwnedPlan, JobError> {
        self.plan_owned(traces, labels, &|done, all| {
            monitor.report("finding neighbours", done, all)
        })
    }

    /// Under- or oversamples from the labels alone.
    pub fn select(&self, labels: &[Label]) -> Result<OwnedPlan> {
        self.with_buffers(labels, |buffers| Ok(self.select_in(labels, buffers)?.origins.len()))
    }

    fn plan_owned<T: Sample, E: From<Error>>(
        &self,
        traces: Traces<'_, T>,
        labels: &[Label],
        watch: Watch<'_, E>,
    ) -> Result<OwnedPlan, E> {
        self.with_buffers(labels, |buffers| {
            let rows = if self.method == Method::SmoteEnn { buffers.origins.len() } else { 0 };
            let values = &mut values_for(rows, traces.samples())?;
            Ok(self.plan_watched(traces, labels, buffers, values, watch)?.origins.len())
        })
    }

    /// `plan` returns the number of output rows.
    fn with_buffers<E: From<Error>>(
        &self,
        labels: &[Label],
        plan: impl FnOnce(Buffers<'_>) -> Result<usize, E>,
    ) -> Result<OwnedPlan, E> {
        let count = self.targets.map_or_else(|| span(labels), <[usize]>::len);
        let mut classes = vec![ClassReport::default(); count];
        let mut origins = vec![Origin::default(); self.rows(labels, &mut classes)?];
        let scratch = &mut vec![0; self.scratch_len(labels.len(), origins.len(), count)];
        let rows = plan(Buffers { classes: &mut classes, origins: &mut origins, scratch })?;
        origins.truncate(rows);
        Ok(Plan { origins, classes })
    }
}
