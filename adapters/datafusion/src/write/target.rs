//! From a query's batch to rows that keep their table's rules.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Schema};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::PhysicalExpr;
use datafusion::scalar::ScalarValue;

use crate::format::{Cell, Column, EncodedRows, append_converted, append_unconverted, encode_rows, split_row};
use crate::table::{Constraint, StoredTable, Violation};
use crate::values::{Zone, assign, assign_scalar};

pub(crate) fn evaluate(value: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<ArrayRef> {
    value.evaluate(batch)?.into_array(batch.num_rows())
}

/// One row with no columns, on which to evaluate what reads none.
pub(crate) fn empty_row() -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(1));
    Ok(RecordBatch::try_new_with_options(Arc::new(Schema::empty()), Vec::new(), &options)?)
}

/// What each of a table's columns gets.
#[derive(Debug)]
pub(crate) struct RowMaker {
    pub values: Vec<Arc<dyn PhysicalExpr>>,
}

impl RowMaker {
    pub fn columns(&self, target: &Target, batch: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.values.iter().enumerate().map(|(at, value)| target.assign(at, &evaluate(value, batch)?));
        target.generate(columns.collect::<Result<_>>()?)
    }
}

/// A table, with the expressions of its definition compiled over its columns.
#[derive(Debug)]
pub(crate) struct Target {
    pub table: Arc<StoredTable>,
    pub zone: Zone,
    /// By column.
    pub generated: Vec<(usize, Arc<dyn PhysicalExpr>)>,
    /// By name.
    pub checks: Vec<(String, Arc<dyn PhysicalExpr>)>,
    /// One for each of the table's derived cells.
    pub derived: Vec<Arc<dyn PhysicalExpr>>,
}

/// Rows that are ready to be written.
pub(crate) struct Rows {
    stored: EncodedRows,
    derived: Option<EncodedRows>,
}

impl Rows {
    pub fn len(&self) -> usize {
        self.stored.iter().len()
    }

    pub fn get(&self, position: usize) -> &[u8] {
        self.stored.get(position)
    }

    /// Puts a row's cells, with the derived ones, in `cells`.
    pub fn split<'a>(&'a self, table: &'a StoredTable, position: usize, cells: &mut Vec<Cell<'a>>) -> Result<()> {
        cells.clear();
        table.layout.split(self.get(position), table.fields.len(), cells)?;
        self.derived.as_ref().map_or(Ok(()), |derived| split_row(derived.get(position), cells))
    }
}

impl Target {
    /// `values` in the type of `column`.
    pub fn assign(&self, column: usize, values: &ArrayRef) -> Result<ArrayRef> {
        let column = &self.table.definition.columns[column];
        assign(values, &column.sql_type(), &self.zone).map_err(|error| self.misfit(column, &error))
    }

    fn misfit(&self, column: &Column, error: &DataFusionError) -> DataFusionError {
        let cause = error.message();
        exec_datafusion_err!("a value does not fit the column {:?} of {:?}: {cause}", column.name, self.table.name)
    }

    /// For a few rows, where `value` gives what a row has in a column. It makes arrays only for rules that need them.
    pub fn rows_of_values<'v>(
        &self,
        count: usize,
        value: impl Fn(usize, usize) -> Result<Cow<'v, ScalarValue>>,
    ) -> Result<Rows> {
        let (table, mut stored) = (&self.table, EncodedRows::default());
        let mut needs_arrays = !(self.generated.is_empty() && self.checks.is_empty() && self.derived.is_empty());
        for position in 0..count {
            table.layout.push_row(&mut stored, |at, row| {
                let (column, value) = (&table.definition.columns[at], value(position, at)?);
                needs_arrays |= !column.nullable && value.is_null();
                if append_unconverted(&value, column, row) {
                    return Ok(());
                }
                let converted = assign_scalar(&value, &column.sql_type(), &self.zone);
                let converted = converted.map_err(|error| self.misfit(column, &error))?;
                if append_unconverted(&converted, column, row) { Ok(()) } else { append_converted(&converted, row) }
            })?;
        }
        match needs_arrays {
            true => self.rows(&self.generate(table.decode_all(stored.iter())?.columns().to_vec())?),
            false => Ok(Rows { stored, derived: None }),
        }
    }

    /// Computes the generated ones among `columns`, which have their types.
    pub fn generate(&self, columns: Vec<ArrayRef>) -> Result<RecordBatch> {
        let given = self.table.batch(columns)?;
        if self.generated.is_empty() {
            return Ok(given);
        }
        let mut columns = given.columns().to_vec();
        for (column, value) in &self.generated {
            columns[*column] = self.assign(*column, &evaluate(value, &given)?)?;
        }
        self.table.batch(columns)
    }

    pub fn rows(&self, batch: &RecordBatch) -> Result<Rows> {
        self.check(batch)?;
        self.unchecked_rows(batch)
    }

    /// For rows that are stored already.
    pub fn unchecked_rows(&self, batch: &RecordBatch) -> Result<Rows> {
        let derived = (!self.derived.is_empty()).then(|| encode_rows(&self.derive(batch)?)).transpose()?;
        Ok(Rows { stored: self.table.layout.encode(batch.columns())?, derived })
    }

    /// The expressions of a partial index are computed for its rows alone, since they might fail on others.
    fn derive(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let (table, width) = (&self.table, self.table.fields.len());
        let mut derived = Vec::with_capacity(self.derived.len());
        for index in &table.indexes {
            let included = index.predicate.map(|cell| condition(&self.derived[cell - width], batch)).transpose()?;
            for &cell in index.shape.columns.iter().filter(|&&cell| cell >= width) {
                let value = &self.derived[cell - width];
                let values = match &included {
                    Some(included) => value.evaluate_selection(batch, as_boolean_array(included)?)?,
                    None => value.evaluate(batch)?,
                };
                let sql_type = table.cell_field(cell).data_type().clone().into();
                derived.push(assign(&values.into_array(batch.num_rows())?, &sql_type, &self.zone)?);
            }
            derived.extend(included);
        }
        Ok(derived)
    }

    /// NOT NULL and CHECK.
    pub fn check(&self, batch: &RecordBatch) -> Result<()> {
        let table = &self.table;
        let mut columns = table.fields.iter().zip(batch.columns());
        if let Some((field, _)) = columns.find(|(field, values)| !field.is_nullable() && values.null_count() > 0) {
            let message = format!("the column {:?} of {:?} is NOT NULL, and would be NULL", field.name(), table.name);
            return Err(Violation::error(Constraint::NotNull, &table.name, field.name(), message));
        }
        for (name, check) in &self.checks {
            let outcomes = condition(check, batch)?;
            if let Some(position) = as_boolean_array(&outcomes)?.iter().position(|holds| holds == Some(false)) {
                let row = encode_rows(batch.slice(position, 1).columns())?;
                let mut cells = Vec::new();
                split_row(row.get(0), &mut cells)?;
                let row = table.describe(&Vec::from_iter(0..cells.len()), cells)?;
                let message = format!("a row of {:?} would have {row}, against the check {name:?}", table.name);
                return Err(Violation::error(Constraint::Check, &table.name, name, message));
            }
        }
        Ok(())
    }
}

/// Booleans, also where the expression is a bare NULL.
pub(crate) fn condition(value: &Arc<dyn PhysicalExpr>, batch: &RecordBatch) -> Result<ArrayRef> {
    value.evaluate(batch)?.cast_to(&DataType::Boolean, None)?.into_array(batch.num_rows())
}
