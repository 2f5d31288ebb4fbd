//! Neighbours and ENN against brute force.

use leak_balance::{
    Balancer, Generator, Label, Method, Rng, Rule, Sample, SeedableRng, Spare, Traces,
    nearest_neighbours,
};

/// Values from 0 to 1, made into samples by `shape`, which is told the row too.
fn random<T>(rows: usize, samples: usize, shape: impl Fn(usize, f64) -> T) -> Vec<T> {
    let mut rng = Generator::seed_from_u64((rows * samples) as u64);
    (0..rows * samples)
        .map(|i| shape(i / samples, f64::from(rng.next_u32()) / 2f64.powi(32)))
        .collect()
}

fn brute_force<T: Sample>(traces: Traces<'_, T>, count: usize) -> Vec<u32> {
    let nearest = |(row, own): (usize, &[T])| {
        let distance = |other: &[T]| -> f64 {
            own.iter().zip(other).map(|(a, b)| (a.widen() - b.widen()).powi(2)).sum()
        };
        let mut all: Vec<(f64, u32)> = traces.iter().map(distance).zip(0..).collect();
        all.remove(row);
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all[..count].iter().map(|&(_, other)| other).collect::<Vec<_>>()
    };
    traces.iter().enumerate().flat_map(nearest).collect()
}

fn check<T: Sample>(values: &[T], samples: usize, count: usize) {
    let traces = Traces::new(values, samples).unwrap();
    let mut found = vec![0; traces.len() * count];
    nearest_neighbours(traces, count, &mut found).unwrap();
    assert!(
        found == brute_force(traces, count),
        "{} × {samples}, {count} neighbours",
        traces.len()
    );
}

#[test]
fn every_type_and_shape() {
    for (rows, samples, count) in [
        (2, 1, 1),
        (32, 3, 5),
        (33, 2, 32),
        (200, 9, 128),
        (1100, 1, 3),
        (1600, 2, 5),
        (700, 51, 3),
        (150, 2500, 2),
    ] {
        check(&random(rows, samples, |_, x| (256.0 * x) as u8), samples, count);
        check(&random(rows, samples, |_, x| (7.0 * x - 3.5) as i8), samples, count);
        check(&random(rows, samples, |_, x| (65_536.0 * x) as u16), samples, count);
        check(
            &random(rows, samples, |_, x| if x < 0.5 { i16::MIN } else { i16::MAX }),
            samples,
            count,
        );
        check(&random(rows, samples, |_, x| x as f32), samples, count);
        check(&random(rows, samples, |_, x| x * 1e-30), samples, count);
    }
}

#[test]
fn an_offset_costs_no_precision() {
    check(&random(1500, 50, |_, x| 30_000.0 + x as f32), 50, 5);
    check(&random(1500, 3, |row, x| [30_000.0, -30_000.0][row % 2] + x as f32), 3, 5);
}

#[test]
fn duplicated_rows_tie_by_row_number() {
    check(&random(200, 20, |_, x| x as f32).repeat(7), 20, 3);
    check(&random(200, 20, |_, x| x as f32).repeat(7), 20, 10);
    check(&[7u8; 1200], 2, 4);
}

#[test]
fn glitches_and_heavy_tails_change_nothing() {
    check(&random(1300, 8, |row, x| if row % 100 == 0 { 1e50 * x } else { x }), 8, 3);
    check(&random(1300, 8, |row, x| if row % 97 == 1 { 1e9 + x } else { 0.0 }), 8, 3);
    check(&random(1300, 4, |_, x| (3.1 * (x - 0.5)).tan().powi(3)), 4, 3);
}

#[test]
fn enn_keeps_what_each_rule_says() {
    let labels: Vec<Label> = random(1200, 1, |_, x| (4.0 * x * x) as Label);
    let mut values = random(1200, 6, |row, x| 30_000.0 + x as f32 + 0.2 * f32::from(labels[row]));
    values.copy_within(..600, 600);
    let traces = Traces::new(&values, 6).unwrap();
    for count in [1, 3, 4] {
        let near = brute_force(traces, count);
        for rule in [Rule::Majority, Rule::All, Rule::Mode] {
            let stays = |&row: &usize| {
                let (mut votes, own) = ([0; 4], usize::from(labels[row]));
                near[row * count..][..count]
                    .iter()
                    .for_each(|&i| votes[usize::from(labels[i as usize])] += 1);
                match rule {
                    Rule::All => votes[own] == count,
                    Rule::Mode => {
                        votes.iter().position(|v| Some(v) == votes.iter().max()) == Some(own)
                    }
                    _ => count - votes[own] <= count / 2,
                }
            };
            let enn =
                Balancer::new(Method::Enn).enn_neighbours(count).rule(rule).spare(Spare::Nothing);
            let kept = enn.balance(traces, &labels).unwrap().origins;
            assert!(kept.iter().map(|origin| origin.row as usize).eq((0..1200).filter(stays)));
            assert!((20..1100).contains(&kept.len()));
        }
    }
}
