//! Finds the traces, or the state, that an argument names.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use leak_io::{Array, File, Source};
use leak_metrics::{JobError, MAGIC, State};

/// A file, and perhaps an array in it, typed as `FILE` or `FILE:name`.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: PathBuf,
    name: Option<String>,
}

impl From<std::ffi::OsString> for Place {
    fn from(text: std::ffi::OsString) -> Self {
        let split = text.to_str().and_then(|text| text.rsplit_once(':'));
        match split.filter(|(path, _)| !Path::new(&text).exists() && Path::new(path).is_file()) {
            Some((path, name)) => Self { path: path.into(), name: Some(name.to_owned()) },
            None => Self { path: text.into(), name: None },
        }
    }
}

impl Place {
    /// Opens the array; a container is searched for one of the usual `names` if none was typed.
    pub fn open(&self, names: &[&str]) -> Result<(File, Array)> {
        let file = File::open(&self.path)?;
        let array = self.name.as_ref().map_or_else(|| file.only(names), |name| file.array(name))?;
        Ok((file, array))
    }

    /// The state that the file holds, if it is one.
    pub fn state(&self) -> Result<Option<State>> {
        let mut magic = [0; MAGIC.len()];
        let is_state = self.path.is_file()
            && std::fs::File::open(&self.path)
                .and_then(|mut file| file.read_exact(&mut magic))
                .is_ok()
            && magic == MAGIC;
        is_state.then(|| load_state(&self.path)).transpose()
    }
}

pub fn load_state(path: &Path) -> Result<State> {
    let load = || Ok::<_, anyhow::Error>(State::load(&std::fs::read(path)?)?);
    load().with_context(|| path.display().to_string())
}

/// Names the traces in a job's error, unless it names its file already.
pub fn blame(traces: &Array) -> impl Fn(JobError) -> anyhow::Error {
    move |error| match error {
        JobError::Read(_) => error.into(),
        _ => anyhow::Error::from(error).context(traces.to_string()),
    }
}

/// Checks that `array` has one of `what` for each trace.
pub fn check_count(array: &Array, found: usize, what: &str, traces: &Array) -> Result<()> {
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
