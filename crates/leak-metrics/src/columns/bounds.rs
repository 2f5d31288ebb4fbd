use alloc::vec;
use alloc::vec::Vec;

use leak_core::math::bits;
use leak_core::{Error, Result, Traces};

use super::Classes;
use super::ranked::Ranked;
use crate::table::CellSums;
use crate::{Estimate, MeanUpperBound, Resolution, UpperBound};

/// A pair's bins are refined while halving them still reveals this much, in nats.
const UNSETTLED_GAIN: f64 = 0.2;

/// One sample or a pair, in bins that were chosen to lose no information.
///
/// Values on a lattice, such as an ADC's codes saved as floats, keep a bin each. Continuous values
/// get about √n edges, or n^¼ on each principal axis of a pair. These are doubled until they are
/// fine for the information found, and what the last doubling gained is added to the upper end.
#[derive(Clone, Debug)]
pub struct Discretised {
    counted: Counted,
    /// What merged bins give, where the values are merged or would gain from it.
    binned: Option<Refined>,
    discrete: bool,
}

/// The bin of each trace, and the sums over the table that they make.
#[derive(Clone, Debug)]
struct Counted {
    codes: Vec<u32>,
    bins: usize,
    sums: CellSums,
}

#[derive(Clone, Copy, Debug)]
struct Refined {
    sums: CellSums,
    /// Infinite if the traces ran out before the bins were fine enough.
    allowance: f64,
}

impl Discretised {
    /// Chooses bins for one or two `columns` from [`Classes::read_columns`].
    pub fn new(classes: &Classes<'_>, columns: &[&[f64]]) -> Result<Self> {
        Error::check_setting(
            matches!(columns.len(), 1 | 2),
            "a joint histogram",
            "be of one or two samples",
        )?;
        for (index, column) in columns.iter().enumerate() {
            Error::check_shape("values", classes.indices().len(), column.len())?;
            Traces::univariate(column)
                .check_values()
                .map_err(|error| error.relocate(|row| row, |_| index))?;
        }
        let mut axes: Vec<Ranked> = columns.iter().map(|column| Ranked::new(column)).collect();
        let root = libm::pow(classes.indices().len() as f64, 0.5 / axes.len() as f64);
        let edges = (root as usize).max(8).next_multiple_of(8);
        let exact = axes.iter().all(Ranked::is_discrete).then(|| {
            Counted::new(classes, axes.iter().map(|axis| (axis.ranks.clone(), axis.values.len())))
        });
        let merged_bins = (edges + edges / 4).pow(axes.len() as u32);
        if let Some(counted) = exact.as_ref().filter(|exact| exact.bins <= 2 * merged_bins) {
            return Ok(Self { counted: counted.clone(), binned: None, discrete: true });
        }
        if let [first, second] = columns {
            axes = principal_axes([first, second], &axes)
                .iter()
                .map(|column| Ranked::new(column))
                .collect();
        }
        let (merged, refined) = refine(classes, &axes, edges);
        Ok(Self {
            discrete: exact.is_some(),
            counted: exact.unwrap_or(merged),
            binned: Some(refined),
        })
    }

    /// Whether each value kept a bin of its own.
    pub fn is_discrete(&self) -> bool {
        self.discrete
    }

    /// The bin of each entry of the columns.
    pub fn codes(&self) -> &[u32] {
        &self.counted.codes
    }

    /// The number of bins.
    pub fn bins(&self) -> usize {
        self.counted.bins
    }

    /// As [`Table::ehi`](crate::Table::ehi), under the observed prior.
    pub fn ehi(&self) -> MeanUpperBound {
        MeanUpperBound { bits: bits(self.counted.sums.plug_in()) }
    }

    /// As [`Table::mi_estimate`](crate::Table::mi_estimate).
    pub fn mi_estimate(&self) -> Estimate {
        Estimate::new(bits(self.counted.sums.estimate()))
    }

    /// As [`Table::upper_bound`](crate::Table::upper_bound), for a label of this many `classes`.
    pub fn upper_bound(&self, classes: usize, confidence: f64) -> Result<UpperBound> {
        match self.binned_upper_bound(classes, confidence)? {
            Some(binned) if !self.discrete => Ok(binned),
            _ => self.counted.sums.upper_bound(classes, confidence, 0.0, Resolution::AsCounted),
        }
    }

    /// The upper end from merged bins, which on a fine lattice is narrower but assumes more.
    /// There is none where the values are already few.
    pub fn binned_upper_bound(
        &self,
        classes: usize,
        confidence: f64,
    ) -> Result<Option<UpperBound>> {
        let bound = |binned: Refined| {
            binned.sums.upper_bound(classes, confidence, binned.allowance, Resolution::Binned)
        };
        self.binned.map(bound).transpose()
    }
}

impl Counted {
    /// Joins the codes of each axis, given with their number of bins, and sums over the table.
    fn new(classes: &Classes<'_>, axes: impl Iterator<Item = (Vec<u32>, usize)>) -> Self {
        let join = |(first, _): (Vec<u32>, usize), (second, bins): (Vec<u32>, usize)| {
            let cells =
                first.iter().zip(second).map(|(&a, b)| f64::from(a) * bins as f64 + f64::from(b));
            let joint = Ranked::new(&cells.collect::<Vec<_>>());
            (joint.ranks, joint.values.len())
        };
        let (codes, bins) = axes.reduce(join).unwrap_or_default();
        let (mut totals, mut cells, mut occupied) =
            (vec![0u32; bins], vec![0u32; bins], Vec::new());
        codes.iter().for_each(|&code| totals[code as usize] += 1);
        let mut sums = CellSums::new(classes.counts().iter().map(|&count| count as u64));
        totals.iter().for_each(|&total| sums.add_margin(total.into()));
        for class in classes.ranges() {
            for &code in &codes[class.clone()] {
                if cells[code as usize] == 0 {
                    occupied.push(code as usize);
                }
                cells[code as usize] += 1;
            }
            for bin in occupied.drain(..) {
                sums.add_cell(
                    core::mem::take(&mut cells[bin]).into(),
                    class.len() as u64,
                    totals[bin].into(),
                );
            }
        }
        Self { codes, bins, sums }
    }
}

/// Doubles the `edges` of each axis until they are fine enough for the information they show.
fn refine(classes: &Classes<'_>, axes: &[Ranked], mut edges: usize) -> (Counted, Refined) {
    let count = |edges: usize| {
        Counted::new(
            classes,
            axes.iter().map(|axis| {
                let (bin_of_rank, bins) = axis.bins(edges);
                (axis.ranks.iter().map(|&rank| bin_of_rank[rank as usize]).collect(), bins)
            }),
        )
    };
    let mut coarser = count(edges / 2).sums.estimate();
    loop {
        let counted = count(edges);
        let (sums, estimate) = (counted.sums, counted.sums.estimate());
        let gain = (estimate - coarser).max(0.0);
        // Leakage of U nats has about e^U levels that can be told apart.
        let resolves = |axes: usize| edges as f64 >= 16.0 * libm::exp(estimate / axes as f64);
        // A pair's levels may all lie along one axis; if so, doubling keeps revealing more.
        if resolves(1) || (resolves(axes.len()) && gain <= UNSETTLED_GAIN) {
            return (counted, Refined { sums, allowance: gain });
        }
        (coarser, edges) = (estimate, 2 * edges);
        if edges.saturating_pow(axes.len() as u32) > classes.indices().len() {
            return (counted, Refined { sums, allowance: f64::INFINITY });
        }
    }
}

/// Rotates a pair so that noise which both share lies along one axis, and hides nothing on the other.
fn principal_axes(columns: [&[f64]; 2], ranked: &[Ranked]) -> [Vec<f64>; 2] {
    // The direction is found without the outermost traces, so that a glitch cannot turn it.
    let [x_range, y_range] =
        [0, 1].map(|axis| ranked[axis].quantile(0.001)..=ranked[axis].quantile(0.999));
    let centre = [0, 1].map(|axis| ranked[axis].quantile(0.5));
    let points = || columns[0].iter().zip(columns[1]);
    let (mut n, mut x_sum, mut y_sum, mut xy, mut difference) = (0.0, 0.0, 0.0, 0.0, 0.0);
    for (x, y) in points().filter(|(x, y)| x_range.contains(*x) && y_range.contains(*y)) {
        let (x, y) = (x - centre[0], y - centre[1]);
        (n, x_sum, y_sum) = (n + 1.0, x_sum + x, y_sum + y);
        (xy, difference) = (xy + x * y, difference + x * x - y * y);
    }
    let n = f64::max(n, 1.0);
    let angle = libm::atan2(
        2.0 * (xy - x_sum * y_sum / n),
        difference - (x_sum * x_sum - y_sum * y_sum) / n,
    ) / 2.0;
    let (sin, cos) = libm::sincos(angle);
    [(cos, sin), (-sin, cos)]
        .map(|(a, b)| points().map(|(x, y)| a * (x - centre[0]) + b * (y - centre[1])).collect())
}
