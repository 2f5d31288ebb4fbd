//! Opens the traces, or the state, that an argument names, and what goes with each trace.

use std::collections::HashSet;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use leak_io::{Array, File, Source};
use leak_metrics::{JobError, MAGIC, State};

use crate::place::{Place, files};

/// The rows of one file, or of several in turn.
pub struct Set {
    pub array: Array,
    parts: Vec<(File, Array)>,
}

impl Set {
    pub fn open(places: &[Place], names: &[&str]) -> Result<Self> {
        let (mut parts, mut arrays) = (Vec::new(), Vec::new());
        for place in files(places) {
            let file = place.file()?;
            arrays.push(place.array(&file, names)?);
            let array = place.array(&file, names)?;
            parts.push((file, array));
        }
        Ok(Self { array: Array::concat(arrays)?, parts })
    }

    pub fn traces(places: &[Place]) -> Result<Self> {
        check_distinct(places)?;
        let set = Self::open(places, &["traces", "trace_array", "waves"])?;
        ensure!(
            set.array.traces() > 0 && set.array.samples() > 0,
            "{}: there are no traces",
            set.array
        );
        Ok(set)
    }

    /// The metadata with one of `names` in each file, if all have it.
    pub fn beside(&self, names: &[&str]) -> Option<leak_io::Result<Vec<Array>>> {
        self.parts.iter().map(|(file, traces)| file.beside(traces, names)).collect()
    }

    /// Reads `arrays` in turn, which must have one of `what` for each trace: file by file, if they are
    /// as many. `read` is told how many are due, and gives the values and how many it found.
    pub fn for_each_trace<T>(
        &self,
        arrays: &[Array],
        what: &str,
        mut read: impl FnMut(&Array, usize) -> Result<(Vec<T>, usize)>,
    ) -> Result<Vec<T>> {
        let (mut all, mut total) = (Vec::new(), 0);
        for (index, array) in arrays.iter().enumerate() {
            let own = self
                .parts
                .get(index)
                .filter(|_| arrays.len() == self.parts.len())
                .map(|part| &part.1);
            let (values, found) = read(array, own.unwrap_or(&self.array).traces())?;
            own.map_or(Ok(()), |traces| check_count(array, found, what, traces))?;
            total += found;
            if all.is_empty() { all = values } else { all.extend(values) }
        }
        let more = if arrays.len() > 1 {
            format!(" and {} more", arrays.len() - 1)
        } else {
            String::new()
        };
        check_count(&format!("{}{more}", arrays[0]), total, what, &self.array)?;
        Ok(all)
    }
}

/// A trace that was both fitted and tested would show leakage where there is none.
pub fn check_distinct(places: &[Place]) -> Result<()> {
    let mut seen = HashSet::new();
    for Place { path, name } in files(places) {
        let is_new = path.canonicalize().map_or(true, |real| seen.insert((real, name)));
        ensure!(
            is_new,
            "{}: the file is given twice, and its traces would count twice",
            path.display()
        );
    }
    Ok(())
}

/// The array of each file, which need not agree in type.
pub fn arrays(places: &[Place], names: &[&str]) -> Result<Vec<Array>> {
    files(places).iter().map(|place| place.array(&place.file()?, names)).collect()
}

/// The state that the file holds, if it is one file and one.
pub fn state(places: &[Place]) -> Result<Option<State>> {
    let [Place { path, .. }] = places else { return Ok(None) };
    let mut magic = [0; MAGIC.len()];
    let is_state = path.is_file()
        && std::fs::File::open(path).and_then(|mut file| file.read_exact(&mut magic)).is_ok()
        && magic == MAGIC;
    is_state.then(|| load_state(path)).transpose()
}

pub fn load_state(path: &Path) -> Result<State> {
    let load = || Ok::<_, anyhow::Error>(State::load(&std::fs::read(path)?)?);
    load().with_context(|| path.display().to_string())
}

/// Names the traces in a job's error, unless it names its file already. A row counts within its file.
pub fn blame(traces: &Array) -> impl Fn(JobError) -> anyhow::Error {
    move |error| match error {
        JobError::Input(error) => {
            let mut place = traces.to_string();
            let locate = |row| {
                let (file, row) = traces.locate(row);
                place = file.to_owned();
                row
            };
            anyhow::Error::from(error.relocate(locate, |column| column)).context(place)
        }
        other => other.into(),
    }
}

/// Checks that `place` has one of `what` for each trace.
pub fn check_count(
    place: &impl std::fmt::Display,
    found: usize,
    what: &str,
    traces: &Array,
) -> Result<()> {
    let hint = if found == traces.samples() {
        "; that is its number of columns, so it may be transposed"
    } else {
        ""
    };
    ensure!(
        found == traces.traces(),
        "{place}: there are {found} {what} for the {} traces in {traces}{hint}",
        traces.traces()
    );
    Ok(())
}
