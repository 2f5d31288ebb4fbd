//! Input past the limits, and a machine that runs out of something.

use std::process::{Command, Output, Stdio};

use crate::Folder;

/// 256 MiB of heap and ten seconds of processor time.
const CAPS: &str = "ulimit -d 262144; ulimit -t 10";

impl Folder {
    /// Runs `leak` after a shell's `setup`.
    fn run_after(&self, setup: &str, arguments: &str) -> Output {
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!("{setup}; exec \"$0\" {arguments}"),
            env!("CARGO_BIN_EXE_leak"),
        ]);
        shell.current_dir(self.path("")).env("RAYON_NUM_THREADS", "2").output().unwrap()
    }

    fn fails_after(&self, setup: &str, arguments: &str, message: &str) {
        let output = self.run_after(setup, arguments);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(
            matches!(output.status.code(), Some(1 | 2)) && said.contains(message),
            "{arguments}: {}: {said}",
            output.status
        );
    }

    fn files_in(&self, name: &str) -> usize {
        std::fs::read_dir(self.path(name)).unwrap().count()
    }
}

#[test]
fn past_a_limit_comes_a_refusal_that_takes_no_memory_or_time() {
    let folder = Folder::new();
    let rows = 0..70_000u32;
    folder.save(
        "t.npy",
        &[70_000, 40],
        &(0..2_800_000).map(|index| index as i16).collect::<Vec<_>>(),
    );
    folder.save("distinct.npy", &[70_000], &rows.clone().collect::<Vec<_>>());
    folder.save("bytes.npy", &[70_000], &rows.clone().map(|row| row as u8).collect::<Vec<_>>());
    folder.save(
        "huge.npy",
        &[70_000],
        &rows.map(|row| if row == 7 { 4_000_000_000 } else { row % 2 }).collect::<Vec<_>>(),
    );

    for (arguments, message) in [
        ("certify t.npy --labels distinct.npy", "70000 classes are past the limit of 65536"),
        ("certify t.npy --labels bytes.npy --classes 4000000000", "not in 2..=65536"),
        (
            "certify t.npy --labels huge.npy --classes 256",
            "row 7: label 4000000000 is out of range",
        ),
        ("certify t.npy --labels bytes.npy --bins 4000000000", "not in 2..=65536"),
        ("scan t.npy --labels bytes.npy --samples 0..4000000000", "at most 16777216 indices"),
        ("accumulate t.npy --labels bytes.npy --out s.leak", "past the limit of 268435456"),
        ("accumulate t.npy --labels huge.npy --out s.leak", "labels from 0 to 65535"),
        (
            "balance t.npy --labels bytes.npy --method smote --counts 4000000000 --out b",
            "output rows are past the limit",
        ),
        (
            "simulate --scenario masked --snr 1 --traces 5 --length 4000000000 --out b",
            "samples are past the limit",
        ),
    ] {
        folder.fails_after(CAPS, arguments, message);
    }
    for command in ["scan", "scan --metric mi", "certify", "balance --method undersample --out b"] {
        let output = folder.run_after(CAPS, &format!("{command} t.npy --labels huge.npy"));
        assert!(output.status.success(), "{command}: {}", String::from_utf8_lossy(&output.stderr));
    }
}

#[test]
fn a_full_disk_leaves_no_output_and_keeps_the_old() {
    let folder = Folder::new();
    folder.table("simulate --scenario unprotected --snr 1 --adc 8 --traces 400 --out .");
    std::fs::create_dir(folder.path("out")).unwrap();
    std::fs::write(folder.path("out/old"), "kept").unwrap();

    // A limit on a file's size fails writes as a full disk does. The traces fit, and the rest does not.
    for arguments in [
        "simulate --scenario unprotected --snr 1 --adc 8 --traces 200 --out out",
        "balance traces.npy --labels labels.npy --method enn --out out",
        "certify traces.npy --labels labels.npy --report out/old",
        "accumulate traces.npy --labels labels.npy --out out/old",
    ] {
        folder.fails_after("trap '' XFSZ; ulimit -f 2", arguments, "File too large");
        assert_eq!(folder.files_in("out"), 1, "{arguments}");
    }
    assert_eq!(std::fs::read(folder.path("out/old")).unwrap(), b"kept");
    folder.fails_after("exec >/dev/full", "info traces.npy", "standard output: No space left");
}

#[test]
fn a_closed_pipe_prints_no_panic() {
    let folder = Folder::new();
    for (arguments, status) in
        [("demo", 0), ("completions bash", 0), ("--help", 0), ("info missing", 1)]
    {
        let (_, closed) = std::io::pipe().unwrap();
        let mut command = folder.command(arguments);
        let ended = command.stdout(closed.try_clone().unwrap()).stderr(closed).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{arguments}");
    }
}

#[test]
fn an_interrupt_leaves_no_output() {
    let folder = Folder::new();
    // A test that runs in the background would pass on its deafness to the signal.
    let mut command = Command::new("env");
    command.args(["--default-signal=INT", env!("CARGO_BIN_EXE_leak")]).current_dir(folder.path(""));
    command.args("simulate --scenario masked --snr 1 --traces 400000000 --out .".split(' '));
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    let is_written = |file: std::fs::DirEntry| {
        std::fs::metadata(file.path()).is_ok_and(|it| it.is_file() && it.len() > 1 << 20)
    };
    while !std::fs::read_dir(format!("/proc/{}/fd", child.id()))
        .unwrap()
        .flatten()
        .skip(3)
        .any(is_written)
    {
        assert!(child.try_wait().unwrap().is_none());
    }
    Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(!output.status.success() && output.stderr.is_empty());
    assert_eq!(folder.files_in(""), 0);
}
