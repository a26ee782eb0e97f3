//! The databases in the folder `format2`, which every later release must open.
//!
//! Two have a compressed layer that a range deletion has clipped, a plain layer above it, and commits in their log. The
//! third has packed values. One test writes the same into `target/tmp/format2`, which is where they came from.

use std::fs;
use std::path::Path;

use overspill::{
    Budget, Database, Document, ErrorKind, IndexKey, OpenMode, Result, Row, RowId, Scan, SecretKey, Transaction,
    Uniqueness,
};

use crate::stores::{self, Contents, contents_of, key};

const NUMBERS: u32 = 16_000;

fn files() -> [(&'static str, Option<SecretKey>); 2] {
    [("plain", None), ("encrypted", Some(SecretKey::new(std::array::from_fn(|at| at as u8))))]
}

fn open(path: &Path, key: Option<SecretKey>, mode: OpenMode) -> Result<Database> {
    // With no threads, no merge depends on timing.
    let budget = Budget::builder().memory(4 << 20).background_threads(0).build()?;
    key.into_iter().fold(Database::builder().mode(mode), |builder, key| builder.key(key)).open(path, &budget)
}

fn large_value() -> String {
    (0..9000).map(|number| format!("{number},")).collect()
}

fn write(database: &Database) {
    let commit = |work: fn(&mut Transaction) -> Result<()>| database.transact(work).unwrap();
    stores::database::write_to(database, 0);
    commit(|transaction| {
        let (numbers, dropped) = (transaction.create_keyspace("numbers")?, transaction.create_keyspace("dropped")?);
        transaction.put(dropped, "gone", "")?;
        transaction.batch(numbers, (0..NUMBERS).map(|number| (key(number), Some("first"))))
    });
    commit(|transaction| {
        let digits = transaction.create_table("digits")?;
        let last = digits.add_index(transaction, "last", Uniqueness::Plain)?;
        (0..30).try_for_each(|id: u8| {
            digits.put(transaction, RowId::new(id.into()), Row::new("").with_keys(&[IndexKey::new(last, &[id % 10])]))
        })
    });
    database.compact().unwrap();

    // Too many keys for the log, so the run is clipped and the rest is a second layer.
    commit(|transaction| {
        let numbers = transaction.keyspace("numbers")?;
        transaction.delete_range(numbers, Scan::range(key(100), key(NUMBERS - 100)))?;
        transaction.batch(numbers, [(key(1), None), (key(2), Some("second".into())), (key(500), Some(large_value()))])
    });

    commit(|transaction| {
        let numbers = transaction.keyspace("numbers")?;
        transaction.delete_range(numbers, Scan::range(key(10), key(20)))?;
        transaction.batch(numbers, [(key(3), None), (key(4), Some("logged")), (key(600), Some("logged"))])
    });
    commit(|transaction| transaction.drop_keyspace(transaction.keyspace("dropped")?));
    commit(|transaction| {
        let logged = transaction.create_collection("logged")?;
        logged.add_index(transaction, "field", Uniqueness::Unique, &["field".parse()?])?;
        logged.insert(transaction, "id", &Document::new().with("field", 7)).map(drop)
    });
}

fn assert_is_whole(database: &Database, last_round: u32) {
    let kept = [0].into_iter().chain(5..10).chain(20..100).chain(NUMBERS - 100..NUMBERS);
    let changed = [(2, "second".into()), (4, "logged".into()), (500, large_value()), (600, "logged".into())];
    let expected = kept.map(|number| (number, "first".to_owned())).chain(changed);
    let expected: Contents = expected.map(|(number, value)| (key(number), value)).collect();

    let transaction = &database.begin().unwrap();
    let (numbers, logged) = (transaction.keyspace("numbers").unwrap(), transaction.collection("logged").unwrap());
    assert!(contents_of(transaction.scan(numbers, Scan::all())) == expected);
    for key in (0..NUMBERS).step_by(50).chain(0..20).map(key) {
        assert!(
            transaction.get(numbers, &key).unwrap().as_deref() == expected.get(&key).map(String::as_bytes),
            "{key}"
        );
    }
    assert_eq!(transaction.keyspace_names().unwrap(), ["committers", "numbers", "values"]);
    assert_eq!(logged.count_matches(transaction, logged.index(transaction, "field").unwrap(), &[7.into()]).unwrap(), 1);

    // Only a run's filter says that it has entries of this key.
    let last = transaction.table("digits").unwrap().index(transaction, "last").unwrap();
    let page = last.entries(transaction, [7], Scan::all()).next().unwrap().unwrap();
    assert!(page.iter().map(|entry| entry.row_id().get()).eq([7, 17, 27]));

    let (report, (records, entries)) = (database.check().unwrap(), stores::database::compare(database, last_round));
    assert_eq!((report.records(), report.index_entries()), (records + expected.len() as u64 + 31, entries + 31));
}

fn sentences() -> Contents {
    (0..2000)
        .map(|number| (key(number), format!("order {number} was sent to warehouse {}, naïvely", number % 7)))
        .collect()
}

/// Only a large commit packs its values, so most of this one is dropped again.
fn write_packed(path: &Path) {
    let budget = Budget::builder().memory(16 << 20).background_threads(0).build().unwrap();
    let database = Database::open(path, &budget).unwrap();
    let (mut transaction, mut filler) = (database.begin().unwrap(), vec![0; 1000]);
    let [kept, dropped] = ["sentences", "dropped"].map(|name| transaction.create_keyspace(name).unwrap());
    transaction.batch(kept, sentences().into_iter().map(|(key, value)| (key, Some(value)))).unwrap();
    for number in 0..40_000 {
        fastrand::Rng::with_seed(number.into()).fill(&mut filler);
        transaction.put(dropped, key(number), &filler).unwrap();
    }
    transaction.commit().unwrap();
    database.transact(|transaction| transaction.drop_keyspace(dropped)).unwrap();
}

fn assert_is_packed_and_whole(path: &Path) {
    let plain_values = fs::read(path).unwrap().windows(21).filter(|bytes| bytes == b"was sent to warehouse").count();
    assert!(plain_values < 1000, "{plain_values} values are not packed");
    let database = open(path, None, OpenMode::ReadOnly).unwrap();
    let reader = database.begin_read().unwrap();
    assert!(contents_of(reader.scan(reader.keyspace("sentences").unwrap(), Scan::all())) == sentences());
    assert_eq!(database.check().unwrap().records(), 2000);
}

#[test]
fn the_stored_files_open_whole_and_take_writes() {
    let folder = tempfile::tempdir().unwrap();
    crate::copy(&crate::stored("format2"), folder.path());
    for (name, key) in files() {
        let path = folder.path().join(name);
        assert_is_whole(&open(&path, key.clone(), OpenMode::ReadOnly).unwrap(), 0);
        let database = open(&path, key.clone(), OpenMode::Verified).unwrap();
        stores::database::write_to(&database, 1);
        drop(database);
        assert_is_whole(&open(&path, key, OpenMode::ReadOnly).unwrap(), 1);
    }
    assert_is_packed_and_whole(&folder.path().join("packed"));
    let refusal = |key| open(&folder.path().join("encrypted"), key, OpenMode::ReadOnly).unwrap_err().kind();
    assert_eq!([None, Some(SecretKey::new([0; 32]))].map(refusal), [ErrorKind::MissingKey, ErrorKind::WrongKey]);
}

#[test]
fn the_same_is_written_today() {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("format2");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(&folder).unwrap();
    for (name, key) in files() {
        write(&open(&folder.join(name), key.clone(), OpenMode::Create).unwrap());
        assert_is_whole(&open(&folder.join(name), key, OpenMode::ReadOnly).unwrap(), 0);
    }
    write_packed(&folder.join("packed"));
    assert_is_packed_and_whole(&folder.join("packed"));
}
