//! Traces and labels from a fuzzer's bytes.

use arbitrary::{Result, Unstructured};
use leak_metrics::{Generator, Label, Rng, Sample, SeedableRng, Traces};

/// Values that sums and models stumble over.
const AWKWARD: [f64; 12] =
    [0.0, -1.0, 255.0, -32_768.0, 65_535.0, 1e-300, 1e-40, 3e38, 1e60, -1e60, 1e61, f64::NAN];

pub struct Campaign<T> {
    pub values: Vec<T>,
    pub labels: Vec<Label>,
    pub samples: usize,
}

impl<T: Sample> Campaign<T> {
    /// A leak in noise, of any scale and offset, with a few values and labels then overwritten.
    /// So a few bytes give enough traces to reach the batch kernels.
    pub fn new(input: &mut Unstructured<'_>, classes: usize, samples: usize) -> Result<Self> {
        let (traces, mut rng) =
            (input.int_in_range(0..=400)?, Generator::seed_from_u64(byte(input)? as u64));
        let (signal, noise, offset) = (number(input)?, number(input)?, number(input)?);
        let mut labels: Vec<Label> =
            (0..traces).map(|_| (rng.next_u32() as usize % classes) as Label).collect();
        let mut value = |label: Label| {
            T::nearest(
                offset + signal * f64::from(label) + noise * f64::from(rng.next_u32() >> 24) / 64.0,
            )
        };
        let mut values: Vec<T> =
            (0..traces * samples).map(|index| value(labels[index / samples])).collect();
        for _ in 0..input.int_in_range(0..=traces.min(4))? {
            let place = input.choose_index(values.len())?;
            match input.ratio(1, 8)? {
                true => labels[place / samples] = byte(input)? as Label,
                false => values[place] = T::nearest(number(input)?),
            }
        }
        Ok(Self { values, labels, samples })
    }

    pub fn traces(&self) -> Traces<'_, T> {
        Traces::new(&self.values, self.samples).unwrap()
    }
}

pub fn byte(input: &mut Unstructured<'_>) -> Result<usize> {
    input.arbitrary::<u8>().map(usize::from)
}

/// Mostly a small number, and sometimes an awkward one or any at all.
pub fn number(input: &mut Unstructured<'_>) -> Result<f64> {
    Ok(match byte(input)? {
        255 => input.arbitrary()?,
        choice @ 240.. => AWKWARD[choice % AWKWARD.len()],
        small => small as f64 / 8.0,
    })
}

/// Mostly a number below `usual`, and sometimes any.
pub fn size(input: &mut Unstructured<'_>, usual: usize) -> Result<usize> {
    match byte(input)? {
        255 => input.arbitrary(),
        small => Ok(small % usual),
    }
}

/// Runs `run::<T>` with a sample type of the input's choice: one of each way to sum.
#[macro_export]
macro_rules! for_any_sample {
    ($bytes:expr, $run:ident) => {{
        let input = &mut arbitrary::Unstructured::new($bytes);
        let _ = match input.int_in_range(0..=3) {
            Ok(0) => $run::<i16>(input),
            Ok(1) => $run::<u16>(input),
            Ok(2) => $run::<f32>(input),
            _ => $run::<f64>(input),
        };
    }};
}

/// Ends a run early: the input ran out, or the library refused it.
pub type Outcome = std::result::Result<(), Box<dyn std::error::Error>>;
