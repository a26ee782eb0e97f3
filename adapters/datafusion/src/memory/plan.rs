//! Puts our operators in the place of those of DataFusion's that would fail at the memory limit, or pass it.

use std::sync::Arc;

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::error::Result;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlanProperties, InputOrderMode};
use datafusion::prelude::SessionConfig;
use futures::StreamExt;

use super::batches::limited;
use super::gauge::Gauge;
use super::operator::{Operator, Plan};
use super::rows_read::RowsRead;
use super::{join, sort, width, window};

/// As an extension of the settings, it asks for operators that spill even where DataFusion's are faster.
pub(crate) struct Frugal;

/// Changes `config` to that. Its plans have one partition, which holds no rows for others.
pub(crate) fn be_frugal(config: &mut SessionConfig) {
    config.set_extension(Arc::new(Frugal));
    let options = config.options_mut();
    options.execution.target_partitions = 1;
    // The operators that would keep these filters up to date are replaced.
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    options.optimizer.enable_window_topn = false;
    options.optimizer.enable_topk_aggregation = false;
}

/// `plan` is optimized.
pub(crate) fn within_limit(plan: Plan, config: &SessionConfig, gauge: Option<&Arc<Gauge>>) -> Result<Plan> {
    let (is_frugal, rows_read) = (config.get_extension::<Frugal>().is_some(), config.get_extension::<RowsRead>());
    let replaced = plan.transform_up(|node| {
        let is_leaf = node.children().is_empty();
        let widening = node.downcast_ref::<ProjectionExec>().filter(|projection| width::can_widen(projection));
        let mut new = match widening {
            Some(projection) => width::in_slices(&node, projection),
            None => spilling(&node, is_frugal)?.unwrap_or_else(|| node.clone()),
        };
        if let Some(gauge) = gauge.filter(|_| widening.is_some() || (is_leaf && width::can_be_wide(&node))) {
            new = gauge.over(new);
        }
        if let Some(count) = rows_read.clone().filter(|_| is_leaf) {
            new = Operator::watching("OverspillCount", new, move |rows, _| {
                count.add(rows.num_rows());
                Ok(())
            });
        }
        Ok(Transformed::new_transformed(new.clone(), !Arc::ptr_eq(&new, &node)))
    });
    replaced.data()
}

fn spilling(node: &Plan, is_frugal: bool) -> Result<Option<Plan>> {
    if let Some(original) = node.downcast_ref::<SortExec>() {
        let (order, limit) = (original.expr().clone(), node.fetch());
        // Under a limit, DataFusion's keeps only the best rows, and fails if those do not fit.
        if (limit.is_some() && !is_frugal)
            || original.input().equivalence_properties().ordering_satisfy(order.clone())?
        {
            return Ok(None);
        }
        let operator = Operator::replacing("OverspillSort", node, move |inputs, partition, context| {
            let input = inputs[0].execute(partition, context.clone())?.boxed();
            Ok(limited(sort::sorted(input, inputs[0].schema(), order.clone(), context), limit))
        });
        return Ok(Some(operator.into_plan()));
    }
    if let Some(original) = node.downcast_ref::<WindowAggExec>() {
        return Ok(Some(window::spilling(node, original.window_expr())));
    }
    if let Some(original) = node.downcast_ref::<BoundedWindowAggExec>() {
        let holds_rows = original.input_order_mode == InputOrderMode::Sorted
            && original.window_expr().iter().any(window::may_hold_many_rows);
        return Ok(holds_rows.then(|| window::spilling(node, original.window_expr())));
    }
    if let Some(original) = node.downcast_ref::<CrossJoinExec>().filter(|_| is_frugal) {
        let (left, right) = (original.left().clone(), original.right().clone());
        return Ok(Some(Arc::new(NestedLoopJoinExec::try_new(left, right, None, &JoinType::Inner, None)?)));
    }
    Ok(node.downcast_ref::<HashJoinExec>().filter(|_| is_frugal).map(|original| join::spilling(node, original)))
}
