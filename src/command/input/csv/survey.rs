//! Typing columns by their cells: those of a sample for a load, and those of whole files for SQL.

use super::columns::{self, Column};
use super::infer::Evidence;
use crate::FieldPath;
use crate::command::failure::Result;
use crate::command::input::Context;

/// As many as a sample can have. Of later cells nothing is remembered but the types that they fit.
const REMEMBERED_CELLS: u64 = 1 << 19;

pub struct Survey {
    paths: Vec<FieldPath>,
    delimiter: u8,
    columns: Vec<Evidence>,
    remembered_cells: u64,
}

impl Survey {
    pub(super) fn new(paths: Vec<FieldPath>, delimiter: u8) -> Self {
        Self { columns: vec![Evidence::default(); paths.len()], paths, delimiter, remembered_cells: 0 }
    }

    /// `text` does not stand for null.
    #[inline]
    pub fn add(&mut self, column: usize, text: &str, line: u64) {
        let evidence = &mut self.columns[column];
        if text.trim().is_empty() {
            return;
        }
        evidence.add(text, line);
        if self.remembered_cells < REMEMBERED_CELLS {
            self.remembered_cells += 1;
            evidence.remember(text, line);
        }
    }

    pub fn settle(self, context: &mut Context) -> Result<Vec<Column>> {
        columns::settle(self.paths, &self.columns, self.delimiter, context)
    }
}
