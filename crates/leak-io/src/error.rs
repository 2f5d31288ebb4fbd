use std::fmt;
use std::path::Path;

/// The result of reading or writing a file.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be read or written: the file, the array in it, and the cause.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error {
    place: String,
    cause: String,
}

impl Error {
    pub(crate) fn new(place: impl fmt::Display, cause: impl fmt::Display) -> Self {
        Self { place: place.to_string(), cause: cause.to_string() }
    }

    /// For `map_err`.
    pub(crate) fn at<C: fmt::Display>(path: &Path) -> impl Fn(C) -> Self {
        move |cause| Self::new(path.display(), cause)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.place, self.cause)
    }
}

impl std::error::Error for Error {}
