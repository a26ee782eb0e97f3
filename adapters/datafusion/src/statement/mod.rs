//! From a parsed statement to its effect.
//!
//! DataFusion runs queries. A statement that changes rows is rewritten as one, so that it has every join, subquery and
//! index that a query has. `DELETE FROM t WHERE k IN (SELECT k FROM old)` becomes the query below, and a sink that
//! deletes each row named there. The `0` chooses among the sink's actions, of which only MERGE has several.
//!
//! ```sql
//! SELECT t.overspill_row_id, 0 FROM overspill_target AS t WHERE k IN (SELECT k FROM old)
//! ```

mod bulk;
mod call;
mod change;
mod context;
mod control;
mod copy;
mod depth;
mod dispatch;
mod external;
mod output;
mod parse;
mod prepared;
mod query;
mod rules;
mod scanner;
mod schema;
mod small;
mod stored_sql;
mod syntax;
mod template;
mod time_zone;
mod views;

pub(crate) use bulk::{Bulk, check_length};
pub(crate) use context::{Context, Host};
pub use output::Output;
pub(crate) use parse::{Extras, Parsed};
pub(crate) use prepared::Statements;
pub(crate) use rules::stored_sql_planner;
pub use scanner::{Scanner, pieces};
pub use schema::SchemaScript;
pub(crate) use schema::schema_script;
pub use template::Prepared;
pub(crate) use time_zone::in_session_zone;
