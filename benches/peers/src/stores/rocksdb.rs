//! RocksDB, without compression, with Bloom filters on files and memtables, and with mapped reads. It keeps no log, and
//! commits by flushing, except for small commits, where a synced log is faster. Cold lookups read without a mapping.
//!
//! Plain, it gathers puts into a batch until a read or the end of the statement. With a transaction, it uses the
//! optimistic kind, which takes no locks. Its C API cannot release a savepoint, so those stay open.

use anyhow::Result;
use rocksdb::{
    BlockBasedOptions, Cache, DB, DBAccess, DBCompactionStyle, DBCompressionType, DBRawIteratorWithThreadMode,
    OptimisticTransactionDB, OptimisticTransactionOptions, Options, ReadOptions, WaitForCompactOptions, WriteBatch,
    WriteOptions,
};

use super::{Committer, End, Getter, OnRecord, OnValue, Reader, Store, Transaction, Writing};
use crate::catalog::Workload;
use crate::job::Job;

fn database_options(job: &Job) -> Options {
    let quarter = job.setup.memory_bytes() / 4;
    let mut blocks = BlockBasedOptions::default();
    blocks.set_block_cache(&Cache::new_lru_cache(quarter));
    blocks.set_bloom_filter(10.0, false);
    let mut options = Options::default();
    options.create_if_missing(true);
    options.set_block_based_table_factory(&blocks);
    options.set_compression_type(DBCompressionType::None);
    options.set_write_buffer_size(quarter);
    options.set_max_write_buffer_number(3);
    options.set_memtable_prefix_bloom_ratio(0.02);
    options.set_memtable_whole_key_filtering(true);
    options.set_allow_concurrent_memtable_write(false);
    options.set_allow_mmap_reads(!job.workloads[0].is_cold_lookup());
    // Universal compaction rewrites random keys less often. Levelled compaction never rewrites ascending ones.
    use Workload::{ColdHit, LifeLoad, Mixed, Scatter, Stage};
    if matches!(job.workloads[0].base(), Stage | Mixed | Scatter | ColdHit | LifeLoad) {
        options.set_compaction_style(DBCompactionStyle::Universal);
    }
    options
}

struct Settings {
    write: WriteOptions,
    read: ReadOptions,
    logs: bool,
}

impl Settings {
    fn new(job: &Job) -> Self {
        let logs = job.commits_often();
        let mut write = WriteOptions::default();
        write.disable_wal(!logs);
        Self { write, read: ReadOptions::default(), logs }
    }
}

/// The two kinds of database have the same methods, and no public trait in common.
macro_rules! make_durable {
    ($store:expr) => {
        if $store.settings.logs { $store.database.flush_wal(true) } else { $store.database.flush() }
    };
}

fn scan<D: DBAccess>(
    mut cursor: DBRawIteratorWithThreadMode<D>,
    after: &[u8],
    limit: usize,
    visit: OnRecord,
) -> Result<()> {
    cursor.seek(after);
    if cursor.key() == Some(after) {
        cursor.next();
    }
    for _ in 0..limit {
        let Some((key, value)) = cursor.item() else { break };
        visit(key, value);
        cursor.next();
    }
    Ok(cursor.status()?)
}

pub struct Plain {
    database: DB,
    settings: Settings,
    batch: WriteBatch,
}

impl Plain {
    pub fn open(job: &Job) -> Result<Self> {
        let database = DB::open(&database_options(job), job.dir.join("rocksdb"))?;
        Ok(Self { database, settings: Settings::new(job), batch: WriteBatch::default() })
    }

    fn write_batch(&mut self) -> Result<()> {
        if !self.batch.is_empty() {
            let next = WriteBatch::with_capacity_bytes(self.batch.size_in_bytes());
            self.database.write_opt(std::mem::replace(&mut self.batch, next), &self.settings.write)?;
        }
        Ok(())
    }
}

impl Store for Plain {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        self.statement(end, work)?;
        if end == End::Keep {
            make_durable!(self)?;
        }
        Ok(())
    }

    fn getter(&mut self) -> Result<Getter<'_>> {
        let database = &self.database;
        Ok(Box::new(move |keys, visit| {
            let options = ReadOptions::default();
            for key in keys {
                database.get_pinned_opt(key, &options)?.inspect(|value| visit(&key, value));
            }
            Ok(())
        }))
    }

    /// Synced writes that arrive together share one sync of the log.
    fn committer(&mut self) -> Result<Committer<'_>> {
        let database = &self.database;
        Ok(Box::new(move |key, value| {
            let mut synced = WriteOptions::default();
            synced.set_sync(true);
            Ok(database.put_opt(key, value, &synced)?)
        }))
    }

    fn settle(&mut self) -> Result<()> {
        Ok(self.database.wait_for_compact(&WaitForCompactOptions::default())?)
    }
}

impl Reader for Plain {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        self.write_batch()?;
        self.database.get_pinned_opt(key, &self.settings.read)?.as_deref().map(found);
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        self.write_batch()?;
        scan(self.database.raw_iterator(), after, limit, visit)
    }
}

impl Transaction for Plain {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.batch.put(key, value);
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.batch.delete(key);
        Ok(())
    }

    fn statement(&mut self, _: End, work: Writing) -> Result<()> {
        work(self)?;
        self.write_batch()
    }

    fn settle(&mut self) -> Result<()> {
        Store::settle(self)
    }
}

pub struct Transactional {
    database: OptimisticTransactionDB,
    settings: Settings,
}

impl Transactional {
    pub fn open(job: &Job) -> Result<Self> {
        let database = OptimisticTransactionDB::open(&database_options(job), job.dir.join("rocksdb"))?;
        Ok(Self { database, settings: Settings::new(job) })
    }
}

impl Store for Transactional {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        let transaction = self.database.transaction_opt(&self.settings.write, &OptimisticTransactionOptions::new());
        let mut open = Open { transaction, read: &self.settings.read };
        work(&mut open)?;
        if end == End::Keep {
            open.transaction.commit()?;
            make_durable!(self)?;
        }
        Ok(())
    }

    fn settle(&mut self) -> Result<()> {
        Ok(self.database.wait_for_compact(&WaitForCompactOptions::default())?)
    }
}

struct Open<'a> {
    transaction: rocksdb::Transaction<'a, OptimisticTransactionDB>,
    read: &'a ReadOptions,
}

impl Reader for Open<'_> {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        self.transaction.get_pinned_opt(key, self.read)?.as_deref().map(found);
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        scan(self.transaction.raw_iterator(), after, limit, visit)
    }
}

impl Transaction for Open<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.transaction.put(key, value)?)
    }

    fn statement(&mut self, end: End, work: Writing) -> Result<()> {
        self.transaction.set_savepoint();
        work(self)?;
        if end == End::Undo {
            self.transaction.rollback_to_savepoint()?;
        }
        Ok(())
    }
}
