//! A collection of documents, as a read-only table.
//!
//! Documents have no schema, so one pass over them finds the columns. `{"id":1,"at":{"km":2}}` and
//! `{"id":"b","at":{"km":2.5}}` give a `DOUBLE` named `at.km`, and an `id` of mixed types, which is read as text. An
//! index on `at.km` serves filters and sorts. One on `id` does not, since it keeps the number 1 apart from the text.

mod columns;
mod source;

pub(crate) use columns::ColumnCache;
pub(crate) use source::CollectionSource;
