//! A template's log-likelihoods, for one trace or for several side by side.

use fearless_simd::{Simd, dispatch};
use leak_core::pack::{One, Pack};
use leak_metrics::{LANES, Lanes};

use super::{INPUT_HEAD, Template};
use crate::{Float, Model, Result};

impl<F: Float, P: AsRef<[F]>> Model<F> for Template<F, P> {
    fn classes(&self) -> usize {
        self.layout.classes
    }

    fn samples(&self) -> usize {
        self.layout.samples
    }

    fn log_likelihoods(&self, trace: &[F], out: &mut [F]) -> Result<()> {
        self.check_lengths(trace.len(), out.len())?;
        self.evaluate::<One<F>, 1>((), trace.as_chunks().0, out.as_chunks_mut().0);
        Ok(())
    }

    fn log_likelihoods_block(
        &self,
        block: &[Lanes<F>],
        out: &mut [Lanes<F>],
        _scratch: &mut [F],
    ) -> Result<()> {
        self.check_lengths(block.len(), out.len())?;
        dispatch!(leak_core::simd::level(), simd => self.evaluate_block(simd, block, out));
        Ok(())
    }
}

impl<F: Float, P: AsRef<[F]>> Template<F, P> {
    #[inline(always)]
    fn evaluate_block<S: Simd>(&self, simd: S, block: &[Lanes<F>], out: &mut [Lanes<F>]) {
        self.evaluate::<F::Wide<S>, LANES>(simd, block, out);
    }

    #[inline(always)]
    fn evaluate<V: Pack<F>, const N: usize>(
        &self,
        token: V::Token,
        block: &[[F; N]],
        out: &mut [[F; N]],
    ) {
        if self.layout.rank == 0 {
            out.iter_mut().zip(self.rows().1).for_each(|(out, class)| *out = [class[0]; N]);
        }
        for lane in (0..N).step_by(V::LEN) {
            let mut axis = 0;
            while axis < self.layout.rank {
                let part = (axis, lane);
                axis += match self.layout.rank - axis {
                    1 => self.add_axes::<V, N, 1>(token, part, block, out),
                    2 | 3 => self.add_axes::<V, N, 2>(token, part, block, out),
                    // The widest vectors come with twice the registers.
                    8.. if V::LEN == LANES => self.add_axes::<V, N, 8>(token, part, block, out),
                    _ => self.add_axes::<V, N, 4>(token, part, block, out),
                };
            }
        }
    }

    /// Projects the traces from `lane` on onto `AXES` axes from `first` on, which registers can
    /// hold, and subtracts each class's squared distance along them.
    #[inline(always)]
    fn add_axes<V: Pack<F>, const N: usize, const AXES: usize>(
        &self,
        token: V::Token,
        (first, lane): (usize, usize),
        block: &[[F; N]],
        out: &mut [[F; N]],
    ) -> usize {
        let ((inputs, classes), zero) = (self.rows(), V::splat(token, F::zero()));
        let mut projected = [zero; AXES];
        for input in inputs {
            let (head, weights) = (&input[..INPUT_HEAD], &input[INPUT_HEAD + first..][..AXES]);
            let mut values = V::load(token, &block[head[0].to_index()][lane..]);
            if head[1] >= F::zero() {
                let other = V::load(token, &block[head[1].to_index()][lane..]);
                values = values
                    .minus(V::splat(token, head[2]))
                    .times(other.minus(V::splat(token, head[3])));
            }
            let values = values.minus(V::splat(token, head[4]));
            for axis in 0..AXES {
                projected[axis] =
                    projected[axis].plus_product(values, V::splat(token, weights[axis]));
            }
        }

        // Only a class without traces is widened. The others share their scales, which then apply once.
        let is_usual = |class: &&[F]| class[0] == F::zero();
        let (mut usual, example) = ([F::one(); AXES], classes.clone().find(is_usual));
        for axis in 0..AXES {
            usual[axis] = example.map_or(F::one(), |class| class[1 + 2 * (first + axis)]);
            projected[axis] = projected[axis].times(V::splat(token, usual[axis]));
        }
        for (out, class) in out.iter_mut().zip(classes) {
            let (places, mut squares) = (&class[1 + 2 * first..][..2 * AXES], zero);
            if is_usual(&class) {
                for axis in 0..AXES {
                    let distance = projected[axis].minus(V::splat(token, places[2 * axis + 1]));
                    squares = squares.plus_product(distance, distance);
                }
            } else {
                for axis in 0..AXES {
                    let stretched =
                        projected[axis].times(V::splat(token, places[2 * axis] / usual[axis]));
                    let distance = stretched.minus(V::splat(token, places[2 * axis + 1]));
                    squares = squares.plus_product(distance, distance);
                }
            }
            let so_far =
                if first == 0 { V::splat(token, class[0]) } else { V::load(token, &out[lane..]) };
            so_far.minus(squares).store(&mut out[lane..]);
        }
        AXES
    }
}
