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
mod split;
mod zeros;

use overspill::{Document, Value};

use self::columns::Column;
use self::doubts::COMMENT_ADVICE;
use self::infer::Evidence;
use self::layout::Layout;
use self::split::{Beyond, Cell};
use super::window::Window;
use super::{Context, Row, RowReader, Unknown, too_long};
use crate::failure::Result;
use crate::names::{loose, unknown};
use crate::output::{counted, quoted};

pub struct CsvReader {
    window: Window,
    layout: Layout,
    columns: Vec<Column>,
    /// A document of nulls, whose clones share its names.
    template: Document,
    id_columns: Vec<usize>,
    cells: Vec<Cell>,
    /// The last row was too long, and the rest of its line is still to be passed.
    in_long_line: bool,
    met_comment: bool,
}

impl CsvReader {
    /// `None` if the file is blank.
    pub fn open(mut window: Window, likely_delimiter: Option<u8>, context: &mut Context) -> Result<Option<Self>> {
        let Some(layout) = Layout::find(&mut window, &context.args, likely_delimiter, &mut context.notes)? else {
            return Ok(None);
        };
        let paths = columns::name(&layout.names, &context.known, !context.args.no_header, &mut context.notes)?;
        context.meet(paths.iter().cloned(), Unknown::Refuse)?;
        let column_of = |field| paths.iter().position(|path| path == field);
        let id_columns = context
            .declared
            .id
            .iter()
            .map(|field| column_of(field).ok_or_else(|| unknown("column", field.as_str(), &paths)));
        let id_columns = id_columns.collect::<Result<_>>()?;

        let template = paths.iter().flat_map(|path| path.names()).map(|name| (name, Value::Null)).collect();
        let sample = sample(&window, &layout, context);
        let columns = columns::settle(paths, &sample, layout.dialect.delimiter, context)?;
        Ok(Some(Self {
            window,
            layout,
            columns,
            template,
            id_columns,
            cells: Vec::new(),
            in_long_line: false,
            met_comment: false,
        }))
    }
}

fn sample(window: &Window, layout: &Layout, context: &Context) -> Vec<Evidence> {
    let mut columns = vec![Evidence::default(); layout.names.len()];
    let (mut rest, mut line, mut cells) = (window.bytes(), window.line, Vec::new());
    while !rest.is_empty()
        && let Some(extent) = layout.dialect.split(rest, Beyond::of_sample(rest, window.ended()), &mut cells)
    {
        if let Ok(row) = str::from_utf8(&rest[..extent.len])
            && extent.problem.is_none()
            && !layout.is_header(row)
            && (columns.len()..=layout.most_cells).contains(&extent.cell_count)
        {
            for (column, cell) in columns.iter_mut().zip(&cells) {
                let text = layout.dialect.text(*cell, row);
                if !text.trim().is_empty() && !context.args.is_null(&text) {
                    column.add(&text, line);
                }
            }
        }
        (rest, line) = (&rest[extent.len..], line + extent.line_ends);
    }
    columns
}

impl RowReader for CsvReader {
    fn read(&mut self, row: &mut Row, context: &mut Context) -> Result<bool> {
        if std::mem::take(&mut self.in_long_line) {
            self.window.skip_line()?;
        }
        let mut beyond = Beyond::More;
        let extent = loop {
            if self.window.ended() {
                beyond = Beyond::Nothing;
                if self.window.bytes().is_empty() {
                    return Ok(false);
                }
            }
            let (dialect, bytes) = (self.layout.dialect, self.window.bytes());
            match dialect.split(bytes, beyond, &mut self.cells) {
                Some(extent) if extent.problem.is_none() && dialect.is_blank(&bytes[..extent.len], &self.cells) => {
                    self.window.take(extent.len, extent.line_ends);
                }
                Some(extent) => break extent,
                None if beyond == Beyond::PastLimit => {
                    row.start(self.window.line, bytes, context);
                    row.problem = Some(too_long(&self.window));
                    self.in_long_line = true;
                    return Ok(true);
                }
                None => beyond = if self.window.widen()? { Beyond::More } else { Beyond::PastLimit },
            }
        };
        row.start(self.window.line, &self.window.bytes()[..extent.len], context);
        row.problem = match extent.problem {
            Some(problem) => Some(problem.to_owned()),
            None => self.fill(extent.len, extent.cell_count, row, context).err(),
        };
        self.window.take(extent.len, extent.line_ends);
        Ok(true)
    }

    fn finish(&self, context: &mut Context) {
        let typed = self.columns.iter().filter_map(|column| Some((column.path.to_string(), column.kind?)));
        context.types.extend(typed);
    }
}

impl CsvReader {
    fn fill(&mut self, len: usize, cell_count: usize, row: &mut Row, context: &mut Context) -> Result<(), String> {
        let (text, dialect) = (self.window.decoded.text(&self.window.bytes()[..len])?, self.layout.dialect);
        if cell_count != self.columns.len() {
            self.check_width(text, cell_count, context)?;
        }
        if self.layout.is_header(text) {
            return Err("the header is repeated; --on-error skip passes over it".to_owned());
        }
        if text.starts_with("# ") && dialect.comment.is_none() && !std::mem::replace(&mut self.met_comment, true) {
            context.notes.push(format!("line {} is loaded as a row; {COMMENT_ADVICE}", row.line));
        }
        if row.document.is_empty() {
            row.document = self.template.clone();
        }
        row.weight += self.columns.len() * Row::BYTES_A_VALUE;
        for ((column, cell), (_, slot)) in self.columns.iter_mut().zip(&self.cells).zip(row.document.iter_mut()) {
            let cell = dialect.text(*cell, text);
            if cell.is_empty() || context.args.is_null(&cell) {
                *slot = Value::Null;
            } else {
                column.read(&cell, slot, row.line, &mut context.notes)?;
            }
        }
        if self.window.ended() && self.window.bytes()[len..].iter().all(u8::is_ascii_whitespace) {
            let label = dialect.text(self.cells[0], text);
            if matches!(loose(&label).trim_end_matches(':'), "total" | "totals" | "grandtotal" | "sum") {
                context.notes.push(format!(
                    "line {}: the last row, {}, is loaded like any other",
                    row.line,
                    quoted(&label)
                ));
            }
        }
        for (part, &column) in self.id_columns.iter().enumerate() {
            row.push_id(part, Some(&dialect.text(self.cells[column], text)), context)?;
        }
        Ok(())
    }

    fn check_width(&self, text: &str, cell_count: usize, context: &Context) -> Result<(), String> {
        let (width, dialect) = (self.columns.len(), self.layout.dialect);
        let extra_are_empty = self.cells.iter().skip(width).all(|cell| dialect.text(*cell, text).trim().is_empty());
        if (width..=self.layout.most_cells).contains(&cell_count) && extra_are_empty {
            return Ok(());
        }
        let (problem, hint) = match cell_count < width {
            true if !text.ends_with(['\n', '\r']) => ("short", "; the file may be cut"),
            true => ("short", ""),
            false if width == 1 || cell_count > width + 1 => ("long", "; see --delimiter and --header-line"),
            false => ("long", ""),
        };
        let hint = match dialect.why_escape(text.as_bytes()) {
            _ if text.starts_with('#') && dialect.comment.is_none() => format!("; {COMMENT_ADVICE}"),
            Some(cause) if cell_count > width => format!("; {cause}"),
            _ => hint.to_owned(),
        };
        let model = match context.args.no_header {
            true => "the other rows have".to_owned(),
            false => format!("the header on line {} has", self.layout.first_line),
        };
        let (row, cells) = (quoted(text.trim_end_matches(['\r', '\n'])), counted(cell_count as u64, "cell"));
        Err(format!("the row is too {problem}: {row} has {cells}, and {model} {width}{hint}"))
    }
}
