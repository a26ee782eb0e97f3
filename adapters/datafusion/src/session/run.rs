//! Running a plan. DataFusion's hash join and its sort with a limit cannot spill, and its batches have a fixed number of
//! rows however wide those are. So a plan that runs out of memory is run again with merge joins and whole sorts, and
//! then with smaller batches too. Those come last, since a sort counts a shared buffer of text once for each batch.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::common::not_impl_datafusion_err;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::limit::LocalLimitExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt, future, stream};

/// `plan` writes nothing.
pub(crate) async fn run(state: &SessionState, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
    with_retries(state, |state| start(state, plan)).await
}

/// An `attempt` that fails must leave nothing behind. It is no `AsyncFn`, which would keep a statement from being `Send`.
pub(crate) async fn with_retries<'s, T, F: Future<Output = Result<T>>>(
    state: &'s SessionState,
    attempt: impl Fn(Cow<'s, SessionState>) -> F,
) -> Result<T> {
    let mut state = Cow::Borrowed(state);
    loop {
        match attempt(state.clone()).await {
            Err(error) => state = Cow::Owned(state_for_retry(&state, error)?),
            outcome => return outcome,
        }
    }
}

async fn start(state: Cow<'_, SessionState>, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
    let physical = physical_plan(&state, plan).await?;
    let holds_rows =
        physical.exists(|node| Ok(node.is::<HashJoinExec>() || node.is::<SortExec>() || node.is::<AggregateExec>()))?;
    let mut batches = execute_stream(physical, state.task_ctx())?;
    if !holds_rows {
        return Ok(batches);
    }
    // Those take in their rows before they give one, and until the first row nobody can tell that a plan was replaced.
    let first = batches.by_ref().try_filter(|batch| future::ready(batch.num_rows() > 0)).next().await;
    let schema = batches.schema();
    Ok(match first.transpose()? {
        Some(first) => Box::pin(RecordBatchStreamAdapter::new(schema, stream::iter([Ok(first)]).chain(batches))),
        None => Box::pin(RecordBatchStreamAdapter::new(schema, stream::empty())),
    })
}

pub(crate) async fn physical_plan(state: &SessionState, plan: &LogicalPlan) -> Result<Arc<dyn ExecutionPlan>> {
    let physical = state.create_physical_plan(plan).await.map_err(|error| match error.find_root() {
        // DataFusion's own message is a dump of the expression.
        DataFusionError::NotImplemented(what) if what.starts_with("Physical plan") && what.contains("<subquery>") => {
            not_impl_datafusion_err!(
                "a subquery that DataFusion cannot turn into a join; tie it to the outer row by = alone and without \
                 LIMIT, or write the join"
            )
        }
        _ => error,
    })?;
    if state.config().get_extension::<Retry>().is_some() { with_whole_sorts(physical) } else { Ok(physical) }
}

/// In the settings of a later run, what they have last changed.
enum Retry {
    SpillingOperators,
    SmallerBatches,
}

fn with_whole_sorts(plan: Arc<dyn ExecutionPlan>) -> Result<Arc<dyn ExecutionPlan>> {
    let replaced = plan.transform_up(|node| match (node.downcast_ref::<SortExec>(), node.fetch()) {
        (Some(sort), Some(limit)) => {
            let whole = SortExec::new(sort.expr().clone(), sort.input().clone());
            let whole = Arc::new(whole.with_preserve_partitioning(sort.preserve_partitioning()));
            Ok(Transformed::yes(Arc::new(LocalLimitExec::new(whole, limit)) as Arc<dyn ExecutionPlan>))
        }
        _ => Ok(Transformed::no(node)),
    });
    replaced.data()
}

/// Settings that need less memory, or `error` if they would not help.
fn state_for_retry(state: &SessionState, error: DataFusionError) -> Result<SessionState> {
    if !matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) {
        return Err(error);
    }
    let mut config = state.config().clone();
    let config = match config.get_extension::<Retry>().as_deref() {
        None => {
            config.options_mut().optimizer.prefer_hash_join = false;
            // DataFusion plans no merge join for one partition.
            config.with_target_partitions(2).with_extension(Arc::new(Retry::SpillingOperators))
        }
        Some(Retry::SpillingOperators) => {
            let batch_rows = config.batch_size().div_ceil(8);
            config.with_batch_size(batch_rows).with_extension(Arc::new(Retry::SmallerBatches))
        }
        Some(Retry::SmallerBatches) => return Err(error),
    };
    let mut state = state.clone();
    *state.config_mut() = config;
    Ok(state)
}
