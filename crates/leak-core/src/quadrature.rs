//! Integration over the support of a mixture of Gaussians.

/// Deviations from a mean past which a component's mass is under 10⁻¹³.
const REACH: f64 = 7.5;

/// The positive nodes and the weights of the 8-point Gauss–Legendre rule on [−1, 1].
const RULE: [(f64, f64); 4] = [
    (0.183_434_642_495_649_8, 0.362_683_783_378_362),
    (0.525_532_409_916_329, 0.313_706_645_877_887_3),
    (0.796_666_477_413_626_7, 0.222_381_034_453_374_5),
    (0.960_289_856_497_536_3, 0.101_228_536_290_376_3),
];

/// Calls `visit(x, weight)` at each node of a rule for functions that are smooth on the scale of
/// the `components`, each a mean and a standard deviation, and vanish far from all of them.
///
/// No panel is wider than the narrowest component that reaches it, and gaps are skipped, so the
/// cost does not grow with the SNR.
pub fn for_each_node(
    components: impl Iterator<Item = (f64, f64)> + Clone,
    mut visit: impl FnMut(f64, f64),
) {
    let mut done = f64::NEG_INFINITY;
    loop {
        let (mut start, mut end) = (f64::INFINITY, f64::INFINITY);
        for (mean, deviation) in components.clone() {
            if done < mean + REACH * deviation {
                let first = done.max(mean - REACH * deviation);
                (start, end) = (start.min(first), end.min(first + deviation));
            }
        }
        if !end.is_finite() {
            return;
        }
        let (middle, half) = ((start + end) / 2.0, (end - start) / 2.0);
        for (node, weight) in RULE {
            visit(middle - half * node, half * weight);
            visit(middle + half * node, half * weight);
        }
        done = end.max(start.next_up());
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn far_apart_components_of_unlike_width_integrate_to_one_each() {
        let components = [(0.0, 1.0), (0.3, 1e-4), (1e6, 2.0)];
        let (mut mass, mut nodes) = (0.0, 0);
        super::for_each_node(components.into_iter(), |x, weight| {
            nodes += 1;
            for (mean, deviation) in components {
                let z = (x - mean) / deviation;
                mass += weight * libm::exp(-z * z / 2.0) / deviation;
            }
        });
        approx::assert_relative_eq!(mass, 3.0 * libm::sqrt(core::f64::consts::TAU), epsilon = 1e-9);
        assert!(nodes < 500);
    }
}
