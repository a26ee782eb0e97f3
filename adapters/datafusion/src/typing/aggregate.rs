//! Aggregates and windows.
//!
//! DataFusion's `sum` wraps around, so it is given a type with room for ten billion of the largest values. Its `avg`
//! goes through floats, so that becomes a sum and a count, which a projection above them divides.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::functions_aggregate::sum::{Sum, sum_udaf};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{
    Aggregate, AggregateUDF, Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFrameUnits,
    WindowFunctionDefinition,
};

use super::Typer;
use super::float_sum::FloatSum;
use super::percentile::Percentile;
use super::typed::Typed;
use crate::values::{Class, Digits, Operation, SqlType};
use datafusion::functions_aggregate::percentile_cont::PercentileCont;

/// Of the count of rows.
const SPARE_DIGITS: i64 = 10;

impl Typer<'_> {
    pub(super) fn aggregate_call(&self, mut call: AggregateFunction, schema: &DFSchema) -> Result<Expr> {
        let params = &mut call.params;
        // In SQL it would be an aggregate of the outer query.
        if params.args.iter().any(Expr::contains_outer) && !params.args.iter().any(Expr::any_column_refs) {
            return not_impl_err!("{} of an outer query's columns alone; compute it in that query", call.func.name());
        }
        if let ([value, fraction], [order], false) = (&params.args[..], &params.order_by[..], params.distinct)
            && call.func.inner().is::<PercentileCont>()
        {
            let double = |value: &Expr| self.cast(Typed::new(value.clone(), schema)?, &DataType::Float64);
            let (value, fraction) = (double(value)?.expr, double(fraction)?);
            let below = if order.asc {
                fraction.expr
            } else {
                self.arithmetic(Typed::constant(1.0.into()), Operation::Subtract, fraction)?
            };
            (call.func, params.args, params.order_by) = (Arc::new(Percentile.into()), vec![value, below], Vec::new());
        }
        self.aggregated(&mut call.func, &mut params.args, params.distinct, schema)?;
        // Arrow would put one month above 40 days. As an ordered aggregate, it gets our sort key.
        if let ([value], "min" | "max") = (&params.args[..], call.func.name())
            && matches!(value.get_type(schema)?, DataType::Interval(_))
        {
            (params.order_by, params.distinct) = (vec![value.clone().sort(call.func.name() == "min", false)], false);
            call.func = first_value_udaf();
        }
        // With WITHIN GROUP, the order names the argument.
        if !call.func.supports_within_group_clause() && !params.distinct {
            params.order_by = self.sort_keys(std::mem::take(&mut params.order_by), schema)?;
        }
        Ok(Expr::AggregateFunction(call))
    }

    pub(super) fn window_call(&self, mut call: WindowFunction, schema: &DFSchema) -> Result<Expr> {
        let params = &mut call.params;
        if let WindowFunctionDefinition::AggregateUDF(function) = &mut call.fun {
            // These two cannot follow a moving window.
            match function.name() {
                "bool_and" => *function = min_udaf(),
                "bool_or" => *function = max_udaf(),
                _ => self.aggregated(function, &mut params.args, params.distinct, schema)?,
            }
        }
        let keys = Typed::all(std::mem::take(&mut params.partition_by), schema)?;
        params.partition_by = keys.into_iter().map(|key| self.sort_key(key)).collect();
        params.order_by = self.sort_keys(std::mem::take(&mut params.order_by), schema)?;
        // A bound such as `n + 1` is computed in the key's type, where it could wrap around.
        let frame = &params.window_frame;
        if let ([key], WindowFrameUnits::Range, false) = (&mut params.order_by[..], frame.units, frame.free_range()) {
            let value = Typed::new(key.expr.clone(), schema)?;
            let wide = match value.class() {
                Class::Integer if value.data_type.primitive_width() < Some(8) => DataType::Int64,
                Class::Integer | Class::Decimal => Digits { whole: 40, fraction: 18 }
                    .or(Digits::of(&value.data_type).unwrap_or(Digits { whole: 0, fraction: 0 }))
                    .data_type(),
                Class::Date => crate::values::TIMESTAMP,
                _ => value.data_type.clone(),
            };
            key.expr = self.cast(value, &wide)?.expr;
        }
        Ok(call.into())
    }

    fn aggregated(
        &self,
        function: &mut Arc<AggregateUDF>,
        args: &mut Vec<Expr>,
        distinct: bool,
        schema: &DFSchema,
    ) -> Result<()> {
        let mut typed = Typed::all(std::mem::take(args), schema)?;
        if let ([value], true) = (&mut typed[..], function.inner().is::<Sum>()) {
            *value = self.summand(value.clone())?;
            if value.class() == Class::Float && !distinct {
                *function = Arc::new(FloatSum.into());
            }
        } else if let ([value], true) = (&mut typed[..], distinct && function.name() == "count") {
            value.expr = self.sort_key(value.clone());
        } else if !function.inner().is::<Avg>() {
            typed = self.arguments(typed, &**function)?;
        }
        args.extend(typed.into_iter().map(|arg| arg.expr));
        Ok(())
    }

    fn summand(&self, value: Typed) -> Result<Typed> {
        let to = match (Digits::of(&value.data_type), value.class()) {
            (_, Class::Null) => DataType::Int32,
            (_, Class::Float) => DataType::Float64,
            (_, Class::Interval) => return Ok(value),
            (_, Class::Integer) if value.data_type.primitive_width() < Some(8) => return Ok(value),
            (Some(digits), _) => {
                let precision = (digits.whole + digits.fraction).min(76 - SPARE_DIGITS);
                match precision + SPARE_DIGITS {
                    ..=38 => DataType::Decimal128(precision as u8, digits.fraction as i8),
                    _ => DataType::Decimal256(precision.max(digits.fraction) as u8, digits.fraction as i8),
                }
            }
            _ => return plan_err!("values of the type {} have no sum", SqlType::from(value.data_type)),
        };
        self.cast(value, &to)
    }

    pub(super) fn aggregate(&self, Aggregate { input, group_expr, aggr_expr, .. }: Aggregate) -> Result<LogicalPlan> {
        let (schema, keys) = (input.schema().clone(), grouping_set_to_exprlist(&group_expr)?);
        // DataFusion finds the argument of `grouping` among the keys by equality, and a typed key has an alias.
        let with_keys = |call: Expr| {
            call.transform_down(|expr| match expr {
                Expr::AggregateFunction(mut call) if call.func.name() == "grouping" => {
                    for arg in &mut call.params.args {
                        *arg = keys
                            .iter()
                            .find(|key| Expr::clone(key).unalias() == arg.clone().unalias())
                            .map_or(arg.clone(), |key| Expr::clone(key));
                    }
                    Ok(Transformed::new(Expr::AggregateFunction(call), true, TreeNodeRecursion::Stop))
                }
                other => Ok(Transformed::no(other)),
            })
        };
        let aggr_expr = aggr_expr.into_iter().map(|call| Ok(with_keys(call)?.data)).collect::<Result<_>>()?;
        self.finished(aggr_expr, &schema, |calls| {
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
            Expr::AggregateFunction(call) if call.func.inner().is::<Avg>() => {
                let of = |func| self.aggregate_call(AggregateFunction { func, ..call.clone() }, input);
                [of(sum)?, of(count)?]
            }
            Expr::WindowFunction(call) if matches!(&call.fun, WindowFunctionDefinition::AggregateUDF(f) if f.inner().is::<Avg>()) =>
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
