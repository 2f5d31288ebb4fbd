use std::path::{Path, PathBuf};
use std::sync::Arc;

use memmap2::Mmap;

use crate::{Array, Error, Number, Result, hdf5, npy};

/// An array of numbers that a file holds.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Entry {
    /// Its path in a container; empty if the file is just this array.
    pub name: String,
    /// Its length in each dimension.
    pub shape: Vec<u64>,
    /// The type of its values.
    pub number: Number,
}

enum Format {
    Npy(npy::Npy),
    Hdf5(hdf5::Hdf5),
}

/// A file of arrays. Its first bytes tell the format, whatever its name.
pub struct File {
    path: PathBuf,
    format: Format,
    entries: Vec<Entry>,
}

impl File {
    /// Opens a file. It is memory-mapped, so nothing may change it while it is in use.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        if !file.metadata().map_err(Error::at(path))?.is_file() {
            return Err(Error::at(path)("this is not a regular file"));
        }
        #[allow(unsafe_code)]
        // SAFETY: the map is only read, and the caller is told to leave the file alone meanwhile.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::at(path))?;
        let opened = if map.starts_with(npy::MAGIC) {
            npy::Npy::new(Arc::new(map)).map(|npy| (vec![npy.entry()], Format::Npy(npy)))
        } else if hdf5::is_hdf5(&map) {
            hdf5::Hdf5::new(map).and_then(|hdf5| Ok((hdf5.entries()?, Format::Hdf5(hdf5))))
        } else if map.starts_with(b"version https://git-lfs") {
            Err("this is a Git LFS pointer and not the data; fetch it with `git lfs pull`"
                .to_owned())
        } else if map.is_empty() {
            Err("the file is empty".to_owned())
        } else {
            Err("this is neither a .npy nor an HDF5 file".to_owned())
        };
        let (entries, format) = opened.map_err(Error::at(path))?;
        Ok(Self { path: path.to_owned(), format, entries })
    }

    /// Its arrays of numbers.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The array at this path in the container or, failing that, the only one with this last part.
    pub fn array(&self, name: &str) -> Result<Array> {
        let exact = self.entries.iter().find(|entry| entry.name == name.trim_start_matches('/'));
        match (exact, &self.named(&[name])[..]) {
            (Some(entry), _) | (None, &[entry]) => self.load(entry),
            _ => Err(self.choose(&format!("there is no single array {name:?}"))),
        }
    }

    /// The only array, or the only one called `traces`.
    pub fn traces(&self) -> Result<Array> {
        self.only(&["traces"])
    }

    /// The only array, or the only one whose path ends in one of `names`, in any case.
    pub fn only(&self, names: &[&str]) -> Result<Array> {
        match (&self.entries[..], &self.named(names)[..]) {
            ([entry], _) | (_, &[entry]) => self.load(entry),
            _ => Err(self.choose(&format!("it is not clear which array holds the {}", names[0]))),
        }
    }

    /// The metadata with one of `names` in the group of `traces`, or in that group's `metadata`.
    pub fn beside(&self, traces: &Array, names: &[&str]) -> Option<Result<Array>> {
        let group = traces.name().rsplit_once('/').map_or("", |(group, _)| group);
        let is_near = |entry: &&Entry| {
            let parent = entry.name.rsplit_once('/').map_or("", |(parent, _)| parent);
            parent == group
                || parent
                    .strip_suffix("metadata")
                    .is_some_and(|outer| outer.trim_end_matches('/') == group)
        };
        self.named(names).into_iter().find(is_near).map(|entry| self.load(entry))
    }

    fn named(&self, names: &[&str]) -> Vec<&Entry> {
        let is_named = |entry: &&Entry| {
            entry
                .name
                .rsplit('/')
                .next()
                .is_some_and(|last| names.iter().any(|name| last.eq_ignore_ascii_case(name)))
        };
        self.entries.iter().filter(is_named).collect()
    }

    fn choose(&self, problem: &str) -> Error {
        let names: Vec<&str> = self.entries.iter().map(|entry| entry.name.as_str()).collect();
        Error::at(&self.path)(match names[..] {
            [] => "the file holds no array of numbers".to_owned(),
            [""] => format!("{problem}: the file is one array, which needs no name"),
            _ => format!("{problem}; name one as FILE:name, out of {}", names.join(", ")),
        })
    }

    fn load(&self, entry: &Entry) -> Result<Array> {
        let place = format!(
            "{}{}{}",
            self.path.display(),
            if entry.name.is_empty() { "" } else { ":" },
            entry.name
        );
        let reader = match &self.format {
            Format::Npy(npy) => Box::new(npy.clone()),
            Format::Hdf5(hdf5) => hdf5.reader(entry).map_err(|cause| Error::new(&place, cause))?,
        };
        Array::new(place, &entry.name, &entry.shape, reader)
    }
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("File").field("path", &self.path).field("entries", &self.entries).finish()
    }
}
