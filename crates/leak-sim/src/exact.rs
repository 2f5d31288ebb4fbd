//! The mutual information of a simulated device, by quadrature.

use core::f64::consts::{FRAC_1_SQRT_2, TAU};

use leak_core::math::{bits, ln};
use leak_core::quadrature::for_each_node;
use leak_core::simd::vectorized;
use leak_core::{Error, Result};

use crate::aes::INVERSE_SBOX;
use crate::{Adc, Leakage, Scenario, Simulator};

/// A number for each byte, or for each level that a leak can take.
type PerByte = [f64; 256];

/// The most shares, and parallel S-boxes, whose weights sum to a byte.
const MAX_TERMS: usize = 31;

impl Simulator {
    /// The MI between the S-box output and a whole trace, in bits (Eq. 3 and 4 of Bronchain et al.).
    ///
    /// # Errors
    /// It is not known for an ADC on pulses of several samples, for masking with other than
    /// Hamming weight leakage, for more than two split shares, or past 31 shares or S-boxes.
    pub fn exact_mi(&self) -> Result<f64> {
        self.exact_mi_of(|output| output)
    }

    /// Like [`exact_mi`](Self::exact_mi), for a `label` of the S-box output such as its Hamming weight.
    pub fn exact_mi_of(&self, label: impl Fn(u8) -> u8) -> Result<f64> {
        let channel = Channel::new(self)?;
        let labels: [u8; 256] = core::array::from_fn(|output| label(output as u8));
        let mut sizes = [0.0; 256];
        labels.iter().for_each(|&label| sizes[usize::from(label)] += 1.0);

        let mut nats = 0.0;
        let mut add = |likelihood: &dyn Fn(usize) -> f64| {
            let mut joint = [0.0; 256];
            (0..256).for_each(|output| joint[usize::from(labels[output])] += likelihood(output));
            nats += information(&mut joint, &sizes);
        };
        let by_weight = |output: usize| output.count_ones() as usize;
        let level = |byte: u8| usize::from(channel.level_of[usize::from(byte)]);
        match (self.scenario, self.leaks()) {
            (Scenario::Masked, _) => {
                let sums: [PerByte; 9] =
                    core::array::from_fn(|weight| summed_shares(weight, self.shares));
                channel.for_each_outcome(|mass| {
                    let masses = sums.each_ref().map(|sum| leak_core::math::dot(sum, mass));
                    add(&|output| masses[by_weight(output)]);
                });
            }
            (_, 1) => channel.for_each_outcome(|mass| add(&|output| mass[level(output as u8)])),
            (Scenario::Bivariate, _) => channel.for_each_outcome(|first| {
                channel.for_each_outcome(|second| {
                    add(&|output| first[level(INVERSE_SBOX[output])] * second[level(output as u8)]);
                });
            }),
            _ => {
                let fair: [PerByte; 9] = core::array::from_fn(binomial);
                channel.for_each_outcome(|first| {
                    channel.for_each_outcome(|second| {
                        let masses: [f64; 9] = core::array::from_fn(|weight| {
                            // The mask has i bits among the output's ones, and j among its zeros.
                            let masks =
                                (0..=weight).flat_map(|i| (0..=8 - weight).map(move |j| (i, j)));
                            let chance = |i: usize, j: usize| fair[weight][i] * fair[8 - weight][j];
                            masks
                                .map(|(i, j)| chance(i, j) * first[i + j] * second[weight - i + j])
                                .sum()
                        });
                        add(&|output| masses[by_weight(output)]);
                    });
                });
            }
        }
        Ok(bits(nats).max(0.0))
    }
}

/// One outcome's term of the MI, from each label's likelihood summed over its `sizes` outputs.
fn information(joint: &mut PerByte, sizes: &PerByte) -> f64 {
    let mean = joint.iter().sum::<f64>() / 256.0;
    vectorized(
        #[inline(always)]
        || {
            for (mass, size) in joint.iter_mut().zip(sizes) {
                *mass = if *mass > 1e-200 { *mass * ln(*mass / (size * mean)) } else { 0.0 };
            }
        },
    );
    joint.iter().sum::<f64>() / 256.0
}

/// The distribution of the number of ones among `bits` fair bits.
fn binomial(bits: usize) -> PerByte {
    let mut chances = [0.0; 256];
    chances[0] = libm::exp2(-(bits as f64));
    for ones in 1..=bits {
        chances[ones] = chances[ones - 1] * (bits + 1 - ones) as f64 / ones as f64;
    }
    chances
}

/// The distribution of the shares' summed Hamming weights, given the secret's.
fn summed_shares(weight: usize, shares: usize) -> PerByte {
    let fair = binomial(shares);
    (0..8).fold(binomial(0), |sum, bit| {
        // The shares of one bit are fair bits with that bit as their parity.
        let ones = (usize::from(bit < weight)..=shares).step_by(2);
        core::array::from_fn(|total| {
            ones.clone().filter(|&k| k <= total).map(|k| 2.0 * fair[k] * sum[total - k]).sum()
        })
    })
}

/// What lies between the level of one leak and what is observed of it.
struct Channel {
    levels: PerByte,
    count: usize,
    level_of: [u8; 256],
    algorithmic_bits: usize,
    deviation: f64,
    adc: Option<Adc>,
}

impl Channel {
    fn new(device: &Simulator) -> Result<Self> {
        let (_, adc) = device.front_end()?;
        let masked = matches!(device.scenario, Scenario::Masked | Scenario::SplitShares);
        let require =
            |kept, rule| Error::check_setting(kept, "for an exact MI, the simulator", rule);
        require(adc.is_none() || device.length == 1, "have no ADC on long pulses")?;
        require(
            !masked || device.leakage == Leakage::HammingWeight,
            "leak the shares' Hamming weights",
        )?;
        require(device.leaks() <= 2, "have at most two split shares")?;
        require(
            device.shares.max(device.parallel_sboxes) <= MAX_TERMS,
            "have at most 31 shares or S-boxes",
        )?;

        let (mut levels, mut count, mut level_of) = ([0.0; 256], 0, [0; 256]);
        for byte in 0..=255 {
            let level = device.leakage.of(byte);
            let index = levels[..count].iter().position(|&known| known == level).unwrap_or(count);
            (levels[index], level_of[usize::from(byte)]) = (level, index as u8);
            count = count.max(index + 1);
        }
        if device.scenario == Scenario::Masked {
            (levels, count) = (core::array::from_fn(|sum| sum as f64), 8 * device.shares + 1);
        }
        // Noise this small keeps all levels apart, and stands for none.
        let deviation =
            device.effective_deviation().max(1e-7 * libm::sqrt(device.leakage.variance()));
        Ok(Self {
            levels,
            count,
            level_of,
            algorithmic_bits: 8 * device.parallel_sboxes,
            deviation,
            adc,
        })
    }

    /// Calls `visit` with each level's probability of each ADC code, or of each quadrature node.
    fn for_each_outcome(&self, mut visit: impl FnMut(&PerByte)) {
        let levels = &self.levels[..self.count];
        let algorithmic = &binomial(self.algorithmic_bits)[..=self.algorithmic_bits];
        let mut masses = [0.0; 256];
        let mut outcome = |chance: &dyn Fn(f64) -> f64| {
            for (mass, level) in masses.iter_mut().zip(levels) {
                *mass = algorithmic
                    .iter()
                    .zip(0..)
                    .map(|(p, ones)| p * chance(level + f64::from(ones)))
                    .sum();
            }
            visit(&masses);
        };
        if let Some(adc) = self.adc {
            let below = |offset: f64| libm::erfc(-offset / self.deviation * FRAC_1_SQRT_2) / 2.0;
            for (low, high) in (0..=adc.top()).map(|code| adc.edges(code)) {
                outcome(&|mean| below(high - mean) - below(low - mean));
            }
        } else {
            let means = (0..algorithmic.len())
                .flat_map(|ones| levels.iter().map(move |level| level + ones as f64));
            for_each_node(means.map(|mean| (mean, self.deviation)), |x, weight| {
                outcome(&|mean| {
                    let z = (x - mean) / self.deviation;
                    weight * libm::exp(-z * z / 2.0) / (self.deviation * libm::sqrt(TAU))
                });
            });
        }
    }
}
