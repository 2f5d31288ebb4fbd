use leak_core::random::Rng;

/// How a byte shows in a trace, before noise.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Leakage {
    /// The number of set bits.
    HammingWeight,
    /// The number of bits that differ from this previous value.
    HammingDistance(u8),
    /// The byte itself.
    Identity,
    /// The sum of the set bits' weights, least significant bit first.
    WeightedBits([f64; 8]),
}

impl Leakage {
    /// The leakage of `value`.
    #[inline(always)]
    pub fn of(&self, value: u8) -> f64 {
        match self {
            Self::HammingWeight => value.count_ones().into(),
            Self::HammingDistance(previous) => (value ^ previous).count_ones().into(),
            Self::Identity => value.into(),
            Self::WeightedBits(weights) => {
                (0..8).map(|bit| weights[bit] * f64::from(value >> bit & 1)).sum()
            }
        }
    }

    /// What setting each bit adds. Every kind is linear in the bits.
    fn steps(&self) -> impl Iterator<Item = f64> {
        (0..8).map(|bit| self.of(1 << bit) - self.of(0))
    }

    /// The variance over uniform bytes: the signal in an SNR.
    pub fn variance(&self) -> f64 {
        self.steps().map(|step| step * step / 4.0).sum()
    }

    /// The least and the greatest leakage.
    pub fn range(&self) -> (f64, f64) {
        let start = (self.of(0), self.of(0));
        self.steps().fold(start, |(low, high), step| (low + step.min(0.0), high + step.max(0.0)))
    }
}

/// Boolean masking: `count` uniformly random bytes whose XOR is `value`.
#[inline(always)]
pub fn split_into_shares(value: u8, count: usize, rng: &mut impl Rng) -> impl Iterator<Item = u8> {
    let mut rest = value;
    (0..count).rev().map(move |left| {
        let share = if left == 0 { rest } else { random_byte(rng) };
        rest ^= share;
        share
    })
}

#[inline(always)]
pub(crate) fn random_byte(rng: &mut impl Rng) -> u8 {
    (rng.next_u64() >> 56) as u8
}
