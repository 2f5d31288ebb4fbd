//! Edited nearest neighbours: removes rows that lie among those of other classes.

use leak_core::storage::prefix;
use leak_core::{Error, Label, Sample, Traces};

use crate::neighbours::{Rows, Watch, search};
use crate::{ClassReport, Origin};

/// When ENN keeps a row, given the classes of its neighbours.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Rule {
    /// Unless more than half are of other classes: two of three, as in Picek et al.
    #[default]
    Majority,
    /// If all are of its class; imbalanced-learn's `kind_sel="all"`.
    All,
    /// If its class is the most frequent among them, and the lowest of any that tie;
    /// imbalanced-learn's `kind_sel="mode"`.
    Mode,
}

impl Rule {
    fn keeps(self, own: Label, others: impl ExactSizeIterator<Item = Label> + Clone) -> bool {
        let votes = |label: Label| others.clone().filter(|&other| other == label).count();
        let ours = votes(own);
        match self {
            Self::Majority => 2 * ours >= others.len(),
            Self::All => ours == others.len(),
            Self::Mode => others.clone().all(|other| (votes(other), own) <= (ours, other)),
        }
    }
}

/// Which classes ENN leaves whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Spare {
    /// Those that it would otherwise empty.
    #[default]
    Emptied,
    /// The smallest, and it may erase others; imbalanced-learn's `sampling_strategy="auto"`.
    Smallest,
    /// None; imbalanced-learn's `sampling_strategy="all"`, which its `SMOTEENN` uses.
    Nothing,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Enn {
    pub neighbours: usize,
    pub rule: Rule,
    pub spare: Spare,
}

impl Enn {
    /// Moves the `origins` of those `rows` that stay to the front, and returns their number.
    pub fn clean<T: Sample, E: From<Error>>(
        &self,
        rows: Traces<'_, T>,
        origins: &mut [Origin],
        classes: &mut [ClassReport],
        scratch: &mut [u32],
        watch: Watch<'_, E>,
    ) -> Result<usize, E> {
        let count = self.neighbours.min(rows.len() - 1);
        if count == 0 {
            return Ok(rows.len());
        }
        let table = prefix(scratch, rows.len().saturating_mul(count))?;
        search(Rows(rows, None), count, table, watch)?;

        let present = classes.iter().enumerate().filter(|(_, class)| class.after > 0);
        let smallest = present.min_by_key(|(_, class)| class.after).map(|(index, _)| index);
        classes.iter_mut().for_each(|class| class.after = 0);
        // Each row's verdict takes the place of its first neighbour.
        for (origin, near) in origins.iter().zip(table.chunks_exact_mut(count)) {
            let class = usize::from(origin.label);
            let stays = (self.spare == Spare::Smallest && smallest == Some(class))
                || self.rule.keeps(origin.label, near.iter().map(|&i| origins[i as usize].label));
            classes[class].after += usize::from(stays);
            near[0] = stays.into();
        }
        for class in classes.iter_mut() {
            class.rescued = self.spare == Spare::Emptied && class.before > 0 && class.after == 0;
        }
        let mut kept = 0;
        for (row, &stays) in table.iter().step_by(count).enumerate() {
            let class = &mut classes[usize::from(origins[row].label)];
            class.after += usize::from(class.rescued);
            if stays == 1 || class.rescued {
                origins[kept] = origins[row];
                kept += 1;
            }
        }
        Ok(kept)
    }
}
