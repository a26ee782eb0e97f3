//! The tables and collections of one snapshot, by name.

use std::sync::{Arc, OnceLock};

use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use overspill::{Collection, Table, TransactionSnapshot};

use super::provider::Provider;
use crate::blocking::{self, CancelOnDrop};
use crate::collection::{CollectionSource, ColumnCache};
use crate::error::{OrSqlError, if_found};
use crate::format::is_definition;
use crate::scan::Source;
use crate::table::{StoredTable, TableSource, View};

/// The name under which a statement's query finds the table that the statement changes.
pub(crate) const TARGET: &str = "overspill_target";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Stored {
    Table(Table),
    Collection(Collection),
}

/// Calls that are not `async` and return a `Result` may block.
#[derive(Debug)]
pub(crate) struct Tables {
    pub snapshot: TransactionSnapshot,
    columns: Arc<ColumnCache>,
    batch_bytes: usize,
    target: OnceLock<Arc<dyn TableProvider>>,
}

impl Tables {
    pub fn new(snapshot: TransactionSnapshot, columns: Arc<ColumnCache>, batch_bytes: usize) -> Self {
        Self { snapshot, columns, batch_bytes, target: OnceLock::new() }
    }

    pub fn find(&self, name: &str) -> Result<Option<Stored>> {
        match if_found(self.snapshot.table(name))? {
            Some(table) => Ok(Some(Stored::Table(table))),
            None => Ok(if_found(self.snapshot.collection(name))?.map(Stored::Collection)),
        }
    }

    /// Leaves out the tables of other programs.
    pub fn sql_tables(&self) -> Result<Vec<(String, Table)>> {
        let mut tables = Vec::new();
        for name in self.snapshot.table_names().or_sql_error()? {
            let table = self.snapshot.table(&name).or_sql_error()?;
            if is_definition(&table.metadata(&self.snapshot).or_sql_error()?) {
                tables.push((name, table));
            }
        }
        Ok(tables)
    }

    pub fn names(&self) -> Result<Vec<String>> {
        let mut names = self.snapshot.collection_names().or_sql_error()?;
        names.extend(self.sql_tables()?.into_iter().map(|(name, _)| name));
        names.sort_unstable();
        names.dedup();
        Ok(names)
    }

    pub async fn source(self: &Arc<Self>, name: &str) -> Result<Option<Arc<dyn Source>>> {
        let (tables, name, cancel) = (self.clone(), name.to_owned(), CancelOnDrop::default());
        let token = cancel.token();
        let open = move || {
            let snapshot = tables.snapshot.clone();
            let source: Arc<dyn Source> = match tables.find(&name)? {
                None => return Ok(None),
                Some(Stored::Table(handle)) => {
                    let table = Arc::new(StoredTable::open(&snapshot, &name, handle)?);
                    Arc::new(TableSource::new(table, snapshot, View::Query))
                }
                Some(Stored::Collection(handle)) => {
                    Arc::new(CollectionSource::open(snapshot, &name, handle, tables.columns.clone(), token)?)
                }
            };
            Ok(Some(source))
        };
        blocking::spawn(open).await
    }

    pub fn provider(&self, source: Arc<dyn Source>) -> Arc<dyn TableProvider> {
        Arc::new(Provider { source, batch_bytes: self.batch_bytes })
    }

    /// A statement has one target.
    pub fn set_target(&self, provider: Arc<dyn TableProvider>) {
        let is_first = self.target.set(provider).is_ok();
        debug_assert!(is_first);
    }

    pub(super) fn target(&self) -> Option<&Arc<dyn TableProvider>> {
        self.target.get()
    }
}
