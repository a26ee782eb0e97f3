//! Running out of each kind of ID is an error of its own, and leaves the transaction usable.

use std::sync::Arc;

use crate::records::HasView;
use crate::registry::Registry;
use crate::{Budget, Database, Document, DocumentId, ErrorKind};

fn open() -> (Database, tempfile::TempDir) {
    let dir = tempfile::tempdir().unwrap();
    (Database::open(dir.path().join("ids.db"), &Budget::default()).unwrap(), dir)
}

#[test]
fn the_last_document_id_is_usable_and_stays_used_after_reopening() {
    let (database, dir) = open();
    let mut transaction = database.begin().unwrap();
    let collection = transaction.create_collection("c").unwrap();
    collection.segment().open(transaction.view()).unwrap().1.skip_to_document(u32::MAX.into());
    assert_eq!(collection.insert(&mut transaction, "last", &Document::new()).unwrap(), DocumentId::new(u32::MAX));
    transaction.commit().unwrap();
    drop(database);

    let mut transaction = Database::open(dir.path().join("ids.db"), &Budget::default()).unwrap().begin().unwrap();
    let collection = transaction.collection("c").unwrap();
    assert_eq!(collection.segment().next_document_id(&transaction).unwrap(), 1 << 32);
    let refused = collection.insert(&mut transaction, "more", &Document::new()).unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::DocumentIdsExhausted);
    assert_eq!(collection.put(&mut transaction, "last", &Document::new()).unwrap(), DocumentId::new(u32::MAX));
}

#[test]
fn collection_ids_run_out_after_the_last() {
    let (mut database, _dir) = open();
    let registry = Registry::new(u16::MAX.into(), database.budget());
    Arc::get_mut(&mut database.shared).unwrap().registry = registry;
    let mut transaction = database.begin().unwrap();
    let last = transaction.create_collection("last").unwrap();
    assert_eq!(last.segment().collection_id(&transaction).unwrap().get(), u16::MAX);
    assert_eq!(transaction.create_collection("more").unwrap_err().kind(), ErrorKind::CollectionIdsExhausted);
    assert_eq!(transaction.collection_names().unwrap(), ["last"]);
}

#[test]
fn only_committed_collections_use_their_ids_up() {
    let (database, _dir) = open();
    let id_of = |transaction: &mut crate::Transaction, name| {
        transaction.create_collection(name).unwrap().segment().collection_id(transaction).unwrap().get()
    };
    let (mut aborted, mut kept) = (database.begin().unwrap(), database.begin().unwrap());
    let savepoint = kept.savepoint().unwrap();
    assert_eq!([id_of(&mut aborted, "a"), id_of(&mut kept, "undone")], [0, 1]);
    kept.rollback_to(savepoint).unwrap();
    assert_eq!(id_of(&mut kept, "kept"), 2);
    kept.commit().unwrap();
    drop(aborted);
    let mut later = database.begin().unwrap();
    assert_eq!(["x", "y", "z"].map(|name| id_of(&mut later, name)), [0, 1, 3]);
}

#[test]
fn field_ids_run_out_after_the_last() {
    let (database, _dir) = open();
    let mut transaction = database.begin().unwrap();
    let segment = transaction.create_collection("c").unwrap().segment();
    for number in 0..=u16::MAX {
        assert_eq!(segment.get_or_create_field_id(&mut transaction, &number.to_string()).unwrap().get(), number);
    }
    let refused = segment.get_or_create_field_id(&mut transaction, "more").unwrap_err();
    assert_eq!(refused.kind(), ErrorKind::FieldIdsExhausted);
    transaction.commit().unwrap();
}
