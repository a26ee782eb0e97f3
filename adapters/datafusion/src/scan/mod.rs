//! Reading a table or a collection for DataFusion.
//!
//! Take `WHERE origin = 'JFK' AND delay > 60 AND seats < 9 ORDER BY delay LIMIT 5`, and an index on `(origin, delay)`.
//!
//! | File | Does |
//! |---|---|
//! | `ranges` | Turns the filters into the keys from `JFK 60 ff` up to `JFK NULL` |
//! | `access` | Counts or estimates the rows there, and prefers the index if they are few enough |
//! | `order` | Sees that with `origin` fixed the index is in the order of `delay`, so that no sort is needed |
//! | `batches` | Reads the rows on a blocking thread, applies all three filters, and stops after five |
//!
//! `computed` does the same for an index on expressions, or a partial one. `joins` hands a scan the keys of a join's
//! small side, which narrow its ranges as a filter would.
//!
//! Every filter is applied to every row that is read. An index only spares rows, so it cannot add to an answer.

mod access;
mod batches;
mod computed;
mod exec;
mod filter;
mod join_keys;
mod joins;
mod order;
mod ranges;
mod source;

pub(crate) use access::ordering_index;
pub(crate) use exec::ScanExec;
pub(crate) use filter::is_applied_by_scans;
pub(crate) use joins::physical_rules;
pub(crate) use ranges::ABOVE_ROW_IDS;
pub(crate) use source::{ComputedIndex, IndexShape, PageSize, Path, Reader, Source};
