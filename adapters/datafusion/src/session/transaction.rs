//! The transaction between `BEGIN` and its end, with its named savepoints.

use std::sync::Arc;

use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use overspill::{ErrorKind, Savepoint, Transaction};

use crate::error::{OrSqlError, refusal};

/// Empty outside `BEGIN`. Whoever works on the transaction holds the lock, even after its caller has gone.
pub(crate) type TransactionSlot = Arc<tokio::sync::Mutex<Option<OpenTransaction>>>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    ReadWrite,
}

#[derive(Debug)]
pub(crate) struct OpenTransaction {
    pub transaction: Transaction,
    pub access: Access,
    /// The oldest first. A name that repeats means the newest.
    savepoints: Vec<(String, Savepoint)>,
}

impl OpenTransaction {
    pub fn new(transaction: Transaction, access: Access) -> Self {
        Self { transaction, access, savepoints: Vec::new() }
    }

    pub fn savepoint(&mut self, name: String) -> Result<()> {
        self.savepoints.push((name, self.transaction.savepoint().or_sql_error()?));
        Ok(())
    }

    pub fn rollback_to(&mut self, name: &str) -> Result<()> {
        let position = self.position(name)?;
        self.transaction.rollback_to(self.savepoints[position].1).or_sql_error()?;
        self.savepoints.truncate(position + 1);
        Ok(())
    }

    pub fn release(&mut self, name: &str) -> Result<()> {
        let position = self.position(name)?;
        self.transaction.release(self.savepoints[position].1).or_sql_error()?;
        self.savepoints.truncate(position);
        Ok(())
    }

    fn position(&self, name: &str) -> Result<usize> {
        let found = self.savepoints.iter().rposition(|(known, _)| known == name);
        found.ok_or_else(|| exec_datafusion_err!("there is no savepoint {name:?}"))
    }
}

pub(crate) fn commit(transaction: Transaction) -> Result<()> {
    let committed = transaction.commit().map(drop);
    // Overspill's own message has the encoded key, which means nothing in SQL.
    let Some(conflict) = committed.as_ref().err().and_then(overspill::Error::conflict) else {
        return committed.or_sql_error();
    };
    let place = conflict.index().map(|index| format!(", at a key of {index:?}")).unwrap_or_default();
    let cause = format!("conflict: another transaction changed {:?} first{place}", conflict.name());
    Err(refusal(ErrorKind::Conflict, format!("{cause}; this one is rolled back, so run it again")))
}
