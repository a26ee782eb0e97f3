//! Every kind of record in a database, changed and then read and overwritten through the modules above.
//!
//! The changed records are staged in a transaction, where they hide the committed ones and have no checksum.

use std::sync::LazyLock;

use crate::records::{Change, CommittedLayers, Deletions, HasRecords, HasView, Space, Tail, View};
use crate::registry::{Fate, Registry, RegistryUse, directory};
use crate::table::Kind;
use crate::testing::Choices;
use crate::testing::splice;
use crate::{
    Budget, CollectionId, Database, Document, DocumentId, IndexKey, Pages, Result, Row, RowId, Scan, SegmentReference,
    Transaction, Uniqueness, Value,
};

struct Sample {
    database: Database,
    records: Vec<(Space, Vec<u8>, Vec<u8>)>,
}

static SAMPLE: LazyLock<Sample> = LazyLock::new(|| Sample::new().unwrap());

fn sample_document(number: u64) -> Document {
    Document::new().with("code", number).with("inner", Document::new().with("tag", "x\0"))
}

impl Sample {
    fn new() -> Result<Self> {
        let folder = tempfile::tempdir().unwrap();
        let database = Database::open(folder.path().join("sample.db"), &Budget::default())?;
        let mut transaction = database.begin()?;
        let (table, collection) = (transaction.create_table("t")?, transaction.create_collection("c")?);
        for (name, uniqueness, path) in [("code", Uniqueness::Unique, "code"), ("tag", Uniqueness::Plain, "inner.tag")]
        {
            table.add_index(&mut transaction, name, uniqueness)?;
            collection.add_index(&mut transaction, name, uniqueness, &[path.parse()?])?;
        }
        collection.segment().set_reference(&mut transaction, &SegmentReference::new(1, "key"))?;
        for number in 0..2 {
            put_row(&mut transaction, number)?;
            collection.put(&mut transaction, &number.to_string(), &sample_document(number))?;
        }
        transaction.commit()?;

        let transaction = database.begin()?;
        let (view, mut records) = (transaction.view(), Vec::new());
        let mut spaces = vec![Space::DEFINITIONS, Space::NAMES, Space::DIRECTORY];
        for (kind, name) in [(Kind::Table, "t"), (Kind::Collection, "c")] {
            spaces.extend(directory::get(view, kind, name)?.definition(view)?.spaces());
        }
        for space in spaces {
            for page in view.scan(space, Scan::all(), Deletions::Hidden) {
                records
                    .extend(page?.iter().map(|found| (space, found.key().to_vec(), found.value().unwrap().to_vec())));
            }
        }
        Ok(Self { database, records })
    }
}

fn put_row(transaction: &mut Transaction, number: u64) -> Result<()> {
    let table = transaction.table("t")?;
    let (code, tag) = (table.index(transaction, "code")?, table.index(transaction, "tag")?);
    let keys = [IndexKey::owned(code, [number as u8]), IndexKey::new(tag, &b"x\0"[..]).with_complete(false)];
    table.put(transaction, RowId::new(number), Row::new("data").with_keys(&keys).with_xmin(Some(9)))
}

/// Takes `input` as changes to the records of a small database.
pub fn stored_records(input: &[u8]) {
    let choices = &mut Choices::Bytes(input);
    let mut transaction = SAMPLE.database.begin().unwrap();
    let records = transaction.records().unwrap();
    while choices.go_on() {
        let (space, mut key, mut value) = choices.pick(&SAMPLE.records);
        splice(if choices.one_in(4) { &mut key } else { &mut value }, choices);
        records.write_one(space, &key, Change::to((!choices.one_in(16)).then_some(&value))).unwrap();
    }
    // A changed name or owner is no damage that a reader could see, so any error will do.
    drop((transaction.table_names(), transaction.collection_names()));
    drop(transaction.collection_by_id(CollectionId::new(0)));
    drop(use_table(&mut transaction));
    drop(use_collection(&mut transaction));
}

/// Formatting a page visits everything in it.
fn visit<P: std::fmt::Debug>(pages: Pages<P>) {
    pages.flatten().for_each(|page| assert!(!format!("{page:?}").is_empty()));
}

fn use_table(transaction: &mut Transaction) -> Result<()> {
    let table = transaction.table("t")?;
    visit(table.scan(transaction, Scan::all()));
    visit(table.scan_presence(transaction, Scan::all().reverse().limit(1)));
    drop((table.count(transaction), table.get(transaction, RowId::new(0)).map(|row| format!("{row:?}"))));
    for index in table.indexes(transaction)?.iter().map(|info| info.index()) {
        visit(index.scan(transaction, Scan::all()));
        for key in [&b"\0"[..], b"x\0"] {
            drop(index.count(transaction, key));
            visit(index.entries(transaction, key, Scan::all().limit(1)));
        }
    }
    drop((put_row(transaction, 0), table.delete(transaction, RowId::new(1))));
    drop(table.build_index(transaction, "new", Uniqueness::Unique, |index, _, row| {
        Result::<_>::Ok(Some(IndexKey::new(index, row.data())))
    }));
    table.clear(transaction)?;
    transaction.drop_table(table)
}

/// What `view` shows of `space`, as if it were committed.
fn as_committed(view: &View, space: Space) -> Result<CommittedLayers> {
    let mut tail = Tail::new(view.budget());
    for page in view.scan(space, Scan::all(), Deletions::Hidden) {
        page?.iter().try_for_each(|found| tail.write(space, found.key(), Change::to(found.value())))?;
    }
    Ok(tail.over(&CommittedLayers::new(Vec::new(), Default::default())))
}

fn use_collection(transaction: &mut Transaction) -> Result<()> {
    // The database reads a segment's counters and fields only once, so this takes a registry that has not yet.
    let view = transaction.view();
    let definition = directory::get(view, Kind::Collection, "c")?.definition(view)?;
    let (registry, space) = (RegistryUse::new(Registry::new(0, view.budget())), definition.properties());
    let properties = as_committed(view, space)?;
    drop(
        registry.segment(space, &view.cancel, |state, _| {
            state.catch_up(&properties, 1, &view.cancel).map(|()| Fate::Alive)
        }),
    );

    let collection = transaction.collection("c")?;
    let segment = collection.segment();
    drop((segment.reference(transaction), segment.document_id_count(transaction)));
    drop((segment.external_id(transaction, DocumentId::new(0)), collection.get(transaction, "0")));
    visit(collection.scan(transaction, Scan::all()));
    for index in collection.indexes(transaction)?.iter().map(|info| info.index()) {
        for values in [&[][..], &[Value::from(0)], &[Value::from("x\0")]] {
            visit(collection.find(transaction, index, values, Scan::all()));
            drop(collection.count_matches(transaction, index, values));
        }
    }
    drop((collection.put(transaction, "0", &sample_document(5)), collection.delete(transaction, "1")));
    transaction.drop_collection(collection)
}
