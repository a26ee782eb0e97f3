//! The rows below the header, as cells of text.

use std::borrow::Cow;

use super::columns;
use super::doubts::COMMENT_ADVICE;
use super::layout::Layout;
use super::split::{Beyond, Cell, Dialect, Extent};
use super::survey::Survey;
use crate::FieldPath;
use crate::command::failure::Result;
use crate::command::input::window::Window;
use crate::command::input::{Context, ShortRows, Unknown, too_long};
use crate::command::names::loose;
use crate::command::output::{counted, quoted};
use crate::command::types::Type;

pub struct CsvRows {
    window: Window,
    layout: Layout,
    paths: Vec<FieldPath>,
    cells: Vec<Cell>,
    /// What the last row left in view.
    lent: Lent,
    met_comment: bool,
    /// Then `"",""` is a row of empty texts. Beside a column of numbers it is a blank row, in a file that quotes all.
    is_all_text: bool,
}

enum Lent {
    Nothing,
    Row {
        len: usize,
        line_ends: u64,
    },
    /// The start of a line that is too long.
    LongLine,
}

pub struct CsvRow<'a> {
    pub line: u64,
    /// As in the file, at most up to the size limit.
    pub bytes: &'a [u8],
    /// An error says why the row is bad.
    pub cells: Result<Cells<'a>, String>,
}

#[derive(Clone, Copy)]
pub struct Cells<'a> {
    text: &'a str,
    dialect: Dialect,
    spans: &'a [Cell],
}

impl<'a> Cells<'a> {
    /// `None` for an empty cell without quotes.
    #[inline(always)]
    pub fn get(&self, column: usize) -> Option<Cow<'a, str>> {
        let span = *self.spans.get(column)?;
        Some(self.dialect.text(span, self.text)).filter(|text| !text.is_empty() || span.is_quoted)
    }

    pub fn is_quoted(&self, column: usize) -> bool {
        self.spans.get(column).is_some_and(|span| span.is_quoted)
    }
}

impl CsvRows {
    /// `None` if the file is blank.
    pub(in crate::command::input) fn open(
        mut window: Window,
        likely_delimiter: Option<u8>,
        context: &mut Context,
    ) -> Result<Option<Self>> {
        let Some(layout) = Layout::find(&mut window, &context.args, likely_delimiter, &mut context.notes)? else {
            return Ok(None);
        };
        let paths = columns::name(&layout.names, &context.known, !context.args.no_header, &mut context.notes)?;
        Ok(Some(Self {
            window,
            layout,
            paths,
            cells: Vec::new(),
            lent: Lent::Nothing,
            met_comment: false,
            is_all_text: true,
        }))
    }

    /// The columns. Each path has one name.
    pub fn paths(&self) -> &[FieldPath] {
        &self.paths
    }

    /// Tells the types of the columns, as far as they are known.
    pub fn expect(&mut self, kinds: impl IntoIterator<Item = Option<Type>>) {
        self.is_all_text = kinds.into_iter().flatten().all(|kind| kind == Type::Text);
    }

    /// A survey without cells, which knows what the flags say of the columns.
    pub fn start_survey(&self, context: &mut Context) -> Result<Survey> {
        context.meet(self.paths.iter().cloned(), Unknown::Refuse)?;
        Ok(Survey::new(self.paths.clone(), self.layout.dialect.delimiter))
    }

    /// A survey of the rows that are in view before the first is read.
    pub(super) fn sample(&self, context: &mut Context) -> Result<Survey> {
        let (window, layout) = (&self.window, &self.layout);
        let mut survey = self.start_survey(context)?;
        let (mut rest, mut line, mut cells) = (window.bytes(), window.line, Vec::new());
        while !rest.is_empty()
            && let Some(extent) = layout.dialect.split(rest, Beyond::of_sample(rest, window.ended()), &mut cells)
        {
            if let Ok(row) = str::from_utf8(&rest[..extent.len])
                && extent.problem.is_none()
                && !layout.is_header(row)
                && (self.paths.len()..=layout.most_cells).contains(&extent.cell_count)
            {
                for (column, cell) in cells.iter().enumerate().take(self.paths.len()) {
                    let text = layout.dialect.text(*cell, row);
                    if !context.args.is_null(&text) {
                        survey.add(column, &text, line);
                    }
                }
            }
            (rest, line) = (&rest[extent.len..], line + extent.line_ends);
        }
        Ok(survey)
    }

    /// `None` at the end of the file.
    #[inline]
    pub fn read(&mut self, context: &mut Context) -> Result<Option<CsvRow<'_>>> {
        match std::mem::replace(&mut self.lent, Lent::Nothing) {
            Lent::Nothing => {}
            Lent::Row { len, line_ends } => _ = self.window.take(len, line_ends),
            Lent::LongLine => self.window.skip_line()?,
        }
        let mut beyond = Beyond::More;
        let extent = loop {
            if self.window.ended() {
                beyond = Beyond::Nothing;
                if self.window.bytes().is_empty() {
                    return Ok(None);
                }
            }
            match self.layout.dialect.split(self.window.bytes(), beyond, &mut self.cells) {
                Some(extent) if self.is_skipped(&extent, context) => _ = self.window.take(extent.len, extent.line_ends),
                Some(extent) => break extent,
                None if beyond == Beyond::PastLimit => {
                    self.lent = Lent::LongLine;
                    let (line, bytes) = (self.window.line, self.window.bytes());
                    return Ok(Some(CsvRow { line, bytes, cells: Err(too_long(&self.window)) }));
                }
                None => beyond = if self.window.widen()? { Beyond::More } else { Beyond::PastLimit },
            }
        };
        self.lent = Lent::Row { len: extent.len, line_ends: extent.line_ends };
        let (line, bytes) = (self.window.line, &self.window.bytes()[..extent.len]);
        if bytes.starts_with(b"# ")
            && extent.cell_count == self.paths.len()
            && !std::mem::replace(&mut self.met_comment, true)
        {
            context.notes.push(format!("line {line} is loaded as a row; {COMMENT_ADVICE}"));
        }
        Ok(Some(CsvRow { line, bytes, cells: self.cells(&extent, context) }))
    }

    /// Whether the row is a comment, or blank.
    #[inline]
    fn is_skipped(&self, extent: &Extent, context: &Context) -> bool {
        if extent.problem.is_some() || !self.layout.dialect.is_blank(&self.window.bytes()[..extent.len], &self.cells) {
            return false;
        }
        let is_meant = match self.cells.iter().filter(|cell| cell.is_quoted).count() {
            _ if context.args.exact_width.is_some() => true,
            0 => false,
            quoted => quoted < extent.cell_count || self.is_all_text,
        };
        !is_meant || extent.cell_count != self.paths.len()
    }

    #[inline]
    fn cells(&self, extent: &Extent, context: &mut Context) -> Result<Cells<'_>, String> {
        if let Some(problem) = extent.problem {
            return Err(problem.to_owned());
        }
        let (bytes, rest) = self.window.bytes().split_at(extent.len);
        let cells = Cells { text: self.window.decoded.text(bytes)?, dialect: self.layout.dialect, spans: &self.cells };
        if extent.cell_count != self.paths.len() {
            self.check_width(cells.text, extent.cell_count, context)?;
        }
        if self.layout.is_header(cells.text) {
            return Err("the header is repeated; --on-error skip passes over it".to_owned());
        }
        if self.window.ended()
            && rest.iter().all(u8::is_ascii_whitespace)
            && let Some(label) = cells.get(0)
            && matches!(loose(&label).trim_end_matches(':'), "total" | "totals" | "grandtotal" | "sum")
        {
            let (line, label) = (self.window.line, quoted(&label));
            context.notes.push(format!("line {line}: the last row, {label}, is loaded like any other"));
        }
        Ok(cells)
    }

    fn check_width(&self, text: &str, cell_count: usize, context: &Context) -> Result<(), String> {
        let (width, dialect) = (self.paths.len(), self.layout.dialect);
        let extra_are_empty = self.cells.iter().skip(width).all(|cell| dialect.text(*cell, text).trim().is_empty());
        let least = if context.args.short_rows == ShortRows::EndInNulls { 1 } else { width };
        if (least..=self.layout.most_cells).contains(&cell_count) && extra_are_empty {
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
