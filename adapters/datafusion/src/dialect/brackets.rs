//! Brackets in the names of expressions.
//!
//! DataFusion tells the aggregates, groups and windows of a query apart by name, and its names have no brackets. So it
//! would take `sum((a + b) * 2)` for `sum(a + b * 2)`. An operand that needs brackets therefore gets a marker that
//! prints them. Those that were written do not count, since `GROUP BY (a + b)` must still match `a + b`.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{BinaryOperator, Expr, Query, UnaryOperator, visit_expressions_mut};

use super::nodes::{bare, call, take};
use crate::typing::Marker;

/// From the operators that bind least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Or,
    And,
    Not,
    Is,
    Comparison,
    /// IN, BETWEEN and LIKE.
    Range,
    Other,
    Sum,
    Product,
}

/// `None` for what is named as a whole, such as a column or a call.
fn level(expr: &Expr) -> Option<Level> {
    use {BinaryOperator::*, Expr::*};
    Some(match bare(expr) {
        BinaryOp { left: _, op, right: _ } => match op {
            Or => Level::Or,
            And => Level::And,
            Eq | NotEq | Lt | LtEq | Gt | GtEq => Level::Comparison,
            Plus | Minus => Level::Sum,
            Multiply | Divide | Modulo => Level::Product,
            // These become calls.
            BitwiseXor | Arrow | LongArrow => return None,
            _ => Level::Other,
        },
        UnaryOp { op: UnaryOperator::Not, expr: _ } => Level::Not,
        IsNull(_) | IsNotNull(_) | IsTrue(_) | IsNotTrue(_) | IsFalse(_) | IsNotFalse(_) => Level::Is,
        IsUnknown(_) | IsNotUnknown(_) | IsDistinctFrom(_, _) | IsNotDistinctFrom(_, _) => Level::Is,
        AnyOp { .. } | AllOp { .. } => Level::Comparison,
        InList { .. } | InSubquery { .. } | Between { .. } | Like { .. } | ILike { .. } | SimilarTo { .. } => {
            Level::Range
        }
        _ => return None,
    })
}

/// Puts each operand of `expr` that needs brackets through `enclose`.
pub(super) fn enclose_operands(expr: &mut Expr, enclose: impl Fn(Expr) -> Expr) {
    use Expr::*;
    let Some(own) = level(expr) else { return };
    let (first, others) = match expr {
        BinaryOp { left, op: _, right } | IsDistinctFrom(left, right) | IsNotDistinctFrom(left, right) => {
            (left, vec![right])
        }
        UnaryOp { op: UnaryOperator::Not, expr } => (expr, Vec::new()),
        IsNull(expr) | IsNotNull(expr) | IsTrue(expr) | IsNotTrue(expr) | IsFalse(expr) | IsNotFalse(expr) => {
            (expr, Vec::new())
        }
        IsUnknown(expr) | IsNotUnknown(expr) | InList { expr, .. } | InSubquery { expr, .. } => (expr, Vec::new()),
        AnyOp { left, .. } | AllOp { left, .. } => (left, Vec::new()),
        Between { expr, negated: _, low, high } => (expr, vec![low, high]),
        Like { expr, pattern, .. } | ILike { expr, pattern, .. } | SimilarTo { expr, pattern, .. } => {
            (expr, vec![pattern])
        }
        _ => return,
    };
    // Operators of one level group from the left.
    let first = Some(first).filter(|first| level(first).is_some_and(|inner| inner < own));
    let others = others.into_iter().filter(|other| level(other).is_some_and(|inner| inner <= own));
    first.into_iter().chain(others).for_each(|operand| **operand = enclose(take(operand)));
}

pub(super) fn bracketed_if_compound(operand: Expr) -> Expr {
    if level(&operand).is_some() { call(Marker::Bracketed.function_name(), [operand]) } else { operand }
}

/// `query` is respelled already.
pub(super) fn mark(query: &mut Query) {
    let _: ControlFlow<()> = visit_expressions_mut(query, |expr| {
        enclose_operands(expr, bracketed_if_compound);
        ControlFlow::Continue(())
    });
}
