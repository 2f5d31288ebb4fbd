//! The host in place of a board: it measures nothing.

pub use std::println;

/// Makes `run`, which returns a `Result`, the program.
#[macro_export]
macro_rules! program {
    ($run:ident) => {
        fn main() -> leak_metrics::Result<()> {
            $run()
        }
    };
}

pub fn send(write: impl FnOnce(&mut dyn FnMut(&[u8]))) {
    let mut bytes = Vec::new();
    write(&mut |piece| bytes.extend(piece));
    std::fs::write("state.leak", bytes).expect("the folder takes a file");
}

pub fn counted<R>(_name: &str, _parts: u32, work: impl FnOnce() -> R) -> R {
    work()
}

pub fn with_stack_meter<R>(work: fn() -> R) -> R {
    work()
}
