use leak_core::random::{Noise, Rng, below, stream, takes};
use leak_core::{Error, Result, Sample, Traces, parallel};

/// Random deformations that teach a model to bear jitter and noise, after Cagli et al.
///
/// They apply in the order of the fields. A trace keeps its length, and integers saturate.
///
/// ```
/// use leak_balance::{Augmentation, Generator, SeedableRng};
///
/// let shifts = Augmentation::default().shift(1);
/// let mut out = [0; 4];
/// shifts.apply(&[1u8, 2, 3, 4], &mut Generator::seed_from_u64(0), &mut out)?;
/// assert!([[1, 1, 2, 3], [1, 2, 3, 4], [2, 3, 4, 4]].contains(&out));
/// # Ok::<(), leak_balance::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Augmentation {
    /// Inserts this many samples, each the mean of two beside it, and then removes as many,
    /// all at random places.
    pub warps: usize,
    /// Moves the trace by up to this many samples either way. Its first or last sample fills the gap.
    pub shift: usize,
    /// The standard deviation of Gaussian noise that is added to each sample.
    pub noise: f64,
}

impl Augmentation {
    leak_core::setters! { warps: usize, shift: usize, noise: f64 }

    /// Writes one deformed copy of a trace.
    pub fn apply<T: Sample>(&self, trace: &[T], rng: &mut impl Rng, out: &mut [T]) -> Result<()> {
        self.check(Traces::single(trace))?;
        Error::check_shape("samples", trace.len(), out.len())?;
        self.deform(trace, rng, &mut Noise::default(), out);
        Ok(())
    }

    /// Fills `out` with deformed copies: its row i comes from row i modulo the number of `traces`.
    pub fn fill<T: Sample>(&self, traces: Traces<'_, T>, seed: u64, out: &mut [T]) -> Result<()> {
        self.check(traces)?;
        let (samples, work) = (traces.samples(), out.len().saturating_mul(8));
        Traces::new(out, samples)?;
        let step = (1usize << 14).div_ceil(samples);
        parallel::for_each(work, out.chunks_mut(step * samples).enumerate(), |(block, out)| {
            let (mut rng, mut noise) = (stream(seed, block as u64), Noise::default());
            for (row, out) in (block * step..).zip(out.chunks_exact_mut(samples)) {
                self.deform(traces.row(row % traces.len()), &mut rng, &mut noise, out);
            }
        });
        Ok(())
    }

    /// This many deformed `copies` of all the traces, as [`fill`](Self::fill) lays them out.
    #[cfg(feature = "alloc")]
    pub fn copies<T: Sample>(
        &self,
        traces: Traces<'_, T>,
        copies: usize,
        seed: u64,
    ) -> Result<alloc::vec::Vec<T>> {
        let rows = traces.len().saturating_mul(copies);
        let mut values = crate::one_call::values_for(rows, traces.samples())?;
        self.fill(traces, seed, &mut values).map(|()| values)
    }

    fn check<T: Sample>(&self, traces: Traces<'_, T>) -> Result<()> {
        let fits = self.shift.max(self.warps) < traces.samples();
        Error::check_setting(fits, "the shift and the warps", "be fewer than the samples")?;
        Error::check_setting((0.0..=1e12).contains(&self.noise), "the noise", "be from 0 to 1e12")?;
        if traces.is_empty() { Err(Error::NoTraces) } else { traces.check_values() }
    }

    fn deform<T: Sample>(&self, trace: &[T], rng: &mut impl Rng, noise: &mut Noise, out: &mut [T]) {
        if self.warps == 0 {
            out.copy_from_slice(trace);
        } else {
            warp(trace, self.warps, rng, out);
        }
        let (len, first, last) = (out.len(), out[0], out[out.len() - 1]);
        let place = below(rng, 2 * self.shift + 1);
        let distance = place.abs_diff(self.shift);
        if place < self.shift {
            out.copy_within(distance.., 0);
            out[len - distance..].fill(last);
        } else {
            out.copy_within(..len - distance, distance);
            out[..distance].fill(first);
        }
        if self.noise > 0.0 {
            for value in out {
                *value = T::nearest(value.widen() + self.noise * noise.draw(rng));
            }
        }
    }
}

fn warp<T: Sample>(trace: &[T], warps: usize, rng: &mut impl Rng, out: &mut [T]) {
    let (mut to_insert, mut to_remove, mut written) = (warps, warps, 0);
    for (sample, &value) in trace.iter().enumerate() {
        let between = (sample > 0 && takes(rng, to_insert, trace.len() - sample))
            .then(|| T::nearest((trace[sample - 1].widen() + value.widen()) / 2.0));
        to_insert -= usize::from(between.is_some());
        for value in between.into_iter().chain([value]) {
            if takes(rng, to_remove, to_remove + out.len() - written) {
                to_remove -= 1;
            } else {
                out[written] = value;
                written += 1;
            }
        }
    }
}
