//! Making, changing and dropping tables, indexes, views and sequences.
//!
//! A statement loads every definition into a [`Draft`](draft::Draft), changes that in memory, and saves it. Saving works
//! out the rest: which indexes to build or drop, which rows to check or rewrite, and which indexes the foreign keys
//! need. These are writes like any other, so they roll back, and they conflict with concurrent writers of the same
//! tables.

mod alter_columns;
mod alter_table;
mod columns;
mod constraints;
mod create_index;
mod create_table;
mod create_view;
mod dependents;
mod draft;
mod drop;
mod expressions;
mod keys;
mod like;
mod rename;
mod rows;
mod save;
mod script;
mod sequences;
mod show;

pub(super) use alter_table::{alter_constraint, alter_identity, alter_table};
pub(super) use create_index::create_index;
pub(super) use create_table::create_table;
pub(super) use create_view::create_view;
pub(super) use drop::{Dropping, drop_objects, truncate};
pub(super) use rename::rename;
pub use script::SchemaScript;
pub(crate) use script::schema_script;
pub(super) use sequences::{alter_sequence, create_sequence};
pub(super) use show::{show_create, show_indexes};
