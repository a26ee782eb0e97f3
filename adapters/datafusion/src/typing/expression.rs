//! Typing an expression, from its operands up.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, DFSchemaRef, ExprSchema, ParamValues, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::expr::{Case, Exists};
use datafusion::logical_expr::{BinaryExpr, Cast, Expr, Operator, binary_expr, lit};
use datafusion::scalar::ScalarValue;

use super::builtin::Builtin;
use super::comparison::without_padding;
use super::operators::{Arithmetic, Convert};
use super::typed::Typed;
use super::{Origin, Typer};
use crate::values::{
    Class, Conversion, LetterCase, NUMERIC, Operation, SqlType, Zone, common_type, innermost, number, parsed_beside,
};

impl Typer<'_> {
    pub(super) fn expression(&mut self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        Ok(expr.transform_up(|expr| self.operator(expr, schema).map(Transformed::yes))?.data)
    }

    /// The operands of `expr` are typed already.
    fn operator(&mut self, expr: Expr, schema: &DFSchemaRef) -> Result<Expr> {
        let typed = |expr: Box<Expr>| Typed::new(*expr, schema);
        let expr = without_padding(expr, schema);
        Ok(match expr {
            Expr::Literal(..) | Expr::Placeholder(_) => self.leaf(expr)?,
            Expr::OuterReferenceColumn(field, column) => {
                let typed = self.outer_rows.iter().rev().find_map(|row| row.field_from_column(&column).ok());
                if typed.is_none() && field.data_type().is_null() {
                    return plan_err!("there is no column {column}");
                }
                Expr::OuterReferenceColumn(typed.cloned().unwrap_or(field), column)
            }
            Expr::Cast(Cast { expr, field }) => {
                let (value, to) = (typed(expr)?, SqlType::of(&field));
                match Conversion::Cast.check(&value.data_type, &to) {
                    Ok(()) if field.metadata().is_empty() => self.cast(value, &to.data_type)?.expr,
                    _ => Expr::Cast(Cast { expr: Box::new(value.expr), field }),
                }
            }
            Expr::Negative(value) => self.negation(typed(value)?)?,
            Expr::BinaryExpr(BinaryExpr { left, op, right }) if !matches!(op, Operator::And | Operator::Or) => {
                self.binary(typed(left)?, op, typed(right)?)?
            }
            Expr::Like(mut like) if let Some(escape) = like.escape_char.filter(|escape| *escape != '\\') => {
                let pattern = self.cast(typed(like.pattern)?, &DataType::Utf8)?;
                like.pattern = Box::new(self.builtin(Builtin::Pattern(escape), DataType::Utf8, vec![pattern]));
                like.escape_char = None;
                Expr::Like(like)
            }
            Expr::Between(between) => self.between(between, schema)?,
            Expr::InList(list) => self.in_list(list, schema)?,
            Expr::Case(case) => self.case(case, schema)?,
            Expr::ScalarFunction(call) => self.call(call, schema)?,
            Expr::AggregateFunction(call) => self.aggregate_call(call, schema)?,
            Expr::WindowFunction(call) => self.window_call(*call, schema)?,
            Expr::ScalarSubquery(subquery) => Expr::ScalarSubquery(self.subquery(subquery, schema)?),
            Expr::Exists(Exists { subquery, negated }) => {
                Expr::Exists(Exists { subquery: self.subquery(subquery, schema)?, negated })
            }
            Expr::InSubquery(mut test) => {
                (*test.expr, test.subquery) = self.beside_subquery(*test.expr, test.subquery, schema)?;
                Expr::InSubquery(test)
            }
            Expr::SetComparison(mut test) => {
                (*test.expr, test.subquery) = self.beside_subquery(*test.expr, test.subquery, schema)?;
                Expr::SetComparison(test)
            }
            other => other,
        })
    }

    fn leaf(&self, expr: Expr) -> Result<Expr> {
        let Origin::Sql(parameters) = self.origin else { return Ok(expr) };
        Ok(match expr {
            Expr::Literal(ScalarValue::Int64(Some(number)), None) if let Ok(small) = i32::try_from(number) => {
                lit(small)
            }
            Expr::Literal(ScalarValue::UInt64(Some(large)), None) => lit(number(&large.to_string())?),
            Expr::Placeholder(name) if !matches!(parameters, ParamValues::List(values) if values.is_empty()) => {
                match parameters.get_placeholders_with_values(&name.id)?.into_inner() {
                    (value, metadata @ Some(_)) if Class::of(&value.data_type()) != Class::Uuid => {
                        Expr::Literal(value, metadata)
                    }
                    (value, _) => Typed::parameter(value).expr,
                }
            }
            other => other,
        })
    }

    /// The session's zone where it can matter. Elsewhere two sessions' expressions are equal, as an index needs.
    pub(super) fn zone_for<'t>(&self, types: impl IntoIterator<Item = &'t DataType>) -> Zone {
        let matters = types.into_iter().any(|data_type| Class::of(innermost(data_type)) == Class::Instant);
        if matters { self.zone } else { Zone::default() }
    }

    pub(super) fn cast(&self, value: Typed, to: &DataType) -> Result<Typed> {
        if value.data_type == *to {
            return Ok(value);
        }
        self.convert(value, Convert::new(Conversion::Cast, to.clone().into(), self.zone))
    }

    pub(super) fn convert(&self, value: Typed, convert: Convert) -> Result<Typed> {
        convert.conversion.check(&value.data_type, &convert.to)?;
        let data_type = convert.to.data_type.clone();
        // A constant that fails may stand in a branch that no row takes.
        match value.as_constant().map(|constant| convert.conversion.of_scalar(&constant, &convert.to, &self.zone)) {
            Some(Ok(constant)) => Ok(Typed::constant(constant)),
            _ => {
                let zone = self.zone_for([&value.data_type, &data_type]);
                Ok(Typed { expr: Convert { zone, ..convert }.call(value.expr), data_type })
            }
        }
    }

    /// Gives NULL or a quoted constant the kind of type that `other` has.
    pub(super) fn settle(&self, value: Typed, other: &DataType) -> Result<Typed> {
        match value.as_constant().filter(|_| value.is_open()) {
            Some(text) if !text.is_null() => parsed_beside(&text, other, &self.zone).map(Typed::constant),
            _ if value.is_open() => self.cast(value, other),
            _ => Ok(value),
        }
    }

    /// Converts `values` to one type, which `common` finds for each pair.
    pub(super) fn unify(
        &self,
        values: Vec<Typed>,
        common: fn(&DataType, &DataType) -> Option<DataType>,
    ) -> Result<Vec<Typed>> {
        if values.iter().any(|value| value.class() == Class::Other) || values.iter().all(Typed::is_open) {
            return Ok(values);
        }
        let has_real = values.iter().any(|value| value.data_type == DataType::Float32);
        let of_all = |values: &[Typed]| {
            values.iter().filter(|value| !value.is_open()).try_fold(DataType::Null, |all, value| {
                let name = |data_type: &DataType| SqlType::from(data_type.clone());
                let mismatch = || plan_err!("{} and {} have no type in common", name(&all), name(&value.data_type));
                common(&all, if has_real && value.is_far() { &NUMERIC } else { &value.data_type })
                    .map_or_else(mismatch, Ok)
            })
        };
        let first = of_all(&values)?;
        let values = values.into_iter().map(|value| self.settle(value, &first)).collect::<Result<Vec<_>>>()?;
        let all = of_all(&values)?;
        values.into_iter().map(|value| self.cast(value, &all)).collect()
    }

    fn negation(&self, value: Typed) -> Result<Expr> {
        let value = self.settle(value, &DataType::Int32)?;
        match value.class() {
            _ if let Some(far) = value.as_constant().filter(|_| value.is_far()) => {
                Ok(self.builtin(Builtin::Far, DataType::Float64, vec![Typed::constant(far.arithmetic_negate()?)]))
            }
            Class::Decimal => Ok(Expr::Negative(Box::new(value.expr))),
            Class::Integer => {
                let signed = common_type(&value.data_type, &DataType::Int8).unwrap_or(DataType::Int64);
                self.arithmetic(Typed::constant(ScalarValue::new_zero(&signed)?), Operation::Subtract, value)
            }
            Class::Float | Class::Interval => Ok(self.builtin(Builtin::Negation, value.data_type.clone(), vec![value])),
            _ => plan_err!("there is no operator - {}", SqlType::from(value.data_type)),
        }
    }

    fn binary(&self, left: Typed, op: Operator, right: Typed) -> Result<Expr> {
        use Operator::*;
        match op {
            _ if left.class() == Class::Other || right.class() == Class::Other => {
                Ok(binary_expr(left.expr, op, right.expr))
            }
            Plus => self.arithmetic(left, Operation::Add, right),
            Minus => self.arithmetic(left, Operation::Subtract, right),
            Multiply => self.arithmetic(left, Operation::Multiply, right),
            Divide => self.arithmetic(left, Operation::Divide, right),
            Modulo => self.arithmetic(left, Operation::Remainder, right),
            Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom => self.compare(left, op, right),
            StringConcat => {
                let are_bytes = [&left, &right].iter().all(|side| side.is_open() || side.class() == Class::Bytes);
                let to =
                    if are_bytes && !(left.is_open() && right.is_open()) { DataType::Binary } else { DataType::Utf8 };
                let part = |side: Typed| if side.class() == Class::of(&to) { Ok(side) } else { self.cast(side, &to) };
                Ok(binary_expr(part(left)?.expr, op, part(right)?.expr))
            }
            RegexMatch | RegexNotMatch => Ok(binary_expr(left.expr, op, self.regex(right, LetterCase::Counts)?.expr)),
            RegexIMatch | RegexNotIMatch => {
                Ok(binary_expr(left.expr, op, self.regex(right, LetterCase::IsIgnored)?.expr))
            }
            // PostgreSQL shifts it as an INT, and keeps the lower half.
            BitwiseShiftLeft | BitwiseShiftRight if left.data_type == DataType::Int16 => {
                let shifted = self.binary(self.cast(left, &DataType::Int32)?, op, right)?;
                Ok(self.builtin(
                    Builtin::LowerHalf,
                    DataType::Int16,
                    vec![Typed { expr: shifted, data_type: DataType::Int32 }],
                ))
            }
            BitwiseShiftLeft | BitwiseShiftRight if left.class() == Class::Integer => {
                Ok(binary_expr(left.expr, op, self.cast(right, &left.data_type)?.expr))
            }
            _ => Ok(binary_expr(left.expr, op, right.expr)),
        }
    }

    pub(super) fn arithmetic(&self, left: Typed, operation: Operation, right: Typed) -> Result<Expr> {
        let (for_left, for_right) = (operation.partner(&right.data_type), operation.partner(&left.data_type));
        let (left, right) = (self.settle(left, &for_left)?, self.settle(right, &for_right)?);
        let result = operation.result_type(&left.data_type, &right.data_type)?;
        // As in PostgreSQL, no row computes what stands beside a constant NULL, and so none fails in it.
        let is_moot = |one: &Typed, other: &Typed| {
            one.expr.any_column_refs() && other.as_constant().is_some_and(|constant| constant.is_null())
        };
        if is_moot(&left, &right) || is_moot(&right, &left) {
            return Ok(lit(ScalarValue::try_from(result)?));
        }
        let zone = self.zone_for([&left.data_type, &right.data_type]);
        Ok(Arithmetic { operation, zone }.call(left.expr, right.expr))
    }

    fn case(&self, case: Case, schema: &DFSchema) -> Result<Expr> {
        let (mut tests, results): (Vec<_>, Vec<_>) = case.when_then_expr.into_iter().unzip();
        let mut operand = case.expr;
        if let Some(value) = operand.take() {
            let mut sides = self.comparable(Typed::all([value].into_iter().chain(tests).map(|side| *side), schema)?)?;
            operand = Some(Box::new(self.sort_key(sides.remove(0))));
            tests = sides.into_iter().map(|test| Box::new(self.sort_key(test))).collect();
        }
        let results = Typed::all(results.into_iter().chain(case.else_expr).map(|result| *result), schema)?;
        let mut results = self.unify(results, common_type)?.into_iter().map(|result| Box::new(result.expr));
        let branches = tests.into_iter().zip(results.by_ref()).collect();
        Ok(Expr::Case(Case::new(operand, branches, results.next())))
    }
}
