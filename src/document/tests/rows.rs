use fastrand::Rng;

use super::{document, nested, random_document};
use crate::{ErrorKind, Fields};

#[test]
fn rows_have_exact_bytes() {
    let mut fields = Fields::new();
    fields.get_or_create("z").unwrap();
    let document = document(r#"{"a":[null,false,true,1.0,63,64,-257,"hi"],"b":{"c":18446744073709551615}}"#)
        .with("z", vec![7_u8])
        .with("long", "x".repeat(32));
    let mut row = Vec::new();
    fields.encode(&document, &mut row).unwrap();
    let expected: [&[u8]; 6] = [
        &[4],
        &[0x86, 1, 8, 0, 1, 2, 3, 0, 0, 0, 0, 0, 0, 0xf0, 0x3f, 127, 8, 64, 17, 0, 1, 34, b'h', b'i'],
        &[7, 1, 15, 255, 255, 255, 255, 255, 255, 255, 255],
        &[0x85, 0, 1, 7],
        &[0x84, 4, 32],
        &[b'x'; 32],
    ];
    assert_eq!(row, expected.concat());
    assert_eq!(fields.decode(&row).unwrap(), document);
}

#[test]
fn rows_round_trip_and_damage_never_panics() {
    let (mut rng, mut fields) = (Rng::with_seed(2), Fields::new());
    for _ in 0..3000 {
        let (document, mut row) = (random_document(&mut rng, 3), Vec::new());
        fields.encode(&document, &mut row).unwrap();
        // As text, since NaN is not equal to itself.
        assert_eq!(format!("{:?}", fields.decode(&row).unwrap()), format!("{document:?}"));
        assert_eq!(fields.decode(&row[..rng.usize(..row.len())]).unwrap_err().kind(), ErrorKind::Corrupt);
        let at = rng.usize(..row.len());
        row[at] = rng.u8(..);
        assert!(fields.decode(&row).err().is_none_or(|error| error.kind() == ErrorKind::Corrupt));
    }
}

#[test]
fn bad_rows_are_named() {
    let mut fields = Fields::new();
    fields.get_or_create("a").unwrap();
    let too_deep = [&[1][..], &[6, 1].repeat(100_000), &[0]].concat();
    let cases: [(&[u8], &str); 9] = [
        (&[1, 24], "unknown tag"),
        (&[1, 6, 1, 0x80], "unknown tag"),
        (&[1, 0x80, 1], "unknown field"),
        (&[1, 7, 1, 0x80, 0], "unknown field"),
        (&[1, 0, 0], "trailing bytes"),
        (&[1, 6, 0xff, 0xff, 0xff, 0xff, 0x0f], "cut short"),
        (&[1, 33, 0xff], "invalid UTF-8"),
        (&[1, 23, 0, 0, 0, 0, 0, 0, 0, 0x80], "out of range"),
        (&too_deep, "too deeply"),
    ];
    for (row, problem) in cases {
        let error = fields.decode(row).unwrap_err();
        assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains(problem), "{error:?}");
    }
}

#[test]
fn a_refused_document_changes_nothing() {
    let (mut fields, mut row) = (Fields::new(), Vec::new());
    assert!(!fields.try_encode(&nested(3), &mut row).unwrap());
    assert_eq!(fields.encode(&nested(129), &mut row).unwrap_err().kind(), ErrorKind::TooLarge);
    assert!(fields.is_empty() && row.is_empty());

    fields.encode(&nested(128), &mut row).unwrap();
    assert_eq!(fields.decode(&row).unwrap(), nested(128));
}
