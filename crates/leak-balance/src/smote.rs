use leak_core::random::{Rng, below};
use leak_core::storage::prefix;
use leak_core::{Error, Label, Result, Sample, Traces, parallel};

use crate::Origin;
use crate::classes::Groups;
use crate::neighbours::{Rows, check_count, search, unwatched};

/// Draws synthetic rows without end, for a training loop that wants fresh ones in each batch.
///
/// A row lies at a uniform point between a random row of its class and one of that row's nearest
/// neighbours within the class (Chawla et al.'s SMOTE).
///
/// ```
/// use leak_balance::{Generator, Origin, SeedableRng, Smote, Traces, write_rows};
///
/// let (traces, labels) = (Traces::univariate(&[10u8, 21, 90, 95, 99]), [0, 0, 1, 1, 1]);
/// let mut buffer = [0; Smote::buffer_len(5, 2, 3)];
/// let smote = Smote::in_buffer(traces, &labels, 2, 3, &mut buffer)?;
///
/// let mut rng = Generator::seed_from_u64(1);
/// let (mut origins, mut batch) = ([Origin::default(); 8], [0; 8]);
/// smote.draw_batch(&mut rng, &mut origins);
/// write_rows(traces, &origins, &mut batch)?;
/// assert!(origins.iter().zip(batch).all(|(origin, value)| (origin.label == 0) == (value <= 21)));
/// # Ok::<(), leak_balance::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Smote<B> {
    rows: usize,
    classes: usize,
    neighbours: usize,
    /// The groups, and then each class's table of neighbours, as places within the class.
    buffer: B,
}

impl Smote<()> {
    /// The length of the buffer for this many rows, classes and neighbours.
    pub const fn buffer_len(rows: usize, classes: usize, neighbours: usize) -> usize {
        Groups::buffer_len(rows, classes).saturating_add(rows.saturating_mul(neighbours))
    }
}

#[cfg(feature = "alloc")]
impl Smote<alloc::vec::Vec<u32>> {
    /// Finds each row's `neighbours` within its class.
    pub fn new<T: Sample>(
        traces: Traces<'_, T>,
        labels: &[Label],
        neighbours: usize,
    ) -> Result<Self> {
        check_count(neighbours)?;
        let classes = crate::classes::span(labels);
        let buffer = alloc::vec![0; Smote::buffer_len(labels.len(), classes, neighbours)];
        Self::in_buffer(traces, labels, classes, neighbours, buffer)
    }
}

impl<B: AsRef<[u32]> + AsMut<[u32]>> Smote<B> {
    /// Finds each row's `neighbours` within its class, in a `buffer` of [`Smote::buffer_len`] places.
    pub fn in_buffer<T: Sample>(
        traces: Traces<'_, T>,
        labels: &[Label],
        classes: usize,
        neighbours: usize,
        buffer: B,
    ) -> Result<Self> {
        Error::check_shape("labels, one for each trace", traces.len(), labels.len())?;
        traces.check_values()?;
        Self::for_some(traces, labels, classes, neighbours, buffer, |_| true)
    }

    /// Only `wanted` classes can be drawn from. The traces have been checked.
    pub(crate) fn for_some<T: Sample>(
        traces: Traces<'_, T>,
        labels: &[Label],
        classes: usize,
        neighbours: usize,
        mut buffer: B,
        wanted: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        check_count(neighbours)?;
        let rows = labels.len();
        let (groups, mut tables) =
            prefix(buffer.as_mut(), Smote::buffer_len(rows, classes, neighbours))?
                .split_at_mut(Groups::buffer_len(rows, classes));
        let groups = Groups::sort(labels, classes, groups)?;
        let searches = (0..classes).filter_map(|class| {
            let members = groups.of(class);
            let table = tables.split_off_mut(..members.len() * neighbours)?;
            (members.len() > 1 && wanted(class)).then_some((members, table))
        });
        parallel::for_each(rows.saturating_mul(256), searches, |(members, table)| {
            let count = neighbours.min(members.len() - 1);
            let rows = Rows(traces, Some(members));
            let Ok(()) = search(rows, count, &mut table[..members.len() * count], &unwatched);
        });
        Ok(Self { rows, classes, neighbours, buffer })
    }
}

impl<B: AsRef<[u32]>> Smote<B> {
    /// How many neighbours a row of this class has: fewer than were asked for if the class is
    /// small, and `None` if it is absent.
    pub fn neighbours(&self, label: Label) -> Option<usize> {
        let class = Some(usize::from(label)).filter(|&class| class < self.classes)?;
        Some(self.groups().of(class).len().checked_sub(1)?.min(self.neighbours))
    }

    /// A new row of this class, unless it is absent. A class of one row is repeated.
    pub fn draw(&self, label: Label, rng: &mut impl Rng) -> Option<Origin> {
        let (count, groups, class) = (self.neighbours(label)?, self.groups(), usize::from(label));
        let members = groups.of(class);
        if count == 0 {
            return Some(Origin::copy(members[0], label));
        }
        let table =
            Groups::buffer_len(self.rows, self.classes) + groups.start(class) * self.neighbours;
        let place = below(rng, members.len());
        let other = self.buffer.as_ref()[table + place * count + below(rng, count)];
        // An odd multiple of 2⁻²⁴.
        let step = (rng.next_u64() >> 40 | 1) as f32 / (1 << 24) as f32;
        Some(Origin { row: members[place], toward: members[other as usize], step, label })
    }

    /// Fills a batch with new rows, of the classes that are present in turn, from a random one on.
    pub fn draw_batch(&self, rng: &mut impl Rng, origins: &mut [Origin]) {
        let present = (0..=Label::MAX).take(self.classes).filter(|&c| self.neighbours(c).is_some());
        let first = below(rng, present.clone().count());
        let drawn = present.cycle().skip(first).filter_map(|label| self.draw(label, rng));
        origins.iter_mut().zip(drawn).for_each(|(origin, drawn)| *origin = drawn);
    }

    fn groups(&self) -> Groups<'_> {
        Groups::sorted(self.classes, self.buffer.as_ref())
    }
}
