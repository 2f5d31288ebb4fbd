//! Reads bytes as a user's file.

use std::io::Write;

use leak_io::{Array, File, Source, with_traces};

/// Arrays past this many values are only read at their corners.
const WHOLE: usize = 1 << 14;

/// Opens `bytes` as a file with this extension, and reads every array in it.
pub fn read(bytes: &[u8], extension: &str) {
    let mut saved = tempfile::Builder::new().suffix(extension).tempfile().unwrap();
    saved.write_all(bytes).unwrap();
    let file = match File::open(saved.path()) {
        Ok(file) => file,
        Err(error) => {
            return assert!(error.to_string().starts_with(saved.path().to_str().unwrap()));
        }
    };
    for entry in file.entries().iter().take(16) {
        if let Ok(array) = file.array(&entry.name) {
            let _ = file.beside(&array, &["key"]);
            let _ = read_array(&array);
        }
    }
}

/// A read that succeeds has the shape that was asked for.
pub fn read_array(array: &Array) -> Result<(), leak_io::JobError> {
    let (rows, columns) = (array.traces(), array.samples());
    let mut parts = vec![
        (0..rows.min(2), 0..columns.min(2)),
        (rows.saturating_sub(3)..rows, columns.saturating_sub(3)..columns),
    ];
    if rows.saturating_mul(columns) <= WHOLE {
        parts.push((0..rows, 0..columns));
        let _ = (array.integers::<u16>(), array.blocks());
    }
    for (rows, columns) in parts {
        let batch = array.read(rows.clone(), columns.clone())?;
        let shape = with_traces!(&batch, traces => (traces.len(), traces.samples()));
        assert_eq!(shape, (rows.len(), columns.len()));
    }
    Ok(())
}
