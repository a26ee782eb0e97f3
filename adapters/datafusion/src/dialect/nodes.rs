//! Making nodes of syntax, and walking them.

use std::ops::ControlFlow;

use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, Query, SetExpr, TableAlias, TableFactor, TableWithJoins, UnaryOperator,
    Value, VisitMut, VisitorMut, visit_expressions,
};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;

use crate::typing::Marker;

pub(super) const SERIES: &str = "generate_series";

pub(super) fn call(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    let args = args.into_iter().map(|arg| FunctionArg::Unnamed(FunctionArgExpr::Expr(arg))).collect();
    Expr::Function(Function {
        name: ObjectName::from(Ident::new(name)),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList { duplicate_treatment: None, args, clauses: Vec::new() }),
        within_group: Vec::new(),
        filter: None,
        null_treatment: None,
        over: None,
    })
}

/// The marker's NULL carries the type to our hook in the planner.
pub(super) fn marked_cast(marker: Marker, value: Expr, data_type: DataType) -> Expr {
    let null = Expr::Cast { kind: CastKind::Cast, expr: Box::new(Expr::value(Value::Null)), data_type, format: None };
    call(marker.function_name(), [value, null])
}

pub(super) fn cast(value: Expr, data_type: DataType) -> Expr {
    marked_cast(Marker::Cast, value, data_type)
}

pub(super) fn bare(expr: &Expr) -> &Expr {
    match expr {
        Expr::Nested(inner) | Expr::UnaryOp { op: UnaryOperator::Plus, expr: inner } => bare(inner),
        other => other,
    }
}

pub(super) fn take(expr: &mut Expr) -> Expr {
    std::mem::replace(expr, Expr::value(Value::Null))
}

pub(super) fn nested(expr: Expr) -> Expr {
    Expr::Nested(Box::new(expr))
}

pub(super) fn binary(left: Expr, op: BinaryOperator, right: Expr) -> Expr {
    Expr::BinaryOp { left: Box::new(left), op, right: Box::new(right) }
}

/// `SELECT * FROM tables`.
pub(super) fn all_from(tables: Vec<TableFactor>) -> Result<Box<Query>> {
    let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT *")?.parse_query()?;
    let SetExpr::Select(select) = &mut *query.body else { return internal_err!("the frame is no SELECT") };
    select.from = tables.into_iter().map(|relation| TableWithJoins { relation, joins: Vec::new() }).collect();
    Ok(query)
}

pub(super) fn in_brackets(subquery: Box<Query>, alias: Option<&str>) -> TableFactor {
    let alias = alias.map(|name| TableAlias { explicit: true, name: quoted(name), columns: Vec::new(), at: None });
    TableFactor::Derived { lateral: false, subquery, alias, sample: None }
}

pub(super) fn quoted(name: &str) -> Ident {
    Ident::with_quote('"', name)
}

/// Visits the expressions of `node` from the operands up, but not those of its subqueries, which have other tables.
pub(super) fn for_each_own_expr(node: &mut impl VisitMut, visit: &mut dyn FnMut(&mut Expr)) {
    struct Own<'v> {
        visit: &'v mut dyn FnMut(&mut Expr),
        depth: usize,
    }
    impl VisitorMut for Own<'_> {
        type Break = ();

        fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth += 1;
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<()> {
            self.depth -= 1;
            ControlFlow::Continue(())
        }

        fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
            if self.depth == 0 {
                (self.visit)(expr);
            }
            ControlFlow::Continue(())
        }
    }
    let _ = node.visit(&mut Own { visit, depth: 0 });
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    let is_subquery = |expr: &Expr| matches!(expr, Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. });
    visit_expressions(expr, |expr| if is_subquery(expr) { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
        .is_break()
}
