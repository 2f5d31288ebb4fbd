use leak_core::random::{Generator, below, stream, takes};
use leak_core::storage::prefix;
use leak_core::{Error, Label, Result, Sample, Traces};

use crate::classes::{Groups, count};
use crate::enn::Enn;
use crate::neighbours::{Watch, check_count};
use crate::{ClassReport, Origin, Rule, Smote, Spare, write_rows};

/// The most rows of an input or an output.
pub const MAX_ROWS: usize = 1 << 28;

/// A way to change the classes' sizes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Method {
    /// Keeps a random part of each class, by default as large as the smallest class.
    Undersample,
    /// Repeats random rows of each class, by default until it is as large as the largest.
    Oversample,
    /// Like `Oversample`, with new rows between neighbours of one class: see [`Smote`].
    Smote,
    /// Edited nearest neighbours: removes rows whose neighbours are of other classes.
    Enn,
    /// `Smote`, and then `Enn` on the old and the new rows together.
    SmoteEnn,
}

impl Method {
    /// Every method.
    pub const ALL: &[Self] =
        &[Self::Undersample, Self::Oversample, Self::Smote, Self::Enn, Self::SmoteEnn];

    /// The name on the command line.
    pub const fn name(self) -> &'static str {
        match self {
            Self::Undersample => "undersample",
            Self::Oversample => "oversample",
            Self::Smote => "smote",
            Self::Enn => "enn",
            Self::SmoteEnn => "smote-enn",
        }
    }

    /// Whether it looks at the traces, and not only at the labels.
    pub const fn needs_traces(self) -> bool {
        !matches!(self, Self::Undersample | Self::Oversample)
    }
}

/// A [`Method`] and its settings.
///
/// Balance training traces only. Synthetic rows that are made before the split carry the test
/// traces into the training, and show leakage where there is none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct Balancer<'a> {
    pub(crate) method: Method,
    pub(crate) targets: Option<&'a [usize]>,
    seed: u64,
    smote_neighbours: usize,
    enn: Enn,
}

/// The caller's memory for a [`Plan`].
#[derive(Debug)]
pub struct Buffers<'a> {
    /// A place for each class.
    pub classes: &'a mut [ClassReport],
    /// [`Balancer::rows`] places.
    pub origins: &'a mut [Origin],
    /// [`Balancer::scratch_len`] places.
    pub scratch: &'a mut [u32],
}

/// The output's rows, without their values: [`write_rows`] gives those.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Plan<O, C> {
    /// The input's rows that stay, in their order, and then the new ones, class by class.
    pub origins: O,
    /// What became of each class.
    pub classes: C,
}

impl<'a> Balancer<'a> {
    /// The method with its usual settings.
    pub const fn new(method: Method) -> Self {
        let enn = Enn { neighbours: 3, rule: Rule::Majority, spare: Spare::Emptied };
        Self { method, targets: None, seed: 0, smote_neighbours: 5, enn }
    }

    /// Sets the seed; 0 by default. It gives the same rows on every target and with any number of threads.
    pub const fn seed(self, seed: u64) -> Self {
        Self { seed, ..self }
    }

    /// Sets the rows that each class is cut down to or filled up to. Undersampling adds no row,
    /// oversampling removes none, and ENN alone takes no targets.
    pub const fn targets(self, targets: &'a [usize]) -> Self {
        Self { targets: Some(targets), ..self }
    }

    /// Sets how many neighbours SMOTE draws from; 5 by default.
    pub const fn smote_neighbours(self, smote_neighbours: usize) -> Self {
        Self { smote_neighbours, ..self }
    }

    /// Sets how many neighbours ENN asks; 3 by default.
    pub const fn enn_neighbours(self, neighbours: usize) -> Self {
        Self { enn: Enn { neighbours, ..self.enn }, ..self }
    }

    /// Sets when ENN keeps a row.
    pub const fn rule(self, rule: Rule) -> Self {
        Self { enn: Enn { rule, ..self.enn }, ..self }
    }

    /// Sets which classes ENN leaves whole.
    pub const fn spare(self, spare: Spare) -> Self {
        Self { enn: Enn { spare, ..self.enn }, ..self }
    }

    /// The number of output rows before ENN removes any. `classes` has a place for each class.
    pub fn rows(&self, labels: &[Label], classes: &mut [ClassReport]) -> Result<usize> {
        [self.smote_neighbours, self.enn.neighbours].into_iter().try_for_each(check_count)?;
        count(labels, classes)?;
        if let Some(targets) = self.targets {
            Error::check_setting(self.method != Method::Enn, "ENN", "be given no targets")?;
            Error::check_shape("targets, one for each class", classes.len(), targets.len())?;
        }
        let sizes = classes.iter().map(|class| class.before).filter(|&rows| rows > 0);
        let (least, most) = (sizes.clone().min().unwrap_or(0), sizes.max().unwrap_or(0));
        for (index, class) in classes.iter_mut().enumerate().filter(|(_, class)| class.before > 0) {
            let target = self.targets.map(|targets| targets[index]);
            class.after = match self.method {
                Method::Undersample => class.before.min(target.unwrap_or(least)),
                Method::Enn => class.before,
                _ => class.before.max(target.unwrap_or(most)),
            };
        }
        let rows = classes.iter().fold(0usize, |rows, class| rows.saturating_add(class.after));
        Error::check_limit("output rows", MAX_ROWS, rows).map(|()| rows)
    }

    /// The length of the scratch space, for this many input rows, output [`rows`](Self::rows) and classes.
    pub const fn scratch_len(&self, input: usize, output: usize, classes: usize) -> usize {
        let smote = Smote::buffer_len(input, classes, self.smote_neighbours);
        let enn = output.saturating_mul(self.enn.neighbours);
        match self.method {
            Method::Undersample => classes.saturating_mul(2),
            Method::Oversample => Groups::buffer_len(input, classes),
            Method::SmoteEnn if enn > smote => enn,
            Method::Smote | Method::SmoteEnn => smote,
            Method::Enn => enn,
        }
    }

    /// Under- or oversamples from the labels alone, in the caller's buffers.
    pub fn select_in<'b>(
        &self,
        labels: &[Label],
        buffers: Buffers<'b>,
    ) -> Result<Plan<&'b [Origin], &'b [ClassReport]>> {
        Error::check_setting(!self.method.needs_traces(), "SMOTE and ENN", "be given the traces")?;
        let Buffers { classes, origins, scratch } = buffers;
        let origins = prefix(origins, self.rows(labels, classes)?)?;
        if self.method == Method::Undersample {
            let tallies = prefix(scratch, 2 * classes.len())?.as_chunks_mut().0;
            undersample(labels, classes, &mut stream(self.seed, 0), tallies, origins);
        } else {
            let groups = Groups::sort(labels, classes.len(), scratch)?;
            self.extend(labels, classes, origins, |label, rng| {
                let members = groups.of(label.into());
                Some(Origin::copy(members[below(rng, members.len())], label))
            });
        }
        Ok(Plan { origins, classes })
    }

    /// Plans by any method, in the caller's buffers.
    ///
    /// Only SMOTE+ENN uses `values`, for the [`rows`](Self::rows) that it cleans. With `alloc`,
    /// the search for neighbours takes memory of its own, and is far quicker for it.
    pub fn plan_in<'b, T: Sample>(
        &self,
        traces: Traces<'_, T>,
        labels: &[Label],
        buffers: Buffers<'b>,
        values: &mut [T],
    ) -> Result<Plan<&'b [Origin], &'b [ClassReport]>> {
        self.plan_watched(traces, labels, buffers, values, &|_, _| Ok(()))
    }

    pub(crate) fn plan_watched<'b, T: Sample, E: From<Error>>(
        &self,
        traces: Traces<'_, T>,
        labels: &[Label],
        buffers: Buffers<'b>,
        values: &mut [T],
        watch: Watch<'_, E>,
    ) -> Result<Plan<&'b [Origin], &'b [ClassReport]>, E> {
        Error::check_shape("labels, one for each trace", traces.len(), labels.len())?;
        traces.check_values()?;
        if !self.method.needs_traces() {
            return Ok(self.select_in(labels, buffers)?);
        }
        let Buffers { classes, origins, scratch } = buffers;
        let origins = prefix(origins, self.rows(labels, classes)?)?;
        let scratch =
            prefix(scratch, self.scratch_len(labels.len(), origins.len(), classes.len()))?;
        if self.method == Method::Enn {
            self.extend(labels, classes, origins, |_, _| None);
        } else {
            self.smote(traces, labels, classes, origins, scratch)?;
        }
        let rows = match self.method {
            Method::Enn => traces,
            Method::SmoteEnn => {
                let values = prefix(values, origins.len().saturating_mul(traces.samples()))?;
                write_rows(traces, origins, values)?;
                Traces::new(values, traces.samples())?
            }
            _ => return Ok(Plan { origins, classes }),
        };
        let kept = self.enn.clean(rows, origins, classes, scratch, watch)?;
        Ok(Plan { origins: &origins[..kept], classes })
    }

    fn smote<T: Sample>(
        &self,
        traces: Traces<'_, T>,
        labels: &[Label],
        classes: &mut [ClassReport],
        origins: &mut [Origin],
        scratch: &mut [u32],
    ) -> Result<()> {
        let grows = |class: &ClassReport| class.after > class.before;
        let wanted = |class: usize| grows(&classes[class]);
        let smote =
            Smote::for_some(traces, labels, classes.len(), self.smote_neighbours, scratch, wanted)?;
        for (label, class) in (0..=Label::MAX).zip(&mut *classes) {
            class.neighbours = smote.neighbours(label).filter(|_| grows(class));
        }
        self.extend(labels, classes, origins, |label, rng| smote.draw(label, rng));
        Ok(())
    }

    /// Keeps every row, and draws what each class lacks from a stream of its own.
    fn extend(
        &self,
        labels: &[Label],
        classes: &[ClassReport],
        origins: &mut [Origin],
        draw: impl Fn(Label, &mut Generator) -> Option<Origin>,
    ) {
        let kept = (0..).zip(labels).map(|(row, &label)| Origin::copy(row, label));
        let drawn = (0..=Label::MAX).zip(classes).flat_map(|(label, class)| {
            let (mut rng, draw) = (stream(self.seed, label.into()), &draw);
            (class.before..class.after).filter_map(move |_| draw(label, &mut rng))
        });
        kept.chain(drawn).enumerate().for_each(|(place, origin)| origins[place] = origin);
    }
}

/// `tallies` count the rows of each class that are still wanted, and those still to come.
fn undersample(
    labels: &[Label],
    classes: &[ClassReport],
    rng: &mut Generator,
    tallies: &mut [[u32; 2]],
    origins: &mut [Origin],
) {
    for (tally, class) in tallies.iter_mut().zip(classes) {
        *tally = [class.after as u32, class.before as u32];
    }
    let mut kept = 0;
    for (row, &label) in (0..).zip(labels) {
        let [wanted, left] = &mut tallies[usize::from(label)];
        if takes(rng, *wanted as usize, *left as usize) {
            origins[kept] = Origin::copy(row, label);
            (kept, *wanted) = (kept + 1, *wanted - 1);
        }
        *left -= 1;
    }
}
