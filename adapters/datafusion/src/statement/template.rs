//! A statement that is parsed once, and run many times.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast;

use super::context::Host;
use super::parse::{Parsed, Syntax, parse};
use super::small::is_small;

/// A statement that is parsed once, from [`Connection::prepare`](crate::Connection::prepare).
///
/// Any connection can run it. It is planned again when a table that it uses has changed.
#[derive(Clone)]
pub struct Prepared(pub(super) Arc<Template>);

pub(super) struct Template {
    pub parsed: Parsed,
    /// Whether it may do without a query's plan.
    pub is_small: bool,
    /// Whether it has a name such as `public.t`.
    pub names_a_schema: bool,
}

impl Prepared {
    pub(super) fn new(parsed: Parsed) -> Self {
        let find =
            |name: &ast::ObjectName| if name.0.len() > 1 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) };
        let names_a_schema = tree_of(&parsed).is_some_and(|tree| ast::visit_relations(tree, find).is_break());
        Self(Arc::new(Template { is_small: is_small(&parsed), names_a_schema, parsed }))
    }

    pub(crate) fn parse(host: &Host, sql: &str) -> Result<Self> {
        parse(host, sql).map(Self::new)
    }
}

impl fmt::Debug for Prepared {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Prepared").finish_non_exhaustive()
    }
}

pub(super) fn tree_of(parsed: &Parsed) -> Option<&ast::Statement> {
    if let Syntax::DataFusion(Statement::Statement(tree)) = &parsed.syntax { Some(tree) } else { None }
}
