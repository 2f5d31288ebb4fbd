//! The model that an attack chooses for itself.

use leak_metrics::{KeyTarget, Orders, attack, traces_to_reach};
use leak_models::{Family, Label, Model, Monitor, Traces, profile};
use leak_sim::aes::SBOX;
use leak_sim::{Scenario, Simulator, StandIn};

#[test]
fn it_finds_the_shares_of_a_masked_value() {
    let device = Simulator::new(Scenario::SplitShares, 10.0).pulse(7, 0.3).key(77);
    let (mut values, mut plaintexts) = (vec![0f32; 14 * 22_000], vec![0; 22_000]);
    device.fill(&mut values, &mut plaintexts).unwrap();
    let labels: Vec<Label> = plaintexts[2000..].iter().map(|&p| device.label(p)).collect();
    let traces = Traces::new(&values, 14).unwrap();
    let model =
        profile(&traces.rows(2000..22_000), &labels, 256, None, Monitor::default()).unwrap();
    assert!(matches!(model.choice.family, Family::Template { products: true, .. }));

    let class_of = |row: usize, guess: usize| SBOX[usize::from(plaintexts[row]) ^ guess].into();
    let target = KeyTarget { guesses: 256, key_of: |_| 77, class_of };
    let result =
        attack(&model, &traces.rows(0..2000), &target, &Orders::default(), Monitor::default())
            .unwrap();
    assert!(traces_to_reach(&result.curves.success_rate, 0.9).unwrap() < 300);
}

#[test]
fn an_absent_class_is_the_mixture_of_the_others() {
    let labels: Vec<Label> = (0..900).map(|row| [1, 1, 3][row % 3]).collect();
    let values =
        (0..900).flat_map(|row| [row as f64 % 5.0, (row % 7) as f64 + f64::from(labels[row])]);
    let values: Vec<f64> = values.collect();
    let model =
        profile(&Traces::new(&values, 2).unwrap(), &labels, 5, Some(&[1]), Monitor::default())
            .unwrap();
    assert!(model.absent_classes().eq([0, 2, 4]) && model.choice.samples == [1]);
    let mut out = [0.0; 5];
    model.log_likelihoods(&[0.0, 2.0], &mut out).unwrap();
    let mixture = (2.0 / 3.0 * out[1].exp() + out[3].exp() / 3.0).ln();
    assert!(
        out[1] > out[3] + 1.0 && [0, 2, 4].iter().all(|&class| (out[class] - mixture).abs() < 1e-9)
    );
}

#[test]
fn the_stand_ins_leak_as_much_as_they_say() {
    for (&set, snr) in StandIn::ALL.iter().zip([6.0, 0.04, 0.01]) {
        let (mut values, mut texts) = (vec![0u8; 12_000 * set.samples()], vec![[0; 16]; 12_000]);
        set.fill(4, 0, &mut values, &mut texts).unwrap();
        let (traces, mut later) =
            (Traces::new(&values, set.samples()).unwrap(), vec![0; set.samples()]);
        set.fill(4, 77, &mut later, &mut [[0; 16]]).unwrap();
        assert_eq!(later, traces.row(77));
        let labels: Vec<Label> = texts.iter().map(|text| set.label(text)).collect();
        assert!((3130..3430).contains(&labels.iter().filter(|&&label| label == 4).count()));
        let found =
            leak_metrics::scan(&traces, &labels, leak_metrics::Metric::Snr, Monitor::default());
        let best = found.unwrap().into_iter().fold(0.0, f64::max);
        assert!((0.7..1.5).contains(&(best / snr)), "{set:?}: {best}");
    }
}
