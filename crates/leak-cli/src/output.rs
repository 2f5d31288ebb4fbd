//! Guards the inputs against the outputs.

use std::path::Path;

use anyhow::{Result, ensure};

use crate::commands::Usage;

pub fn check_is_no_input<'a>(
    output: &Path,
    inputs: impl IntoIterator<Item = &'a Path>,
) -> Result<()> {
    let mut inputs = inputs.into_iter();
    ensure!(
        !inputs.any(|input| same_file::is_same_file(input, output).unwrap_or(false)),
        Usage(format!("{} is also an input, and an input is never replaced", output.display()))
    );
    Ok(())
}
