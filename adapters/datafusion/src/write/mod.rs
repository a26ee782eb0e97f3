//! Writing the result of a query to a table.
//!
//! Every statement that changes rows is a query and a *sink*. For `UPDATE t SET k = k + 1`, with `k` unique, the query
//! gives each row's ID and its new values. The sink writes 2 over the row that had 1, and finds that key taken. So it
//! sets the row aside, in a spool that can spill, and goes on. When the query has ended, 2 is free and the row goes
//! back in. Then the foreign keys react, and are checked. A statement is thus judged by its end state, whatever order
//! its rows come in.
//!
//! All rows pass through [`Target::rows`] and a [`Writer`], so each conversion and constraint is written once.

mod changes;
mod inserts;
mod links;
mod returning;
mod revision;
mod rules;
mod sink;
mod table_writer;
mod tally;
mod target;

pub(crate) use changes::{ACTION_POSITION, Action, ChangeRules, Repeats};
pub(crate) use inserts::{InsertRules, OnConflict};
pub(crate) use returning::{Returned, Returning};
pub(crate) use revision::Revision;
pub(crate) use rules::{Cascade, LinkRule, Rules};
pub(crate) use sink::{Sink, SinkKind, SinkPlan, Written, drain};
pub(crate) use table_writer::Writer;
pub(crate) use target::{RowMaker, Rows, Target, condition, empty_row, evaluate};
