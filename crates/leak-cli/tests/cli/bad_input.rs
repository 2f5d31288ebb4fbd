use crate::Folder;

#[test]
fn bad_files_get_status_1_with_the_file_the_place_and_the_cause() {
    let folder = Folder::new();
    folder.save("traces.npy", &[2, 3], &[0.0, 1.0, 2.0, 3.0, 4.0, f32::NAN]);
    folder.save("labels.npy", &[2], &[0u8, 9]);
    folder.save("three.npy", &[3], &[0u8, 1, 1]);
    folder.save("same.npy", &[2], &[7u8, 7]);
    folder.save("halves.npy", &[2], &[0.0, 0.5]);
    folder.save::<u8>("none.npy", &[0, 3], &[]);
    let whole = std::fs::read(folder.path("traces.npy")).unwrap();
    let pickled = String::from_utf8_lossy(&whole[6..whole.len() - 24]).replace("'<f4'", "'|O' ");
    let files: [(&str, &[u8]); 5] = [
        ("cut.npy", &whole[..whole.len() - 1]),
        ("headless.npy", &whole[..20]),
        ("pickled.npy", &[&whole[..6], pickled.as_bytes()].concat()),
        ("pointer.npy", b"version https://git-lfs.github.com/spec/v1\n"),
        ("cut.h5", b"\x89HDF\r\n\x1a\n\0\0"),
    ];
    files.iter().for_each(|(name, bytes)| std::fs::write(folder.path(name), bytes).unwrap());

    for command in ["scan", "certify"] {
        for (arguments, message) in [
            ("traces.npy --labels labels.npy", "traces.npy: row 1, column 2: the value is NaN"),
            ("traces.npy --labels labels.npy --samples 0,2", "traces.npy: row 1, column 2:"),
            ("traces.npy --labels labels.npy --samples 1..5", "traces.npy: there is no sample 4"),
            (
                "traces.npy --labels labels.npy --classes 9",
                "labels.npy: row 1: label 9 is out of range for 9 classes",
            ),
            (
                "traces.npy --labels three.npy",
                "three.npy: there are 3 labels for the 2 traces in traces.npy; that is its number of columns",
            ),
            ("traces.npy --labels same.npy", "every trace is of class 7"),
            (
                "traces.npy --labels halves.npy",
                "halves.npy: row 1, column 0: 0.5 is not a whole number",
            ),
            ("three.npy --labels three.npy", "three.npy: these are the traces"),
            ("traces.npy ./t*s.npy --labels labels.npy labels.npy", "the file is given twice"),
            ("none.npy --labels labels.npy", "none.npy: there are no traces"),
            ("cut.npy --labels labels.npy", "cut.npy: the file is truncated"),
            ("headless.npy --labels labels.npy", "headless.npy: the file is truncated"),
            ("pickled.npy --labels labels.npy", "pickled.npy: the file holds pickled objects"),
            ("pointer.npy --labels labels.npy", "pointer.npy: this is a Git LFS pointer"),
            ("cut.h5 --labels labels.npy", "cut.h5: the HDF5 file is damaged"),
            ("missing.npy --labels labels.npy", "missing.npy: "),
        ] {
            folder.refuses(1, &format!("{command} {arguments}"), message);
        }
        folder.table(&format!("{command} traces.npy --labels labels.npy --samples 0..2"));
    }
}

#[test]
fn wrong_arguments_get_status_2() {
    let folder = Folder::new();
    folder.save("traces.npy", &[2, 16], &[0u8; 32]);
    for (arguments, message) in [
        ("certify traces.npy", "give --labels"),
        ("certify traces.npy --labels l.npy --confidence 99", "below 1"),
        ("certify traces.npy --labels l.npy --samples 5..5", "A below B"),
        ("certify traces.npy --target aes-sbox --byte 16", "0 to 15"),
        ("certify traces.npy --target aes-sbox --byte 0", "give --plaintext"),
        (
            "certify traces.npy --target aes-sbox --byte 0 --plaintext traces.npy --key 2b7e",
            "32 hex digits",
        ),
        ("simulate --scenario masked --snr 0 --traces 5 --out x", "SNR"),
    ] {
        folder.refuses(2, arguments, message);
    }
    assert!(!folder.path("x").exists());
}
