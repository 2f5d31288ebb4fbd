//! Tells the formats apart.

mod hdf5;
mod matlab;
mod npy;
mod npz;
mod raw;
mod text;
mod trs;

use std::fmt;
use std::path::Path;

use bytes::Bytes;

use crate::item::Item;
pub use raw::RawLayout;

/// The kind of a [`File`](crate::File).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// One NumPy array.
    Npy,
    /// A ZIP archive of NumPy arrays.
    Npz,
    /// HDF5, which eShard's `.ets` is too.
    Hdf5,
    /// What MATLAB saves with `-v6` and `-v7`.
    Matlab5,
    /// What MATLAB saves with `-v7.3`.
    Matlab73,
    /// An Inspector trace set of this version.
    Trs(u8),
    /// CSV and other delimited text.
    Text,
    /// Bare values.
    Raw,
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Npy => "NumPy .npy",
            Self::Npz => "NumPy .npz",
            Self::Hdf5 => "HDF5",
            Self::Matlab5 => "MATLAB 5",
            Self::Matlab73 => "MATLAB 7.3",
            Self::Trs(version) => return write!(f, "Inspector .trs {version}"),
            Self::Text => "delimited text",
            Self::Raw => "raw binary",
        })
    }
}

/// Refuses what stands in a file's place when its data never arrived.
pub fn check_present(bytes: &[u8]) -> Result<(), &'static str> {
    if bytes.starts_with(b"version https://git-lfs") {
        return Err("this is a Git LFS pointer and not the data; fetch it with `git lfs pull`");
    }
    if bytes.is_empty() { Err("the file is empty") } else { Ok(()) }
}

pub fn read(bytes: &Bytes, path: &Path) -> Result<(Format, Vec<Item>), String> {
    let has_extension =
        |wanted| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(wanted));
    if bytes.starts_with(npy::MAGIC) {
        Ok((Format::Npy, npy::read(bytes)?))
    } else if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"PK\x05\x06") {
        Ok((Format::Npz, npz::read(bytes)?))
    } else if bytes.starts_with(b"MATLAB 7.3 MAT-file") {
        Ok((Format::Matlab73, hdf5::read(bytes, true)?))
    } else if bytes.starts_with(b"MATLAB 5.0 MAT-file") {
        Ok((Format::Matlab5, matlab::read(bytes)?))
    } else if hdf5::is_hdf5(bytes) {
        Ok((Format::Hdf5, hdf5::read(bytes, false)?))
    } else if trs::is_trs(bytes) {
        trs::read(bytes)
    } else if text::is_text(bytes) {
        Ok((Format::Text, text::read(bytes)?))
    } else if has_extension("trs") {
        // The format has no signature, so only the name tells a damaged header from other bytes.
        trs::read(bytes)
    } else if matches!(bytes[..], [0x80, 2..=5, ..])
        && (has_extension("npy") || has_extension("pkl"))
    {
        Err(npy::PICKLED.to_owned())
    } else {
        Err("this is not .npy, .npz, HDF5, MATLAB, .trs or text; raw binary needs its type and row length, as in FILE:i16x500".to_owned())
    }
}
