//! Keeps aggregates that gather values within the memory limit.
//!
//! An accumulator cannot spill, but a window's sort can. So a frugal plan numbers the rows of each group first, and lets
//! through only those that the aggregate needs:
//!
//! ```text
//! count(DISTINCT x)   count(x) FILTER (WHERE row_number() OVER (PARTITION BY group, x) = 1)
//! median(x)           median(x) FILTER (WHERE row_number() OVER (PARTITION BY group ORDER BY x) is in the middle)
//! ```

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::DataType;
use datafusion::catalog::Session;
use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::functions::math::expr_fn::floor;
use datafusion::functions_aggregate::count::{Count, count_udaf};
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::median::Median;
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::functions_window::expr_fn::row_number;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, ExprFunctionExt, ExprSchemable, GroupingSet, LogicalPlan, LogicalPlanBuilder,
    Projection, SortExpr, Union, Window, WindowFunctionDefinition, cast, col, lit, not, when,
};
use datafusion::scalar::ScalarValue;

use super::gathering::{Finish, Gathering};
use super::percentile::Percentile;
use super::windowed::Windowed;
use crate::memory::Frugal;
use crate::subquery::is_volatile;

/// `plan` is optimized.
pub(crate) fn aggregates_within_limit<'p>(
    plan: &'p LogicalPlan,
    session: &dyn Session,
) -> Result<Cow<'p, LogicalPlan>> {
    let (is_frugal, names) = (session.config().get_extension::<Frugal>().is_some(), AliasGenerator::new());
    let search = plan.apply_with_subqueries(|node| {
        Ok(if is_frugal || matches!(node, LogicalPlan::Window(_)) {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    if search? == TreeNodeRecursion::Continue {
        return Ok(Cow::Borrowed(plan));
    }
    let rewritten = plan.clone().transform_up_with_subqueries(|node| {
        Ok(Transformed::yes(match node {
            LogicalPlan::Aggregate(aggregate) if is_frugal => match set_by_set(&aggregate, &names)? {
                Some(union) => union,
                None => LogicalPlan::Aggregate(by_sorting(aggregate, &names)?),
            },
            LogicalPlan::Window(window) => over_window(window, is_frugal.then_some(&names), session)?,
            other => return Ok(Transformed::no(other)),
        }))
    });
    Ok(Cow::Owned(rewritten?.data))
}

fn by_sorting(
    Aggregate { input, group_expr, aggr_expr, schema, .. }: Aggregate,
    names: &AliasGenerator,
) -> Result<Aggregate> {
    let mut rows = Rows { plan: input.clone(), names };
    // A row is in several grouping sets at once.
    let has_sets = matches!(group_expr[..], [Expr::GroupingSet(_)]);
    let calls = renamed(aggr_expr, |expr| {
        let Expr::AggregateFunction(call) = expr else { return Ok(()) };
        let params = &mut call.params;
        if !has_sets && params.order_by.is_empty() {
            let (args, is_distinct, filter) = (&mut params.args, &mut params.distinct, &mut params.filter);
            let order = rows.narrow(Call { function: &mut call.func, args, is_distinct, filter }, &group_expr)?;
            params.order_by = order;
        }
        Ok(())
    })?;
    Aggregate::try_new_with_schema(rows.plan, group_expr, calls, schema)
}

/// One aggregation for each grouping set, if that lets some call sort. Each reads the input anew.
fn set_by_set(aggregate: &Aggregate, names: &AliasGenerator) -> Result<Option<LogicalPlan>> {
    let Aggregate { input, group_expr, aggr_expr, schema, .. } = aggregate;
    let [Expr::GroupingSet(all @ GroupingSet::GroupingSets(sets))] = &group_expr[..] else { return Ok(None) };
    if is_volatile(&LogicalPlan::Aggregate(aggregate.clone()))? {
        return Ok(None);
    }
    let (keys, mut branches) = (all.distinct_expr(), Vec::new());
    let column = |at: usize| format!("overspill_{at}");
    for set in sets {
        let own = Vec::from_iter(keys.iter().filter(|key| set.contains(key)).map(|key| Expr::clone(key)));
        let sorting = by_sorting(Aggregate::try_new(input.clone(), own, aggr_expr.clone())?, names)?;
        if Arc::ptr_eq(&sorting.input, input) {
            return Ok(None);
        }
        let (mut given, mut list, mut absent) = (sorting.schema.columns().into_iter().map(Expr::Column), Vec::new(), 0);
        for (key, field) in keys.iter().zip(schema.fields()) {
            // `grouping` reads these bits.
            absent = absent << 1 | u64::from(!set.contains(key));
            list.extend(if set.contains(key) {
                given.next()
            } else {
                Some(lit(ScalarValue::try_from(field.data_type())?))
            });
        }
        list.push(lit(ScalarValue::from(absent).cast_to(schema.field(keys.len()).data_type())?));
        let list = list.into_iter().chain(given).enumerate().map(|(at, value)| value.alias(column(at)));
        let branch = Projection::try_new(list.collect(), Arc::new(LogicalPlan::Aggregate(sorting)))?;
        branches.push(Arc::new(LogicalPlan::Projection(branch)));
    }
    let rows = match &branches[..] {
        [one] => one.clone(),
        _ => Arc::new(LogicalPlan::Union(Union::try_new_with_loose_types(branches)?)),
    };
    let named = schema
        .iter()
        .enumerate()
        .map(|(at, (table, field))| col(column(at)).alias_qualified(table.cloned(), field.name()));
    Ok(Some(LogicalPlan::Projection(Projection::try_new(named.collect(), rows)?)))
}

fn over_window(window: Window, names: Option<&AliasGenerator>, session: &dyn Session) -> Result<LogicalPlan> {
    let mut rows = names.map(|names| Rows { plan: window.input.clone(), names });
    let calls = renamed(window.window_expr, |expr| {
        let Expr::WindowFunction(call) = expr else { return Ok(()) };
        let WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(function), params } = &mut **call else {
            return Ok(());
        };
        let frame = &params.window_frame;
        if let Some(rows) = rows.as_mut().filter(|_| frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded())
        {
            let (args, is_distinct, filter) = (&mut params.args, &mut params.distinct, &mut params.filter);
            rows.narrow(Call { function, args, is_distinct, filter }, &params.partition_by)?;
        }
        let inner = function.inner();
        if params.distinct || !(inner.is::<Sum>() || inner.is::<Count>() || inner.is::<Min>() || inner.is::<Max>()) {
            let pool = session.runtime_env().memory_pool.clone();
            *function = Arc::new(Windowed { function: function.clone(), pool }.into());
        }
        Ok(())
    })?;
    match rows.filter(|rows| !Arc::ptr_eq(&rows.plan, &window.input)) {
        Some(rows) => {
            let columns = window.schema.columns().into_iter().map(Expr::Column);
            LogicalPlanBuilder::from(LogicalPlan::Window(Window::try_new(calls, rows.plan)?)).project(columns)?.build()
        }
        None => Window::try_new_with_schema(calls, window.input, window.schema).map(LogicalPlan::Window),
    }
}

/// Shows `change` each part of each call. The calls keep their names.
fn renamed(calls: Vec<Expr>, mut change: impl FnMut(&mut Expr) -> Result<()>) -> Result<Vec<Expr>> {
    let names = NamePreserver::new_for_projection();
    let changed = calls.into_iter().map(|call| {
        let name = names.save(&call);
        Ok(name.restore(call.transform_up(|mut part| change(&mut part).map(|()| Transformed::yes(part)))?.data))
    });
    changed.collect()
}

/// What an aggregate's call has, with a window or without.
struct Call<'a> {
    function: &'a mut Arc<AggregateUDF>,
    args: &'a mut Vec<Expr>,
    is_distinct: &'a mut bool,
    filter: &'a mut Option<Box<Expr>>,
}

/// The aggregates' input, which gets a column for each window function.
struct Rows<'a> {
    plan: Arc<LogicalPlan>,
    names: &'a AliasGenerator,
}

impl Rows<'_> {
    /// Gives the order that the call now needs.
    fn narrow(&mut self, call: Call<'_>, groups: &[Expr]) -> Result<Vec<SortExpr>> {
        let Call { function, args, is_distinct, filter } = call;
        let is_volatile = args.iter().chain(groups).chain(filter.as_deref()).any(Expr::is_volatile);
        let Some(first) = args.first().filter(|_| !is_volatile).cloned() else { return Ok(Vec::new()) };
        // A row that the filter drops must take no number from one that it keeps.
        let key = filter.as_deref().map_or(Ok(first.clone()), |passes| when(passes.clone(), first).end())?;
        let (inner, ascending) = (function.inner().clone(), SortOptions { descending: false, nulls_first: false });
        let is_needed = match inner.downcast_ref::<Gathering>() {
            None if *is_distinct && args.len() == 1 && (inner.is::<Count>() || inner.is::<Sum>()) => {
                *is_distinct = false;
                self.number(row_number(), &[groups, &[key]].concat(), Vec::new())?.eq(lit(1.0))
            }
            None if !*is_distinct && inner.is::<Median>() => {
                let (before, count) = self.ranked(key, ascending, groups)?;
                is_beside(before, (count - lit(1.0)) / lit(2.0))
            }
            None if inner.is::<Percentile>() => {
                let ((before, count), fraction) = (self.ranked(key, ascending, groups)?, args[1].clone());
                let place = fraction.clone() * (count - lit(1.0));
                args[1] =
                    when(is_invalid(&fraction), fraction.clone()).otherwise(place.clone() - floor(place.clone()))?;
                is_beside(before, place).or(is_invalid(&fraction))
            }
            Some(Gathering { order, is_distinct: false, finish: Finish::Percentile }) => {
                let ((before, count), fraction) = (self.ranked(key, order[0], groups)?, &args[2]);
                let place = fraction.clone() * count;
                let is_first = before.clone().lt(place.clone()).or(before.clone().eq(lit(0.0)));
                (before + lit(1.0)).gt_eq(place).and(is_first).or(is_invalid(fraction))
            }
            Some(Gathering { order, is_distinct: false, finish: Finish::Mode }) => {
                let copies =
                    self.number(count(key.clone()), &[groups, std::slice::from_ref(&key)].concat(), Vec::new())?;
                (*function, *args) = (first_value_udaf(), vec![args[1].clone()]);
                return Ok(vec![copies.sort(false, false), key.sort(!order[0].descending, false)]);
            }
            _ => return Ok(Vec::new()),
        };
        *filter = Some(Box::new(filter.take().map_or(is_needed.clone(), |passes| passes.and(is_needed))));
        Ok(Vec::new())
    }

    /// How many of the group's rows come before each, and how many have a `key`.
    fn ranked(&mut self, key: Expr, order: SortOptions, groups: &[Expr]) -> Result<(Expr, Expr)> {
        let number = self.number(row_number(), groups, vec![key.clone().sort(!order.descending, false)])?;
        Ok((number - lit(1.0), self.number(count(key), groups, Vec::new())?))
    }

    /// The value of a window function, as a double.
    fn number(&mut self, function: Expr, keys: &[Expr], order: Vec<SortExpr>) -> Result<Expr> {
        // A group holds both zeros, and a partition would not.
        let plain = |key: &Expr| match key.get_type(self.plan.schema())? {
            float if float.is_floating() => Ok(key.clone().unalias() + cast(lit(0.0), float)),
            _ => Ok(key.clone().unalias()),
        };
        let window = function.partition_by(keys.iter().map(plain).collect::<Result<_>>()?);
        let window = if order.is_empty() { window } else { window.order_by(order) };
        let name = self.names.next("overspill_number");
        self.plan =
            Arc::new(LogicalPlan::Window(Window::try_new(vec![window.build()?.alias(&name)], self.plan.clone())?));
        Ok(cast(col(name), DataType::Float64))
    }
}

fn count(value: Expr) -> Expr {
    WindowFunction::new(count_udaf(), vec![value]).into()
}

/// Whether a row's place is `place`, or one of the two around it.
fn is_beside(before: Expr, place: Expr) -> Expr {
    (before.clone() + lit(1.0)).gt(place.clone()).and((before - lit(1.0)).lt(place))
}

/// Such a fraction must reach the aggregate, which refuses it.
fn is_invalid(fraction: &Expr) -> Expr {
    not(fraction.clone().gt_eq(lit(0.0)).and(fraction.clone().lt_eq(lit(1.0))))
}
