#![doc = include_str!("../README.md")]

mod error;
mod format;
mod plan;
mod traits;

use std::cell::Cell;
use std::fmt;
use std::path::Path;

use overspill::{Budget, CancelToken, Database};

use crate::format::table;
use crate::traits::functions;
use crate::traits::transaction::Open;

/// One connection to a database, with at most one transaction open. Dropping it rolls that transaction back.
///
/// Any number of connections can share a [`Database`], on any threads.
pub struct OverspillStorage {
    database: Database,
    cancel: CancelToken,
    open: Option<Open>,
    /// `None` until the first transaction has looked.
    has_foreign_keys: Cell<Option<bool>>,
    functions: functions::Cache,
    tables: table::Cache,
}

impl OverspillStorage {
    /// Opens the file, and creates it if it is missing.
    pub fn open(path: impl AsRef<Path>, budget: &Budget) -> overspill::Result<Self> {
        Database::open(path, budget).map(Self::new)
    }

    /// Another connection to a database that is open. All its tables must have been created through GlueSQL.
    pub fn new(database: Database) -> Self {
        Self {
            database,
            cancel: CancelToken::new(),
            open: None,
            has_foreign_keys: Cell::new(None),
            functions: functions::Cache::default(),
            tables: table::Cache::default(),
        }
    }

    /// The database, for more connections and for its budget.
    pub fn database(&self) -> &Database {
        &self.database
    }

    /// Replaces the token that stops statements. A stopped statement is undone, and its transaction stays open.
    pub fn set_cancel_token(&mut self, token: CancelToken) {
        if let Some(open) = &mut self.open {
            open.transaction.set_cancel_token(token.clone());
        }
        self.cancel = token;
    }

    /// Moves the open transaction's writes from memory to disk now. It is never needed.
    pub fn spill(&mut self) -> overspill::Result<()> {
        self.open.as_mut().map_or(Ok(()), |open| open.transaction.spill())
    }
}

impl fmt::Debug for OverspillStorage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut storage = f.debug_struct("OverspillStorage");
        storage.field("database", &self.database).field("in_transaction", &self.open.is_some()).finish_non_exhaustive()
    }
}
