//! What must hold of any traces. The cases are seeded.

use approx::assert_relative_eq;
use leak_balance::{Balancer, Method};
use leak_metrics::{Generator, Metric, Monitor, Rng, SeedableRng, entropy, ghi_scratch_len, scan};
use leak_models::*;
use leak_sim::Noise;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

/// The codes lie below this.
const CODES: usize = 64;

#[derive(Clone, Debug)]
struct Campaign {
    classes: usize,
    samples: usize,
    values: Vec<u8>,
    labels: Vec<Label>,
}

impl Campaign {
    fn traces(&self) -> Traces<'_, u8> {
        Traces::new(&self.values, self.samples).unwrap()
    }

    fn converted<T>(&self, convert: impl Fn(f64) -> T) -> Vec<T> {
        self.values.iter().map(|&value| convert(value.into())).collect()
    }

    fn histograms(&self, dropped: u8) -> Histograms {
        let codes = Codes::new(0).dropping(dropped);
        let mut histograms =
            Histograms::new(self.classes, self.samples, CODES >> dropped, codes).unwrap();
        histograms.record_batch(self.traces(), &self.labels).unwrap();
        histograms
    }

    fn ehi(&self, dropped: u8) -> f64 {
        self.histograms(dropped).table(0).unwrap().ehi(Prior::Observed).unwrap().bits
    }

    /// SNR, gHI and the PI of a template, on `values` in place of its own.
    fn gaussian_metrics<T: Sample>(&self, values: &[T]) -> Vec<f64> {
        let traces = Traces::new(values, self.samples).unwrap();
        let fit =
            |sums: &Covariance<T>| Ok(vec![Template::fit(sums, &TemplateSettings::default())?]);
        let empty = Covariance::new(self.classes, self.samples).unwrap();
        let (sums, pi) = cross_validate(traces, &self.labels, 5, empty, fit).unwrap();
        let (plain, debiased) = sums.ghi(&mut vec![0.0; ghi_scratch_len(self.samples)]).unwrap();
        let mut metrics = scan(&traces, &self.labels, Metric::Snr, Monitor::default()).unwrap();
        metrics.extend([plain.bits, debiased.bits, pi[0].bits]);
        metrics
    }
}

prop_compose! {
    /// Uneven classes, each present, from no leakage to a strong one.
    fn campaigns()(classes in 2..10usize, samples in 1..12usize, traces in 100..1500usize, signal in 0.0..6f64, seed: u64) -> Campaign {
        let (mut rng, mut noise) = (Generator::seed_from_u64(seed), Noise::default());
        let mut any_class = || rng.next_u32() as usize % classes;
        let label = |row: usize| if row < 2 * classes { row / 2 } else { any_class().min(any_class()) } as Label;
        let labels: Vec<Label> = (0..traces).map(label).collect();
        let mut code = |label: Label| (8.0 + signal * f64::from(label) + 2.0 * noise.draw(&mut rng)).min(CODES as f64 - 1.0) as u8;
        let values = (0..traces * samples).map(|index| code(labels[index / samples])).collect();
        Campaign { classes, samples, values, labels }
    }
}

proptest! {
    #![proptest_config(Config { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn ehi_lies_from_zero_to_the_labels_entropy(campaign in campaigns()) {
        let mut shares = vec![0.0; campaign.classes];
        Prior::Observed.probabilities(&campaign.labels, &mut shares)?;
        assert!((0.0..=entropy(&shares)? + 1e-12).contains(&campaign.ehi(0)));
    }

    /// `certify` would raise an upper end that lay below the lower, so that end is found apart.
    #[test]
    fn the_lower_end_is_not_above_the_upper(campaign in campaigns()) {
        let settings = CertifySettings::default().samples(&[0]);
        let lower = certify(&campaign.traces(), &campaign.labels, &settings)?.interval.lower;
        let upper = campaign.histograms(0).table(0)?.upper_bound(settings.confidence)?;
        assert!((0.0..=upper.bits).contains(&lower));
    }

    #[test]
    fn renaming_the_classes_changes_nothing(campaign in campaigns(), names in Just((0..9).collect::<Vec<Label>>()).prop_shuffle()) {
        let names: Vec<Label> = names.into_iter().filter(|&name| usize::from(name) < campaign.classes).collect();
        let labels = campaign.labels.iter().map(|&label| names[usize::from(label)]).collect();
        let [ours, renamed] = [campaign.clone(), Campaign { labels, ..campaign }].map(|campaign| {
            let upper = campaign.histograms(0).table(0).unwrap().upper_bound(0.99).unwrap();
            let snr = scan(&campaign.traces(), &campaign.labels, Metric::Snr, Monitor::default());
            [vec![campaign.ehi(0), upper.bits], snr.unwrap()].concat()
        });
        assert_relative_eq!(ours[..], renamed[..], max_relative = 1e-10);
    }

    #[test]
    fn merging_bins_never_raises_ehi(campaign in campaigns()) {
        let values: Vec<f64> = (0..=6).map(|dropped| campaign.ehi(dropped)).collect();
        assert!(values.is_sorted_by(|finer, coarser| finer + 1e-12 >= *coarser), "{values:?}");
    }

    #[test]
    fn shifting_and_scaling_leaves_the_gaussian_metrics(campaign in campaigns(), shift in -1e6..1e6f64, exponent in -20..20, negative: bool) {
        let scale = if negative { -1.0 } else { 1.0 } * 10f64.powi(exponent);
        let moved = campaign.gaussian_metrics(&campaign.converted(|value| (value + shift) * scale));
        let plain = campaign.gaussian_metrics(&campaign.values);
        assert_relative_eq!(moved[..], plain[..], epsilon = 1e-7, max_relative = 1e-7);
    }

    #[test]
    fn single_precision_agrees_with_double(campaign in campaigns()) {
        let (single, double) = (campaign.converted(|code| (code / 7.0) as f32), campaign.converted(|code| code / 7.0));
        let (ours, theirs) = (campaign.gaussian_metrics(&single), campaign.gaussian_metrics(&double));
        assert_relative_eq!(ours[..], theirs[..], epsilon = 1e-5, max_relative = 1e-5);

        let ehi = campaign.histograms(0).table(0)?.ehi_as::<f32>(Prior::Observed)?.bits;
        assert_relative_eq!(f64::from(ehi), campaign.ehi(0), epsilon = 1e-5);

        let mut sums = Covariance::new(campaign.classes, campaign.samples)?;
        sums.record_batch(campaign.traces(), &campaign.labels)?;
        let template = Template::fit(&sums, &TemplateSettings::default())?;
        let narrow = Template::<f32>::load(&template.to_bytes())?;
        let (traces, labels) = (campaign.traces(), &campaign.labels);
        assert_relative_eq!(
            perceived_information(&narrow, traces, labels, Prior::Observed)?.bits,
            perceived_information(&template, traces, labels, Prior::Observed)?.bits,
            epsilon = 1e-5
        );
    }

    #[test]
    fn synthetic_rows_lie_between_their_parents(campaign in campaigns(), seed: u64) {
        fn check<T: Sample>(traces: Traces<'_, T>, labels: &[Label], seed: u64) {
            let balanced = Balancer::new(Method::Smote).seed(seed).balance(traces, labels).unwrap();
            for (origin, row) in balanced.origins.iter().zip(balanced.values.chunks(traces.samples())) {
                let parents = [origin.row, origin.toward].map(|parent| parent as usize);
                assert_eq!(parents.map(|parent| labels[parent]), [origin.label; 2]);
                for ((value, from), to) in row.iter().zip(traces.row(parents[0])).zip(traces.row(parents[1])) {
                    assert!((from..=to).contains(&value) || (to..=from).contains(&value));
                }
            }
        }
        check(campaign.traces(), &campaign.labels, seed);
        check(Traces::new(&campaign.converted(|code| (3e4 - code / 7.0) as f32), campaign.samples)?, &campaign.labels, seed);
    }
}
