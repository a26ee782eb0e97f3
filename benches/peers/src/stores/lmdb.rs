//! LMDB, with `MDB_APPEND` for ascending keys. It has no memory limit, and takes what it likes.
//!
//! Nested, each statement is a child transaction. Flat, there are no statements, which allows `MDB_WRITEMAP`: dirty
//! pages then live in the file's mapping, and do not show in the heap. Small commits do without it, since each would
//! sync the whole map. Cold lookups have `MDB_NORDAHEAD`.

use std::ops::Bound;

use anyhow::Result;
use heed::types::Bytes;
use heed::{CommitOrAbort, Database, Env, EnvFlags, EnvOpenOptions, PutFlags, RwTxn};

use super::{Committer, End, Getter, OnRecord, OnValue, Reader, Store, Transaction, Writing};
use crate::job::Job;

pub struct Lmdb {
    env: Env,
    records: Database<'static, Bytes, Bytes>,
    nests: bool,
}

impl Lmdb {
    pub fn open(job: &Job) -> Result<Self> {
        let mut options = EnvOpenOptions::new();
        options.map_size(256 << 30);
        let nests = job.store.undoes_statements();
        let mut flags = EnvFlags::NO_MEM_INIT;
        flags.set(EnvFlags::WRITE_MAP, !nests && !job.commits_often());
        flags.set(EnvFlags::NO_READ_AHEAD, job.workloads[0].is_cold_lookup());
        // SAFETY: the folder is this process's alone, and nothing here writes through a pointer into the map.
        let env = unsafe { options.flags(flags).open(&job.dir) }?;
        let records = env
            .create_databases_and_commit(env.write_txn()?, |opener, setup| {
                opener.create_database(setup, None).map(CommitOrAbort::<_, ()>::Commit)
            })?
            .unwrap_commit();
        Ok(Self { env, records, nests })
    }

    fn run(&self, transaction: RwTxn, end: End, work: Writing) -> Result<()> {
        let mut open = Open { store: self, transaction };
        work(&mut open)?;
        match end {
            End::Keep | End::Defer => open.transaction.commit()?,
            End::Undo => open.transaction.abort(),
        }
        Ok(())
    }
}

impl Store for Lmdb {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        self.run(self.env.write_txn()?, end, work)
    }

    fn getter(&mut self) -> Result<Getter<'_>> {
        Ok(Box::new(|keys, visit| {
            let transaction = self.env.read_txn()?;
            for key in keys {
                self.records.get(&transaction, &key)?.inspect(|value| visit(&key, value));
            }
            Ok(())
        }))
    }

    fn committer(&mut self) -> Result<Committer<'_>> {
        Ok(Box::new(|key, value| self.run(self.env.write_txn()?, End::Keep, &mut |open| open.put(key, value))))
    }
}

struct Open<'a> {
    store: &'a Lmdb,
    transaction: RwTxn<'a>,
}

impl Reader for Open<'_> {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        self.store.records.get(&self.transaction, key)?.map(found);
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        let range = (Bound::Excluded(after), Bound::Unbounded);
        for record in self.store.records.range(&self.transaction, &range)?.take(limit) {
            let (key, value) = record?;
            visit(key, value);
        }
        Ok(())
    }
}

impl Transaction for Open<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.store.records.put(&mut self.transaction, key, value)?)
    }

    fn append(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.store.records.put_with_flags(&mut self.transaction, PutFlags::APPEND, key, value)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.store.records.delete(&mut self.transaction, key)?;
        Ok(())
    }

    fn statement(&mut self, end: End, work: Writing) -> Result<()> {
        if !self.store.nests {
            return work(self);
        }
        self.store.run(self.store.env.nested_write_txn(&mut self.transaction)?, end, work)
    }
}
