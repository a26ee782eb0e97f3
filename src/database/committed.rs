//! One moment of the database, as the base under a transaction's records.

use std::any::Any;
use std::ops::Bound;
use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;
use redb::ReadableTable;

use super::redb::chunks;
use super::redb::engine::{Bytes, Fallible, table_named};
use super::redb::format::{CommitNumber, Payload, Stored, TableId, WHOLE_VALUE_BYTES, lookup};
use super::shared::Shared;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Base, Batch, KeyRange, Space, View};
use crate::registry::RegistryUse;
use crate::run::{Direction, ValueKind};

const MOST_OPEN_TABLES: usize = 256;
/// An index key in which every byte is escaped, with a row ID.
const MOST_STORED_KEY_BYTES: usize = 2 * crate::MAX_KEY_BYTES + 10;

type ReadTable = redb::ReadOnlyTable<Bytes, Bytes>;

pub(super) struct Committed {
    /// `None` for a table that nothing was ever committed to.
    tables: RwLock<HashMap<TableId, Option<Arc<ReadTable>>>>,
    pub read: redb::ReadTransaction,
    pub registry: RegistryUse,
    /// Last, since dropping redb's database closes its read transactions.
    pub database: Arc<Shared>,
}

impl Committed {
    pub(super) fn begin(database: &Arc<Shared>) -> Result<Arc<Self>> {
        let read = database.engine.guard(|| database.engine.begin_read())?;
        let registry = RegistryUse::new(database.registry.clone());
        Ok(Arc::new(Self { tables: RwLock::default(), read, registry, database: database.clone() }))
    }

    /// The database under `view`.
    #[inline]
    pub(super) fn under(view: &View) -> Result<&Self> {
        let committed = view.base().and_then(|base| (base as &dyn Any).downcast_ref());
        committed.ok_or_else(|| Error::new(ErrorKind::InvalidHandle, "the handle belongs to a database"))
    }

    #[inline]
    fn table(&self, id: TableId) -> Fallible<Option<Arc<ReadTable>>> {
        if let Some(table) = self.tables.read().get(&id) {
            return Ok(table.clone());
        }
        let table = open_table(&self.read, id)?.map(Arc::new);
        let mut tables = self.tables.write();
        if tables.len() >= MOST_OPEN_TABLES {
            tables.clear();
        }
        tables.insert(id, table.clone());
        Ok(table)
    }

    #[inline]
    pub(super) fn lookup<T>(
        &self,
        space: Space,
        key: &[u8],
        read: impl FnOnce(Stored<'_>) -> Fallible<T>,
    ) -> Fallible<Option<T>> {
        self.table(TableId::Records(space))?.map_or(Ok(None), |table| lookup(&*table, space, key, read))
    }

    /// The number of the commit that wrote a key.
    pub(super) fn stamp(&self, space: Space, key: &[u8]) -> Fallible<Option<CommitNumber>> {
        self.lookup(space, key, |stored| Ok(stored.commit))
    }
}

pub(super) fn open_table(read: &redb::ReadTransaction, id: TableId) -> Fallible<Option<ReadTable>> {
    match read.open_table(table_named(&id.name())) {
        Err(redb::TableError::TableDoesNotExist(_)) => Ok(None),
        table => Ok(Some(table?)),
    }
}

impl Base for Committed {
    fn get(&self, space: Space, key: &[u8], out: Option<&mut Vec<u8>>) -> Result<bool> {
        let append = |stored: Stored<'_>| match (stored.payload, out) {
            (_, None) => Ok(()),
            (Payload::Whole(value), Some(out)) => {
                out.extend_from_slice(value);
                Ok(())
            }
            (Payload::Chunked(chunked), Some(out)) => {
                let table =
                    self.table(TableId::Chunks(space))?.ok_or_else(|| Error::corrupt("a large value has no chunks"))?;
                chunks::read(&*table, space, stored.commit, chunked, out)
            }
        };
        self.database.engine.guard(|| Ok(self.lookup(space, key, append)?.is_some()))
    }

    fn fill(&self, space: Space, range: &KeyRange, direction: Direction, batch: &mut Batch) -> Result<()> {
        self.database.engine.guard(|| {
            let Some(table) = self.table(TableId::Records(space))?.filter(|_| !range.is_empty()) else { return Ok(()) };
            let end = range.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
            let mut records = table.range((Bound::Included(&range.start[..]), end))?;
            let mut previous = None;
            while !batch.is_full() {
                let next = if direction == Direction::Forward { records.next() } else { records.next_back() };
                let Some((key_guard, bytes)) = next.transpose()? else { break };
                let key = key_guard.value();
                // A damaged page can lead anywhere, and a scan that goes backward would never end.
                let is_in_order = previous.as_ref().map_or_else(
                    || range.contains(key),
                    |previous: &redb::AccessGuard<'_, Bytes>| match direction {
                        Direction::Forward => previous.value() < key,
                        Direction::Reverse => previous.value() > key,
                    },
                );
                if !is_in_order || key.len() > MOST_STORED_KEY_BYTES {
                    return Err(Error::corrupt("a table's keys are out of order").into());
                }
                match Stored::decode(space, key, bytes.value())?.payload {
                    Payload::Whole(value) if value.len() <= WHOLE_VALUE_BYTES => {
                        batch.push(key, ValueKind::Inline, value)
                    }
                    _ => batch.push(key, ValueKind::Large, &[]),
                }
                previous = Some(key_guard);
            }
            Ok(())
        })
    }
}
