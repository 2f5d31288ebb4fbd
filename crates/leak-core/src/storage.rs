//! Where an accumulator keeps its sums: in arrays, in the caller's buffers, or on the heap.

use core::marker::PhantomData;

use crate::{Error, MAX_CLASSES, Result};

/// The most cells that one buffer may have.
pub const MAX_CELLS: usize = 1 << 30;

/// The most values of traces that one call makes on the heap.
pub const MAX_VALUES: usize = if usize::BITS > 32 { (1u64 << 33) as usize } else { 1 << 27 };

/// The size of an accumulator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Shape {
    /// The number of classes.
    pub classes: usize,
    /// The number of samples in a trace.
    pub samples: usize,
    /// The number of bins of a histogram; otherwise 1.
    pub bins: usize,
}

impl Shape {
    /// A shape that is not empty and within the limits.
    pub const fn new(classes: usize, samples: usize, bins: usize) -> Result<Self> {
        let shape = Self { classes, samples, bins };
        if classes == 0 || samples == 0 || bins == 0 {
            Err(Error::Setting { name: "classes, samples and bins", rule: "each be at least 1" })
        } else if classes > MAX_CLASSES {
            Err(Error::Limit { of: "classes", limit: MAX_CLASSES, found: classes })
        } else if shape.cells() > MAX_CELLS {
            Err(Error::Limit { of: "cells", limit: MAX_CELLS, found: shape.cells() })
        } else {
            Ok(shape)
        }
    }

    /// Classes × samples × bins.
    pub const fn cells(self) -> usize {
        self.classes.saturating_mul(self.samples).saturating_mul(self.bins)
    }

    /// Checks that `other` is the same shape.
    pub fn check(self, other: Self) -> Result<()> {
        Error::check_shape("classes", self.classes, other.classes)?;
        Error::check_shape("samples", self.samples, other.samples)?;
        Error::check_shape("bins", self.bins, other.bins)
    }
}

/// A run of cells.
pub trait Buffer<E>: AsRef<[E]> + AsMut<[E]> {}

impl<E, B: AsRef<[E]> + AsMut<[E]>> Buffer<E> for B {}

/// The first `needed` values of a caller's buffer.
#[doc(hidden)]
pub fn prefix<E>(buffer: &mut [E], needed: usize) -> Result<&mut [E]> {
    let found = buffer.len();
    buffer.get_mut(..needed).ok_or(Error::Buffer { needed, found })
}

/// `len` copies of a `zero`.
///
/// On Linux a large buffer asks for huge pages: faulting in small ones takes longer than most
/// kernels take to fill them.
#[cfg(feature = "alloc")]
#[doc(hidden)]
pub fn zeros<E: Clone>(zero: E, len: usize) -> alloc::vec::Vec<E> {
    let buffer = alloc::vec![zero; len];
    #[cfg(all(feature = "std", target_os = "linux", not(miri)))]
    {
        const HUGE: usize = 1 << 21;
        let (start, bytes) = (buffer.as_ptr().cast::<u8>(), size_of_val(&buffer[..]));
        let skipped = start.align_offset(HUGE);
        let whole = bytes.saturating_sub(skipped) / HUGE * HUGE;
        #[allow(unsafe_code)]
        if whole > 0 {
            // SAFETY: the range lies within the buffer, and this advice changes none of its bytes.
            unsafe {
                libc::madvise(start.add(skipped).cast_mut().cast(), whole, libc::MADV_HUGEPAGE)
            };
        }
    }
    buffer
}

/// A shape, and the types of the buffers that depend on it: [`Fixed`], [`Borrowed`] or `Heap`.
pub trait Storage {
    /// A cell for each class.
    type PerClass<E: 'static>: Buffer<E>;
    /// A cell for each sample.
    type PerSample<E: 'static>: Buffer<E>;
    /// Classes × samples × bins cells.
    type Cells<E: 'static>: Buffer<E>;
    /// Samples × samples cells.
    type Square<E: 'static>: Buffer<E>;
    /// Classes × samples × samples cells.
    type Squares<E: 'static>: Buffer<E>;

    /// The shape.
    fn shape(&self) -> Shape;
}

/// Arrays, for a `static` or the stack. The shape takes no memory, so a `static` stays in `.bss`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fixed<const CLASSES: usize, const SAMPLES: usize = 1, const BINS: usize = 1>;

/// Nested arrays seen as one run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Nested<E, const A: usize, const B: usize, const C: usize>([[[E; C]; B]; A]);

impl<E: Copy, const A: usize, const B: usize, const C: usize> Nested<E, A, B, C> {
    /// Arrays full of `value`.
    pub const fn filled(value: E) -> Self {
        const { assert!(A > 0 && B > 0 && C > 0, "a fixed shape must not be empty") }
        Self([[[value; C]; B]; A])
    }
}

impl<E, const A: usize, const B: usize, const C: usize> AsRef<[E]> for Nested<E, A, B, C> {
    #[inline]
    fn as_ref(&self) -> &[E] {
        self.0.as_flattened().as_flattened()
    }
}

impl<E, const A: usize, const B: usize, const C: usize> AsMut<[E]> for Nested<E, A, B, C> {
    #[inline]
    fn as_mut(&mut self) -> &mut [E] {
        self.0.as_flattened_mut().as_flattened_mut()
    }
}

impl<const K: usize, const D: usize, const B: usize> Storage for Fixed<K, D, B> {
    type PerClass<E: 'static> = [E; K];
    type PerSample<E: 'static> = [E; D];
    type Cells<E: 'static> = Nested<E, K, D, B>;
    type Square<E: 'static> = Nested<E, 1, D, D>;
    type Squares<E: 'static> = Nested<E, K, D, D>;

    #[inline]
    fn shape(&self) -> Shape {
        Shape { classes: K, samples: D, bins: B }
    }
}

/// The caller's buffers, with a shape chosen at run time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Borrowed<'a>(Shape, PhantomData<&'a mut ()>);

impl From<Shape> for Borrowed<'_> {
    fn from(shape: Shape) -> Self {
        Self(shape, PhantomData)
    }
}

macro_rules! sized_at_run_time {
    ($buffer:ty) => {
        type PerClass<E: 'static> = $buffer;
        type PerSample<E: 'static> = $buffer;
        type Cells<E: 'static> = $buffer;
        type Square<E: 'static> = $buffer;
        type Squares<E: 'static> = $buffer;

        #[inline]
        fn shape(&self) -> Shape {
            self.0
        }
    };
}

impl<'a> Storage for Borrowed<'a> {
    sized_at_run_time!(&'a mut [E]);
}

/// Vectors, with a shape chosen at run time. Without `alloc` it only stands as a default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Heap(Shape);

impl From<Shape> for Heap {
    fn from(shape: Shape) -> Self {
        Self(shape)
    }
}

impl Storage for Heap {
    #[cfg(feature = "alloc")]
    sized_at_run_time!(alloc::vec::Vec<E>);
    #[cfg(not(feature = "alloc"))]
    sized_at_run_time!([E; 0]);
}
