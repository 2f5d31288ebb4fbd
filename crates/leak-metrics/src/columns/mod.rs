//! One or two samples of every trace, held in memory, with bins chosen for them.
//!
//! This is what `scan` and `certify` are built from. Tables are walked and never stored, so the
//! cost follows the number of traces, however many classes and values there are.

mod bounds;
mod classes;
mod ranked;

pub use self::bounds::Discretised;
pub use self::classes::Classes;
