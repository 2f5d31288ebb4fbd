use core::marker::PhantomData;

use leak_core::math::{add_scaled, exp, ln};
use leak_core::simd::{Fusing, vectorized};
use leak_core::storage::{Shape, Storage, prefix};
use leak_core::store::{Damage, Header, Kind};
use leak_metrics::{Binning, Cell, Estimate, Table};

use crate::parameters::{self, evaluate_in_lanes};
use crate::{Codes, Error, Fitted, Float, Histograms, Model, Owned, Prior, Result, Save};

/// How an [`Exhaustive`] model departs from the plain frequencies. The steps apply in this order.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[non_exhaustive]
pub struct Smoothing {
    /// Merges this many neighbouring bins of each sample into one.
    pub merge: usize,
    /// Spreads each trace by a Gaussian kernel of this standard deviation, in merged bins.
    pub bandwidth: f64,
    /// Adds to each class this many traces that follow the overall distribution.
    /// With none, likelihoods are floored at one over the class's number of traces.
    pub pseudo_traces: f64,
}

impl Default for Smoothing {
    fn default() -> Self {
        Self::NONE
    }
}

impl Smoothing {
    leak_core::setters! { merge: usize, bandwidth: f64, pseudo_traces: f64 }

    /// The plain frequencies, whose PI and HI are ePI and eHI.
    pub const NONE: Self = Self { merge: 1, bandwidth: 0.0, pseudo_traces: 0.0 };

    /// A kernel density estimate with this `bandwidth`, in bins.
    pub const fn kernel(bandwidth: f64) -> Self {
        Self { merge: 1, bandwidth, pseudo_traces: 1.0 }
    }

    /// A kernel density estimate for a table of one sample, with the bandwidth that suits
    /// Gaussian classes: 1.06·σ·m^(−1/5), for the pooled deviation σ and m traces a class.
    pub fn silverman<C: Cell>(table: &Table<'_, C>) -> Self {
        let (mut scatter, mut traces, mut classes) = (0.0, 0.0, 0.0);
        for (row, total) in table.rows().zip(table.totals()).filter(|(_, total)| **total != C::ZERO)
        {
            let sum = |term: &dyn Fn(f64) -> f64| {
                row.iter()
                    .zip(0..)
                    .map(|(cell, bin)| cell.to::<f64>() * term(f64::from(bin)))
                    .sum::<f64>()
            };
            let mean = sum(&|bin| bin) / total.to::<f64>();
            scatter += sum(&|bin| (bin - mean) * (bin - mean));
            (traces, classes) = (traces + total.to::<f64>(), classes + 1.0);
        }
        Self::kernel(
            (1.06 * libm::sqrt(scatter / traces) * libm::pow(traces / classes, -0.2)).max(0.0),
        )
    }
}

/// The model that is a table: each class's frequency in each bin of one sample or a pair.
///
/// With a [`Smoothing`] it has fewer bins, or is a **kernel density** estimate. A class without
/// traces gets the overall distribution, and a value outside the bins tells nothing.
#[doc(alias = "KernelDensity", alias = "kde")]
#[derive(Clone, Debug, PartialEq)]
pub struct Exhaustive<F = f64, P = Owned<F>, B = Codes> {
    classes: usize,
    grid: Grid,
    binning: B,
    /// Each class's log-floor, and then each class's probabilities.
    parameters: P,
    float: PhantomData<F>,
}

/// The histogram's bins as rows, of which one sample has only one, and how they are merged.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Grid {
    bins: usize,
    row_len: usize,
    merge: usize,
}

impl Grid {
    fn new(bins: usize, binning: &impl Binning, merge: usize) -> Result<Self> {
        Error::check_setting(merge > 0, "the bins to merge", "be at least 1")?;
        Ok(Self { bins, row_len: binning.row_len().unwrap_or(bins), merge })
    }

    fn merged_row_len(self) -> usize {
        self.row_len.div_ceil(self.merge)
    }

    fn merged_len(self) -> usize {
        self.bins.div_ceil(self.row_len).div_ceil(self.merge) * self.merged_row_len()
    }

    #[inline(always)]
    fn merged(self, bin: usize) -> usize {
        if self.merge == 1 {
            bin
        } else {
            bin / self.row_len / self.merge * self.merged_row_len()
                + bin % self.row_len / self.merge
        }
    }
}

impl Exhaustive {
    /// Enough floats for the parameters. Fitting also takes two for each bin as scratch space.
    pub const fn buffer_len(classes: usize, bins: usize) -> usize {
        classes * (1 + bins)
    }
}

#[cfg(feature = "alloc")]
impl<B: Binning> Exhaustive<f64, Owned<f64>, B> {
    /// Fits the model to one table of the histograms.
    pub fn fit<C: Cell>(
        histograms: &Histograms<C, impl Storage, B>,
        index: usize,
        smoothing: Smoothing,
    ) -> Result<Self> {
        let Shape { classes, bins, .. } = histograms.shape();
        let bins = Grid::new(bins, &histograms.binning(), smoothing.merge)?.merged_len();
        let buffer = alloc::vec![0.0; Exhaustive::buffer_len(classes, bins)];
        Self::fit_in(histograms, index, smoothing, buffer, &mut alloc::vec![0.0; 2 * bins])
    }
}

impl<F: Float, P: AsRef<[F]>, B: Binning> Exhaustive<F, P, B> {
    /// Fits the model to one table, in a `buffer` of [`Exhaustive::buffer_len`] floats.
    /// `scratch` has two places for each bin.
    pub fn fit_in<C: Cell>(
        histograms: &Histograms<C, impl Storage, B>,
        index: usize,
        smoothing: Smoothing,
        mut buffer: P,
        scratch: &mut [F],
    ) -> Result<Self>
    where
        P: AsMut<[F]>,
    {
        let Smoothing { merge, bandwidth, pseudo_traces } = smoothing;
        let sound = [bandwidth, pseudo_traces].iter().all(|value| (0.0..1e15).contains(value));
        Error::check_setting(
            sound,
            "the bandwidth and the pseudo-traces",
            "be finite and not negative",
        )?;
        let (table, binning) = (histograms.table(index)?, histograms.binning());
        let (classes, grid) = (table.classes(), Grid::new(table.bins(), &binning, merge)?);
        let traces: F = table.totals().iter().map(|total| total.to()).sum();
        if traces == F::zero() {
            return Err(Error::NoTraces);
        }
        let bins = grid.merged_len();
        let (floors, rows) =
            prefix(buffer.as_mut(), Exhaustive::buffer_len(classes, bins))?.split_at_mut(classes);
        let (overall, spare) = prefix(scratch, 2 * bins)?.split_at_mut(bins);
        rows.fill(F::zero());
        overall.fill(F::zero());
        vectorized(
            #[inline(always)]
            || {
                for (row, counts) in rows.chunks_exact_mut(bins).zip(table.rows()) {
                    for (bin, count) in
                        counts.iter().enumerate().filter(|(_, count)| **count != C::ZERO)
                    {
                        row[grid.merged(bin)] += count.to();
                    }
                    if bandwidth > 0.0 {
                        blur(row, spare, grid.merged_row_len(), bandwidth);
                    }
                    add_scaled(overall, traces.recip(), row);
                }
                for ((row, floor), total) in
                    rows.chunks_exact_mut(bins).zip(floors).zip(table.totals())
                {
                    let (own, present) = (total.to::<F>(), *total != C::ZERO);
                    let added = if present { F::nearest(pseudo_traces) } else { traces };
                    add_scaled(row, added, overall);
                    let per_trace = (own + added).recip();
                    row.iter_mut().for_each(|value| *value *= per_trace);
                    *floor = if pseudo_traces > 0.0 { F::neg_infinity() } else { ln(per_trace) };
                }
            },
        );
        Ok(Self { classes, grid, binning, parameters: buffer, float: PhantomData })
    }

    /// The hypothetical information: the MI of a device that leaks just as this model says
    /// (Bronchain et al., Eq. 7). Smoothing can take it below the real device's MI.
    ///
    /// `prior` is a weight for each class, and `scratch` has a place for each.
    pub fn hi(&self, prior: &[f64], scratch: &mut [F]) -> Result<Estimate>
    where
        F: Cell,
    {
        let table = Table::new(&self.parameters()[self.classes..], prefix(scratch, self.classes)?)?;
        table.mutual_information(Prior::Given(prior)).map(Estimate::new)
    }

    #[inline(always)]
    fn evaluate<const N: usize>(&self, _: Fusing, block: &[[F; N]], out: &mut [[F; N]]) {
        let bins: [usize; N] = core::array::from_fn(|lane| {
            self.binning.bin(&[block[0][lane], block[B::ARITY - 1][lane]])
        });
        let cells =
            bins.map(|bin| if bin < self.grid.bins { self.grid.merged(bin) } else { usize::MAX });
        for (out, row) in out
            .iter_mut()
            .zip(self.parameters()[self.classes..].chunks_exact(self.grid.merged_len()))
        {
            for lane in 0..N {
                out[lane] = row.get(cells[lane]).copied().unwrap_or(F::one());
            }
        }
        for value in out.as_flattened_mut() {
            *value = ln(*value);
        }
    }
}

/// Convolves a grid with a Gaussian along its rows and then across them, and keeps its sum.
#[inline(always)]
fn blur<F: Float>(grid: &mut [F], spare: &mut [F], row_len: usize, bandwidth: f64) {
    let before: F = grid.iter().copied().sum();
    // Along the rows, each is a run of its own; across them, neighbours are a row apart.
    for (run, stride) in [(row_len, 1), (grid.len(), row_len)] {
        spare.copy_from_slice(grid);
        for distance in 1..((4.0 * bandwidth) as usize + 2).min(run / stride) {
            let z = distance as f64 / bandwidth;
            let (weight, shift) = (F::nearest(exp(-z * z / 2.0)), distance * stride);
            for (sums, values) in grid.chunks_exact_mut(run).zip(spare.chunks_exact(run)) {
                add_scaled(&mut sums[shift..], weight, values);
                add_scaled(sums, weight, &values[shift..]);
            }
        }
    }
    if before > F::zero() {
        let scale = before / grid.iter().copied().sum();
        grid.iter_mut().for_each(|value| *value *= scale);
    }
}

impl<F: Float, P: AsRef<[F]>, B: Binning> Model<F> for Exhaustive<F, P, B> {
    fn classes(&self) -> usize {
        self.classes
    }

    fn samples(&self) -> usize {
        B::ARITY
    }

    fn log_floors(&self) -> Option<&[F]> {
        Some(&self.parameters()[..self.classes]).filter(|floors| floors[0] > F::neg_infinity())
    }

    evaluate_in_lanes!();
}

fn stored_grid<B: Binning>(header: &Header) -> Result<(B, Grid)> {
    Damage::Other("kind").unless(header.kind == Kind::EXHAUSTIVE)?;
    let binning = B::from_stored(header.bins).ok_or(Error::Stored(Damage::Other("binning")))?;
    let [classes, _, bins, merge] = header.sizes;
    let grid = Grid::new(Shape::new(classes, 1, bins)?.bins, &binning, merge)?;
    Shape::new(classes, 1, grid.merged_len())?;
    Ok((binning, grid))
}

impl<F: Float, P: AsRef<[F]>, B: Binning> Fitted<F, P> for Exhaustive<F, P, B> {
    fn header(&self) -> Header {
        let sizes = [self.classes, B::ARITY, self.grid.bins, self.grid.merge];
        Header { bins: self.binning.to_stored(), ..Header::new(Kind::EXHAUSTIVE, F::TAG, sizes) }
    }

    fn parameters(&self) -> &[F] {
        &self.parameters.as_ref()[..Exhaustive::buffer_len(self.classes, self.grid.merged_len())]
    }

    fn parameters_len(header: &Header) -> Result<usize> {
        Ok(Exhaustive::buffer_len(header.sizes[0], stored_grid::<B>(header)?.1.merged_len()))
    }

    fn from_parts(header: &Header, parameters: P) -> Result<Self> {
        parameters::check(parameters.as_ref(), Self::parameters_len(header)?)?;
        let (binning, grid) = stored_grid(header)?;
        Ok(Self { classes: header.sizes[0], grid, binning, parameters, float: PhantomData })
    }
}

impl<F: Float, P: AsRef<[F]>, B: Binning> Save for Exhaustive<F, P, B> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        parameters::save(self, sink);
    }
}
