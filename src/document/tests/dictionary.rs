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

#[test]
fn the_ids_of_a_row_are_visited_and_vacated_ones_are_given_out_again() {
    let (mut random, mut fields) = (fastrand::Rng::with_seed(0), Fields::new());
    for _ in 0..2000 {
        let (document, mut row, mut used) = (super::random_document(&mut random, 2), Vec::new(), Vec::new());
        let lowest_free = fields.first_free_id();
        let first_new = fields.new_paths(&document).unwrap().into_iter().next();
        fields.encode(&document, &mut row).unwrap();
        assert!(first_new.is_none_or(|path| usize::from(fields.get(&path).unwrap().get()) == lowest_free));
        Fields::visit_ids(&row, |id| used.push(id)).unwrap();
        assert!(Fields::visit_ids(&row[..row.len() - 1], |_| {}).is_err());

        let ids: Vec<_> = fields.ids_and_paths().map(|(id, _)| id).collect();
        ids.into_iter().filter(|id| !used.contains(id) && random.bool()).for_each(|id| fields.vacate(id));
        let mut again = Vec::new();
        assert!(fields.try_encode(&fields.decode(&row).unwrap(), &mut again).unwrap() && again == row);
        if let Some(id) = random.choice(used) {
            let path = fields.path(id).unwrap().to_owned();
            fields.vacate(id);
            assert!(fields.get(&path).is_none() && fields.decode(&row).is_err());
        }
    }
    assert!(fields.memory_bytes() < 100 << 10);
}
