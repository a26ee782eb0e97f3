//! Running a small statement. These calls block.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, UInt64Array};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::datatypes::{Field, Fields, Schema};
use datafusion::common::cast::as_boolean_array;
use datafusion::common::plan_datafusion_err;
use datafusion::error::Result;
use datafusion::physical_plan::expressions::Literal;
use datafusion::scalar::ScalarValue;
use overspill::Transaction;

use super::plan::{Operand, Plan, Search};
use crate::error::OrSqlError;
use crate::format::{damaged_row, encode_rows, split_row};
use crate::session::Hold;
use crate::statement::output::Output;
use crate::values::{Modifier, comparand};
use crate::write::{Sink, SinkPlan, condition, empty_row, evaluate};

/// A search that finds more, or more than one row and this many bytes, is left to the planner and its budget.
const MOST_ROWS: usize = 128;
const MOST_BYTES: usize = 256 << 10;

impl Operand {
    /// For one that reads no column.
    fn scalar<'a>(&'a self, values: &'a [ScalarValue]) -> Result<Cow<'a, ScalarValue>> {
        Ok(match self {
            Self::Parameter(position) => Cow::Borrowed(parameter(values, *position)?),
            Self::Computed(value) if let Some(constant) = value.downcast_ref::<Literal>() => {
                Cow::Borrowed(constant.value())
            }
            Self::Computed(value) => Cow::Owned(ScalarValue::try_from_array(&evaluate(value, &empty_row()?)?, 0)?),
        })
    }

    fn array(&self, values: &[ScalarValue], batch: &RecordBatch) -> Result<ArrayRef> {
        match self {
            Self::Parameter(position) => parameter(values, *position)?.to_array_of_size(batch.num_rows()),
            Self::Computed(value) => evaluate(value, batch),
        }
    }
}

fn parameter(values: &[ScalarValue], position: usize) -> Result<&ScalarValue> {
    values.get(position).ok_or_else(|| plan_datafusion_err!("no value is given for ${}", position + 1))
}

fn batch_of(columns: Vec<ArrayRef>, rows: usize) -> Result<RecordBatch> {
    let fields: Fields = columns.iter().map(|column| Field::new("", column.data_type().clone(), true)).collect();
    Ok(RecordBatch::try_new_with_options(
        Arc::new(Schema::new(fields)),
        columns,
        &RecordBatchOptions::new().with_row_count(Some(rows)),
    )?)
}

impl Plan {
    /// Whether it is sure to take only a moment, if there is no commit to wait for.
    pub fn is_brief(&self) -> bool {
        let has_no_cascade = |sink: &SinkPlan| sink.rules.links.iter().all(|rule| rule.cascade.is_none());
        match self {
            Self::Insert { sink, .. } | Self::Change { sink, .. } => has_no_cascade(sink),
            Self::Select { .. } => true,
        }
    }

    /// `None` if it has done nothing, and the planner must run the statement.
    pub fn run(&self, hold: &mut Hold, values: &[ScalarValue]) -> Result<Option<Output>> {
        match self {
            Self::Select { search, list, limit } => {
                let limit = match limit.as_ref().map(|limit| limit.scalar(values)).transpose()?.map(Cow::into_owned) {
                    None => usize::MAX,
                    Some(ScalarValue::Int32(Some(rows @ 0..))) => rows as usize,
                    Some(ScalarValue::Int64(Some(rows))) if let Ok(rows) = usize::try_from(rows) => rows,
                    Some(_) => return Ok(None),
                };
                let Some(found) = search.rows(hold.line.readable(search.lookup.table.store)?, values)? else {
                    return Ok(None);
                };
                let found = if limit < found.num_rows() { found.slice(0, limit) } else { found };
                let columns = found.columns()[..search.lookup.table.fields.len()].to_vec();
                list.of(columns).map(|batch| Some(Output::of_batch(batch)))
            }
            Self::Change { search, items, sink } => {
                let Some(found) = search.rows(hold.line.readable(search.lookup.table.store)?, values)? else {
                    return Ok(None);
                };
                let columns = items.iter().map(|item| item.array(values, &found)).collect::<Result<_>>()?;
                let batch = batch_of(columns, found.num_rows())?;
                sink.check_types(batch.schema_ref())?;
                write(hold, sink, |sink, transaction| sink.write(transaction, &batch))
            }
            Self::Insert { rows, sink } => {
                let rows = sink.rules.target().rows_of_values(rows.len(), |row, at| rows[row][at].scalar(values))?;
                write(hold, sink, |sink, transaction| sink.insert(transaction, &rows))
            }
        }
    }
}

fn write(
    hold: &mut Hold,
    plan: &SinkPlan,
    feed: impl FnOnce(&mut Sink, &mut Transaction) -> Result<()>,
) -> Result<Option<Output>> {
    let mut sink = plan.sink();
    let mut work = hold.work(sink.store())?;
    feed(&mut sink, work.transaction)?;
    sink.finish(&mut work).map(|written| Some(written.into()))
}

impl Search {
    /// The rows that pass, with their IDs as a last column.
    fn rows(&self, transaction: &Transaction, values: &[ScalarValue]) -> Result<Option<RecordBatch>> {
        let (table, mut wanted) = (&self.lookup.table, Vec::with_capacity(self.equalities.len()));
        for (column, operand) in &self.equalities {
            let data_type = table.fields[*column].data_type();
            let Ok(Some(fitted)) = comparand(&*operand.scalar(values)?, data_type, &self.zone) else { return Ok(None) };
            // Beside a CHAR, padding does not count. The planner knows that.
            let is_padded = fitted.try_as_str().flatten().is_some_and(|text| text.ends_with(' '));
            if is_padded && matches!(table.definition.columns[*column].modifier, Some(Modifier::Char(_))) {
                return Ok(None);
            }
            wanted.push(fitted.to_array()?);
        }
        let (wanted, mut cells, mut ids) = (encode_rows(&wanted)?, Vec::new(), Vec::new());
        split_row(wanted.get(0), &mut cells)?;
        if cells.iter().all(Option::is_some) {
            self.lookup.for_each(transaction, &cells, MOST_ROWS as u64 + 1, |id| {
                ids.push(id);
                Ok(())
            })?;
        }
        let (mut rows, mut bytes) = (Vec::new(), 0);
        for &id in &ids {
            if ids.len() > MOST_ROWS || bytes > MOST_BYTES {
                return Ok(None);
            }
            let row = table.handle.get(transaction, id).or_sql_error()?.found().ok_or_else(damaged_row)?;
            bytes += row.data().len();
            let mut others = self.equalities.iter().zip(&cells).skip(self.lookup.columns.len());
            let own = if others.len() == 0 { Vec::new() } else { table.layout.cells(row.data())? };
            if others.all(|((column, _), wanted)| table.are_equal(*column, own[*column], *wanted)) {
                rows.push((id, row));
            }
        }
        let mut columns =
            table.decode(&Vec::from_iter(0..table.fields.len()), rows.iter().map(|(_, row)| row.data()))?;
        columns.push(Arc::new(UInt64Array::from_iter_values(rows.iter().map(|(id, _)| id.get()))));
        let found = RecordBatch::try_new(table.change_schema.clone(), columns)?;
        let mut conditions = self.other_conditions.iter();
        conditions
            .try_fold(found, |found, passes| {
                Ok(filter_record_batch(&found, as_boolean_array(&condition(passes, &found)?)?)?)
            })
            .map(Some)
    }
}
