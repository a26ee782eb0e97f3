//! What the tests share.

use std::path::PathBuf;

use overspill::{
    Budget, Collection, Database, Document, ErrorKind, Index, Keyspace, OpenMode, Result, Scan, Transaction, Uniqueness,
};

pub use crate::size::size;

/// A folder for one database, and its budget.
pub struct Place {
    pub folder: tempfile::TempDir,
    pub budget: Budget,
}

impl Place {
    pub fn new() -> Self {
        Self::with_memory(16 << 20)
    }

    pub fn with_memory(bytes: u64) -> Self {
        Self { folder: tempfile::tempdir().unwrap(), budget: Budget::builder().memory(bytes).build().unwrap() }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.path().join("test.db")
    }

    pub fn open(&self) -> Database {
        Database::open(self.path(), &self.budget).unwrap()
    }

    pub fn open_as(&self, mode: OpenMode) -> Result<Database> {
        Database::builder().mode(mode).open(self.path(), &self.budget)
    }

    pub fn file_names(&self) -> Vec<String> {
        let entries = self.folder.path().read_dir().unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    pub fn assert_budget_was_kept_and_returned(&self) {
        let usage = self.budget.usage();
        assert_eq!((usage.memory_bytes(), usage.temp_bytes()), (0, 0));
        assert!(usage.peak_memory_bytes() <= self.budget.memory_limit_bytes(), "{usage:?}");
    }
}

/// Runs `work` in a transaction of its own, and commits.
#[track_caller]
pub fn commit<T>(database: &Database, work: impl FnOnce(&mut Transaction) -> Result<T>) -> T {
    let mut transaction = database.begin().unwrap();
    let result = work(&mut transaction).unwrap();
    transaction.commit().unwrap();
    result
}

#[track_caller]
pub fn kind_of<T: std::fmt::Debug>(result: Result<T>) -> ErrorKind {
    result.unwrap_err().kind()
}

pub fn pairs(transaction: &Transaction, keyspace: Keyspace) -> Vec<(Vec<u8>, Vec<u8>)> {
    let mut pairs = Vec::new();
    for page in transaction.scan(keyspace, Scan::all()) {
        pairs.extend(page.unwrap().iter().map(|record| (record.key().to_vec(), record.value().unwrap().to_vec())));
    }
    pairs
}

/// An index on the field of the same name.
pub fn add_index(transaction: &mut Transaction, to: Collection, field: &str, uniqueness: Uniqueness) -> Result<Index> {
    to.add_index(transaction, field, uniqueness, &[field.parse()?])
}

/// Creates "people", with a unique index on "email" and a plain one on "team", and `count` people in it.
pub fn create_people(transaction: &mut Transaction, count: u64) -> Result<Collection> {
    let people = transaction.create_collection("people")?;
    add_index(transaction, people, "email", Uniqueness::Unique)?;
    add_index(transaction, people, "team", Uniqueness::Plain)?;
    for number in 0..count {
        people.insert(transaction, &format!("p{number}"), &person(number, number % 7))?;
    }
    Ok(people)
}

pub fn person(email: u64, team: u64) -> Document {
    Document::new().with("email", format!("{email}@example.com")).with("team", team)
}

/// Runs `test` twice, with what it should call after a write: first nothing, and then a spill.
pub fn in_memory_and_spilled(test: impl Fn(&Place, fn(&mut Transaction))) {
    let after_writes: [fn(&mut Transaction); 2] = [|_| {}, |transaction| transaction.spill().unwrap()];
    for after_write in after_writes {
        let place = Place::new();
        test(&place, after_write);
        place.assert_budget_was_kept_and_returned();
    }
}
