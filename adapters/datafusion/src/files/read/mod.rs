//! CSV and JSON as batches, through the reader of `overspill load`.
//!
//! A load types a column by the start of its file, and keeps a later cell that does not fit as text. A column in SQL
//! has one type, so a *survey* first reads every row. Take a column `zip` with `10001` in its first million rows and
//! `00501` after them: the survey makes it text. Declared columns need no survey.

mod cells;
mod csv;
mod header;
mod json;
mod layout;
mod options;
mod postgres_text;
mod shape;
mod source;
mod table;
mod times;

pub(crate) use cells::from_text;
pub(crate) use header::{Header, places_by_name};
pub(crate) use layout::TextTable;
pub(crate) use options::ReadOptions;
pub(crate) use postgres_text::PostgresText;
pub(crate) use source::Source;
