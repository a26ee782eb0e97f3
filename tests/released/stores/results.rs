//! Each round publishes every kind of result under executions of each layout, which round 0 registered.

use std::path::Path;
use std::time::{Duration, SystemTime};

use overspill::publish::{Coordinates, Layout, LegacyReference, Project, ResultStore};
use overspill::{Budget, Database, Records, Scan};

use super::{budget, changes, contents_after, contents_of, document, key};

/// By execution. The fourth is a child of the third.
const STEPS: [&str; 4] = ["records", "keyspace", "collection", "file"];

fn open(folder: &Path, day: u32) -> ResultStore {
    let clock = move || SystemTime::UNIX_EPOCH + Duration::from_hours(24) * day;
    ResultStore::builder(folder.join("results").to_str().unwrap()).clock(clock).open(&budget()).unwrap()
}

fn names(round: u32) -> [Coordinates; 4] {
    let project = Project::new("acme", "shop").unwrap();
    std::array::from_fn(|id| project.execution(id as i64).result(STEPS[id]).unwrap().with_frame(round.into()))
}

fn legacy(round: u32) -> LegacyReference {
    format!("noetl://execution/0/result/records/{round}").parse().unwrap()
}

pub fn write(folder: &Path, round: u32) {
    let (store, [records, keyspace, collection, file]) = (open(folder, round), names(round));
    store.register_as(records.execution(), Layout::Flat).unwrap();
    store.register_as(keyspace.execution(), Layout::Dated).unwrap();
    let parent = store.register_as(collection.execution(), Layout::Cell).unwrap();
    store.register_child(&parent, file.execution().id()).unwrap();

    let mut staged = Records::new(&budget()).unwrap();
    staged.batch(changes(round).map(|(number, value)| (key(number), value))).unwrap();
    store.publish_records(&records, &staged.snapshot().unwrap()).unwrap();
    store.register_legacy(&legacy(round), &records).unwrap();

    let scratch = tempfile::tempdir().unwrap();
    let mut source = Database::open(scratch.path().join("source"), &Budget::default()).unwrap().begin().unwrap();
    let (values, documents) =
        (source.create_keyspace("values").unwrap(), source.create_collection("documents").unwrap());
    documents.add_index(&mut source, "key", overspill::Uniqueness::Unique, &["key".parse().unwrap()]).unwrap();
    for (key, value) in contents_after(round) {
        source.put(values, &key, &value).unwrap();
        documents.insert(&mut source, &key, &document(&key, &value)).unwrap();
    }
    store.publish_keyspace(&keyspace, &source, values).unwrap();
    store.publish_collection(&collection, &source, documents).unwrap();
    store.publish_file(&file, "txt", format!("round {round}").as_bytes()).unwrap();
}

fn check_round(store: &ResultStore, round: u32) {
    let ([records, keyspace, collection, file], expected) = (names(round), contents_after(round));
    let by_legacy = store.read(&legacy(round)).unwrap();
    assert_eq!(by_legacy.location().name(), &records);
    let pages: Vec<_> = by_legacy.scan(Scan::all()).map(Result::unwrap).collect();
    let found =
        pages.iter().flat_map(|page| page.iter()).map(|it| (super::text(it.key()), it.value().map(super::text)));
    assert!(found.eq(changes(round).map(|(number, value)| (key(number), value))));

    let keyspace = store.read(&keyspace).unwrap();
    assert!(keyspace.location().key().starts_with("acme/shop/results/1970/01/01/1/"));
    assert!(contents_of(keyspace.scan(Scan::all())) == expected);

    let scratch = tempfile::tempdir().unwrap();
    let mut copy = Database::open(scratch.path().join("copy"), &Budget::default()).unwrap().begin().unwrap();
    let published = store.read(&collection).unwrap().collection().unwrap();
    let (last, value) = expected.last_key_value().unwrap();
    assert_eq!(published.get(last).unwrap().unwrap().into_document(), document(last, value));
    let restored = published.restore(&mut copy, "copy").unwrap();
    let pages = restored.find(&copy, restored.index(&copy, "key").unwrap(), &[], Scan::all());
    let found = pages.flat_map(|page| page.unwrap().into_documents()).map(|stored| stored.into_document());
    assert!(found.eq(expected.iter().map(|(key, value)| document(key, value))));

    let bytes = std::fs::read_to_string(store.locate(&file).unwrap().url()).unwrap();
    assert_eq!(bytes, format!("round {round}"));
}

pub fn check(folder: &Path, last_round: u32) {
    let store = open(folder, last_round + 1);
    (0..=last_round).for_each(|round| check_round(&store, round));
    let listed = names(0).map(|name| store.list(name.execution()).unwrap().results().len() as u32);
    assert_eq!(listed, [1, 1, 2, 1].map(|each| each * (last_round + 1)));
}
