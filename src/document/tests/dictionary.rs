use super::document;
use crate::{Document, ErrorKind, FieldId, FieldPath, Fields};

#[test]
fn ids_rise_and_paths_stay_distinct() {
    let mut fields = Fields::new();
    assert_eq!(fields.get_or_create("a.b").unwrap(), FieldId::new(0));
    assert_eq!(fields.get_or_create("a.b").unwrap(), FieldId::new(0));
    assert_eq!((fields.get("a"), fields.len()), (None, 1));

    let document = document(r#"{"a.b":1,"a":[{"b":1,"":2},{"":3}],"\\":4}"#);
    assert_eq!(fields.new_paths(&document).unwrap(), [r"a\.b", "a", "a.", r"\\"]);
    let (before, mut row) = (fields.memory_bytes(), Vec::new());
    fields.encode(&document, &mut row).unwrap();
    assert!(fields.memory_bytes() > before);
    assert_eq!((fields.path(FieldId::new(1)), fields.path(FieldId::new(5))), (Some(r"a\.b"), None));

    let mut rebuilt = Fields::new();
    for path in fields.paths() {
        assert_eq!(rebuilt.get_or_create(path).ok(), fields.get(path));
    }
    assert_eq!(rebuilt.decode(&row).unwrap(), document);
}

#[test]
fn ids_run_out_cleanly() {
    let wide = |count: u32| (0..count).map(|n| (n.to_string(), n)).collect::<Document>();
    let (mut fields, mut row) = (Fields::new(), Vec::new());
    assert_eq!(fields.encode(&wide(65_537), &mut row).unwrap_err().kind(), ErrorKind::FieldIdsExhausted);
    assert!(fields.is_empty());
    fields.encode(&wide(65_536), &mut row).unwrap();
    assert_eq!(fields.get_or_create("more").unwrap_err().kind(), ErrorKind::FieldIdsExhausted);
    assert_eq!(fields.get_or_create("65535").unwrap().get(), u16::MAX);
}

#[test]
fn bad_paths_are_refused() {
    let kind = |path: &str| FieldPath::parse(path).err().map(|error| error.kind());
    assert_eq!([kind(r"a\b"), kind(r"a\")], [Some(ErrorKind::InvalidInput); 2]);
    assert_eq!([kind(&"a".repeat(16_385)), kind(&".".repeat(128))], [Some(ErrorKind::TooLarge); 2]);
    assert_eq!([kind(&"a".repeat(16_384)), kind(&".".repeat(127))], [None; 2]);

    let dots = Document::new().with(".".repeat(9000), 1);
    assert_eq!(Fields::new().new_paths(&dots).unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_repeated_name_keeps_its_place_and_its_last_value() {
    for width in [3, 32, 100] {
        let repeated: Document = (0..2 * width).map(|n| ((n % width).to_string(), n)).collect();
        assert_eq!(repeated, (0..width).fold(Document::new(), |all, n| all.with(n.to_string(), n + width)));
    }
}
