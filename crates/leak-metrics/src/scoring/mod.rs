//! What a model extracts from traces.

mod blocks;
mod matrix;
mod model;
#[cfg(feature = "alloc")]
mod one_call;
mod own;
mod posterior;
mod score;
mod stored;

pub use self::blocks::{load_block, scratch_len};
pub use self::matrix::PiMatrix;
pub use self::model::{LANES, Lanes, Model};
#[cfg(feature = "alloc")]
pub use self::one_call::{effective_pi, perceived_information, training_information};
pub use self::own::{integrated_information, sampled_information};
pub(crate) use self::posterior::log_evidence;
pub use self::score::{ClassScore, Score};
#[cfg(feature = "alloc")]
pub(crate) use self::{blocks::for_each_trace, one_call::score_batch};
