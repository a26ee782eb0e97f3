//! The file's one write transaction.

use std::panic::resume_unwind;
use std::sync::Arc;

use super::failure::{Fallible, Guarded, call, catch};
use super::format::{TableId, VERSION, VERSION_KEY};
use super::table::{Bytes, Table, Tables, WriteTable, table_named};
use crate::records::Space;

/// Dropping it aborts it, in time that follows what was written.
pub(crate) struct Writing(Guarded<redb::WriteTransaction>);

impl Writing {
    pub(super) fn new(transaction: redb::WriteTransaction) -> Self {
        Self(Guarded::new(transaction))
    }

    /// Spares the next opening a read of the whole file after a crash, and makes this commit slower.
    pub(crate) fn prepare_quick_repair(&mut self) {
        self.0.set_quick_repair(true);
    }

    /// Creates the table if it is missing.
    pub(crate) fn open(&self, id: TableId) -> Fallible<WriteTable<'_>> {
        let name = id.name();
        call(|| self.0.open_table(table_named(&name))).map(|tree| Table::new(id, Some(tree)))
    }

    pub(crate) fn delete(&self, space: Space) -> Fallible<()> {
        let names = [TableId::Records(space), TableId::Chunks(space)].map(TableId::name);
        names.iter().try_for_each(|name| call(|| self.0.delete_table(table_named(name))).map(drop))
    }

    pub(crate) fn write_version(&self) -> Fallible<()> {
        self.open(TableId::Version)?.replace(VERSION_KEY, Some(&VERSION.to_be_bytes()), &mut Vec::new()).map(drop)
    }

    /// After an error the commit may be durable all the same.
    pub(crate) fn commit(self) -> Fallible<()> {
        call(|| self.0.into_inner().commit())
    }

    /// Ends it without a rollback, for when redb's state in memory cannot be trusted with one.
    pub(super) fn leak_pages(self) {
        // redb skips the rollback while a thread unwinds, and has the next opening find the pages.
        let _ = catch(|| {
            let _transaction = self.0.into_inner();
            resume_unwind(Box::new(()))
        });
    }
}

impl Tables for Writing {
    type Tree<'a> = redb::Table<'a, Bytes, Bytes>;

    fn table(&self, id: TableId) -> Fallible<Arc<WriteTable<'_>>> {
        self.open(id).map(Arc::new)
    }
}
