use leak_core::storage::Storage;
use leak_core::{Error, Result, Sample, Sum};

use crate::PowerSums;

impl<T: Sample, A: Sum, const P: usize, S: Storage> PowerSums<T, A, P, S> {
    /// Writes each sample's Welch statistic of `order` 1 or 2, class 0 against class 1.
    ///
    /// t = (m₀ − m₁) / √(v₀/n₀ + v₁/n₁), where m and v are the mean and variance of the samples
    /// (order 1) or of their squared deviations (order 2). Variances divide by n, as in SCALib.
    /// For many independent traces, t is standard normal where the two classes agree in that moment.
    /// A constant sample gives NaN. Order 2 needs [`HigherMoments`](crate::HigherMoments).
    pub fn t_test(&self, order: u32, out: &mut [f64]) -> Result<()> {
        Error::check_setting(
            order == 1 || (order == 2 && P >= 4),
            "a t-test's order",
            "be 1, or 2 with higher moments",
        )?;
        Error::check_shape("classes for a t-test", 2, self.shape().classes)?;
        Error::check_shape("samples", self.shape().samples, out.len())?;
        let needed = order as usize + 1;
        for (sample, out) in out.iter_mut().enumerate() {
            let side = |class: usize| {
                let count =
                    Some(self.counts()[class] as f64).filter(|&count| count >= needed as f64)?;
                let central = self.central_moments(class, sample)?;
                let (second, fourth) = (central[1], central[P - 1]);
                let (mean, variance) = if order == 1 {
                    (self.mean(class, sample)?, second)
                } else {
                    (second, fourth - second * second)
                };
                Some((mean, variance.max(0.0) / count))
            };
            let [first, second] =
                [0, 1].map(|class| side(class).ok_or(Error::TooFewTraces { class, needed }));
            let (first, second) = (first?, second?);
            let (gap, variance) = (first.0 - second.0, first.1 + second.1);
            *out = crate::snr::ratio(gap, libm::sqrt(variance), gap * gap + variance);
        }
        Ok(())
    }
}
