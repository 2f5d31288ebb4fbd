//! The labels of the traces: read from a file, or derived from a target.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::{Args, ValueEnum};
use leak_io::{Array, File, Source};
use leak_metrics::{Label, MAX_CLASSES};
use leak_sim::Target;
use leak_sim::aes::Block;

use crate::commands::Usage;
use crate::input::Place;
use crate::lists::Indices;

#[derive(Args)]
#[command(next_help_heading = "Labels")]
pub struct LabelArguments {
    /// A file with one label for each trace; for scan, a column for each target
    #[arg(long, value_name = "FILE", conflicts_with = "target")]
    labels: Option<Place>,
    /// The number of classes that the labels, from 0, were drawn from [default: those that occur]
    #[arg(long, value_name = "K", requires = "labels", value_parser = clap::value_parser!(u32).range(2..=MAX_CLASSES as i64))]
    classes: Option<u32>,
    /// Derive the labels from this intermediate value of AES-128
    #[arg(long, requires = "byte")]
    target: Option<TargetName>,
    /// The target's byte, from 0 to 15; scan takes several, such as 0..16
    #[arg(long, value_name = "B", requires = "target")]
    byte: Option<Indices>,
    /// The value itself or its Hamming weight [default: id; hw for aes-last-round-hd]
    #[arg(long, requires = "target")]
    model: Option<Model>,
    /// 16 bytes for each trace [default: the container's own]
    #[arg(long, value_name = "FILE", requires = "target")]
    plaintext: Option<Place>,
    /// 16 bytes for each trace [default: the container's own]
    #[arg(long, value_name = "FILE", requires = "target")]
    ciphertext: Option<Place>,
    /// The cipher key: 32 hex digits, or a file with one key or one for each trace [default: the container's own]
    #[arg(long, value_name = "HEX|FILE", requires = "target")]
    key: Option<Place>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
#[expect(clippy::enum_variant_names, reason = "they are the names that users type")]
enum TargetName {
    /// Plaintext XOR key, in the first round
    AesXor,
    /// The S-box output in the first round
    AesSbox,
    /// The Hamming distance of the state register in the last round
    AesLastRoundHd,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Model {
    Id,
    Hw,
}

/// One label for each trace.
pub struct Labels {
    /// What they are of, where there are several sets.
    pub name: String,
    pub values: Vec<Label>,
    /// The number of classes, if it is known and not only observed.
    pub classes: Option<usize>,
    pub kind: Kind,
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

const PLAINTEXT: &[&str] = &["plaintext", "plaintexts", "plain", "textin"];
const CIPHERTEXT: &[&str] = &["ciphertext", "ciphertexts", "cipher", "textout"];
const KEY: &[&str] = &["key", "keys"];

impl LabelArguments {
    /// A state has counted its labels already.
    pub fn refuse_for_state(&self) -> Result<()> {
        ensure!(
            self.labels.is_none() && self.target.is_none(),
            Usage("a state holds its labels already; leave out --labels and --target".into())
        );
        Ok(())
    }

    /// The files that are read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.labels, &self.plaintext, &self.ciphertext, &self.key]
            .into_iter()
            .flatten()
            .map(|place| place.path.as_path())
    }

    /// The labels, of which there must be one set.
    pub fn read_one(&self, file: &File, traces: &Array) -> Result<Labels> {
        ensure!(
            self.byte.as_ref().is_none_or(|bytes| bytes.0.len() == 1),
            Usage("only scan takes several bytes".into())
        );
        let mut sets = self.read(file, traces)?;
        if let Some(labels) = self.labels.as_ref().filter(|_| sets.len() > 1) {
            bail!(
                "{}: there are {} labels for each trace, and only scan takes several",
                labels.path.display(),
                sets.len()
            );
        }
        Ok(sets.swap_remove(0))
    }

    /// Every set of labels.
    pub fn read(&self, file: &File, traces: &Array) -> Result<Vec<Labels>> {
        ensure!(traces.traces() > 0 && traces.samples() > 0, "{traces}: there are no traces");
        match (&self.labels, self.target.zip(self.byte.as_ref())) {
            (Some(place), _) => self.read_file(&place.open(&["labels", "label"])?.1, traces),
            (None, Some((target, bytes))) => self.derive(target, &bytes.0, file, traces),
            (None, None) => {
                Err(Usage::error("the traces need labels: give --labels, or --target and --byte"))
            }
        }
    }

    fn read_file(&self, array: &Array, traces: &Array) -> Result<Vec<Labels>> {
        ensure!(
            array.to_string() != traces.to_string(),
            "{array}: these are the traces, and there are no labels beside them"
        );
        let (rows, sets) = if array.traces() == 1 && traces.traces() > 1 {
            (array.samples(), 1)
        } else {
            (array.traces(), array.samples())
        };
        check_count(array, rows, "labels", traces)?;
        ensure!(sets > 0, "{array}: there are no labels");
        let all: Vec<i64> = array.integers()?;
        let classes = self.classes.map(|classes| classes as usize);
        let column = |set: usize| {
            let given = || all[set..].iter().step_by(sets);
            let labels =
                |values, kind| Labels { name: format!("column {set}"), values, classes, kind };
            let Some((row, label)) = given()
                .enumerate()
                .find(|&(_, label)| !(0..classes.unwrap_or(MAX_CLASSES) as i64).contains(label))
            else {
                return Ok(labels(given().map(|&label| label as Label).collect(), Kind::Given));
            };
            if let Some(classes) = classes {
                bail!("{array}: row {row}: label {label} is out of range for {classes} classes");
            }
            let mut distinct: Vec<i64> = given().copied().collect();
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
                    .map(|label| distinct.partition_point(|other| other < label) as Label)
                    .collect(),
                Kind::Ranks { even },
            ))
        };
        (0..sets).map(column).collect()
    }

    fn derive(
        &self,
        name: TargetName,
        bytes: &[usize],
        file: &File,
        traces: &Array,
    ) -> Result<Vec<Labels>> {
        ensure!(bytes.iter().all(|&byte| byte < 16), Usage("--byte must be from 0 to 15".into()));
        let (target, usual_model, text, text_names) = match name {
            TargetName::AesXor => (Target::AddRoundKey, Model::Id, &self.plaintext, PLAINTEXT),
            TargetName::AesSbox => (Target::Sbox, Model::Id, &self.plaintext, PLAINTEXT),
            TargetName::AesLastRoundHd => {
                (Target::LastRoundFlips, Model::Hw, &self.ciphertext, CIPHERTEXT)
            }
        };
        let find = |place: &Option<Place>, names: &[&str]| match place {
            Some(place) => Ok(place.open(names)?.1),
            None => Ok::<_, anyhow::Error>(file.beside(traces, names).ok_or_else(|| {
                Usage::error(format!("{traces} has no {0} of its own: give --{0}", names[0]))
            })??),
        };
        let texts = find(text, text_names)?;
        check_count(&texts, texts.traces(), "rows", traces)?;
        let texts = texts.blocks()?;
        let keys = match self.key.as_ref().filter(|key| !key.path.exists()) {
            Some(typed) => vec![parse_key(&typed.path.to_string_lossy())?],
            None => {
                let array = find(&self.key, KEY)?;
                let keys = array.blocks()?;
                if keys.len() != 1 {
                    check_count(&array, keys.len(), "keys", traces)?;
                }
                keys
            }
        };
        // The key schedule runs once for each stretch of equal keys.
        let stretches = keys.chunk_by(|a, b| a == b);
        let round_keys: Vec<Block> = stretches
            .flat_map(|same| std::iter::repeat_n(target.round_key(&same[0]), same.len()))
            .collect();

        let (classes, kind) = match self.model.unwrap_or(usual_model) {
            Model::Hw => (9, Kind::Weight),
            Model::Id if target.uses_ciphertext() => (256, Kind::Given),
            Model::Id => (256, Kind::WholeByte),
        };
        let labels = |&byte: &usize| {
            let values = texts
                .iter()
                .zip(round_keys.iter().cycle())
                .map(|(text, key)| target.value(text, byte, key[byte]));
            let values = values.map(|value| {
                if kind == Kind::Weight { value.count_ones() as Label } else { value.into() }
            });
            Labels {
                name: format!("byte {byte}"),
                values: values.collect(),
                classes: Some(classes),
                kind,
            }
        };
        Ok(bytes.iter().map(labels).collect())
    }
}

fn parse_key(text: &str) -> Result<Block> {
    let digits: String = text.trim().trim_start_matches("0x").split([' ', ':']).collect();
    hex::FromHex::from_hex(digits)
        .map_err(|_| Usage::error("--key is neither 32 hex digits nor a file"))
}

fn check_count(array: &Array, found: usize, what: &str, traces: &Array) -> Result<()> {
    let hint = if found == traces.samples() {
        "; that is its number of columns, so it may be transposed"
    } else {
        ""
    };
    ensure!(
        found == traces.traces(),
        "{array}: there are {found} {what} for the {} traces in {traces}{hint}",
        traces.traces()
    );
    Ok(())
}
