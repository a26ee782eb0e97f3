//! Sorting by an item of the select list. DataFusion loses track of a computed one under DISTINCT or GROUP BY.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, GroupByExpr, Query, SelectItem, SetExpr, Value};

use super::Dialect;
use super::names::{bare, is_star, position_in};
use super::nodes::nested;
use super::scope::{all_from, in_brackets, sort_keys};

fn is_column(expr: &Expr) -> bool {
    matches!(bare(expr), Expr::Identifier(_) | Expr::CompoundIdentifier(_))
}

impl Dialect<'_> {
    /// `SELECT DISTINCT a + 1 FROM t ORDER BY a + 1` becomes `SELECT * FROM (SELECT DISTINCT a + 1 FROM t) ORDER BY 1`.
    pub(super) fn sort_outside(&self, query: &mut Query) -> Result<()> {
        let SetExpr::Select(select) = &*query.body else { return Ok(()) };
        let items = &select.projection;
        if items.iter().any(is_star) || matches!(select.distinct, Some(Distinct::On(_))) {
            return Ok(());
        }
        let computed = |key: &Expr| match items.get(position_in(key)?)? {
            SelectItem::UnnamedExpr(item) if !is_column(item) => Some(item),
            _ => None,
        };
        let is_distinct = select.distinct == Some(Distinct::Distinct);
        let is_lost =
            |key: &mut Expr| computed(key).is_some() || (is_distinct && position_in(key).is_none() && !is_column(key));
        if !sort_keys(&mut query.order_by).any(is_lost) {
            return Ok(());
        }
        let positions = sort_keys(&mut query.order_by).map(|key| self.position(key, items)).collect::<Option<Vec<_>>>();
        if let Some(positions) = positions {
            for (key, position) in sort_keys(&mut query.order_by).zip(positions) {
                *key = Expr::value(Value::Number((position + 1).to_string(), false));
            }
            let mut inner = all_from(Vec::new())?;
            std::mem::swap(&mut query.body, &mut inner.body);
            self.mark_for_scope(&mut inner)?;
            query.body = all_from(vec![in_brackets(inner, None)])?.body;
        } else if !matches!(&select.group_by, GroupByExpr::Expressions(keys, _) if keys.is_empty()) {
            for key in sort_keys(&mut query.order_by) {
                *key = computed(key).map_or(key.clone(), |item| nested(item.clone()));
            }
        }
        Ok(())
    }

    fn position(&self, key: &Expr, items: &[SelectItem]) -> Option<usize> {
        let is_named = |item: &SelectItem| match (item, key) {
            (SelectItem::ExprWithAlias { expr: _, alias }, Expr::Identifier(name)) => {
                self.names.of(alias) == self.names.of(name)
            }
            _ => false,
        };
        let is_equal = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(item) | SelectItem::ExprWithAlias { expr: item, alias: _ } => {
                bare(item) == bare(key)
            }
            _ => false,
        };
        position_in(key).or_else(|| items.iter().position(is_named)).or_else(|| items.iter().position(is_equal))
    }
}
