//! One module for each command.

pub mod attack;
pub mod balance;
pub mod certify;
pub mod demo;
pub mod info;
pub mod scan;
pub mod shards;
pub mod simulate;

/// A command's result, for people and for scripts.
pub struct Outcome {
    pub table: String,
    pub json: serde_json::Value,
}

/// Arguments that are wrong in a way that shows only once they are put together.
#[derive(Debug)]
pub struct Usage(pub String);

impl Usage {
    pub fn error(message: impl Into<String>) -> anyhow::Error {
        Self(message.into()).into()
    }
}

impl std::fmt::Display for Usage {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
