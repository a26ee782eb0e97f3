//! The syntax of queries and expressions, before DataFusion plans it. Nothing here knows of tables.
//!
//! The parser reads the clauses of a dozen engines, and DataFusion drops some that it does not know. So each node is
//! first checked against what really runs, and then respelled where DataFusion would refuse or misread it.
//!
//! ```text
//! SELECT a, a FROM t WHERE (a, b) < (1, 2) FETCH FIRST 3 ROWS ONLY
//! SELECT a, a AS "a:1" FROM t WHERE (a < 1 OR (a = 1 AND b < 2)) LIMIT 3
//! ```

mod brackets;
mod calls;
mod clauses;
mod expressions;
mod groups;
mod keys;
mod names;
mod nodes;
mod operators;
mod queries;
mod rows;
mod scope;
mod series;
mod sorts;

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::sql::planner::IdentNormalizer;
use datafusion::sql::sqlparser::ast::{
    Expr, GroupByExpr, OrderBy, OrderByExpr, Query, Select, Statement, TableFactor, VisitorMut,
};

use names::Names;
pub(crate) use nodes::has_subquery;
pub(crate) use operators::values_of_row;
pub(crate) use scope::Scopes;

/// Visit a statement or an expression with it once.
pub(crate) struct Dialect<'a> {
    state: &'a SessionState,
    names: Names,
    /// How many queries are open.
    depth: usize,
    /// The names of columns in the outermost.
    mentioned: HashSet<String>,
}

type Step = ControlFlow<DataFusionError>;

fn step(outcome: Result<()>) -> Step {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

impl<'a> Dialect<'a> {
    pub fn new(state: &'a SessionState) -> Self {
        let names = Names(IdentNormalizer::new(state.config_options().sql_parser.enable_ident_normalization));
        Self { state, names, depth: 0, mentioned: HashSet::new() }
    }
}

impl VisitorMut for Dialect<'_> {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        if self.depth == 0 {
            self.mentioned = self.names.columns_in(query);
        }
        self.depth += 1;
        step(clauses::query(query).map(|()| self.respell_query(query)))
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Step {
        queries::open_recursive_terms(query);
        queries::open_quoted_values(query);
        queries::name_items_of_later_sides(query);
        self.label_grouped_subqueries(query);
        step(self.sort_outside(query).and_then(|()| self.mark_for_scope(query)))?;
        self.depth -= 1;
        if self.depth == 0 {
            brackets::mark(query);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Step {
        step(
            clauses::select(select)
                .and_then(|()| self.respell_series(select))
                .and_then(|()| self.respell_select(select)),
        )
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Step {
        self.names.name_respelled_items(&mut select.projection);
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> Step {
        step(series::respell_table(table, true))
    }

    fn pre_visit_group_by(&mut self, groups: &mut GroupByExpr) -> Step {
        step(clauses::group_by(groups))
    }

    fn pre_visit_order_by(&mut self, order: &mut OrderBy) -> Step {
        step(clauses::order_by(order))
    }

    fn pre_visit_order_by_expr(&mut self, key: &mut OrderByExpr) -> Step {
        step(clauses::sort_key(key))
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> Step {
        step(self.respell_before_operands(expr).and_then(|()| expressions::check(expr)))
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Step {
        step(self.respell_after_operands(expr))
    }

    fn post_visit_statement(&mut self, statement: &mut Statement) -> Step {
        queries::mark_inserted_values(statement);
        ControlFlow::Continue(())
    }
}
