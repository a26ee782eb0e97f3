//! `SELECT u.name, count(*) ... GROUP BY u.id`. A key decides its table's other columns, so those are grouped by too.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Expr, GroupByExpr, OrderBy, Select, SelectItem, Visit, Visitor};

use super::Dialect;
use super::names::{Names, is_star, position_in, value_of};
use super::nodes::bare;

/// A column, as a query names it.
pub(super) struct Mention {
    table: Option<String>,
    name: String,
}

impl Mention {
    pub fn may_be(&self, table: Option<&str>, name: &str) -> bool {
        self.name == name && self.table.as_deref().zip(table).is_none_or(|(one, other)| one == other)
    }
}

struct Search<'a> {
    names: &'a Names,
    /// What is inside such an expression does not count.
    is_closed: &'a dyn Fn(&Expr) -> bool,
    closed_depth: usize,
    found: Vec<Mention>,
}

impl Visitor for Search<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if self.closed_depth > 0 || (self.is_closed)(expr) {
            self.closed_depth += 1;
        } else {
            self.found.extend(self.names.mention(expr));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &Expr) -> ControlFlow<()> {
        self.closed_depth = self.closed_depth.saturating_sub(1);
        ControlFlow::Continue(())
    }
}

impl Names {
    pub(super) fn mention(&self, expr: &Expr) -> Option<Mention> {
        match bare(expr) {
            Expr::Identifier(name) => Some(Mention { table: None, name: self.of(name) }),
            Expr::CompoundIdentifier(path) if let [.., table, name] = &path[..] => {
                Some(Mention { table: Some(self.of(table)), name: self.of(name) })
            }
            _ => None,
        }
    }

    /// Those in the clauses that come after grouping.
    pub(super) fn mentions(
        &self,
        select: &Select,
        order: &Option<OrderBy>,
        is_closed: &dyn Fn(&Expr) -> bool,
    ) -> Vec<Mention> {
        let mut search = Search { names: self, is_closed, closed_depth: 0, found: Vec::new() };
        let _ = (select.projection.visit(&mut search), select.having.visit(&mut search));
        let _ = (select.named_window.visit(&mut search), order.visit(&mut search));
        search.found
    }

    /// The keys of GROUP BY. A position gives way to its item, and so does an alias that `is_column` does not hide.
    pub(super) fn group_keys<'s>(&self, select: &'s Select, is_column: impl Fn(&str) -> bool) -> Vec<&'s Expr> {
        let GroupByExpr::Expressions(keys, _) = &select.group_by else { return Vec::new() };
        let meant = |key: &'s Expr| {
            let is_named = |item: &&SelectItem| match (item, key) {
                (SelectItem::ExprWithAlias { expr: _, alias }, Expr::Identifier(name)) => {
                    self.of(alias) == self.of(name) && !is_column(&self.of(name))
                }
                _ => false,
            };
            let items = &select.projection;
            let item = position_in(key).map_or_else(|| items.iter().find(is_named), |position| items.get(position));
            item.and_then(value_of).unwrap_or(key)
        };
        keys.iter().map(meant).collect()
    }
}

impl Dialect<'_> {
    /// Whether `select` is grouped by some column, and seems to use another outside its keys and aggregates.
    pub(super) fn may_rest_on_key(&self, select: &Select, order: &Option<OrderBy>) -> bool {
        let keys = self.names.group_keys(select, |_| false);
        let grouped = Vec::from_iter(keys.iter().filter_map(|key| self.names.mention(key)));
        if grouped.is_empty() {
            return false;
        }
        let is_closed = |expr: &Expr| match expr {
            _ if keys.contains(&expr) => true,
            Expr::Function(call) if call.over.is_none() => {
                self.state.aggregate_functions().contains_key(&self.names.of_function(call))
            }
            _ => false,
        };
        let is_grouped = |used: &Mention| grouped.iter().any(|key| key.may_be(used.table.as_deref(), &used.name));
        let aliases = self.names.aliases(&select.projection);
        let is_alias = |used: &Mention| used.table.is_none() && aliases.contains(&used.name);
        select.projection.iter().any(is_star)
            || !self.names.mentions(select, &None, &is_closed).iter().all(is_grouped)
            || !self.names.mentions(select, order, &is_closed).iter().all(|used| is_grouped(used) || is_alias(used))
    }
}
