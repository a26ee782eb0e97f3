//! Comparisons and sort keys. Where it can, a constant takes its column's type, so that an index serves the column.

use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{Column, DFSchema, DFSchemaRef, ExprSchema, internal_err, plan_err};
use datafusion::error::Result;
use datafusion::functions::core::expr_fn::{get_field, r#struct};
use datafusion::logical_expr::expr::{Exists, InList};
use datafusion::logical_expr::utils::{conjunction, disjunction};
use datafusion::logical_expr::{
    Between, BinaryExpr, Expr, LogicalPlanBuilder, Operator, SortExpr, Subquery, binary_expr, lit, not,
};
use datafusion::scalar::ScalarValue;

use super::builtin::{Builtin, Computed};
use super::operators::{Convert, call_of};
use super::typed::Typed;
use super::{Marker, Typer};
use crate::values::{Class, Conversion, Digits, Modifier, SqlType, common_type, comparand, elements_in, widest};

const NANOSECONDS: DataType = DataType::Decimal128(38, 0);

impl Typer<'_> {
    pub(super) fn compare(&self, left: Typed, op: Operator, right: Typed) -> Result<Expr> {
        let (left, right) = (self.settle(left.clone(), &right.data_type)?, self.settle(right, &left.data_type)?);
        let (value, op, other) = match (left.as_constant(), right.as_constant(), op.swap()) {
            (Some(_), None, Some(swapped)) => (right, swapped, left),
            _ => (left, op, right),
        };
        if let Some(constant) = other.as_constant() {
            if let Some(fitted) = comparand(&constant, &value.data_type, &self.zone)? {
                return Ok(binary_expr(value.expr, op, lit(fitted)));
            } else if let Some((op, bound)) = self.bound(&value, op, &constant) {
                return Ok(binary_expr(value.expr, op, lit(bound)));
            }
        }
        let [left, right] = exactly(self.comparable(vec![value, other])?)?;
        Ok(binary_expr(left.expr, op, right.expr))
    }

    /// No integer equals 1.5, so `n < 1.5` is `n < 2`, and `n > 1.5` is `n >= 2`.
    fn bound(&self, value: &Typed, op: Operator, constant: &ScalarValue) -> Option<(Operator, ScalarValue)> {
        let classes = [value.class(), Class::of(&constant.data_type())];
        let are_exact = classes.iter().all(|class| matches!(class, Class::Integer | Class::Decimal))
            || classes.iter().all(|class| matches!(class, Class::Date | Class::Timestamp));
        let cast =
            |value: &ScalarValue, to: &DataType| Conversion::Cast.of_scalar(value, &to.clone().into(), &self.zone).ok();
        let common = widest(&value.data_type, &constant.data_type()).filter(|_| are_exact)?;
        let neighbour = cast(constant, &value.data_type)?;
        let is_above = cast(&neighbour, &common)? > cast(constant, &common)?;
        let op = match op {
            Operator::Lt | Operator::LtEq if is_above => Operator::Lt,
            Operator::Lt | Operator::LtEq => Operator::LtEq,
            Operator::Gt | Operator::GtEq if is_above => Operator::GtEq,
            Operator::Gt | Operator::GtEq => Operator::Gt,
            _ => return None,
        };
        Some((op, neighbour))
    }

    /// `values` in one type, in which Arrow compares them as SQL does.
    pub(super) fn comparable(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        let known = values.iter().find(|value| !matches!(value.class(), Class::Null | Class::Text));
        let Some(known) = known.map(|value| value.data_type.clone()) else { return self.unify(values, widest) };
        let read = |value: Typed| match value.class() {
            _ if value.is_open() => self.settle(value, &known),
            // Such as a column of dates in a file.
            Class::Text if known.is_numeric() => self.cast(value, &crate::values::NUMERIC),
            Class::Text => self.cast(value, &known),
            _ => Ok(value),
        };
        let values = values.into_iter().map(read).collect::<Result<Vec<_>>>()?;
        let has_nanos = |value: &Typed| matches!(value.data_type, DataType::Timestamp(TimeUnit::Nanosecond, _));
        let is_all = |test: fn(Class) -> bool| values.iter().all(|value| test(value.class()));
        // Nanoseconds span fewer years than the other units, so none of them holds both sides.
        if is_all(Class::is_dated) && values.iter().any(has_nanos) && !values.iter().all(has_nanos) {
            let has_zone = values.iter().any(|value| value.class() == Class::Instant);
            let usual = if has_zone { crate::values::instant_type() } else { crate::values::TIMESTAMP };
            let counted = values.into_iter().map(|value| {
                let to = common_type(&value.data_type, &usual).unwrap_or(usual.clone());
                Ok(self.nanoseconds(self.cast(value, &to)?))
            });
            return counted.collect();
        } else if is_all(|class| class == Class::Interval) {
            return Ok(values.into_iter().map(|value| self.nanoseconds(value)).collect());
        }
        self.unify(values, widest)
    }

    fn nanoseconds(&self, value: Typed) -> Typed {
        Typed { expr: self.builtin(Builtin::Nanoseconds, NANOSECONDS, vec![value]), data_type: NANOSECONDS }
    }

    /// Arrow sorts -0.0 before 0.0, and one month after 40 days.
    pub(super) fn sort_key(&self, value: Typed) -> Expr {
        let is_key = call_of::<Computed>(&value.expr).is_some_and(|(call, _)| call.builtin == Builtin::SortKey);
        match value.data_type {
            DataType::Float32 | DataType::Float64 if !is_key => {
                self.builtin(Builtin::SortKey, value.data_type.clone(), vec![value])
            }
            DataType::Interval(_) => self.nanoseconds(value).expr,
            _ => value.expr,
        }
    }

    pub(super) fn sort_keys(&self, order: Vec<SortExpr>, schema: &DFSchema) -> Result<Vec<SortExpr>> {
        let key =
            |sort: SortExpr| Ok(SortExpr { expr: self.sort_key(Typed::new(sort.expr.unalias(), schema)?), ..sort });
        order.into_iter().map(key).collect()
    }

    pub(super) fn between(&self, between: Between, schema: &DFSchema) -> Result<Expr> {
        let Between { expr, negated, low, high } = between;
        let sides = Typed::all([*expr, *low, *high], schema)?;
        if sides[0].expr.is_volatile() {
            let [value, low, high] = exactly(self.comparable(sides)?)?.map(|side| Box::new(side.expr));
            return Ok(Expr::Between(Between::new(value, negated, low, high)));
        }
        let [value, low, high] = exactly(sides)?;
        let (below, above) = if negated { (Operator::Lt, Operator::Gt) } else { (Operator::GtEq, Operator::LtEq) };
        let (low, high) = (self.compare(value.clone(), below, low)?, self.compare(value, above, high)?);
        Ok(if negated { low.or(high) } else { low.and(high) })
    }

    pub(super) fn in_list(&self, InList { expr, list, negated }: InList, schema: &DFSchema) -> Result<Expr> {
        let (value, mut list) = (Typed::new(*expr, schema)?, Typed::all(list, schema)?);
        let array = list
            .first()
            .and_then(|first| call_of::<Marker>(&first.expr))
            .filter(|(marker, _)| **marker == Marker::Elements);
        let is_array = array.is_some();
        if let Some((_, args)) = array {
            let elements = self.elements(Typed::all(args.to_vec(), schema)?)?;
            list.splice(..1, elements);
        }
        if list.is_empty() {
            return Ok(lit(negated));
        }
        if list.len() == 1 && value.class() != Class::Other {
            let equal = self.compare(value, Operator::Eq, list.remove(0))?;
            return Ok(if negated { not(equal) } else { equal });
        }
        let is_exact = |data_type: &DataType| Digits::of(data_type).is_some();
        let mut fitted = Some(Vec::new()).filter(|_| !value.is_open() && value.class() != Class::Other);
        for item in &list {
            let (Some(constants), Some(constant)) = (&mut fitted, item.as_constant()) else {
                fitted = None;
                break;
            };
            match comparand(&constant, &value.data_type, &self.zone)? {
                Some(equal) => constants.push(lit(equal)),
                // No value of the type equals it.
                None if is_exact(&value.data_type) && is_exact(&item.data_type) => {}
                None => fitted = None,
            }
        }
        if let Some(constants) = fitted.filter(|constants| !constants.is_empty()) {
            return Ok(value.expr.in_list(constants, negated));
        }
        // PostgreSQL gives a list's constants one type, and compares with each other item alone. Floats show that.
        let is_constant = |item: &Typed| !item.expr.any_column_refs();
        let has_float = list.iter().chain([&value]).any(|side| side.class() == Class::Float);
        if has_float && !is_array && !list.iter().all(is_constant) && !value.expr.is_volatile() {
            let (constants, others): (Vec<_>, Vec<_>) = list.into_iter().partition(is_constant);
            let parts = others.into_iter().map(|item| vec![item]).chain([constants]).filter(|part| !part.is_empty());
            let tests = parts.map(|part| {
                let list = part.into_iter().map(|item| item.expr).collect();
                self.in_list(InList::new(Box::new(value.expr.clone()), list, negated), schema)
            });
            let tests = tests.collect::<Result<Vec<_>>>()?;
            return Ok(if negated { conjunction(tests) } else { disjunction(tests) }.unwrap_or_default());
        }
        // Unlike beside `=` or in an array, that type may be a REAL, which an exact value then meets as a double.
        if has_float && !is_array && value.class().is_number() && list.iter().all(is_constant) {
            list = self.unify([vec![value.clone()], list].concat(), common_type)?.split_off(1);
        }
        list.insert(0, value);
        let sides = self.comparable(list)?;
        let mut sides = Vec::from_iter(sides.into_iter().map(|side| side.expr));
        Ok(sides.remove(0).in_list(sides, negated))
    }

    /// Takes an array, as a list or as text, and perhaps a NULL of the type that its elements are cast to.
    fn elements(&self, args: Vec<Typed>) -> Result<Vec<Typed>> {
        let elements = match args[0].as_constant() {
            Some(null) if null.is_null() => vec![ScalarValue::Null],
            Some(ScalarValue::Utf8(Some(text))) if let Some(texts) = elements_in(&text) => {
                texts.into_iter().map(ScalarValue::Utf8).collect()
            }
            Some(list @ ScalarValue::List(_)) => {
                let values = list.to_array()?.as_list::<i32>().value(0);
                (0..values.len()).map(|at| ScalarValue::try_from_array(&values, at)).collect::<Result<_>>()?
            }
            _ => return plan_err!("ANY and ALL take an array such as '{{1,2}}', and not {}", args[0].expr),
        };
        let typed = elements.into_iter().map(Typed::parameter);
        typed.map(|element| args.get(1).map_or(Ok(element.clone()), |to| self.cast(element, &to.data_type))).collect()
    }

    /// Makes `value`, or each value of a row, comparable with the subquery's columns.
    pub(super) fn beside_subquery(
        &mut self,
        mut value: Expr,
        subquery: Subquery,
        schema: &DFSchemaRef,
    ) -> Result<(Expr, Subquery)> {
        let subquery = self.subquery(subquery, schema)?;
        let columns = subquery.subquery.schema().columns();
        let values = match &mut value {
            Expr::ScalarFunction(row) if columns.len() > 1 => &mut row.args[..],
            one => std::slice::from_mut(one),
        };
        if values.len() != columns.len() {
            return plan_err!("{} value(s) are compared with a subquery of {} columns", values.len(), columns.len());
        }
        let mut converted = Vec::new();
        for (position, (value, column)) in values.iter_mut().zip(&columns).enumerate() {
            let inner = Typed::new(Expr::Column(column.clone()), subquery.subquery.schema())?;
            let [outer, inner] = exactly(self.comparable(vec![Typed::new(std::mem::take(value), schema)?, inner])?)?;
            *value = outer.expr;
            converted.push(match inner.expr {
                same @ Expr::Column(_) => same,
                other => other.alias(format!("overspill_{position}")),
            });
        }
        // DataFusion finds no column in bare VALUES.
        let has_list = subquery.subquery.head_output_expr()?.is_some();
        if has_list && converted.iter().map(Expr::try_as_col).eq(columns.iter().map(Some::<&Column>)) {
            return Ok((value, subquery));
        }
        let plan = LogicalPlanBuilder::from(subquery.subquery.clone()).project(converted)?.build()?;
        Ok((value, subquery.with_plan(Arc::new(plan))))
    }
}

/// For [`Marker::PartOfRow`]. The subquery gives its row as one struct, so that all the parts can share one run of it.
pub(super) fn part_of_row([row, position, width]: [Typed; 3]) -> Result<Expr> {
    let (Expr::Exists(Exists { subquery, negated: _ }), Some(position), Some(ScalarValue::Int32(Some(width)))) =
        (row.expr, position.as_constant(), width.as_constant())
    else {
        return plan_err!("{} is not for queries to call", Marker::PartOfRow.function_name());
    };
    let columns = subquery.subquery.schema().columns();
    if columns.len() != width as usize {
        return plan_err!("a row of {width} values is wanted, and the subquery has {} column(s)", columns.len());
    }
    let whole = r#struct(columns.into_iter().map(Expr::Column).collect()).alias("overspill_row");
    let plan = LogicalPlanBuilder::from(subquery.subquery.clone()).project([whole])?.build()?;
    Ok(get_field(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan))), format!("c{position}")))
}

/// A `CHAR(n)` is kept without its trailing spaces, so a constant that is compared with one loses them too.
pub(super) fn without_padding(mut test: Expr, schema: &DFSchema) -> Expr {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    let sides: Vec<&mut Expr> = match &mut test {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom,
            right,
        }) => {
            vec![left, right]
        }
        Expr::Between(Between { expr, low, high, negated: _ }) => vec![expr, low, high],
        Expr::InList(InList { expr, list, negated: _ }) => list.iter_mut().chain([&mut **expr]).collect(),
        Expr::Case(case) if case.expr.is_some() => {
            case.when_then_expr.iter_mut().map(|(test, _)| test).chain(&mut case.expr).map(|side| &mut **side).collect()
        }
        _ => return test,
    };
    let modifier = |side: &Expr| match side {
        Expr::Column(column) => SqlType::of(schema.field_from_column(column).ok()?).modifier,
        Expr::OuterReferenceColumn(field, _) => SqlType::of(field).modifier,
        other => call_of::<Convert>(other)?.0.to.modifier,
    };
    if sides.iter().any(|side| matches!(modifier(side), Some(Modifier::Char(_)))) {
        for side in sides {
            if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = side {
                text.truncate(text.trim_end_matches(' ').len());
            }
        }
    }
    test
}

pub(super) fn exactly<const N: usize>(values: Vec<Typed>) -> Result<[Typed; N]> {
    values.try_into().or_else(|values: Vec<_>| internal_err!("{} operands in place of {N}", values.len()))
}
