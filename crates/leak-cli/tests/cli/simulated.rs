use approx::assert_abs_diff_eq;
use leak_io::File;
use leak_models::{CertifySettings, certify};

use crate::{Folder, number};

#[test]
fn the_demo_holds_its_exact_mi_and_explains_itself() {
    let demo = Folder::new().json("demo");
    assert!(["lower", "exact_mi", "upper", "ehi"].map(|key| number(&demo[key])).is_sorted());
    let table = Folder::new().table("demo");
    for words in [
        "leaks between",
        "not bounds",
        "The bounds assume",
        "Would more traces help?",
        "traces needed",
    ] {
        assert!(table.contains(words), "{table}");
    }
}

#[test]
fn the_command_gives_the_librarys_answer_from_labels_or_from_a_target() {
    let folder = Folder::new();
    let exact = number(
        &folder.json("simulate --scenario unprotected --snr 1 --traces 50000 --seed 3 --out .")["exact_mi"],
    );
    let (traces, labels) = (
        File::open(folder.path("traces.npy")).unwrap(),
        File::open(folder.path("labels.npy")).unwrap(),
    );
    let settings = CertifySettings::default().classes(256).confidence(0.95);
    let interval = certify(
        &traces.traces().unwrap(),
        &labels.traces().unwrap().integers().unwrap(),
        &settings,
    )
    .unwrap()
    .interval;
    assert!(interval.lower < exact && exact < interval.upper.bits);
    for (labels, bounds_attacks) in [
        ("--labels labels.npy --classes 256", false),
        ("--target aes-sbox --byte 0 --plaintext plaintext.npy --key key.npy", true),
    ] {
        let certificate = folder.json(&format!("certify traces.npy {labels} --confidence 0.95"));
        assert_abs_diff_eq!(
            [number(&certificate["lower"]), number(&certificate["upper"])][..],
            [interval.lower, interval.upper.bits][..],
            epsilon = 1e-12
        );
        assert_eq!(certificate["traces_needed"].is_u64(), bounds_attacks);
    }
    assert_eq!(
        folder.json(
            "certify traces.npy --target aes-sbox --byte 1 --plaintext plaintext.npy --key key.npy"
        )["lower"],
        0.0
    );
}

#[test]
fn labels_mean_the_same_in_any_type_shape_or_numbering() {
    let folder = Folder::new();
    folder.save("traces.npy", &[4, 2], &[1i32, 5, 3, 5, 7, 5, 9, 5]);
    folder.save("plain.npy", &[4], &[0u8, 0, 1, 1]);
    folder.save("floats.npy", &[4, 1], &[0f64, 0.0, 1.0, 1.0]);
    folder.save("signed.npy", &[1, 4], &[-1i64, -1, 1, 1]);
    folder.save("large.npy", &[4], &[0u32, 0, 4_000_000_000, 4_000_000_000]);
    for name in ["plain", "floats", "signed", "large"] {
        assert_eq!(
            folder.json(&format!("scan traces.npy --labels {name}.npy"))["values"],
            serde_json::json!([9.0, null])
        );
        assert_eq!(
            folder.json(&format!("scan traces.npy --labels {name}.npy --metric t"))["values"][0],
            -6.0
        );
        assert_eq!(folder.json(&format!("certify traces.npy --labels {name}.npy"))["classes"], 2);
    }
    assert!(
        folder
            .table("certify traces.npy --labels plain.npy")
            .contains("only the classes that occur")
    );
}

#[test]
fn traces_of_few_plaintexts_bound_no_attack() {
    let folder = Folder::new();
    folder.save("traces.npy", &[4000], &[7u8; 4000]);
    folder.save(
        "plaintext.npy",
        &[4000, 16],
        &(0..64_000).map(|at| (at / 16 % 2) as u8).collect::<Vec<_>>(),
    );
    let certificate = folder.json(&format!(
        "certify traces.npy --target aes-sbox --byte 0 --plaintext plaintext.npy --key {}",
        "00".repeat(16)
    ));
    assert!(number(&certificate["upper"]) < 0.01 && certificate["traces_needed"].is_null());
}
