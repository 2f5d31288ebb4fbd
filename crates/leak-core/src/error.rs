use core::fmt;

use crate::store::Damage;

/// The result of a call that may refuse its input.
pub type Result<T, E = Error> = core::result::Result<T, E>;

/// Why input was refused. Rows and columns count from 0.
///
/// An accumulator that returns an error is as it was before the call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields' names say it all")]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub enum Error {
    /// A value is NaN or infinite.
    NotFinite { row: usize, column: usize },
    /// A value is beyond [`MAX_MAGNITUDE`](crate::MAX_MAGNITUDE).
    TooLarge { row: usize, column: usize },
    /// A value falls in none of a histogram's bins.
    OutsideBins { row: usize, column: usize },
    /// A label is not below the number of classes.
    Label { row: usize, label: usize, classes: usize },
    /// Two sizes that must agree do not.
    Shape { of: &'static str, expected: usize, found: usize },
    /// An index is not below the length.
    Index { of: &'static str, index: usize, len: usize },
    /// A buffer is too short.
    Buffer { needed: usize, found: usize },
    /// A size is past what the library accepts.
    Limit { of: &'static str, limit: usize, found: usize },
    /// A setting breaks its rule.
    Setting { name: &'static str, rule: &'static str },
    /// There is nothing to compute from.
    NoTraces,
    /// Information is about telling classes apart, and there is only one.
    SingleClass { class: usize },
    /// A class has too few traces for this statistic.
    TooFewTraces { class: usize, needed: usize },
    /// The counters of a class are full.
    Overflow { class: usize },
    /// Within the classes, a column is constant or follows from those before it.
    Singular { column: usize, class: Option<usize> },
    /// A model gave NaN or +∞ as a log-likelihood.
    Likelihood { row: usize, class: usize },
    /// A row has a value outside 0 to 1, or its values do not add up to 1.
    Probabilities { row: usize },
    /// Two states hold the same traces: rows `first..end` of one file, or all of a board's.
    Duplicate { first: u64, end: u64 },
    /// Stored bytes cannot be loaded.
    Stored(Damage),
}

/// For the crates of this family.
#[doc(hidden)]
impl Error {
    /// Checks that two sizes agree.
    #[inline]
    pub const fn check_shape(of: &'static str, expected: usize, found: usize) -> Result<()> {
        if expected == found { Ok(()) } else { Err(Self::Shape { of, expected, found }) }
    }

    /// Checks that `index` is below `len`.
    #[inline]
    pub const fn check_index(of: &'static str, index: usize, len: usize) -> Result<()> {
        if index < len { Ok(()) } else { Err(Self::Index { of, index, len }) }
    }

    /// Checks that a size is within its limit.
    #[inline]
    pub const fn check_limit(of: &'static str, limit: usize, found: usize) -> Result<()> {
        if found <= limit { Ok(()) } else { Err(Self::Limit { of, limit, found }) }
    }

    /// Checks that a setting keeps its rule.
    #[inline]
    pub const fn check_setting(kept: bool, name: &'static str, rule: &'static str) -> Result<()> {
        if kept { Ok(()) } else { Err(Self::Setting { name, rule }) }
    }

    /// Renumbers the row and the column, for an error that arose in a part of the data.
    #[must_use]
    pub fn relocate(
        mut self,
        to_row: impl FnOnce(usize) -> usize,
        to_column: impl FnOnce(usize) -> usize,
    ) -> Self {
        match &mut self {
            Self::NotFinite { row, column }
            | Self::TooLarge { row, column }
            | Self::OutsideBins { row, column } => {
                (*row, *column) = (to_row(*row), to_column(*column));
            }
            Self::Label { row, .. }
            | Self::Likelihood { row, .. }
            | Self::Probabilities { row } => *row = to_row(*row),
            Self::Singular { column, .. } => *column = to_column(*column),
            _ => {}
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::NotFinite { row, column } => {
                write!(f, "row {row}, column {column}: the value is NaN or infinite")
            }
            Self::TooLarge { row, column } => {
                write!(f, "row {row}, column {column}: the value is beyond ±1e60")
            }
            Self::OutsideBins { row, column } => {
                write!(f, "row {row}, column {column}: the value lies outside the bins")
            }
            Self::Label { row, label, classes } => {
                write!(f, "row {row}: label {label} is out of range for {classes} classes")
            }
            Self::Shape { of, expected, found } => {
                write!(f, "expected {expected} {of}, found {found}")
            }
            Self::Index { of, index, len } => {
                write!(f, "there is no {of} {index}: there are {len}, numbered from 0")
            }
            Self::Buffer { needed, found } => {
                write!(f, "the buffer holds {found} values and {needed} are needed")
            }
            Self::Limit { of, limit, found } => {
                write!(f, "{found} {of} are past the limit of {limit}")
            }
            Self::Setting { name, rule } => write!(f, "{name} must {rule}"),
            Self::Duplicate { first, end } => {
                write!(f, "rows {first}..{end} of the same traces would be counted twice")
            }
            Self::Probabilities { row } => {
                write!(f, "row {row}: probabilities must lie from 0 to 1 and add up to 1")
            }
            Self::Stored(damage) => damage.fmt(f),
            Self::NoTraces => f.write_str("there are no traces"),
            Self::SingleClass { class } => {
                write!(f, "every trace is of class {class}; at least two classes are needed")
            }
            Self::TooFewTraces { class, needed } => {
                write!(f, "class {class} needs at least {needed} traces")
            }
            Self::Overflow { class } => write!(f, "the counters of class {class} are full"),
            Self::Singular { column, class } => {
                write!(f, "column {column} is constant or follows from the others within ")?;
                match class {
                    Some(class) => write!(f, "class {class}"),
                    None => f.write_str("the classes"),
                }
            }
            Self::Likelihood { row, class } => {
                write!(f, "row {row}: the model's log-likelihood of class {class} is NaN or +∞")
            }
        }
    }
}

impl core::error::Error for Error {}
