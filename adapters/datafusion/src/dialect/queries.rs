//! Respelling the clauses of a query.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CteAsMaterialized, Expr, GroupByExpr, LimitClause, Query, Select, SelectFlavor, SelectItem,
    SetExpr, Statement, Value, visit_expressions,
};

use super::Dialect;
use super::calls::label_subqueries;
use super::keys::{has_position_among_stars, list_grouping_sets, resolve_positions};
use super::names::{is_column, position_in};
use super::nodes::{bare, binary, call, has_subquery, nested, quoted, take};
use super::scope::sort_keys;
use crate::typing::Marker;

impl Dialect<'_> {
    pub(super) fn respell_query(&self, query: &mut Query) {
        if let Some(fetch) = query.fetch.take() {
            let count = fetch.quantity.unwrap_or_else(|| Expr::value(Value::Number("1".to_owned(), false)));
            let limit = Some(if fetch.with_ties { call(Marker::WithTies.function_name(), [count]) } else { count });
            let offset = match query.limit_clause.take() {
                Some(LimitClause::LimitOffset { limit: _, offset, limit_by: _ }) => offset,
                _ => None,
            };
            query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
        }
        // A position in brackets is still one.
        for key in sort_keys(&mut query.order_by) {
            if let Expr::Nested(inner) = key
                && position_in(bare(inner)).is_some()
            {
                *key = bare(inner).clone();
            }
        }
        self.name_used_calls(query);
        // Otherwise DataFusion runs a WITH query anew for each use.
        for cte in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            let volatile = visit_expressions(&cte.query, |expr| match expr {
                Expr::Function(function) if self.is_volatile(function) => ControlFlow::Break(()),
                _ => ControlFlow::Continue(()),
            });
            if volatile.is_break() {
                cte.materialized = Some(CteAsMaterialized::Materialized);
            }
        }
    }

    pub(super) fn respell_select(&self, select: &mut Select) -> Result<()> {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            (select.flavor, select.projection) =
                (SelectFlavor::Standard, vec![SelectItem::Wildcard(Default::default())]);
        }
        list_grouping_sets(select)?;
        // HAVING makes one group of all the rows, which DataFusion does only beside an aggregate.
        if let (Some(condition), GroupByExpr::Expressions(keys, _)) = (&mut select.having, &select.group_by)
            && keys.is_empty()
        {
            let always = Expr::IsNotNull(Box::new(call("count", [Expr::value(Value::Boolean(true))])));
            *condition = binary(nested(take(condition)), BinaryOperator::And, always);
        }
        if !has_position_among_stars(select) {
            resolve_positions(select)?;
        }
        self.names.name_items(&mut select.projection);
        Ok(())
    }

    /// A query's own ORDER BY and GROUP BY see the names of its items, and so may any query around it.
    fn name_used_calls(&self, query: &mut Query) {
        let mut body = &mut *query.body;
        while let SetExpr::SetOperation { left, op: _, set_quantifier: _, right: _ } = body {
            body = left;
        }
        let SetExpr::Select(select) = body else { return };
        let mut keys = Vec::from_iter(sort_keys(&mut query.order_by).map(|key| &*key));
        if let GroupByExpr::Expressions(groups, _) = &select.group_by {
            keys.extend(groups);
        }
        self.names.name_calls(&mut select.projection, |name| match self.depth {
            1 => keys.iter().any(|key| matches!(key, Expr::Identifier(key) if self.names.of(key) == name)),
            _ => self.mentioned.contains(name),
        });
    }

    /// DataFusion tells the keys of groups apart by name, as it does aggregates.
    pub(super) fn label_grouped_subqueries(&self, query: &mut Query) {
        let SetExpr::Select(select) = &mut *query.body else { return };
        if self.names.group_keys(select, |_| false).into_iter().any(has_subquery) {
            self.names.name_subqueries(&mut select.projection);
            label_subqueries(&mut **select);
            label_subqueries(&mut query.order_by);
        }
    }
}

/// DataFusion would give them the first side's names, so `SELECT a, b ... UNION SELECT b, 1` would have two `b`s.
pub(super) fn name_items_of_later_sides(query: &mut Query) {
    let mut bodies = vec![(&mut *query.body, false)];
    while let Some((body, is_later)) = bodies.pop() {
        match body {
            SetExpr::SetOperation { left, op: _, set_quantifier: _, right } => {
                bodies.extend([(&mut **left, is_later), (&mut **right, true)])
            }
            SetExpr::Query(inner) if is_later => bodies.push((&mut inner.body, true)),
            SetExpr::Select(select) if is_later => {
                for (item, position) in select.projection.iter_mut().zip(1..) {
                    if let SelectItem::UnnamedExpr(value) = item
                        && !is_column(value)
                    {
                        let alias = quoted(&format!("column:{position}"));
                        *item = SelectItem::ExprWithAlias { expr: take(value), alias };
                    }
                }
            }
            _ => {}
        }
    }
}

/// DataFusion refuses a quoted constant below a date.
pub(super) fn open_quoted_values(query: &mut Query) {
    let SetExpr::Values(values) = &mut *query.body else { return };
    let is_typed = |cell: &Expr| matches!(cell, Expr::Function(_) | Expr::Interval(_));
    let places = values.rows.iter().flat_map(|row| row.content.iter().enumerate());
    let typed: HashSet<usize> = places.filter(|(_, cell)| is_typed(cell)).map(|(column, _)| column).collect();
    for (column, cell) in values.rows.iter_mut().flat_map(|row| row.content.iter_mut().enumerate()) {
        if typed.contains(&column) && matches!(cell, Expr::Value(_)) {
            *cell = call(Marker::Open.function_name(), [take(cell)]);
        }
    }
}

/// DataFusion refuses a second term whose decimals have more digits than the first's.
pub(super) fn open_recursive_terms(query: &mut Query) {
    for cte in query.with.iter_mut().filter(|with| with.recursive).flat_map(|with| &mut with.cte_tables) {
        if let SetExpr::SetOperation { left: _, op: _, set_quantifier: _, right } = &mut *cte.query.body
            && let SetExpr::Select(select) = &mut **right
        {
            for item in &mut select.projection {
                if let SelectItem::UnnamedExpr(value) | SelectItem::ExprWithAlias { expr: value, alias: _ } = item {
                    *value = call(Marker::Open.function_name(), [take(value)]);
                }
            }
        }
    }
}

pub(super) fn mark_inserted_values(statement: &mut Statement) {
    let Statement::Insert(insert) = statement else { return };
    let mut source = insert.source.as_deref_mut();
    while let Some(query) = source.take() {
        match &mut *query.body {
            SetExpr::Query(inner) => source = Some(inner),
            SetExpr::Values(values) => {
                for value in values.rows.iter_mut().flat_map(|row| &mut row.content) {
                    *value = call(Marker::Inserted.function_name(), [take(value)]);
                }
            }
            _ => {}
        }
    }
}
