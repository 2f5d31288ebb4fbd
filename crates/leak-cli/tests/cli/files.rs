//! Files as users have them.

use serde_json::json;

use crate::Folder;

const ROWS: usize = 120;

fn value(index: usize) -> i16 {
    (index * index % 251) as i16 - 100
}

fn text(index: usize) -> u8 {
    (index * index / 7 + index) as u8
}

/// Clean files, and the scans of their labels and of their plaintexts.
fn clean() -> (Folder, [serde_json::Value; 2]) {
    let folder = Folder::new();
    folder.save("t.npy", &[ROWS as u64, 3], &(0..3 * ROWS).map(value).collect::<Vec<_>>());
    folder.save("l.npy", &[ROWS as u64], &(0..ROWS).map(|row| text(row) % 12).collect::<Vec<_>>());
    folder.save("p.npy", &[ROWS as u64, 16], &(0..16 * ROWS).map(text).collect::<Vec<_>>());
    let scans = [scan(&folder, "t.npy --labels l.npy"), scan(&folder, &derived("t.npy", "p.npy"))];
    (folder, scans)
}

fn derived(traces: &str, plaintext: &str) -> String {
    format!(
        "{traces} --target aes-sbox --byte 3 --model hw --plaintext {plaintext} --key {}",
        "2b".repeat(16)
    )
}

fn scan(folder: &Folder, input: &str) -> serde_json::Value {
    let values = folder.json(&format!("scan {input} --metric correlation"))["values"].clone();
    values
        .as_array()
        .unwrap()
        .iter()
        .map(|value| json!((crate::number(value) * 1e12).round()))
        .collect()
}

fn lines(line: impl Fn(usize) -> String) -> String {
    (0..ROWS).map(line).collect()
}

#[test]
fn text_gives_what_npy_gives() {
    let (folder, [labelled, from_texts]) = clean();
    let write = |content: String| std::fs::write(folder.path("x.txt"), content).unwrap();
    let label = |row| text(row) % 12;
    for content in [
        lines(|row| format!("{}\n", label(row))),
        lines(|row| format!("{:.18e}\r\n", f64::from(label(row)))),
        lines(|row| format!("{} ", label(row))),
        format!("\u{feff}label\n{}", lines(|row| format!("0x{:02x}\n", label(row)))),
    ] {
        write(content);
        assert_eq!(scan(&folder, "t.npy --labels x.txt"), labelled);
    }
    for between in ["", " "] {
        write(lines(|row| {
            (0..16).map(|i| format!("{:02x}", text(16 * row + i))).collect::<Vec<_>>().join(between)
                + "\n"
        }));
        assert_eq!(scan(&folder, &derived("t.npy", "x.txt")), from_texts);
    }
    let cells = |row: usize, end: &str| {
        (0..3).map(|i| format!("{}{end}", value(3 * row + i))).collect::<String>()
    };
    for content in [
        format!("a,b,c\n{}", lines(|row| cells(row, ",") + "\n")),
        format!("Model;Scope 1\r\nUnits;V\r\n\r\n{}", lines(|row| cells(row, ",0;") + "\r\n")),
    ] {
        write(content);
        assert_eq!(scan(&folder, "x.txt --labels l.npy"), labelled);
    }
}

#[test]
fn raw_files_take_a_layout() {
    let (folder, [_, from_texts]) = clean();
    let bytes = (0..3 * ROWS).flat_map(|index| value(index).to_be_bytes());
    std::fs::write(folder.path("t.bin"), [0; 5].into_iter().chain(bytes).collect::<Vec<_>>())
        .unwrap();
    std::fs::write(folder.path("p.bin"), (0..16 * ROWS).map(text).collect::<Vec<_>>()).unwrap();
    assert_eq!(scan(&folder, &derived("t.bin:i16bex3+5", "p.bin:u8x16")), from_texts);
    assert_eq!(
        folder.json("info p.bin:u8x16")["arrays"],
        json!([{ "name": "", "shape": [ROWS, 16], "type": "u8" }])
    );
    folder.refuses(1, "scan t.bin:i16x3 --labels l.npy", "leave 5 over");
    folder.refuses(1, "scan t.bin --labels l.npy", "FILE:i16x500");
}

#[test]
fn segments_are_one_set_in_the_order_of_their_numbers() {
    let (folder, [labelled, _]) = clean();
    for part in 0..12 {
        let rows = 10 * part..10 * part + 10;
        folder.save(
            &format!("t{part}.npy"),
            &[10, 3],
            &(3 * rows.start..3 * rows.end).map(|i| f32::from(value(i))).collect::<Vec<_>>(),
        );
        folder.save(
            &format!("l{part}.npy"),
            &[1, 10],
            &rows.map(|row| text(row) % 12).collect::<Vec<_>>(),
        );
    }
    let as_a_shell_lists = |stem| {
        [0, 1, 10, 11, 2, 3, 4, 5, 6, 7, 8, 9].map(|part| format!("{stem}{part}.npy")).join(" ")
    };
    let (traces, labels) = (as_a_shell_lists("t"), as_a_shell_lists("l"));
    for input in [
        format!("{traces} --labels l.npy"),
        format!("{traces} --labels {labels}"),
        format!("--labels l.npy {traces}"),
        "t.npy --labels l[0-9]*.npy".to_owned(),
    ] {
        assert_eq!(scan(&folder, &input), labelled, "{input}");
    }
    folder.refuses(1, "scan t1.npy t2.npy --labels l.npy", "120 labels for the 20 traces");
    folder.save("t2.npy", &[10, 3], &[[0.0; 3], [1.0, 2.0, f32::NAN]].repeat(5).concat());
    folder.refuses(1, &format!("scan {traces} --labels l.npy"), "t2.npy: row 1, column 2");
}

#[test]
fn a_scan_is_saved_as_it_is_shown() {
    let (folder, _) = clean();
    let values =
        folder.json("scan t.npy --labels l.npy --samples 1..3 --out v.csv")["values"].clone();
    let expected = format!("sample,snr\n1,{}\n2,{}\n", values[0], values[1]);
    assert_eq!(std::fs::read_to_string(folder.path("v.csv")).unwrap(), expected);
    folder.table("scan t.npy --labels l.npy --samples 1..3 --out v.npy");
    let bytes = std::fs::read(folder.path("v.npy")).unwrap();
    assert_eq!(json!(npyz::NpyFile::new(&bytes[..]).unwrap().into_vec::<f64>().unwrap()), values);
}

#[test]
fn every_command_has_an_example_and_completions() {
    let folder = Folder::new();
    let (help, completions) = (folder.table("--help"), folder.table("completions bash"));
    let listed =
        help.split("Commands:\n").nth(1).unwrap().lines().take_while(|line| !line.is_empty());
    let names: Vec<&str> = listed
        .filter(|line| !line.starts_with("   "))
        .filter_map(|line| line.split_whitespace().next())
        .collect();
    assert!(names.len() > 9);
    for name in names.into_iter().filter(|&name| name != "help") {
        assert!(
            folder.table(&format!("{name} --help")).contains(&format!("\n  leak {name}"))
                && completions.contains(name)
        );
    }
}

#[test]
fn the_readme_leads_from_a_file_to_a_report() {
    let (folder, readme) = (Folder::new(), include_str!("../../../../README.md"));
    let lines = readme.lines().take(70).filter_map(|line| line.strip_prefix("leak "));
    let tables: Vec<String> =
        lines.map(|line| folder.table(line.split('#').next().unwrap())).collect();
    let shown = readme.split("```text\n").nth(1).unwrap().split("```").next().unwrap();
    assert!(tables.iter().any(|table| table.contains(shown)), "{}", tables.join("\n"));
    assert!(std::fs::read_to_string(folder.path("report.html")).unwrap().contains("<svg"));
}
