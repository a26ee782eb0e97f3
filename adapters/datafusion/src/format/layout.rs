//! Where a table's columns lie in its rows, so that adding or dropping one rewrites none.
//!
//! After `DROP COLUMN b` and `ADD COLUMN d INT DEFAULT 5` on a table of `(a, b, c)`, these are both the row `(1, 3, 5)`:
//!
//! ```text
//! written before   1  2     3        the cell of b is passed over, and that of d comes from the definition
//! written after    1  NULL  3  5
//! ```

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::error::Result;

use super::cell::{Cell, append_cell, damaged_row, row_cells, take_cell};
use super::definition::{Definition, Fill};
use super::encode::{EncodedRows, encode_rows};

#[derive(Debug)]
pub(crate) struct Layout {
    places: Vec<Place>,
    /// The cells in a row that is written now.
    width: usize,
}

#[derive(Debug)]
struct Place {
    /// How many cells of dropped columns lie just before it.
    gap: usize,
    fill: Option<Fill>,
}

impl Layout {
    pub fn of(definition: &Definition) -> Self {
        let mut next = 0;
        let places = definition.cell_places().zip(&definition.columns).map(|(place, column)| Place {
            gap: place - std::mem::replace(&mut next, place + 1),
            fill: column.fill.clone(),
        });
        Self { places: places.collect(), width: definition.columns.len() + definition.dropped_cells.len() }
    }

    /// For rows that have just these cells.
    pub fn plain(width: usize) -> Self {
        Self { places: (0..width).map(|_| Place { gap: 0, fill: None }).collect(), width }
    }

    /// Appends the cells of the first `count` columns.
    #[inline]
    pub fn split<'a>(&'a self, row: &'a [u8], count: usize, cells: &mut Vec<Cell<'a>>) -> Result<()> {
        let mut rest = row_cells(row)?;
        for place in &self.places[..count] {
            for _ in 0..place.gap {
                if !rest.is_empty() {
                    take_cell(&mut rest).ok_or_else(damaged_row)?;
                }
            }
            cells.push(match &place.fill {
                Some(Fill::Null) if rest.is_empty() => None,
                Some(Fill::Cell(bytes)) if rest.is_empty() => Some(bytes),
                _ => take_cell(&mut rest).ok_or_else(damaged_row)?,
            });
        }
        Ok(())
    }

    pub fn cells<'a>(&'a self, row: &'a [u8]) -> Result<Vec<Cell<'a>>> {
        let mut cells = Vec::with_capacity(self.places.len());
        self.split(row, self.places.len(), &mut cells).map(|()| cells)
    }

    /// Adds a row to `rows`. `write` appends the cell of each column in turn.
    pub fn push_row(
        &self,
        rows: &mut EncodedRows,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        rows.push(|row| {
            let mut unwritten = self.width;
            for (column, place) in self.places.iter().enumerate() {
                (0..place.gap).for_each(|_| append_cell(None, row));
                write(column, row)?;
                unwritten -= place.gap + 1;
            }
            (0..unwritten).for_each(|_| append_cell(None, row));
            Ok(())
        })
    }

    pub fn encode(&self, columns: &[ArrayRef]) -> Result<EncodedRows> {
        if self.width == columns.len() {
            return encode_rows(columns);
        }
        let nulls: ArrayRef = Arc::new(BooleanArray::new_null(columns.first().map_or(0, |column| column.len())));
        let mut cells = Vec::with_capacity(self.width);
        for (place, column) in self.places.iter().zip(columns) {
            cells.extend(std::iter::repeat_n(&nulls, place.gap).chain([column]).cloned());
        }
        cells.resize(self.width, nulls);
        encode_rows(&cells)
    }
}
