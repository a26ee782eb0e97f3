//! Calls of functions: the clauses that each kind takes, and PostgreSQL's names for what DataFusion has.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::ControlFlow;

use datafusion::common::not_impl_err;
use datafusion::error::Result;
use datafusion::logical_expr::Volatility;
use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CaseWhen, DataType, DuplicateTreatment, ExactNumberInfo, Expr, Function, FunctionArg,
    FunctionArgExpr, FunctionArgumentClause, FunctionArgumentList, FunctionArguments, Ident, ObjectName, TimezoneInfo,
    Value, VisitMut, WindowFrame, WindowSpec, WindowType, visit_expressions_mut,
};

use super::Dialect;
use super::nodes::{SERIES, binary, call, cast, nested, quoted, take};
use super::operators::joined;
use crate::error::refuse_clauses;
use crate::typing::{Added, Marker};

pub(super) fn window(
    WindowSpec { window_name: _, partition_by: _, order_by: _, window_frame }: &WindowSpec,
) -> Result<()> {
    let (None | Some(WindowFrame { units: _, start_bound: _, end_bound: _ })) = window_frame;
    Ok(())
}

impl Dialect<'_> {
    pub(super) fn is_volatile(&self, function: &Function) -> bool {
        let name = self.names.of_function(function);
        let known = self.state.scalar_functions().get(&name);
        known.map_or(name == "gen_random_uuid", |known| known.signature().volatility == Volatility::Volatile)
    }

    pub(super) fn check_call(&self, function: &Function) -> Result<()> {
        let Function { name: _, uses_odbc_syntax: _, parameters, args, within_group, filter, null_treatment, over } =
            function;
        let name = self.names.of_function(function);
        let (mut is_ordered, mut treats_nulls) = (!within_group.is_empty(), null_treatment.is_some());
        let is_distinct = match args {
            FunctionArguments::None => false,
            FunctionArguments::Subquery(_) => return not_impl_err!("{name} of a query; put the query in brackets"),
            FunctionArguments::List(FunctionArgumentList { duplicate_treatment, args, clauses }) => {
                for clause in clauses {
                    match clause {
                        FunctionArgumentClause::IgnoreOrRespectNulls(_) => treats_nulls = true,
                        FunctionArgumentClause::OrderBy(_) => is_ordered = true,
                        other => return not_impl_err!("{name} with {other}"),
                    }
                }
                for arg in args {
                    let (FunctionArg::Named { name: _, arg, operator: _ }
                    | FunctionArg::ExprNamed { name: _, arg, operator: _ }
                    | FunctionArg::Unnamed(arg)) = arg;
                    match arg {
                        FunctionArgExpr::Expr(_) => {}
                        FunctionArgExpr::Wildcard if name == "count" => {}
                        FunctionArgExpr::QualifiedWildcard(_) if name == "count" && duplicate_treatment.is_none() => {}
                        FunctionArgExpr::Wildcard
                        | FunctionArgExpr::QualifiedWildcard(_)
                        | FunctionArgExpr::WildcardWithOptions(_) => {
                            return not_impl_err!("{name} of {arg}");
                        }
                    }
                }
                *duplicate_treatment == Some(DuplicateTreatment::Distinct)
            }
        };
        match over {
            Some(WindowType::WindowSpec(specification)) => window(specification)?,
            Some(WindowType::NamedWindow(_)) | None => {}
        }
        let is_window = over.is_some() && self.state.window_functions().contains_key(&name);
        let is_scalar = self.state.scalar_functions().contains_key(&name) || matches!(&*name, "unnest" | SERIES);
        let is_aggregate = !is_window
            && !is_scalar
            && (self.state.aggregate_functions().contains_key(&name) || matches!(&*name, "every" | "variance"));
        let skips_nulls = matches!(&*name, "lag" | "lead" | "first_value" | "last_value" | "nth_value" | "array_agg");
        let clauses = [
            ("two lists of arguments", *parameters != FunctionArguments::None),
            ("FILTER, since no aggregate has that name", filter.is_some() && !is_aggregate),
            ("DISTINCT, since no aggregate has that name", is_distinct && !is_aggregate),
            ("ORDER BY or WITHIN GROUP, since no aggregate has that name", is_ordered && !is_aggregate),
            ("OVER, since it is no aggregate or window function", over.is_some() && !is_aggregate && !is_window),
            ("IGNORE NULLS or RESPECT NULLS", treats_nulls && !skips_nulls),
        ];
        refuse_clauses(&name, &clauses)
    }

    /// What stands for a call that DataFusion does not know.
    pub(super) fn respell_call(&self, function: &mut Function) -> Option<Expr> {
        let name = self.names.of_function(function);
        if function.name.0.len() > 1 && !name.contains('.') {
            function.name.0.remove(0);
        }
        if self.state.aggregate_functions().contains_key(&name) || function.over.is_some() {
            label_subqueries(function);
        }
        // DataFusion names a call by an aggregate's other name after its arguments alone.
        let is_plain = function.filter.is_none()
            && matches!(&function.args, FunctionArguments::List(list) if list.duplicate_treatment.is_none());
        let known_as = if name == "variance" { "var_samp" } else { &name };
        if let Some(aggregate) = self.state.aggregate_functions().get(known_as)
            && (!is_plain || function.over.is_some())
        {
            function.name = ObjectName::from(quoted(aggregate.name()));
            return None;
        }
        if matches!(&*name, "lag" | "lead") {
            return with_computed_default(function);
        } else if let Some(rounded) = rounded_clock(&name, function) {
            return Some(rounded);
        } else if let ("age", FunctionArguments::List(list)) = (&*name, &mut function.args)
            && list.args.len() == 1
        {
            list.args.insert(0, FunctionArg::Unnamed(FunctionArgExpr::Expr(cast(call("now", []), DataType::Date))));
            return None;
        } else if self.state.scalar_functions().contains_key(&name)
            || self.state.aggregate_functions().contains_key(&name)
        {
            return None;
        }
        let args = match &function.args {
            FunctionArguments::List(list) if name == "make_interval" => return self.interval_of_parts(&list.args),
            FunctionArguments::List(list) => list
                .args
                .iter()
                .map(|arg| match arg {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(arg)) => Some(arg),
                    _ => None,
                })
                .collect::<Option<Vec<_>>>()?,
            _ => Vec::new(),
        };
        let operation = |left: &Expr, op, right: &Expr| nested(binary(nested(left.clone()), op, nested(right.clone())));
        let renamed = match (&*name, &args[..]) {
            ("mod", [left, right]) => return Some(operation(left, BinaryOperator::Modulo, right)),
            ("div", [left, right]) => {
                let exact = cast(Expr::clone(left), DataType::Numeric(ExactNumberInfo::None));
                let multiple =
                    operation(&exact, BinaryOperator::Minus, &operation(&exact, BinaryOperator::Modulo, right));
                return Some(call("trunc", [operation(&multiple, BinaryOperator::Divide, right)]));
            }
            ("gen_random_uuid", []) => return Some(cast(call("uuid", []), DataType::Uuid)),
            ("localtimestamp", []) => {
                return Some(cast(call("now", []), DataType::Timestamp(None, TimezoneInfo::None)));
            }
            ("current_schema", []) => {
                return Some(Expr::value(Value::SingleQuotedString(
                    self.state.config_options().catalog.default_schema.clone(),
                )));
            }
            ("localtime", []) => return Some(cast(call("now", []), DataType::Time(None, TimezoneInfo::None))),
            ("date", [value]) => return Some(cast(Expr::clone(value), DataType::Date)),
            (SERIES, [_, ..]) => {
                return Some(call("unnest", [call(Added::Series.function_name(), args.into_iter().cloned())]));
            }
            ("num_nulls" | "num_nonnulls", _) => {
                let test = if name == "num_nulls" { Expr::IsNull } else { Expr::IsNotNull };
                let ones = args.into_iter().map(|arg| cast(test(Box::new(arg.clone())), DataType::Int(None)));
                return joined(ones.collect(), BinaryOperator::Plus);
            }
            ("ceiling", _) => "ceil",
            ("every", _) => "bool_and",
            ("variance", _) => "var_samp",
            _ => return None,
        };
        function.name = ObjectName::from(Ident::new(renamed));
        None
    }

    /// `make_interval(days => n)` is `n * INTERVAL '1 day'`.
    fn interval_of_parts(&self, args: &[FunctionArg]) -> Option<Expr> {
        const UNITS: [&str; 7] = ["years", "months", "weeks", "days", "hours", "mins", "secs"];
        let interval = |text| {
            cast(Expr::value(Value::SingleQuotedString(text)), DataType::Interval { fields: None, precision: None })
        };
        let parts = args.iter().enumerate().map(|(position, arg)| {
            let (unit, count) = match arg {
                FunctionArg::Unnamed(count) => (UNITS.get(position)?, count),
                FunctionArg::Named { name, arg, operator: _ }
                | FunctionArg::ExprNamed { name: Expr::Identifier(name), arg, operator: _ } => {
                    (UNITS.iter().find(|unit| **unit == self.names.of(name))?, arg)
                }
                FunctionArg::ExprNamed { name: _, arg: _, operator: _ } => return None,
            };
            let FunctionArgExpr::Expr(count) = count else { return None };
            Some(binary(nested(count.clone()), BinaryOperator::Multiply, interval(format!("1 {unit}"))))
        });
        joined(parts.chain([Some(interval("0".to_owned()))]).collect::<Option<_>>()?, BinaryOperator::Plus)
    }
}

/// `CURRENT_TIMESTAMP(0)` keeps so many digits of the second.
fn rounded_clock(name: &str, function: &Function) -> Option<Expr> {
    let zone = match name {
        "current_timestamp" => TimezoneInfo::WithTimeZone,
        "localtimestamp" => TimezoneInfo::None,
        _ => return None,
    };
    let FunctionArguments::List(digits) = &function.args else { return None };
    Some(cast(call("now", []), DataType::Timestamp(Some(digits.to_string().parse().ok()?), zone)))
}

/// DataFusion tells aggregates apart by name, and names a subquery by its column alone.
pub(super) fn label_subqueries(node: &mut impl VisitMut) {
    let _: ControlFlow<()> = visit_expressions_mut(node, |expr| {
        let has_subquery = match expr {
            Expr::Subquery(_) | Expr::Exists { subquery: _, negated: _ } => true,
            Expr::InSubquery { expr: _, subquery: _, negated: _ } => true,
            // The subquery of ANY or ALL must stay bare, so the label moves up to the comparison.
            Expr::AnyOp { left: _, compare_op: _, right, is_some: _ }
            | Expr::AllOp { left: _, compare_op: _, right } => {
                labelled_value(right).map(|subquery| **right = subquery).is_some()
            }
            _ => false,
        };
        if has_subquery {
            let mut hasher = DefaultHasher::new();
            expr.hash(&mut hasher);
            let label = Expr::value(Value::SingleQuotedString(format!("subquery {:x}", hasher.finish())));
            *expr = call(Marker::Labelled.function_name(), [take(expr), label]);
        }
        ControlFlow::Continue(())
    });
}

fn labelled_value(expr: &Expr) -> Option<Expr> {
    let Expr::Function(function) = expr else { return None };
    match &function.args {
        FunctionArguments::List(list) if function.name.to_string() == Marker::Labelled.function_name() => {
            if let FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) = list.args.first()? {
                Some(value.clone())
            } else {
                None
            }
        }
        _ => None,
    }
}

/// DataFusion takes only a constant as the default of `lag`, so another `lag` finds out whether there is a row.
fn with_computed_default(function: &Function) -> Option<Expr> {
    let mut shifted = function.clone();
    let FunctionArguments::List(list) = &mut shifted.args else { return None };
    let is_plain = list.args.len() == 3 && list.clauses.is_empty() && function.null_treatment.is_none();
    let FunctionArg::Unnamed(FunctionArgExpr::Expr(default)) = list.args.pop_if(|_| is_plain)? else { return None };
    let value = std::mem::replace(
        &mut list.args[0],
        FunctionArg::Unnamed(FunctionArgExpr::Expr(Expr::value(Value::Boolean(true)))),
    );
    let condition = Expr::IsNull(Box::new(Expr::Function(shifted.clone())));
    let FunctionArguments::List(list) = &mut shifted.args else { return None };
    list.args[0] = value;
    Some(Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen { condition, result: default }],
        else_result: Some(Box::new(Expr::Function(shifted))),
    })
}
