//! The readers, on files of every format. `fixtures/make.py` writes most of the small ones.

mod binary;
mod damage;
mod hdf5;
mod public;
mod text;

use std::path::PathBuf;

use leak_core::source::{JobError, for_each_batch};
use leak_core::{Sample, with_traces};
use leak_io::{Array, File, Source};

fn fixture(name: &str) -> PathBuf {
    [env!("CARGO_MANIFEST_DIR"), "tests/fixtures", name].iter().collect()
}

/// The traces of every fixture.
fn ramp() -> Vec<f64> {
    (0..20).map(|index| f64::from(100 * index - 700)).collect()
}

/// The plaintexts of every fixture.
fn blocks() -> Vec<[u8; 16]> {
    (0..4).map(|row| std::array::from_fn(|byte| 3 * (16 * row + byte as u8))).collect()
}

fn try_values(source: &dyn Source) -> Result<Vec<f64>, JobError> {
    let mut values = Vec::new();
    for_each_batch(source, 0..source.samples(), |_, batch| {
        with_traces!(batch, traces => values.extend(traces.iter().flatten().map(|it| it.widen())));
        Ok(())
    })?;
    Ok(values)
}

fn values(source: &dyn Source) -> Vec<f64> {
    try_values(source).unwrap()
}

fn blocks_beside(file: &File, traces: &Array, name: &str) -> Vec<[u8; 16]> {
    file.beside(traces, &[name]).unwrap().unwrap().blocks().unwrap()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: leak_io::Result<T>, message: &str) {
    let said = result.unwrap_err().to_string();
    assert!(said.contains(message), "{said}");
}

struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Any file of that name is unlinked first, so that its map stays valid.
    fn save(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::remove_file(&path).ok();
        std::fs::write(&path, bytes).unwrap();
        path
    }

    fn traces(&self, name: &str, bytes: impl AsRef<[u8]>) -> leak_io::Result<Array> {
        File::open(self.save(name, bytes))?.traces()
    }
}
