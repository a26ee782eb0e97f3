//! Transactions and statements.
//!
//! GlueSQL calls `begin(true)` before every statement, and if that returns `true` it ends the statement with `commit`
//! or `rollback`. Inside `BEGIN` we answer those with a savepoint, so a statement that makes many calls is atomic too.

use gluesql_core::error::Result as SqlResult;
use overspill::{Savepoint, Transaction};

use crate::OverspillStorage;
use crate::error::{Error, Result};

pub(crate) struct Open {
    pub transaction: Transaction,
    /// Where the running statement began, unless it is the whole transaction.
    statement: Option<Savepoint>,
}

impl gluesql_core::store::Transaction for OverspillStorage {
    fn begin(&mut self, autocommit: bool) -> SqlResult<bool> {
        match &mut self.open {
            None => {
                self.open = Some(Open { transaction: self.start()?, statement: None });
                self.forget_catalog();
            }
            Some(open) if autocommit && open.statement.is_none() => {
                open.statement = Some(open.transaction.savepoint().map_err(Error::from)?);
            }
            Some(_) if autocommit => return Ok(false),
            Some(_) => return Err(Error::new("a transaction is already open").into()),
        }
        Ok(autocommit)
    }

    fn rollback(&mut self) -> SqlResult<()> {
        self.forget_catalog();
        if let Some((transaction, statement)) = self.end_statement() {
            transaction.rollback_to(statement).and_then(|()| transaction.release(statement)).map_err(Error::from)?;
        } else {
            self.open = None;
        }
        Ok(())
    }

    fn commit(&mut self) -> SqlResult<()> {
        if let Some((transaction, statement)) = self.end_statement() {
            transaction.release(statement).map_err(Error::from)?;
        } else if let Some(open) = self.open.take() {
            self.forget_catalog();
            open.transaction.commit().map_err(Error::from)?;
        }
        Ok(())
    }
}

impl OverspillStorage {
    fn start(&self) -> Result<Transaction> {
        Ok(self.with_token(self.begin_isolated()?))
    }

    fn with_token(&self, mut transaction: Transaction) -> Transaction {
        transaction.set_cancel_token(self.cancel.clone());
        transaction
    }

    fn end_statement(&mut self) -> Option<(&mut Transaction, Savepoint)> {
        let open = self.open.as_mut()?;
        Some((&mut open.transaction, open.statement.take()?))
    }

    pub(crate) fn forget_catalog(&mut self) {
        self.functions = Default::default();
        self.tables = Default::default();
    }

    /// GlueSQL plans a statement before it begins one, so with no transaction open this reads what is committed.
    pub(crate) fn read<T>(&self, read: impl FnOnce(&Transaction) -> Result<T>) -> SqlResult<T> {
        Ok(match &self.open {
            Some(open) => read(&open.transaction)?,
            None => read(&self.with_token(self.database.begin().map_err(Error::from)?))?,
        })
    }

    /// All or nothing. With no transaction open, the write is one of its own.
    pub(crate) fn write(&mut self, write: impl FnOnce(&mut Transaction) -> Result<()>) -> SqlResult<()> {
        if let Some(open) = &mut self.open {
            return Ok(open.transaction.transact(write)?);
        }
        let mut transaction = self.start()?;
        write(&mut transaction)?;
        transaction.commit().map_err(Error::from)?;
        Ok(())
    }

    /// A write that changes schemas or functions.
    pub(crate) fn redefine(&mut self, write: impl FnOnce(&mut Transaction) -> Result<()>) -> SqlResult<()> {
        self.forget_catalog();
        self.write(write)
    }
}
