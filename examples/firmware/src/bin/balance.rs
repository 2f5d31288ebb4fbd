//! Rebalances a small set by each method, and prints a checksum of each result.
#![cfg_attr(target_os = "none", no_std, no_main)]

use firmware::board::{self, counted, println};
use firmware::device::{CLASSES, Device, SAMPLES};
use leak_balance::{Balancer, Buffers, ClassReport, Method, Origin, Result, Traces, write_rows};

const TRACES: usize = 48;
const TARGETS: [usize; CLASSES] = [8; CLASSES];
const MOST_ROWS: usize = TRACES + 8 * CLASSES;
const SCRATCH: usize = Balancer::new(Method::SmoteEnn).scratch_len(TRACES, MOST_ROWS, CLASSES);

fn balance() -> Result<()> {
    let (mut device, mut captured, mut labels) =
        (Device::new(2)?, [[0; SAMPLES]; TRACES], [0; TRACES]);
    for (trace, label) in captured.iter_mut().zip(&mut labels) {
        (*trace, *label) = device.capture()?;
    }
    let traces = Traces::new(captured.as_flattened(), SAMPLES)?;
    let (classes, origins) =
        (&mut [ClassReport::default(); CLASSES], &mut [Origin::default(); MOST_ROWS]);
    let (scratch, values) = (&mut [0; SCRATCH], &mut [0; MOST_ROWS * SAMPLES]);
    for &method in Method::ALL {
        let balancer = Balancer::new(method).seed(1);
        let balancer = if method == Method::Enn { balancer } else { balancer.targets(&TARGETS) };
        let buffers = Buffers { classes, origins, scratch };
        let plan =
            counted(method.name(), 1, || balancer.plan_in(traces, &labels, buffers, values))?;
        let rows = &mut values[..plan.origins.len() * SAMPLES];
        write_rows(traces, plan.origins, rows)?;
        let words = rows.iter().chain(plan.origins.iter().map(|origin| &origin.label));
        let checksum =
            words.fold(0u32, |sum, &word| sum.wrapping_mul(31).wrapping_add(word.into()));
        println!("exact {}-rows {}", method.name(), plan.origins.len());
        println!("exact {}-checksum {checksum}", method.name());
    }
    Ok(())
}

fn run() -> Result<()> {
    board::with_stack_meter(balance).inspect_err(|error| println!("error: {error}"))
}

firmware::program!(run);
