//! One function's values over a partition that is in a file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{SortOptions, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::expressions::Column;
use futures::{StreamExt, TryStreamExt};

use super::function::{Function, values_schema};
use super::running::Running;
use super::sliding;
use crate::memory::batches::{Batches, batch, compact, generate};
use crate::memory::groups::joined;
use crate::memory::sort::sorted;
use crate::memory::spool::Spool;

/// The last column of some batches, in pieces of any length.
pub(super) struct Values {
    batches: Batches,
    rest: Option<ArrayRef>,
}

impl Values {
    pub async fn take(&mut self, mut wanted: usize) -> Result<ArrayRef> {
        let mut parts = Vec::new();
        while wanted > 0 {
            let values = match self.rest.take() {
                Some(rest) => Some(rest),
                None => self.batches.try_next().await?.and_then(|rows| rows.columns().last().cloned()),
            };
            let values = values.ok_or_else(|| internal_datafusion_err!("a window function gave too few values"))?;
            let len = values.len().min(wanted);
            parts.push(values.slice(0, len));
            self.rest = (len < values.len()).then(|| values.slice(len, values.len() - len));
            wanted -= len;
        }
        joined(&parts)
    }
}

pub(super) fn values(function: &Function, partition: &Spool, context: &Arc<TaskContext>) -> Result<Values> {
    let read = || sliding::narrowed(function, &partition.schema, partition.read());
    let mirror = function.get_reverse_expr();
    let batches = if can_stream(function) {
        streamed(function, partition.rows, read(), context)
    } else if let Some(mirror) = mirror.filter(can_stream) {
        // A frame that reaches to the last row is one that starts at the first, when the rows are turned round.
        let (schema, rows) = read();
        let values = streamed(&mirror, partition.rows, (schema.clone(), reversed(rows, &schema, context)), context);
        reversed(values, &values_schema(function)?, context)
    } else {
        in_memory(function.clone(), read(), context)
    };
    Ok(Values { batches, rest: None })
}

fn can_stream(function: &Function) -> bool {
    function.uses_bounded_memory() || Running::of(function, 0).is_some()
}

fn streamed(
    function: &Function,
    rows: usize,
    (schema, batches): (SchemaRef, Batches),
    context: &TaskContext,
) -> Batches {
    match Running::of(function, rows) {
        Some(running) => running.over(batches, context),
        None => sliding::over(function.clone(), schema, batches, context),
    }
}

/// By a sort on the rows' numbers.
fn reversed(batches: Batches, schema: &SchemaRef, context: &Arc<TaskContext>) -> Batches {
    let (width, mut count) = (schema.fields().len(), 0);
    let number = Arc::new(Field::new("number", DataType::UInt64, false));
    let fields = Vec::from_iter(schema.fields().iter().cloned().chain([number]));
    let with_numbers = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
    let numbered_schema = with_numbers.clone();
    let numbered = batches.map(move |rows| {
        let (_, mut columns, len) = rows?.into_parts();
        columns.push(Arc::new(UInt64Array::from_iter_values(count..count + len as u64)));
        count += len as u64;
        batch(numbered_schema.clone(), columns, len)
    });
    let order = PhysicalSortExpr::new(Arc::new(Column::new("number", width)), SortOptions::default().desc());
    let turned = sorted(numbered.boxed(), with_numbers, [order].into(), context.clone());
    turned.map(move |rows| Ok(rows?.project(&Vec::from_iter(0..width))?)).boxed()
}

/// The last resort, which fails if the pool has no room for the partition.
fn in_memory(function: Function, (schema, mut batches): (SchemaRef, Batches), context: &TaskContext) -> Batches {
    let reservation = MemoryConsumer::new("The partition of a window").register(context.memory_pool());
    generate(async move |mut out| {
        let mut held = Vec::new();
        while let Some(rows) = batches.try_next().await? {
            let (rows, bytes) = compact(rows)?;
            reservation.try_grow(2 * bytes)?;
            held.push(rows);
        }
        let values = function.evaluate(&concat_batches(&schema, &std::mem::take(&mut held))?)?;
        out.send(RecordBatch::try_new(values_schema(&function)?, vec![values])?).await
    })
}
