//! Running a plan. DataFusion's hash join cannot spill, and its batches have a fixed number of rows however wide those
//! are. So a plan that runs out of memory is run again, with merge joins and smaller batches.

use std::sync::Arc;

use datafusion::common::not_impl_datafusion_err;
use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt, future, stream};

/// `plan` writes nothing.
pub(crate) async fn run(state: &SessionState, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
    let physical = physical_plan(state, plan).await?;
    let holds_rows =
        physical.exists(|node| Ok(node.is::<HashJoinExec>() || node.is::<SortExec>() || node.is::<AggregateExec>()))?;
    let mut batches = execute_stream(physical, state.task_ctx())?;
    if !holds_rows {
        return Ok(batches);
    }
    // Those take in their rows before they give one, and until the first row nobody can tell that a plan was replaced.
    let first = batches.by_ref().try_filter(|batch| future::ready(batch.num_rows() > 0)).next().await;
    match first {
        Some(Err(error)) => {
            drop(batches);
            let state = state_for_retry(state, error)?;
            execute_stream(state.create_physical_plan(plan).await?, state.task_ctx())
        }
        Some(Ok(_)) => {
            Ok(Box::pin(RecordBatchStreamAdapter::new(batches.schema(), stream::iter(first).chain(batches))))
        }
        None => Ok(Box::pin(RecordBatchStreamAdapter::new(batches.schema(), stream::empty()))),
    }
}

pub(crate) async fn physical_plan(state: &SessionState, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    state.create_physical_plan(plan).await.map_err(|error| match error.find_root() {
        // DataFusion's own message is a dump of the expression.
        DataFusionError::NotImplemented(what) if what.starts_with("Physical plan") && what.contains("<subquery>") => {
            not_impl_datafusion_err!(
                "a subquery that DataFusion cannot turn into a join; tie it to the outer row by = alone and without \
                 LIMIT, or write the join"
            )
        }
        _ => error,
    })
}

/// Settings that need less memory, or `error` if they would not help.
pub(crate) fn state_for_retry(state: &SessionState, error: DataFusionError) -> Result<SessionState> {
    if !matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) {
        return Err(error);
    }
    let mut state = state.clone();
    let batch_rows = state.config().batch_size().div_ceil(8);
    *state.config_mut() = state.config().clone().with_batch_size(batch_rows);
    let options = state.config_mut().options_mut();
    options.optimizer.prefer_hash_join = false;
    // DataFusion plans no merge join for one partition.
    options.execution.target_partitions = 2;
    Ok(state)
}
