//! A small query executor that keeps its own storage, and uses Overspill for what a transaction has not committed yet.
//!
//! The executor owns its row format, its index keys and its committed rows. Overspill holds the changes, however many,
//! in a fixed budget. Every read asks the staged table first, and the executor's storage only if that has nothing to say.
//!
//! Run it with `cargo run --example executor`.

use std::collections::BTreeMap;
use std::path::Path;

use overspill::{Budget, Database, Index, IndexKey, Lookup, Records, Row, RowId, Scan, Table, Uniqueness};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

#[derive(Clone, Debug, PartialEq)]
struct User {
    email: String,
    city: String,
    visits: u32,
}

impl User {
    fn new(email: &str, city: &str) -> Self {
        Self { email: email.to_owned(), city: city.to_owned(), visits: 1 }
    }

    /// The executor's own row format. Overspill never looks inside it.
    fn encode(&self) -> String {
        format!("{}\t{}\t{}", self.visits, self.city, self.email)
    }

    fn decode(bytes: &[u8]) -> Result<Self> {
        let mut fields = str::from_utf8(bytes)?.splitn(3, '\t');
        let mut field = || fields.next().ok_or("a row is too short");
        Ok(Self { visits: field()?.parse()?, city: field()?.to_owned(), email: field()?.to_owned() })
    }
}

/// What `INSERT` does when the email is taken.
#[derive(Clone, Copy)]
enum OnConflict {
    Fail,
    AddVisit,
}

/// One transaction on a table of users.
struct Executor {
    /// The committed rows. A real executor has a heap file and B-trees here.
    base: BTreeMap<RowId, User>,
    /// Everything that the transaction has written. One savepoint or snapshot covers all tables staged in it.
    records: Records,
    users: Table,
    by_email: Index,
    by_city: Index,
    next_id: u64,
}

impl Executor {
    fn begin(base: BTreeMap<RowId, User>, budget: &Budget) -> Result<Self> {
        let mut records = Records::new(budget)?;
        let users = Table::stage(&mut records)?;
        let by_email = users.add_index(&mut records, "email", Uniqueness::Unique)?;
        let by_city = users.add_index(&mut records, "city", Uniqueness::Plain)?;
        let next_id = base.keys().next_back().map_or(0, |id| id.get() + 1);
        Ok(Self { base, records, users, by_email, by_city, next_id })
    }

    /// Makes a statement all or nothing. A savepoint costs the same however much has been written or spilled.
    fn statement<T>(&mut self, run: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let savepoint = self.records.savepoint()?;
        let outcome = run(self);
        if outcome.is_err() {
            self.records.rollback_to(savepoint)?;
        }
        self.records.release(savepoint)?;
        outcome
    }

    /// A lookup has three answers, so that a deletion can hide the committed row.
    fn get(&self, id: RowId) -> Result<Option<User>> {
        Ok(match self.users.get(&self.records, id)? {
            Lookup::Found(row) => Some(User::decode(row.data())?),
            Lookup::Deleted => None,
            Lookup::Absent => self.base.get(&id).cloned(),
        })
    }

    /// The committed rows that match and still count, because the transaction has not replaced or deleted them.
    fn committed(&self, matches: impl Fn(&User) -> bool) -> Result<Vec<RowId>> {
        let mut ids = Vec::new();
        for (&id, user) in &self.base {
            if matches(user) && !self.users.holds(&self.records, id)? {
                ids.push(id);
            }
        }
        Ok(ids)
    }

    /// Stages a row with its index keys. If it replaces a staged row, Overspill removes that one's entries.
    fn put(&mut self, id: RowId, user: &User) -> overspill::Result<()> {
        let keys = [IndexKey::new(self.by_email, &user.email), IndexKey::new(self.by_city, &user.city)];
        self.users.put(&mut self.records, id, Row::new(&user.encode()).with_keys(&keys))
    }

    /// `INSERT INTO users ... ON CONFLICT (email) ...`, for one row. Returns the row that now has the email.
    fn insert(&mut self, user: &User, on_conflict: OnConflict) -> Result<RowId> {
        // A staged index covers the staged rows, so the committed ones are the executor's to check.
        let holder = match self.committed(|other| other.email == user.email)?.pop() {
            Some(holder) => holder,
            None => {
                let id = RowId::new(self.next_id);
                let Err(error) = self.put(id, user) else {
                    self.next_id += 1;
                    return Ok(id);
                };
                // The refused write left no trace, and its error says which row has the key.
                error.unique_violation().ok_or(error)?.holder()
            }
        };
        match on_conflict {
            OnConflict::Fail => Err(format!("row {holder} already has {}", user.email).into()),
            OnConflict::AddVisit => {
                let existing = self.get(holder)?.ok_or("the holder of a key has no row")?;
                self.put(holder, &User { visits: existing.visits + 1, ..existing })?;
                Ok(holder)
            }
        }
    }

    /// `DELETE FROM users WHERE id = ?`
    fn delete(&mut self, id: RowId) -> Result<()> {
        self.users.delete(&mut self.records, id)?;
        Ok(())
    }

    /// `SELECT count(*) FROM users WHERE city = ?`, without visiting any staged row.
    fn count_in(&self, city: &str) -> Result<u64> {
        let committed = self.committed(|user| user.city == city)?.len() as u64;
        Ok(committed + self.by_city.count(&self.records, city)?)
    }

    /// `UPDATE users SET city = ? WHERE city = ?`. Returns the number of rows that it changed.
    fn relocate(&mut self, from: &str, to: &str) -> Result<u64> {
        // The statement changes the index that it is reading. A snapshot keeps the two apart, so each row is seen once.
        let snapshot = self.records.snapshot()?;
        let mut changed = 0;
        for id in self.committed(|user| user.city == from)? {
            self.put(id, &User { city: to.to_owned(), ..self.base[&id].clone() })?;
            changed += 1;
        }
        for page in self.by_city.entries(&snapshot, from, Scan::all()) {
            for entry in page?.iter() {
                let row = self.users.get(&snapshot, entry.row_id())?.found().ok_or("an entry has no row")?;
                self.put(entry.row_id(), &User { city: to.to_owned(), ..User::decode(row.data())? })?;
                changed += 1;
            }
        }
        Ok(changed)
    }

    /// Applies the staged rows and deletions to the executor's storage, a page at a time and in the order of their IDs.
    fn commit(mut self) -> Result<BTreeMap<RowId, User>> {
        for page in self.users.scan(&self.records, Scan::all()) {
            for (id, row) in page?.iter() {
                match row {
                    Some(row) => self.base.insert(id, User::decode(row.data())?),
                    None => self.base.remove(&id),
                };
            }
        }
        Ok(self.base)
    }
}

fn main() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let budget = Budget::builder().memory(4 << 20).temp_dir(dir.path()).build()?;
    run_a_transaction(&budget)?;
    keep_an_external_id(&dir.path().join("ids.db"), &budget)
}

fn run_a_transaction(budget: &Budget) -> Result<()> {
    let (ada, bob) = (RowId::new(0), RowId::new(1));
    let base = [(ada, User::new("ada@example.com", "Oslo")), (bob, User::new("bob@example.com", "Lima"))];
    let mut executor = Executor::begin(base.into(), budget)?;

    // One statement that is larger than the budget.
    executor.statement(|executor| {
        for (number, city) in (0..100_000).zip(["Oslo", "Lima", "Pune", "Kobe"].iter().cycle()) {
            executor.insert(&User::new(&format!("user{number}@example.com"), city), OnConflict::Fail)?;
        }
        Ok(())
    })?;
    assert!(budget.usage().spills() > 0);
    assert_eq!(executor.count_in("Oslo")?, 25_001);
    println!("Inserted 100000 rows, with {} spills.", budget.usage().spills());

    // A statement that fails halfway leaves nothing behind, and the transaction goes on.
    let failed = executor.statement(|executor| {
        executor.delete(bob)?;
        executor.insert(&User::new("eve@example.com", "Oslo"), OnConflict::Fail)?;
        executor.insert(&User::new("user7@example.com", "Oslo"), OnConflict::Fail)
    });
    println!("Rolled back a statement: {}.", failed.expect_err("the email is taken"));
    assert_eq!(executor.get(bob)?, Some(User::new("bob@example.com", "Lima")));
    assert_eq!(executor.count_in("Oslo")?, 25_001);

    // ON CONFLICT finds the holder of a key, be it staged or committed.
    for (email, holder) in [("user7@example.com", RowId::new(9)), ("ada@example.com", ada)] {
        let id = executor.statement(|executor| executor.insert(&User::new(email, "Oslo"), OnConflict::AddVisit))?;
        assert_eq!(id, holder);
        assert_eq!(executor.get(id)?.map(|user| user.visits), Some(2));
        println!("Added a visit to row {id}, which has {email}.");
    }

    // A key's entries come in bounded pages, and a later call can resume after any row.
    let entries = |scan| executor.by_city.entries(&executor.records, "Pune", scan).next().expect("a page");
    let first = entries(Scan::all())?;
    assert_eq!(first.len(), 256);
    let second = entries(Scan::all().after(first.resume().expect("more entries follow")))?;
    assert_eq!(second.iter().next().map(|entry| entry.row_id()), Some(RowId::new(4 + 4 * 256)));

    // An UPDATE that reads while it writes, and a DELETE that hides a committed row.
    assert_eq!(executor.statement(|executor| executor.relocate("Lima", "Oslo"))?, 25_001);
    assert_eq!((executor.count_in("Lima")?, executor.count_in("Oslo")?), (0, 50_002));
    executor.statement(|executor| executor.delete(ada))?;
    assert_eq!(executor.get(ada)?, None);

    let base = executor.commit()?;
    assert_eq!(base.len(), 100_001);
    assert_eq!((base.get(&ada), base[&bob].city.as_str()), (None, "Oslo"));
    assert!(budget.usage().peak_memory_bytes() <= 4 << 20);
    println!("Committed {} rows, with at most {} KiB in memory.", base.len(), budget.usage().peak_memory_bytes() >> 10);
    Ok(())
}

/// An executor that needs only small, lasting numbers for external IDs uses a collection's segment and no documents.
fn keep_an_external_id(path: &Path, budget: &Budget) -> Result<()> {
    let mut transaction = Database::open(path, budget)?.begin()?;
    let orders = transaction.create_collection("orders")?.segment();
    orders.get_or_create_document_id(&mut transaction, "order-16")?;
    let id = orders.get_or_create_document_id(&mut transaction, "order-17")?;
    // The database closes with its last transaction.
    transaction.commit()?;

    let reopened = Database::open(path, budget)?.begin()?;
    let orders = reopened.collection("orders")?.segment();
    assert_eq!(orders.document_id(&reopened, "order-17")?, Some(id));
    assert_eq!(orders.external_id(&reopened, id)?.as_deref(), Some("order-17"));
    println!("order-17 is still number {} after reopening.", id.get());
    Ok(())
}
