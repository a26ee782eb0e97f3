//! From a parsed statement to its effect.
//!
//! DataFusion runs queries. A statement that changes rows is rewritten as one, so that it has every join, subquery and
//! index that a query has. `DELETE FROM t WHERE k IN (SELECT k FROM old)` becomes the query below, and a sink that
//! deletes each row named there. The `0` chooses among the sink's actions, of which only MERGE has several.
//!
//! ```sql
//! SELECT t.overspill_row_id, 0 FROM overspill_target AS t WHERE k IN (SELECT k FROM old)
//! ```

mod change;
mod context;
mod control;
mod copy;
mod depth;
mod dispatch;
mod external;
mod output;
mod query;
mod scanner;
mod schema;
mod syntax;
mod time_zone;

pub(crate) use context::{Context, Host};
pub(crate) use dispatch::execute;
pub use output::Output;
pub use scanner::{Scanner, pieces};
