//! Publishing collections and keyspaces, and restoring them into another database.

use overspill::ErrorKind::{AlreadyExists, Corrupt, InvalidInput, NotFound, UniqueViolation};
use overspill::publish::{CollectionReader, ResultKind};
use overspill::{
    Collection, Database, Document, DocumentId, DocumentPage, Result, Scan, StoredDocument, Transaction, Uniqueness,
    Value,
};
use tempfile::TempDir;

use crate::damage::KEY;
use crate::place::{Place, assert_fails, budget, name};
use crate::records::{pages, snapshot};

/// What the first release wrote for 30 [`orders`]. It must never be regenerated.
const VERSION_1: &[u8] = include_bytes!("collection-v1.overspill");

on_both_stores! {
    a_collection_reads_as_its_source_and_is_restored_with_its_indexes,
    a_keyspace_is_restored,
}

fn begin() -> (TempDir, Database, Transaction) {
    let folder = tempfile::tempdir().unwrap();
    let database = Database::open(folder.path().join("test.db"), &budget()).unwrap();
    let transaction = database.begin().unwrap();
    (folder, database, transaction)
}

fn order(number: u32) -> Document {
    let address = Document::new().with("city", ["Oslo", "Lima", "Pune"][number as usize % 3]).with("a.b", Value::Null);
    Document::new().with("serial", number).with("total", f64::from(number) / 4.0).with("address", address)
}

/// The IDs do not sort as the documents do, and one document is deleted.
fn orders(transaction: &mut Transaction, count: u32) -> Collection {
    let orders = transaction.create_collection("orders").unwrap();
    for (name, uniqueness, paths) in [
        ("city", Uniqueness::Plain, &["address.city", "total"][..]),
        ("serial", Uniqueness::Unique, &["serial"]),
        ("total", Uniqueness::UniqueNullsNotDistinct, &["total"]),
    ] {
        let paths: Vec<_> = paths.iter().map(|path| path.parse().unwrap()).collect();
        orders.add_index(transaction, name, uniqueness, &paths).unwrap();
    }
    orders.set_metadata(transaction, "the caller's").unwrap();
    for number in 0..count {
        orders.insert(transaction, &format!("é{}", count - number), &order(number)).unwrap();
    }
    orders.delete(transaction, "é7").unwrap();
    orders
}

fn documents(pages: impl Iterator<Item = Result<DocumentPage>>) -> Vec<StoredDocument> {
    pages.flat_map(|page| page.unwrap().into_documents()).collect()
}

fn assert_restores(published: &CollectionReader, transaction: &Transaction, source: Collection) {
    let (_folder, database, mut restoring) = begin();
    let copy = published.restore(&mut restoring, "copy").unwrap();
    assert_fails(published.restore(&mut restoring, "copy"), AlreadyExists, "copy");
    restoring.commit().unwrap();

    let mut restored = database.begin().unwrap();
    let describe = |collection: Collection, transaction: &Transaction| {
        let indexes = collection.indexes(transaction).unwrap().into_iter();
        let city = collection.index(transaction, "city").unwrap();
        let all = documents(collection.scan(transaction, Scan::all()));
        let in_lima = documents(collection.find(transaction, city, &["Lima".into()], Scan::all()));
        (
            indexes
                .map(|index| (index.name().to_owned(), index.uniqueness(), index.fields().to_vec()))
                .collect::<Vec<_>>(),
            all.into_iter()
                .chain(in_lima)
                .map(|one| (one.external_id().to_owned(), one.into_document()))
                .collect::<Vec<_>>(),
            collection.metadata(transaction).unwrap(),
        )
    };
    assert!(describe(copy, &restored) == describe(source, transaction));
    if published.count() > 0 {
        assert_fails(copy.insert(&mut restored, "new", &order(1)), UniqueViolation, "");
    }
}

fn a_collection_reads_as_its_source_and_is_restored_with_its_indexes(place: &Place) {
    for count in [0, 3000] {
        let (_folder, _database, mut transaction) = begin();
        let (source, name) = (orders(&mut transaction, count), name(count.into(), "a"));
        place.open().publish_collection(&name, &transaction, source).unwrap();
        let result = place.open().read(&name).unwrap();
        assert_fails(result.get("é1"), InvalidInput, "holds documents");
        let published = result.collection().unwrap();
        assert_eq!(published.count(), source.count(&transaction).unwrap());
        let middle = || Scan::all().after(DocumentId::new(1000)).limit(600);
        for scan in [Scan::all(), Scan::all().reverse(), middle(), middle().reverse()] {
            let expected = documents(source.scan(&transaction, scan.clone()));
            assert!(published.scan(scan).documents().map(Result::unwrap).eq(expected));
        }
        for id in ["é1", "é7", "é1500", "é3000", "é", ""] {
            assert_eq!(published.get(id).unwrap(), source.get(&transaction, id).unwrap());
        }
        assert_restores(&published, &transaction, source);
    }
}

#[test]
fn a_collection_of_version_1_is_read() {
    let (place, (_folder, _database, mut transaction)) = (Place::folder(), begin());
    let source = orders(&mut transaction, 30);
    place.write(KEY, VERSION_1);
    let published = place.open().read(&name(1, "a")).unwrap().collection().unwrap();
    assert_eq!(published.get("é30").unwrap().unwrap().document(), &order(0));
    assert_restores(&published, &transaction, source);

    // A field that no document has is no part of the contents, but an index is.
    source.segment().get_or_create_field_id(&mut transaction, "unused").unwrap();
    place.open().publish_collection(&name(1, "a"), &transaction, source).unwrap();
    source.add_index(&mut transaction, "more", Uniqueness::Plain, &["serial".parse().unwrap()]).unwrap();
    assert_fails(place.open().publish_collection(&name(1, "a"), &transaction, source), AlreadyExists, "other contents");
}

#[test]
fn a_restore_that_meets_damage_changes_nothing() {
    let (place, (_folder, _database, mut transaction)) = (Place::folder(), begin());
    let source = orders(&mut transaction, 3000);
    place.open().publish_collection(&name(1, "a"), &transaction, source).unwrap();
    let mut bytes = place.read(KEY);
    let in_the_documents = bytes.len() / 4;
    bytes[in_the_documents] ^= 1;
    place.write(KEY, bytes);
    let published = place.open().read(&name(1, "a")).unwrap().collection().unwrap();
    assert_fails(published.restore(&mut transaction, "copy"), Corrupt, KEY);
    assert_fails(transaction.collection("copy"), NotFound, "copy");
}

fn a_keyspace_is_restored(place: &Place) {
    let (store, (_folder, _database, mut transaction)) = (place.open(), begin());
    let stock = transaction.create_keyspace("stock").unwrap();
    let changes = [("apples", Some("3")), ("pears", None), ("plums", Some(""))];
    transaction.batch(stock, changes).unwrap();
    store.publish_keyspace(&name(1, "keyspace"), &transaction.snapshot().unwrap(), stock).unwrap();
    store.publish_records(&name(1, "records"), &snapshot(changes)).unwrap();
    for (step, kind, records) in [("keyspace", ResultKind::Keyspace, 2), ("records", ResultKind::Records, 3)] {
        let result = store.read(&name(1, step)).unwrap();
        assert_eq!((result.kind(), pages(result.scan(Scan::all()))[0].len()), (kind, records));
        assert_fails(result.collection(), InvalidInput, "not documents");
        let copy = result.restore_keyspace(&mut transaction, step).unwrap();
        assert_eq!(pages(transaction.scan(copy, Scan::all())), pages(transaction.scan(stock, Scan::all())));
    }
}
