//! INSERT, UPDATE, DELETE and MERGE, each as a query and a sink.
//!
//! MERGE is the general case. `WHEN MATCHED AND s.gone THEN DELETE WHEN NOT MATCHED THEN INSERT VALUES (s.k)` joins
//! the table to its source, and gives for each pair the row's ID, the number of the first clause that holds, and the
//! values of that clause alone. UPDATE and DELETE are the same with one clause. INSERT needs no row IDs.

mod insert;
mod merge;
mod on_conflict;
mod plan;
mod planned;
mod returning;
mod selection;
mod state;
mod update;
mod values;

pub(super) use insert::{Insertion, insert_sink};
pub(super) use plan::is_change;
pub(super) use planned::Change;
pub(super) use returning::ReturningList;
pub(super) use selection::plain_table;
pub(super) use state::writing_state;
pub(super) use update::{Revising, SingleTable};
pub(super) use values::{listed_columns, one_row, value_for};
