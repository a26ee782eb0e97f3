//! BEGIN, COMMIT, ROLLBACK, savepoints and what SET says of a transaction.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    ObjectName, Set, Statement, TransactionAccessMode, TransactionIsolationLevel, TransactionMode, TransactionModifier,
};
use overspill::{CancelToken, Database, Isolation};

use super::context::{Context, Host};
use super::output::Output;
use crate::blocking::{self, CancelOnDrop};
use crate::error::refuse_clauses;
use crate::format::Timing;
use crate::session::{Access, Line, Stored, Turn};

pub(super) enum Control {
    Begin(Option<Isolation>, Option<Access>),
    SetTransaction(Option<Isolation>, Option<Access>),
    Commit,
    Rollback,
    Savepoint(String),
    RollbackTo(String),
    Release(String),
}

/// The last of each kind counts. A level below SERIALIZABLE gets snapshot isolation, which is at least as strict.
fn modes_of(modes: &[TransactionMode]) -> (Option<Isolation>, Option<Access>) {
    use TransactionIsolationLevel::{ReadCommitted, ReadUncommitted, RepeatableRead, Serializable, Snapshot};
    let (mut isolation, mut access) = (None, None);
    for mode in modes {
        match mode {
            TransactionMode::IsolationLevel(Serializable) => isolation = Some(Isolation::Serializable),
            TransactionMode::IsolationLevel(ReadUncommitted | ReadCommitted | RepeatableRead | Snapshot) => {
                isolation = Some(Isolation::Snapshot);
            }
            TransactionMode::AccessMode(TransactionAccessMode::ReadOnly) => access = Some(Access::ReadOnly),
            TransactionMode::AccessMode(TransactionAccessMode::ReadWrite) => access = Some(Access::ReadWrite),
        }
    }
    (isolation, access)
}

impl Control {
    /// `None` for any other kind of statement.
    pub fn of(host: &Host, statement: &Statement) -> Result<Option<Self>> {
        Ok(Some(match statement {
            Statement::StartTransaction {
                modes,
                begin: _,
                transaction: _,
                modifier,
                statements,
                exception,
                has_end_keyword,
            } => {
                let locks = !matches!(modifier, None | Some(TransactionModifier::Deferred));
                let is_block = !statements.is_empty() || exception.is_some() || *has_end_keyword;
                refuse_clauses(
                    "BEGIN",
                    &[("a lock mode, since transactions take no locks", locks), ("a body", is_block)],
                )?;
                let (isolation, access) = modes_of(modes);
                Self::Begin(isolation, access)
            }
            Statement::Set(Set::SetTransaction { modes, snapshot, session }) => {
                refuse_clauses(
                    "SET TRANSACTION",
                    &[("SNAPSHOT", snapshot.is_some()), ("SESSION CHARACTERISTICS", *session)],
                )?;
                let (isolation, access) = modes_of(modes);
                Self::SetTransaction(isolation, access)
            }
            Statement::Commit { chain, end: _, modifier } => {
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
        let (mut line, cancel) = (host.slot.clone().lock_owned().await, CancelOnDrop::default());
        let (database, token) = (host.database.clone(), cancel.token());
        let is_brief = matches!(self, Self::Begin(..) | Self::Savepoint(_) | Self::Release(_));
        let work = move || self.apply(&mut line, &database, token);
        if is_brief { blocking::briefly(work).await } else { blocking::spawn(work).await }
    }

    fn apply(self, line: &mut Line, database: &Database, cancel: CancelToken) -> Result<()> {
        match self {
            Self::Begin(isolation, access) => {
                line.begin(database, isolation.unwrap_or(Isolation::Snapshot), access.unwrap_or(Access::ReadWrite))
            }
            Self::SetTransaction(isolation, access) => line.set_modes(database, isolation, access),
            Self::Commit if line.is_open() => {
                line.set_cancel_token(cancel);
                line.commit()
            }
            // A COMMIT that failed has rolled back already, and its caller's handler will say ROLLBACK all the same.
            Self::Rollback if !line.is_open() => Ok(()),
            Self::Commit | Self::Rollback => line.rollback(),
            Self::Savepoint(name) => line.savepoint(name),
            Self::RollbackTo(name) => line.rollback_to(&name),
            Self::Release(name) => line.release(&name),
        }
    }
}

pub(super) async fn set_constraints(
    context: &Context<'_>,
    turn: &Turn,
    names: &[ObjectName],
    timing: Timing,
) -> Result<Output> {
    let names = names.iter().map(|name| context.object_name(name)).collect::<Result<Vec<_>>>()?;
    let relations = if names.is_empty() { Vec::new() } else { context.read(|tables| tables.relations.all()).await? };
    let tables =
        relations.iter().filter_map(|(_, stored)| if let Stored::Table(table) = stored { Some(table) } else { None });
    let keys =
        tables.flat_map(|table| &table.definition.foreign_keys).filter(|key| key.timing != Timing::NotDeferrable);
    if let Some(name) = names.iter().find(|name| !keys.clone().any(|key| key.name == **name)) {
        return plan_err!("there is no DEFERRABLE foreign key {name:?}");
    }
    let set = move |line: &mut Line| {
        line.set_constraints(|modes| {
            if names.is_empty() {
                modes.all = Some(timing);
                modes.by_name.clear();
            }
            modes.by_name.extend(names.into_iter().map(|name| (name, timing)));
        })
    };
    turn.with_line(set).await.map(|()| Output::Done)
}
