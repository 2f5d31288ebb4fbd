//! The matrices of `ndarray` and `nalgebra` as traces.

#[cfg(feature = "alloc")]
use {
    crate::source::{Batch, Block, JobError, Source},
    core::ops::Range,
};

use crate::{Error, Sample, Traces};

const GAPS: Error =
    Error::Setting { name: "a borrowed matrix", rule: "hold its traces one after another" };

#[cfg(feature = "ndarray")]
mod with_ndarray {
    use ndarray::{ArrayBase, ArrayView2, Axis, Data, Ix2, ShapeBuilder};

    use super::*;

    /// A trace in each row, without a copy. The array must be in standard layout.
    impl<'a, T: Sample> TryFrom<ArrayView2<'a, T>> for Traces<'a, T> {
        type Error = Error;

        fn try_from(array: ArrayView2<'a, T>) -> Result<Self, Error> {
            Self::new(array.to_slice().ok_or(GAPS)?, array.ncols())
        }
    }

    impl<'a, T: Sample> TryFrom<Traces<'a, T>> for ArrayView2<'a, T> {
        type Error = ndarray::ShapeError;

        fn try_from(traces: Traces<'a, T>) -> Result<Self, Self::Error> {
            let (values, stride) = traces.strided();
            Self::from_shape((traces.len(), traces.samples()).strides((stride, 1)), values)
        }
    }

    /// A trace in each row. An array in standard layout is lent; any other is copied batch by batch.
    impl<T: Sample, S: Data<Elem = T> + Sync> Source for ArrayBase<S, Ix2> {
        fn traces(&self) -> usize {
            self.nrows()
        }

        fn samples(&self) -> usize {
            self.ncols()
        }

        fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError> {
            if let Ok(traces) = Traces::try_from(self.view()) {
                return Ok(Block::Lent(traces.rows(rows).columns(samples)).into());
            }
            let part =
                self.slice_axis(Axis(0), rows.into()).slice_axis_move(Axis(1), samples.into());
            let mut copy = ndarray::Array2::default(part.dim());
            copy.assign(&part);
            Ok(Block::Decoded(copy.into_raw_vec_and_offset().0, part.ncols()).into())
        }

        fn lends(&self) -> bool {
            self.is_standard_layout()
        }
    }
}

#[cfg(feature = "nalgebra")]
mod with_nalgebra {
    use nalgebra::{Dim, IsContiguous, Matrix, RawStorage};

    use super::*;

    impl<'a, T: Sample> Traces<'a, T> {
        /// A trace in each **column** of a matrix, without a copy: `nalgebra` stores columns one after another.
        pub fn from_columns<R: Dim, C: Dim, S: RawStorage<T, R, C> + IsContiguous>(
            matrix: &'a Matrix<T, R, C, S>,
        ) -> Result<Self, Error> {
            let packed = matrix.ncols() < 2 || matrix.strides() == (1, matrix.nrows());
            Self::new(packed.then(|| matrix.as_slice()).ok_or(GAPS)?, matrix.nrows())
        }
    }

    /// A trace in each row, copied batch by batch.
    #[cfg(feature = "alloc")]
    impl<T: Sample, R: Dim, C: Dim, S: RawStorage<T, R, C> + Sync> Source for Matrix<T, R, C, S> {
        fn traces(&self) -> usize {
            self.nrows()
        }

        fn samples(&self) -> usize {
            self.ncols()
        }

        fn read(&self, rows: Range<usize>, samples: Range<usize>) -> Result<Batch<'_>, JobError> {
            let row = |row| samples.clone().map(move |sample| self[(row, sample)]);
            Ok(Block::Decoded(rows.flat_map(row).collect(), samples.len()).into())
        }
    }
}
