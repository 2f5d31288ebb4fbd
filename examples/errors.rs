//! How far each estimator lies from the exact MI: its mean error over ten campaigns, in bits.
//!
//! `cargo run --release --example errors`

use leak_metrics::{Metric, Monitor, scan};
use leak_models::{CertifySettings, JobError, Label, Traces, certify};
use leak_sim::{Scenario, Simulator};

const RUNS: u64 = 10;
const NAMES: [&str; 8] = ["lower", "upper", "U", "eHI", "ePI", "gPI", "gHI", "debiased"];

fn estimates(device: Simulator, count: usize) -> Result<[Option<f64>; 8], JobError> {
    let (mut values, mut plaintexts) = (vec![0u8; count], vec![0; count]);
    device.fill(&mut values, &mut plaintexts)?;
    let (traces, labels) = (
        Traces::univariate(&values),
        plaintexts.iter().map(|&plaintext| device.label(plaintext)).collect::<Vec<Label>>(),
    );
    let found = certify(&traces, &labels, &CertifySettings::default().classes(256))?;
    Ok([
        Some(found.interval.lower),
        Some(found.interval.upper.bits),
        scan(&traces, &labels, Metric::Mi, Monitor::default())?.pop(),
        found.ehi.map(|ehi| ehi.bits),
        found.epi.map(|epi| epi.bits),
        found.gpi.map(|gpi| gpi.bits),
        found.ghi.map(|ghi| ghi.bits),
        found.ghi_debiased.map(|ghi| ghi.bits),
    ])
}

fn main() -> Result<(), JobError> {
    println!(
        "| scenario | SNR | traces | exact MI | {} |\n{}|",
        NAMES.join(" | "),
        "| --- ".repeat(12)
    );
    for (scenario, snr) in
        [(Scenario::Unprotected, 0.01), (Scenario::Unprotected, 10.0), (Scenario::Masked, 10.0)]
    {
        let device = Simulator::new(scenario, snr).adc(8);
        let exact = device.exact_mi()?;
        for count in [10_000, 100_000, 1_000_000] {
            let runs = (0..RUNS)
                .map(|seed| estimates(device.seed(seed), count))
                .collect::<Result<Vec<_>, _>>()?;
            let sum = |index: usize| runs.iter().map(|run| run[index]).sum::<Option<f64>>();
            let errors = (0..NAMES.len()).map(|index| {
                sum(index).map_or("-".into(), |sum| format!("{:+.4}", sum / RUNS as f64 - exact))
            });
            println!(
                "| {} | {snr} | {count} | {exact:.4} | {} |",
                scenario.name(),
                errors.collect::<Vec<_>>().join(" | ")
            );
        }
    }
    Ok(())
}
