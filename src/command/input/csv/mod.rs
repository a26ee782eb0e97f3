//! Delimited text as documents.
//!
//! The start of a file decides how all of it is read. Flags only overrule that.
//!
//! ```text
//! Prices in May        layout    the delimiter is `;`
//! item;price           header    this line names the columns, and the one above is a title
//! fig;1,50             infer     price is a float with a decimal comma
//! pear;0,95            split     cuts each row into cells, and columns turns those into values
//! ```

mod columns;
mod doubts;
mod head;
mod header;
mod infer;
mod layout;
mod rows;
mod split;
mod survey;
mod zeros;

pub use self::columns::Column;
pub use self::rows::{Cells, CsvRow, CsvRows};
pub use self::survey::Survey;
use super::{Context, Row, RowReader};
use crate::command::failure::Result;
use crate::command::names::unknown;
use crate::{Document, Value};

pub(super) struct CsvReader {
    rows: CsvRows,
    maker: DocumentMaker,
}

struct DocumentMaker {
    columns: Vec<Column>,
    /// A document of nulls, whose clones share its names.
    template: Document,
    id_columns: Vec<usize>,
}

impl CsvReader {
    pub fn new(mut rows: CsvRows, context: &mut Context) -> Result<Self> {
        let (sample, paths) = (rows.sample(context)?, rows.paths());
        let column_of = |field| paths.iter().position(|path| path == field);
        let id_columns = context
            .declared
            .id
            .iter()
            .map(|field| column_of(field).ok_or_else(|| unknown("column", field.as_str(), paths)));
        let id_columns = id_columns.collect::<Result<_>>()?;

        let template = paths.iter().flat_map(|path| path.names()).map(|name| (name, Value::Null)).collect();
        let columns = sample.settle(context)?;
        rows.expect(columns.iter().map(|column| column.kind));
        Ok(Self { rows, maker: DocumentMaker { columns, template, id_columns } })
    }
}

impl RowReader for CsvReader {
    fn read(&mut self, row: &mut Row, context: &mut Context) -> Result<bool> {
        let Some(CsvRow { line, bytes, cells }) = self.rows.read(context)? else { return Ok(false) };
        row.start(line, bytes, context);
        row.problem = cells.and_then(|cells| self.maker.fill(cells, row, context)).err();
        Ok(true)
    }

    fn finish(&self, context: &mut Context) {
        let typed = self.maker.columns.iter().filter_map(|column| Some((column.path.to_string(), column.kind?)));
        context.types.extend(typed);
    }
}

impl DocumentMaker {
    fn fill(&mut self, cells: Cells<'_>, row: &mut Row, context: &mut Context) -> Result<(), String> {
        if row.document.is_empty() {
            row.document = self.template.clone();
        }
        row.weight += self.columns.len() * Row::BYTES_A_VALUE;
        for ((at, column), (_, slot)) in self.columns.iter_mut().enumerate().zip(row.document.iter_mut()) {
            match cells.get(at).filter(|cell| !context.args.is_null(cell)) {
                Some(cell) => column.read(&cell, slot, row.line, &mut context.notes)?,
                None => *slot = Value::Null,
            }
        }
        for (part, &column) in self.id_columns.iter().enumerate() {
            row.push_id(part, cells.get(column).as_deref(), context)?;
        }
        Ok(())
    }
}
