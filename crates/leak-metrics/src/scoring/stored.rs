//! A score's payload in the stored format.

use leak_core::storage::Storage;
use leak_core::store::{Header, Input, Kind, Save, Writer};
use leak_core::{Result, Sample};

use super::Score;
use crate::Restore;
use crate::accumulators::restore;

impl<S: Storage> Save for Score<S> {
    fn save(&self, sink: &mut dyn FnMut(&[u8])) {
        Writer::record(&self.header(), sink, |writer| {
            let classes = self.classes.as_ref().iter();
            let numbers = classes.flat_map(|class| {
                [class.prior, class.traces, class.floored, class.sum, class.squares]
            });
            numbers.for_each(|number| writer.float(number));
        });
    }
}

/// The receiver keeps its prior, and the stored sums are restated against it.
impl<S: Storage> Restore for Score<S> {
    fn header(&self) -> Header {
        Header::new(Kind::SCORE, f64::TAG, [self.classes.as_ref().len(), 0, 0, 0])
    }

    fn restore(&mut self, input: &mut impl Input) -> Result<()> {
        let is_empty = self.classes.as_ref().iter().all(|class| class.traces == 0.0);
        restore(self, is_empty, input, |this, reader| {
            let mut possible = true;
            for class in this.classes.as_mut() {
                let mut stored = *class;
                for number in [
                    &mut stored.prior,
                    &mut stored.traces,
                    &mut stored.floored,
                    &mut stored.sum,
                    &mut stored.squares,
                ] {
                    *number = reader.float()?;
                }
                *class = stored.against(class.prior);
                possible &= (0.0..=1.0).contains(&stored.prior)
                    && (0.0..=class.traces).contains(&class.floored)
                    && !class.sum.is_nan();
            }
            Ok(possible)
        })
    }
}
