//! A database with a keyspace, a table and a collection, against plain maps.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::rc::Rc;

use super::Choices;
use super::records_model::{assert_unused, choose_scan_of, keep};
use super::seeks::check_seeks;
use super::table_model::{Setting, TableModel};
use crate::{
    Collection, Database, Document, DocumentId, DocumentPage, Durability, ErrorKind, FileReads, Keyspace, OpenMode,
    Pages, Readable, Scan, SecretKey, Transaction, TransactionOptions, TransactionSnapshot, Uniqueness, Usage, Value,
};

#[derive(Clone)]
struct Model {
    keyspace: Keyspace,
    values: BTreeMap<Vec<u8>, Rc<Vec<u8>>>,
    table: TableModel,
    collection: Collection,
    /// A deleted document keeps its number.
    documents: BTreeMap<String, (DocumentId, Option<Rc<Document>>)>,
}

fn create_collection(transaction: &mut Transaction) -> Collection {
    let collection = transaction.create_collection("documents").unwrap();
    collection.add_index(transaction, "code", Uniqueness::Unique, &["code".parse().unwrap()]).unwrap();
    collection
        .add_index(transaction, "pair", Uniqueness::Plain, &["a".parse().unwrap(), "inner.b".parse().unwrap()])
        .unwrap();
    collection
}

/// Runs random operations, commits, aborts, compactions and reopenings beside old readers, and panics where the model disagrees.
pub fn check_database(choices: &mut Choices<'_>) -> Usage {
    let (budget, dir) = (choices.budget(), tempfile::tempdir().unwrap());
    let builder = Database::builder()
        .cache(choices.pick(&[0, 64 << 10]))
        .reads(choices.pick(&[FileReads::Plain, FileReads::Mapped]));
    let builder = if choices.one_in(3) { builder.key(SecretKey::new([1; 32])) } else { builder };
    let open_as = |mode| builder.clone().mode(mode).open(dir.path().join("model.db"), &budget).unwrap();
    let open = || open_as(OpenMode::Create);
    let mut database = open();
    let mut transaction = database.begin().unwrap();
    let mut model = Model {
        keyspace: transaction.create_keyspace("values").unwrap(),
        values: BTreeMap::new(),
        table: TableModel::new(transaction.create_table("rows").unwrap(), Setting::Durable),
        collection: create_collection(&mut transaction),
        documents: BTreeMap::new(),
    };
    transaction.commit().unwrap();
    let (mut transaction, mut committed) = (database.begin().unwrap(), model.clone());
    // A second handle shares nothing with the first but the file and its locks, just as one in another process.
    let (mut savepoints, mut snapshots, mut follower) = (Vec::new(), Vec::new(), open_as(OpenMode::ReadOnly));
    while choices.go_on() {
        match choices.below(60) {
            0..=11 => model.write_values(&mut transaction, choices),
            12 if choices.one_in(4) => model.table.delete_range(&mut transaction, choices),
            12..=25 => model.table.write(&mut transaction, choices),
            26..=39 => model.write_document(&mut transaction, choices),
            40..=44 => model.sample(&transaction.snapshot().unwrap(), choices),
            45..=48 => savepoints.push((transaction.savepoint().unwrap(), model.clone())),
            49..=51 if !savepoints.is_empty() => {
                let (savepoint, earlier) = savepoints.pop().unwrap();
                transaction.rollback_to(savepoint).unwrap();
                model = earlier;
            }
            52..=53 => savepoints.pop().into_iter().for_each(|(savepoint, _)| transaction.release(savepoint).unwrap()),
            54 => keep(&mut snapshots, (transaction.snapshot().unwrap(), model.clone()), choices),
            55 => snapshots.iter().for_each(|(snapshot, model)| model.sample(snapshot, choices)),
            56..=59 => {
                if choices.one_in(5) {
                    drop(transaction);
                } else {
                    transaction.commit().unwrap();
                    committed = model;
                }
                match choices.below(12) {
                    0..=1 => {
                        snapshots.clear();
                        drop((database, follower));
                        assert_unused(&budget);
                        (database, follower) = (open(), open_as(OpenMode::ReadOnly));
                        committed.rebind(&database.begin().unwrap());
                    }
                    2 => {
                        snapshots.clear();
                        database.compact().unwrap();
                    }
                    3..=6 => {
                        database.sync().unwrap();
                        let (reader, mut seen) = (follower.begin().unwrap(), committed.clone());
                        seen.rebind(&reader);
                        keep(&mut snapshots, (reader.snapshot().unwrap(), seen), choices);
                    }
                    _ => {}
                }
                let options =
                    TransactionOptions::new().durability(choices.pick(&[Durability::Deferred, Durability::Immediate]));
                (transaction, model, savepoints) =
                    (database.begin_with(options).unwrap(), committed.clone(), Vec::new());
            }
            _ => {}
        }
        transaction.check_invariants();
    }
    model.check_all(&transaction.snapshot().unwrap());
    transaction.commit().unwrap();
    database.check().unwrap();
    snapshots.iter().for_each(|(snapshot, model)| model.check_all(snapshot));
    drop((database, follower, snapshots));
    let transaction = open().begin().unwrap();
    model.rebind(&transaction);
    model.check_all(&transaction.snapshot().unwrap());
    drop(transaction);
    assert_unused(&budget);
    budget.usage()
}

type Listed = Vec<(DocumentId, String, Document)>;

fn list_documents(pages: Pages<DocumentPage>) -> Listed {
    let documents = pages.flat_map(|page| page.unwrap().into_documents());
    documents.map(|stored| (stored.id(), stored.external_id().to_owned(), stored.into_document())).collect()
}

fn list_page(page: crate::Page) -> Vec<(Vec<u8>, Vec<u8>)> {
    page.iter().map(|record| (record.key().to_vec(), record.value().unwrap().to_vec())).collect()
}

fn list_values(pages: Pages) -> Vec<(Vec<u8>, Vec<u8>)> {
    pages.flat_map(|page| list_page(page.unwrap())).collect()
}

/// The document's fields in the plain index, with null for a missing one.
fn pair_of(document: &Document) -> [Value; 2] {
    ["a", "inner.b"].map(|path| document.get_path(&path.parse().unwrap()).cloned().unwrap_or(Value::Null))
}

impl Model {
    fn rebind(&mut self, transaction: &Transaction) {
        assert_eq!(transaction.get(self.keyspace, "").unwrap_err().kind(), ErrorKind::InvalidHandle);
        self.keyspace = transaction.keyspace("values").unwrap();
        self.table.rebind(transaction.table("rows").unwrap(), transaction);
        self.collection = transaction.collection("documents").unwrap();
    }

    fn write_values(&mut self, transaction: &mut Transaction, choices: &mut Choices<'_>) {
        match choices.below(100) {
            0..=5 => {
                let edge = |choices: &mut Choices<'_>| match choices.one_in(4) {
                    true => choices.key(),
                    false => (choices.below(2000) as u32).to_be_bytes().to_vec(),
                };
                let bounds = choices.bounds(edge);
                self.values.retain(|key, _| !bounds.contains(key));
                transaction.delete_range(self.keyspace, Scan::bounds(bounds)).unwrap();
            }
            6..=15 => {
                assert_eq!(transaction.count(self.keyspace).unwrap(), self.values.len() as u64);
                assert!(transaction.estimate(self.keyspace, Scan::all().limit(7)).unwrap().rows() <= 7);
            }
            16..=54 => {
                let (key, value) = (choices.key(), choices.value());
                transaction.put(self.keyspace, &key, &value).unwrap();
                self.values.insert(key, value.into());
            }
            55..=74 => {
                let key = choices.key();
                transaction.delete(self.keyspace, &key).unwrap();
                self.values.remove(&key);
            }
            75..=98 => {
                // Long stretches, whose deletions make gaps.
                let (start, value) =
                    (choices.below(1000) as u32, choices.one_in(2).then(|| Rc::new(vec![1; choices.pick(&[9, 40])])));
                for key in (start..).step_by(choices.pick(&[1, 3])).take(choices.pick(&[20, 300])).map(u32::to_be_bytes)
                {
                    transaction.batch(self.keyspace, [(key, value.as_deref())]).unwrap();
                    self.values.remove(&key[..]);
                    self.values.extend(value.clone().map(|value| (key.to_vec(), value)));
                }
            }
            _ => {
                transaction.clear(self.keyspace).unwrap();
                self.values.clear();
            }
        }
    }

    fn write_document(&mut self, transaction: &mut Transaction, choices: &mut Choices<'_>) {
        let name = format!("id{}", choices.below(60));
        let (known_id, old) = self.documents.get(&name).map_or((None, None), |(id, old)| (Some(*id), old.clone()));
        match choices.below(100) {
            0..=19 => {
                assert_eq!(self.collection.delete(transaction, &name).unwrap(), old.is_some());
                return self.documents.extend(known_id.map(|id| (name, (id, None))));
            }
            98 => {
                self.collection.clear(transaction).unwrap();
                return self.documents.values_mut().for_each(|(_, document)| *document = None);
            }
            99 => {
                transaction.drop_collection(self.collection).unwrap();
                assert_eq!(self.collection.count(transaction).unwrap_err().kind(), ErrorKind::InvalidHandle);
                self.collection = create_collection(transaction);
                return self.documents.clear();
            }
            _ => {}
        }
        let code = (!choices.one_in(4)).then(|| Value::from(choices.below(100) as u64));
        let mut document =
            Document::new().with(format!("f{}", choices.below(200)), choices.value()).with("code", code.clone());
        if !choices.one_in(4) {
            document = document
                .with("a", choices.below(3) as u64)
                .with("inner", Document::new().with("b", choices.pick(&["x", "xy"])));
        }
        let holds_code = |other: &Document| code.is_some() && other.get("code") == code.as_ref();
        let holder = self
            .documents
            .iter()
            .find(|(other, (_, document))| **other != name && document.as_deref().is_some_and(holds_code));
        let next = self.collection.segment().next_document_id(transaction).unwrap();
        let is_insert = choices.one_in(3);
        let write = if is_insert { Collection::insert } else { Collection::put };
        match (write(self.collection, transaction, &name, &document), holder) {
            (result, _) if is_insert && old.is_some() => {
                assert_eq!(result.unwrap_err().kind(), ErrorKind::AlreadyExists)
            }
            (result, Some((_, (id, _)))) => {
                assert_eq!(result.unwrap_err().unique_violation().unwrap().holder(), (*id).into())
            }
            (result, None) => {
                let id = result.unwrap();
                assert_eq!(id, known_id.unwrap_or(DocumentId::new(next as u32)));
                assert!(
                    self.documents.iter().all(|(other, (used, _))| *other == name || *used != id),
                    "a number was reused"
                );
                self.documents.insert(name, (id, Some(document.into())));
            }
        }
    }

    fn listed_documents(&self) -> Listed {
        let live = self
            .documents
            .iter()
            .filter_map(|(name, (id, document))| Some((*id, name.clone(), Document::clone(document.as_ref()?))));
        let mut listed: Listed = live.collect();
        listed.sort_by_key(|(id, ..)| *id);
        listed
    }

    fn check_find(&self, store: &impl Readable, values: &[Value]) {
        let index = self.collection.index(store, "pair").unwrap();
        let mut expected = self.listed_documents();
        expected.retain(|(.., document)| pair_of(document).starts_with(values));
        expected.sort_by_key(|(.., document)| pair_of(document).map(|value| (value.is_null(), format!("{value:?}"))));
        assert_eq!(list_documents(self.collection.find(store, index, values, Scan::all())), expected);
        assert_eq!(self.collection.count_matches(store, index, values).unwrap(), expected.len() as u64);
    }

    fn sample(&self, store: &TransactionSnapshot, choices: &mut Choices<'_>) {
        let key = choices.key();
        assert_eq!(store.get(self.keyspace, &key).unwrap().as_ref(), self.values.get(&key).map(Rc::as_ref));
        let (scan, expected) = choose_scan_of(
            choices,
            |choices| choices.key(),
            self.values.iter().collect(),
            |(key, _)| key.to_vec(),
            true,
        );
        assert!(
            list_values(store.scan(self.keyspace, scan))
                .iter()
                .map(|(key, value)| (key, value))
                .eq(expected.into_iter().map(|(key, value)| (key, &**value)))
        );
        assert_eq!(
            store.get_with(self.keyspace, &key, <[u8]>::len).unwrap(),
            self.values.get(&key).map(|value| value.len())
        );
        let keys: Vec<_> = (0..choices.pick(&[0, 3, 40])).map(|_| choices.key()).collect();
        let found = store.get_many(self.keyspace, &keys).unwrap();
        assert!(found.iter().map(Option::as_ref).eq(keys.iter().map(|key| self.values.get(key).map(Rc::as_ref))));
        let listed = self.values.iter().map(|(key, value)| (key.clone(), value.to_vec())).collect();
        let sorted = (listed, |(key, _): &(Vec<u8>, Vec<u8>)| key.clone());
        check_seeks(choices, |choices| choices.key(), sorted, (|scan| store.scan(self.keyspace, scan), list_page));
        self.table.sample(store, choices);
        let values = [choices.pick(&[Value::Null, 0.into(), 1.into()]), choices.pick(&[Value::Null, "x".into()])];
        self.check_find(store, &values[..choices.below(3)]);
    }

    fn check_all(&self, store: &TransactionSnapshot) {
        assert!(
            store
                .scan(self.keyspace, Scan::all())
                .pairs()
                .map(Result::unwrap)
                .eq(self.values.iter().map(|(key, value)| (key.clone(), value.to_vec())))
        );
        assert_eq!(store.count(self.keyspace).unwrap(), self.values.len() as u64);
        self.table.check_all(store);
        assert_eq!(list_documents(self.collection.scan(store, Scan::all())), self.listed_documents());
        assert_eq!(self.collection.count(store).unwrap(), self.listed_documents().len() as u64);
        self.check_find(store, &[]);
        let segment = self.collection.segment();
        assert_eq!(segment.document_id_count(store).unwrap(), self.documents.len() as u64);
        for (name, (id, document)) in &self.documents {
            assert_eq!(segment.document_id(store, name).unwrap(), Some(*id));
            assert_eq!(segment.external_id(store, *id).unwrap().as_ref(), Some(name));
            assert_eq!(
                self.collection.get(store, name).unwrap().map(|stored| stored.into_document()).as_ref(),
                document.as_deref()
            );
        }
    }
}
