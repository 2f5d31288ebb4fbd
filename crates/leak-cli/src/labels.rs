//! The labels of the traces: read from a file, or derived from a target.

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use clap::Args;
use leak_io::{Array, Source};
use leak_metrics::{Label, MAX_CLASSES};

use crate::commands::Usage;
use crate::input::{Set, arrays};
use crate::place::{Place, files, paths};
use crate::target::{Model, TargetArguments};

#[derive(Args)]
#[command(next_help_heading = "Labels")]
pub struct LabelArguments {
    /// A file with one label for each trace; for scan, a column for each target
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "target")]
    labels: Vec<Place>,
    /// The number of classes that the labels, from 0, were drawn from [default: those that occur]
    #[arg(long, value_name = "K", requires = "labels", value_parser = clap::value_parser!(u32).range(2..=MAX_CLASSES as i64))]
    classes: Option<u32>,
    #[command(flatten)]
    target: TargetArguments,
}

/// One label for each trace.
pub struct Labels {
    /// What they are of, where there are several sets.
    pub name: String,
    pub values: Vec<Label>,
    /// The number of classes, if it is known and not only observed.
    pub classes: Option<usize>,
    pub kind: Kind,
    /// The given label of each rank, if they were replaced by their ranks.
    ranked: Vec<i64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A whole first-round byte, which bounds an attack on its key byte.
    WholeByte,
    /// The Hamming weight of a byte, which tells less than the byte.
    Weight,
    /// Whatever the user says.
    Given,
    /// The ranks of given labels that were negative or too large; and whether those were evenly spaced.
    Ranks { even: bool },
}

impl Labels {
    /// The number of classes, with any that are absent.
    pub fn span(&self) -> usize {
        self.classes
            .unwrap_or_else(|| self.values.iter().max().map_or(0, |&last| usize::from(last) + 1))
    }

    /// A class's label as the user gave it.
    pub fn as_given(&self, class: usize) -> i64 {
        self.ranked.get(class).copied().unwrap_or(class as i64)
    }
}

impl LabelArguments {
    /// A state has counted its labels already.
    pub fn refuse_for_state(&self) -> Result<()> {
        ensure!(
            self.labels.is_empty() && !self.target.is_given(),
            Usage("a state holds its labels already; leave out --labels and --target".into())
        );
        Ok(())
    }

    /// The files that are read, with those of the `traces`.
    pub fn inputs(&self, traces: &[Place]) -> Vec<PathBuf> {
        paths([traces, &self.labels].into_iter().chain(self.target.places()))
    }

    /// The traces and their labels, in words.
    pub fn describe(&self, traces: &Array) -> String {
        match files(&self.labels).first() {
            Some(first) => format!("{traces}, labelled by {}", first.path.display()),
            None => format!("{traces}, labelled by {}", self.target.describe()),
        }
    }

    /// The labels, of which there must be one set.
    pub fn read_one(&self, traces: &Set) -> Result<Labels> {
        ensure!(
            self.target.bytes()?.len() <= 1,
            Usage("only scan and attack take several bytes".into())
        );
        let mut sets = self.read(traces)?;
        if let Some(labels) = self.labels.first().filter(|_| sets.len() > 1) {
            bail!(
                "{}: there are {} labels for each trace, and only scan takes several",
                labels.path.display(),
                sets.len()
            );
        }
        Ok(sets.swap_remove(0))
    }

    /// Every set of labels.
    pub fn read(&self, traces: &Set) -> Result<Vec<Labels>> {
        if self.labels.is_empty() {
            return self.derive(traces);
        }
        let arrays = arrays(&self.labels, &["labels", "label"])?;
        // Wide integers take four times the memory, and few labels need them.
        match Self::values::<Label>(traces, &arrays) {
            Ok((all, sets)) => self.number(&all, sets, &arrays[0]),
            Err(_) => Self::values::<i64>(traces, &arrays)
                .and_then(|(all, sets)| self.number(&all, sets, &arrays[0])),
        }
    }

    /// The labels row by row, and how many a row has.
    fn values<I: TryFrom<i64>>(traces: &Set, arrays: &[Array]) -> Result<(Vec<I>, usize)> {
        let mut width = None;
        let all = traces.for_each_trace(arrays, "labels", |array, due| {
            ensure!(
                array.to_string() != traces.array.to_string(),
                "{array}: these are the traces, and there are no labels beside them"
            );
            let (rows, sets) = if array.traces() == 1 && due > 1 {
                (array.samples(), 1)
            } else {
                (array.traces(), array.samples())
            };
            ensure!(sets > 0, "{array}: there are no labels");
            ensure!(
                *width.get_or_insert(sets) == sets,
                "{array}: it has another number of columns than {}",
                arrays[0]
            );
            // A wrong count is the cause to name, and is seen without reading.
            Ok((if rows <= traces.array.traces() { array.integers()? } else { Vec::new() }, rows))
        })?;
        Ok((all, width.unwrap_or(1)))
    }

    /// Makes classes of the values in each of the columns of `all`.
    fn number(
        &self,
        all: &[impl Copy + Into<i64>],
        sets: usize,
        array: &Array,
    ) -> Result<Vec<Labels>> {
        let classes = self.classes.map(|classes| classes as usize);
        let column = |set: usize| {
            let given = || all[set..].iter().step_by(sets).map(|&label| label.into());
            let labels = |values, kind, ranked| Labels {
                name: format!("column {set}"),
                values,
                classes,
                kind,
                ranked,
            };
            let Some((row, label)) = given()
                .enumerate()
                .find(|(_, label)| !(0..classes.unwrap_or(MAX_CLASSES) as i64).contains(label))
            else {
                return Ok(labels(
                    given().map(|label| label as Label).collect(),
                    Kind::Given,
                    Vec::new(),
                ));
            };
            if let Some(classes) = classes {
                bail!("{array}: row {row}: label {label} is out of range for {classes} classes");
            }
            let mut distinct: Vec<i64> = given().collect();
            distinct.sort_unstable();
            distinct.dedup();
            ensure!(
                distinct.len() <= MAX_CLASSES,
                "{array}: {} classes are past the limit of {MAX_CLASSES}",
                distinct.len()
            );
            let even = distinct.windows(3).all(|three| three[1] - three[0] == three[2] - three[1]);
            Ok(labels(
                given()
                    .map(|label| distinct.partition_point(|&other| other < label) as Label)
                    .collect(),
                Kind::Ranks { even },
                distinct,
            ))
        };
        (0..sets).map(column).collect()
    }

    fn derive(&self, traces: &Set) -> Result<Vec<Labels>> {
        let (bytes, campaign) = (self.target.bytes()?, self.target.read(traces)?);
        let kind = match campaign.model {
            Model::Hw => Kind::Weight,
            Model::Id if campaign.target.uses_ciphertext() => Kind::Given,
            Model::Id => Kind::WholeByte,
        };
        let labels = |&byte: &usize| Labels {
            name: format!("byte {byte}"),
            values: campaign.labels(byte),
            classes: Some(campaign.model.classes()),
            kind,
            ranked: Vec::new(),
        };
        Ok(bytes.iter().map(labels).collect())
    }
}
