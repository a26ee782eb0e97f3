//! One pass over CSV files, which finds their columns and refuses what would be misread.

use std::collections::HashSet;

use csv_core::{ReadFieldResult, Reader, ReaderBuilder, Terminator};
use datafusion::arrow::datatypes::Schema;
use datafusion::config::CsvOptions;
use regex::Regex;

use super::column::Column;

/// Past this, an unclosed quote would take the rest of the file into memory.
const MOST_CELL_BYTES: usize = 16 << 20;
const UNTIDY: &str = "`overspill load` reads untidy files";

/// Its errors are messages that start with a line's number.
pub(super) struct Survey {
    options: CsvOptions,
    nulls: Option<Regex>,
    reader: Reader,
    columns: Vec<Column>,
    /// The names in this file's first row, until that has ended.
    first_row: Option<Vec<String>>,
    cell: Vec<u8>,
    cells_in_row: usize,
    values_in_row: usize,
    row_line: u64,
    /// The first sign that the file is more than a table.
    oddity: Option<String>,
}

impl Survey {
    pub fn new(options: CsvOptions, nulls: Option<Regex>) -> Self {
        let reader = ReaderBuilder::new()
            .delimiter(options.delimiter)
            .quote(options.quote)
            .escape(options.escape)
            .comment(options.comment)
            .terminator(options.terminator.map_or(Terminator::CRLF, Terminator::Any))
            .build();
        let (columns, first_row, cell) = (Vec::new(), Some(Vec::new()), Vec::new());
        Self {
            options,
            nulls,
            reader,
            columns,
            first_row,
            cell,
            cells_in_row: 0,
            values_in_row: 0,
            row_line: 1,
            oddity: None,
        }
    }

    pub fn read(&mut self, mut bytes: &[u8]) -> Result<(), String> {
        let mut piece = [0; 1024];
        while !bytes.is_empty() {
            if self.cells_in_row == 0 && self.cell.is_empty() {
                let blank_lines = bytes.iter().take_while(|byte| b"\r\n".contains(byte)).filter(|byte| **byte == b'\n');
                self.row_line = self.reader.line() + blank_lines.count() as u64;
            }
            let (result, read, written) = self.reader.read_field(bytes, &mut piece);
            bytes = &bytes[read..];
            self.cell.extend_from_slice(&piece[..written]);
            if self.cell.len() > MOST_CELL_BYTES {
                return Err(self.at("a cell is over 16 MiB; if no quote is left open, declare the file's columns"));
            }
            if let ReadFieldResult::Field { record_end } = result {
                self.end_cell()?;
                if record_end {
                    self.end_row()?;
                }
            }
        }
        Ok(())
    }

    pub fn end_file(&mut self) -> Result<(), String> {
        // Only a quoted cell goes on after the end of its line.
        self.read(&[self.options.terminator.unwrap_or(b'\n')])?;
        if self.reader.read_field(&[], &mut [0]).0 != ReadFieldResult::End {
            return Err(self.at("a quote is never closed"));
        }
        self.reader.reset();
        self.first_row = Some(Vec::new());
        Ok(())
    }

    /// The columns, and notes on what a reader of the file might not expect.
    pub fn finish(self) -> Result<(Schema, Vec<String>), String> {
        let typed = || self.columns.iter().filter_map(Column::name_is_like_its_values);
        if self.options.has_header.is_none() && typed().next().is_some() && typed().all(|is_like| is_like) {
            let option = "CREATE EXTERNAL TABLE takes OPTIONS (has_header 'false') or 'true'";
            return Err(format!("line 1: the header looks like a row of values; {option}"));
        }
        let spoilt = Vec::from_iter(self.columns.iter().filter_map(|c| Some((&*c.name, c.spoiling_cell()?))));
        let texts = spoilt.first().map(|(first, (line, cell))| {
            let names = Vec::from_iter(spoilt.iter().map(|(name, _)| *name)).join(", ");
            format!("line {line}: {first} is {cell:?}, and for such cells these numbers are read as text: {names}")
        });
        let notes = self.oddity.into_iter().chain(texts).map(|note| format!("{note}; {UNTIDY}")).collect();
        Ok((Schema::new(Vec::from_iter(self.columns.iter().map(Column::field))), notes))
    }

    fn at(&self, message: &str) -> String {
        format!("line {}: {message}", self.row_line)
    }

    fn end_cell(&mut self) -> Result<(), String> {
        let Some(cell) =
            str::from_utf8(&self.cell).ok().filter(|cell| self.first_row.is_none() || !cell.contains('\0'))
        else {
            return Err(self.at("the text is not UTF-8; `overspill load` reads other encodings"));
        };
        let is_value = match &mut self.first_row {
            Some(names) => {
                let (position, has_header) = (names.len() + 1, self.options.has_header != Some(false));
                let name = Some(cell.trim()).filter(|name| has_header && !name.is_empty());
                if has_header && name.is_none() {
                    let line = self.row_line;
                    self.oddity.get_or_insert_with(|| format!("line {line}: column {position} has no name"));
                }
                names.push(name.map_or_else(|| format!("column_{position}"), str::to_owned));
                if self.columns.len() < position {
                    self.columns.push(Column::new(names[position - 1].clone()));
                }
                !has_header
            }
            None => true,
        };
        let is_null = self.nulls.as_ref().map_or(cell.is_empty(), |nulls| nulls.is_match(cell));
        if let Some(column) = self.columns.get_mut(self.cells_in_row).filter(|_| is_value && !is_null) {
            column.add(cell, self.row_line);
        }
        self.values_in_row += usize::from(!cell.is_empty());
        self.cells_in_row += 1;
        self.cell.clear();
        Ok(())
    }

    fn end_row(&mut self) -> Result<(), String> {
        if let Some(names) = self.first_row.take() {
            self.check_header(&names)?;
        }
        if std::mem::take(&mut self.values_in_row) == 0 && self.oddity.is_none() && self.cells_in_row > 1 {
            self.oddity = Some(self.at("an empty row is read as a row of NULLs"));
        }
        let (cells, columns) = (std::mem::take(&mut self.cells_in_row), self.columns.len());
        match cells == columns || (cells < columns && self.options.truncated_rows == Some(true)) {
            true => Ok(()),
            false => Err(self.at(&format!("the row has {cells} cell(s), and the first has {columns}; {UNTIDY}"))),
        }
    }

    fn check_header(&self, names: &[String]) -> Result<(), String> {
        let (mut seen, delimiter) = (HashSet::new(), char::from(self.options.delimiter));
        if let [only] = names
            && let Some(other) = only.chars().find(|c| ";\t|".contains(*c) && *c != delimiter)
        {
            let option = "CREATE EXTERNAL TABLE takes OPTIONS (delimiter '...')";
            return Err(self.at(&format!("the cells seem to be separated by {other:?}; {option}, and {UNTIDY}")));
        }
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return Err(self.at(&format!("two columns are named {name:?}; {UNTIDY}")));
        }
        match names.iter().eq(self.columns.iter().map(|column| &column.name)) {
            true => Ok(()),
            false => Err(self.at("the header is not that of the files before it")),
        }
    }
}
