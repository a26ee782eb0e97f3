//! Typing the call of an aggregate or a window function, and choosing ours where DataFusion's would be wrong.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::{DFSchema, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::functions_aggregate::first_last::first_value_udaf;
use datafusion::functions_aggregate::min_max::{max_udaf, min_udaf};
use datafusion::logical_expr::expr::{AggregateFunction, WindowFunction};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    AggregateUDF, Expr, ExprSchemable, SortExpr, WindowFrameUnits, WindowFunctionDefinition,
};

use super::fold::Folding;
use super::gathering::{Finish, Gathering};
use super::pending::Pending;
use super::percentile::Percentile;
use super::spread::exact_spread;
use super::statistics::Statistic;
use super::sums::{FloatSum, IntervalTotal};
use crate::typing::Typer;
use crate::typing::typed::Typed;
use crate::values::{Class, Digits, INTERVAL, Operation, SqlType, TEXT};

/// Of the count of rows.
const SPARE_DIGITS: i64 = 10;

/// Empty for one that a program has registered, or that typing has put in.
pub(super) fn usual_name(function: &AggregateUDF) -> &str {
    fn kind(function: &AggregateUDF) -> TypeId {
        (function.inner().as_ref() as &dyn Any).type_id()
    }
    static KINDS: LazyLock<HashSet<TypeId>> = LazyLock::new(|| {
        all_default_aggregate_functions().iter().map(|f| kind(f)).chain([TypeId::of::<Pending>()]).collect()
    });
    if KINDS.contains(&kind(function)) { function.name() } else { "" }
}

impl Typer<'_> {
    pub(in crate::typing) fn aggregate_call(&self, mut call: AggregateFunction, schema: &DFSchema) -> Result<Expr> {
        let (function, params) = (call.func.clone(), &mut call.params);
        // In SQL it would be an aggregate of the outer query.
        let parts = || params.args.iter().chain(params.filter.as_deref());
        if parts().any(Expr::contains_outer) && !parts().any(Expr::any_column_refs) {
            return not_impl_err!("{} of an outer query's columns alone; compute it in that query", function.name());
        }
        let (name, args) = (usual_name(&function), Typed::all(params.args.clone(), schema)?);
        let is_ascending = params.order_by.first().is_none_or(|key| key.asc);
        match (name, &args[..]) {
            ("percentile_cont", [value, fraction]) if !params.distinct => {
                let fraction = self.cast(fraction.clone(), &DataType::Float64)?;
                let below = match is_ascending {
                    true => fraction.expr,
                    false => self.arithmetic(Typed::constant(1.0.into()), Operation::Subtract, fraction)?,
                };
                let args = vec![self.cast(value.clone(), &DataType::Float64)?.expr, below];
                (call.func, params.args, params.order_by) = (Arc::new(Percentile.into()), args, Vec::new());
                return Ok(Expr::AggregateFunction(call));
            }
            ("mode" | "percentile_disc", [value, fraction @ ..]) => {
                let has_value = value.expr.clone().is_not_null();
                params.filter = Some(Box::new(params.filter.take().map_or(has_value.clone(), |f| f.and(has_value))));
                params.order_by = vec![self.sort_key(value.clone()).sort(is_ascending, false)];
                for (arg, fraction) in params.args[1..].iter_mut().zip(fraction) {
                    *arg = self.cast(fraction.clone(), &DataType::Float64)?.expr;
                }
                return self.gathered(call, if name == "mode" { Finish::Mode } else { Finish::Percentile }, schema);
            }
            // Arrow would put one month above 40 days. As an ordered aggregate, it gets our sort key.
            ("min" | "max", [value]) if matches!(value.data_type, DataType::Interval(_)) => {
                (params.order_by, params.distinct) = (vec![value.expr.clone().sort(name == "min", false)], false);
                call.func = first_value_udaf();
            }
            _ => {}
        }
        let is_replaced = self.aggregated(&mut call.func, &mut params.args, params.distinct, schema)?;
        // PostgreSQL sorts to find the distinct values, and programs count on that order.
        if matches!(name, "string_agg" | "array_agg") && params.distinct && params.order_by.is_empty() {
            params.order_by.extend(params.args.first().map(|value| value.clone().sort(true, false)));
        }
        let has_varying_delimiter = name == "string_agg" && args.get(1).is_some_and(|arg| arg.as_constant().is_none());
        // With WITHIN GROUP, the order names the argument.
        if !call.func.supports_within_group_clause() && (!params.distinct || has_varying_delimiter) {
            params.order_by = self.sort_keys(std::mem::take(&mut params.order_by), schema)?;
        }
        if has_varying_delimiter {
            params.args = args.into_iter().map(|arg| Ok(self.cast(arg, &TEXT)?.expr)).collect::<Result<_>>()?;
            self.gathered(call, Finish::Joined, schema)
        } else if is_replaced && params.distinct {
            self.sorting_by_itself(call, schema)
        } else {
            Ok(Expr::AggregateFunction(call))
        }
    }

    /// The same call, which asks nothing of the order of its input.
    pub(super) fn sorting_by_itself(&self, mut call: AggregateFunction, schema: &DFSchema) -> Result<Expr> {
        // DataFusion would have cast the arguments, had it seen the function.
        let args = Typed::all(std::mem::take(&mut call.params.args), schema)?;
        let given = args.iter().map(|arg| Arc::new(Field::new("", arg.data_type.clone(), true)));
        let wanted = fields_with_udf(&Vec::from_iter(given), &*call.func)?;
        for (arg, field) in args.into_iter().zip(wanted) {
            call.params.args.push(self.cast(arg, field.data_type())?.expr);
        }
        let finish = Finish::Aggregate(call.func.clone());
        self.gathered(call, finish, schema)
    }

    /// The call's order becomes its first arguments.
    fn gathered(&self, mut call: AggregateFunction, finish: Finish, schema: &DFSchema) -> Result<Expr> {
        let params = &mut call.params;
        let (mut keys, is_distinct) = (std::mem::take(&mut params.order_by), std::mem::take(&mut params.distinct));
        if is_distinct {
            keys.extend(self.sort_keys(params.args.iter().map(|arg| arg.clone().sort(true, false)).collect(), schema)?);
        }
        let options = |key: &SortExpr| SortOptions { descending: !key.asc, nulls_first: key.nulls_first };
        call.func = Arc::new(Gathering { order: keys.iter().map(options).collect(), is_distinct, finish }.into());
        params.args.splice(..0, keys.into_iter().map(|key| key.expr));
        Ok(Expr::AggregateFunction(call))
    }

    pub(in crate::typing) fn window_call(&self, mut call: WindowFunction, schema: &DFSchema) -> Result<Expr> {
        let params = &mut call.params;
        match &mut call.fun {
            // These two cannot follow a moving window.
            WindowFunctionDefinition::AggregateUDF(function) => match function.name() {
                "bool_and" => *function = min_udaf(),
                "bool_or" => *function = max_udaf(),
                _ => {
                    if self.aggregated(function, &mut params.args, params.distinct, schema)? && params.distinct {
                        return not_impl_err!("DISTINCT and OVER in a variance, or in a sum of floats or intervals");
                    }
                }
            },
            // DataFusion would read NULL as zero.
            WindowFunctionDefinition::WindowUDF(function) => {
                let count = params.args.get(1).map(|count| Typed::new(count.clone(), schema)).transpose()?;
                let is_null = count.and_then(|count| count.as_constant()).is_some_and(|count| count.is_null());
                if is_null && matches!(function.name(), "lag" | "lead" | "nth_value") {
                    return plan_err!("the second argument of {} cannot be NULL", function.name());
                }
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

    /// Says whether `function` is now one of ours, which know nothing of `DISTINCT`.
    fn aggregated(
        &self,
        function: &mut Arc<AggregateUDF>,
        args: &mut Vec<Expr>,
        distinct: bool,
        schema: &DFSchema,
    ) -> Result<bool> {
        let first = args.first().map_or(Ok(DataType::Null), |arg| arg.get_type(schema))?;
        let (name, mut typed) = (usual_name(function), Typed::all(std::mem::take(args), schema)?);
        let ours: Option<(AggregateUDF, DataType)> = match (name, Class::of(&first)) {
            ("sum", _) if first == DataType::Float32 => Some((Folding(FloatSum::Real).into(), DataType::Float64)),
            ("sum", Class::Float) => Some((Folding(FloatSum::Double).into(), DataType::Float64)),
            _ if let Some(exact) = exact_spread(name, &first) => Some(exact),
            ("sum", Class::Interval) => Some((Folding(IntervalTotal::Sum).into(), INTERVAL)),
            ("avg", Class::Interval) => Some((Folding(IntervalTotal::Average).into(), INTERVAL)),
            _ => Statistic::named(name).map(|statistic| (Folding(statistic).into(), DataType::Float64)),
        };
        match (name, &mut typed[..], &ours) {
            (_, all, Some((_, to))) => {
                typed = all.iter().map(|arg| self.cast(arg.clone(), to)).collect::<Result<_>>()?
            }
            ("sum", [value], _) => *value = self.summand(value.clone())?,
            ("count", [value], _) if distinct => value.expr = self.sort_key(value.clone()),
            ("avg", [value], _) if value.class() == Class::Float => {
                *value = self.cast(value.clone(), &DataType::Float64)?
            }
            ("avg", _, _) => {}
            _ => typed = self.arguments(typed, &**function)?,
        }
        args.extend(typed.into_iter().map(|arg| arg.expr));
        Ok(ours.map(|(ours, _)| *function = Arc::new(ours)).is_some())
    }

    /// DataFusion's `sum` wraps around, so it is given a type with room for ten billion of the largest values.
    fn summand(&self, value: Typed) -> Result<Typed> {
        let to = match (Digits::of(&value.data_type), value.class()) {
            (_, Class::Null) => DataType::Int32,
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
}
