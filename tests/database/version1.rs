//! `version1.redb` uses every kind of record in format version 1, and every release must read it.
//! It is never written again: `write` shows what it holds.

use overspill::{
    CollectionId, CommitToken, Database, Document, DocumentId, IndexKey, Lookup, Result, Row, RowId, Scan,
    SegmentReference, Uniqueness, Value,
};

use crate::support::{Place, add_index, commit, pairs};

/// Two chunks, even when compressed.
fn large_value() -> Vec<u8> {
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), step).take(33_000).map(|state| (state >> 56) as u8).collect()
}

/// One value of each type, in ascending order.
fn values() -> Vec<Value> {
    let object = Document::new().with("a.b", 1).with("a", Document::new().with("b", 2));
    vec![
        false.into(),
        true.into(),
        i64::MIN.into(),
        (-1.5).into(),
        0.into(),
        u64::MAX.into(),
        f64::INFINITY.into(),
        "t\0ext é".into(),
        vec![0_u8, 255].into(),
        Value::Array(vec![1.into(), Value::Null, object.clone().into()]),
        object.into(),
        Value::Null,
    ]
}

fn document(number: usize) -> Document {
    Document::new().with("value", values()[number].clone()).with("group", Document::new().with("odd", number % 2 == 1))
}

const UNIQUENESS: [Uniqueness; 3] = [Uniqueness::Plain, Uniqueness::Unique, Uniqueness::UniqueNullsNotDistinct];

fn write(database: &Database) {
    commit(database, |transaction| {
        let dropped = transaction.create_collection("dropped")?;
        dropped.insert(transaction, "gone", &document(0))?;
        let keyspace = transaction.create_keyspace("values")?;
        transaction.put(keyspace, "cleared", "")
    });
    commit(database, |transaction| {
        transaction.drop_collection(transaction.collection("dropped")?)?;
        let keyspace = transaction.keyspace("values")?;
        transaction.clear(keyspace)?;
        transaction
            .batch(keyspace, [(&b""[..], Some(vec![])), (b"large", Some(large_value())), (b"\xff", Some(vec![1]))])?;

        let table = transaction.create_table("rows")?;
        table.set_metadata(transaction, "schema")?;
        let names = ["Plain", "Unique", "UniqueWithNulls"];
        let indexes = [0, 1, 2].map(|at| table.add_index(transaction, names[at], UNIQUENESS[at]).unwrap());
        let keys = indexes.map(|index| IndexKey::new(index, b"k\0"));
        table.put(
            transaction,
            RowId::new(1),
            Row::new("marked").with_keys(&keys).with_xmin(Some(7)).with_published(true),
        )?;
        let keys = indexes.map(|index| IndexKey::new(index, b"null").with_null(true).with_complete(false));
        table.put(transaction, RowId::new(u64::MAX), Row::new("").with_keys(&keys))?;

        let collection = transaction.create_collection("documents")?;
        collection.set_metadata(transaction, "notes")?;
        collection.segment().set_reference(transaction, &SegmentReference::new(3, "segment"))?;
        add_index(transaction, collection, "value", Uniqueness::Unique)?;
        collection.add_index(transaction, "pair", Uniqueness::Plain, &["group.odd".parse()?, "missing".parse()?])?;
        for number in 0..values().len() {
            collection.insert(transaction, &format!("d{number}"), &document(number))?;
        }
        collection.insert(transaction, "deleted", &Document::new())?;
        collection.delete(transaction, "deleted")
    });
}

fn read_keyspace_and_table(database: &Database) -> Result<()> {
    let transaction = &database.begin()?;
    assert_eq!(
        (transaction.keyspace_names()?, transaction.table_names()?),
        (vec!["values".into()], vec!["rows".into()])
    );
    let expected = [(vec![], vec![]), (b"large".to_vec(), large_value()), (vec![255], vec![1])];
    assert!(pairs(transaction, transaction.keyspace("values")?) == expected);

    let table = transaction.table("rows")?;
    assert_eq!((table.count(transaction)?, table.metadata(transaction)?), (2, b"schema".to_vec()));
    let indexes = table.indexes(transaction)?;
    assert!(indexes.iter().map(|index| index.uniqueness()).eq(UNIQUENESS));
    for (id, data, xmin, key, is_null) in [(1, "marked", Some(7), "k\0", false), (u64::MAX, "", None, "null", true)] {
        let Lookup::Found(stored) = table.get(transaction, RowId::new(id))? else { panic!("row {id} is missing") };
        let row = stored.row();
        assert_eq!((row.data(), row.xmin(), row.is_published()), (data.as_bytes(), xmin, xmin.is_some()));
        let key_in = |index| IndexKey::new(index, key.as_bytes()).with_null(is_null).with_complete(!is_null);
        assert!(row.keys().eq(indexes.iter().map(|index| key_in(index.index()))));
        for index in &indexes {
            assert_eq!(index.index().count(transaction, key)?, 1);
            let page = index.index().entries(transaction, key, Scan::all()).next().unwrap()?;
            assert!(page.iter().map(|entry| (entry.row_id().get(), entry.is_complete())).eq([(id, !is_null)]));
        }
    }
    Ok(())
}

fn read_collection(database: &Database) -> Result<()> {
    let transaction = &database.begin()?;
    assert_eq!(transaction.collection_names()?, ["documents"]);
    let collection = transaction.collection_by_id(CollectionId::new(1))?;
    assert_eq!((collection.count(transaction)?, collection.metadata(transaction)?), (12, b"notes".to_vec()));
    let (by_value, by_pair) = (collection.index(transaction, "value")?, collection.index(transaction, "pair")?);
    let in_order = collection.find(transaction, by_value, &[], Scan::all()).next().unwrap()?;
    assert!(in_order.iter().map(|stored| stored.document().clone()).eq((0..12).map(document)));
    for (number, value) in values().into_iter().enumerate() {
        assert_eq!(collection.get(transaction, &format!("d{number}"))?.unwrap().id().get(), number as u32);
        assert_eq!(collection.count_matches(transaction, by_value, &[value])?, 1);
    }
    assert_eq!(collection.count_matches(transaction, by_pair, &[true.into(), Value::Null])?, 6);

    let segment = collection.segment();
    assert_eq!(collection.get(transaction, "deleted")?, None);
    assert_eq!(segment.external_id(transaction, DocumentId::new(12))?.unwrap(), "deleted");
    assert_eq!((segment.document_id_count(transaction)?, segment.next_document_id(transaction)?), (13, 13));
    assert_eq!(segment.reference(transaction)?, SegmentReference::new(3, "segment"));
    assert_eq!(
        segment.field_paths(transaction)?,
        ["value", "group", "group.odd", r"value.a\.b", "value.a", "value.a.b"]
    );
    Ok(())
}

/// What `write` gives today, and a copy of what it gave then.
fn fresh_and_stored() -> [Place; 2] {
    let (fresh, stored) = (Place::new(), Place::new());
    write(&fresh.open());
    std::fs::write(stored.path(), include_bytes!("version1.redb")).unwrap();
    [fresh, stored]
}

#[test]
fn version1_is_read_whole_and_can_be_written_to() {
    for database in fresh_and_stored().each_ref().map(Place::open) {
        read_keyspace_and_table(&database).unwrap();
        read_collection(&database).unwrap();
        let report = database.check().unwrap();
        assert_eq!((report.commit_number(), report.records(), report.index_entries()), (2, 17, 30));
        let token = [&[1][..], &[0; 23], &[2]].concat();
        let of_another_opening = CommitToken::from_bytes(&token).unwrap();
        assert_eq!(of_another_opening.to_bytes(), token);
        assert!(CommitToken::from_bytes([&[2], &token[1..]].concat()).is_err());
        assert!(!database.was_committed(of_another_opening).unwrap());

        commit(&database, |transaction| {
            assert_eq!(transaction.create_collection("next")?.segment().collection_id(transaction)?.get(), 2);
            transaction.delete(transaction.keyspace("values")?, "large")?;
            transaction.table("rows")?.delete(transaction, RowId::new(1))?;
            transaction.collection("documents")?.delete(transaction, "d10")
        });
        assert_eq!(database.check().unwrap().records(), 14);
    }
}
