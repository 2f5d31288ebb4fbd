//! Runs a kernel with the widest vectors that the processor has.

use fearless_simd::{Level, dispatch};

/// The instruction set to use: detected with `std`, otherwise the one compiled for.
#[inline]
pub fn level() -> Level {
    Level::try_detect().unwrap_or(Level::baseline())
}

/// Compiles `kernel` once for each instruction set and runs the best.
///
/// Only inlined code benefits, so mark the closure and what it calls `#[inline(always)]`.
#[inline]
pub fn vectorized<R>(kernel: impl FnOnce() -> R) -> R {
    dispatch!(level(), _simd => kernel())
}

/// Asks for `values` to be brought into the cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    #[cfg(target_arch = "x86_64")]
    for line in values.chunks((64 / size_of::<T>()).max(1)) {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        #[allow(unsafe_code)]
        // SAFETY: every x86-64 processor has SSE, and a prefetch changes no memory.
        unsafe {
            _mm_prefetch::<_MM_HINT_T0>(line.as_ptr().cast());
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = values;
}
