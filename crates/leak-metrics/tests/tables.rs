//! Metrics of tables, against known values and the theorems behind them.

use approx::assert_abs_diff_eq;
use leak_metrics::{
    Codes, Error, Generator, Histograms, Prior, Resolution, Rng, SeedableRng, Table, UpperBound,
    bootstrap, entropy, masking_bound, traces_needed,
};
use leak_sim::{Scenario, Simulator};

const COUNTS: [u32; 12] = [8, 3, 1, 0, 2, 6, 3, 1, 0, 1, 5, 10];

#[test]
fn the_worked_example() {
    let mut totals = [0; 3];
    let table = Table::new(&COUNTS, &mut totals).unwrap();
    assert_abs_diff_eq!(table.ehi(Prior::Uniform).unwrap().bits, 0.620250916, epsilon = 1e-9);
    assert_abs_diff_eq!(table.ehi(Prior::Observed).unwrap().bits, 0.641621512, epsilon = 1e-9);
    assert_abs_diff_eq!(
        table.ehi(Prior::Given(&[3.0, 3.0, 4.0])).unwrap().bits,
        0.641621512,
        epsilon = 1e-9
    );
    assert_abs_diff_eq!(
        table.ehi_as::<f32>(Prior::Observed).unwrap().bits,
        0.6416215,
        epsilon = 1e-6
    );
    assert_abs_diff_eq!(table.mi_estimate().unwrap().bits, 0.555710054, epsilon = 1e-9);

    let mut own = [0.0; 3];
    table.class_information(Prior::Uniform, &mut own).unwrap();
    assert_abs_diff_eq!(own.iter().sum::<f64>() / 3.0, 0.620250916, epsilon = 1e-9);
    let (weights, mut totals) = (COUNTS.map(|count| f64::from(count) / 7.0), [0.0; 3]);
    assert_abs_diff_eq!(
        Table::new(&weights, &mut totals).unwrap().ehi(Prior::Observed).unwrap().bits,
        0.641621512,
        epsilon = 1e-9
    );
}

#[test]
fn a_binary_symmetric_channel_has_its_capacity() {
    let mi = Table::new(&[0.89, 0.11, 0.11, 0.89], &mut [0.0; 2])
        .unwrap()
        .mutual_information(Prior::Uniform)
        .unwrap();
    let noise = -0.89 * 0.89f64.log2() - 0.11 * 0.11f64.log2();
    assert_abs_diff_eq!(mi, 1.0 - noise, epsilon = 1e-12);
    assert_abs_diff_eq!(entropy(&[89.0, 0.0, 11.0]).unwrap(), noise, epsilon = 1e-12);
}

#[test]
fn absent_classes_are_left_out_and_one_class_is_refused() {
    let (same, mut totals) = ([5u32, 5, 0, 0, 7, 7], [0; 3]);
    assert_abs_diff_eq!(
        Table::new(&same, &mut totals).unwrap().ehi(Prior::Uniform).unwrap().bits,
        0.0,
        epsilon = 1e-15
    );
    assert_eq!(
        Table::new(&[0u32, 0, 1, 2], &mut [0; 2]).unwrap().upper_bound(0.99),
        Err(Error::SingleClass { class: 1 })
    );
    assert_eq!(
        Table::new(&[0u32; 4], &mut [0; 2]).unwrap().ehi(Prior::Observed),
        Err(Error::NoTraces)
    );
    assert!(Table::new(&[0.5, -0.1], &mut [0.0; 2]).is_err());
}

#[test]
fn few_traces_give_the_ceiling_of_all_classes() {
    let upper = Table::new(&[4u32, 3, 3, 4, 0, 0], &mut [0; 3]).unwrap().upper_bound(0.99).unwrap();
    assert_eq!((upper.bits, upper.resolution), (3f64.log2(), Resolution::Ceiling));
}

/// Theorem 5 of Bronchain et al.
#[test]
fn mean_ehi_falls_with_the_traces_and_stays_above_the_mi() {
    for scenario in [Scenario::Unprotected, Scenario::Masked] {
        let (device, runs) = (Simulator::new(scenario, 1.0).adc(6).key(0), 60);
        let mut means = [0.0; 4];
        for seed in 0..runs {
            let mut run = device.seed(seed).run(0).unwrap();
            let (mut histogram, mut trace, mut row) =
                (Histograms::<u32>::new(256, 1, 64, Codes::new(0)).unwrap(), [0u8], 0);
            for (mean, end) in means.iter_mut().zip([512, 2048, 16_384, 131_072]) {
                // The theorem takes equally many traces of each class.
                while row < end {
                    run.next_trace_for(row as u8, &mut trace).unwrap();
                    histogram.record(&trace, device.label(row as u8)).unwrap();
                    row += 1;
                }
                *mean +=
                    histogram.table(0).unwrap().ehi(Prior::Uniform).unwrap().bits / runs as f64;
            }
        }
        let excess = means.map(|mean| mean - device.exact_mi().unwrap());
        assert!(excess.is_sorted_by(|a, b| a > b) && (0.0..0.1).contains(&excess[3]), "{excess:?}");
    }
}

#[test]
fn bounds_on_attacks() {
    let share = UpperBound::given(0.1, 256, 0.99).unwrap();
    let masked = masking_bound(&[share, share], 8).unwrap();
    assert_abs_diff_eq!(masked.bits, 0.0132644, epsilon = 1e-7);
    assert_abs_diff_eq!(masked.confidence, 0.98, epsilon = 1e-12);
    assert_abs_diff_eq!(
        masking_bound(&[share, UpperBound::ceiling(256, 0.99)], 8).unwrap().bits,
        0.1,
        epsilon = 1e-12
    );

    assert_abs_diff_eq!(traces_needed(&share, 8, 1.0).unwrap(), 80.0, epsilon = 1e-9);
    assert_abs_diff_eq!(
        traces_needed(&share, 8, 0.5).unwrap(),
        (7.0 - 255f64.log2() / 2.0) / 0.1,
        epsilon = 1e-9
    );
    assert_eq!(traces_needed(&share, 8, 0.001), Ok(0.0));
    let of_weights = UpperBound::given(0.1, 9, 0.99).unwrap();
    assert!(
        traces_needed(&of_weights, 8, 0.9).is_err() && masking_bound(&[of_weights; 2], 8).is_err()
    );
}

#[test]
fn the_bootstrap_of_a_mean_has_the_normal_width() {
    let mut rng = Generator::seed_from_u64(0);
    let coins: Vec<f64> = (0..2500).map(|_| (rng.next_u64() >> 63) as f64).collect();
    let mean =
        |rows: &[usize]| Ok(rows.iter().map(|&row| coins[row]).sum::<f64>() / rows.len() as f64);
    let spread = bootstrap(coins.len(), 3999, 0.95, 1, mean).unwrap();
    assert_abs_diff_eq!(spread.high - spread.value, 0.0196, epsilon = 0.0015);
    assert_abs_diff_eq!(spread.value - spread.low, 0.0196, epsilon = 0.0015);
    assert!(bootstrap(coins.len(), 20, 0.99, 1, mean).is_err());
}
