//! The special functions behind quantiles, p-values and bias corrections.

use core::f64::consts::{FRAC_1_SQRT_2, TAU};

use libm::{erfc, exp, lgamma, log, sqrt};

/// The chance that a standard normal exceeds `z`.
pub fn normal_tail(z: f64) -> f64 {
    erfc(z * FRAC_1_SQRT_2) / 2.0
}

/// The z that a standard normal exceeds with chance `risk`, which is at most ½.
pub fn normal_upper_quantile(risk: f64) -> f64 {
    // The tail's logarithm is concave, so Newton's method from above falls steadily to the root.
    (0..12).fold(sqrt(-2.0 * log(risk)), |z, _| {
        let tail = normal_tail(z);
        z + log(tail / risk) * tail * sqrt(TAU) * exp(z * z / 2.0)
    })
}

/// ψ(x), for x > 0.
pub fn digamma(mut x: f64) -> f64 {
    let mut steps = 0.0;
    while x < 12.0 {
        (steps, x) = (steps + 1.0 / x, x + 1.0);
    }
    let series = [0.0, 1.0 / 12.0, -1.0 / 120.0, 1.0 / 252.0, -1.0 / 240.0, 1.0 / 132.0];
    log(x) - 0.5 / x - leak_core::math::polynomial(1.0 / (x * x), &series) - steps
}

/// The chance that a χ² variable with `freedom` degrees of freedom exceeds `statistic`.
pub fn chi_squared_tail(statistic: f64, freedom: f64) -> f64 {
    let (a, x) = (freedom / 2.0, statistic / 2.0);
    if x <= 0.0 || a <= 0.0 {
        return 1.0;
    }
    if !x.is_finite() {
        return 0.0;
    }
    // Both sums run outward from the Poisson-like term xᵃ·e⁻ˣ/Γ(a + 1), and fall at once.
    let mut term = exp(a * log(x) - x - lgamma(a + 1.0));
    let (mut sum, mut order) = (0.0, a);
    if x < a + 1.0 {
        while term > 1e-17 * sum {
            (sum, order) = (sum + term, order + 1.0);
            term *= x / order;
        }
        return (1.0 - sum).max(0.0);
    }
    while order >= 1.0 && term > 1e-17 * sum {
        term *= order / x;
        (sum, order) = (sum + term, order - 1.0);
    }
    sum + if order == 0.5 { erfc(sqrt(x)) } else { 0.0 }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;

    use super::*;

    /// The expected values are SciPy's.
    #[test]
    fn values_agree_with_scipy() {
        assert_relative_eq!(normal_upper_quantile(0.25), 0.6744897501960817, max_relative = 1e-12);
        assert_relative_eq!(normal_upper_quantile(0.005), 2.575829303548901, max_relative = 1e-12);
        assert_relative_eq!(normal_upper_quantile(1e-12), 7.034483825301131, max_relative = 1e-12);
        assert_relative_eq!(digamma(0.5), -1.9635100260214235, max_relative = 1e-12);
        assert_relative_eq!(digamma(7.0), 1.872784335098467, max_relative = 1e-12);
        assert_relative_eq!(digamma(10000.0), 9.21029037114285, max_relative = 1e-12);
        assert_relative_eq!(chi_squared_tail(0.3, 1.0), 0.583882420770365, max_relative = 1e-8);
        assert_relative_eq!(chi_squared_tail(9.0, 1.0), 0.0026997960632601883, max_relative = 1e-8);
        assert_relative_eq!(
            chi_squared_tail(30.0, 7.0),
            9.495972508134177e-05,
            max_relative = 1e-8
        );
        assert_relative_eq!(
            chi_squared_tail(30.0, 8.0),
            0.00021137850346676174,
            max_relative = 1e-8
        );
        assert_relative_eq!(
            chi_squared_tail(65000.0, 65025.0),
            0.5269019495923207,
            max_relative = 1e-8
        );
        assert_relative_eq!(
            chi_squared_tail(66500.0, 65025.0),
            2.4384509127902762e-05,
            max_relative = 1e-8
        );
    }
}
