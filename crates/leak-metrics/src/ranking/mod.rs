//! Judges a model by the attack that it gives.
//!
//! Keys are ranked by likelihood, with no prior on the classes. Log-likelihoods are summed as whole
//! multiples of 2⁻¹⁸ nats, so a sum does not depend on the order of the traces, and ties are exact.

mod evidence;
#[cfg(feature = "alloc")]
mod one_call;
mod orders;

use leak_core::storage::prefix;
use leak_core::{Error, Float, Result};

pub use self::evidence::{Evidence, MAX_GUESSES};
pub use self::orders::{Orders, traces_to_reach};
#[cfg(feature = "alloc")]
pub use self::{
    one_call::{Attack, KeyTarget, attack},
    orders::Curves,
};

const UNITS_PER_NAT: f64 = (1 << 18) as f64;

/// No class counts as more than this many nats below a trace's likeliest, so that one impossible
/// class does not rule a key out for good.
const DEPTH: f64 = 64.0;

/// One trace's log-likelihoods, measured from the greatest.
struct Levels<'a, F> {
    log_likelihoods: &'a [F],
    peak: f64,
}

impl<'a, F: Float> Levels<'a, F> {
    #[inline(always)]
    fn new(log_likelihoods: &'a [F]) -> Result<Self> {
        let unusable = |value: &F| value.is_nan() || *value == F::infinity();
        if let Some(class) = log_likelihoods.iter().position(unusable) {
            return Err(Error::Likelihood { row: 0, class });
        }
        let peak = log_likelihoods.iter().fold(f64::MIN, |peak, value| peak.max(value.widen()));
        Ok(Self { log_likelihoods, peak })
    }

    #[inline(always)]
    fn of(&self, class: usize) -> Result<i32> {
        Error::check_index("class", class, self.log_likelihoods.len())?;
        let depth = (self.peak - self.log_likelihoods[class].widen()).min(DEPTH);
        Ok(-((depth * UNITS_PER_NAT + 0.5) as i32))
    }
}

/// The rank of a guess among `guesses`, from the sum of the signs of the others' leads over it.
fn middle_rank(signs: i64, guesses: usize) -> f64 {
    (signs + guesses as i64 + 1) as f64 / 2.0
}

/// An attack on one unknown key, trace by trace: a sum for each guess, and nothing more.
///
/// ```
/// use leak_metrics::KeyScores;
///
/// // The class is the low bit of plaintext XOR key, and this trace looks like class 1.
/// let (mut scores, plaintext) = (KeyScores::<[i64; 4]>::fixed(), 2);
/// scores.record(&[-3.0, -1.0], |guess| (plaintext ^ guess) & 1)?;
/// assert_eq!((scores.rank(1)?, scores.rank(0)?), (1.5, 3.5));
/// # Ok::<(), leak_metrics::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyScores<B> {
    sums: B,
}

impl<const GUESSES: usize> KeyScores<[i64; GUESSES]> {
    /// No traces yet, in an array.
    pub const fn fixed() -> Self {
        Self { sums: [0; GUESSES] }
    }
}

impl<const GUESSES: usize> Default for KeyScores<[i64; GUESSES]> {
    fn default() -> Self {
        Self::fixed()
    }
}

impl<'a> KeyScores<&'a mut [i64]> {
    /// No traces yet, in a buffer with a place for each guess.
    pub fn in_buffer(guesses: usize, buffer: &'a mut [i64]) -> Result<Self> {
        let sums = prefix(buffer, guesses)?;
        sums.fill(0);
        Ok(Self { sums })
    }
}

impl<B: AsRef<[i64]> + AsMut<[i64]>> KeyScores<B> {
    /// Adds a trace, given its log-likelihood under each class and the class that each guess implies.
    pub fn record<F: Float>(
        &mut self,
        log_likelihoods: &[F],
        class_of: impl Fn(usize) -> usize,
    ) -> Result<()> {
        let (levels, sums) = (Levels::new(log_likelihoods)?, self.sums.as_mut());
        (0..sums.len()).try_for_each(|guess| {
            Error::check_index("class", class_of(guess), log_likelihoods.len())
        })?;
        for (guess, sum) in sums.iter_mut().enumerate() {
            *sum += i64::from(levels.of(class_of(guess))?);
        }
        Ok(())
    }

    /// A guess's log-likelihood in nats, up to a term that all guesses share.
    pub fn log_likelihood(&self, guess: usize) -> Result<f64> {
        Error::check_index("guess", guess, self.sums.as_ref().len())?;
        Ok(self.sums.as_ref()[guess] as f64 / UNITS_PER_NAT)
    }

    /// The rank of a guess, from 1. Guesses that tie all get their middle rank.
    pub fn rank(&self, guess: usize) -> Result<f64> {
        let sums = self.sums.as_ref();
        Error::check_index("guess", guess, sums.len())?;
        Ok(middle_rank(sums.iter().map(|sum| (sum - sums[guess]).signum()).sum(), sums.len()))
    }
}
