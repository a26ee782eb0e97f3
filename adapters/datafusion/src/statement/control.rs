//! BEGIN, COMMIT, ROLLBACK and savepoints.

use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Statement, TransactionAccessMode, TransactionIsolationLevel, TransactionMode, TransactionModifier,
};
use overspill::{CancelToken, Database, Isolation, TransactionOptions};

use super::context::Host;
use crate::blocking::{self, CancelOnDrop};
use crate::error::{OrSqlError, refuse_clauses};
use crate::session::{Access, OpenTransaction, commit};

pub(super) enum Control {
    Begin(Isolation, Access),
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    Release(String),
}

impl Control {
    /// `None` for any other kind of statement.
    pub fn of(host: &Host, statement: &Statement) -> Result<Option<Self>> {
        Ok(Some(match statement {
            Statement::StartTransaction { modes, modifier, statements, exception, .. } => {
                let locks = !matches!(modifier, None | Some(TransactionModifier::Deferred));
                let is_block = !statements.is_empty() || exception.is_some();
                refuse_clauses(
                    "BEGIN",
                    &[("a lock mode, since transactions take no locks", locks), ("a body", is_block)],
                )?;
                let has = |mode| modes.contains(&mode);
                let is_serializable = has(TransactionMode::IsolationLevel(TransactionIsolationLevel::Serializable));
                let is_read_only = has(TransactionMode::AccessMode(TransactionAccessMode::ReadOnly));
                Self::Begin(
                    if is_serializable { Isolation::Serializable } else { Isolation::Snapshot },
                    if is_read_only { Access::ReadOnly } else { Access::ReadWrite },
                )
            }
            Statement::Commit { chain, modifier, .. } => {
                refuse_clauses("COMMIT", &[("AND CHAIN", *chain), ("a modifier", modifier.is_some())])?;
                Self::Commit
            }
            Statement::Rollback { chain, savepoint } => {
                refuse_clauses("ROLLBACK", &[("AND CHAIN", *chain)])?;
                savepoint.as_ref().map_or(Self::Rollback, |name| Self::RollbackTo(host.name(name)))
            }
            Statement::Savepoint { name } => Self::Savepoint(host.name(name)),
            Statement::ReleaseSavepoint { name } => Self::Release(host.name(name)),
            _ => return Ok(None),
        }))
    }

    pub async fn run(self, host: &Host) -> Result<()> {
        let (mut slot, cancel) = (host.slot.clone().lock_owned().await, CancelOnDrop::default());
        let (database, token) = (host.database.clone(), cancel.token());
        blocking::spawn(move || self.apply(&mut slot, &database, token)).await
    }

    fn apply(self, slot: &mut Option<OpenTransaction>, database: &Database, cancel: CancelToken) -> Result<()> {
        let none_open = || exec_datafusion_err!("no transaction is open; start one with BEGIN");
        match self {
            Self::Begin(..) if slot.is_some() => exec_err!("a transaction is already open; nest with SAVEPOINT"),
            Self::Begin(isolation, access) => {
                let transaction = database.begin_with(TransactionOptions::new().isolation(isolation)).or_sql_error()?;
                *slot = Some(OpenTransaction::new(transaction, access));
                Ok(())
            }
            Self::Commit => {
                let mut transaction = slot.take().ok_or_else(none_open)?.transaction;
                transaction.set_cancel_token(cancel);
                commit(transaction)
            }
            Self::Rollback => slot.take().map(drop).ok_or_else(none_open),
            Self::Savepoint(name) => slot.as_mut().ok_or_else(none_open)?.savepoint(name),
            Self::RollbackTo(name) => slot.as_mut().ok_or_else(none_open)?.rollback_to(&name),
            Self::Release(name) => slot.as_mut().ok_or_else(none_open)?.release(&name),
        }
    }
}
