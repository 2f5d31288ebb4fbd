//! `small.h5` was written by h5py. Its traces are 100·i − 700 in a 4 × 5 matrix: big-endian,
//! shuffled and compressed, in chunks of 3 × 2.

use leak_io::{File, Source};

#[test]
fn parts_booleans_and_metadata_are_read() {
    let file = File::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/small.h5")).unwrap();
    let traces = file.traces().unwrap();
    let part = traces.read(2..4, 1..4).unwrap();
    assert_eq!(part.traces::<i16>().unwrap().as_slice().unwrap(), [400, 500, 600, 900, 1000, 1100]);
    assert!(traces.read(2..5, 0..1).is_err());
    assert_eq!(file.array("fixed").unwrap().integers::<u16>().unwrap(), [1, 0, 0, 1]);
    assert_eq!(file.beside(&traces, &["key"]).unwrap().unwrap().blocks().unwrap()[0][15], 15);
    assert!(file.array("key").unwrap_err().to_string().contains("other/key"));
    assert!(
        traces
            .integers::<u16>()
            .unwrap_err()
            .to_string()
            .ends_with("set/traces: row 0, column 0: -700 is out of range")
    );
}
