//! What the names in one snapshot mean. Calls that return a `Result` may block.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::error::Result;
use overspill::{Collection, IndexInfo, Table, TransactionSnapshot};
use parking_lot::Mutex;

use crate::error::{OrSqlError, if_found};
use crate::format::{Relation, Sequence, ViewDefinition, is_definition};
use crate::table::{Store, StoredTable};

/// A connection forgets the definitions that it has parsed when they are this many.
const MOST_PARSED: usize = 4096;

#[derive(Clone, Debug)]
pub(crate) struct Snapshots {
    pub durable: TransactionSnapshot,
    pub temporary: Option<TransactionSnapshot>,
}

#[derive(Clone, Debug)]
pub(crate) enum Stored {
    Table(Arc<StoredTable>),
    View(Store, Arc<ViewDefinition>),
    Sequence(Store, Arc<Sequence>),
    Collection(Collection),
}

/// All that a name has in the database. While this stays the same, so does what was planned from it.
#[derive(Debug, PartialEq, Eq)]
struct Record {
    store: Store,
    handle: Table,
    metadata: Vec<u8>,
    indexes: Vec<IndexInfo>,
}

impl Record {
    fn read(snapshot: &TransactionSnapshot, store: Store, name: &str) -> Result<Option<Self>> {
        let Some(handle) = if_found(snapshot.table(name))? else { return Ok(None) };
        let (metadata, indexes) = (handle.metadata(snapshot).or_sql_error()?, handle.indexes(snapshot).or_sql_error()?);
        Ok(Some(Self { store, handle, metadata, indexes }))
    }

    fn parse(&self, name: &str) -> Result<Stored> {
        Ok(match Relation::from_metadata(name, &self.metadata)? {
            Relation::Table(definition) => {
                Stored::Table(Arc::new(StoredTable::open(name, self.store, self.handle, definition, &self.indexes)?))
            }
            Relation::View(view) => Stored::View(self.store, Arc::new(view)),
            Relation::Sequence(sequence) => Stored::Sequence(self.store, Arc::new(sequence)),
        })
    }
}

pub(super) fn read_relation(snapshot: &TransactionSnapshot, store: Store, name: &str) -> Result<Option<Stored>> {
    Record::read(snapshot, store, name)?.map(|record| record.parse(name)).transpose()
}

impl Snapshots {
    pub fn of(&self, store: Store) -> Option<&TransactionSnapshot> {
        match store {
            Store::Durable => Some(&self.durable),
            Store::Temporary => self.temporary.as_ref(),
        }
    }

    /// The first of `stores` that has the name.
    fn record(&self, stores: &[Store], name: &str) -> Result<Option<Record>> {
        let mut records = stores.iter().filter_map(|&store| Record::read(self.of(store)?, store, name).transpose());
        records.next().transpose()
    }
}

impl Stored {
    pub fn store(&self) -> Store {
        match self {
            Self::Table(table) => table.store,
            Self::View(store, _) | Self::Sequence(store, _) => *store,
            Self::Collection(_) => Store::Durable,
        }
    }

    pub fn noun(&self) -> &'static str {
        match self {
            Self::Table(_) => "table",
            Self::View(..) => "view",
            Self::Sequence(..) => "sequence",
            Self::Collection(_) => "collection",
        }
    }
}

/// The definitions that a connection has parsed.
#[derive(Debug, Default)]
pub(crate) struct ParsedRelations(Mutex<HashMap<String, (Arc<Record>, Stored)>>);

/// The names that a plan has looked up, and what it found.
#[derive(Debug, Default)]
pub(crate) struct Premises(HashMap<(&'static [Store], String), Option<Arc<Record>>>);

impl Premises {
    pub fn has_temporary(&self) -> bool {
        self.0.values().flatten().any(|record| record.store == Store::Temporary)
    }

    pub fn hold_in(&self, snapshots: &Snapshots) -> Result<bool> {
        for ((stores, name), record) in &self.0 {
            if snapshots.record(stores, name)?.as_ref() != record.as_deref() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

#[derive(Debug)]
pub(crate) struct Relations {
    pub snapshots: Snapshots,
    parsed: Arc<ParsedRelations>,
    premises: Mutex<Premises>,
}

impl Relations {
    pub fn new(snapshots: Snapshots, parsed: Arc<ParsedRelations>) -> Self {
        Self { snapshots, parsed, premises: Mutex::default() }
    }

    /// A temporary table hides a durable one, and that a collection.
    pub fn find(&self, name: &str) -> Result<Option<Stored>> {
        match self.find_among(&[Store::Temporary, Store::Durable], name)? {
            None => Ok(if_found(self.snapshots.durable.collection(name))?.map(Stored::Collection)),
            found => Ok(found),
        }
    }

    pub fn find_in(&self, store: Store, name: &str) -> Result<Option<Stored>> {
        self.find_among(if store == Store::Durable { &[Store::Durable] } else { &[Store::Temporary] }, name)
    }

    fn find_among(&self, stores: &'static [Store], name: &str) -> Result<Option<Stored>> {
        let record = self.snapshots.record(stores, name)?.map(Arc::new);
        self.premises.lock().0.insert((stores, name.to_owned()), record.clone());
        record.map(|record| self.parse(name, record)).transpose()
    }

    fn parse(&self, name: &str, record: Arc<Record>) -> Result<Stored> {
        let mut parsed = self.parsed.0.lock();
        if let Some((_, stored)) = parsed.get(name).filter(|(known, _)| *known == record) {
            return Ok(stored.clone());
        }
        if parsed.len() == MOST_PARSED {
            parsed.clear();
        }
        record.parse(name).inspect(|stored| _ = parsed.insert(name.to_owned(), (record, stored.clone())))
    }

    /// The tables, views and sequences of `store`, in the order of their names. Other programs' tables are left out.
    pub fn all_in(&self, store: Store) -> Result<Vec<(String, Stored)>> {
        let (Some(snapshot), mut all) = (self.snapshots.of(store), Vec::new()) else { return Ok(Vec::new()) };
        for name in snapshot.table_names().or_sql_error()? {
            if let Some(record) = Record::read(snapshot, store, &name)?.filter(|found| is_definition(&found.metadata)) {
                let stored = self.parse(&name, Arc::new(record))?;
                all.push((name, stored));
            }
        }
        Ok(all)
    }

    /// Those of both stores, the temporary ones first.
    pub fn all(&self) -> Result<Vec<(String, Stored)>> {
        Ok([self.all_in(Store::Temporary)?, self.all_in(Store::Durable)?].concat())
    }

    pub fn take_premises(&self) -> Premises {
        std::mem::take(&mut self.premises.lock())
    }

    pub(super) fn only_durable(&self) -> Self {
        Self::new(Snapshots { durable: self.snapshots.durable.clone(), temporary: None }, self.parsed.clone())
    }
}
