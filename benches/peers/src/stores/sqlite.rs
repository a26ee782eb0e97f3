//! SQLite: one `WITHOUT ROWID` table, prepared statements, an exclusive lock, mapped reads, and the journal of each
//! savepoint in memory. Small commits use the write-ahead log, which syncs once; a large one would write twice with it.

use anyhow::Result;
use rusqlite::{CachedStatement, Connection};

use super::{End, OnRecord, OnValue, Reader, Store, Transaction, Writing};
use crate::catalog::Workload;
use crate::job::Job;

pub struct Sqlite(Connection);

impl Sqlite {
    pub fn open(job: &Job) -> Result<Self> {
        let connection = Connection::open(job.dir.join("sqlite"))?;
        let journal = if job.wants(Workload::SmallCommits) { "WAL" } else { "TRUNCATE" };
        let cache_kib = job.setup.memory_bytes() >> 10;
        connection.execute_batch(&format!(
            "PRAGMA locking_mode = EXCLUSIVE;
             PRAGMA journal_mode = {journal};
             PRAGMA synchronous = FULL;
             PRAGMA cache_size = -{cache_kib};
             PRAGMA mmap_size = 1099511627776;
             PRAGMA temp_store = MEMORY;
             CREATE TABLE records (key BLOB PRIMARY KEY, value BLOB) WITHOUT ROWID;"
        ))?;
        Ok(Self(connection))
    }
}

impl Store for Sqlite {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        let prepare = |sql| self.0.prepare_cached(sql);
        prepare("BEGIN")?.execute([])?;
        work(&mut Open {
            put: prepare("INSERT OR REPLACE INTO records VALUES (?, ?)")?,
            get: prepare("SELECT value FROM records WHERE key = ?")?,
            scan: prepare("SELECT key, value FROM records WHERE key > ? ORDER BY key")?,
            savepoint: prepare("SAVEPOINT statement")?,
            rollback: prepare("ROLLBACK TO statement")?,
            release: prepare("RELEASE statement")?,
        })?;
        prepare(if end == End::Keep { "COMMIT" } else { "ROLLBACK" })?.execute([])?;
        Ok(())
    }
}

struct Open<'a> {
    put: CachedStatement<'a>,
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
}

impl Transaction for Open<'_> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        self.put.execute([key, value])?;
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
