//! Overspill, through its public API and with its defaults: bare `Records` for work that is never committed, and a
//! database for the rest.

mod tables;

use anyhow::{Context, Result, ensure};
use overspill::{
    Budget, Database, Durability, FileReads, Index, IndexKey, Keyspace, Pages, Records, Row, RowId, Scan, SecretKey,
    Table, TransactionOptions, Uniqueness, Writable,
};

use self::tables::WideTable;
use super::{Committer, End, Getter, OnRecord, OnValue, Reader, Statement, Store, Transaction, Writing, plain_entry};
use crate::catalog::StoreName;
use crate::data::{PLAIN_KEYS, ascending_key, plain_key, unique_key};
use crate::job::{Compression, Job, Usage};
use crate::rows::TableRow;
use crate::tally::WRONG_ANSWER;

pub fn open(job: &Job) -> Result<Box<dyn Store>> {
    let budget = budget(job)?;
    if !job.workloads[0].is_durable() {
        return Ok(Box::new(Open {
            store: Records::new(&budget)?,
            keyspace: (),
            table: None,
            tables: Vec::new(),
            budget,
        }));
    }
    let builder = Database::builder().reads(if job.setup.is_mapped { FileReads::Mapped } else { FileReads::Plain });
    let builder = if job.setup.is_encrypted { builder.key(SecretKey::new([1; 32])) } else { builder };
    let database = builder.open(job.dir.join("overspill"), &budget)?;
    let mut setup = database.begin()?;
    let keyspace = setup.keyspace("records").or_else(|_| setup.create_keyspace("records"))?;
    setup.commit()?;
    Ok(Box::new(Durable { database, keyspace, table: None, tables: Vec::new() }))
}

pub fn budget(job: &Job) -> Result<Budget> {
    let setup = &job.setup;
    let compression = match (job.store, setup.compression) {
        (StoreName::OverspillZstd, _) | (_, Compression::Zstd) => overspill::Compression::Zstd(setup.zstd_level),
        (_, Compression::None) => overspill::Compression::None,
        (_, Compression::Auto) => overspill::Compression::Auto,
    };
    let mut builder = Budget::builder().memory(setup.memory_bytes() as u64).temp_dir(&job.dir).compression(compression);
    if let Some(threads) = setup.threads {
        builder = builder.background_threads(threads);
    }
    let budget = builder.build()?;
    #[cfg(overspill_testing)]
    if let Some(speed) = setup.disk_megabytes_per_second {
        overspill::testing::throttle_writes(&budget, u64::from(speed) * 1_000_000);
    }
    Ok(budget)
}

fn usage(budget: &Budget) -> Option<Usage> {
    let usage = budget.usage();
    let (peak_memory_bytes, peak_temp_bytes) = (usage.peak_memory_bytes(), usage.peak_temp_bytes());
    Some(Usage { peak_memory_bytes, peak_temp_bytes, spills: usage.spills(), merges: usage.merges() })
}

#[derive(Clone, Copy)]
struct IndexedTable {
    rows: Table,
    unique: Index,
    plain: Index,
}

impl IndexedTable {
    fn new(store: &mut impl Writable, rows: Table) -> Result<Self> {
        let unique = rows.add_index(store, "unique", Uniqueness::Unique)?;
        Ok(Self { rows, unique, plain: rows.add_index(store, "plain", Uniqueness::Plain)? })
    }
}

impl Store for Open<Records> {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        ensure!(end == End::Undo, "private records cannot commit");
        work(self)
    }

    fn create_table(&mut self) -> Result<()> {
        let rows = Table::stage(&mut self.store)?;
        self.table = Some(IndexedTable::new(&mut self.store, rows)?);
        Ok(())
    }

    fn open_tables(&mut self, count: u8) -> Result<()> {
        for _ in 0..count {
            let rows = Table::stage(&mut self.store)?;
            self.tables.push(WideTable::open(&mut self.store, rows)?);
        }
        Ok(())
    }
}

struct Durable {
    database: Database,
    keyspace: Keyspace,
    table: Option<IndexedTable>,
    tables: Vec<WideTable>,
}

impl Durable {
    fn begin(&self, durability: Durability) -> Result<Open<overspill::Transaction>> {
        let (budget, tables) = (self.database.budget().clone(), self.tables.clone());
        Ok(Open {
            store: self.database.begin_with(TransactionOptions::new().durability(durability))?,
            keyspace: self.keyspace,
            table: self.table,
            tables,
            budget,
        })
    }
}

impl Store for Durable {
    fn transaction(&mut self, end: End, work: Writing) -> Result<()> {
        let mut open = self.begin(if end == End::Defer { Durability::Deferred } else { Durability::Immediate })?;
        work(&mut open)?;
        if end != End::Undo {
            open.store.commit()?;
        }
        Ok(())
    }

    fn create_table(&mut self) -> Result<()> {
        let mut setup = self.database.begin()?;
        let rows = setup.create_table("rows")?;
        self.table = Some(IndexedTable::new(&mut setup, rows)?);
        setup.commit()?;
        Ok(())
    }

    fn open_tables(&mut self, count: u8) -> Result<()> {
        let mut setup = self.database.begin()?;
        for name in (0..count).map(|number| format!("t{number}")) {
            let rows = setup.table(&name).or_else(|_| setup.create_table(&name))?;
            self.tables.push(WideTable::open(&mut setup, rows)?);
        }
        setup.commit()?;
        Ok(())
    }

    fn execute(&mut self, statement: Statement) -> Result<()> {
        let mut transaction = self.database.begin()?;
        transaction.transact(|transaction| tables::execute(transaction, &self.tables, statement))?;
        transaction.commit()?;
        Ok(())
    }

    fn getter(&mut self) -> Result<Getter<'_>> {
        Ok(Box::new(|keys, visit| self.begin(Durability::Immediate)?.get_each(keys, visit)))
    }

    fn committer(&mut self) -> Result<Committer<'_>> {
        Ok(Box::new(|key, value| {
            let mut transaction = self.database.begin()?;
            transaction.put(self.keyspace, key, value)?;
            transaction.commit()?;
            Ok(())
        }))
    }

    fn settle(&mut self) -> Result<()> {
        self.database.budget().wait_for_background();
        Ok(())
    }

    fn usage(&self) -> Option<Usage> {
        usage(self.database.budget())
    }
}

/// The calls in which bare records and a transaction differ.
trait Keys: Writable {
    type Keyspace: Copy;

    fn put(&mut self, keyspace: Self::Keyspace, key: &[u8], value: &[u8]) -> overspill::Result<()>;
    fn delete(&mut self, keyspace: Self::Keyspace, key: &[u8]) -> overspill::Result<()>;
    fn get(&self, keyspace: Self::Keyspace, key: &[u8]) -> overspill::Result<Option<Vec<u8>>>;
    fn get_many(&self, keyspace: Self::Keyspace, keys: &[&[u8]]) -> overspill::Result<Vec<Option<Vec<u8>>>>;
    fn scan(&self, keyspace: Self::Keyspace, scan: Scan) -> Pages;
    fn scan_snapshot(&self, keyspace: Self::Keyspace, scan: Scan) -> overspill::Result<Pages>;
}

impl Keys for Records {
    type Keyspace = ();

    fn put(&mut self, (): (), key: &[u8], value: &[u8]) -> overspill::Result<()> {
        self.put(key, value)
    }

    fn delete(&mut self, (): (), key: &[u8]) -> overspill::Result<()> {
        self.delete(key)
    }

    fn get(&self, (): (), key: &[u8]) -> overspill::Result<Option<Vec<u8>>> {
        Ok(self.get(key)?.found())
    }

    fn get_many(&self, (): (), keys: &[&[u8]]) -> overspill::Result<Vec<Option<Vec<u8>>>> {
        Ok(self.get_many(keys)?.into_iter().map(overspill::Lookup::found).collect())
    }

    fn scan(&self, (): (), scan: Scan) -> Pages {
        self.scan(scan)
    }

    fn scan_snapshot(&self, (): (), scan: Scan) -> overspill::Result<Pages> {
        Ok(self.snapshot()?.scan(scan))
    }
}

impl Keys for overspill::Transaction {
    type Keyspace = Keyspace;

    fn put(&mut self, keyspace: Keyspace, key: &[u8], value: &[u8]) -> overspill::Result<()> {
        self.put(keyspace, key, value)
    }

    fn delete(&mut self, keyspace: Keyspace, key: &[u8]) -> overspill::Result<()> {
        self.delete(keyspace, key)
    }

    fn get(&self, keyspace: Keyspace, key: &[u8]) -> overspill::Result<Option<Vec<u8>>> {
        self.get(keyspace, key)
    }

    fn get_many(&self, keyspace: Keyspace, keys: &[&[u8]]) -> overspill::Result<Vec<Option<Vec<u8>>>> {
        self.get_many(keyspace, keys)
    }

    fn scan(&self, keyspace: Keyspace, scan: Scan) -> Pages {
        self.scan(keyspace, scan)
    }

    fn scan_snapshot(&self, keyspace: Keyspace, scan: Scan) -> overspill::Result<Pages> {
        Ok(self.snapshot()?.scan(keyspace, scan))
    }
}

struct Open<S: Keys> {
    store: S,
    keyspace: S::Keyspace,
    table: Option<IndexedTable>,
    tables: Vec<WideTable>,
    budget: Budget,
}

impl<S: Keys> Reader for Open<S> {
    fn get(&mut self, key: &[u8], found: OnValue) -> Result<()> {
        self.store.get(self.keyspace, key)?.as_deref().map(found);
        Ok(())
    }

    fn get_many(&mut self, keys: &[&[u8]], visit: OnRecord) -> Result<()> {
        let answers = keys.iter().zip(self.store.get_many(self.keyspace, keys)?);
        answers.for_each(|(key, value)| value.iter().for_each(|value| visit(key, value)));
        Ok(())
    }

    fn scan(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        visit_pages(self.store.scan(self.keyspace, Scan::all().after(after).limit(limit as u64)), visit)
    }

    fn scan_table(&mut self, visit: OnRecord) -> Result<()> {
        let (store, table) = (&self.store, self.table.context("there is no table")?);
        let mut rows = 0;
        for page in table.rows.scan(store, Scan::all()) {
            for (id, row) in page?.iter() {
                visit(&ascending_key(id.get()), row.map_or(&[], |row| row.data()));
                rows += 1;
            }
        }
        ensure!(table.rows.count(store)? == rows, "{WRONG_ANSWER}: the count of rows is not {rows}");
        for page in table.unique.scan(store, Scan::all()) {
            for entry in page?.iter() {
                visit(&[b"u", entry.key()].concat(), entry.row_id().as_ref());
                if entry.row_id().get() % 1_000 == 0 {
                    ensure!(table.unique.count(store, entry.key())? == 1, "{WRONG_ANSWER}: a unique count is not 1");
                }
            }
        }
        for key in (0..PLAIN_KEYS).map(u64::to_be_bytes) {
            let mut entries = 0;
            for page in table.plain.entries(store, key, Scan::all()) {
                for entry in page?.iter() {
                    visit(&plain_entry(&key, entry.row_id().get()), &[]);
                    entries += 1;
                }
            }
            ensure!(table.plain.count(store, key)? == entries, "{WRONG_ANSWER}: the count of {key:?} is not {entries}");
        }
        Ok(())
    }

    fn scan_tables(&mut self, visit: OnRecord) -> Result<()> {
        self.tables.iter().zip(0..).try_for_each(|(table, number)| table.scan(&self.store, number, visit))
    }

    fn finish_merges(&self) {
        self.budget.wait_for_background();
    }

    fn usage(&self) -> Option<Usage> {
        usage(&self.budget)
    }
}

impl<S: Keys> Transaction for Open<S> {
    fn put(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        Ok(self.store.put(self.keyspace, key, value)?)
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        Ok(self.store.delete(self.keyspace, key)?)
    }

    fn statement(&mut self, end: End, work: Writing) -> Result<()> {
        let savepoint = self.store.savepoint()?;
        work(self)?;
        if end == End::Undo {
            self.store.rollback_to(savepoint)?;
        }
        Ok(self.store.release(savepoint)?)
    }

    fn stage(&mut self, row: u64, value: &[u8]) -> Result<()> {
        let table = self.table.context("there is no table")?;
        let (unique, plain) = (unique_key(row), plain_key(row));
        let keys = [IndexKey::new(table.unique, &unique), IndexKey::new(table.plain, &plain)];
        Ok(table.rows.put(&mut self.store, RowId::new(row), Row::new(value).with_keys(&keys))?)
    }

    fn insert(&mut self, row: &TableRow) -> Result<()> {
        Ok(self.tables[usize::from(row.table)].insert(&mut self.store, row)?)
    }

    fn scan_snapshot(&mut self, after: &[u8], limit: usize, visit: OnRecord) -> Result<()> {
        visit_pages(self.store.scan_snapshot(self.keyspace, Scan::all().after(after).limit(limit as u64))?, visit)
    }

    fn settle(&mut self) -> Result<()> {
        self.budget.wait_for_background();
        Ok(())
    }
}

fn visit_pages(pages: Pages, visit: OnRecord) -> Result<()> {
    for page in pages {
        page?.iter().for_each(|record| visit(record.key(), record.value().unwrap_or_default()));
    }
    Ok(())
}
