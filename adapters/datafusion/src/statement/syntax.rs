//! Finding the SQL parser's tree inside one of DataFusion's statements.

use std::ops::ControlFlow;

use datafusion::sql::parser::{CopyToSource, CopyToStatement, Statement};
use datafusion::sql::sqlparser::ast::{Select, VisitMut, VisitorMut};

use crate::dialect::is_star;

pub(super) fn visit<V: VisitorMut>(statement: &mut Statement, visitor: &mut V) -> ControlFlow<V::Break> {
    match statement {
        Statement::Statement(statement) => statement.visit(visitor),
        Statement::CopyTo(CopyToStatement { source: CopyToSource::Query(query), .. }) => query.visit(visitor),
        Statement::Explain(explain) => visit(&mut explain.statement, visitor),
        _ => ControlFlow::Continue(()),
    }
}

pub(super) fn has_items_beside_star(statement: &mut Statement) -> bool {
    struct Finder;

    impl VisitorMut for Finder {
        type Break = ();

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<()> {
            let is_found = select.projection.len() > 1 && select.projection.iter().any(is_star);
            if is_found { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        }
    }

    visit(statement, &mut Finder).is_break()
}
