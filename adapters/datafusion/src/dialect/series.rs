//! `generate_series`. DataFusion's own is a table of constant bounds, so any other call becomes ours, in a select list.
//!
//! ```text
//! FROM t, generate_series(1, t.n) s
//! FROM t, LATERAL (SELECT generate_series(1, t.n) AS value) s
//! ```

use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, Ident, ObjectName, Select, SelectItem, SetExpr, TableAlias,
    TableAliasColumnDef, TableFactor, UnaryOperator, Value, visit_expressions,
};

use super::Dialect;
use super::nodes::{SERIES, all_from, call};

/// What DataFusion calls the column.
const COLUMN: &str = "value";

/// The arguments and the alias, if `table` is a series. [`super::clauses`] refuses the other fields.
fn as_series(table: &mut TableFactor) -> Option<(&[FunctionArg], &mut Option<TableAlias>)> {
    let is_series = |name: &ObjectName| name.to_string().eq_ignore_ascii_case(SERIES);
    match table {
        TableFactor::Table {
            name,
            alias,
            args: Some(args),
            with_hints: _,
            version: _,
            with_ordinality: _,
            partitions: _,
            json_path: _,
            sample: _,
            index_hints: _,
        } if is_series(name) => Some((&args.args, alias)),
        TableFactor::Function { lateral: _, name, args, with_ordinality: _, alias } if is_series(name) => {
            Some((args, alias))
        }
        _ => None,
    }
}

fn is_integer(bound: &Expr) -> bool {
    match bound {
        Expr::Value(constant) => matches!(&constant.value, Value::Number(digits, _) if digits.parse::<i64>().is_ok()),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr } => matches!(**expr, Expr::Value(_)) && is_integer(expr),
        _ => false,
    }
}

/// `follows_others` says whether there are tables before it that it can refer to.
pub(super) fn respell_table(table: &mut TableFactor, follows_others: bool) -> Result<()> {
    super::clauses::table(table)?;
    let Some((args, alias)) = as_series(table) else { return Ok(()) };
    let bound = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(bound)) => Some(bound.clone()),
        _ => None,
    };
    let Some(bounds) = args.iter().map(bound).collect::<Option<Vec<_>>>().filter(|all| !all.iter().all(is_integer))
    else {
        return Ok(());
    };
    let names_columns = visit_expressions(&bounds, |part| match part {
        Expr::Identifier(_) | Expr::CompoundIdentifier(_) => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    let mut subquery = all_from(Vec::new())?;
    if let SetExpr::Select(select) = &mut *subquery.body {
        select.projection = vec![SelectItem::ExprWithAlias { expr: call(SERIES, bounds), alias: Ident::new(COLUMN) }];
    }
    let lateral = follows_others && names_columns.is_break();
    *table = TableFactor::Derived { lateral, subquery, alias: alias.take(), sample: None };
    Ok(())
}

fn tables(select: &mut Select) -> impl Iterator<Item = &mut TableFactor> {
    let from = select.from.iter_mut();
    from.flat_map(|from| [&mut from.relation].into_iter().chain(from.joins.iter_mut().map(|join| &mut join.relation)))
}

impl Dialect<'_> {
    /// In `FROM generate_series(1, 9) n`, PostgreSQL calls the column `n`. So do we, unless the query says `value`.
    pub(super) fn respell_series(&self, select: &mut Select) -> Result<()> {
        if !tables(select).any(|table| as_series(table).is_some()) {
            return Ok(());
        }
        let used = self.names.columns_in(select);
        for (_, alias) in tables(select).filter_map(as_series).filter(|_| !used.contains(COLUMN)) {
            let name = alias.as_ref().map_or(Ident::new(SERIES), |alias| alias.name.clone());
            if used.contains(&self.names.of(&name)) && alias.as_ref().is_none_or(|alias| alias.columns.is_empty()) {
                let columns = vec![TableAliasColumnDef { name: name.clone(), data_type: None }];
                *alias = Some(TableAlias { explicit: true, name, columns, at: None });
            }
        }
        tables(select).next().map_or(Ok(()), |first| respell_table(first, false))
    }
}
