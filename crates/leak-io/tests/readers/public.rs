//! Files that other people's programs wrote.

use std::path::{Path, PathBuf};

use leak_io::{Array, File, Source};

use crate::{assert_refused, blocks_beside, values};

fn formats() -> Option<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/formats");
    if !folder.is_dir() {
        assert!(std::env::var_os("LEAK_REQUIRE_DATA").is_none(), "{folder:?} is missing");
        eprintln!("skipped: {folder:?} is missing");
    }
    folder.is_dir().then_some(folder)
}

#[test]
fn each_file_has_its_shape_type_and_sum() {
    let Some(folder) = formats() else { return };
    let simulated = "aes128_sb_ciph_0fec9ca47fb2f2fd4df14dcb93aa4967.trs";
    for (name, expected, sum) in [
        ("90x500xfloat.trs", "Inspector .trs 1: 90 × 500 f32", 298660.146),
        ("example.trs", "Inspector .trs 2: 1 × 528 f32", 2124.0885),
        (simulated, "Inspector .trs 1: 500 × 1920 i8", 1742289.0),
        ("test_str_meta_1.ets", "HDF5: 200 × 33 u8", 762300.0),
        ("2023.06.26-17.28.13_0traces.npy", "NumPy .npy: 51 × 3200 u16", 329432423.0),
        ("chipwhisperer_knownkey.npy", "NumPy .npy: 16 × 1 u8", 2131.0),
        ("t1.mat", "MATLAB 5: 1 × 375000 f64", 1970132992.0),
    ] {
        let file = File::open(folder.join(name)).unwrap();
        let it = file.traces().unwrap();
        let found =
            format!("{}: {} × {} {}", file.format(), it.traces(), it.samples(), it.number());
        assert_eq!(found, expected);
        assert!((values(&it).iter().sum::<f64>() - sum).abs() < 1e-3, "{name}");
    }
    assert_refused(File::open(folder.join("swaes_atmega_power.trs")), "Git LFS pointer");
    let file = File::open(folder.join("example.trs")).unwrap();
    let output = blocks_beside(&file, &file.traces().unwrap(), "ciphertext");
    assert_eq!(output[0][..3], [0xf6, 0xff, 0xdf]);
}

#[test]
fn the_same_traces_are_the_same_in_every_format() {
    let Some(folder) = formats() else { return };
    let open = |name: &str| File::open(folder.join(name)).unwrap();
    let volts = values(&open("../chipwhisperer/traces.npy").array("[1300..1400]").unwrap());
    let codes: Vec<_> = volts.iter().map(|volts| 1024.0 * volts).collect();
    assert_eq!(codes.iter().sum::<f64>(), -52544.0);
    let texts = open("../chipwhisperer/textins.npy").traces().unwrap().blocks().unwrap();
    for (name, expected, has_metadata) in [
        ("bigendian_i2.npy", &codes, false),
        ("fortran_f4.npy", &volts, false),
        ("half_f2.npy", &volts, false),
        ("header_v2.npy", &volts, false),
        ("deflated.npz", &codes, true),
        ("stored.npz", &codes, true),
        ("v2_params_i16.trs", &codes, true),
        ("v5_compressed.mat", &volts, true),
    ] {
        let file = open(&format!("same-traces/{name}"));
        let traces = file.traces().unwrap();
        assert_eq!(&values(&traces), expected, "{name}");
        if has_metadata {
            assert_eq!(blocks_beside(&file, &traces, "plaintext"), texts, "{name}");
            assert_eq!(&blocks_beside(&file, &traces, "key")[0], b"H4ck3rm4n-l33t42", "{name}");
        }
    }

    let file = open("same-traces/ascad_layout.h5");
    let groups =
        ["Profiling_traces/traces", "Attack_traces/traces"].map(|it| file.array(it).unwrap());
    assert_eq!(groups.each_ref().map(|it| blocks_beside(&file, it, "plaintext")).concat(), texts);
    // This file alone holds bytes, at a quarter of the scale.
    let bytes = values(&Array::concat(groups.into()).unwrap());
    assert_eq!(bytes.len(), codes.len());
    assert!(bytes.iter().zip(&codes).all(|(byte, code)| (byte - code / 4.0).abs() < 1.0));
}
