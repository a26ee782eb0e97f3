//! Running a plan within the memory limit.
//!
//! DataFusion's hash join and its sort with a limit are fast and cannot spill, and its batches have a fixed number of
//! rows however wide those are. Until a query has given its first row, nobody can tell that its plan was replaced. So
//! one that runs out of memory before then is run again: *frugally*, with operators that spill, or in smaller batches.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::execute_stream;
use datafusion::physical_plan::execution_plan::EmissionType;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use futures::{StreamExt, TryStreamExt, future, stream};

use crate::memory::{Frugal, Gauge, Plan, Remedy, be_frugal, with_schema, within_limit};

/// The fewest rows that a batch is cut down to in the mere hope that it helps.
const SMALL_BATCH_ROWS: usize = 32;

/// `plan` writes nothing.
pub(crate) async fn run(state: &SessionState, plan: &LogicalPlan) -> Result<SendableRecordBatchStream> {
    let mut state = Cow::Borrowed(state);
    loop {
        let (optimized, is_frugal) =
            (state.create_physical_plan(plan).await?, state.config().get_extension::<Frugal>().is_some());
        if !is_frugal && may_fail_late(&optimized)? {
            be_frugal(state.to_mut().config_mut());
            continue;
        }
        let gauge = Arc::new(Gauge::new());
        let outcome = start(&state, optimized, &gauge).await;
        let batch_rows = match (gauge.switch_off(), outcome) {
            (Some(Remedy::BatchRows(batch_rows)), _) => batch_rows,
            (Some(Remedy::Frugality), _) => {
                be_frugal(state.to_mut().config_mut());
                continue;
            }
            (None, Err(error)) if matches!(error.find_root(), DataFusionError::ResourcesExhausted(_)) => {
                if !is_frugal {
                    be_frugal(state.to_mut().config_mut());
                    continue;
                }
                let batch_rows = state.config().batch_size();
                if batch_rows <= SMALL_BATCH_ROWS { return Err(error) } else { (batch_rows / 16).max(SMALL_BATCH_ROWS) }
            }
            (None, outcome) => return outcome,
        };
        let config = state.to_mut().config_mut();
        *config = config.clone().with_batch_size(batch_rows);
    }
}

async fn start(state: &SessionState, optimized: Plan, gauge: &Arc<Gauge>) -> Result<SendableRecordBatchStream> {
    let gathers_rows = optimized.exists(|node| {
        let batches_anew =
            node.is::<FilterExec>() || node.is::<RepartitionExec>() || node.is::<SortPreservingMergeExec>();
        Ok(batches_anew
            || node.children().len() > 1
            || node.is::<AggregateExec>()
            || node.properties().emission_type != EmissionType::Incremental)
    })?;
    let task = match state.config().get_extension::<Frugal>() {
        Some(_) => state.into(),
        None => gauge.watch_spills(&optimized, state.into())?,
    };
    let plan = within_limit(optimized, state.config(), gathers_rows.then_some(gauge))?;
    let mut batches = execute_stream(plan, Arc::new(task))?;
    if !gathers_rows {
        return Ok(batches);
    }
    let first = batches.by_ref().try_filter(|batch| future::ready(batch.num_rows() > 0)).next().await.transpose()?;
    let schema = batches.schema();
    Ok(with_schema(
        schema,
        if first.is_some() { stream::iter(first).map(Ok).chain(batches).boxed() } else { stream::empty().boxed() },
    ))
}

/// Whether one branch of a union may give rows before another finds that it has no room.
fn may_fail_late(plan: &Plan) -> Result<bool> {
    let cannot_spill = |node: &Plan| {
        Ok(node.is::<HashJoinExec>() || node.is::<CrossJoinExec>() || (node.is::<SortExec>() && node.fetch().is_some()))
    };
    if plan.is::<UnionExec>() || plan.is::<InterleaveExec>() {
        return plan.exists(cannot_spill);
    }
    // All that is below such a node has ended before it gives a row.
    let waits =
        plan.is::<SortExec>() || (plan.is::<AggregateExec>() && plan.properties().emission_type == EmissionType::Final);
    plan.children().into_iter().try_fold(false, |found, child| Ok(found || (!waits && may_fail_late(child)?)))
}
