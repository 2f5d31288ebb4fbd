//! Damaged files give errors, and never panics.

use std::path::Path;

use leak_io::{File, Source};

use crate::binary::{TRS_PARAMETERS, npy, ramp_bytes, trs};
use crate::{Folder, assert_refused, fixture, try_values};

fn binary_samples() -> Vec<(&'static str, Vec<u8>)> {
    let names = [
        "small.h5",
        "layouts.h5",
        "large-chunks.h5",
        "v73.mat",
        "v5.mat",
        "v5-compressed.mat",
        "stored.npz",
        "deflated.npz",
    ];
    let mut samples = names.map(|name| (name, std::fs::read(fixture(name)).unwrap())).to_vec();
    samples.push(("t.npy", npy("<i2", true, "4, 5", &ramp_bytes(i16::to_le_bytes))));
    samples.push(("t.trs", trs(2, TRS_PARAMETERS)));
    samples
}

/// The number of arrays, after reading the first rows of each.
fn read_all(path: &Path) -> Result<usize, Box<dyn std::error::Error>> {
    let file = File::open(path)?;
    let read = |entry: &leak_io::Entry| {
        let array = file.array(&entry.name)?;
        if array.traces().saturating_mul(array.samples()) < 1 << 16 && array.samples() > 0 {
            try_values(&array)?;
        } else {
            array.read(0..array.traces().min(2), 0..array.samples().min(2))?;
        }
        Ok::<_, Box<dyn std::error::Error>>(())
    };
    Ok(file.entries().iter().flat_map(read).count())
}

#[test]
fn a_file_that_is_cut_anywhere_is_not_read_as_whole() {
    let folder = Folder::new();
    for (name, bytes) in binary_samples() {
        let whole = read_all(&folder.save(name, &bytes)).unwrap();
        // The first few bytes of a signature may pass for text.
        for len in (8..bytes.len()).step_by(bytes.len() / 1000 + 1) {
            match read_all(&folder.save(name, &bytes[..len])) {
                // MATLAB's variables stand alone, so a cut between two leaves a sound file.
                Ok(arrays) => assert!(name.starts_with("v5") && arrays < whole, "{name}, {len}"),
                Err(error) => assert!(error.to_string().contains(name), "{error}"),
            }
        }
    }
}

#[test]
fn changed_bytes_give_values_or_an_error_that_names_the_file() {
    let (folder, mut samples, mut state) = (Folder::new(), binary_samples(), 1u64);
    let mut below = |end: usize| {
        state = state.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (state >> 33) as usize % end
    };
    samples.push(("a.csv", "µs\r\n;a;label\r\n0;\"1,5\";2;\r\n1;-3e2;4;\r\n".into()));
    samples.push(("b.csv", "x\n1,5\n2,05\n".into()));
    samples.push(("c.txt", format!("0a 1e {0}\nff 10 {0}\n", "2b".repeat(16)).into()));
    let rounds = std::env::var("LEAK_MUTATIONS").map_or(1500, |rounds| rounds.parse().unwrap());
    for (name, bytes) in samples {
        let mut refused = 0;
        for _ in 0..rounds {
            let mut changed = bytes.clone();
            for _ in 0..=below(4) {
                let choices = [0, 0xff, below(256) as u8, bytes[below(bytes.len())]];
                changed[below(bytes.len())] = choices[below(4)];
            }
            if let Err(error) = read_all(&folder.save(name, changed)) {
                assert!(error.to_string().contains(name), "{error}");
                refused += 1;
            }
        }
        assert!(refused > 0, "{name}");
    }
}

#[test]
fn claims_past_the_file_are_refused() {
    let folder = Folder::new();
    let huge = npy("<f8", false, "1000000000, 1000000", &[0; 8]);
    assert_refused(folder.traces("t.npy", huge), "needs 8000000000000000 bytes");
    let past_u64 = npy("<f8", true, "4611686018427387904, 4611686018427387904", &[0; 8]);
    assert_refused(folder.traces("t.npy", past_u64), "t.npy: ");
    assert_refused(
        folder.traces("t.npy", b"\x93NUMPY\x02\0\xff\xff\xff\xff{"),
        "claims 4294967295",
    );
    let mut many = trs(0, b"");
    many[5] = 0x7f;
    assert_refused(
        folder.traces("t.trs", many),
        "gives 2130706436 traces of 26 bytes, and it holds 4",
    );

    let mut archive = std::fs::read(fixture("deflated.npz")).unwrap();
    let directory = archive.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    archive[directory + 27] = 0x7f;
    assert_refused(folder.traces("t.npz", archive), "compressed bytes cannot hold");

    let path = folder.save("t.csv", "1\n".repeat(4096));
    std::fs::File::options().write(true).open(&path).unwrap().set_len(5 << 30).unwrap();
    assert_refused(File::open(path), "past the limit of 4 GiB");
}

#[test]
fn nested_brackets_in_a_header_are_refused_before_they_are_parsed() {
    for bracket in ["[", "(", "{", "[']',"] {
        let nested = npy("<f8", false, &bracket.repeat(100), &[]);
        assert_refused(Folder::new().traces("t.npy", nested), "plain numbers are needed");
    }
}
