//! `attack` and `balance`.

use leak_io::{File, Number};
use leak_sim::aes::SBOX;
use serde_json::json;

use crate::{Folder, number};

const TARGET: &str = "--target aes-sbox --byte 0 --plaintext plaintext.npy --key key.npy";
const BINOMIAL: [f32; 9] = [1.0, 8.0, 28.0, 56.0, 70.0, 56.0, 28.0, 8.0, 1.0];

fn integers(folder: &Folder, name: &str) -> Vec<i64> {
    File::open(folder.path(name)).unwrap().traces().unwrap().integers().unwrap()
}

#[test]
fn templates_come_near_the_exact_model() {
    // σ = 8; the exact model needs about 600 traces.
    let folder = Folder::new();
    folder.table("simulate --scenario unprotected --snr 0.03125 --traces 225000 --out .");
    for model in ["hw", "id"] {
        let result =
            folder.json(&format!("attack traces.npy {TARGET} --model {model} --profile 200000"));
        assert!(
            number(&result["success_rate"][899]) >= 0.9
                && number(&result["success_rate"][199]) < 0.6
        );
        assert!((400.0..=900.0).contains(&number(&result["traces_needed"])));
        assert_eq!(result["guessing_entropy"].as_array().unwrap().len(), 25_000);
    }
}

#[test]
fn a_second_set_needs_its_own_key() {
    let folder = Folder::new();
    folder.table("simulate --scenario unprotected --snr 1 --traces 5000 --out .");
    folder.table("simulate --scenario unprotected --snr 1 --traces 400 --seed 1 --out b");
    let command = format!(
        "attack traces.npy {TARGET} --attack b/traces.npy --attack-plaintext b/plaintext.npy"
    );
    folder.refuses(2, &command, "give --attack-key");
    let result = folder.json(&format!("{command} --attack-key b/key.npy --limit 300"));
    assert_eq!((&result["rank"], &result["traces"]), (&json!(1.0), &json!(300)));
    assert!(
        folder
            .table(&format!("{command} --attack-key key.npy"))
            .contains("not that the device is safe")
    );
    folder.refuses(1, &format!("attack traces.npy {TARGET} --profile 5000"), "too few to profile");
    folder.refuses(1, &format!("attack traces.npy {TARGET} --attack traces.npy"), "given twice");
}

#[test]
fn a_classifier_is_judged_under_its_prior() {
    let folder = Folder::new();
    folder.table("simulate --scenario unprotected --snr 1 --traces 3000 --out .");
    let command = format!("attack --probabilities p.npy {TARGET}");
    folder.save("p.npy", &[3000, 9], &BINOMIAL.map(|count| count / 256.0).repeat(3000));
    folder.save("prior.npy", &[9], &BINOMIAL);
    folder.refuses(2, &command, "--prior");
    folder.refuses(2, &format!("{command} --prior 1,2"), "2 weights for 9 classes");
    for prior in ["binomial", "prior.npy", "1,8,28,56,70,56,28,8,1"] {
        let result = folder.json(&format!("{command} --prior {prior}"));
        assert_eq!(result["guessing_entropy"], json!(vec![128.5; 3000]));
        assert!((number(&result["classifier"]["accuracy"]) - 0.273).abs() < 0.03);
        assert!(number(&result["pi"]).abs() < 1e-9);
    }

    // Twice as likely under the right class as under any other.
    let (texts, key) = (integers(&folder, "plaintext.npy"), integers(&folder, "key.npy")[0]);
    let row = |text: &i64| {
        let own = SBOX[(text ^ key) as usize].count_ones() as usize;
        (0..9)
            .map(move |c| BINOMIAL[c] * if c == own { 2.0 } else { 1.0 } / (256.0 + BINOMIAL[own]))
    };
    let mut outputs: Vec<f32> = texts.iter().step_by(16).flat_map(row).collect();
    folder.save("p.npy", &[3000, 9], &outputs);
    let result = folder.json(&format!("{command} --prior binomial"));
    let pi: f32 =
        BINOMIAL.iter().map(|count| count / 256.0 * (512.0 / (256.0 + count)).log2()).sum();
    assert!(
        number(&result["traces_needed"]) < 10.0
            && (number(&result["pi"]) - f64::from(pi)).abs() < 0.01
    );

    outputs[9 * 2222] = 0.5;
    folder.save("p.npy", &[3000, 9], &outputs);
    folder.refuses(
        1,
        &format!("{command} --prior binomial"),
        "p.npy: row 2222: probabilities must",
    );
}

#[test]
fn balance_keeps_the_types_and_the_labels_as_given() {
    let folder = Folder::new();
    folder.save("traces.npy", &[7], &[100_000i32, 5, 6, 100_011, 7, 8, 6]);
    folder.save("labels.npy", &[7], &[-1i8, 1, 1, -1, 1, 1, 70]);
    let command = "balance traces.npy --labels labels.npy";
    let result = folder.json(&format!("{command} --method smote --out out"));
    assert_eq!((&result["before"], &result["after"]), (&json!([2, 4, 1]), &json!([4, 4, 4])));
    assert_eq!((&result["few_neighbours"], &result["repeated"]), (&json!([-1]), &json!([70])));
    assert_eq!(integers(&folder, "out/labels.npy"), [-1, 1, 1, -1, 1, 1, 70, -1, -1, 70, 70, 70]);
    assert_eq!(
        File::open(folder.path("out/traces.npy")).unwrap().entries()[0].number,
        Number::Signed(4)
    );
    let values = integers(&folder, "out/traces.npy");
    assert_eq!((&values[..7], &values[9..]), (&integers(&folder, "traces.npy")[..], &[6; 3][..]));
    assert!(values[7..9].iter().all(|value| (100_000..=100_011).contains(value)));
    let origins = integers(&folder, "out/origins.npy");
    assert!(origins[14] + origins[15] == 3 && origins[18..] == [6; 6]);

    let result = folder.json(&format!("{command} --method enn --out out"));
    assert_eq!((&result["after"], &result["rescued"]), (&json!([2, 4, 1]), &json!([-1, 70])));
    assert_eq!(
        folder.json(&format!("{command} --method undersample --counts 2 --out out"))["after"],
        json!([2, 2, 1])
    );
    folder.refuses(2, &format!("{command} --method smote --out ."), "an input is never replaced");
    folder.save("traces.npy", &[7], &[0.0, 1.0, 2.0, f32::NAN, 4.0, 5.0, 6.0]);
    folder.refuses(1, &format!("{command} --method oversample --out nan"), "row 3, column 0");
    assert!(!folder.path("nan").exists());
}
