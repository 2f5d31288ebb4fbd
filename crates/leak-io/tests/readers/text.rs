use leak_io::{File, Source};

use crate::{Folder, assert_refused, blocks, blocks_beside, values};

#[track_caller]
fn assert_read(texts: &[&str], columns: usize, expected: &[f64]) {
    let folder = Folder::new();
    for text in texts {
        let array = folder.traces("t.csv", text).unwrap_or_else(|it| panic!("{text:?}: {it}"));
        assert_eq!((array.samples(), &values(&array)[..]), (columns, expected), "{text:?}");
    }
}

#[test]
fn a_matrix_is_the_same_however_it_was_saved() {
    let texts = [
        "1.5,-2,3\n4,0.25,600\n",
        "\u{feff}1.5,-2,3,\r\n4,0.25,6e2,\r\n,,,\r\n",
        "1.5, -2, 3\r4, .25, +600",
        "  1.5  -2  3\n\n  4  0.25  600\n",
        "1,5 -2 3\n4 0,25 600",
        "1,5\t−2\t3\n4\t0,25\t600",
        "sep=;\na;b;c\n1,5;-2;3;\n4;0,25;6,0E+02;",
        "\"s0\",\"s1\",\"s2\"\n\"1,5\",\"-2\",\"3\"\n\"4\",\"0,25\",\"600\"",
        "a,b,c\n1.5,-2,3\n4,0.25,600",
        "Model,MSO 4\nRecord Length,1000\n2024-01-31\n\nTIME,CH1,CH2\n1.5,-2,3\n4,0.25,600",
        "x-axis,1,2\nsecond,Volt,Volt\n1.5,-2,3\n4,0.25,600",
        "# saved; by NumPy\n1.5|-2|3\n# again\n4|0.25|600",
        "[[1.5, -2, 3],\n [4, 0.25, 600]]",
        ",0,1,2\n0,1.5,-2,3\n1,4,0.25,600",
        ",a,b,c\n17,1.5,-2,3\n3,4,0.25,600",
        "\"\",\"V1\",\"V2\",\"V3\"\n\"1\",1.5,-2,3\n\"2\",4,0.25,600",
        "V1 V2 V3\n1 1.5 -2 3\n2 4 0.25 600",
        "index,a,b,c\n-,V,V,V\n0,1.5,-2,3\n1,4,0.25,600",
        "when,a,b,c,note\n12:00,1.5,-2,3,checked\n12:01,4,0.25,600,seen twice",
        ",a,b,c,unused\n0,1.5,-2,3,\n1,4,0.25,600,",
        "s0,label,s1,s2\n1.5,7,-2,3\n4,8,0.25,600",
    ];
    let expected = [1.5, -2.0, 3.0, 4.0, 0.25, 600.0];
    assert_read(&texts, 3, &expected);
    let folder = Folder::new();
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<_> = texts[1].encode_utf16().flat_map(to_bytes).collect();
        assert_eq!(values(&folder.traces("t.txt", bytes).unwrap()), expected);
    }
    let latin = [b"Zeit in \xb5s\n", texts[0].as_bytes()].concat();
    assert_eq!(values(&folder.traces("t.txt", latin).unwrap()), expected);
    assert_read(&["0,1\n0.5,1.5", "0,1\n0.5,1.5,"], 2, &[0.5, 1.5]);
}

#[test]
fn lines_with_one_comma_are_settled_by_what_else_they_show() {
    assert_read(&["power\n1,5\n2,25", "1,5;\n2,25;", "1,5e0\n2,25"], 1, &[1.5, 2.25]);
    assert_read(&["1,05\n2,5"], 1, &[1.05, 2.5]);
    assert_read(&["1\n2,5\n3"], 1, &[1.0, 2.5, 3.0]);
    assert_read(&["x,y\n1,5\n2,25", "1, 5\n2, 25", "1,5.0\n2,25"], 2, &[1.0, 5.0, 2.0, 25.0]);
}

#[test]
fn labels_come_as_floats_on_one_line_or_in_hex() {
    let folder = Folder::new();
    for text in [
        "3\n16\n30\n171",
        "label\n3.0\n16.0\n3.000e+01\n171.0",
        "3,0\n16,0\n30,0\n171,0",
        "3 16 30 171",
        "[3, 16, 30, 171]",
        "0x3,0x10,0X1E,0xab",
        "03\n10\n1e\nab",
        "3\n10\n1E\nAB",
        ",0\n0,3\n1,16\n2,30\n3,171",
    ] {
        let labels = folder.traces("l.txt", text).and_then(|labels| labels.integers::<u8>());
        assert_eq!(labels, Ok(vec![3, 16, 30, 171]), "{text:?}");
    }
}

#[test]
fn blocks_come_as_digits_or_as_bytes() {
    let folder = Folder::new();
    let write = |byte: fn(&u8) -> String, between: &str| {
        let line = |block: &[u8; 16]| block.each_ref().map(byte).join(between);
        blocks().iter().map(line).collect::<Vec<_>>()
    };
    let digits = write(|byte| format!("{byte:02x}"), "");
    for lines in [
        digits.clone(),
        digits.iter().map(|line| format!("0x{line}")).collect(),
        write(|byte| format!("{byte:02X}"), " "),
        write(|byte| format!("{byte:02x}"), ":"),
        write(|byte| format!("{byte:#x}"), ", "),
        write(|byte| format!("{byte}"), ","),
    ] {
        for header in ["", "plaintext\r\n"] {
            let text = header.to_owned() + &lines.join("\r\n");
            assert_eq!(
                folder.traces("p.txt", &text).and_then(|it| it.blocks()),
                Ok(blocks()),
                "{text}"
            );
        }
    }
    let only_digits = folder.traces("p.txt", format!("{:032}\n{:0>32}", 10, "1e50")).unwrap();
    assert_eq!(
        only_digits.blocks().unwrap().iter().map(|it| it[15]).collect::<Vec<_>>(),
        [0x10, 0x50]
    );

    let rows = digits.iter().map(|block| format!("{block},{block},1.5,2\n")).collect::<String>();
    let file = File::open(folder.save("all.csv", format!("Plaintext,key,s0,s1\n{rows}"))).unwrap();
    let traces = file.traces().unwrap();
    assert_eq!(values(&traces), [1.5, 2.0].repeat(4));
    assert_eq!(blocks_beside(&file, &traces, "plaintext"), blocks());
}

#[test]
fn what_is_wrong_or_ambiguous_is_refused_with_its_line() {
    let folder = Folder::new();
    let block = "2b".repeat(16);
    for (text, message) in [
        ("1.5,2.x,3\n4,5,6", "line 1: value 2, \"2.x\", is not a number"),
        ("O.5,2\n4.5,5", "line 1: value 1, \"O.5\""),
        ("x,y,z\r\noops,2.5,3\r\n4,5,6", "line 2: value 1, \"oops\""),
        ("1..5\n2.5", "line 1: value 1"),
        ("N/A,2\n4.5,5", "line 1: value 1"),
        ("1,,3\n4,5,6", "line 1: value 2 is missing"),
        (",2.5,3\n4,5,6", "line 1: value 1 is missing"),
        ("label\nabout 8\n1\n2", "line 2: value 1"),
        ("\"\"\n2", "line 1: value 1 is missing"),
        ("８\n1\n2", "line 1: value 1"),
        ("1\n\"\"\n2", "line 2: value 1 is missing"),
        ("a,b\n1,2V\n3,4V", "line 2: value 2"),
        ("1\n#N/A\n3", "line 2: value 1"),
        ("1,2,3\n\n4,5", "line 3: there are 2 values, and the first row has 3"),
        ("1,5\n2,25", "line 1: \"1,5\" may be one number with a decimal comma, or two"),
        ("1,5;2,5\n1.5;2,5", "line 2: value 1"),
        ("1,234\t12\n5\t2,500", "line 1: the mark in \"1,234\" may be a decimal one"),
        ("1\n2\n3a\n4", "line 3: \"3a\" is not a decimal number"),
        ("1\n1e5\n3", "line 2: \"1e5\" may be decimal or hex"),
        ("03\n10\n25", "line 2: \"10\" may be decimal or hex"),
        (",a\n0.5,1\n0.7,2", "line 1: the first cell is empty"),
        ("0,1,2,3,4,5,6,7\n3,1,4,1,5,9,2,6", "line 1: these may be values, or the numbers"),
        (&format!("{block}\n{}", &block[1..]), "line 2: "),
        (&format!("g{}\n{block}", &block[1..]), "line 1: "),
        (&format!("{}\n{block}", &block[1..]), "line 1: "),
        (" \n", "the file holds no values"),
    ] {
        let read = folder.traces("t.csv", text).and_then(|array| array.integers::<i32>());
        let said = read.expect_err(text).to_string();
        assert!(said.contains(&format!("t.csv: {message}")), "{text:?}: {said}");
    }
    let two_digits = folder.traces("t.csv", "31 42 ".repeat(8)).unwrap();
    assert_eq!(two_digits.integers::<u8>().unwrap(), [31, 42].repeat(8));
    assert_refused(two_digits.blocks(), "line 1: \"31\" may be decimal or hex");
}

#[test]
fn long_files_keep_their_order_and_their_line_numbers() {
    let folder = Folder::new();
    let text: String = (0..200_000).map(|row| format!("{row};0,5\r\n")).collect();
    let expected: Vec<_> = (0..200_000).flat_map(|row| [row.into(), 0.5]).collect();
    assert!(values(&folder.traces("t.csv", &text).unwrap()) == expected);
    assert_refused(folder.traces("t.csv", text + "1;x"), "line 200001: value 2");
}
