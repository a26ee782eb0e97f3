//! Rules for DataFusion's physical optimizer, by which a hash join looks rows up in an index when one side is small.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinType, NullEquality};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::expressions::{CastExpr, Column};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, PhysicalExpr, StatisticsArgs, StatisticsContext};
use futures::{StreamExt, TryStreamExt, stream};

use super::access::FEW_ROWS;
use super::exec::ScanExec;
use super::join_keys::{JoinKey, JoinKeys};
use crate::memory::{Operator, Plan};

/// DataFusion's rules, with ours among them.
pub(crate) fn physical_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    // The sides of a join can change places only until the plan's partitions are settled.
    let sides_chosen = rules.iter().position(|rule| rule.name() == "join_selection").map_or(0, |position| position + 1);
    rules.insert(sides_chosen, Arc::new(Rule::SmallSideFirst));
    rules.push(Arc::new(Rule::LookUpKeys));
    rules
}

#[derive(Debug)]
enum Rule {
    /// In `orders JOIN lines JOIN products WHERE products.id = 7`, few lines will be read. So they go before the orders.
    SmallSideFirst,
    LookUpKeys,
}

impl PhysicalOptimizerRule for Rule {
    fn name(&self) -> &str {
        match self {
            Self::SmallSideFirst => "small_side_first",
            Self::LookUpKeys => "look_up_keys",
        }
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        let rewritten = plan.transform_down(|node| {
            // Its joins run many times, with other keys each time.
            if node.is::<RecursiveQueryExec>() {
                return Ok(Transformed::new(node, false, TreeNodeRecursion::Jump));
            }
            let new = match (node.downcast_ref::<HashJoinExec>().filter(|join| drops_unmatched_right(join)), self) {
                (Some(join), Self::SmallSideFirst) => small_side_first(join)?,
                (Some(join), Self::LookUpKeys) => look_up_keys(join)?,
                (None, _) => None,
            };
            Ok(new.map_or(Transformed::no(node), Transformed::yes))
        });
        rewritten.data()
    }
}

/// Whether a row of the right side that has no partner makes no difference.
fn drops_unmatched_right(join: &HashJoinExec) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftMark, LeftSemi, RightSemi};
    matches!(join.join_type, Inner | Left | LeftSemi | LeftAnti | LeftMark | RightSemi)
        && join.null_equality == NullEquality::NullEqualsNothing
        && !join.null_aware
}

/// The column whose values `expr` gives unchanged, if perhaps in a wider type.
fn column_in(expr: &Arc<dyn PhysicalExpr>, input: &Plan) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else { return Some(expr.downcast_ref::<Column>()?.index()) };
    let (from, to): (DataType, _) = (cast.expr().data_type(&input.schema()).ok()?, cast.cast_type());
    let widens = from.is_signed_integer() && to.is_signed_integer() && from.primitive_width() <= to.primitive_width();
    column_in(cast.expr(), input).filter(|_| widens || (from.is_string() && to.is_string()))
}

/// The child and the column that `column` of `node` comes from, if leaving out rows there only leaves out rows here
/// that have the same values in it.
fn step_down(node: &Plan, column: usize) -> Option<(usize, usize)> {
    let input = *node.children().first().filter(|_| node.fetch().is_none())?;
    if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        return Some((0, column_in(&projection.expr()[column].expr, input)?));
    }
    if let Some(filter) = node.downcast_ref::<FilterExec>() {
        return Some((0, filter.projection().as_ref().map_or(column, |kept| kept[column])));
    }
    if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let groups =
            Some(aggregate.group_expr()).filter(|groups| groups.is_single() && aggregate.limit_options().is_none())?;
        return Some((0, column_in(&groups.expr().get(column)?.0, input)?));
    }
    if let Some(join) = node.downcast_ref::<HashJoinExec>() {
        let (column, left_width) =
            (join.projection.as_ref().map_or(column, |kept| kept[column]), input.schema().fields().len());
        return match join.join_type {
            JoinType::Inner | JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti if column < left_width => {
                Some((0, column))
            }
            JoinType::Inner | JoinType::Right if column >= left_width => Some((1, column - left_width)),
            JoinType::RightSemi | JoinType::RightAnti => Some((1, column)),
            _ => None,
        };
    }
    (node.is::<RepartitionExec>() || node.is::<CoalescePartitionsExec>() || node.is::<CooperativeExec>())
        .then_some((0, column))
}

/// The way from a join's right side down to a scan.
struct Route {
    /// Which child to take at each node.
    turns: Vec<usize>,
    scan: ScanExec,
    /// Those of the join's keys that end there.
    keys: Vec<JoinKey>,
}

/// The first that ends at a scan with an index for its keys.
fn route(join: &HashJoinExec) -> Option<Route> {
    let mut routes = Vec::<Route>::new();
    for (value, other) in &join.on {
        let (mut node, mut turns) = (&join.right, Vec::new());
        let Some(mut column) = column_in(other, node) else { continue };
        while let Some((child, below)) = step_down(node, column) {
            (node, column) = (node.children()[child], below);
            turns.push(child);
        }
        let Some(scan) = node.downcast_ref::<ScanExec>() else { continue };
        let key = JoinKey { value: value.clone(), field: node.schema().fields()[column].clone() };
        match routes.iter_mut().find(|route| route.turns == turns) {
            Some(route) => route.keys.push(key),
            None => routes.push(Route { turns, scan: scan.clone(), keys: vec![key] }),
        }
    }
    routes.into_iter().find(|route| route.scan.index_for(&route.keys).is_some())
}

/// Rebuilds the nodes along `turns`, from the bottom up. `change` is told which child of each is on the way.
fn rebuild(node: &Plan, turns: &[usize], change: &impl Fn(Plan, Option<usize>) -> Result<Plan>) -> Result<Plan> {
    let [turn, later @ ..] = turns else { return change(node.clone(), None) };
    let mut children = Vec::from_iter(node.children().into_iter().cloned());
    children[*turn] = rebuild(&children[*turn], later, change)?;
    change(datafusion::physical_plan::replace_children_if_necessary(node.clone(), children)?, Some(*turn))
}

fn small_side_first(join: &HashJoinExec) -> Result<Option<Plan>> {
    let Some(Route { turns, scan, keys }) = route(join).filter(|route| route.turns.contains(&1)) else {
        return Ok(None);
    };
    // All of a small table, such as a list of countries, may well meet all of a large one.
    let stays_small = match StatisticsContext::new().compute(&*join.left, &StatisticsArgs::new())?.num_rows {
        Precision::Inexact(rows) => rows as u64 <= FEW_ROWS,
        Precision::Exact(rows) => rows as u64 <= FEW_ROWS && scan.index_for(&keys).is_some_and(|index| index.is_unique),
        Precision::Absent => false,
    };
    if !stays_small {
        return Ok(None);
    }
    let right = rebuild(&join.right, &turns, &|node, turn| match node.downcast_ref::<HashJoinExec>() {
        Some(inner) if turn == Some(1) && !inner.null_aware => inner.swap_inputs(inner.mode),
        _ => Ok(node),
    })?;
    join.builder().with_new_children(vec![join.left.clone(), right])?.recompute_properties().build_exec().map(Some)
}

fn look_up_keys(join: &HashJoinExec) -> Result<Option<Plan>> {
    let Some(Route { turns, scan, keys }) = route(join) else { return Ok(None) };
    let keys = Arc::new(JoinKeys::new(keys, join.left.output_partitioning().partition_count(), scan.most_lookups()));
    let scan: Plan = Arc::new(scan.with_join_keys(keys.clone()));
    let right = rebuild(&join.right, &turns, &|node, turn| Ok(if turn.is_none() { scan.clone() } else { node }))?;
    let left = Operator::over("OverspillJoinKeys", join.left.clone(), move |input, partition, context| {
        let batches = input.execute(partition, context)?;
        let (gathering, finishing) = (keys.clone(), keys.clone());
        let end = stream::once(async move { finishing.finish_partition() }).filter_map(|()| async { None });
        Ok(batches.map(move |batch| batch.and_then(|batch| gathering.add(&batch).map(|()| batch))).chain(end).boxed())
    });
    // Some operators start their inputs at once, which would be before the keys are known.
    let right = Operator::over("OverspillAfterKeys", right, |input, partition, context| {
        let input = input.clone();
        Ok(stream::once(async move { input.execute(partition, context) }).try_flatten().boxed())
    });
    join.builder().with_new_children(vec![left, right])?.build_exec().map(Some)
}
