//! The intermediate value of AES that labels are derived from, and the texts and keys that it needs.

use std::path::Path;

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use leak_io::{Array, File};
use leak_metrics::Label;
use leak_sim::Target;
use leak_sim::aes::Block;

use crate::commands::Usage;
use crate::input::{Place, check_count};
use crate::lists::Indices;

#[derive(Args)]
#[command(next_help_heading = "Labels")]
pub struct TargetArguments {
    /// Derive the labels from this intermediate value of AES-128
    #[arg(long, requires = "byte")]
    target: Option<TargetName>,
    /// The target's byte, from 0 to 15; scan and attack take several, such as 0..16
    #[arg(long, value_name = "B", requires = "target")]
    byte: Option<Indices>,
    /// The value itself or its Hamming weight [default: id; hw for aes-last-round-hd]
    #[arg(long, requires = "target")]
    pub model: Option<Model>,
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
pub enum Model {
    Id,
    Hw,
}

impl Model {
    pub fn classes(self) -> usize {
        if self == Self::Hw { 9 } else { 256 }
    }
}

/// Where the texts and the keys are, if not beside the traces; and how those options' names begin.
pub struct Metadata<'a> {
    pub plaintext: Option<&'a Place>,
    pub ciphertext: Option<&'a Place>,
    pub key: Option<&'a Place>,
    pub prefix: &'static str,
}

/// The texts and round keys of some traces.
pub struct Campaign {
    pub target: Target,
    pub model: Model,
    pub texts: Vec<Block>,
    /// One for all traces, or one for each.
    round_keys: Vec<Block>,
}

const PLAINTEXT: &[&str] = &["plaintext", "plaintexts", "plain", "textin"];
const CIPHERTEXT: &[&str] = &["ciphertext", "ciphertexts", "cipher", "textout"];
const KEY: &[&str] = &["key", "keys"];

impl TargetArguments {
    pub fn is_given(&self) -> bool {
        self.target.is_some()
    }

    /// The files that are read.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        [&self.plaintext, &self.ciphertext, &self.key]
            .into_iter()
            .flatten()
            .map(|place| place.path.as_path())
    }

    pub fn bytes(&self) -> Result<&[usize]> {
        let bytes = self.byte.as_ref().map_or(&[][..], |bytes| &bytes.0);
        ensure!(bytes.iter().all(|&byte| byte < 16), Usage("--byte must be from 0 to 15".into()));
        Ok(bytes)
    }

    pub fn read(&self, file: &File, traces: &Array) -> Result<Campaign> {
        let [plaintext, ciphertext, key] =
            [&self.plaintext, &self.ciphertext, &self.key].map(Option::as_ref);
        self.read_from(&Metadata { plaintext, ciphertext, key, prefix: "" }, file, traces)
    }

    pub fn read_from(&self, given: &Metadata<'_>, file: &File, traces: &Array) -> Result<Campaign> {
        let (target, usual_model, text, text_names) = match self.target {
            Some(TargetName::AesXor) => {
                (Target::AddRoundKey, Model::Id, given.plaintext, PLAINTEXT)
            }
            Some(TargetName::AesSbox) => (Target::Sbox, Model::Id, given.plaintext, PLAINTEXT),
            Some(TargetName::AesLastRoundHd) => {
                (Target::LastRoundFlips, Model::Hw, given.ciphertext, CIPHERTEXT)
            }
            None => {
                return Err(Usage::error(
                    "the traces need labels: give --labels, or --target and --byte",
                ));
            }
        };
        let find = |place: Option<&Place>, names: &[&str]| match place {
            Some(place) => Ok(place.open(names)?.1),
            None => Ok::<_, anyhow::Error>(file.beside(traces, names).ok_or_else(|| {
                Usage::error(format!(
                    "{traces} has no {0} of its own: give --{1}{0}",
                    names[0], given.prefix
                ))
            })??),
        };
        let array = find(text, text_names)?;
        let texts = array.blocks()?;
        check_count(&array, texts.len(), "rows", traces)?;
        let keys = match given.key.filter(|key| !key.path.exists()) {
            Some(typed) => vec![parse_key(&typed.path.to_string_lossy(), given.prefix)?],
            None => {
                let array = find(given.key, KEY)?;
                let keys = array.blocks()?;
                if keys.len() != 1 {
                    check_count(&array, keys.len(), "keys", traces)?;
                }
                keys
            }
        };
        // The key schedule runs once for each stretch of equal keys.
        let stretches = keys.chunk_by(|a, b| a == b);
        let round_keys = stretches
            .flat_map(|same| std::iter::repeat_n(target.round_key(&same[0]), same.len()))
            .collect();
        Ok(Campaign { target, model: self.model.unwrap_or(usual_model), texts, round_keys })
    }
}

impl Campaign {
    /// A byte of a trace's round key.
    pub fn key(&self, row: usize, byte: usize) -> u8 {
        self.round_keys[row.min(self.round_keys.len() - 1)][byte]
    }

    /// A trace's class, were that byte of the round key `guess`.
    #[inline]
    pub fn class(&self, row: usize, byte: usize, guess: u8) -> Label {
        let value = self.target.value(&self.texts[row], byte, guess);
        if self.model == Model::Hw { value.count_ones() as Label } else { value.into() }
    }

    pub fn labels(&self, byte: usize) -> Vec<Label> {
        (0..self.texts.len()).map(|row| self.class(row, byte, self.key(row, byte))).collect()
    }
}

fn parse_key(text: &str, prefix: &str) -> Result<Block> {
    let digits: String = text.trim().trim_start_matches("0x").split([' ', ':']).collect();
    hex::FromHex::from_hex(digits)
        .map_err(|_| Usage::error(format!("--{prefix}key is neither 32 hex digits nor a file")))
}
