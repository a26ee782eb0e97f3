//! The values that a statement gives to columns, as syntax.

use std::ops::ControlFlow;

use datafusion::common::{internal_err, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, CastKind, DataType, Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr,
    Value, ValueWithSpan, visit_expressions, visit_expressions_mut,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::format::Column;
use crate::statement::context::Context;
use crate::table::StoredTable;

/// `SELECT 1`, which also serves as the frame of other queries.
pub(crate) fn one_row() -> Result<Box<Query>> {
    Ok(Parser::new(&GenericDialect).try_with_sql("SELECT 1")?.parse_query()?)
}

/// A query of `values`, which are named by [`item_name`]. `finish` gives it its other clauses.
pub(super) fn select(values: Vec<Expr>, finish: impl FnOnce(&mut Select)) -> Result<Box<Query>> {
    let mut query = one_row()?;
    let SetExpr::Select(select) = &mut *query.body else { return internal_err!("the frame is no SELECT") };
    let item = |(position, expr)| SelectItem::ExprWithAlias { expr, alias: quoted(&item_name(position)) };
    select.projection = values.into_iter().enumerate().map(item).collect();
    finish(select);
    Ok(query)
}

pub(super) fn item_name(position: usize) -> String {
    format!("overspill_{position}")
}

fn parse(text: &str) -> Result<Expr> {
    Ok(Parser::new(&GenericDialect).try_with_sql(text)?.parse_expr()?)
}

pub(super) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

pub(super) fn qualified(table: &str, column: &str) -> Expr {
    Expr::CompoundIdentifier(vec![quoted(table), quoted(column)])
}

/// A `BIGINT`.
pub(super) fn number(number: usize) -> Expr {
    let expr = Box::new(Expr::value(Value::Number(number.to_string(), false)));
    Expr::Cast { kind: CastKind::Cast, expr, data_type: DataType::BigInt(None), format: None }
}

pub(super) fn has_subquery(expr: &Expr) -> bool {
    let is_subquery = |expr: &Expr| matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. });
    visit_expressions(expr, |expr| if is_subquery(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}

/// The text under which a default is stored.
pub(crate) fn default_text(default: &Expr) -> Result<String> {
    // The parser's own printing takes two quotes in a row for one that is escaped already.
    let mut printable = default.clone();
    let _: ControlFlow<()> = visit_expressions_mut(&mut printable, |expr| {
        if let Expr::Value(ValueWithSpan { value: Value::SingleQuotedString(text), .. }) = expr {
            *expr = Expr::Identifier(Ident::new(format!("'{}'", text.replace('\'', "''"))));
        }
        ControlFlow::Continue(())
    });
    let text = printable.to_string();
    let is_storable = !has_subquery(default) && parse(&text).is_ok_and(|parsed| parsed == *default);
    if is_storable { Ok(text) } else { not_impl_err!("DEFAULT {text}") }
}

/// What `column` gets for `value`. With none, or the word DEFAULT, that is its default.
pub(crate) fn value_for(column: &Column, value: Option<Expr>) -> Result<Expr> {
    let is_default = |value: &Expr| match value {
        Expr::Identifier(word) => word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"),
        _ => false,
    };
    match (value.filter(|value| !is_default(value)), &column.default) {
        (Some(value), _) => Ok(value),
        (None, Some(default)) => parse(default),
        (None, None) => Ok(Expr::value(Value::Null)),
    }
}

/// The positions of the columns that `names` lists, or of all if it is empty.
pub(super) fn listed_columns(context: &Context<'_>, table: &StoredTable, names: &[ObjectName]) -> Result<Vec<usize>> {
    let mut columns = Vec::new();
    for name in names {
        let [part] = &name.0[..] else { return plan_err!("name the column to set without a table: {name}") };
        let Some(ident) = part.as_ident() else { return plan_err!("{name} is no column") };
        let column = table.column(&context.host.name(ident))?;
        if columns.contains(&column) {
            return plan_err!("the column {name} is given two values");
        }
        columns.push(column);
    }
    Ok(if names.is_empty() { (0..table.fields.len()).collect() } else { columns })
}

/// For each of the table's columns, its new value if it has one. The table goes by `alias`.
pub(super) fn assigned(
    context: &Context<'_>,
    table: &StoredTable,
    alias: &str,
    assignments: Vec<Assignment>,
) -> Result<Vec<Option<Expr>>> {
    let (mut names, mut values) = (Vec::new(), Vec::new());
    for Assignment { target, value } in assignments {
        match (target, value) {
            (AssignmentTarget::ColumnName(name), value) => {
                names.push(name);
                values.push(value);
            }
            (AssignmentTarget::Tuple(targets), Expr::Tuple(tuple)) if targets.len() == tuple.len() => {
                names.extend(targets);
                values.extend(tuple);
            }
            (target, _) => return not_impl_err!("SET {target} with anything but a list of as many values"),
        }
    }
    for ObjectName(parts) in &mut names {
        if matches!(&parts[..], [first, _] if first.as_ident().is_some_and(|first| context.host.name(first) == alias)) {
            parts.remove(0);
        }
    }
    let mut assigned = vec![None; table.fields.len()];
    for (column, value) in listed_columns(context, table, &names)?.into_iter().zip(values) {
        assigned[column] = Some(value_for(&table.definition.columns[column], Some(value))?);
    }
    Ok(assigned)
}

pub(super) fn refuse_mismatch(table: &StoredTable, columns: usize, values: usize) -> Result<()> {
    match columns == values {
        true => Ok(()),
        false => plan_err!("the rows for {:?} must have {columns} value(s), and one has {values}", table.name),
    }
}
