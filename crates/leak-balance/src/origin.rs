use leak_core::simd::vectorized;
use leak_core::{Error, Label, Result, Sample, Traces, parallel};

/// Where an output row comes from: a copy of an input row, or a point between two of one class.
///
/// Look up plaintexts and keys at [`row`](Self::row). A synthetic row has its parents' class, but
/// is the trace of neither's plaintext, so it serves for training and not for an attack.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Origin {
    /// The input row that it copies, or starts from.
    pub row: u32,
    /// The input row that it lies toward; `row` again for a copy.
    pub toward: u32,
    /// How far toward that row it lies, from 0 to 1.
    pub step: f32,
    /// Its class.
    pub label: Label,
}

impl Origin {
    /// A copy of an input row.
    pub const fn copy(row: u32, label: Label) -> Self {
        Self { row, toward: row, step: 0.0, label }
    }

    /// Whether it is a point between two rows.
    pub const fn is_synthetic(&self) -> bool {
        self.row != self.toward
    }

    /// Integers are rounded to the nearest, which has no bias since steps are symmetric about ½.
    #[inline(always)]
    fn write<T: Sample>(&self, traces: Traces<'_, T>, out: &mut [T]) {
        let from = traces.row(self.row as usize);
        if !self.is_synthetic() {
            return out.copy_from_slice(from);
        }
        for ((out, from), to) in out.iter_mut().zip(from).zip(traces.row(self.toward as usize)) {
            *out = T::nearest(from.widen() + f64::from(self.step) * (to.widen() - from.widen()));
        }
    }
}

/// Writes the rows that `origins` describe, one after another: all of a plan's, or any batch of them.
pub fn write_rows<T: Sample>(
    traces: Traces<'_, T>,
    origins: &[Origin],
    out: &mut [T],
) -> Result<()> {
    let samples = traces.samples();
    Error::check_setting(samples > 0, "a trace", "have at least one sample")?;
    Error::check_shape("values", origins.len().saturating_mul(samples), out.len())?;
    origins.iter().try_for_each(|origin| {
        Error::check_index("row", origin.row.max(origin.toward) as usize, traces.len())
    })?;
    let step = (1usize << 16).div_ceil(samples);
    let work = out.len();
    parallel::for_each(work, out.chunks_mut(step * samples).zip(origins.chunks(step)), |part| {
        vectorized(
            #[inline(always)]
            || {
                for (out, origin) in part.0.chunks_exact_mut(samples).zip(part.1) {
                    origin.write(traces, out);
                }
            },
        );
    });
    Ok(())
}
