//! What the workloads ask of a store. Each adapter opens with the settings that make its store fastest.

#[cfg(feature = "peers")]
mod fjall;
#[cfg(feature = "peers")]
mod lmdb;
pub mod overspill;
mod redb;
#[cfg(feature = "rocksdb")]
mod rocksdb;
#[cfg(feature = "peers")]
mod sqlite;
#[cfg(feature = "peers")]
mod surrealkv;
#[cfg(feature = "peers")]
mod uqa;

use anyhow::{Result, bail, ensure};

use crate::catalog::StoreName;
use crate::data::{ascending_key, plain_key, random_key};
use crate::job::{Job, Usage};
use crate::rows::{TableRow, flat_row_key};
use crate::tally::WRONG_ANSWER;

pub fn open(job: &Job) -> Result<Box<dyn Store>> {
    Ok(match job.store {
        StoreName::Overspill | StoreName::OverspillZstd => overspill::open(job)?,
        StoreName::Redb => Box::new(redb::Redb::open(job)?),
        #[cfg(feature = "peers")]
        StoreName::Fjall => Box::new(fjall::Fjall::open(job)?),
        #[cfg(feature = "peers")]
        StoreName::Lmdb | StoreName::LmdbNested => Box::new(lmdb::Lmdb::open(job)?),
        #[cfg(feature = "peers")]
        StoreName::Sqlite => Box::new(sqlite::Sqlite::open(job)?),
        #[cfg(feature = "peers")]
        StoreName::Surrealkv => Box::new(surrealkv::SurrealKv::open(job)?),
        #[cfg(feature = "peers")]
        StoreName::Uqa => Box::new(uqa::Uqa::open(job)),
        #[cfg(feature = "rocksdb")]
        StoreName::Rocksdb => Box::new(rocksdb::Plain::open(job)?),
        #[cfg(feature = "rocksdb")]
        StoreName::RocksdbTransaction => Box::new(rocksdb::Transactional::open(job)?),
        other => bail!("this build has no store called {other}"),
    })
}

/// What becomes of the writes of a transaction or a statement.
#[derive(Clone, Copy, PartialEq)]
pub enum End {
    /// A transaction commits durably; a statement is released.
    Keep,
    /// A transaction commits, and does not wait for the disk.
    Defer,
    /// They are rolled back, if the store can do that.
    Undo,
}

pub type Writing<'a> = &'a mut dyn FnMut(&mut dyn Transaction) -> Result<()>;
pub type Reading<'a> = &'a mut dyn FnMut(&mut dyn Reader) -> Result<()>;
pub type OnValue<'a> = &'a mut dyn FnMut(&[u8]);
pub type OnRecord<'a> = &'a mut dyn FnMut(&[u8], &[u8]);
pub type Ascending<'a, 'pool> = &'a mut dyn Iterator<Item = ([u8; 9], &'pool [u8])>;
pub type Rows<'a, 'pool> = &'a mut dyn Iterator<Item = TableRow<'pool>>;
/// Durably commits one put, from any thread.
pub type Committer<'a> = Box<dyn Fn(&[u8], &[u8]) -> Result<()> + Sync + 'a>;
pub type Keys<'a> = &'a mut dyn Iterator<Item = [u8; 24]>;
/// Gets committed keys one by one, from any thread.
pub type Getter<'a> = Box<dyn Fn(Keys, OnRecord) -> Result<()> + Sync + 'a>;

/// Work on the whole of table 0.
pub enum Statement<'a, 'pool> {
    /// Fills the empty table.
    Load(Rows<'a, 'pool>),
    /// Copies it into table 1, which is empty.
    Copy,
    /// Changes the first byte of each row's data, as [`crate::rows::updated`] does.
    Update,
    /// Deletes the rows with lower IDs.
    DeleteBelow(u64),
    /// Inserts each row, or gives its data to the row that has its unique key.
    Upsert(Rows<'a, 'pool>),
}

/// Transactions and statements are closures, since in several stores they borrow what they are nested in.
pub trait Store {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()>;

    /// Reads what is committed.
    fn read(&mut self, work: Reading) -> Result<()> {
        self.transaction(End::Undo, &mut |transaction| work(transaction))
    }

    /// Prepares for [`Transaction::stage`].
    fn create_table(&mut self) -> Result<()> {
        Ok(())
    }

    /// Prepares this many tables for [`Transaction::insert`] and [`Store::execute`], or finds them again.
    fn open_tables(&mut self, _count: u8) -> Result<()> {
        Ok(())
    }

    /// Runs one statement, and commits it durably.
    fn execute(&mut self, _statement: Statement) -> Result<()> {
        bail!("this store has no tables")
    }

    fn committer(&mut self) -> Result<Committer<'_>> {
        bail!("this store does not commit from several threads")
    }

    fn getter(&mut self) -> Result<Getter<'_>> {
        bail!("this store does not read from several threads")
    }

    /// Waits for background work.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }

    fn usage(&self) -> Option<Usage> {
        None
    }
}

pub trait Reader {
    /// Calls `found` if the key is present. No store is made to copy the value.
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()>;

    /// Visits those of `keys` that are present.
    fn get_many(&mut self, keys: &[&[u8]], visit: OnRecord) -> Result<()> {
        keys.iter().try_for_each(|key| self.get(key, &mut |value| visit(key, value)))
    }

    /// Visits those of `keys` that are present, with a call for each.
    fn get_each(&mut self, mut keys: Keys, visit: OnRecord) -> Result<()> {
        (&mut keys).try_for_each(|key| self.get(&key, &mut |value| visit(&key, value)))
    }

    /// Visits, in order, up to `limit` records with keys above `after`.
    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()>;

    /// Visits the rows and entries of the table, in the form in which [`Transaction::stage`] gives them to a peer.
    fn scan_table(&mut self, visit: OnRecord) -> Result<()> {
        self.scan(&[0], usize::MAX, visit)
    }

    /// Visits the rows and entries of the tables from [`Store::open_tables`], in their flat form.
    fn scan_tables(&mut self, visit: OnRecord) -> Result<()> {
        self.scan(&[0], usize::MAX, visit)
    }

    fn expect_absent(&mut self, key: &[u8]) -> Result<()> {
        let mut found = false;
        self.get(key, &mut |_| found = true)?;
        ensure!(!found, "{WRONG_ANSWER}: found {key:02x?}, which should be absent");
        Ok(())
    }

    /// Waits for the merges that reads have called for. Only Overspill's do that.
    fn finish_merges(&self) {}

    fn usage(&self) -> Option<Usage> {
        None
    }
}

pub trait Transaction: Reader {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()>;

    fn delete(&mut self, _key: &[u8]) -> Result<()> {
        bail!("no workload deletes from this store")
    }

    /// Runs `work` under a savepoint, if the store has them.
    fn statement(&mut self, end: End, work: Writing) -> Result<()>;

    /// Puts a key that is above all others, which some stores can do faster.
    fn append(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.put(key, value)
    }

    fn append_all(&mut self, records: Ascending) -> Result<()> {
        for (key, value) in records {
            self.append(&key, value)?;
        }
        Ok(())
    }

    /// Adds a row to the table: for a peer, one get and three puts.
    fn stage(&mut self, row: u64, value: &[u8]) -> Result<()> {
        let unique = random_key(row);
        self.expect_absent(&unique)?;
        self.put(&unique, &row.to_be_bytes())?;
        self.put(&plain_entry(&plain_key(row), row), &[])?;
        self.append(&ascending_key(row), value)
    }

    /// Adds a row to a table with three indexes: for a store without tables, one get and four puts.
    fn insert(&mut self, row: &TableRow) -> Result<()> {
        let entries = row.entries();
        self.expect_absent(&entries[0].0)?;
        entries.iter().try_for_each(|(key, value)| self.put(key, value))?;
        self.put(&flat_row_key(row.table, row.id), row.data)
    }

    /// Overspill takes a snapshot and scans that. A peer only scans.
    fn scan_snapshot(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        self.scan(after, limit, visit)
    }

    /// Waits for background work.
    fn settle(&mut self) -> Result<()> {
        Ok(())
    }
}

/// The key under which a peer keeps a row's entry in the plain index.
pub fn plain_entry(key: &[u8; 8], row: u64) -> [u8; 17] {
    let mut entry = [b'p'; 17];
    entry[1..9].copy_from_slice(key);
    entry[9..].copy_from_slice(&row.to_be_bytes());
    entry
}
