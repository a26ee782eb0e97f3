//! Keeping foreign keys between connections.
//!
//! GlueSQL checks them by reading, so once a database has one, its transactions are serializable. Those that began
//! before then are not, so declaring a key also conflicts with whoever is writing to the table that it refers to.

use gluesql_core::data::Schema;
use overspill::{Isolation, Transaction, TransactionOptions};

use crate::OverspillStorage;
use crate::error::{Result, optional};
use crate::format::table::SqlTable;

/// An empty keyspace, made with the first foreign key. It spares each statement a look at every schema.
const MARK: &str = "gluesql foreign keys";

impl OverspillStorage {
    /// Begins a transaction at the level that the database needs.
    pub(crate) fn begin_isolated(&self) -> Result<Transaction> {
        if self.has_foreign_keys.get() != Some(true) {
            let transaction = self.database.begin()?;
            // A file from an earlier release has no mark, so a connection looks at the schemas once.
            let is_first = self.has_foreign_keys.get().is_none();
            let found = optional(transaction.keyspace(MARK))?.is_some() || is_first && may_declare_any(&transaction);
            self.has_foreign_keys.set(Some(found));
            if !found {
                return Ok(transaction);
            }
        }
        Ok(self.database.begin_with(TransactionOptions::new().isolation(Isolation::Serializable))?)
    }
}

/// A schema that cannot be read is an error only for the statements that use it.
fn may_declare_any(transaction: &Transaction) -> bool {
    !SqlTable::all(transaction).is_ok_and(|tables| tables.iter().all(|table| table.schema.foreign_keys.is_empty()))
}

/// To be called when `schema` has been stored.
pub(crate) fn declare(transaction: &mut Transaction, schema: &Schema) -> Result<()> {
    for key in &schema.foreign_keys {
        if optional(transaction.keyspace(MARK))?.is_none() {
            transaction.create_keyspace(MARK)?;
        }
        if let Some(parent) = SqlTable::find(transaction, &key.referenced_table_name)? {
            parent.store_schema(transaction, &parent.schema)?;
        }
    }
    Ok(())
}
