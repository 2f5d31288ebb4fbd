//! Stored states and models, with their checksums made right so that the payloads are reached.

#![no_main]

use crc::{CRC_32_ISO_HDLC, Crc};
use leak_metrics::*;
use leak_models::{ClassTemplate, Exhaustive, Fitted, Gaussian, Template, certify_state};

const HEADER: usize = 64;
/// Larger shapes are within the limits, and only slow.
const CELLS: usize = 1 << 14;

/// Each record ends where the next begins. Gives up on a shape that is too large.
fn reseal(bytes: &mut [u8]) -> Option<()> {
    static CRC: Crc<u32> = Crc::<u32>::new(&CRC_32_ISO_HDLC);
    let seal = |part: &mut [u8]| {
        let (contents, checksum) = part.split_last_chunk_mut()?;
        *checksum = CRC.checksum(contents).to_le_bytes();
        Some(())
    };
    let (header, rest) = bytes.split_at_mut_checked(HEADER)?;
    seal(header)?;
    let sizes = Header::peek(header).ok()?.sizes;
    let cells = sizes[..3].iter().fold(1usize, |all, &size| all.saturating_mul(size.max(1)));
    let end = rest.windows(MAGIC.len()).position(|start| start == MAGIC).unwrap_or(rest.len());
    let (payload, next) = rest.split_at_mut(end);
    seal(payload).filter(|()| cells <= CELLS || cells > MAX_CELLS)?;
    if next.is_empty() { Some(()) } else { reseal(next) }
}

fn state(bytes: &[u8]) -> Result<()> {
    let mut state = State::load(bytes)?;
    let saved = state.to_bytes();
    let again = State::load(&saved).unwrap();
    assert_eq!(again.to_bytes(), saved);
    for metric in [Metric::Snr, Metric::Correlation, Metric::T, Metric::Ehi, Metric::Mi] {
        let _ = state.scan(metric);
    }
    if state.traces() < 1 << 20
        && let Ok(Interval { lower, upper, .. }) =
            certify_state(&state, None, 0.99).map(|found| found.interval)
    {
        assert!(0.0 <= lower && lower <= upper.bits);
    }
    state.merge(&again)
}

/// What was restored can be saved, restored and merged.
fn accumulator<A: Restore + Clone>(empty: Result<A>, mut bytes: &[u8]) -> Result<A> {
    let (mut restored, mut again) = (empty.clone()?, empty?);
    restored.restore(&mut bytes)?;
    again.restore(&mut &restored.to_bytes()[..]).unwrap();
    restored.merge(&again).map(|()| restored)
}

fn covariance<T: Sample>([classes, samples, ..]: [usize; 4], bytes: &[u8]) -> Result<()> {
    let _ = accumulator(HigherMoments::<T>::new(classes, samples), bytes);
    Error::check_limit("samples", 16, samples)?;
    let own = accumulator(ClassCovariances::<T>::new(classes, samples), bytes);
    let _ = own.and_then(|sums| ClassTemplate::fit(&sums, None));
    let mut pooled = accumulator(Covariance::<T>::new(classes, samples), bytes)?;
    let _ = pooled.record(&vec![T::nearest(1e9); samples], 0);
    let _ = pooled.ghi(&mut vec![0.0; ghi_scratch_len(samples)]);
    Template::fit_lda(&pooled, &Default::default(), leak_models::Rank::Significant(4)).map(drop)
}

fn model<M: Model + Sync + Fitted<f64, Vec<f64>>>(bytes: &[u8]) -> Result<Perceived> {
    let model = M::load(bytes)?;
    Error::check_limit("samples", CELLS, model.samples())?;
    let values: Vec<u8> = (0..2 * model.samples()).map(|index| index as u8).collect();
    perceived_information(&model, Traces::new(&values, model.samples())?, &[0, 1], Prior::Observed)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let mut bytes = bytes.to_vec();
    let Some(header) = reseal(&mut bytes).and_then(|()| Header::peek(&bytes).ok()) else { return };
    let [classes, samples, bins, _] = header.sizes;
    let _ = state(&bytes);
    let _ = [
        model::<Gaussian>,
        model::<Template>,
        model::<ClassTemplate>,
        model::<Exhaustive<f64, Vec<f64>, AnyBins>>,
        model::<Exhaustive<f64, Vec<f64>, Pair<AnyBins>>>,
    ]
    .map(|run| run(&bytes));
    // From here on it is the caller who chooses a shape.
    if classes.saturating_mul(samples) > CELLS {
        return;
    }
    let _ = [covariance::<u8>, covariance::<i16>, covariance::<f32>]
        .map(|run| run(header.sizes, &bytes));
    if let Some(pair) = Pair::<AnyBins>::from_stored(header.bins) {
        let weights =
            accumulator(Histograms::<f64, Heap, _>::new(classes, samples, bins, pair), &bytes);
        let _ = weights.and_then(|weights| Exhaustive::fit(&weights, 0, Default::default()));
    }
    let score = accumulator(Score::new(&vec![1.0; classes.min(CELLS)]), &bytes);
    let _ = score.and_then(|score| score.perceived(Prior::Uniform));
});
