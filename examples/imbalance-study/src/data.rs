//! The traces, and what the learners see of them.

use anyhow::{Context, Result};
use leak_io::{File, Source};
use leak_metrics::{Label, Moments, Traces};
use leak_models::{Criterion, points_of_interest};
use leak_sim::aes::Block;
use leak_sim::{StandIn, Target};
use ndarray::{Array2, Axis};

/// The Hamming weights of a byte.
pub const CLASSES: usize = 9;
pub const FEATURES: usize = 50;
pub const DPA_V2: &str = "dpa-v2";

/// Traces of one key; the last are attacked.
pub struct Campaign {
    pub name: &'static str,
    pub key: u8,
    values: Vec<i16>,
    texts: Vec<Block>,
    target: Target,
    byte: usize,
    first_attacked: usize,
}

impl Campaign {
    pub fn simulate(set: StandIn, profiling: usize, attack: usize) -> Result<Self> {
        let mut texts = vec![[0; 16]; profiling + attack];
        let mut values = vec![0; texts.len() * set.samples()];
        set.fill(1, 0, &mut values, &mut texts)?;
        let (target, byte, key) = (set.target(), set.byte(), set.key_byte());
        Ok(Self { name: set.name(), key, values, texts, target, byte, first_attacked: profiling })
    }

    /// Byte 9 of the last round; at most half of the traces are attacked.
    pub fn dpa_v2(path: &str, attack: usize) -> Result<Self> {
        let (file, target, byte) = (File::open(path)?, Target::LastRoundFlips, 9);
        let (array, texts) = (file.traces()?, file.array("ciphertext")?.blocks()?);
        let key = target.round_key(file.array("key")?.blocks()?.first().context("no key")?)[byte];
        let batch = array.read(0..array.traces(), 0..array.samples())?;
        let values = batch.traces::<i16>()?.iter().flatten().copied().collect();
        let first_attacked = texts.len() - attack.min(texts.len() / 2);
        Ok(Self { name: DPA_V2, key, values, texts, target, byte, first_attacked })
    }

    /// The class of an attack trace, were the key `guess`.
    pub fn attack_class(&self, row: usize, guess: u8) -> Label {
        self.class(self.first_attacked + row, guess)
    }

    fn class(&self, row: usize, guess: u8) -> Label {
        self.target.value(&self.texts[row], self.byte, guess).count_ones() as Label
    }
}

/// Rows of features, and their classes.
#[derive(Clone)]
pub struct Set {
    pub rows: Array2<f32>,
    pub labels: Vec<Label>,
}

impl Set {
    pub fn traces(&self) -> Result<Traces<'_, f32>> {
        view(&self.rows)
    }

    pub fn counts(&self) -> [f64; CLASSES] {
        let mut counts = [0.0; CLASSES];
        self.labels.iter().for_each(|&label| counts[usize::from(label)] += 1.0);
        counts
    }
}

pub fn view(rows: &Array2<f32>) -> Result<Traces<'_, f32>> {
    Ok(Traces::new(rows.as_slice().context("the rows have gaps")?, rows.ncols())?)
}

/// The best-correlated samples, standardised. A fifth of the profiling traces is set aside before
/// any remedy, to stop the networks and to calibrate the SVM.
pub struct Split {
    pub training: Set,
    pub validation: Set,
    pub attack: Set,
}

impl Split {
    /// `None` if the campaign has too few traces.
    pub fn new(campaign: &Campaign, profiling: usize) -> Result<Option<Self>> {
        if profiling > campaign.first_attacked {
            return Ok(None);
        }
        let (len, fitted) = (campaign.texts.len(), profiling / 5 * 4);
        let traces = Traces::new(&campaign.values, campaign.values.len() / len)?;
        let labels: Vec<Label> = (0..len).map(|row| campaign.class(row, campaign.key)).collect();
        let mut moments = Moments::new(CLASSES, traces.samples())?;
        moments.record_batch(traces.rows(0..fitted), &labels[..fitted])?;
        let (weights, mut points) =
            (std::array::from_fn::<_, CLASSES, _>(|c| c as f64), [0; FEATURES]);
        let scratch = &mut vec![0.0; traces.samples()];
        points_of_interest(&moments, Criterion::Correlation(&weights), &mut points, scratch)?;
        points.sort_unstable();

        let all =
            Array2::from_shape_fn((len, FEATURES), |(i, j)| f32::from(traces.row(i)[points[j]]));
        let training = all.slice_axis(Axis(0), (0..fitted).into());
        let mean = training.mean_axis(Axis(0)).context("no training traces")?;
        let scaled = (&all - mean) / training.std_axis(Axis(0), 0.0);
        let set = |rows: std::ops::Range<usize>| Set {
            rows: scaled.slice_axis(Axis(0), rows.clone().into()).to_owned(),
            labels: labels[rows].to_vec(),
        };
        let attack = set(campaign.first_attacked..len);
        Ok(Some(Self { training: set(0..fitted), validation: set(fitted..profiling), attack }))
    }
}
