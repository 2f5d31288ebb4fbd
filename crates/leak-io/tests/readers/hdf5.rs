//! `small.h5` was written by h5py. Its traces are 100·i − 700 in a 4 × 5 matrix: big-endian,
//! shuffled and compressed, in chunks of 3 × 2.

use leak_core::source::Subset;
use leak_io::{File, Format, Source};

use crate::{assert_refused, blocks, blocks_beside, fixture, ramp, values};

#[test]
fn parts_booleans_and_metadata_are_read() {
    let file = File::open(fixture("small.h5")).unwrap();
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

#[test]
fn compound_fields_and_hex_strings_lie_beside_the_traces() {
    let file = File::open(fixture("layouts.h5")).unwrap();
    for group in ["plain", "packed", "ets"] {
        let traces = file.array(&format!("{group}/traces")).unwrap();
        assert_eq!((values(&traces), traces.lends()), (ramp(), group == "plain"), "{group}");
        assert_eq!(blocks_beside(&file, &traces, "plaintext"), blocks(), "{group}");
        assert_eq!(blocks_beside(&file, &traces, "key"), blocks(), "{group}");
        let bytes = file.array(&format!("{group}/metadata/plaintext[15]")).unwrap();
        assert_eq!(values(&bytes), [45.0, 93.0, 141.0, 189.0], "{group}");
    }
    for name in ["plain/metadata/gain", "packed/metadata/gain"] {
        assert_eq!(values(&file.array(name).unwrap()), [0.5, 1.0, 2.0, 4.0]);
    }
    assert_refused(file.array("typo").unwrap().blocks(), "ets/metadata/typo: row 2: \"no hex\"");
}

#[test]
fn matlab_73_has_the_shapes_that_matlab_shows() {
    let file = File::open(fixture("v73.mat")).unwrap();
    assert_eq!(file.format(), Format::Matlab73);
    let shapes: Vec<_> = file.entries().iter().map(|it| (&it.name[..], &it.shape[..])).collect();
    assert_eq!(shapes, [("key", &[1, 16][..]), ("set/traces", &[4, 5]), ("traces", &[4, 5])]);
    for name in ["traces", "set/traces"] {
        assert_eq!(values(&file.array(name).unwrap()), ramp());
        let part = file.array(&format!("{name}[3..5]")).unwrap();
        assert_eq!(
            values(&Subset::new(&part, None).unwrap().with_rows(2..4).unwrap()),
            [600.0, 700.0, 1100.0, 1200.0]
        );
    }
    assert_eq!(file.array("key").unwrap().blocks().unwrap(), blocks()[..1]);
    assert_refused(file.array("note"), "v73.mat:note: this is text");
}

#[test]
fn large_plain_chunks_are_joined_at_their_edges() {
    let traces = File::open(fixture("large-chunks.h5")).unwrap().traces().unwrap();
    assert!(values(&traces) == (0..12_000).map(f64::from).collect::<Vec<_>>());
    let corner = Subset::new(&traces, Some(&[91, 92])).unwrap().with_rows(89..91).unwrap();
    assert_eq!(values(&corner), [10771.0, 10772.0, 10891.0, 10892.0]);
}
