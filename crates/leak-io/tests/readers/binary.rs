use leak_core::source::Subset;
use leak_io::{Array, ByteOrder, File, Number, RawLayout, Source};

use crate::{Folder, assert_refused, blocks, blocks_beside, fixture, ramp, try_values, values};

pub fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape}), }}");
    [b"\x93NUMPY\x01\x00\x76\x00", format!("{header:117}\n").as_bytes(), data].concat()
}

pub fn ramp_bytes(to_bytes: fn(i16) -> [u8; 2]) -> Vec<u8> {
    ramp().into_iter().flat_map(|value| to_bytes(value as i16)).collect()
}

/// The fixtures' traces and plaintexts, with more header `fields`.
pub fn trs(title: u8, fields: &[u8]) -> Vec<u8> {
    let sizes = b"\x41\x04\x04\0\0\0\x42\x04\x05\0\0\0\x43\x01\x02\x44\x02\x10\0\x45\x01";
    let mut bytes = [sizes, &[title][..], fields, b"\x5f\0"].concat();
    for (data, samples) in blocks().iter().zip(ramp_bytes(i16::to_le_bytes).chunks(10)) {
        bytes.extend([&vec![b' '; title.into()][..], data, samples].concat());
    }
    bytes
}

pub const TRS_PARAMETERS: &[u8] = b"\x4f\x01\x02\x77\x0e\x01\0\x05\0INPUT\x01\x10\0\0\0\
    \x76\x81\x1a\x01\0\x03\0KEY\x01\x10\0sixteen byte key";

#[test]
fn every_type_is_read_in_either_byte_order_and_either_layout() {
    let (folder, rows, columns) = (Folder::new(), 300, 1061);
    let value = |row: usize, column: usize| ((7 * row + 3 * column) % 127) as u8;
    let types = ["u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"];
    for (kind, big, fortran) in
        types.iter().flat_map(|it| (0..4).map(move |n| (it, n > 1, n % 2 > 0)))
    {
        let (mut data, size) = (Vec::new(), kind[1..].parse().unwrap());
        for at in 0..rows * columns {
            let value = if fortran {
                value(at % rows, at / rows)
            } else {
                value(at / columns, at % columns)
            };
            let bits: u64 = match *kind {
                "f2" => half::f16::from(value).to_bits().into(),
                "f4" => f32::from(value).to_bits().into(),
                "f8" => f64::from(value).to_bits(),
                _ => value.into(),
            };
            let (little_end, big_end) = (bits.to_le_bytes(), bits.to_be_bytes());
            data.extend(if big { &big_end[8 - size..] } else { &little_end[..size] });
        }
        let descr = format!("{}{kind}", if big { '>' } else { '<' });
        let traces = folder.traces("t.npy", npy(&descr, fortran, "300, 1061", &data)).unwrap();
        for (rows, columns) in
            [(0..rows, 0..columns), (5..299, 3..1060), (1..200, 9..10), (7..8, 2..40)]
        {
            let picked: Vec<_> = columns.clone().collect();
            let part =
                Subset::new(&traces, Some(&picked)).unwrap().with_rows(rows.clone()).unwrap();
            let expected =
                rows.flat_map(|row| columns.clone().map(move |it| value(row, it).into()));
            assert!(values(&part) == expected.collect::<Vec<f64>>(), "{descr}, Fortran {fortran}");
        }
    }
}

#[test]
fn archives_give_their_numbers_and_refuse_their_pickles() {
    for name in ["stored.npz", "deflated.npz"] {
        let file = File::open(fixture(name)).unwrap();
        let traces = file.traces().unwrap();
        assert_eq!(
            (values(&traces), blocks_beside(&file, &traces, "plaintext")),
            (ramp(), blocks())
        );
        assert_refused(file.array("key"), ".npz:key: the file holds pickled objects");
    }
}

#[test]
fn matlab_structures_and_complex_numbers_are_listed_by_part() {
    for name in ["v5.mat", "v5-compressed.mat"] {
        let file = File::open(fixture(name)).unwrap();
        let names: Vec<_> = file.entries().iter().map(|entry| &entry.name).collect();
        assert_eq!(names, ["set/traces", "set/key", "z/real", "z/imag", "n"]);
        let traces = file.traces().unwrap();
        assert_eq!(values(&traces), ramp());
        assert_eq!(blocks_beside(&file, &traces, "key"), blocks()[..1]);
        assert_eq!(["imag", "n"].map(|name| values(&file.array(name).unwrap())), [[2.0], [7.0]]);
        assert_refused(file.array("note"), ".mat:note: this is text");
    }
}

#[test]
fn trs_data_is_named_by_its_parameters_or_picked_by_range() {
    let folder = Folder::new();
    for title in [0, 1, 2] {
        let file = File::open(folder.save("1.trs", trs(title, b""))).unwrap();
        let traces = file.traces().unwrap();
        assert_eq!((values(&traces), traces.lends()), (ramp(), title != 1));
        assert_refused(file.beside(&traces, &["plaintext"]).unwrap(), "FILE:data[0..16]");
        assert_eq!(file.array("data[0..16]").unwrap().blocks().unwrap(), blocks());
        assert_eq!(values(&file.array("[4..]").unwrap()), [-300.0, 200.0, 700.0, 1200.0]);
        assert_refused(file.array("data[8..24]"), "1.trs:data[8..24]: the range is empty or not");
        assert_refused(file.array("data[a]"), "columns are picked as");
    }
    let file = File::open(folder.save("2.trs", trs(3, TRS_PARAMETERS))).unwrap();
    let traces = file.traces().unwrap();
    assert_eq!(blocks_beside(&file, &traces, "plaintext"), blocks());
    assert_eq!(blocks_beside(&file, &traces, "key"), [*b"sixteen byte key"]);
    assert!(file.beside(&traces, &["ciphertext"]).is_none());
}

#[test]
fn raw_files_are_read_as_told() {
    let folder = Folder::new();
    let path = folder.save("t.bin", [&[0; 3][..], &ramp_bytes(i16::to_be_bytes)].concat());
    let plain = RawLayout::new("i16".parse().unwrap(), 5);
    let layout = RawLayout { order: ByteOrder::Big, offset: 3, ..plain };
    assert_eq!(values(&File::open_raw(&path, layout).unwrap().traces().unwrap()), ramp());
    for (layout, message) in [
        (plain, "t.bin: 43 bytes make 4 rows of 5 i16 values and leave 3 over"),
        (RawLayout { offset: 44, ..plain }, "the offset 44 is past"),
        (RawLayout { samples: 0, ..plain }, "at least one value"),
        (RawLayout { number: Number::Float(3), ..plain }, "type f24"),
    ] {
        assert_refused(File::open_raw(&path, layout), message);
    }
    assert_refused(File::open(&path), "raw binary needs its type and row length");
    assert_refused("f8".parse::<Number>(), "f8: the types are");
}

#[test]
fn segments_make_one_set_and_errors_name_the_segment() {
    let folder = Folder::new();
    let open = |name| File::open(fixture(name)).unwrap().traces().unwrap();
    let empty = folder.traces("empty.npy", npy("<i2", false, "0, 5", &[])).unwrap();
    let set = Array::concat(vec![open("stored.npz"), empty, open("deflated.npz"), open("v5.mat")]);
    let set = set.unwrap();
    assert_eq!(values(&set), ramp().repeat(3));
    let part = Subset::new(&set, Some(&[1])).unwrap().with_rows(3..6).unwrap();
    assert_eq!(values(&part), [900.0, -600.0, -100.0]);
    assert!(matches!(set.locate(5), (place, 1) if place.ends_with("deflated.npz:traces")));

    let pair = |second| {
        Array::concat(vec![folder.traces("a.csv", "1\n2")?, folder.traces("b.csv", second)?])
    };
    assert_refused(pair("3\n-4").unwrap().integers::<u8>(), "b.csv: row 1, column 0: -4 is out");
    assert_refused(pair("3 4"), "b.csv: a row has 2 values of type i16, and one of ");
    assert_refused(pair("3.5"), "a.csv has 1 values of type i16");
    assert_refused(Array::concat(Vec::new()), "empty");

    let mut damaged = std::fs::read(fixture("deflated.npz")).unwrap();
    let directory = damaged.windows(4).position(|it| it == b"PK\x01\x02").unwrap();
    damaged[directory + 16] ^= 1;
    let set = Array::concat(vec![open("v5.mat"), folder.traces("bad.npz", damaged).unwrap()]);
    let said = try_values(&set.unwrap()).unwrap_err().to_string();
    assert!(said.contains("bad.npz:traces: the compressed data is damaged"), "{said}");
}
