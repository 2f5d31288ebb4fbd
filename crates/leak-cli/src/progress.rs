//! A progress bar on standard error, for work that turns out to be long.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use leak_metrics::{Monitor, Progress};

const STEPS: u64 = 1000;
const PATIENCE: Duration = Duration::from_millis(300);

/// Runs `job` with a monitor that draws the bar if standard error is a terminal.
pub fn with_bar<R>(job: impl FnOnce(Monitor<'_>) -> R) -> R {
    let style = ProgressStyle::with_template("{msg:32} {wide_bar} {percent:>3}%")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let (bar, start) = (ProgressBar::new(STEPS).with_style(style), Instant::now());
    let listener = |progress: Progress| {
        if start.elapsed() > PATIENCE {
            bar.set_message(progress.stage);
            bar.set_position((progress.fraction * STEPS as f64) as u64);
        }
        ControlFlow::Continue(())
    };
    let result = job(Monitor::new(&listener));
    bar.finish_and_clear();
    result
}
