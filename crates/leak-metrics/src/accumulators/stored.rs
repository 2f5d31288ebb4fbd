//! The accumulators' payloads in the stored format.

use leak_core::storage::{Shape, Storage};
use leak_core::store::{Damage, Header, Input, Kind, Reader, Save, Writer};
use leak_core::{Error, Result, Sample, Sum};

use super::{Accumulator, Binning, CrossProducts, Histograms, Pooling, PowerSums};
use crate::Cell;

/// An accumulator that can take back what [`Save`] gave, on this or any other target.
///
/// To add a stored state to an accumulator, restore it in a second one and merge that.
pub trait Restore: Accumulator + Save {
    /// The header of this accumulator's record. A stored one must be the same.
    fn header(&self) -> Header;

    /// Reads one record into this accumulator, which must be empty; on an error it stays so.
    fn restore(&mut self, input: &mut impl Input) -> Result<()>;
}

/// `payload` says whether what it read could have come from any traces. That is reported only
/// after the checksum, since mere corruption is the likelier cause.
pub(crate) fn restore<A: Restore, I: Input>(
    receiver: &mut A,
    is_empty: bool,
    input: &mut I,
    payload: impl FnOnce(&mut A, &mut Reader<'_, I>) -> Result<bool>,
) -> Result<()> {
    Error::check_setting(is_empty, "an accumulator to restore", "be empty")?;
    let (stored, mut reader) = Reader::new(input)?;
    receiver.header().check(&stored)?;
    let outcome = payload(receiver, &mut reader).and_then(|consistent| {
        reader.check_seal()?;
        Damage::Inconsistent.unless(consistent)
    });
    outcome.inspect_err(|_| receiver.clear())
}

impl<C: Cell, S: Storage, B: Binning> Save for Histograms<C, S, B> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        Writer::record(&self.header(), sink, |writer| {
            if !C::EXACT {
                return self
                    .totals
                    .as_ref()
                    .iter()
                    .chain(self.cells.as_ref())
                    .for_each(|cell| writer.float(cell.to()));
            }
            self.totals.as_ref().iter().for_each(|total| writer.count(total.to_count()));
            for run in self.cells.as_ref().chunk_by(|a, b| *a == C::ZERO && *b == C::ZERO) {
                writer.count(run[0].to_count());
                if run[0] == C::ZERO {
                    writer.count(run.len() as u64 - 1);
                }
            }
        });
    }
}

impl<C: Cell, S: Storage, B: Binning> Restore for Histograms<C, S, B> {
    fn header(&self) -> Header {
        let Shape { classes, samples, bins } = self.shape();
        let number = if C::EXACT { 0 } else { f64::TAG };
        Header {
            bins: self.binning().to_stored(),
            ..Header::new(Kind::HISTOGRAMS, number, [classes, samples, bins, 0])
        }
    }

    fn restore(&mut self, input: &mut impl Input) -> Result<()> {
        let is_empty = self.totals.as_ref().iter().all(|&total| total == C::ZERO);
        let mut full = None;
        restore(self, is_empty, input, |this, reader| {
            let Shape { samples, bins, .. } = this.shape();
            let (totals, cells) = (this.totals.as_mut(), this.cells.as_mut());
            if C::EXACT {
                for (class, total) in totals.iter_mut().enumerate() {
                    match C::from_count(reader.count()?) {
                        Some(count) => *total = count,
                        None => full = full.or(Some(class)),
                    }
                }
                let mut next = 0;
                while let Some(cell) = cells.get_mut(next) {
                    match reader.count()? {
                        0 => {
                            next = next.saturating_add(
                                usize::try_from(reader.count()?).unwrap_or(usize::MAX),
                            )
                        }
                        count => *cell = C::from_count(count).unwrap_or(C::ZERO),
                    }
                    next = next.saturating_add(1);
                }
            } else {
                for cell in totals.iter_mut().chain(&mut *cells) {
                    *cell = C::from_weight(reader.float()?);
                }
            }
            let sums_to = |row: &[C], total: C| {
                let sum = row.iter().try_fold(C::ZERO, |sum, &cell| {
                    cell.check_weight().ok().and(sum.checked_add(cell))
                });
                // Weights were rounded in another order on their way to the total.
                sum.is_some_and(|sum| {
                    sum == total
                        || (!C::EXACT && (sum.to::<f64>() / total.to::<f64>() - 1.0).abs() < 0.1)
                })
            };
            Ok(full.is_none()
                && cells
                    .chunks(bins)
                    .enumerate()
                    .all(|(index, row)| sums_to(row, totals[index / samples])))
        })
        .map_err(|error| match (error, full) {
            (Error::Stored(Damage::Inconsistent), Some(class)) => Error::Overflow { class },
            _ => error,
        })
    }
}

impl<T: Sample, A: Sum, const P: usize, S: Storage> PowerSums<T, A, P, S> {
    fn write(&self, writer: &mut Writer<'_>) {
        self.counts().iter().for_each(|&count| writer.count(count));
        let origin = if A::EXACT { &[] } else { self.origin() };
        origin.iter().chain(self.sums.as_ref().as_flattened()).for_each(|sum| sum.write(writer));
    }

    fn read(&mut self, reader: &mut Reader<'_, impl Input>) -> Result<bool> {
        let (room, samples) = (self.room(), self.shape().samples);
        for count in self.counts.as_mut() {
            *count = reader.count()?;
            self.traces = self.traces.saturating_add(*count);
        }
        let mut possible = self.traces <= room;
        for origin in self.origin.as_mut().iter_mut().filter(|_| !A::EXACT) {
            *origin = A::read(reader)?;
            possible &= origin.to_f64().is_usable();
        }
        for (cells, &count) in self.sums.as_mut().chunks_mut(samples).zip(self.counts.as_ref()) {
            for (index, sum) in cells.as_flattened_mut().iter_mut().enumerate() {
                *sum = A::read(reader)?;
                possible &= Self::is_possible(*sum, count, index % P + 1);
            }
        }
        Ok(possible)
    }

    /// Whether `count` products of this many `factors` can sum to `sum`. Overflow checks rely on it.
    fn is_possible(sum: A, count: u64, factors: usize) -> bool {
        let greatest =
            if A::EXACT { Self::greatest_term() as f64 } else { 2.0 * leak_core::MAX_MAGNITUDE };
        sum.to_f64().abs() <= (0..factors).fold(count as f64, |bound, _| bound * greatest)
    }
}

impl<T: Sample, A: Sum, const P: usize, S: Storage> Save for PowerSums<T, A, P, S> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        Writer::record(&self.header(), sink, |writer| self.write(writer));
    }
}

impl<T: Sample, A: Sum, const P: usize, S: Storage> Restore for PowerSums<T, A, P, S> {
    fn header(&self) -> Header {
        let kind = if P == 2 { Kind::MOMENTS } else { Kind::HIGHER_MOMENTS };
        Header::new(kind, T::TAG, [self.shape().classes, self.shape().samples, 0, 0])
    }

    fn restore(&mut self, input: &mut impl Input) -> Result<()> {
        restore(self, self.traces == 0, input, Self::read)
    }
}

/// The places of the lower triangles in a run of square matrices.
fn triangles(len: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..len).filter(move |place| place % size <= place / size % size)
}

impl<T: Sample, G: Pooling, S: Storage> Save for CrossProducts<T, G, S> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        Writer::record(&self.header(), sink, |writer| {
            self.moments.write(writer);
            let products = self.products.as_ref();
            triangles(products.len(), self.moments.shape().samples)
                .for_each(|place| products[place].write(writer));
        });
    }
}

impl<T: Sample, G: Pooling, S: Storage> Restore for CrossProducts<T, G, S> {
    fn header(&self) -> Header {
        Header {
            kind: if G::PER_CLASS { Kind::CLASS_COVARIANCES } else { Kind::COVARIANCE },
            ..self.moments.header()
        }
    }

    fn restore(&mut self, input: &mut impl Input) -> Result<()> {
        restore(self, self.moments.traces == 0, input, |this, reader| {
            let (mut possible, products) = (this.moments.read(reader)?, this.products.as_mut());
            for place in triangles(products.len(), this.moments.shape().samples) {
                products[place] = T::Sum::read(reader)?;
                possible &= PowerSums::<T, T::Sum, 2, S>::is_possible(
                    products[place],
                    this.moments.traces,
                    2,
                );
            }
            Ok(possible)
        })
    }
}
