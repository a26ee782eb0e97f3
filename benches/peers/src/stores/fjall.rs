//! fjall, without a transaction or compression, with its filters and block indexes pinned in memory. Its journal cannot
//! be turned off, but is synced only at commit.

use std::ops::Bound;
use std::time::Duration;

use anyhow::Result;
use fjall::config::{CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode};

use super::{Committer, End, Getter, OnRecord, OnValue, Reader, Store, Transaction, Writing};
use crate::job::Job;

#[derive(Clone)]
pub struct Fjall {
    database: Database,
    records: Keyspace,
}

impl Fjall {
    pub fn open(job: &Job) -> Result<Self> {
        let quarter = job.setup.memory_bytes() as u64 / 4;
        let database = Database::builder(job.dir.join("fjall"))
            .cache_size(quarter)
            .journal_compression(CompressionType::None)
            .manual_journal_persist(true)
            .open()?;
        let records = database.keyspace("records", || {
            KeyspaceCreateOptions::default()
                .max_memtable_size(quarter)
                .manual_journal_persist(true)
                .data_block_compression_policy(CompressionPolicy::disabled())
                .filter_block_partitioning_policy(PartitioningPolicy::all(false))
                .index_block_partitioning_policy(PartitioningPolicy::all(false))
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .index_block_pinning_policy(PinningPolicy::all(true))
        })?;
        Ok(Self { database, records })
    }

    fn is_busy(&self) -> bool {
        self.records.sealed_memtable_count() + self.database.active_compactions() > 0
    }
}

impl Store for Fjall {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        work(self)?;
        match end {
            End::Keep => self.database.persist(PersistMode::SyncData)?,
            End::Defer => self.database.persist(PersistMode::Buffer)?,
            End::Undo => {}
        }
        Ok(())
    }

    fn getter(&mut self) -> Result<Getter<'_>> {
        Ok(Box::new(|keys, visit| self.clone().get_each(keys, visit)))
    }

    fn committer(&mut self) -> Result<Committer<'_>> {
        Ok(Box::new(|key, value| {
            self.records.insert(key, value)?;
            Ok(self.database.persist(PersistMode::SyncData)?)
        }))
    }

    fn settle(&mut self) -> Result<()> {
        // There is no call that waits. A flush ends a moment before its compaction starts, so look twice.
        let mut idle_looks = 0;
        while idle_looks < 2 {
            idle_looks = if self.is_busy() { 0 } else { idle_looks + 1 };
            std::thread::sleep(Duration::from_micros(500));
        }
        Ok(())
    }
}

impl Reader for Fjall {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        self.records.get(key)?.as_deref().map(found);
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        for record in self.records.range::<&[u8], _>((Bound::Excluded(after), Bound::Unbounded)).take(limit) {
            let (key, value) = record.into_inner()?;
            visit(&key, &value);
        }
        Ok(())
    }
}

impl Transaction for Fjall {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.records.insert(key, value)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.records.remove(key)?)
    }

    fn statement(&mut self, _: End, work: Writing) -> Result<()> {
        work(self)
    }

    fn settle(&mut self) -> Result<()> {
        Store::settle(self)
    }
}
