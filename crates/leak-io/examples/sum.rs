//! Reads every value of an array, batch by batch, and prints its shape, type, sum and the seconds.
//!
//! `sum FILE [NAME]`, or `sum FILE TYPE SAMPLES` for raw binary.

use std::error::Error;
use std::process::ExitCode;
use std::time::Instant;

use leak_core::source::{JobError, for_each_batch};
use leak_core::{Sample, Traces, simd, with_traces};
use leak_io::{File, RawLayout, Source};

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("{error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let start = Instant::now();
    let array = match &arguments[..] {
        [path] => File::open(path)?.traces()?,
        [path, name] => File::open(path)?.array(name)?,
        [path, number, samples] => {
            File::open_raw(path, RawLayout::new(number.parse()?, samples.parse()?))?.traces()?
        }
        _ => return Err("usage: sum FILE [NAME], or sum FILE TYPE SAMPLES".into()),
    };
    let mut total = 0.0;
    for_each_batch(&array, 0..array.samples(), |_, batch| {
        total += with_traces!(batch, traces => sum(traces));
        Ok::<_, JobError>(())
    })?;
    let seconds = start.elapsed().as_secs_f64();
    println!("{} {} {} {total}", array.traces(), array.samples(), array.number());
    eprintln!("{seconds}");
    Ok(())
}

/// On one thread, as NumPy sums.
fn sum<T: Sample>(traces: Traces<'_, T>) -> f64 {
    let mut lanes = [0.0; 32];
    let mut add = |run: &[T]| {
        simd::vectorized(
            #[inline(always)]
            || {
                let (groups, rest) = run.as_chunks::<32>();
                let mut sums = [0.0; 32];
                for group in groups {
                    sums = std::array::from_fn(|lane| sums[lane] + group[lane].widen());
                }
                lanes.iter_mut().zip(sums).for_each(|(lane, sum)| *lane += sum);
                lanes.iter_mut().zip(rest).for_each(|(lane, value)| *lane += value.widen());
            },
        );
    };
    match traces.as_slice() {
        Some(all) => add(all),
        None => traces.iter().for_each(add),
    }
    lanes.iter().sum()
}
