//! The database as SQL that restores it, here and in PostgreSQL.

use std::fmt::Write as _;
use std::io::{self, BufWriter, Write};

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::DataType;
use datafusion::execution::SendableRecordBatchStream;
use datafusion_overspill::{Connection, Output, SchemaScript, as_text};
use futures::TryStreamExt;
use overspill::command::output::printable;

use crate::failure::{Failure, OrFailure, Result};

/// An INSERT ends with the row that takes it past this.
const STATEMENT_BYTES: usize = 32 << 10;

pub const FIRST_LINE: &str = "-- Overspill database dump";
pub const LAST_LINE: &str = "-- Overspill database dump complete";

/// Since it ends in COMMIT, a dump that was cut short restores nothing.
const START: &str = "SET client_encoding = 'UTF8';\nSET standard_conforming_strings = on;\nBEGIN;\n";

pub fn quoted_name(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `connection` is in a transaction.
pub async fn dump(connection: &mut Connection) -> Result<()> {
    let SchemaScript { before_rows, tables, after_rows, .. } = connection.schema_script().await.or_failure()?;
    let mut out = BufWriter::with_capacity(64 << 10, io::stdout());
    write!(out, "{FIRST_LINE}\n{START}").map_err(Failure::output)?;
    write_statements(&mut out, &before_rows)?;
    for (table, columns) in tables {
        let (table, list) =
            (quoted_name(&table), Vec::from_iter(columns.iter().map(|column| quoted_name(column))).join(", "));
        let query = format!("SELECT {} FROM public.{table}", if list.is_empty() { "1" } else { &list });
        let Output::Rows(rows) = connection.execute(&query).await.or_failure()? else { continue };
        let head = (!list.is_empty()).then(|| format!("INSERT INTO {table} ({list}) OVERRIDING SYSTEM VALUE VALUES"));
        write_rows(&mut out, &table, head.as_deref(), rows).await?;
    }
    write_statements(&mut out, &after_rows)?;
    writeln!(out, "COMMIT;\n{LAST_LINE}").and_then(|()| out.flush()).map_err(Failure::output)
}

pub fn write_statements(out: &mut impl Write, statements: &[String]) -> Result<()> {
    let is_shown = io::IsTerminal::is_terminal(&io::stdout());
    let written = statements.iter().try_for_each(|statement| match is_shown {
        true => writeln!(out, "{};", Vec::from_iter(statement.split('\n').map(printable)).join("\n")),
        false => writeln!(out, "{statement};"),
    });
    written.map_err(Failure::output)
}

/// `head` is `None` for a table whose columns are all generated.
async fn write_rows(
    out: &mut impl Write,
    table: &str,
    head: Option<&str>,
    mut batches: SendableRecordBatchStream,
) -> Result<()> {
    let mut rows = String::new();
    while let Some(batch) = batches.try_next().await.or_failure()? {
        let Some(head) = head else {
            write_statements(out, &vec![format!("INSERT INTO {table} DEFAULT VALUES"); batch.num_rows()])?;
            continue;
        };
        let texts = batch.columns().iter().map(|column| Ok(cast(&as_text(column)?, &DataType::Utf8View)?));
        let texts = texts.collect::<Result<Vec<_>, _>>().or_failure()?;
        for row in 0..batch.num_rows() {
            for (at, (texts, column)) in texts.iter().zip(batch.columns()).enumerate() {
                rows.push_str(if at > 0 {
                    ", "
                } else if rows.is_empty() {
                    "\n("
                } else {
                    ",\n("
                });
                match column.data_type() {
                    _ if texts.is_null(row) => rows.push_str("NULL"),
                    plain if plain.is_integer() || *plain == DataType::Boolean => {
                        rows.push_str(texts.as_string_view().value(row))
                    }
                    _ => push_literal(&mut rows, texts.as_string_view().value(row)),
                }
            }
            rows.push(')');
            if rows.len() > STATEMENT_BYTES {
                writeln!(out, "{head}{};", std::mem::take(&mut rows)).map_err(Failure::output)?;
            }
        }
    }
    head.filter(|_| !rows.is_empty()).map_or(Ok(()), |head| writeln!(out, "{head}{rows};")).map_err(Failure::output)
}

/// Control characters are escaped, so that no editor, terminal or conversion of line ends changes the text.
fn push_literal(out: &mut String, text: &str) {
    let has_escapes = text.contains(|c: char| c.is_ascii_control());
    out.push_str(if has_escapes { "E'" } else { "'" });
    for c in text.chars() {
        match c {
            '\'' => out.push_str("''"),
            '\\' if has_escapes => out.push_str("\\\\"),
            '\n' => out.push_str("\\n"),
            _ if c.is_ascii_control() => _ = write!(out, "\\x{:02x}", u32::from(c)),
            _ => out.push(c),
        }
    }
    out.push('\'');
}
