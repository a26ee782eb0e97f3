//! The text format of PostgreSQL's COPY, in which pg_dump writes rows.
//!
//! Cells are divided by tabs, `\N` is NULL, and a backslash escapes: `1⇥a\tb⇥\N` is 1, a text with a tab in it, and NULL.

use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use overspill::command::output::counted;

use super::cells::TextRows;
use super::header::Header;
use super::options::{batch_bytes, row_limit_bytes};
use super::source::{Source, produce};
use crate::files::kind::compression_of;
use crate::files::options::Options;
use crate::memory::Batches;
use crate::values::Zone;

pub(crate) struct PostgresText {
    schema: SchemaRef,
    delimiter: u8,
    null: String,
    has_header: bool,
    limit_bytes: usize,
    zone: Zone,
}

impl PostgresText {
    pub fn new(state: &dyn Session, mut options: Options, header: Header, schema: SchemaRef) -> Result<Self> {
        let delimiter = options.byte("delimiter")?.unwrap_or(b'\t');
        if delimiter.is_ascii_alphanumeric() || b"\\.\r\n".contains(&delimiter) {
            return plan_err!("{:?} cannot be the delimiter of FORMAT text", char::from(delimiter));
        }
        let is_other = |name: &String| !["utf8", "utf-8"].contains(&&*name.to_lowercase());
        if header == Header::Matching || options.text("encoding").as_ref().is_some_and(is_other) {
            return not_impl_err!("FORMAT text with HEADER MATCH or an encoding other than UTF-8");
        }
        let null = options.text("null").unwrap_or_else(|| "\\N".to_owned());
        options.refuse_rest("reading FORMAT text")?;
        let (limit_bytes, zone) = (row_limit_bytes(state), Zone::of(state.config_options())?);
        Ok(Self { schema, delimiter, null, has_header: header == Header::Present, limit_bytes, zone })
    }

    pub fn read(self: &Arc<Self>, source: Source, batch_rows: usize) -> Batches {
        let text = self.clone();
        produce(move |cancel, emit| {
            let bytes = compression_of(source.name()).convert_read(source.bytes(cancel)?)?;
            text.read_rows(BufReader::with_capacity(64 << 10, bytes), &source, batch_rows, emit)
        })
    }

    fn read_rows(
        &self,
        mut input: impl BufRead,
        source: &Source,
        batch_rows: usize,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        let (mut rows, mut row, mut cell) = (TextRows::new(self.schema.clone()), Vec::new(), Vec::new());
        let (mut next_line, mut bytes) = (1, 0);
        loop {
            let line = next_line;
            next_line += self.next_row(&mut input, &mut row).map_err(|cause| source.fault_on(line, cause))?;
            let text = row.strip_prefix("\u{feff}".as_bytes()).filter(|_| line == 1).unwrap_or(&row);
            if next_line == line {
                break;
            }
            if text == b"\\." {
                // PostgreSQL would drop the rest in silence.
                while self.next_row(&mut input, &mut row).map_err(|cause| source.fault_on(line, cause))? > 0 {
                    if !row.is_empty() {
                        return Err(source.fault_on(line, "rows follow the `\\.` that ends them"));
                    }
                }
                break;
            }
            if line == 1 && self.has_header {
                continue;
            }
            rows.start_row(line);
            self.add_cells(text, &mut rows, &mut cell).map_err(|cause| source.fault_on(line, cause))?;
            bytes += text.len() + self.schema.fields().len() * size_of::<u128>();
            if rows.len() >= batch_rows || bytes >= batch_bytes(self.limit_bytes) {
                emit(rows.finish(source, &self.zone)?)?;
                bytes = 0;
            }
        }
        if rows.len() > 0 { emit(rows.finish(source, &self.zone)?) } else { Ok(()) }
    }

    /// Reads a row without its ending, and says how many lines it had. A backslash escapes a line end too.
    fn next_row(&self, input: &mut impl BufRead, row: &mut Vec<u8>) -> Result<u64, String> {
        let is_escaped = |before: &[u8]| before.iter().rev().take_while(|byte| **byte == b'\\').count() % 2 == 1;
        let mut lines = 0;
        row.clear();
        loop {
            let room = (self.limit_bytes + 1).saturating_sub(row.len()) as u64;
            let len = input
                .take(room)
                .read_until(b'\n', row)
                .map_err(|error| format!("the input is cut short or unreadable: {error}"))?;
            if row.len() > self.limit_bytes {
                return Err(format!(
                    "the row is past the size limit of {} bytes, a quarter of --memory",
                    self.limit_bytes
                ));
            }
            lines += u64::from(len > 0);
            if len == 0 || !row.strip_suffix(b"\n").is_some_and(is_escaped) {
                break;
            }
        }
        for ending in [b"\n", b"\r"] {
            if row.strip_suffix(ending).is_some_and(|before| !is_escaped(before)) {
                row.pop();
            }
        }
        Ok(lines)
    }

    fn add_cells(&self, mut rest: &[u8], rows: &mut TextRows, cell: &mut Vec<u8>) -> Result<(), String> {
        let (width, mut count) = (self.schema.fields().len(), 0);
        loop {
            let len = unescape(rest, self.delimiter, cell)?;
            if count < width {
                let text = str::from_utf8(cell).map_err(|_| "the text is not UTF-8")?;
                rows.push(count, (rest[..len] != *self.null.as_bytes()).then_some(text));
            }
            count += 1;
            let Some(later) = rest.get(len + 1..) else { break };
            rest = later;
        }
        match count {
            _ if count == width => Ok(()),
            1 => Err(format!("the row has 1 cell, and should have {width}; for CSV, add (FORMAT csv)")),
            _ => Err(format!("the row has {}, and should have {width}", counted(count as u64, "cell"))),
        }
    }
}

/// Leaves the first cell's bytes in `cell`, and says how long it is as written.
fn unescape(row: &[u8], delimiter: u8, cell: &mut Vec<u8>) -> Result<usize, &'static str> {
    let mut at = 0;
    cell.clear();
    loop {
        let plain = row[at..].iter().take_while(|byte| ![delimiter, b'\\', b'\r'].contains(byte)).count();
        cell.extend_from_slice(&row[at..at + plain]);
        at += plain;
        let number = |digits: &[u8], radix: u32, most: usize| {
            let digits = digits.iter().take(most).map_while(|digit| char::from(*digit).to_digit(radix));
            digits.fold((0_u32, 0), |(sum, len), digit| (sum * radix + digit, len + 1))
        };
        let (code, len) = match &row[at..] {
            [b'\r', ..] => return Err("a CR stands in the row; write it as \\r, and end lines with LF or CRLF"),
            [b'\\'] => return Err("a backslash ends the row"),
            [b'\\', b'0'..=b'7', ..] => number(&row[at + 1..], 8, 3),
            [b'\\', b'x', digit, ..] if digit.is_ascii_hexdigit() => {
                let (code, len) = number(&row[at + 2..], 16, 2);
                (code, len + 1)
            }
            [b'\\', letter, ..] => {
                let control = b"btnvfr".iter().zip(8..).find_map(|(known, code)| (known == letter).then_some(code));
                (control.unwrap_or(u32::from(*letter)), 1)
            }
            _ => return Ok(at),
        };
        cell.push(code as u8);
        at += 1 + len;
    }
}
