//! Refusing a statement that would overflow the stack.
//!
//! The parser limits brackets, but it reads `a OR b OR c` in a loop, and each `OR` still makes the tree a level deeper.
//! So does each `UNION` and each join. Even dropping such a tree overflows, so one that is refused is taken apart.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::error::Result;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{Expr, Query, Select, SetExpr, Value, Values, VisitorMut};
use overspill::ErrorKind;

use super::syntax::visit;
use crate::error::refusal;

const MOST_LEVELS: usize = 256;

/// After an error, `statement` is fit only to be dropped.
pub(super) fn check_depth(statement: &mut Statement) -> Result<()> {
    let mut gauge = Gauge::default();
    let ControlFlow::Continue(()) = visit(statement, &mut gauge);
    if !gauge.is_too_deep {
        return Ok(());
    }
    let message = format!(
        "the statement chains or nests more than {MOST_LEVELS} operators, joins or UNIONs; use IN or VALUES for a list"
    );
    Err(refusal(ErrorKind::TooLarge, message))
}

#[derive(Default)]
struct Gauge {
    /// The depth of each node on the way to the one that is being visited.
    depths: Vec<usize>,
    is_too_deep: bool,
}

type Step = ControlFlow<Infallible>;

impl Gauge {
    fn enter(&mut self, levels: usize) -> Step {
        let depth = self.depths.last().unwrap_or(&0) + levels;
        self.is_too_deep |= depth > MOST_LEVELS;
        self.depths.push(depth);
        ControlFlow::Continue(())
    }

    fn leave(&mut self, take_apart: impl FnOnce()) -> Step {
        self.depths.pop();
        if self.is_too_deep {
            take_apart();
        }
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Gauge {
    type Break = Infallible;

    fn pre_visit_expr(&mut self, _: &mut Expr) -> Step {
        self.enter(1)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> Step {
        self.leave(|| *expr = Expr::value(Value::Null))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> Step {
        self.enter(select.from.iter().map(|from| 1 + from.joins.len()).sum())
    }

    fn post_visit_select(&mut self, _: &mut Select) -> Step {
        self.leave(|| {})
    }

    fn pre_visit_query(&mut self, query: &mut Query) -> Step {
        let (mut unvisited, mut operations) = (vec![&*query.body], 0);
        while let Some(body) = unvisited.pop() {
            if let SetExpr::SetOperation { left, right, .. } = body {
                unvisited.extend([&**left, &**right]);
                operations += 1;
            }
        }
        self.enter(operations)
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Step {
        self.leave(|| {
            let empty = SetExpr::Values(Values { explicit_row: false, value_keyword: false, rows: Vec::new() });
            let mut undropped = vec![std::mem::replace(&mut *query.body, empty)];
            while let Some(body) = undropped.pop() {
                if let SetExpr::SetOperation { left, right, .. } = body {
                    undropped.extend([*left, *right]);
                }
            }
        })
    }
}
