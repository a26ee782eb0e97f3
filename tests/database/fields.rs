//! Field dictionaries: which fields become permanent, and how they share the budget.

use overspill::{Collection, Database, Document, DocumentId, ErrorKind, FieldId, OpenMode, Transaction, Value};

use crate::support::{Place, commit, create_people, kind_of, person};

fn with_fields(prefix: &str, count: u32) -> Document {
    (0..count).map(|number| (format!("{prefix}{number}"), Value::from(number))).collect()
}

fn stored_paths(place: &Place, name: &str) -> Vec<String> {
    let reader = place.open_as(OpenMode::ReadOnly).unwrap();
    reader.check().unwrap();
    let transaction = reader.begin().unwrap();
    transaction.collection(name).unwrap().segment().field_paths(&transaction).unwrap()
}

fn document_of(transaction: &Transaction, name: &str, id: &str) -> Document {
    transaction.collection(name).unwrap().get(transaction, id).unwrap().unwrap().into_document()
}

fn open_with_collection(place: &Place) -> (Database, Collection) {
    let database = place.open();
    let collection = commit(&database, |transaction| transaction.create_collection("c"));
    (database, collection)
}

#[test]
fn an_abandoned_transaction_gives_back_every_field_id() {
    let place = Place::with_memory(64 << 20);
    let (database, collection) = open_with_collection(&place);
    let (before, mut abandoned) = (place.budget.usage().memory_bytes(), database.begin().unwrap());
    collection.insert(&mut abandoned, "wide", &with_fields("junk", 65_535)).unwrap();
    collection.segment().get_or_create_field_id(&mut abandoned, "last").unwrap();
    let refused = collection.insert(&mut database.begin().unwrap(), "a", &with_fields("real", 1));
    assert_eq!(kind_of(refused), ErrorKind::FieldIdsExhausted);
    drop(abandoned);

    assert!(place.budget.usage().memory_bytes() < before + (1 << 20));
    commit(&database, |transaction| collection.insert(transaction, "a", &with_fields("real", 2)));
    assert_eq!(stored_paths(&place, "c"), ["real0", "real1"]);
}

#[test]
fn a_commit_stores_only_the_fields_that_it_uses_or_registered() {
    let place = Place::new();
    let database = place.open();
    commit(&database, |transaction| {
        let people = create_people(transaction, 1)?;
        let savepoint = transaction.savepoint()?;
        people.insert(transaction, "undone", &with_fields("undone", 2))?;
        people.segment().get_or_create_field_id(transaction, "registered")?;
        transaction.rollback_to(savepoint)?;
        people.insert(transaction, "twin", &person(0, 0).with("refused", 1)).unwrap_err();
        people.put(transaction, "p1", &person(1, 1).with("replaced", 1))?;
        people.put(transaction, "p1", &person(1, 1).with("kept", Value::Array(vec![with_fields("inner", 1).into()])))
    });
    assert_eq!(stored_paths(&place, "people"), ["email", "team", "registered", "kept", "kept.inner0"]);
}

#[test]
fn an_id_below_a_stored_field_is_reused_and_a_reader_learns_of_it() {
    let place = Place::new();
    let (database, collection) = open_with_collection(&place);
    let (segment, reader) = (collection.segment(), place.open_as(OpenMode::ReadOnly).unwrap());
    let mut abandoned = database.begin().unwrap();
    collection.insert(&mut abandoned, "lost", &with_fields("typo", 2)).unwrap();
    commit(&database, |transaction| {
        assert_eq!(segment.field_id(transaction, "typo0")?, None);
        collection.insert(transaction, "first", &with_fields("name", 1))
    });
    assert_eq!(document_of(&reader.begin().unwrap(), "c", "first"), with_fields("name", 1));
    assert_eq!(stored_paths(&place, "c"), ["name0"]);
    drop((abandoned, database));

    let ids = commit(&place.open(), |transaction| {
        let collection = transaction.collection("c")?;
        collection.insert(transaction, "second", &with_fields("age", 3))?;
        ["age0", "age1", "name0", "age2"]
            .iter()
            .map(|path| collection.segment().field_id(transaction, path))
            .collect::<Result<Vec<_>, _>>()
    });
    assert_eq!(ids, [0, 1, 2, 3].map(|id| Some(FieldId::new(id))));
    assert_eq!(document_of(&reader.begin().unwrap(), "c", "second"), with_fields("age", 3));
}

#[test]
fn a_field_stays_while_any_transaction_that_used_it_is_open() {
    let place = Place::new();
    let (database, collection) = open_with_collection(&place);
    let [mut first, mut second, mut third] = [(); 3].map(|()| database.begin().unwrap());
    collection.insert(&mut first, "first", &with_fields("shared", 2)).unwrap();
    collection.insert(&mut second, "second", &with_fields("shared", 1)).unwrap();
    let registered = collection.segment().get_or_create_field_id(&mut third, "shared1").unwrap();
    let outliving = first.snapshot().unwrap();
    drop(first);
    assert_eq!(collection.get(&outliving, "first").unwrap().unwrap().document(), &with_fields("shared", 2));
    drop(outliving);

    commit(&database, |transaction| collection.insert(transaction, "other", &with_fields("other", 1)));
    second.commit().and_then(|_| third.commit()).unwrap();
    assert_eq!(
        (stored_paths(&place, "c"), registered.get()),
        (["shared0", "shared1", "other0"].map(String::from).into(), 1)
    );
    assert_eq!(document_of(&database.begin().unwrap(), "c", "second"), with_fields("shared", 1));
}

#[test]
fn the_name_of_a_placeholder_is_refused_as_a_field() {
    let place = Place::new();
    let (database, collection) = open_with_collection(&place);
    let document = Document::new().with("\0overspill: no field 0", 1);
    let error = collection.insert(&mut database.begin().unwrap(), "a", &document).unwrap_err();
    assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains("reserved"), "{error:?}");
}

/// Creates collections "c0" and so on, each with one document "id".
fn create_collections(place: &Place, count: u32, fields: u32) {
    let roomy = overspill::Budget::builder().memory(256 << 20).build().unwrap();
    commit(&Database::open(place.path(), &roomy).unwrap(), |transaction| {
        (0..count).try_for_each(|number| {
            let collection = transaction.create_collection(&format!("c{number}"))?;
            collection.insert(transaction, "id", &with_fields("field", fields)).map(drop)
        })
    });
}

#[test]
fn dictionaries_leave_the_budget_whether_they_are_many_or_wide() {
    for (count, fields) in [(600, 20), (3, 3000)] {
        let place = Place::with_memory(4 << 20);
        create_collections(&place, count, fields);
        let database = place.open();
        let mut transaction = database.begin().unwrap();
        for name in (0..count).map(|number| format!("c{number}")) {
            assert_eq!(document_of(&transaction, &name, "id"), with_fields("field", fields));
            transaction.collection(&name).unwrap().insert(&mut transaction, "more", &with_fields("field", 1)).unwrap();
        }
        transaction.commit().unwrap();
        assert_eq!(database.check().unwrap().records(), u64::from(2 * count));
        drop(database);
        place.assert_budget_was_kept_and_returned();
    }
}

#[test]
fn an_evicted_collection_hands_out_no_id_twice() {
    let place = Place::with_memory(4 << 20);
    create_collections(&place, 4, 3000);
    let database = place.open();
    let evict = || (1..4).for_each(|number| drop(document_of(&database.begin().unwrap(), &format!("c{number}"), "id")));
    let [mut early, mut open] = [(); 2].map(|()| database.begin().unwrap());
    let collection = open.collection("c0").unwrap();
    commit(&database, |transaction| collection.insert(transaction, "committed", &with_fields("committed", 1)));
    assert_eq!(collection.insert(&mut open, "open", &Document::new()).unwrap(), DocumentId::new(2));
    evict();
    assert_eq!(collection.insert(&mut early, "early", &with_fields("early", 1)).unwrap(), DocumentId::new(3));
    early.commit().unwrap();
    evict();
    open.commit().unwrap();
    assert_eq!(stored_paths(&place, "c0")[3000..], ["committed0", "early0"]);
}
