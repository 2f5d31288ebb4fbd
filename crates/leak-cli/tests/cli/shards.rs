use crate::{Folder, number};

const INPUT: &str = "traces.npy --labels labels.npy --classes 256";

#[test]
fn merged_shards_certify_like_the_traces() {
    let folder = Folder::new();
    let exact = number(
        &folder.json("simulate --scenario bivariate --snr 1 --adc 4 --traces 200000 --out .")["exact_mi"],
    );
    for (rows, name) in [("0..70000", "a"), ("70000..200000", "b"), ("0..200000", "whole")] {
        folder.table(&format!("accumulate {INPUT} --rows {rows} --out {name}.leak"));
    }
    folder.table("merge b.leak a.leak --out all.leak");
    assert!(
        std::fs::read(folder.path("all.leak")).unwrap()
            == std::fs::read(folder.path("whole.leak")).unwrap()
    );
    assert_eq!(folder.json("scan all.leak"), folder.json(&format!("scan {INPUT}")));
    for samples in ["1", "0,1"] {
        let [state, traces] = ["all.leak", INPUT]
            .map(|input| folder.json(&format!("certify {input} --samples {samples}")));
        approx::assert_abs_diff_eq!(
            number(&state["upper"]),
            number(&traces["upper"]),
            epsilon = 1e-9
        );
        approx::assert_abs_diff_eq!(
            number(&state["lower"]),
            number(&traces["lower"]),
            epsilon = 0.005
        );
        assert!(number(&state["lower"]) < exact && state["gpi"].is_null());
    }
}

#[test]
fn shards_that_do_not_belong_together_are_refused() {
    let folder = Folder::new();
    folder.table("simulate --scenario bivariate --snr 1 --traces 2000 --out .");
    folder.refuses(2, &format!("accumulate {INPUT} --out a.leak"), "give --range and --bins");
    folder.refuses(
        1,
        &format!("accumulate {INPUT} --range 0..8 --bins 16 --rows 1000..2000 --out a.leak"),
        "outside the bins",
    );
    for (name, options) in [
        ("a", "--rows 0..900 --samples 0 --bins 32"),
        ("b", "--rows 900..2000 --samples 1 --bins 32"),
        ("c", "--rows 900..2000 --samples 0 --bins 16"),
    ] {
        folder.table(&format!("accumulate {INPUT} --range -10..20 {options} --out {name}.leak"));
    }
    assert!(folder.table("certify a.leak").contains("in 32 bins"));
    let stored = std::fs::read(folder.path("a.leak")).unwrap();
    std::fs::write(folder.path("copy.leak"), &stored).unwrap();
    std::fs::write(folder.path("cut.leak"), &stored[..stored.len() / 2]).unwrap();
    for (other, message) in [
        ("copy", "rows 0..900 of the same traces would be counted twice"),
        ("b", "choice of samples"),
        ("c", "expected 32 bins"),
        ("cut", "cut.leak: the state is truncated"),
    ] {
        folder.refuses(1, &format!("merge a.leak {other}.leak --out all.leak"), message);
    }
    folder.refuses(2, "merge a.leak b.leak --out ./a.leak", "never replaced");
    folder.refuses(2, &format!("accumulate {INPUT} --out labels.npy"), "never replaced");
    assert!(
        !folder.path("all.leak").exists()
            && std::fs::read(folder.path("a.leak")).unwrap() == stored
    );
}

#[test]
#[cfg(target_os = "linux")]
fn a_killed_accumulate_leaves_no_file() {
    let folder = Folder::new();
    folder.table(
        "simulate --scenario unprotected --snr 1 --adc 8 --length 100 --traces 100000 --out .",
    );
    std::fs::create_dir(folder.path("out")).unwrap();
    let mut killed = 0;
    for wait in (0..).map(|step| std::time::Duration::from_millis(1 << step)) {
        let mut child = folder
            .command(&format!("accumulate {INPUT} --out out/state.leak"))
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        std::thread::sleep(wait);
        child.kill().and_then(|()| child.wait()).unwrap();
        if folder.path("out/state.leak").exists() {
            break;
        }
        // Whatever has a name is whole, even in the instant before it gets its last one.
        for left in std::fs::read_dir(folder.path("out")).unwrap() {
            leak_metrics::State::load(&std::fs::read(left.unwrap().path()).unwrap()).unwrap();
        }
        killed += 1;
        assert!(killed < 18, "it never finishes");
    }
    assert!(killed > 0 && folder.json("scan out/state.leak")["traces"] == 100_000);
}
