//! The expressions that run, and their respelling.

use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::ArrayElemTypeDef::SquareBracket;
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, CastKind, CeilFloorKind, DataType, DateTimeField, Expr, Interval, TypedString,
    UnaryOperator, Value, ValueWithSpan,
};

use super::Dialect;
use super::brackets::bracketed_if_compound;
use super::nodes::{binary, call, cast, marked_cast, nested, take};
use super::operators::{check_complement, joined, regroup, row_comparison, row_in_list, without_row_keyword};
use crate::error::refuse_clauses;
use crate::typing::Marker;
use crate::values::{INTERVAL, SqlType, Zone, assign_scalar, number};

/// Every pattern names every field, so a parser with a new one fails to compile.
pub(super) fn check(expr: &Expr) -> Result<()> {
    use Expr::*;
    match expr {
        Identifier(_) | CompoundIdentifier(_) | Nested(_) | Subquery(_) | Tuple(_) | Function(_) => Ok(()),
        IsFalse(_) | IsNotFalse(_) | IsTrue(_) | IsNotTrue(_) | IsNull(_) | IsNotNull(_) => Ok(()),
        IsUnknown(_) | IsNotUnknown(_) | IsDistinctFrom(_, _) | IsNotDistinctFrom(_, _) => Ok(()),
        GroupingSets(_) | Cube(_) | Rollup(_) | Dictionary(_) | Map(_) | Lambda(_) => Ok(()),
        Array(self::Array { elem: _, named: _ })
        | CompoundFieldAccess { root: _, access_chain: _ }
        | JsonAccess { value: _, path: _ }
        | Struct { values: _, fields: _ }
        | Named { expr: _, name: _ }
        | InList { expr: _, list: _, negated: _ }
        | InSubquery { expr: _, subquery: _, negated: _ }
        | Exists { subquery: _, negated: _ }
        | Between { expr: _, negated: _, low: _, high: _ }
        | BinaryOp { left: _, op: _, right: _ }
        | UnaryOp { op: _, expr: _ }
        | AnyOp { left: _, compare_op: _, right: _, is_some: _ }
        | AllOp { left: _, compare_op: _, right: _ }
        | SimilarTo { negated: _, expr: _, pattern: _, escape_char: _ }
        | AtTimeZone { timestamp: _, time_zone: _ }
        | Extract { field: _, syntax: _, expr: _ }
        | Position { expr: _, r#in: _ }
        | Substring { expr: _, substring_from: _, substring_for: _, special: _, shorthand: _ }
        | Overlay { expr: _, overlay_what: _, overlay_from: _, overlay_for: _ }
        | Case { case_token: _, end_token: _, operand: _, conditions: _, else_result: _ }
        | TypedString(self::TypedString { data_type: _, value: _, uses_odbc_syntax: _ }) => Ok(()),
        Like { negated: _, any, expr: _, pattern: _, escape_char: _ }
        | ILike { negated: _, any, expr: _, pattern: _, escape_char: _ } => refuse_clauses("LIKE", &[("ANY", *any)]),
        Cast { kind: _, expr: _, data_type: _, format } => refuse_clauses("CAST", &[("FORMAT", format.is_some())]),
        Ceil { expr: _, field } | Floor { expr: _, field } => {
            let is_plain = *field == CeilFloorKind::DateTimeField(DateTimeField::NoDateTime);
            refuse_clauses("CEIL or FLOOR", &[("a unit or a scale", !is_plain)])
        }
        Trim { trim_where: _, trim_what: _, expr: _, trim_characters } => {
            refuse_clauses("TRIM", &[("three arguments", trim_characters.as_ref().is_some_and(|all| all.len() > 1))])
        }
        Interval(self::Interval {
            value: _,
            leading_field: _,
            leading_precision,
            last_field,
            fractional_seconds_precision,
        }) => {
            let has_precision = leading_precision.is_some() || fractional_seconds_precision.is_some();
            refuse_clauses("INTERVAL", &[("a precision", has_precision), ("TO", last_field.is_some())])
        }
        Value(ValueWithSpan { value, span }) => {
            // The parser reads `0x10` as the bytes `X'10'`, and only their lengths differ.
            let has_prefix = matches!(value, self::Value::HexStringLiteral(digits)
                if span.start.column + digits.len() as u64 + 2 == span.end.column);
            let has_suffix = matches!(value, self::Value::Number(_, true));
            refuse_clauses(
                "a number",
                &[("the suffix L", has_suffix), ("the prefix 0x; for bytes, write X'10'", has_prefix)],
            )
        }
        other => not_impl_err!("the expression {other}"),
    }
}

fn text(text: String) -> Expr {
    Expr::value(Value::SingleQuotedString(text))
}

fn is_number(expr: &Expr) -> bool {
    matches!(expr, Expr::Value(ValueWithSpan { value: Value::Number(_, _), span: _ }))
}

impl Dialect<'_> {
    /// What must be seen whole, before its operands are respelled.
    pub(super) fn respell_before_operands(&self, expr: &mut Expr) -> Result<()> {
        match expr {
            Expr::Function(function) => return self.check_call(function),
            Expr::BinaryOp { left, op: _, right } => {
                [left, right].into_iter().for_each(|side| without_row_keyword(side));
                regroup(expr);
                check_complement(expr)?;
            }
            Expr::IsNull(row) | Expr::IsNotNull(row) => without_row_keyword(row),
            Expr::InList { expr, list, negated: _ } => {
                list.iter_mut().chain([&mut **expr]).for_each(without_row_keyword)
            }
            Expr::Interval(interval) => respell_interval(interval)?,
            // Text is compared by its bytes.
            Expr::Collate { expr: value, collation } => {
                let name = collation.0.last().and_then(|part| part.as_ident()).map(|name| &*name.value);
                if matches!(name, Some("C" | "POSIX" | "ucs_basic" | "default")) {
                    *expr = nested(take(value));
                }
            }
            Expr::AnyOp { left, compare_op: BinaryOperator::Eq, right, is_some: _ }
                if let Some(list) = array_as_list(right) =>
            {
                *expr = Expr::InList { expr: Box::new(take(left)), list, negated: false };
            }
            Expr::AllOp { left, compare_op: BinaryOperator::NotEq, right } if let Some(list) = array_as_list(right) => {
                *expr = Expr::InList { expr: Box::new(take(left)), list, negated: true };
            }
            Expr::AnyOp { left, compare_op, right, is_some: _ } | Expr::AllOp { left, compare_op, right }
                if let Some(list) = elements(right) =>
            {
                let tests =
                    list.into_iter().map(|item| binary(nested(*left.clone()), compare_op.clone(), item)).collect();
                let is_any = matches!(expr, Expr::AnyOp { left: _, compare_op: _, right: _, is_some: _ });
                *expr = joined(tests, if is_any { BinaryOperator::Or } else { BinaryOperator::And })
                    .map_or(take(expr), nested);
            }
            Expr::Like { negated: _, any: true, expr: _, pattern, escape_char: _ }
            | Expr::ILike { negated: _, any: true, expr: _, pattern, escape_char: _ }
                if let Some(list) = elements(pattern) =>
            {
                let with_pattern = |item| {
                    let mut test = expr.clone();
                    if let Expr::Like { negated: _, any, expr: _, pattern, escape_char: _ }
                    | Expr::ILike { negated: _, any, expr: _, pattern, escape_char: _ } = &mut test
                    {
                        (*any, **pattern) = (false, item);
                    }
                    test
                };
                *expr =
                    joined(list.into_iter().map(with_pattern).collect(), BinaryOperator::Or).map_or(take(expr), nested);
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn respell_after_operands(&self, expr: &mut Expr) -> Result<()> {
        let is_ours = |data_type: &DataType| SqlType::if_known(data_type).map(|known| known.is_some());
        let respelled = match expr {
            Expr::Value(constant) => respell_constant(&mut constant.value)?,
            Expr::Function(function) => self.respell_call(function),
            Expr::Cast { kind, expr, data_type, format: _ } if is_ours(data_type)? => {
                let marker = match kind {
                    CastKind::Cast | CastKind::DoubleColon => Marker::Cast,
                    CastKind::TryCast | CastKind::SafeCast => Marker::TryCast,
                };
                Some(marked_cast(marker, take(expr), data_type.clone()))
            }
            Expr::TypedString(TypedString { data_type, value, uses_odbc_syntax: _ }) if is_ours(data_type)? => {
                // Without a length, CHAR 'abc' keeps all its characters.
                let data_type = if *data_type == DataType::Char(None) { DataType::Text } else { data_type.clone() };
                Some(cast(Expr::Value(value.clone()), data_type))
            }
            Expr::UnaryOp { op: UnaryOperator::Plus, expr } if !is_number(expr) => Some(nested(take(expr))),
            Expr::UnaryOp { op: UnaryOperator::Minus, expr } if !is_number(expr) => {
                Some(call(Marker::Negation.function_name(), [take(expr)]))
            }
            Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr } => {
                let all_ones = cast(text("-1".to_owned()), DataType::SmallInt(None));
                Some(binary(take(expr), BinaryOperator::PGBitwiseXor, all_ones))
            }
            Expr::AtTimeZone { timestamp, time_zone } if !matches!(&**time_zone, Expr::Value(name) if matches!(name.value, Value::SingleQuotedString(_))) => {
                Some(call("timezone", [take(time_zone), take(timestamp)]))
            }
            Expr::InList { expr, list, negated } => row_in_list(expr, list, *negated)?,
            _ => row_comparison(expr)?,
        };
        respelled.into_iter().for_each(|respelled| *expr = respelled);
        if let Expr::IsDistinctFrom(_, side) | Expr::IsNotDistinctFrom(_, side) = expr {
            // The planner has no hook here, and would refuse a quoted constant beside a UUID, or two wide decimals.
            **side = call(Marker::Open.function_name(), [bracketed_if_compound(take(side))]);
        }
        Ok(())
    }
}

/// Of `ARRAY[...]`, which `pg_dump` writes in place of a list, perhaps with a cast.
fn elements(array: &Expr) -> Option<Vec<Expr>> {
    match array {
        Expr::Nested(array) => elements(array),
        Expr::Array(array) if !array.elem.is_empty() => Some(array.elem.clone()),
        Expr::Cast { kind, expr, data_type: DataType::Array(SquareBracket(data_type, _)), format: None } => {
            let cast = |expr| Expr::Cast {
                kind: kind.clone(),
                expr: Box::new(expr),
                data_type: *data_type.clone(),
                format: None,
            };
            Some(elements(expr)?.into_iter().map(cast).collect())
        }
        _ => None,
    }
}

/// The list starts with a marker. Typing puts the elements of `$1` or `'{1,2}'`, which may have a cast, in its place.
fn array_as_list(array: &Expr) -> Option<Vec<Expr>> {
    if let Some(written) = elements(array) {
        return Some([vec![call(Marker::Elements.function_name(), [text("{}".to_owned())])], written].concat());
    }
    let (array, null) = match array {
        Expr::Nested(array) => return array_as_list(array),
        Expr::Cast { kind: _, expr, data_type: DataType::Array(SquareBracket(data_type, _)), format: None } => {
            let null = Box::new(Expr::value(Value::Null));
            (
                &**expr,
                Some(Expr::Cast { kind: CastKind::Cast, expr: null, data_type: *data_type.clone(), format: None }),
            )
        }
        other => (other, None),
    };
    matches!(array, Expr::Value(_))
        .then(|| vec![call(Marker::Elements.function_name(), [array.clone()].into_iter().chain(null))])
}

fn respell_constant(constant: &mut Value) -> Result<Option<Expr>> {
    match constant {
        Value::NationalStringLiteral(words) | Value::UnicodeStringLiteral(words) => {
            return Ok(Some(text(std::mem::take(words))));
        }
        // DataFusion would give it a negative scale, or refuse it.
        Value::Number(digits, _) if digits.contains(['e', 'E']) || digits.len() > 38 => match number(digits)? {
            ScalarValue::Float64(_) => {
                return Ok(Some(call(Marker::Far.function_name(), [text(digits.replace('_', ""))])));
            }
            exact if exact.data_type().is_decimal() => {
                let plain = exact.to_string();
                *digits = if plain.contains('.') { plain } else { format!("{plain}.") };
            }
            _ => {}
        },
        _ => {}
    }
    Ok(None)
}

/// Into words that DataFusion reads as we do. It stays an `INTERVAL`, since a window's frame takes nothing else.
fn respell_interval(interval: &mut Interval) -> Result<()> {
    let words = match &*interval.value {
        Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(words) | Value::Number(words, _), span: _ }) => {
            words.clone()
        }
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } if is_number(expr) => format!("-{expr}"),
        _ => return not_impl_err!("{interval}; multiply a constant, as in n * INTERVAL '1 day'"),
    };
    let words = match interval.leading_field.take() {
        None => words,
        Some(unit @ DateTimeField::Second) => format!("{words} {unit}"),
        Some(unit) if words.trim().parse::<i64>().is_ok() => format!("{words} {unit}"),
        Some(unit) => {
            return plan_err!("INTERVAL '{words}' {unit} needs a whole number; or put the unit inside the quotes");
        }
    };
    if let ScalarValue::IntervalMonthDayNano(Some(span)) =
        assign_scalar(&words.into(), &INTERVAL.into(), &Zone::default())?
    {
        *interval.value = text(format!("{} months {} days {} nanoseconds", span.months, span.days, span.nanoseconds));
    }
    Ok(())
}
