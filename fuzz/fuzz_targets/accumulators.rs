//! Sequences of calls on the accumulators, and the metrics of what they hold.

#![no_main]

use arbitrary::Unstructured;
use leak_fuzz::campaign::{Campaign, Outcome, number, size};
use leak_metrics::*;

/// A call that is refused changes nothing, and exact sums do not depend on the batches.
fn fill<T: Sample, A: Record<T> + Restore + Clone>(
    input: &mut Unstructured<'_>,
    empty: A,
    exact: bool,
) -> Result<A, Box<dyn std::error::Error>> {
    let [classes, samples, ..] = empty.header().sizes;
    let mut sums = empty.clone();
    for _ in 0..input.int_in_range(1..=4)? {
        let (before, batch) = (sums.clone(), Campaign::<T>::new(input, classes, samples)?);
        let outcome = match input.int_in_range(0..=7)? {
            0 => sums.merge(&before),
            1 => sums.restore(&mut &before.to_bytes()[..]),
            2 => {
                let mut other = empty.clone();
                other.record_batch(batch.traces(), &batch.labels).and_then(|()| sums.merge(&other))
            }
            _ => sums.record_batch(batch.traces(), &batch.labels).inspect(|()| {
                let mut singly = before.clone();
                for (trace, &label) in batch.traces().iter().zip(&batch.labels) {
                    singly.record_batch(Traces::single(trace), &[label]).unwrap();
                }
                assert!(!exact || singly.to_bytes() == sums.to_bytes());
            }),
        };
        assert!(outcome.is_ok() || sums.to_bytes() == before.to_bytes());
    }
    let mut restored = empty;
    restored.restore(&mut &sums.to_bytes()[..]).unwrap();
    Ok(restored)
}

fn run<T: Sample>(input: &mut Unstructured<'_>) -> Outcome {
    let (classes, samples) = (input.int_in_range(1..=9)?, input.int_in_range(1..=40)?);
    let (exact, out) = (T::LIMITS.is_some(), &mut vec![0.0; samples]);
    match input.int_in_range(0..=5)? {
        0 => {
            let binning = match input.arbitrary()? {
                true => AnyBins::Codes(Codes::new(input.arbitrary()?).dropping(input.arbitrary()?)),
                false => AnyBins::Uniform(Uniform::new(-number(input)?, number(input)?)?),
            };
            let empty = Histograms::<u16, Heap, _>::new(
                classes,
                samples,
                input.int_in_range(1..=70)?,
                binning,
            )?;
            let histograms = fill::<T, _>(input, empty, true)?;
            let table = histograms.table(size(input, samples)?)?;
            let counts: Vec<f64> = table.totals().iter().map(|&total| total.into()).collect();
            assert!((0.0..=entropy(&counts)? + 1e-9).contains(&table.ehi(Prior::Observed)?.bits));
            assert!(
                (0.0..=(classes as f64).log2() + 1e-9).contains(&table.upper_bound(0.99)?.bits)
            );
        }
        1 => {
            let moments = fill(input, Moments::<T>::new(classes, samples)?, exact)?;
            moments.nicv(Prior::Uniform, out)?;
            assert!(out.iter().all(|share| share.is_nan() || (0.0..=1.0).contains(share)));
            moments.correlation(|class| class as f64, out)?;
            assert!(!out.iter().any(|rho| rho.abs() > 1.0 + 1e-6));
        }
        2 => {
            let moments = fill(input, HigherMoments::<T>::new(classes, samples)?, false)?;
            let _ = moments_test(&moments, &moments, size(input, samples)?, Variance::Pooled);
            moments.t_test(input.int_in_range(0..=3)?, out)?;
        }
        3 => {
            let covariance = fill(input, Covariance::<T>::new(classes, samples)?, exact)?;
            assert!(covariance.ghi(&mut vec![0.0; ghi_scratch_len(samples)])?.0.bits >= 0.0);
        }
        4 => drop(fill(input, ClassCovariances::<T>::new(classes, samples.min(9))?, exact)?),
        _ => {
            let batch = Campaign::<T>::new(input, classes, samples)?;
            let metrics = [
                Metric::Snr,
                Metric::Nicv,
                Metric::Correlation,
                Metric::T2,
                Metric::Ehi,
                Metric::Mi,
            ];
            let targets = vec![&batch.labels[..]; input.int_in_range(1..=2)?];
            scan_targets(&batch.traces(), &targets, *input.choose(&metrics)?, Monitor::default())?;
        }
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| leak_fuzz::for_any_sample!(bytes, run));
