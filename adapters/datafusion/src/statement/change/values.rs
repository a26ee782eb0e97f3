//! The values that a statement gives to columns, as syntax.

use datafusion::common::{internal_err, not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Assignment, AssignmentTarget, CastKind, DataType, Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr,
    Value,
};

use crate::dialect::values_of_row;
use crate::format::{Column, Identity};
use crate::statement::context::Context;
use crate::statement::parse::Overriding;
use crate::statement::stored_sql::{parse_expr, parse_query};
use crate::table::StoredTable;

/// `SELECT 1`, which also serves as the frame of other queries.
pub(crate) fn one_row() -> Result<Box<Query>> {
    parse_query("SELECT 1")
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

fn is_default(value: &Expr) -> bool {
    matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("default"))
}

/// Refuses to give a value to a column that makes its own. `None` is the value of some query.
pub(super) fn refuse_generated(column: &Column, value: Option<&Expr>, overriding: Option<Overriding>) -> Result<()> {
    match column {
        _ if value.is_some_and(is_default) => Ok(()),
        Column { name, generated: Some(_), .. } => {
            plan_err!("the column {name:?} is generated, so it takes only DEFAULT")
        }
        Column { name, identity: Some(Identity::Always), .. } if overriding.is_none() => {
            plan_err!(
                "the column {name:?} is GENERATED ALWAYS, so it takes only DEFAULT, or INSERT ... OVERRIDING SYSTEM VALUE"
            )
        }
        _ => Ok(()),
    }
}

/// What `column` gets for `value`. With none, or the word DEFAULT, that is its default.
pub(crate) fn value_for(column: &Column, value: Option<Expr>) -> Result<Expr> {
    match (value.filter(|value| !is_default(value)), &column.default) {
        (Some(value), _) => Ok(value),
        (None, Some(default)) => parse_expr(default),
        (None, None) => Ok(Expr::value(Value::Null)),
    }
}

/// The positions of the columns that `names` lists, or of all if it is empty.
pub(crate) fn listed_columns(context: &Context<'_>, table: &StoredTable, names: &[ObjectName]) -> Result<Vec<usize>> {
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
            (AssignmentTarget::Tuple(targets), Expr::Subquery(row)) => {
                values.extend(values_of_row(&row, targets.len()));
                names.extend(targets);
            }
            (target, _) => return not_impl_err!("SET {target} with anything but a subquery or as many values"),
        }
    }
    for ObjectName(parts) in &mut names {
        if matches!(&parts[..], [first, _] if first.as_ident().is_some_and(|first| context.host.name(first) == alias)) {
            parts.remove(0);
        }
    }
    let mut assigned = vec![None; table.fields.len()];
    for (column, value) in listed_columns(context, table, &names)?.into_iter().zip(values) {
        refuse_generated(&table.definition.columns[column], Some(&value), None)?;
        assigned[column] = Some(value_for(&table.definition.columns[column], Some(value))?);
    }
    Ok(assigned)
}

/// Fits `columns` to a row of as many `values`. If they are not `fixed`, the last ones may be left to their defaults.
pub(super) fn fit_columns(table: &StoredTable, columns: &mut Vec<usize>, are_fixed: bool, values: usize) -> Result<()> {
    if values > columns.len() || (are_fixed && values < columns.len()) {
        return plan_err!("the rows for {:?} must have {} value(s), and one has {values}", table.name, columns.len());
    }
    columns.truncate(values);
    Ok(())
}
