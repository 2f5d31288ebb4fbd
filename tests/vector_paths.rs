//! Every instruction set that this processor has gives what the plain code gives.

use leak_balance::nearest_neighbours;
use leak_core::store::fingerprint;
use leak_metrics::*;
use leak_models::{CertifySettings, Template, TemplateSettings, certify};
use leak_sim::{Scenario, Simulator};

const TRACES: usize = 3001;

fn device(samples: usize) -> Simulator {
    Simulator::new(Scenario::Unprotected, 1.0).pulse(samples, 0.5)
}

fn weights(labels: &[Label]) -> Vec<Label> {
    labels.iter().map(|label| label.count_ones() as Label).collect()
}

/// The batch kernels against recording and scoring trace by trace.
fn check_batches<T: Sample>(device: Simulator) -> Result<(), JobError> {
    let (samples, (values, bytes)) = (device.samples(), device.simulate::<T>(TRACES)?);
    let (traces, labels) = (Traces::new(&values, samples)?, weights(&bytes));
    let (mut batch, mut singly) = (Covariance::new(9, samples)?, Covariance::new(9, samples)?);
    batch.record_batch(traces, &labels)?;
    traces.iter().zip(&labels).try_for_each(|(trace, &label)| singly.record(trace, label))?;
    assert!(T::LIMITS.is_none() || batch == singly);

    let settings = TemplateSettings::default();
    let (template, plain) = (Template::fit(&batch, &settings)?, Template::fit(&singly, &settings)?);
    let (mut prior, mut scratch) = ([0.0; 9], vec![0.0; 9 + samples]);
    Prior::Observed.probabilities(&labels, &mut prior)?;
    let mut score = Score::new(&prior)?;
    traces
        .iter()
        .zip(&labels)
        .try_for_each(|(trace, &label)| score.record(&plain, trace, label, &mut scratch))?;
    let pi = perceived_information(&template, traces, &labels, Prior::Observed)?;
    approx::assert_relative_eq!(pi.bits, score.perceived(Prior::Observed)?.bits, epsilon = 1e-9);

    let mut snr = vec![0.0; samples];
    singly.moments().snr(Prior::Observed, &mut snr)?;
    let scanned = scan_targets(&traces, &[&bytes, &labels], Metric::Snr, Monitor::default())?;
    approx::assert_relative_eq!(scanned[1][..], snr[..], max_relative = 1e-9);
    Ok(())
}

/// Prints a checksum of what must be the same to the bit, and a float that must nearly be.
#[test]
fn kernels() -> Result<(), JobError> {
    let (mut exact, mut lower) = (Vec::new(), 0.0);
    for samples in [1, 7, 23, 70, 131] {
        check_batches::<u8>(device(samples).adc(8))?;
        check_batches::<i16>(device(samples).adc(12))?;
        check_batches::<u16>(device(samples).adc(16))?;
        check_batches::<f32>(device(samples))?;

        let (values, labels) = device(samples).simulate::<f64>(TRACES)?;
        let (traces, mut nearest) = (Traces::new(&values, samples)?, vec![0; 3 * TRACES]);
        nearest_neighbours(traces, 3, &mut nearest)?;
        let mut histograms: Histograms = Histograms::new(256, samples, 256, Codes::new(-128))?;
        histograms.record_batch(traces, &labels)?;
        exact.extend(
            format!("{values:?} {nearest:?}").into_bytes().into_iter().chain(histograms.to_bytes()),
        );
        lower += certify(&traces, &weights(&labels), &CertifySettings::default())?.interval.lower;
    }
    let level = format!("{:?}", leak_core::simd::level());
    println!("\nresult {} {lower} {level}", fingerprint(|sink| sink(&exact)));
    Ok(())
}

#[test]
#[cfg(target_arch = "x86_64")]
fn each_instruction_set_agrees_with_the_baseline() {
    let run = |level: &str| {
        let mut command = std::process::Command::new(std::env::current_exe().unwrap());
        let output =
            command.args(["kernels", "--nocapture"]).env("LEAK_SIMD", level).output().unwrap();
        assert!(output.status.success(), "{level}: {}", String::from_utf8_lossy(&output.stderr));
        let printed = String::from_utf8(output.stdout).unwrap();
        let mut words =
            printed.lines().find_map(|line| line.strip_prefix("result ")).unwrap().splitn(3, ' ');
        [(); 3].map(|()| words.next().unwrap().to_owned())
    };
    let [exact, lower, mut last] = run("baseline");
    let levels = [
        ("sse4", is_x86_feature_detected!("sse4.2")),
        ("avx2", is_x86_feature_detected!("avx2")),
        ("best", is_x86_feature_detected!("avx512vbmi2")),
    ];
    for (level, _) in levels.into_iter().filter(|(_, present)| *present) {
        let [its_exact, its_lower, used] = run(level);
        assert_ne!(used, std::mem::replace(&mut last, used.clone()), "{level} was not used");
        assert_eq!(its_exact, exact, "{level}");
        approx::assert_relative_eq!(
            its_lower.parse::<f64>().unwrap(),
            lower.parse().unwrap(),
            epsilon = 1e-9
        );
    }
}
