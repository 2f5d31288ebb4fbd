//! The command, run as users run it.

mod attack;
mod bad_input;
mod files;
#[cfg(target_os = "linux")]
mod limits;
mod real_traces;
mod report;
mod shards;
mod simulated;

use std::io::Write;
use std::process::{Command, Output};

use leak_io::NpyWriter;
use serde_json::Value;

/// An empty folder to run `leak` in.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.0.path().join(name)
    }

    fn save<T: npyz::AutoSerialize + bytemuck::Pod>(
        &self,
        name: &str,
        shape: &[u64],
        values: &[T],
    ) {
        let mut writer = NpyWriter::create(self.path(name), shape).unwrap();
        writer.write(values).and_then(|()| writer.finish()).unwrap();
    }

    fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_leak"));
        command.current_dir(self.0.path()).args(arguments.split_whitespace());
        command
    }

    fn run(&self, arguments: &str) -> Output {
        self.command(arguments).output().unwrap()
    }

    fn table(&self, arguments: &str) -> String {
        let output = self.run(arguments);
        assert!(
            output.status.success(),
            "{arguments}: {}",
            String::from_utf8_lossy(&output.stderr)
        );
        String::from_utf8(output.stdout).unwrap()
    }

    fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.table(&format!("{arguments} --json"))).unwrap()
    }

    /// The command must print no result, and end with this `status` and `message`.
    fn refuses(&self, status: i32, arguments: &str, message: &str) {
        let output = self.run(arguments);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.code() == Some(status)
                && output.stdout.is_empty()
                && said.contains(message),
            "{arguments}: {}: {said}",
            output.status
        );
    }
}

fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

/// Says that a test is skipped, or fails if `LEAK_REQUIRE_DATA` is set.
fn skip<T>(needs: &str) -> Option<T> {
    assert!(std::env::var_os("LEAK_REQUIRE_DATA").is_none(), "{needs} is missing");
    // Past the harness, which hides what passing tests print.
    std::io::stderr().write_all(format!("skipped: a test needs {needs}\n").as_bytes()).unwrap();
    None
}
