//! Key ranks against enumeration and closed forms.

use leak_metrics::{
    Error, Evidence, Generator, KeyScores, KeyTarget, Model, Monitor, Orders, Posteriors, Result,
    Rng, SeedableRng, Traces, attack, traces_to_reach,
};
use leak_sim::aes::SBOX;

const BINOMIAL: [f64; 9] = [1.0, 8.0, 28.0, 56.0, 70.0, 56.0, 28.0, 8.0, 1.0];

/// A trace is its own log-likelihoods.
struct Given(usize);

impl Model for Given {
    fn classes(&self) -> usize {
        self.0
    }

    fn samples(&self) -> usize {
        self.0
    }

    fn log_likelihoods(&self, trace: &[f64], out: &mut [f64]) -> Result<()> {
        out.copy_from_slice(trace);
        Ok(())
    }
}

fn weight(plaintext: usize, guess: usize) -> usize {
    SBOX[(plaintext ^ guess) % 256].count_ones() as usize
}

fn rank(scores: &[f64], key: usize) -> f64 {
    let count =
        |test: fn(&f64, &f64) -> bool| scores.iter().filter(|s| test(s, &scores[key])).count();
    (1 + count(f64::gt) + count(f64::ge)) as f64 / 2.0
}

/// Log-likelihoods in quarters, which sum exactly and often tie.
fn quarters(len: usize, steps: u32) -> Vec<f64> {
    let mut rng = Generator::seed_from_u64(len as u64);
    (0..len).map(|_| -f64::from(rng.next_u32() % steps) / 4.0).collect()
}

#[test]
fn ranks_equal_plain_sums() {
    // The wide steps carry the sums far beyond an `i32`.
    for (guesses, traces, steps) in [(256, 300, 8), (256, 9000, 250), (131, 70, 3), (2, 33, 5)] {
        let (values, key) = (quarters(9 * traces, steps), guesses / 3);
        let (mut sums, mut expected) = (vec![0.0; guesses], Vec::new());
        let (mut buffer, mut cells) = (vec![0; guesses], vec![0; guesses * traces]);
        let mut scores = KeyScores::in_buffer(guesses, &mut buffer).unwrap();
        let mut one_by_one = Evidence::in_buffer(guesses, &mut cells).unwrap();
        for (row, trace) in values.chunks(9).enumerate() {
            (0..guesses).for_each(|guess| sums[guess] += trace[weight(row, guess)]);
            scores.record(trace, |guess| weight(row, guess)).unwrap();
            one_by_one.record(trace, key, |guess| weight(row, guess)).unwrap();
            expected.push(rank(&sums, key));
            assert_eq!(scores.rank(key).unwrap(), expected[row]);
        }
        let mut evidence = Evidence::new(guesses).unwrap();
        for (first, part) in [(0, &values[..90]), (10, &values[90..])] {
            let class_of = |row, guess| weight(first + row, guess);
            evidence
                .record_batch(&Given(9), Traces::new(part, 9).unwrap(), |_| key, class_of)
                .unwrap();
        }
        assert!(evidence.ranks().eq(expected.iter().copied()));

        let orders = Orders::default().count(7);
        let curves = evidence.curves(&orders).unwrap();
        assert_eq!(
            [evidence.rank(), curves.guessing_entropy[traces - 1]],
            [expected[traces - 1]; 2]
        );
        let (mut entropy, mut rate) = (vec![0.0; traces], vec![0.0; traces]);
        let scratch = &mut vec![0; Orders::scratch_len(guesses, traces)];
        one_by_one.curves_in(&orders, &mut entropy, &mut rate, scratch).unwrap();
        assert!(entropy == curves.guessing_entropy && rate == curves.success_rate);
    }
}

#[test]
fn curves_are_the_means_over_all_subsets() {
    let (values, mut evidence) = (quarters(9 * 6, 12), Evidence::new(8).unwrap());
    evidence.record_batch(&Given(9), Traces::new(&values, 9).unwrap(), |_| 5, weight).unwrap();
    let curves = evidence.curves(&Orders::default().count(40_000).success_rank(4).seed(1)).unwrap();
    for size in 1..=6 {
        let rank_in = |subset: u32| {
            let rows = (0..6).filter(|row| subset >> row & 1 == 1);
            let sum = |guess| rows.clone().map(|row| values[9 * row + weight(row, guess)]).sum();
            rank(&(0..8).map(sum).collect::<Vec<f64>>(), 5)
        };
        let ranks: Vec<f64> =
            (0..64u32).filter(|s| s.count_ones() as usize == size).map(rank_in).collect();
        let mean =
            |of: fn(f64) -> f64| ranks.iter().map(|&r| of(r)).sum::<f64>() / ranks.len() as f64;
        assert!((curves.guessing_entropy[size - 1] - mean(|rank| rank)).abs() < 0.05);
        assert!((curves.success_rate[size - 1] - mean(|rank| f64::from(rank <= 4.0))).abs() < 0.01);
    }
}

#[test]
fn keys_that_differ_are_ranked_by_offset() {
    let values = quarters(9 * 200, 20);
    let ranks = |key_of: fn(usize) -> usize| {
        let mut evidence = Evidence::new(256).unwrap();
        let class_of = |row, guess| weight(row ^ key_of(row), guess);
        evidence
            .record_batch(&Given(9), Traces::new(&values, 9).unwrap(), key_of, class_of)
            .unwrap();
        evidence.ranks().collect::<Vec<_>>()
    };
    assert_eq!(ranks(|_| 0), ranks(|row| row * 37 % 256));
}

#[test]
fn a_classifier_that_outputs_its_prior_is_at_chance() {
    // Shares that `f32` must round.
    for prior in [BINOMIAL, [3.0, 31.0, 110.0, 217.0, 280.0, 214.0, 111.0, 30.0, 0.0]] {
        let outputs = prior.map(|weight| (weight / prior.iter().sum::<f64>()) as f32).repeat(3000);
        let target = KeyTarget { guesses: 256, key_of: |_| 0x2b, class_of: weight };
        let (model, traces) = (Posteriors::new(&prior).unwrap(), Traces::new(&outputs, 9).unwrap());
        let result =
            attack(&model, &traces, &target, &Orders::default(), Monitor::default()).unwrap();
        assert_eq!(result.curves.guessing_entropy, [128.5; 3000]);
        assert!(
            result.curves.success_rate == [0.0; 3000]
                && result.perceived.unwrap().bits.abs() < 1e-6
        );
    }
}

#[test]
fn an_impossible_class_is_not_the_end_and_nan_is_refused() {
    let mut scores = KeyScores::<[i64; 2]>::fixed();
    scores.record(&[f64::NEG_INFINITY, 0.0], |guess| guess).unwrap();
    scores.record(&[f64::NEG_INFINITY; 2], |guess| guess).unwrap();
    (0..7).for_each(|_| scores.record(&[0.0, -10.0], |guess| guess).unwrap());
    let lead = scores.log_likelihood(0).unwrap() - scores.log_likelihood(1).unwrap();
    assert_eq!((scores.rank(0), lead), (Ok(1.0), 70.0 - 64.0));
    let before = scores.clone();
    assert_eq!(
        scores.record(&[0.0, f64::NAN], |guess| guess),
        Err(Error::Likelihood { row: 0, class: 1 })
    );
    assert!(scores.record(&[-1.0, 0.0], |guess| 2 * guess).is_err() && scores == before);

    for bad in [[0.5, 0.6], [1.5, -0.5], [0.0, 0.0]] {
        let (mut outputs, mut evidence) = (vec![[0.5; 2]; 2000], Evidence::new(2).unwrap());
        outputs[1234] = bad;
        let (model, traces) =
            (Posteriors::new(&[1.0; 2]).unwrap(), Traces::new(outputs.as_flattened(), 2).unwrap());
        let refusal = evidence.record_batch(&model, traces, |_| 0, |_, guess| guess);
        assert_eq!((refusal, evidence.traces()), (Err(Error::Probabilities { row: 1234 }), 0));
    }
}

#[test]
fn a_rate_is_reached_where_it_stays() {
    assert_eq!(traces_to_reach(&[0.1, 0.9, 0.8, 0.9, 1.0], 0.9), Some(4));
    assert_eq!((traces_to_reach(&[1.0, 0.0], 0.9), traces_to_reach(&[], 0.9)), (None, None));
}
