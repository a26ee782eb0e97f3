//! Sorting by an item of the select list. DataFusion loses track of a computed one under DISTINCT or GROUP BY.

use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{Distinct, Expr, GroupByExpr, Query, SelectItem, SetExpr, Value};

use super::Dialect;
use super::keys::has_position_among_stars;
use super::names::{is_column, is_star, position_in};
use super::nodes::{all_from, bare, in_brackets, nested};
use super::scope::sort_keys;

impl Dialect<'_> {
    /// `SELECT DISTINCT a + 1 FROM t ORDER BY a + 1` becomes `SELECT * FROM (SELECT DISTINCT a + 1 FROM t) ORDER BY 1`.
    pub(super) fn sort_outside(&self, query: &mut Query) -> Result<()> {
        let SetExpr::Select(select) = &mut *query.body else { return Ok(()) };
        if !has_position_among_stars(select) {
            self.names.align_distinct_keys(select, &mut query.order_by);
        }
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
        // Under DISTINCT a key must be an item, however it is spelled.
        let is_item =
            |item: &Expr, key: &Expr| bare(item) == bare(key) || (is_distinct && self.names.is_same(item, key));
        let positions = sort_keys(&mut query.order_by).map(|key| self.names.position(key, items, is_item));
        let positions = positions.collect::<Option<Vec<_>>>();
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
}
