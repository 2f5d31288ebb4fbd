//! Floats side by side in registers, for kernels that the compiler does not vectorise well alone.

use fearless_simd::{Simd, SimdFloat, SimdInto};

use crate::Float;

/// Some floats of type `F`: [`One`], or a float's `Wide` vectors.
#[allow(missing_docs, reason = "lane by lane, as their names say")]
pub trait Pack<F>: Copy {
    /// Proof that the processor has the instructions.
    type Token: Copy;
    const LEN: usize;

    /// The first of `values`.
    fn load(token: Self::Token, values: &[F]) -> Self;
    fn store(self, out: &mut [F]);
    fn splat(token: Self::Token, value: F) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    /// `self` + a·b, fused where that is fast.
    fn plus_product(self, a: Self, b: Self) -> Self;
}

/// A single float, with the same bits on every target.
#[derive(Clone, Copy, Debug)]
pub struct One<F>(F);

impl<F: Float> Pack<F> for One<F> {
    type Token = ();
    const LEN: usize = 1;

    #[inline(always)]
    fn load((): (), values: &[F]) -> Self {
        Self(values[0])
    }

    #[inline(always)]
    fn store(self, out: &mut [F]) {
        out[0] = self.0;
    }

    #[inline(always)]
    fn splat((): (), value: F) -> Self {
        Self(value)
    }

    #[inline(always)]
    fn minus(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }

    #[inline(always)]
    fn times(self, other: Self) -> Self {
        Self(self.0 * other.0)
    }

    #[inline(always)]
    fn plus_product(self, a: Self, b: Self) -> Self {
        Self(a.0 * b.0 + self.0)
    }
}

/// `COUNT` vectors.
#[derive(Clone, Copy, Debug)]
pub struct Vectors<S, V, const COUNT: usize>([V; COUNT], S);

impl<S: Simd, V: SimdFloat<S>, const COUNT: usize> Pack<V::Element> for Vectors<S, V, COUNT>
where
    V::Element: SimdInto<V, S>,
{
    type Token = S;
    const LEN: usize = COUNT * V::LEN;

    #[inline(always)]
    fn load(simd: S, values: &[V::Element]) -> Self {
        let mut pack = Self::splat(simd, values[0]);
        for (vector, values) in pack.0.iter_mut().zip(values[..Self::LEN].chunks_exact(V::LEN)) {
            *vector = V::from_slice(simd, values);
        }
        pack
    }

    #[inline(always)]
    fn store(self, out: &mut [V::Element]) {
        for (vector, out) in self.0.iter().zip(out[..Self::LEN].chunks_exact_mut(V::LEN)) {
            vector.store_slice(out);
        }
    }

    #[inline(always)]
    fn splat(simd: S, value: V::Element) -> Self {
        Self([V::splat(simd, value); COUNT], simd)
    }

    #[inline(always)]
    fn minus(mut self, other: Self) -> Self {
        for i in 0..COUNT {
            self.0[i] -= other.0[i];
        }
        self
    }

    #[inline(always)]
    fn times(mut self, other: Self) -> Self {
        for i in 0..COUNT {
            self.0[i] *= other.0[i];
        }
        self
    }

    #[inline(always)]
    fn plus_product(mut self, a: Self, b: Self) -> Self {
        for i in 0..COUNT {
            self.0[i] = a.0[i].mul_add(b.0[i], self.0[i]);
        }
        self
    }
}
