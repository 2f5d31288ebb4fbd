//! Public traces, against values from NumPy, SciPy and h5py.
//!
//! They lie in `../shared/data` beside the checkout. Without them these tests say that they are
//! skipped, or fail if `LEAK_REQUIRE_DATA` is set.

use approx::assert_abs_diff_eq;
use serde_json::json;

use crate::{Folder, number, skip};

/// A folder with copies of these data files under their last names.
fn with_data(names: &[&str]) -> Option<Folder> {
    let (data, folder) = (
        std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data"),
        Folder::new(),
    );
    if !data.is_dir() {
        return skip(&format!("../shared/data/{}", names[0]));
    }
    for name in names {
        std::fs::copy(data.join(name), folder.path(name.rsplit('/').next().unwrap())).unwrap();
    }
    Some(folder)
}

#[test]
fn dpa_contest_v2() {
    let Some(folder) = with_data(&["dpa-v2/dpa_v2_sub.ets"]) else { return };
    let input = "dpa_v2_sub.ets --target aes-last-round-hd --byte 9";
    for (metric, expected, epsilon) in
        [("snr", 0.00744867, 1e-8), ("correlation", 0.0751680, 1e-7), ("ehi", 0.372969, 1e-6)]
    {
        assert_abs_diff_eq!(
            number(&folder.json(&format!("scan {input} --metric {metric}"))["values"][47]),
            expected,
            epsilon = epsilon
        );
    }
    let one = folder
        .json(&format!("certify {input} --samples 47 --key 0000000000000003243f6a8885a308d3"));
    assert_eq!(one["class_counts"], json!([74, 617, 2136, 4424, 5492, 4350, 2219, 616, 72]));
    assert_abs_diff_eq!(number(&one["ehi"]), 0.372969, epsilon = 1e-6);
    assert_abs_diff_eq!(number(&one["ghi"]), 0.00535317, epsilon = 1e-8);
    assert!(
        ["lower", "ghi", "upper_binned", "upper", "ehi"].map(|key| number(&one[key])).is_sorted()
            && number(&one["lower"]) > 0.0
    );

    let all = folder.json(&format!("certify {input}"));
    assert_abs_diff_eq!(number(&all["ghi"]), 0.0242127, epsilon = 1e-7);
    assert_abs_diff_eq!(number(&all["ghi_debiased"]), 0.0097637, epsilon = 1e-7);
    assert!(
        all["ehi"].is_null() && number(&all["upper"]) == 9f64.log2() && number(&all["lower"]) > 0.0
    );
    let bytes = folder.json("scan dpa_v2_sub.ets:/traces --target aes-last-round-hd --byte 0..16");
    assert_abs_diff_eq!(number(&bytes["values"][9][47]), 0.00744867, epsilon = 1e-8);
}

#[test]
fn chipwhisperer() {
    let Some(folder) = with_data(&["chipwhisperer/traces.npy", "chipwhisperer/textins.npy"]) else {
        return;
    };
    let input = format!(
        "traces.npy --target aes-sbox --model hw --byte 0 --plaintext textins.npy --key {}",
        hex::encode("H4ck3rm4n-l33t42")
    );
    assert_abs_diff_eq!(
        number(&folder.json(&format!("scan {input} --metric correlation"))["values"][1317]),
        -0.904553,
        epsilon = 1e-6
    );
    let certificate = folder.json(&format!("certify {input}"));
    assert_eq!(certificate["class_counts"], json!([0, 11, 3, 20, 38, 13, 11, 4, 0]));
    assert!(
        number(&certificate["lower"]) > 0.5
            && certificate["best_sample"]["sample"] == 1317
            && certificate["ghi"].is_null()
    );
}

#[test]
fn the_same_traces_in_other_layouts_give_the_same_scan() {
    let names =
        ["header_v2.npy", "bigendian_i2.npy", "fortran_f4.npy", "half_f2.npy", "ascad_layout.h5"]
            .map(|name| format!("formats/same-traces/{name}"));
    let Some(folder) = with_data(&names.each_ref().map(String::as_str)) else { return };
    folder.save("labels.npy", &[100], &(0..100).map(|row| row % 3).collect::<Vec<u8>>());
    for metric in ["snr", "mi"] {
        let scan = |name: &str| {
            folder.json(&format!("scan {name} --labels labels.npy --metric {metric}"))["values"]
                .as_array()
                .unwrap()
                .iter()
                .map(number)
                .collect::<Vec<_>>()
        };
        for name in ["bigendian_i2.npy", "fortran_f4.npy", "half_f2.npy"] {
            assert_abs_diff_eq!(scan(name)[..], scan("header_v2.npy")[..], epsilon = 1e-9);
        }
    }
    folder.refuses(
        1,
        "scan ascad_layout.h5 --labels labels.npy",
        "Attack_traces/traces, Profiling_traces/labels",
    );
    assert_eq!(folder.json("scan ascad_layout.h5:Profiling_traces/traces --labels ascad_layout.h5:Profiling_traces/labels")["traces"], 80);
}

#[test]
fn the_attack_on_dpa_contest_v2_finds_the_key() {
    let Some(folder) = with_data(&["dpa-v2/dpa_v2_sub.ets"]) else { return };
    let result = folder
        .json("attack dpa_v2_sub.ets --target aes-last-round-hd --byte 0..16 --profile 10000");
    let first =
        result["bytes"].as_array().unwrap().iter().filter(|byte| byte["rank"] == json!(1.0));
    assert!(first.count() >= 15);
}

#[test]
fn the_same_traces_give_the_same_scan_in_every_format() {
    let files = [
        "bigendian_i2.npy",
        "deflated.npz",
        "fortran_f4.npy",
        "half_f2.npy",
        "header_v2.npy",
        "stored.npz",
        "v2_params_i16.trs",
        "v5_compressed.mat",
    ];
    let mut paths = files.map(|name| format!("formats/same-traces/{name}")).to_vec();
    paths.extend(
        [
            "chipwhisperer/traces.npy",
            "chipwhisperer/textins.npy",
            "formats/same-traces/ascad_layout.h5",
        ]
        .map(String::from),
    );
    let Some(folder) = with_data(&paths.iter().map(String::as_str).collect::<Vec<_>>()) else {
        return;
    };
    let target = "--metric correlation --target aes-sbox --model hw --byte 0";
    let given =
        format!("{target} --plaintext textins.npy --key {}", hex::encode("H4ck3rm4n-l33t42"));
    let scan = |input: String| {
        folder.json(&format!("scan {input}"))["values"]
            .as_array()
            .unwrap()
            .iter()
            .map(number)
            .collect::<Vec<_>>()
    };
    let expected = scan(format!("traces.npy --samples 1300..1400 {given}"));
    assert_abs_diff_eq!(expected[17], -0.904553, epsilon = 1e-6);
    for input in files.map(|file| format!("{file} {given}")) {
        assert_abs_diff_eq!(scan(input)[..], expected[..], epsilon = 1e-12);
    }
    // This file has the codes divided by 4, to fit an `i8`.
    let ascad = scan(format!(
        "ascad_layout.h5:Profiling_traces/traces ascad_layout.h5:Attack_traces/traces {target}"
    ));
    assert_abs_diff_eq!(ascad[17], -0.8962712794718194, epsilon = 1e-12);
    folder.refuses(1, &format!("scan ascad_layout.h5 {target}"), "Attack_traces/traces");
}
