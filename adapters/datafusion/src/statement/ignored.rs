//! Clauses that DataFusion would parse and then leave out, so that a sample of a table would be all of it.

use std::ops::ControlFlow;

use datafusion::error::{DataFusionError, Result};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Query, TableFactor, VisitorMut};

use super::syntax::visit;

pub(super) fn refuse_ignored_clauses(statement: &mut Statement) -> Result<()> {
    let found = visit(statement, &mut Finder);
    found.break_value().map_or(Ok(()), |clause| Err(DataFusionError::NotImplemented(clause.to_owned())))
}

struct Finder;

impl VisitorMut for Finder {
    type Break = &'static str;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Self::Break> {
        match query.locks.is_empty() {
            true => ControlFlow::Continue(()),
            false => ControlFlow::Break("FOR UPDATE or FOR SHARE, since nothing locks; use SERIALIZABLE"),
        }
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Self::Break> {
        match table {
            TableFactor::Table { sample: Some(_), .. } | TableFactor::Derived { sample: Some(_), .. } => {
                ControlFlow::Break("TABLESAMPLE; filter by random()")
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
