//! The intermediate value of AES that labels are derived from, and the texts and keys that it needs.

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use leak_io::Array;
use leak_metrics::Label;
use leak_sim::Target;
use leak_sim::aes::Block;

use crate::commands::Usage;
use crate::input::{Set, arrays};
use crate::lists::{Indices, named};
use crate::place::Place;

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
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "target")]
    plaintext: Vec<Place>,
    /// 16 bytes for each trace [default: the container's own]
    #[arg(long, value_name = "FILE", num_args = 1.., requires = "target")]
    ciphertext: Vec<Place>,
    /// The cipher key: 32 hex digits, or a file with one key or one for each trace [default: the container's own]
    #[arg(long, value_name = "HEX|FILE", num_args = 1.., requires = "target")]
    key: Vec<Place>,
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
    pub plaintext: &'a [Place],
    pub ciphertext: &'a [Place],
    pub key: &'a [Place],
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

const PLAINTEXT: &[&str] = &["plaintext", "plaintexts", "plain", "textin", "textin_array"];
const CIPHERTEXT: &[&str] = &["ciphertext", "ciphertexts", "cipher", "textout", "textout_array"];
const KEY: &[&str] = &["key", "keys", "keylist", "knownkey"];

impl TargetArguments {
    pub fn is_given(&self) -> bool {
        self.target.is_some()
    }

    /// Where the texts and the keys are.
    pub fn places(&self) -> [&[Place]; 3] {
        [&self.plaintext, &self.ciphertext, &self.key]
    }

    /// What the labels are of, in words.
    pub fn describe(&self) -> String {
        let name = self.target.and_then(|name| name.to_possible_value()).unwrap_or_default();
        let model = self
            .model
            .map_or("", |model| if model == Model::Hw { ", Hamming weight" } else { ", value" });
        format!("{}, {}{model}", name.get_name(), named("byte", self.bytes().unwrap_or_default()))
    }

    pub fn bytes(&self) -> Result<&[usize]> {
        let bytes = self.byte.as_ref().map_or(&[][..], |bytes| &bytes.0);
        ensure!(bytes.iter().all(|&byte| byte < 16), Usage("--byte must be from 0 to 15".into()));
        Ok(bytes)
    }

    pub fn read(&self, traces: &Set) -> Result<Campaign> {
        let [plaintext, ciphertext, key] = self.places();
        self.read_from(&Metadata { plaintext, ciphertext, key, prefix: "" }, traces)
    }

    pub fn read_from(&self, given: &Metadata<'_>, traces: &Set) -> Result<Campaign> {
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
        let find = |places: &[Place], names: &[&str]| match places {
            [] => Ok(traces.beside(names).ok_or_else(|| {
                Usage::error(format!(
                    "{} has no {1} of its own: give --{2}{1}",
                    traces.array, names[0], given.prefix
                ))
            })??),
            _ => arrays(places, names),
        };
        let texts = traces.for_each_trace(&find(text, text_names)?, "rows", |array, _| {
            let texts = array.blocks()?;
            let found = texts.len();
            Ok((texts, found))
        })?;
        let mut keys = match given.key {
            [typed] if !crate::place::files(given.key)[0].path.exists() => {
                let wrong = || {
                    Usage::error(format!(
                        "--{}key is neither 32 hex digits nor a file",
                        given.prefix
                    ))
                };
                vec![parse_key(&typed.path.to_string_lossy()).ok_or_else(wrong)?]
            }
            _ => read_keys(&find(given.key, KEY)?, traces)?,
        };
        // The key schedule runs once for each stretch of equal keys.
        for same in keys.chunk_by_mut(|a, b| a == b) {
            same.fill(target.round_key(&same[0]));
        }
        Ok(Campaign { target, model: self.model.unwrap_or(usual_model), texts, round_keys: keys })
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

/// One key for all traces, or one for each. A file with a single key gives it to its own traces.
fn read_keys(arrays: &[Array], traces: &Set) -> Result<Vec<Block>> {
    if let [only] = arrays
        && let [key] = only.blocks()?[..]
    {
        return Ok(vec![key]);
    }
    traces.for_each_trace(arrays, "keys", |array, due| {
        let keys = array.blocks()?;
        let keys = if keys.len() == 1 { keys.repeat(due) } else { keys };
        let found = keys.len();
        Ok((keys, found))
    })
}

pub fn parse_key(text: &str) -> Option<Block> {
    let digits: String = text.trim().trim_start_matches("0x").split([' ', ':']).collect();
    hex::FromHex::from_hex(digits).ok()
}
