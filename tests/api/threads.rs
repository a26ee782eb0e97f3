//! Handles own their state, and can be moved and shared between threads.

use std::fmt::Debug;
use std::thread;

use overspill::*;

/// Fails to compile unless each type is `Send + Sync + Debug + 'static`.
macro_rules! assert_shareable {
    ($($type:ty),* $(,)?) => {
        const _: () = {
            const fn shareable<T: Send + Sync + Debug + 'static>() {}
            $(shareable::<$type>();)*
        };
    };
}

assert_shareable! {
    Budget, BudgetBuilder, CancelToken, Usage, Error,
    MemoryReservation, SpillFile, SpillFileReader, SpillFileWriter,
    Statement<'static, Records>, Statement<'static, Transaction>,
    Records, Savepoint, Snapshot, Scan, Lookup, Page, Pages,
    Table, Index, IndexInfo, IndexKey<'static>, Row<'static>, OwnedRow, UniqueViolation,
    RowPage, Pages<RowPage>, PresencePage, Pages<PresencePage>,
    EntryPage, Pages<EntryPage>, IndexedRowPage, Pages<IndexedRowPage>,
    Database, DatabaseBuilder, Transaction, TransactionSnapshot, Receipt, CommitToken, CheckReport,
    Keyspace, Collection, Segment, StoredDocument, DocumentPage, Pages<DocumentPage>,
    Document, Value, FieldPath, Fields,
}

#[cfg(feature = "publish")]
assert_shareable! {
    publish::ResultStore, publish::ResultStoreBuilder, publish::S3Options, publish::Topology,
    publish::ResultReader, publish::CollectionReader, publish::ResultPages, publish::ResultPages<DocumentPage>,
    publish::Location, publish::Listing, publish::Registration, publish::Retention,
}

#[cfg(feature = "cluster")]
assert_shareable! {
    cluster::Client, cluster::ShardClient, cluster::ShardPages, cluster::Worker, cluster::WorkerBuilder,
    cluster::Manager, cluster::ManagerBuilder, cluster::NatsOptions, cluster::Settings, cluster::Assignment,
    cluster::StreamConsumer, cluster::Message, cluster::UpdatableSource, cluster::Watcher, cluster::Incoming,
}

/// Undoes a write, and counts on another thread what a snapshot had seen of it.
fn count_undone_rows(table: Table, store: &mut impl Writable) -> Result<u64> {
    let savepoint = store.savepoint()?;
    store.transact(|store| table.append(store, Row::new("undone")))?;
    let snapshot = store.snapshot()?;
    store.rollback_to(savepoint)?;
    store.release(savepoint)?;
    assert_eq!(table.count(store)?, 0);
    thread::spawn(move || table.count(&snapshot.snapshot()?)).join().unwrap()
}

#[test]
fn generic_code_takes_savepoints_and_sends_snapshots_of_either_store() {
    let (dir, budget) = (tempfile::tempdir().unwrap(), Budget::default());
    let mut records = Records::new(&budget).unwrap();
    assert_eq!(count_undone_rows(Table::stage(&mut records).unwrap(), &mut records).unwrap(), 1);

    let mut transaction = Database::open(dir.path().join("a.db"), &budget).unwrap().begin().unwrap();
    let table = transaction.create_table("table").unwrap();
    assert_eq!(thread::spawn(move || count_undone_rows(table, &mut transaction)).join().unwrap().unwrap(), 1);
}
