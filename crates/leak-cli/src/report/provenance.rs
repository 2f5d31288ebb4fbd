//! What reproduces a report: the command, the version, and the inputs' checksums.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use maud::{Markup, html};
use sha2::{Digest, Sha256};

use crate::target::parse_key;
use crate::text::counted;

pub fn section(inputs: &[PathBuf]) -> Result<Markup> {
    let mut files: Vec<&PathBuf> = Vec::new();
    for path in inputs.iter().filter(|path| path.is_file()) {
        if !files.contains(&path) {
            files.push(path);
        }
    }
    let words: Vec<String> =
        std::env::args_os().skip(1).map(|word| word.to_string_lossy().into()).collect();
    let shown: Vec<String> = words.iter().map(|word| without_key(word)).collect();
    Ok(html! {
        section {
            h2 { "To reproduce this" }
            pre { "leak " (shlex::try_join(shown.iter().map(String::as_str))?) }
            p {
                "Version " (env!("CARGO_PKG_VERSION")) " of leak. Samples count from 0, and a range such as 0..50 leaves out its end."
                @if shown != words { " KEY stands for a cipher key, which this page leaves out." }
            }
            table.facts {
                thead { tr { th { "input" } th { "size" } th { "SHA-256" } } }
                @for path in files {
                    @let (bytes, digest) = checksum(path).with_context(|| path.display().to_string())?;
                    tr { td { code { (path.display()) } } td { (counted(bytes, "byte")) } td { code { (digest) } } }
                }
            }
        }
    })
}

/// The page is handed on, and a typed key is a secret.
fn without_key(word: &str) -> String {
    let (option, value) = word.split_at(word.find('=').map_or(0, |at| at + 1));
    let is_key = parse_key(value).is_some() && !Path::new(value).exists();
    format!("{option}{}", if is_key { "KEY" } else { value })
}

fn checksum(path: &Path) -> Result<(u64, String)> {
    let mut file = BufReader::with_capacity(1 << 18, std::fs::File::open(path)?);
    let (mut hasher, mut bytes) = (Sha256::new(), 0);
    while let piece @ [_, ..] = file.fill_buf()? {
        let len = piece.len();
        hasher.update(piece);
        file.consume(len);
        bytes += len as u64;
    }
    Ok((bytes, hex::encode(hasher.finalize())))
}
