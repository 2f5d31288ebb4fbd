//! The simulator against known values, and its traces against its exact MI.

use approx::{assert_abs_diff_eq, assert_relative_eq};
use leak_sim::Scenario::{Bivariate, Masked, SplitShares, Unprotected};
use leak_sim::{
    Adc, Error, Generator, Leakage, Noise, Sample, SeedableRng, Simulator, split_into_shares,
};

fn simulate<T: Sample>(simulator: &Simulator, n: usize) -> (Vec<T>, Vec<u8>) {
    let (mut traces, mut plaintexts) = (vec![T::default(); n * simulator.samples()], vec![0; n]);
    simulator.fill(&mut traces, &mut plaintexts).unwrap();
    (traces, plaintexts)
}

#[test]
fn exact_mi_of_the_papers_scenarios() {
    let expected = [
        (10.0, [1.72691, 3.41401, 0.307742]),
        (1.0, [0.499875, 0.998865, 0.0236377]),
        (0.1, [0.0687516, 0.137498, 0.0012639]),
        (0.01, [0.00717765, 0.0143552, 0.0000173357]),
    ];
    for (snr, values) in expected {
        for (scenario, value) in [Unprotected, Bivariate, Masked].into_iter().zip(values) {
            assert_relative_eq!(
                Simulator::new(scenario, snr).exact_mi().unwrap(),
                value,
                max_relative = 5e-6
            );
        }
    }
    for (scenario, value) in [(Unprotected, 2.544198), (Masked, 1.077305)] {
        assert_abs_diff_eq!(
            Simulator::new(scenario, f64::INFINITY).exact_mi().unwrap(),
            value,
            epsilon = 1e-6
        );
    }
}

/// With few codes, counting a million traces gives the MI to about 0.002 bit.
#[test]
fn traces_carry_the_exact_mi() {
    let weights = Leakage::WeightedBits([1.0, -0.5, 2.0, 1.0, 0.3, 0.0, 1.5, -1.0]);
    for simulator in [
        Simulator::new(Unprotected, 3.0).leakage(weights),
        Simulator::new(Unprotected, 3.0).leakage(Leakage::HammingDistance(0x13)),
        Simulator::new(Unprotected, 5.0).leakage(Leakage::Identity),
        Simulator::new(Unprotected, 5.0).parallel_sboxes(3),
        Simulator::new(Bivariate, 2.0),
        Simulator::new(Masked, 50.0).shares(3),
        Simulator::new(SplitShares, 10.0),
        Simulator::new(SplitShares, 30.0).parallel_sboxes(1),
    ] {
        let (simulator, n) = (simulator.adc(4), 1_000_000);
        let (traces, plaintexts) = simulate::<u8>(&simulator, n);
        let mut counts = [[0.0; 256]; 9];
        for (trace, plaintext) in traces.chunks(simulator.samples()).zip(plaintexts) {
            let bin = trace.iter().fold(0, |bin, &code| 16 * bin + usize::from(code));
            counts[simulator.label(plaintext).count_ones() as usize][bin] += 1.0 / n as f64;
        }
        let entropy = |p: f64| if p > 0.0 { -p * p.log2() } else { 0.0 };
        let counted = counts.iter().map(|row| entropy(row.iter().sum())).sum::<f64>()
            + (0..256).map(|bin| entropy(counts.iter().map(|row| row[bin]).sum())).sum::<f64>()
            - counts.as_flattened().iter().map(|&p| entropy(p)).sum::<f64>();
        let exact = simulator.exact_mi_of(|output| output.count_ones() as u8).unwrap();
        assert_abs_diff_eq!(counted, exact, epsilon = 0.004);
    }
}

#[test]
fn noise_is_standard_normal() {
    let (mut rng, mut noise, n) = (Generator::seed_from_u64(1), Noise::default(), 2_000_000);
    let mut draws: Vec<f64> = (0..n).map(|_| noise.draw(&mut rng)).collect();
    for lag in [1, 16] {
        let product = draws.iter().zip(&draws[lag..]).map(|(a, b)| a * b).sum::<f64>();
        assert_abs_diff_eq!(product / n as f64, 0.0, epsilon = 0.003);
    }
    draws.sort_by(f64::total_cmp);
    let gaps = draws
        .iter()
        .enumerate()
        .map(|(i, x)| (libm::erfc(-x / 2f64.sqrt()) / 2.0 - i as f64 / n as f64).abs());
    // Kolmogorov's test at the level 0.001.
    assert!(gaps.fold(0.0, f64::max) < 1.95 / (n as f64).sqrt());
}

#[test]
fn shares_recombine_and_the_adc_clips() {
    let mut rng = Generator::seed_from_u64(2);
    for count in 1..40 {
        assert_eq!(split_into_shares(0xa7, count, &mut rng).fold(0, |a, b| a ^ b), 0xa7);
    }
    let adc = Adc::new(8, -1.0, 1.0).unwrap();
    assert_eq!([-9.0, -1.0, 0.0, 0.999, 9.0].map(|x| adc.convert(x)), [0, 0, 128, 255, 255]);
}

#[test]
fn a_seed_gives_the_same_traces_however_they_are_drawn() {
    let plain = Simulator::new(Unprotected, 1.0);
    for simulator in [
        Simulator::new(SplitShares, 1.0).pulse(5, 0.5).seed(3),
        plain,
        plain.leakage(Leakage::Identity).adc(8),
    ] {
        let ((traces, plaintexts), samples) =
            (simulate::<f32>(&simulator, 5000), simulator.samples());
        let (mut run, mut trace) = (simulator.run(1500).unwrap(), vec![0f32; samples]);
        for row in 1500..5000 {
            assert_eq!(run.next_trace(&mut trace), Ok(plaintexts[row]));
            assert_eq!(trace, traces[samples * row..][..samples]);
        }
        let (mut later, mut their_plaintexts) = (vec![0f32; 3500 * samples], [0; 3500]);
        simulator.fill_from(1500, &mut later, &mut their_plaintexts).unwrap();
        assert_eq!(
            (&later[..], &their_plaintexts[..]),
            (&traces[1500 * samples..], &plaintexts[1500..])
        );

        let labels = plaintexts.iter().map(|&plaintext| simulator.label(plaintext)).collect();
        let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
        assert_eq!(pool.install(|| simulator.simulate(5000)), Ok((traces, labels)));
    }
}

#[test]
fn a_seeds_values_are_pinned() {
    let (traces, plaintexts) = simulate::<f64>(&Simulator::new(Masked, 1.0).seed(1), 3);
    assert_eq!(
        (traces, plaintexts),
        (vec![7.195351893464954, 9.766140258267576, 7.2461102543226765], vec![112, 128, 152])
    );
}

#[test]
fn bad_settings_are_refused() {
    let sound = Simulator::new(Unprotected, 1.0);
    for simulator in
        [Simulator::new(Masked, f64::NAN), sound.shares(0), sound.pulse(4, 1.0), sound.adc(17)]
    {
        assert!(matches!(simulator.run::<f64>(0), Err(Error::Setting { .. })));
    }
    assert!(sound.run::<u8>(0).is_err() && sound.adc(9).run::<u8>(0).is_err());
    assert!(sound.pulse(4, 0.0).adc(8).exact_mi().is_err());
    assert!(matches!(sound.fill(&mut [0.0; 3], &mut [0; 2]), Err(Error::Shape { .. })));
}
