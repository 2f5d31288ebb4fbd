//! Our side of the comparison with the peers; `benches/peers/run` drives it.
//!
//! It takes a workload, the number of classes, a `.npy` of traces, one of labels, and a file to
//! write its answer to. It prints the best time of several runs and their peak heap. The data is in
//! memory before the clock starts. With `limits` alone, it measures the machine.

mod limits;
mod workloads;

use std::alloc::System;
use std::error::Error;
use std::time::Instant;

use leak_core::with_traces;
use leak_io::{File, NpyWriter, Source};
use leak_metrics::{Label, Sample, Traces};
use peakmem_alloc::{PeakMemAlloc, PeakMemAllocTrait};

type Outcome<T> = Result<T, Box<dyn Error>>;

/// It passes requests for zeros on to the system, so they cost what they cost a user.
#[global_allocator]
static HEAP: PeakMemAlloc<System> = PeakMemAlloc::system();

/// The best of up to six runs, or more of a quick job; with the peak heap and the last result.
fn best_time<R>(mut job: impl FnMut() -> Outcome<R>) -> Outcome<(f64, usize, R)> {
    let (mut best, mut total) = (f64::INFINITY, 0.0);
    HEAP.reset_peak_memory();
    for run in 1.. {
        let start = Instant::now();
        let result = job()?;
        let time = start.elapsed().as_secs_f64();
        (best, total) = (best.min(time), total + time);
        if total > 2.0 || (run >= 6 && total > 0.05) {
            return Ok((best, HEAP.get_peak_memory(), result));
        }
    }
    unreachable!("the runs have no end")
}

fn timed<R>(job: impl FnMut() -> Outcome<R>) -> Outcome<R> {
    let (time, heap, result) = best_time(job)?;
    println!("{time} {heap}");
    Ok(result)
}

fn run<T: Sample>(
    name: &str,
    classes: usize,
    mapped: Traces<'_, T>,
    labels: &[Label],
) -> Outcome<Vec<f64>> {
    let values = mapped.as_slice().ok_or("the traces have gaps")?.to_vec();
    workloads::run(name, classes, Traces::new(&values, mapped.samples())?, labels)
}

fn main() -> Outcome<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [name, classes, traces, labels, answer, ..] = &arguments[..] else {
        return if arguments == ["limits"] {
            limits::print()
        } else {
            Err("run this through benches/peers/run".into())
        };
    };
    let (array, labels) =
        (File::open(traces)?.traces()?, File::open(labels)?.traces()?.integers()?);
    let batch = array.read(0..array.traces(), 0..array.samples())?;
    let values = with_traces!(&batch, traces => run(name, classes.parse()?, traces, &labels)?);
    let mut writer = NpyWriter::create(answer, &[values.len() as u64])?;
    writer.write(&values)?;
    Ok(writer.finish()?)
}
