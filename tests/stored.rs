//! The stored format: fixtures that every release must open, damage, and shards.

use std::fmt::Debug;

use leak_metrics::{
    Damage, Fixed, FixedCodes, Generator, HigherMoments, Metric, Pair, Pieces, Record, Restore,
    Rng, Score, SeedableRng, State, StateSettings, scan,
};
use leak_models::*;

const LABELS: [Label; 12] = [0, 1, 2, 0, 1, 2, 0, 1, 2, 0, 1, 1];
const CODES: [i8; 24] =
    [-3, 1, 0, 2, 3, -1, -4, 0, 1, 1, 2, -2, -2, 3, -1, 0, 3, -4, -3, 2, 0, 3, 1, 1];

fn fixture(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/version-1/{name}.leak", env!("CARGO_MANIFEST_DIR")))
        .unwrap()
}

fn filled<T: Sample, A: Record<T>>(mut accumulator: A) -> A {
    accumulator
        .record_batch(Traces::new(&CODES.map(|code| T::nearest(code.into())), 2).unwrap(), &LABELS)
        .unwrap();
    accumulator
}

/// Every way to cut a record short or to flip one of its bits.
fn damaged(bytes: &[u8]) -> impl Iterator<Item = Vec<u8>> {
    let flipped = (0..8 * bytes.len()).map(|bit| {
        bytes
            .iter()
            .enumerate()
            .map(|(at, byte)| byte ^ u8::from(at == bit / 8) << (bit % 8))
            .collect()
    });
    (0..bytes.len()).map(|len| bytes[..len].to_vec()).chain(flipped)
}

fn check_accumulator<T: Sample, A: Record<T> + Restore + Clone + PartialEq + Debug>(
    name: &str,
    empty: A,
) {
    let (expected, mut restored) = (filled(empty.clone()), empty.clone());
    let stored = fixture(name);
    restored.restore(&mut Pieces(stored.iter().copied())).unwrap();
    assert_eq!((&restored, &expected.to_bytes()), (&expected, &stored), "{name}");
    expected.save(&mut |piece| assert!(piece.len() <= 64));
    assert!(
        restored.restore(&mut &stored[..]).is_err() && restored == expected,
        "only an empty accumulator restores"
    );

    let mut receiver = empty.clone();
    for bytes in damaged(&stored) {
        let refusal = receiver.restore(&mut &bytes[..]).unwrap_err();
        assert!(
            matches!(
                refusal,
                Error::Stored(
                    Damage::Truncated | Damage::Corrupted | Damage::Foreign | Damage::Newer(_)
                )
            ),
            "{name}: {refusal}"
        );
        assert_eq!(receiver, empty);
    }
}

fn histograms() -> Histograms {
    Histograms::new(3, 2, 8, Codes::new(-4)).unwrap()
}

fn pair() -> Histograms<f64, leak_metrics::Heap, Pair<Uniform>> {
    let axis = Uniform::new(-4.0, 2.0).unwrap();
    Histograms::new(3, 1, 16, Pair { first: axis, second: axis, second_bins: 4 }).unwrap()
}

#[test]
fn accumulator_fixtures_open_and_damage_is_refused() {
    check_accumulator::<i8, _>("histograms", histograms());
    // The same bytes serve a board's narrower counters and fixed shape.
    check_accumulator::<i8, _>(
        "histograms",
        Histograms::<u16, Fixed<3, 2, 8>, FixedCodes<-4>>::fixed(FixedCodes),
    );
    check_accumulator::<f32, _>("pair-weights", pair());
    check_accumulator("moments", Moments::<i8>::new(3, 2).unwrap());
    check_accumulator("moments-f32", Moments::<f32>::new(3, 2).unwrap());
    check_accumulator("higher-moments", HigherMoments::<i8>::new(3, 2).unwrap());
    check_accumulator("covariance", Covariance::<i16>::new(3, 2).unwrap());
    check_accumulator("class-covariances", ClassCovariances::<f64>::new(3, 2).unwrap());
}

#[test]
fn the_score_fixture_opens_under_any_prior() {
    let model =
        Gaussian::fit(&filled(Moments::<i8>::new(3, 2).unwrap()), 0, Variance::Pooled).unwrap();
    let (mut score, empty) =
        (Score::new(&[1.0; 3]).unwrap(), Score::new(&[1.0, 2.0, 3.0]).unwrap());
    CODES.chunks(2).zip(LABELS).for_each(|(trace, label)| {
        score.record(&model, &trace[..1], label, &mut [0.0; 4]).unwrap()
    });
    let (stored, mut restored) = (fixture("score"), empty.clone());
    assert!(
        damaged(&stored)
            .all(|bytes| restored.restore(&mut &bytes[..]).is_err() && restored == empty)
    );
    restored.restore(&mut &stored[..]).unwrap();
    let [ours, theirs] = [score, restored].map(|score| {
        score.perceived(Prior::Observed).map(|pi| [pi.bits, pi.standard_error]).unwrap()
    });
    approx::assert_relative_eq!(ours[..], theirs[..], epsilon = 1e-9);
}

fn check_model<M: Model + Save + Fitted<f64, Vec<f64>> + PartialEq + Debug>(name: &str, fitted: M) {
    let stored = fixture(name);
    let loaded = M::load(&stored).unwrap();
    assert_eq!((loaded.header(), loaded.to_bytes()), (fitted.header(), stored.clone()), "{name}");
    let [ours, theirs] = [&fitted, &loaded].map(|model| {
        let mut out = [0.0; 3];
        model.log_likelihoods(&[1.0, 1.0][..model.samples()], &mut out).map(|()| out).unwrap()
    });
    approx::assert_relative_eq!(ours[..], theirs[..], epsilon = 1e-9);
    assert!(damaged(&stored).all(|bytes| M::load(&bytes).is_err()), "{name}");
}

#[test]
fn model_fixtures_open_and_damage_is_refused() {
    let (covariance, settings) =
        (filled(Covariance::<i8>::new(3, 2).unwrap()), TemplateSettings::default());
    check_model(
        "exhaustive",
        Exhaustive::fit(&filled::<i8, _>(histograms()), 1, Smoothing::NONE.merge(2)).unwrap(),
    );
    check_model(
        "kernel-density",
        Exhaustive::fit(&filled::<i8, _>(pair()), 0, Smoothing::kernel(1.0)).unwrap(),
    );
    check_model("gaussian", Gaussian::fit(covariance.moments(), 0, Variance::PerClass).unwrap());
    check_model("template", Template::fit_lda(&covariance, &settings, Rank::Fixed(1)).unwrap());
    check_model(
        "class-template",
        ClassTemplate::fit(&filled(ClassCovariances::<i8>::new(3, 2).unwrap()), None).unwrap(),
    );
}

#[test]
fn a_model_is_used_where_it_lies() {
    #[repr(align(8))]
    struct Aligned([u8; 512]);
    let (stored, mut flash) = (fixture("template"), Aligned([0; 512]));
    flash.0[..stored.len()].copy_from_slice(&stored);
    assert_eq!(
        Template::<f64, &[f64]>::borrow(&flash.0).unwrap().parameters(),
        Template::<f64>::load(&stored).unwrap().parameters()
    );
    assert_eq!(
        Gaussian::<f64, &[f64]>::borrow(&flash.0),
        Err(Error::Stored(Damage::Other("kind")))
    );
    flash.0.copy_within(..stored.len(), 1);
    assert!(matches!(Template::<f64, &[f64]>::borrow(&flash.0[1..]), Err(Error::Setting { .. })));
}

#[test]
fn each_mismatch_is_named() {
    let mut stored = fixture("histograms");
    let refusal = |bins, codes, stored: &[u8]| {
        Histograms::<u32>::new(3, 2, bins, codes).unwrap().restore(&mut &stored[..]).unwrap_err()
    };
    assert_eq!(
        refusal(9, Codes::new(-4), &stored),
        Error::Shape { of: "bins", expected: 9, found: 8 }
    );
    assert_eq!(refusal(8, Codes::new(-3), &stored), Error::Stored(Damage::Other("binning")));
    assert_eq!(
        refusal(8, Codes::new(-4), &fixture("moments")),
        Error::Stored(Damage::Other("kind"))
    );
    stored[4] = 2;
    assert_eq!(refusal(8, Codes::new(-4), &stored), Error::Stored(Damage::Newer(2)));

    let mut large = histograms();
    large.record_weighted(&[0i8, 0], 2, 70_000).unwrap();
    assert_eq!(
        Histograms::<u16>::new(3, 2, 8, Codes::new(-4))
            .unwrap()
            .restore(&mut &large.to_bytes()[..]),
        Err(Error::Overflow { class: 2 })
    );
}

fn shard<T: Sample>(
    traces: Traces<'_, T>,
    labels: &[Label],
    rows: std::ops::Range<usize>,
) -> State {
    State::accumulate(&traces, labels, 3, &StateSettings::default().rows(rows)).unwrap()
}

#[test]
fn the_state_fixture_opens_and_damage_is_refused() {
    let traces = Traces::new(&CODES, 2).unwrap();
    let stored = fixture("state");
    let state = State::load(&stored).unwrap();
    assert_eq!(
        (state.to_bytes(), shard(traces, &LABELS, 0..12).to_bytes()),
        (stored.clone(), stored.clone())
    );
    assert_eq!(
        state.scan(Metric::Snr).unwrap(),
        scan(&traces, &LABELS, Metric::Snr, Monitor::default()).unwrap()
    );
    assert!(damaged(&stored).all(|bytes| State::load(&bytes).is_err()));
}

#[test]
fn any_split_merged_in_any_order_equals_one_pass() {
    let mut rng = Generator::seed_from_u64(0);
    let mut below = |len: usize| rng.next_u64() as usize % len;
    for _ in 0..100 {
        let (rows, samples) = (2 + below(3000), 1 + below(12));
        let values: Vec<i8> = (0..rows * samples).map(|_| below(256) as i8).collect();
        let (traces, labels) = (
            Traces::new(&values, samples).unwrap(),
            (0..rows).map(|_| below(3) as Label).collect::<Vec<_>>(),
        );
        let mut cuts: Vec<usize> = (0..below(8)).map(|_| below(rows)).chain([0, rows]).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut shards: Vec<State> =
            cuts.windows(2).map(|cut| shard(traces, &labels, cut[0]..cut[1])).collect();
        while shards.len() > 1 {
            let sent = State::load(&shards.swap_remove(below(shards.len())).to_bytes()).unwrap();
            let receiver = below(shards.len());
            shards[receiver].merge(&sent).unwrap();
        }
        assert!(shards[0].to_bytes() == shard(traces, &labels, 0..rows).to_bytes());
    }
}

#[test]
fn traces_are_never_counted_twice() {
    let traces = Traces::new(&CODES, 2).unwrap();
    let mut state = shard(traces, &LABELS, 0..4);
    state.merge(&shard(traces, &LABELS, 8..12)).unwrap();
    let before = state.to_bytes();
    assert_eq!(
        state.merge(&shard(traces, &LABELS, 8..12)),
        Err(Error::Duplicate { first: 8, end: 12 })
    );
    assert_eq!(
        state.merge(&shard(traces, &LABELS, 3..8)),
        Err(Error::Duplicate { first: 3, end: 4 })
    );
    assert_eq!(state.to_bytes(), before);

    let from_board = || State::load(&[fixture("histograms"), fixture("moments")].concat()).unwrap();
    assert_eq!(from_board().merge(&from_board()), Err(Error::Duplicate { first: 0, end: 12 }));
}
