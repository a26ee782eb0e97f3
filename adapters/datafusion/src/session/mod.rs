//! What a statement runs in: a transaction, a snapshot of it, and DataFusion's view of that snapshot.
//!
//! Take `UPDATE t SET n = n + 1` after `BEGIN`. It takes a *turn* on the connection's transaction, and a snapshot. The
//! catalog finds `t` in the snapshot, so the scan never meets the statement's own writes. The first write sets a
//! savepoint. If the turn ends unfinished, by an error or a dropped future, it rolls back to there, and only then can
//! the next statement take its turn. Without `BEGIN`, the turn has a transaction of its own, and finishing commits it.

mod catalog;
mod counters;
mod deferred;
mod extremes;
mod provider;
mod relations;
mod run;
mod sequences;
mod tables;
mod transaction;
mod turn;

pub(crate) use catalog::overlay;

pub(crate) use counters::Counters;
pub(crate) use extremes::ExtremesByIndex;
pub(crate) use provider::keys_of;
pub(crate) use relations::{ParsedRelations, Premises, Relations, Snapshots, Stored};
pub(crate) use run::run;
pub(crate) use sequences::{SequenceUse, name_in_text, register_sequence_functions};
pub(crate) use tables::{StoredSql, TARGET, Tables};
pub(crate) use transaction::{Access, Line, TransactionSlot, Work};
pub(crate) use turn::{Hold, Turn};
