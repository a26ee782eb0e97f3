//! Making, emptying and dropping tables and indexes.
//!
//! These are writes like any other, so they roll back. `CREATE INDEX by_n ON t (n)` builds an Overspill index of that
//! name, and adds `by_n` and its columns to the definition in the table's metadata, in the same statement.

mod constraints;
mod create_index;
mod create_table;
mod drop;
mod keys;
mod show;

pub(super) use create_index::create_index;
pub(super) use create_table::create_table;
pub(super) use drop::{drop_indexes, drop_tables, truncate};
pub(super) use show::show_indexes;
