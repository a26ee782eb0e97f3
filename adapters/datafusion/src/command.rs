//! What `overspill-sql` needs beyond the API. This is no part of it, and any release may change it.

use datafusion::error::Result;

use crate::connection::Connection;
pub use crate::files::write::{CsvEncoder, JsonEncoder, for_each_row};
pub use crate::memory::RowsRead;
pub use crate::statement::{Scanner, pieces};

/// Fails if `sql` cannot be parsed.
pub fn check_syntax(connection: &Connection, sql: &str) -> Result<()> {
    connection.prepare(sql).map(drop)
}
