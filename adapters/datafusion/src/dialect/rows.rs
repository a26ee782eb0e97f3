//! `count(u.*)`, which counts the rows of `u` and not those that an outer join has made up in their place.
//!
//! ```text
//! SELECT count(u.*)             FROM t LEFT JOIN u ON ...
//! SELECT count(u.overspill_row) FROM t LEFT JOIN (SELECT *, true AS overspill_row FROM u) u ON ...
//! ```

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, OrderBy, Select, SelectItem, SetExpr, TableFactor,
    TableWithJoins, Value,
};

use super::names::Names;
use super::nodes::{all_from, for_each_own_expr, in_brackets, quoted};

const COLUMN: &str = "overspill_row";

/// How a count names a table.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Spelling {
    Star,
    /// `count(u)`, in which a column of that name comes first.
    Bare,
}

fn for_each_table(tables: &mut TableWithJoins, visit: &mut dyn FnMut(&mut TableFactor) -> Result<()>) -> Result<()> {
    let joined = tables.joins.iter_mut().map(|join| &mut join.relation);
    [&mut tables.relation].into_iter().chain(joined).try_for_each(|table| match table {
        TableFactor::NestedJoin { table_with_joins, alias: None } => for_each_table(table_with_joins, visit),
        other => visit(other),
    })
}

impl Names {
    fn of_table(&self, table: &TableFactor) -> Option<String> {
        match table {
            TableFactor::Table { alias: Some(alias), .. }
            | TableFactor::Derived { alias: Some(alias), .. }
            | TableFactor::NestedJoin { alias: Some(alias), .. } => Some(self.of(&alias.name)),
            TableFactor::Table { name, .. } => Some(self.of(name.0.last()?.as_ident()?)),
            _ => None,
        }
    }

    /// Shows `visit` each argument of `count` that may be a table of `select`, with that table's name.
    fn for_each_count(
        &self,
        select: &mut Select,
        order: &mut Option<OrderBy>,
        mut visit: impl FnMut(&mut FunctionArgExpr, String, Spelling),
    ) -> Result<()> {
        let mut tables = Vec::new();
        for from in &mut select.from {
            for_each_table(from, &mut |table| {
                tables.extend(self.of_table(table));
                Ok(())
            })?;
        }
        let mut in_call = |expr: &mut Expr| {
            if let Expr::Function(call) = expr
                && self.of_function(call) == "count"
                && let FunctionArguments::List(list) = &mut call.args
                && list.duplicate_treatment.is_none()
                && let [FunctionArg::Unnamed(arg)] = &mut list.args[..]
            {
                let named = match arg {
                    FunctionArgExpr::QualifiedWildcard(table) => {
                        table.0.last().and_then(|name| name.as_ident()).map(|name| (self.of(name), Spelling::Star))
                    }
                    FunctionArgExpr::Expr(Expr::Identifier(name)) => Some((self.of(name), Spelling::Bare)),
                    _ => None,
                };
                if let Some((table, spelling)) = named.filter(|(table, _)| tables.contains(table)) {
                    visit(arg, table, spelling);
                }
            }
        };
        for_each_own_expr(select, &mut in_call);
        for_each_own_expr(order, &mut in_call);
        Ok(())
    }

    pub(super) fn may_count_rows(&self, select: &mut Select, order: &mut Option<OrderBy>) -> Result<bool> {
        let mut is_found = false;
        self.for_each_count(select, order, |_, _, _| is_found = true)?;
        Ok(is_found)
    }

    /// The select list has no `*` left, which would show the new column.
    pub(super) fn count_rows(
        &self,
        select: &mut Select,
        order: &mut Option<OrderBy>,
        is_column: impl Fn(&str) -> bool,
    ) -> Result<()> {
        let mut counted = Vec::new();
        self.for_each_count(select, order, |arg, table, spelling| {
            if spelling == Spelling::Star || !is_column(&table) {
                *arg = FunctionArgExpr::Expr(Expr::CompoundIdentifier(vec![quoted(&table), Ident::new(COLUMN)]));
                counted.push(table);
            }
        })?;
        let mut extend = |table: &mut TableFactor| {
            let Some(name) = self.of_table(table).filter(|name| counted.contains(name)) else { return Ok(()) };
            let mut inner = table.clone();
            let was_lateral = matches!(table, TableFactor::Derived { lateral: true, .. });
            if let TableFactor::Derived { lateral, .. } = &mut inner {
                *lateral = false;
            }
            let mut query = all_from(vec![inner])?;
            if let SetExpr::Select(select) = &mut *query.body {
                let expr = Expr::value(Value::Boolean(true));
                select.projection.push(SelectItem::ExprWithAlias { expr, alias: Ident::new(COLUMN) });
            }
            *table = in_brackets(query, Some(&name));
            if let TableFactor::Derived { lateral, .. } = table {
                *lateral = was_lateral;
            }
            Ok(())
        };
        select.from.iter_mut().try_for_each(|from| for_each_table(from, &mut extend))
    }
}
