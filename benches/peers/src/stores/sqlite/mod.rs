//! SQLite: keys in a `WITHOUT ROWID` table, prepared statements, an exclusive lock, mapped reads, and savepoint
//! journals in memory. Small commits use the write-ahead log, which syncs once; a large one would write twice with it.
//! Cold lookups do without the mapping, whose faults read far around them.

mod tables;

use std::sync::Mutex;

use anyhow::{Result, anyhow};
use rusqlite::{CachedStatement, Connection};

use super::{Committer, End, OnRecord, OnValue, Reader, Statement, Store, Transaction, Writing};
use crate::job::Job;
use crate::rows::TableRow;

pub struct Sqlite {
    connection: Connection,
    table_count: u8,
}

impl Sqlite {
    pub fn open(job: &Job) -> Result<Self> {
        let connection = Connection::open(job.dir.join("sqlite"))?;
        let journal = if job.commits_often() { "WAL" } else { "TRUNCATE" };
        let cache_kib = job.setup.memory_bytes() >> 10;
        let mapped_bytes: u64 = if job.workloads[0].is_cold_lookup() { 0 } else { 1 << 40 };
        connection.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA journal_mode = {journal};
             PRAGMA synchronous = FULL;
             PRAGMA cache_size = -{cache_kib};
             PRAGMA mmap_size = {mapped_bytes};
             PRAGMA temp_store = MEMORY;
             CREATE TABLE IF NOT EXISTS records (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID;"
        ))?;
        Ok(Self { connection, table_count: 0 })
    }
}

impl Store for Sqlite {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        let prepare = |sql: &str| self.connection.prepare_cached(sql);
        prepare("BEGIN")?.execute([])?;
        work(&mut Open {
            connection: &self.connection,
            inserts: (0..self.table_count)
                .map(|table| prepare(&tables::insert_sql(table)))
                .collect::<Result<_, _>>()?,
            put: prepare("INSERT OR REPLACE INTO records VALUES (?, ?)")?,
            delete: prepare("DELETE FROM records WHERE key = ?")?,
            get: prepare("SELECT value FROM records WHERE key = ?")?,
            scan: prepare("SELECT key, value FROM records WHERE key > ? ORDER BY key")?,
            savepoint: prepare("SAVEPOINT statement")?,
            rollback: prepare("ROLLBACK TO statement")?,
            release: prepare("RELEASE statement")?,
        })?;
        prepare(if end == End::Undo { "ROLLBACK" } else { "COMMIT" })?.execute([])?;
        Ok(())
    }

    fn open_tables(&mut self, count: u8) -> Result<()> {
        self.table_count = count;
        (0..count).try_for_each(|table| tables::create(&self.connection, table))
    }

    fn execute(&mut self, statement: Statement) -> Result<()> {
        tables::execute(&self.connection, statement)
    }

    /// SQLite has one writer at a time, and a mutex hands over sooner than its busy handler would.
    fn committer(&mut self) -> Result<Committer<'_>> {
        let store = Mutex::new(self);
        Ok(Box::new(move |key, value| {
            let mut store = store.lock().map_err(|_| anyhow!("another committer panicked"))?;
            store.transaction(End::Keep, &mut |transaction| transaction.put(key, value))
        }))
    }
}

struct Open<'a> {
    connection: &'a Connection,
    /// One for each table.
    inserts: Vec<CachedStatement<'a>>,
    put: CachedStatement<'a>,
    delete: CachedStatement<'a>,
    get: CachedStatement<'a>,
    scan: CachedStatement<'a>,
    savepoint: CachedStatement<'a>,
    rollback: CachedStatement<'a>,
    release: CachedStatement<'a>,
}

impl Reader for Open<'_> {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        if let Some(row) = self.get.query([key])?.next()? {
            found(row.get_ref(0)?.as_blob()?);
        }
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        let mut rows = self.scan.query([after])?;
        for _ in 0..limit {
            let Some(row) = rows.next()? else { break };
            visit(row.get_ref(0)?.as_blob()?, row.get_ref(1)?.as_blob()?);
        }
        Ok(())
    }

    fn scan_tables(&mut self, visit: OnRecord) -> Result<()> {
        (0..self.inserts.len() as u8).try_for_each(|table| tables::scan(self.connection, table, visit))
    }
}

impl Transaction for Open<'_> {
    fn insert(&mut self, row: &TableRow) -> Result<()> {
        tables::insert(&mut self.inserts[usize::from(row.table)], row)
    }

    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.put.execute([key, value])?;
        Ok(())
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.delete.execute([key])?;
        Ok(())
    }

    fn statement(&mut self, end: End, work: Writing) -> Result<()> {
        self.savepoint.execute([])?;
        work(self)?;
        if end == End::Undo {
            self.rollback.execute([])?;
        }
        self.release.execute([])?;
        Ok(())
    }
}
