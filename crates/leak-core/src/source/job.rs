//! How a long job reports its progress, and how it fails.

use alloc::boxed::Box;
use core::fmt;
use core::ops::ControlFlow;

use crate::Error;

/// Why a job over a [`Source`](super::Source) did not finish.
#[derive(Debug)]
#[non_exhaustive]
pub enum JobError {
    /// The traces, labels or settings were refused.
    Input(Error),
    /// The source could not be read.
    Read(Box<dyn core::error::Error + Send + Sync>),
    /// The [`Monitor`] asked to stop.
    Cancelled,
}

impl JobError {
    pub(super) fn relocate(
        self,
        to_row: impl FnOnce(usize) -> usize,
        to_column: impl FnOnce(usize) -> usize,
    ) -> Self {
        match self {
            Self::Input(error) => Self::Input(error.relocate(to_row, to_column)),
            other => other,
        }
    }
}

impl From<Error> for JobError {
    fn from(error: Error) -> Self {
        Self::Input(error)
    }
}

impl fmt::Display for JobError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Input(error) => error.fmt(f),
            Self::Read(error) => error.fmt(f),
            Self::Cancelled => f.write_str("cancelled"),
        }
    }
}

impl core::error::Error for JobError {}

/// How far a job has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// What it is doing.
    pub stage: &'static str,
    /// The part of this stage that is done, from 0 to 1.
    pub fraction: f64,
}

/// Hears of a job's progress, and may cancel it.
#[derive(Clone, Copy, Default)]
pub struct Monitor<'a>(Option<&'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)>);

impl<'a> Monitor<'a> {
    /// Calls `listener` between batches. `Break` ends the job with [`JobError::Cancelled`].
    pub fn new(listener: &'a (dyn Fn(Progress) -> ControlFlow<()> + Sync)) -> Self {
        Self(Some(listener))
    }

    /// Tells the listener that `done` of a stage's `total` steps are done.
    pub fn report(self, stage: &'static str, done: usize, total: usize) -> Result<(), JobError> {
        let progress = Progress { stage, fraction: done as f64 / total.max(1) as f64 };
        match self.0.map(|listener| listener(progress)) {
            Some(ControlFlow::Break(())) => Err(JobError::Cancelled),
            _ => Ok(()),
        }
    }
}

impl fmt::Debug for Monitor<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Monitor").finish_non_exhaustive()
    }
}
