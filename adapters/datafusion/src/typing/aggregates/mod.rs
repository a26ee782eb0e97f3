//! Aggregates and windows.
//!
//! DataFusion's `avg` goes through floats, so that becomes a sum and a count, which a projection above them divides.
//!
//! ```text
//! choice                     the function and the types for one call
//! fold, sums, spread,        ours that keep a few numbers
//! statistics
//! gathering, percentile      ours that keep a group's values
//! limit, windowed            those values and the memory limit
//! ```

mod choice;
mod fold;
mod gathering;
mod limit;
mod pending;
mod percentile;
mod spread;
mod statistics;
mod sums;
mod windowed;

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, GroupingSet, LogicalPlan, Projection, Window, WindowFunctionDefinition,
};

use self::choice::usual_name;
pub(crate) use self::limit::aggregates_within_limit;
pub(super) use self::pending::pending_aggregates;
use super::Typer;
use super::typed::Typed;
use crate::values::{Digits, Operation};

impl Typer<'_> {
    pub(super) fn aggregate(
        &self,
        Aggregate { mut input, group_expr, aggr_expr, .. }: Aggregate,
    ) -> Result<LogicalPlan> {
        let in_every_group = |key: &&Expr| match &group_expr[..] {
            [Expr::GroupingSet(GroupingSet::GroupingSets(sets))] => sets.iter().all(|set| set.contains(key)),
            all => all.contains(key),
        };
        let (all, mut keys) = (grouping_set_to_exprlist(&group_expr)?, Vec::new());
        let shared = Vec::from_iter(all.iter().copied().filter(in_every_group));
        for key in all {
            keys.push((key.clone().unalias(), self.one_for_equals(key, &shared, &mut input)?, key.clone()));
        }
        let final_key = |key: Expr| {
            let found = keys.iter().find(|(_, _, own)| *own == key);
            Ok(Transformed::yes(found.and_then(|(_, stand_in, _)| stand_in.clone()).unwrap_or(key)))
        };
        let group_expr = group_expr.into_iter().map(|key| match key {
            Expr::GroupingSet(_) => Ok(key.map_children(final_key)?.data),
            _ => Ok(final_key(key)?.data),
        });
        let (group_expr, schema) = (group_expr.collect::<Result<_>>()?, input.schema().clone());
        let mut input_order = None;
        let mut fitted = |expr: Expr| {
            let Expr::AggregateFunction(mut call) = expr else { return Ok(Transformed::no(expr)) };
            let order = &call.params.order_by;
            if call.func.name() == "grouping" {
                // DataFusion finds its argument among the keys by equality, and a typed key has an alias.
                for arg in &mut call.params.args {
                    if let Some((_, stand_in, key)) = keys.iter().find(|(bare, _, _)| *bare == arg.clone().unalias()) {
                        *arg = stand_in.as_ref().unwrap_or(key).clone();
                    }
                }
            } else if !order.is_empty()
                && call.func.order_sensitivity().hard_requires()
                && !call.func.supports_within_group_clause()
                && input_order.get_or_insert_with(|| order.clone()) != order
            {
                return self.sorting_by_itself(call, &schema).map(Transformed::yes);
            }
            Ok(Transformed::yes(Expr::AggregateFunction(call)))
        };
        let calls = aggr_expr.into_iter().map(|call| {
            let name = call.schema_name().to_string();
            call.transform_up(&mut fitted)?.data.alias_if_changed(name)
        });
        self.finished(calls.collect::<Result<_>>()?, &schema, |calls| {
            Aggregate::try_new(input, group_expr, calls).map(LogicalPlan::Aggregate)
        })
    }

    pub(super) fn window(&self, Window { input, window_expr, schema: _ }: Window) -> Result<LogicalPlan> {
        let schema = input.schema().clone();
        self.finished(window_expr, &schema, |calls| Window::try_new(calls, input).map(LogicalPlan::Window))
    }

    /// `node` makes a plan whose last columns are those of the calls that it is given.
    fn finished(
        &self,
        calls: Vec<Expr>,
        input: &DFSchema,
        node: impl FnOnce(Vec<Expr>) -> Result<LogicalPlan>,
    ) -> Result<LogicalPlan> {
        let (mut parts, mut counts) = (Vec::new(), Vec::new());
        for call in calls {
            let name = call.schema_name().to_string();
            match self.sum_and_count(call.clone().unalias_nested().data, input)? {
                Some([sum, count]) => {
                    parts.push(sum.alias(&name));
                    counts.push((name.clone(), count.alias(format!("overspill_count {name}"))));
                }
                None => parts.push(call),
            }
        }
        let (first_count, count_names) = (parts.len(), Vec::from_iter(counts.iter().map(|(name, _)| name.clone())));
        parts.extend(counts.into_iter().map(|(_, count)| count));
        let calls = parts.len();
        let plan = node(parts)?;
        let (schema, columns) = (plan.schema().clone(), plan.schema().columns());
        let (keys, results) = columns.split_at(columns.len() - calls);
        let (results, counts) = results.split_at(first_count);
        let typed = |column: &Column| Typed::new(Expr::Column(column.clone()), &schema);
        let mut list = Vec::from_iter(
            keys.iter().filter(|key| key.name != Aggregate::INTERNAL_GROUPING_ID).cloned().map(Expr::Column),
        );
        for column in results {
            let result = typed(column)?;
            list.push(match count_names.iter().position(|name| *name == column.name) {
                Some(at) => {
                    let sum = Digits::of(&result.data_type).map_or(result.data_type.clone(), Digits::data_type);
                    self.arithmetic(self.cast(result, &sum)?, Operation::Divide, typed(&counts[at])?)?
                        .alias(&column.name)
                }
                // A rank is a BIGINT, so that `rank() - 1` is an integer too.
                None if result.data_type == DataType::UInt64 && is_rank(&plan, &column.name) => {
                    self.cast(result, &DataType::Int64)?.expr.alias(&column.name)
                }
                None => result.expr,
            });
        }
        match list.iter().all(|item| item.try_as_col().is_some()) {
            true => Ok(plan),
            false => Projection::try_new(list, Arc::new(plan)).map(LogicalPlan::Projection),
        }
    }

    fn sum_and_count(&self, call: Expr, input: &DFSchema) -> Result<Option<[Expr; 2]>> {
        let [sum, count] = [sum_udaf(), count_udaf()];
        Ok(Some(match call {
            Expr::AggregateFunction(call) if usual_name(&call.func) == "avg" => {
                let of = |func| self.aggregate_call(AggregateFunction { func, ..call.clone() }, input);
                [of(sum)?, of(count)?]
            }
            Expr::WindowFunction(call) if matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(f) if usual_name(f) == "avg") =>
            {
                let of = |fun: Arc<AggregateUDF>| {
                    self.window_call(WindowFunction { fun: fun.into(), ..*call.clone() }, input)
                };
                [of(sum)?, of(count)?]
            }
            _ => return Ok(None),
        }))
    }
}

fn is_rank(plan: &LogicalPlan, name: &str) -> bool {
    let LogicalPlan::Window(window) = plan else { return false };
    window.window_expr.iter().filter(|call| call.schema_name().to_string() == name).any(|call| {
        matches!(call.clone().unalias_nested().data, Expr::WindowFunction(call)
            if matches!(call.fun.name(), "row_number" | "rank" | "dense_rank" | "ntile"))
    })
}
