//! One function's values over a partition that is in a file.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{SortOptions, concat_batches};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::WindowFrameUnits;
use datafusion::physical_expr::window::StandardWindowExpr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr};
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::windows::BoundedWindowAggExec;
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::{StreamExt, TryStreamExt};

use super::{Function, joined, running};
use crate::memory::batches::{Batches, batch, compact, generate};
use crate::memory::sort::sorted;
use crate::memory::spool::{Spool, as_plan};

/// Whether DataFusion's streaming operator would hold all the rows that tie in the function's order.
pub(in crate::memory) fn waits_for_ties(function: &Function) -> bool {
    let standard = function.as_any().downcast_ref::<StandardWindowExpr>();
    let evaluator = standard.and_then(|standard| standard.get_standard_func_expr().create_evaluator().ok());
    function.get_window_frame().units != WindowFrameUnits::Rows && evaluator.is_none_or(|it| it.uses_window_frame())
}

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
    let (schema, rows) = (&partition.schema, partition.rows);
    let batches = match streamed(function, schema, rows, partition.read(), context)? {
        Some(batches) => batches,
        None => match backwards(function, partition, context)? {
            Some(batches) => batches,
            None => in_memory(function.clone(), partition.clone(), context),
        },
    };
    Ok(Values { batches, rest: None })
}

/// `None` if the function needs the rows after the one in hand.
fn streamed(
    function: &Function,
    schema: &SchemaRef,
    rows: usize,
    batches: Batches,
    context: &Arc<TaskContext>,
) -> Result<Option<Batches>> {
    if let Some(running) = running::Running::of(function, rows)? {
        return Ok(Some(running.over(batches, context)));
    }
    if !function.uses_bounded_memory() {
        return Ok(None);
    }
    let keys = function.partition_by().iter().cloned().map(PhysicalSortExpr::new_default);
    let order = Vec::from_iter(keys.chain(function.order_by().iter().cloned()));
    let input = as_plan(EquivalenceProperties::new_with_orderings(schema.clone(), [order]), batches);
    let window = BoundedWindowAggExec::try_new(vec![function.clone()], input, InputOrderMode::Sorted, false)?;
    Ok(Some(window.execute(0, context.clone())?.boxed()))
}

/// A frame that reaches to the last row is one that starts at the first, when the rows are turned round.
fn backwards(function: &Function, partition: &Spool, context: &Arc<TaskContext>) -> Result<Option<Batches>> {
    let Some(mirror) = function.get_reverse_expr() else { return Ok(None) };
    let rows = reversed(partition.read(), &partition.schema, context);
    let Some(values) = streamed(&mirror, &partition.schema, partition.rows, rows, context)? else { return Ok(None) };
    let schema = values_schema(function)?;
    let only_values = schema.clone();
    let values = values.map(move |rows| {
        let rows = rows?;
        batch(only_values.clone(), rows.columns().last().cloned().into_iter().collect(), rows.num_rows())
    });
    Ok(Some(reversed(values.boxed(), &schema, context)))
}

pub(super) fn values_schema(function: &Function) -> Result<SchemaRef> {
    Ok(Arc::new(Schema::new(vec![Field::new("value", function.field()?.data_type().clone(), true)])))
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
fn in_memory(function: Function, partition: Spool, context: &TaskContext) -> Batches {
    let reservation = MemoryConsumer::new(function.name()).register(context.memory_pool());
    generate(async move |mut out| {
        let (mut batches, mut held) = (partition.read(), Vec::new());
        while let Some(rows) = batches.try_next().await? {
            let (rows, bytes) = compact(rows)?;
            reservation.try_grow(2 * bytes)?;
            held.push(rows);
        }
        let values = function.evaluate(&concat_batches(&partition.schema, &std::mem::take(&mut held))?)?;
        out.send(RecordBatch::try_new(values_schema(&function)?, vec![values])?).await
    })
}
