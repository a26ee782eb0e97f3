//! The same contents as a keyspace, a table and a collection.

use std::path::Path;

use overspill::{Budget, Database, Document, IndexKey, Result, Row, RowId, Scan, Transaction, Uniqueness};

use super::{Contents, budget, changes, contents_after, contents_of, document, key, text};

const COMMITTERS: u32 = 8;

fn create(transaction: &mut Transaction) -> Result<()> {
    transaction.create_keyspace("values")?;
    transaction.create_keyspace("committers")?;
    let (table, collection) = (transaction.create_table("rows")?, transaction.create_collection("documents")?);
    for (name, uniqueness) in [("key", Uniqueness::Unique), ("last", Uniqueness::Plain)] {
        table.add_index(transaction, name, uniqueness)?;
        collection.add_index(transaction, name, uniqueness, &[name.parse()?])?;
    }
    Ok(())
}

fn apply(transaction: &mut Transaction, round: u32) -> Result<()> {
    let (keyspace, table) = (transaction.keyspace("values")?, transaction.table("rows")?);
    let collection = transaction.collection("documents")?;
    let (by_key, by_last) = (table.index(transaction, "key")?, table.index(transaction, "last")?);
    for (number, value) in changes(round) {
        let (key, id) = (key(number), RowId::new(number.into()));
        let Some(value) = value else {
            transaction.delete(keyspace, &key)?;
            table.delete(transaction, id)?;
            collection.delete(transaction, &key)?;
            continue;
        };
        transaction.put(keyspace, &key, &value)?;
        let keys = [IndexKey::new(by_key, &key), IndexKey::new(by_last, &key[5..])];
        table.put(transaction, id, Row::new(&value).with_keys(&keys))?;
        collection.put(transaction, &key, &document(&key, &value))?;
    }
    Ok(())
}

pub fn write(folder: &Path, round: u32) {
    write_to(&Database::open(folder.join("database"), &Budget::default()).unwrap(), round);
}

pub fn write_to(database: &Database, round: u32) {
    let commit = |work: &dyn Fn(&mut Transaction) -> Result<()>| {
        let mut transaction = database.begin().unwrap();
        work(&mut transaction).and_then(|()| transaction.commit()).unwrap();
    };
    if round == 0 {
        commit(&create);
    }

    // Its fields take IDs below the round's own, and are never committed.
    let mut aborted = database.begin().unwrap();
    let unused = Document::new().with(format!("unused {round}"), 1).with(format!("unwanted {round}"), 2);
    aborted.collection("documents").unwrap().insert(&mut aborted, "aborted", &unused).unwrap();
    commit(&|transaction| apply(transaction, round));
    drop(aborted);

    // These may share a sync.
    std::thread::scope(|scope| {
        for number in round * COMMITTERS..(round + 1) * COMMITTERS {
            scope.spawn(move || {
                commit(&|transaction| transaction.put(transaction.keyspace("committers")?, key(number), ""))
            });
        }
    });
}

pub fn check(folder: &Path, last_round: u32) {
    let database = Database::open(folder.join("database"), &budget()).unwrap();
    let report = database.check().unwrap();
    assert_eq!((report.records(), report.index_entries()), compare(&database, last_round));
}

/// Returns how many records and index entries the rounds make.
pub fn compare(database: &Database, last_round: u32) -> (u64, u64) {
    let (transaction, expected) = (&database.begin().unwrap(), contents_after(last_round));
    assert!(contents_of(transaction.scan(transaction.keyspace("values").unwrap(), Scan::all())) == expected);

    let (table, mut rows) = (transaction.table("rows").unwrap(), Contents::new());
    for page in table.scan_by(transaction, table.index(transaction, "last").unwrap(), Scan::all()) {
        rows.extend(page.unwrap().iter().map(|(id, row)| (key(id.get() as u32), text(row.data()))));
    }
    assert!(rows == expected);

    let collection = transaction.collection("documents").unwrap();
    let pages = collection.find(transaction, collection.index(transaction, "key").unwrap(), &[], Scan::all());
    let found = pages.flat_map(|page| page.unwrap().into_documents()).map(|stored| stored.into_document());
    assert!(found.eq(expected.iter().map(|(key, value)| document(key, value))));

    let (len, committers) = (expected.len() as u64, u64::from((last_round + 1) * COMMITTERS));
    (3 * len + committers, 4 * len)
}
