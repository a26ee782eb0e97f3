//! What `overspill-sql` needs beyond the API. This is no part of it, and any release may change it.

use datafusion::error::Result;

use crate::connection::Connection;
pub use crate::files::write::{CsvEncoder, JsonEncoder, for_each_row};
pub use crate::memory::RowsRead;
use crate::statement::Bulk;
pub use crate::statement::{Scanner, pieces};

/// Fails if `sql` cannot be parsed.
pub fn check_syntax(connection: &Connection, sql: &str) -> Result<()> {
    if Bulk::of(sql)?.is_some() { Ok(()) } else { connection.prepare(sql).map(drop) }
}

/// Whether `sql` is a COPY ... FROM STDIN, even one with a mistake, whose rows must not be taken for statements.
pub fn reads_input(sql: &str) -> bool {
    let is = |(_, word): (usize, &str), known: &str| word.eq_ignore_ascii_case(known);
    pieces(sql).next().is_some_and(|first| is(first, "copy"))
        && pieces(sql).zip(pieces(sql).skip(1)).any(|(one, next)| is(one, "from") && is(next, "stdin"))
}
