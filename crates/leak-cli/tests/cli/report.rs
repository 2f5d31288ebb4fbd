//! The reports, as a browser sees them.

use std::process::Command;

use crate::{Folder, skip};

const HOSTILE: &str = "<script>alert(1)<b>.npy";

/// The page after Chromium has loaded it, which must log nothing from it.
fn rendered(folder: &Folder, name: &str) -> Option<String> {
    let output = Command::new("chromium")
        .args("--headless --no-sandbox --disable-gpu --disable-quic --no-first-run --disable-sync".split(' '))
        .args("--disable-background-networking --disable-component-update --enable-logging=stderr --dump-dom".split(' '))
        .arg(format!("--user-data-dir={}", folder.path("profile").display()))
        .arg(format!("file://{}", folder.path(name).display()))
        .output();
    let Ok(output) = output else { return skip("chromium") };
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && !log.contains("CONSOLE"), "{log}");
    String::from_utf8(output.stdout).ok()
}

#[cfg(unix)]
#[test]
fn each_report_shows_its_figures_and_the_names_as_text() {
    let folder = Folder::new();
    folder.table("simulate --scenario unprotected --snr 1 --traces 8000 --length 12 --out .");
    std::fs::rename(folder.path("traces.npy"), folder.path(HOSTILE)).unwrap();
    let key = hex::encode(
        &std::fs::read(folder.path("key.npy")).unwrap().last_chunk::<16>().unwrap()[..],
    );
    let input = format!(
        "{HOSTILE} --target aes-sbox --byte 0 --plaintext plaintext.npy --key={key} --report r.html"
    );
    let certify =
        ["Leakage over time", "Convergence", "Class counts", "PI matrix", "Gaussian quantile"];
    for (command, figures) in [
        ("certify", &certify[..]),
        ("scan --metric correlation", &["Leakage over time"]),
        ("attack --profile 6000", &["Guessing entropy", "Success rate"]),
    ] {
        let table = folder.table(&format!("{command} {input}"));
        let Some(page) = rendered(&folder, "r.html") else { return };
        assert_eq!(page.matches("<svg").count(), figures.len(), "{command}");
        assert!(figures.iter().all(|figure| page.contains(figure)) && page.contains("<polyline"));
        assert!(
            page.contains("&lt;script&gt;alert(1)&lt;b&gt;.npy")
                && !page.contains("<script")
                && !page.contains("<b>")
        );
        assert!(page.contains("KEY") && !page.contains(&key) && !page.contains("NaN"));
        assert!(command.starts_with("scan") || page.contains(table.lines().nth(2).unwrap()));
    }
}

#[test]
fn a_report_is_small_and_names_its_inputs() {
    let folder = Folder::new();
    let values: Vec<u8> = (0..4_000_000u64)
        .map(|i| (i.wrapping_mul(i).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8)
        .collect();
    folder.save("traces.npy", &[40, 100_000], &values);
    std::fs::write(folder.path("labels.txt"), "0\n1\n".repeat(20)).unwrap();
    folder.table("scan traces.npy --labels labels.txt --metric t --report r.html");
    let page = std::fs::read_to_string(folder.path("r.html")).unwrap();
    // From sha256sum.
    assert!(
        page.len() < 50_000
            && page.contains("13040b30c575f910bfcd2765caa060f3e3f3205b1e4df14e2f43b26dcdb4df8e")
    );
    folder.refuses(2, "scan traces.npy --labels labels.txt --report labels.txt", "never replaced");
    folder.refuses(
        1,
        "certify traces.npy --labels traces.npy --report none.html",
        "these are the traces",
    );
    assert!(!folder.path("none.html").exists());
}

#[test]
fn sorted_labels_few_traces_and_states_get_reports_too() {
    let folder = Folder::new();
    let labels: Vec<u8> = (0..3000).map(|row| (row / 1000) as u8).collect();
    let values: Vec<u8> =
        labels.iter().zip(0u32..).map(|(label, row)| 3 * label + (row * row % 11) as u8).collect();
    let figures = |input: &str| {
        folder.table(&format!("certify {input} --report r.html"));
        std::fs::read_to_string(folder.path("r.html")).unwrap().matches("<svg").count()
    };
    folder.save("traces.npy", &[3000], &values);
    folder.save("labels.npy", &[3000], &labels);
    assert_eq!(figures("traces.npy --labels labels.npy"), 5);
    folder.table("accumulate traces.npy --labels labels.npy --out s.leak");
    assert_eq!(figures("s.leak"), 2);
    folder.save("traces.npy", &[2, 2], &[5u8; 4]);
    folder.save("labels.npy", &[2], &[0u8, 1]);
    assert_eq!(figures("traces.npy --labels labels.npy"), 2);
}
