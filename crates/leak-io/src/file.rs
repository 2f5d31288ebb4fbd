use std::path::{Path, PathBuf};

use bytes::Bytes;
use memmap2::Mmap;

use crate::item::Item;
use crate::{Array, Error, Format, Number, RawLayout, Result, formats};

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

/// A file of arrays. Its first bytes tell the format, whatever its name.
pub struct File {
    path: PathBuf,
    format: Format,
    items: Vec<Item>,
    entries: Vec<Entry>,
}

impl File {
    /// Opens a file. It is memory-mapped, so nothing may change it while it is in use.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        Self::new(path, |bytes| formats::read(bytes, path))
    }

    /// Opens, as [`open`](Self::open) does, a file of bare values that does not tell its layout.
    pub fn open_raw(path: impl AsRef<Path>, layout: RawLayout) -> Result<Self> {
        Self::new(path.as_ref(), |bytes| Ok((Format::Raw, layout.read(bytes)?)))
    }

    fn new(
        path: &Path,
        read: impl FnOnce(&Bytes) -> Result<(Format, Vec<Item>), String>,
    ) -> Result<Self> {
        // Asked first, because opening a named pipe would wait for a writer.
        if !path.metadata().map_err(Error::at(path))?.is_file() {
            return Err(Error::at(path)("this is not a regular file"));
        }
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        #[allow(unsafe_code)]
        // SAFETY: the map is only read, and the caller is told to leave the file alone meanwhile.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::at(path))?;
        formats::check_present(&map).map_err(Error::at(path))?;
        let (format, items) = read(&Bytes::from_owner(map)).map_err(Error::at(path))?;
        let entry = |item: &Item| {
            let values = item.values.as_ref().ok()?;
            Some(Entry {
                name: item.name.clone(),
                shape: values.shape.clone(),
                number: values.number,
            })
        };
        let entries = items.iter().filter_map(entry).collect();
        Ok(Self { path: path.to_owned(), format, items, entries })
    }

    /// Its format, which prints as a name for people.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Its arrays of numbers.
    pub fn entries(&self) -> &[Entry] {
        &self.entries
    }

    /// The array at this path in the container or, failing that, the only one with this last part.
    ///
    /// A range after the name picks columns: `data[16..32]`, `data[16..]`, `data[3]`. A range
    /// alone picks them from the [`traces`](Self::traces).
    pub fn array(&self, name: &str) -> Result<Array> {
        match (self.find(name), name.strip_suffix(']').and_then(|name| name.rsplit_once('['))) {
            (Err(_), Some((name, range))) => {
                let item = if name.is_empty() { self.pick(&["traces"]) } else { self.find(name) };
                self.load(item?, Some(range))
            }
            (item, _) => self.load(item?, None),
        }
    }

    /// The only array, or the only one called `traces`.
    pub fn traces(&self) -> Result<Array> {
        self.only(&["traces"])
    }

    /// The only array, or the only one whose path ends in one of `names`, in any case.
    pub fn only(&self, names: &[&str]) -> Result<Array> {
        self.load(self.pick(names)?, None)
    }

    /// The metadata with one of `names` in the group of `traces`, or in that group's `metadata`.
    pub fn beside(&self, traces: &Array, names: &[&str]) -> Option<Result<Array>> {
        let group = traces.name().rsplit_once('/').map_or("", |(group, _)| group);
        let is_near = |item: &&Item| {
            let parent = item.name.rsplit_once('/').map_or("", |(parent, _)| parent);
            parent == group
                || parent
                    .strip_suffix("metadata")
                    .is_some_and(|outer| outer.trim_end_matches('/') == group)
        };
        self.named(names).into_iter().find(is_near).map(|item| self.load(item, None))
    }

    fn find(&self, name: &str) -> Result<&Item> {
        let exact = self.items.iter().find(|item| item.name == name.trim_start_matches('/'));
        match (exact, &self.named(&[name])[..]) {
            (Some(item), _) | (None, &[item]) => Ok(item),
            _ => Err(self.choose(&format!("there is no single array {name:?}"))),
        }
    }

    fn pick(&self, names: &[&str]) -> Result<&Item> {
        let readable: Vec<_> = self.items.iter().filter(|item| item.values.is_ok()).collect();
        match (&self.named(names)[..], &readable[..], &self.items[..]) {
            (&[item], ..) | (_, &[item], _) | (.., [item]) => Ok(item),
            _ => {
                let wanted = names.first().unwrap_or(&"values");
                Err(self.choose(&format!("it is not clear which array holds the {wanted}")))
            }
        }
    }

    fn named(&self, names: &[&str]) -> Vec<&Item> {
        self.items.iter().filter(|item| item.is_called(names)).collect()
    }

    fn choose(&self, problem: &str) -> Error {
        let names: Vec<&str> = self.entries.iter().map(|entry| entry.name.as_str()).collect();
        Error::at(&self.path)(match names[..] {
            [] => "the file holds no array of numbers".to_owned(),
            [""] => format!("{problem}: the file is one array, which needs no name"),
            _ => format!("{problem}; name one as FILE:name, out of {}", names.join(", ")),
        })
    }

    fn load(&self, item: &Item, range: Option<&str>) -> Result<Array> {
        let name = range.map_or(item.name.clone(), |range| format!("{}[{range}]", item.name));
        let place =
            format!("{}{}{name}", self.path.display(), if name.is_empty() { "" } else { ":" });
        let values = item.values.clone().map_err(|cause| Error::new(&place, cause))?;
        let malformed = || Error::new(&place, "columns are picked as [3], [16..32] or [16..]");
        let columns = range.map(|range| parse_range(range).ok_or_else(malformed)).transpose()?;
        Array::new(place, &item.name, values, columns)
    }
}

/// The start and, unless it is left open, the end.
fn parse_range(text: &str) -> Option<(usize, Option<usize>)> {
    let Some((start, end)) = text.split_once("..") else {
        return text.parse().ok().map(|column: usize| (column, column.checked_add(1)));
    };
    let [start, end] = [start, end].map(|bound| (!bound.is_empty()).then(|| bound.parse()));
    Some((start.unwrap_or(Ok(0)).ok()?, end.transpose().ok()?))
}

impl std::fmt::Debug for File {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("File").field("path", &self.path).field("entries", &self.entries).finish()
    }
}
