//! Cholesky factors of symmetric matrices, in place on row-major slices.
//!
//! Only the lower triangle is read or written.

use crate::math::{add_scaled, dot};
use crate::simd::vectorized;

/// Replaces the `size` × `size` matrix A by L, where L·Lᵀ = A.
///
/// A column whose pivot is not above `least_pivot(column, its diagonal in A)` follows from those
/// before it. It is left out of the factor: its row and column are 0.
pub fn factor(matrix: &mut [f64], size: usize, least_pivot: impl Fn(usize, f64) -> f64) {
    vectorized(
        #[inline(always)]
        || {
            for i in 0..size {
                let (above, rest) = matrix.split_at_mut(i * size);
                let (row, diagonal) = rest[..=i].split_at_mut(i);
                substitute(above, size, row);
                let pivot = diagonal[0] - dot(row, row);
                if pivot > least_pivot(i, diagonal[0]) {
                    diagonal[0] = libm::sqrt(pivot);
                } else {
                    rest[..=i].fill(0.0);
                }
            }
        },
    );
}

#[inline(always)]
fn substitute(factor: &[f64], size: usize, vector: &mut [f64]) {
    for (i, row) in factor.chunks_exact(size).take(vector.len()).enumerate() {
        let scale = if row[i] > 0.0 { 1.0 / row[i] } else { 0.0 };
        vector[i] = (vector[i] - dot(&row[..i], vector)) * scale;
    }
}

/// The first column that [`factor`] left out.
pub fn first_dependent(factor: &[f64], size: usize) -> Option<usize> {
    (0..size).find(|&i| factor[i * size + i] == 0.0)
}

/// Replaces `vector` by L⁻¹·`vector`.
pub fn solve(factor: &[f64], vector: &mut [f64]) {
    vectorized(
        #[inline(always)]
        || substitute(factor, vector.len(), vector),
    );
}

/// Replaces `vector` by L⁻ᵀ·`vector`.
pub fn solve_transposed(factor: &[f64], vector: &mut [f64]) {
    for (i, row) in factor.chunks_exact(vector.len()).enumerate().rev() {
        let value = if row[i] > 0.0 { vector[i] / row[i] } else { 0.0 };
        vector[i] = value;
        add_scaled(&mut vector[..i], -value, row);
    }
}

#[cfg(test)]
mod tests {
    use approx::assert_relative_eq;
    use nalgebra::{DMatrix, DVector};

    use super::*;

    fn gram(size: usize) -> DMatrix<f64> {
        let data =
            DMatrix::from_fn(size, 40, |i, j| libm::sin((i * i * 7 + j * j * (i + 1)) as f64));
        &data * data.transpose()
    }

    #[test]
    fn factor_and_solves_agree_with_nalgebra() {
        let size = 19;
        let mut ours = gram(size);
        factor(ours.as_mut_slice(), size, |_, _| 0.0);
        let oracle = gram(size).cholesky().unwrap();
        assert_relative_eq!(
            ours.transpose().lower_triangle().as_slice(),
            oracle.l().as_slice(),
            epsilon = 1e-10
        );

        let mut vector = DVector::from_fn(size, |i, _| i as f64 - 3.0);
        let expected = oracle.solve(&vector);
        solve(ours.as_slice(), vector.as_mut_slice());
        solve_transposed(ours.as_slice(), vector.as_mut_slice());
        assert_relative_eq!(vector.as_slice(), expected.as_slice(), epsilon = 1e-10);
    }

    #[test]
    fn a_duplicated_column_is_left_out() {
        let mut matrix = [4.0, 4.0, 2.0, 4.0, 4.0, 2.0, 2.0, 2.0, 10.0];
        factor(&mut matrix, 3, |_, diagonal| 1e-12 * diagonal);
        assert_eq!(first_dependent(&matrix, 3), Some(1));
        assert_eq!(matrix[6..], [1.0, 0.0, 3.0]);
    }
}
