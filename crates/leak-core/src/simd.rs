//! Runs a kernel with the widest vectors that the processor has.

use fearless_simd::{Level, Simd, dispatch};

use crate::Float;

/// The instruction set to use: detected with `std`, otherwise the one compiled for.
///
/// On x86, the environment variable `LEAK_SIMD` holds it to `avx2`, `sse4` or `baseline`.
#[inline]
pub fn level() -> Level {
    #[cfg(all(feature = "std", any(target_arch = "x86", target_arch = "x86_64")))]
    {
        static LEVEL: std::sync::LazyLock<Level> = std::sync::LazyLock::new(|| {
            let (best, wanted) = (Level::new(), std::env::var_os("LEAK_SIMD"));
            let held = match wanted.as_ref().and_then(|name| name.to_str()) {
                Some("avx2") => best.as_avx2().map(Level::Avx2),
                Some("sse4") => best.as_sse4_2().map(Level::Sse4_2),
                Some("baseline") => Some(Level::baseline()),
                _ => None,
            };
            held.unwrap_or(best)
        });
        *LEVEL
    }
    #[cfg(not(all(feature = "std", any(target_arch = "x86", target_arch = "x86_64"))))]
    Level::baseline()
}

/// Compiles `kernel` once for each instruction set and runs the best.
///
/// Only inlined code benefits, so mark the closure and what it calls `#[inline(always)]`.
#[inline]
pub fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    dispatch!(level(), _simd => kernel())
}

/// Whether a multiplication and an addition may be fused, which is faster but changes the last bit.
#[derive(Clone, Copy, Debug)]
pub struct Fusing(bool);

impl Fusing {
    /// Never: the same bits on every target.
    pub const OFF: Self = Self(false);

    /// a·b + c.
    #[inline(always)]
    pub fn mul_add<F: Float>(self, a: F, b: F, c: F) -> F {
        if self.0 { a.mul_add(b, c) } else { a * b + c }
    }
}

/// Like [`vectorized`], and tells `kernel` whether its instruction set can fuse.
#[inline]
pub fn fusing<R>(kernel: impl FnOnce(Fusing) -> R) -> R {
    #[inline(always)]
    fn can_fuse(level: Level) -> bool {
        #[cfg(any(target_arch = "x86", target_arch = "x86_64"))]
        return level.as_avx2().is_some();
        #[cfg(not(any(target_arch = "x86", target_arch = "x86_64")))]
        return cfg!(target_arch = "aarch64") && !level.is_fallback();
    }
    // Without `std`, a fused operation is a library call.
    dispatch!(level(), simd => kernel(Fusing(cfg!(feature = "std") && can_fuse(simd.level()))))
}

/// Keeps the compiler from vectorising across the turns of the enclosing loop. Where each turn
/// works on a row of lanes, that would trade whole vectors for slow gathers.
#[inline(always)]
pub fn keep_lanes<const N: usize>() {
    if N > 1 {
        core::hint::black_box(());
    }
}

/// `array.map(convert)` for at least one item, which unlike that is always inlined.
#[inline(always)]
pub fn map<A: Copy, B: Copy, const N: usize>(array: [A; N], convert: impl Fn(A) -> B) -> [B; N] {
    let mut out = [convert(array[0]); N];
    for index in 1..N {
        out[index] = convert(array[index]);
    }
    out
}

/// Asks for `values` to be brought into the cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    // The last value too, since a run need not start where a line does.
    for value in values.iter().step_by((64 / size_of::<T>()).max(1)).chain(values.last()) {
        prefetch_line(value);
    }
}

/// Asks for the cache line that holds `value`.
#[inline(always)]
pub fn prefetch_line<T>(value: &T) {
    #[cfg(target_arch = "x86_64")]
    #[allow(unsafe_code)]
    // SAFETY: every x86-64 processor has SSE, and a prefetch changes no memory.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(core::ptr::from_ref(value).cast());
    }
    let _ = value;
}

/// `len` values of `buffer` that start on a cache line. An empty buffer is first filled with zeros.
#[cfg(feature = "alloc")]
pub fn aligned<E: Copy + Default>(buffer: &mut alloc::vec::Vec<E>, len: usize) -> &mut [E] {
    if buffer.is_empty() {
        *buffer = crate::storage::zeros(E::default(), len + 64);
    }
    let offset = buffer.as_ptr().align_offset(64).min(64);
    &mut buffer[offset..][..len]
}
