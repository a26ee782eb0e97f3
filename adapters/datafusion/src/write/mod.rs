//! Writing the result of a query to a table.
//!
//! Every statement that changes rows is a query and a *sink*. For `UPDATE t SET k = k + 1`, with `k` unique, the query
//! gives each row's ID and its new values. The sink writes 2 over the row that had 1, and finds that key taken. So it
//! sets the row aside, in records that can spill, and goes on. When the query has ended, 2 is free and the row goes
//! back in. A statement is thus judged by its end state, whatever order its rows come in.

mod changes;
mod inserts;
mod revision;
mod rows;
mod sink;

pub(crate) use changes::{ACTION_POSITION, Action, Changes, Repeats};
pub(crate) use inserts::{Inserts, OnConflict};
pub(crate) use revision::Revision;
pub(crate) use rows::RowMaker;
pub(crate) use sink::{Sink, drain};
