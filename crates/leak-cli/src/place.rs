//! The files that an argument names.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;
use leak_io::{Array, File, RawLayout};

/// A file or a pattern, typed as `FILE`, as `FILE:name` for an array in it, or as `FILE:i16x500` if it is raw.
#[derive(Clone, Debug)]
pub struct Place {
    pub path: PathBuf,
    pub name: Option<String>,
}

impl From<OsString> for Place {
    fn from(text: OsString) -> Self {
        let split = text.to_str().and_then(|text| text.rsplit_once(':'));
        let names_files =
            |path: &str| Path::new(path).is_file() || !matches(path.as_ref()).is_empty();
        match split.filter(|(path, _)| !Path::new(&text).exists() && names_files(path)) {
            Some((path, name)) => Self { path: path.into(), name: Some(name.to_owned()) },
            None => Self { path: text.into(), name: None },
        }
    }
}

fn matches(pattern: &Path) -> Vec<PathBuf> {
    let found =
        pattern.to_str().filter(|_| !pattern.exists()).and_then(|text| glob::glob(text).ok());
    found.into_iter().flatten().flatten().collect()
}

impl Place {
    pub fn file(&self) -> Result<File> {
        Ok(self
            .layout()
            .map_or_else(|| File::open(&self.path), |layout| File::open_raw(&self.path, layout))?)
    }

    /// The array; a container is searched for one of the usual `names` if none was typed.
    pub fn array(&self, file: &File, names: &[&str]) -> Result<Array> {
        let name = self.name.as_ref().filter(|_| self.layout().is_none());
        Ok(name.map_or_else(|| file.only(names), |name| file.array(name))?)
    }

    fn layout(&self) -> Option<RawLayout> {
        self.name.as_ref()?.parse().ok()
    }
}

/// Each file that `places` name, in the order given.
///
/// Names that differ only in their numbers go by those numbers. A shell lists 10 before 2, which
/// would part the traces from their labels and make a device look safe.
pub fn files(places: &[Place]) -> Vec<Place> {
    let expand = |place: &Place| match matches(&place.path) {
        none if none.is_empty() => vec![place.clone()],
        paths => paths.into_iter().map(|path| Place { path, ..place.clone() }).collect(),
    };
    let mut files: Vec<Place> = places.iter().flat_map(expand).collect();
    if files.windows(2).all(|pair| numbered(&pair[0]).0 == numbered(&pair[1]).0) {
        files.sort_by_cached_key(|file| numbered(file).1);
    }
    files
}

pub fn paths<'a>(lists: impl IntoIterator<Item = &'a [Place]>) -> Vec<PathBuf> {
    lists.into_iter().flat_map(files).map(|file| file.path).collect()
}

/// A path's words, and its numbers.
fn numbered(place: &Place) -> (Vec<Vec<u8>>, Vec<u128>) {
    let bytes = place.path.as_os_str().as_encoded_bytes();
    let runs = bytes.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let (numbers, words): (Vec<_>, Vec<_>) = runs.partition(|run| run[0].is_ascii_digit());
    let value = |digits: &[u8]| String::from_utf8_lossy(digits).parse().unwrap_or(u128::MAX);
    (words.into_iter().map(<[u8]>::to_vec).collect(), numbers.into_iter().map(value).collect())
}
