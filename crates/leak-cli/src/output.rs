//! Guards the inputs against the outputs.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use leak_io::Output;

use crate::commands::Usage;

pub fn check_is_no_input(output: &Path, inputs: &[PathBuf]) -> Result<()> {
    ensure!(
        !inputs.iter().any(|input| same_file::is_same_file(input, output).unwrap_or(false)),
        Usage(format!("{} is also an input, and an input is never replaced", output.display()))
    );
    Ok(())
}

/// Starts an output. Do so before the work, so that a bad path is reported at once.
pub fn create(path: &Path, inputs: &[PathBuf]) -> Result<Output> {
    check_is_no_input(path, inputs)?;
    Ok(Output::create(path)?)
}
