//! Respelling the clauses of a query.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CteAsMaterialized, Distinct, Expr, GroupByExpr, LimitClause, Query, Select, SelectFlavor,
    SelectItem, SetExpr, Statement, Value, visit_expressions,
};

use super::Dialect;
use super::names::position_in;
use super::nodes::{binary, call, nested, take};
use crate::typing::Marker;

impl Dialect<'_> {
    pub(super) fn respell_query(&self, query: &mut Query) {
        if let Some(fetch) = query.fetch.take() {
            let limit = Some(fetch.quantity.unwrap_or_else(|| Expr::value(Value::Number("1".to_owned(), false))));
            let offset = match query.limit_clause.take() {
                Some(LimitClause::LimitOffset { limit: _, offset, limit_by: _ }) => offset,
                _ => None,
            };
            query.limit_clause = Some(LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
        }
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

    pub(super) fn respell_select(&self, select: &mut Select) {
        if select.flavor == SelectFlavor::FromFirstNoSelect {
            (select.flavor, select.projection) =
                (SelectFlavor::Standard, vec![SelectItem::Wildcard(Default::default())]);
        }
        if let GroupByExpr::Expressions(keys, _) = &mut select.group_by {
            let flat = |key| match key {
                Expr::Tuple(keys) if !keys.is_empty() => keys,
                Expr::Tuple(_) => vec![Expr::GroupingSets(vec![Vec::new()])],
                key => vec![key],
            };
            *keys = std::mem::take(keys).into_iter().flat_map(flat).collect();
        }
        // HAVING makes one group of all the rows, which DataFusion does only beside an aggregate.
        if let (Some(condition), GroupByExpr::Expressions(keys, _)) = (&mut select.having, &select.group_by)
            && keys.is_empty()
        {
            let always = Expr::IsNotNull(Box::new(call("count", [Expr::value(Value::Boolean(true))])));
            *condition = binary(nested(take(condition)), BinaryOperator::And, always);
        }
        if let Some(Distinct::On(keys)) = &mut select.distinct {
            for key in keys {
                if let Some(SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, alias: _ }) =
                    position_in(key).and_then(|position| select.projection.get(position))
                {
                    *key = item.clone();
                }
            }
        }
        self.names.name_items(&mut select.projection);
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
