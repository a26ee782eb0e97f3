//! A function whose frame slides along a partition. Only the frame's rows are held, and of those the columns in use.

use std::sync::Arc;

use datafusion::arrow::array::{NullArray, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::internal_datafusion_err;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::logical_expr::window_state::PartitionBatchState;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::{PartitionBatches, PartitionWindowAggStates, WindowEvalContext};
use futures::{StreamExt, TryStreamExt};

use super::function::{Function, values_schema};
use crate::memory::batches::{Batches, batch, compact, generate, own_bytes};

/// The same rows with nothing in the columns that `function` does not read, which keep their places.
pub(super) fn narrowed(function: &Function, schema: &SchemaRef, batches: Batches) -> (SchemaRef, Batches) {
    // Nothing else shows an aggregate's FILTER, which may read any column.
    if format!("{function:?}").contains("filter: Some(") {
        return (schema.clone(), batches);
    }
    let inputs = function.expressions().into_iter().chain(function.order_by().iter().map(|sort| sort.expr.clone()));
    let used = Vec::from_iter(inputs.flat_map(|input| collect_columns(&input)).map(|column| column.index()));
    let fields = schema.fields().iter().enumerate().map(|(at, field)| match used.contains(&at) {
        true => field.clone(),
        false => Arc::new(Field::new(field.name(), DataType::Null, true)),
    });
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));
    let narrow = schema.clone();
    let batches = batches.map(move |rows| {
        let (_, mut columns, len) = rows?.into_parts();
        let unused = columns.iter_mut().enumerate().filter(|(at, _)| !used.contains(at));
        unused.for_each(|(_, column)| *column = Arc::new(NullArray::new(len)));
        Ok(compact(batch(narrow.clone(), columns, len)?)?.0)
    });
    (schema, batches.boxed())
}

/// Fails if the pool has no room for the frame.
pub(super) fn over(function: Function, schema: SchemaRef, mut batches: Batches, context: &TaskContext) -> Batches {
    let reservation = MemoryConsumer::new("The frame of a window").register(context.memory_pool());
    generate(async move |mut out| {
        let (mut partitions, mut states) = (PartitionBatches::default(), PartitionWindowAggStates::default());
        partitions.insert(Vec::new(), PartitionBatchState::new(schema.clone()));
        while !partitions[0].is_end {
            // Adding rows copies those that are held, so the more those are, the more are added at once.
            let (mut added, mut rows) = (Vec::new(), 0);
            while rows <= partitions[0].record_batch.num_rows() / 8 && !partitions[0].is_end {
                match batches.try_next().await? {
                    Some(more) => rows += added.push_mut(more).num_rows(),
                    None => partitions[0].is_end = true,
                }
            }
            let added = concat_batches(&schema, &added)?;
            reservation.try_resize(2 * (own_bytes(&partitions[0].record_batch) + own_bytes(&added)))?;
            partitions[0].extend(&added)?;
            function.evaluate_stateful(&partitions, &mut states, &WindowEvalContext::default())?;

            let state = &mut states
                .values_mut()
                .next()
                .ok_or_else(|| internal_datafusion_err!("the function kept no state"))?
                .state;
            let values = state.out_col.clone();
            state.out_col = values.slice(0, 0);
            let (passed, held) =
                (state.window_frame_range.start.min(state.last_calculated_index), &mut partitions[0].record_batch);
            state.prune_state(passed);
            *held = compact(held.slice(passed, held.num_rows() - passed))?.0;
            out.send(RecordBatch::try_new(values_schema(&function)?, vec![values])?).await?;
        }
        Ok(())
    })
}
