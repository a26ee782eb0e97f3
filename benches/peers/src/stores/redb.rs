//! redb, with the whole memory as its cache and a cursor for ascending keys. It has no savepoints for statements.
//!
//! For small commits it is in the concurrency mode that Overspill uses it in, which commits in two phases.

use std::ops::Bound;

use anyhow::Result;
use redb::{ConcurrencyMode, Database, ReadableDatabase, ReadableTable, Table, TableDefinition};

use super::{Ascending, Committer, End, Getter, OnRecord, OnValue, Reader, Reading, Store, Transaction, Writing};
use crate::catalog::Workload;
use crate::job::Job;

type Bytes = &'static [u8];

const RECORDS: TableDefinition<Bytes, Bytes> = TableDefinition::new("records");

pub struct Redb(Database);

impl Redb {
    pub fn open(job: &Job) -> Result<Self> {
        let mut builder = Database::builder();
        builder.set_cache_size(job.setup.memory_bytes());
        if job.commits_often() || job.wants(Workload::CommittedGets) {
            builder.set_concurrency_mode(ConcurrencyMode::SingleWriter);
        }
        Ok(Self(builder.create(job.dir.join("redb"))?))
    }
}

impl Store for Redb {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        let transaction = self.0.begin_write()?;
        work(&mut Open(transaction.open_table(RECORDS)?))?;
        match end {
            End::Keep | End::Defer => Ok(transaction.commit()?),
            End::Undo => Ok(transaction.abort()?),
        }
    }

    fn getter(&mut self) -> Result<Getter<'_>> {
        Ok(Box::new(|keys, visit| Open(self.0.begin_read()?.open_table(RECORDS)?).get_each(keys, visit)))
    }

    fn committer(&mut self) -> Result<Committer<'_>> {
        Ok(Box::new(|key, value| {
            let transaction = self.0.begin_write()?;
            transaction.open_table(RECORDS)?.insert(key, value)?;
            Ok(transaction.commit()?)
        }))
    }

    fn read(&mut self, work: Reading) -> Result<()> {
        work(&mut Open(self.0.begin_read()?.open_table(RECORDS)?))
    }
}

struct Open<T>(T);

impl<T: ReadableTable<Bytes, Bytes>> Reader for Open<T> {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        if let Some(value) = self.0.get(key)? {
            found(value.value());
        }
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        for record in self.0.range((Bound::Excluded(after), Bound::Unbounded))?.take(limit) {
            let (key, value) = record?;
            visit(key.value(), value.value());
        }
        Ok(())
    }
}

impl Transaction for Open<Table<'_, Bytes, Bytes>> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.0.insert(key, value)?;
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.0.remove(key)?;
        Ok(())
    }

    fn statement(&mut self, _: End, work: Writing) -> Result<()> {
        work(self)
    }

    fn append_all(&mut self, records: Ascending) -> Result<()> {
        let mut cursor = self.0.upper_bound_mut(Bound::<&[u8]>::Unbounded)?;
        for (key, value) in records {
            cursor.insert_before(&key[..], value)?;
        }
        Ok(cursor.close()?)
    }
}
