//! The precedence of operators, and comparisons of rows.

use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Query, UnaryOperator, Value,
};

use super::nodes::{binary, call, nested, take};
use crate::typing::Marker;

/// PostgreSQL's, for the operators that bind closer than comparisons.
fn precedence(op: &BinaryOperator) -> Option<u8> {
    use BinaryOperator::*;
    match op {
        BitwiseXor | PGExp => Some(4),
        Multiply | Divide | Modulo => Some(3),
        Plus | Minus => Some(2),
        StringConcat | BitwiseAnd | BitwiseOr | PGBitwiseXor | PGBitwiseShiftLeft | PGBitwiseShiftRight => Some(1),
        Arrow | LongArrow => Some(1),
        _ => None,
    }
}

/// The parser reads `2 * 3 ^ 2` as `(2 * 3) ^ 2`, and `'a' || 1 + 2` as `('a' || 1) + 2`.
pub(super) fn regroup(expr: &mut Expr) {
    fn level(expr: &Expr) -> Option<u8> {
        if let Expr::BinaryOp { left: _, op, right: _ } = expr { precedence(op) } else { None }
    }
    let (mut unread, mut is_usual) = (vec![&*expr], true);
    while let Some(link) = unread.pop() {
        if let (Expr::BinaryOp { left, op: _, right }, Some(level)) = (link, level(link)) {
            is_usual &= matches!(level, 2 | 3);
            unread.extend([&**left, &**right]);
        }
    }
    if is_usual {
        return;
    }
    // From left to right, each operand waits with its operator until one that binds no closer follows.
    let (mut unread, mut waiting) = (vec![(take(expr), None)], Vec::<(Expr, BinaryOperator)>::new());
    while let Some((link, next)) = unread.pop() {
        match link {
            Expr::BinaryOp { left, op, right } if precedence(&op).is_some() => {
                unread.extend([(*right, next), (*left, Some(op))])
            }
            mut operand => {
                let bound = next.as_ref().and_then(precedence);
                while let Some((left, op)) = waiting.pop_if(|(_, op)| precedence(op) >= bound) {
                    operand = binary(left, op, operand);
                }
                match next {
                    Some(op) => waiting.push((operand, op)),
                    None => *expr = operand,
                }
            }
        }
    }
}

/// The parser reads `~a + b` as `(~a) + b`, and PostgreSQL as `~(a + b)`.
pub(super) fn check_complement(expr: &Expr) -> Result<()> {
    let Expr::BinaryOp { left, op: op @ (BinaryOperator::Plus | BinaryOperator::Minus), right: _ } = expr else {
        return Ok(());
    };
    let mut last = &**left;
    while let Expr::BinaryOp { left: _, op: _, right } = last {
        last = right;
    }
    match last {
        Expr::UnaryOp { op: UnaryOperator::BitwiseNot, expr: _ } => {
            plan_err!("{last} {op} ... needs brackets to say what ~ is of")
        }
        _ => Ok(()),
    }
}

/// `ROW(a, b)` is `(a, b)`.
pub(super) fn without_row_keyword(expr: &mut Expr) {
    let Expr::Function(Function {
        name,
        uses_odbc_syntax: _,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(list),
        within_group: _,
        filter: None,
        null_treatment: None,
        over: None,
    }) = expr
    else {
        return;
    };
    let value = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => Some(value.clone()),
        _ => None,
    };
    if name.to_string().eq_ignore_ascii_case("row")
        && let Some(values) = list.args.iter().map(value).collect()
    {
        *expr = Expr::Tuple(values);
    }
}

/// The values of a subquery that gives one row of `width` columns. Only in EXISTS does DataFusion take several.
pub(crate) fn values_of_row(row: &Query, width: usize) -> Vec<Expr> {
    let number = |number: usize| Expr::value(Value::Number(number.to_string(), false));
    let row = Expr::Exists { subquery: Box::new(row.clone()), negated: false };
    (0..width).map(|at| call(Marker::PartOfRow.function_name(), [row.clone(), number(at), number(width)])).collect()
}

/// DataFusion compares rows as structs, in which NULL equals NULL.
pub(super) fn row_comparison(expr: &Expr) -> Result<Option<Expr>> {
    use BinaryOperator::*;
    let each = |row: &[Expr], test: fn(Box<Expr>) -> Expr| {
        joined(row.iter().map(|value| test(Box::new(value.clone()))).collect(), And)
    };
    Ok(match expr {
        Expr::BinaryOp { left, op, right } if let (Expr::Tuple(values), Expr::Subquery(row)) = (&**left, &**right) => {
            row_comparison(&binary(*left.clone(), op.clone(), Expr::Tuple(values_of_row(row, values.len()))))?
        }
        Expr::BinaryOp { left, op, right } if let (Expr::Tuple(left), Expr::Tuple(right)) = (&**left, &**right) => {
            let compared = |op: &BinaryOperator| pairs(left, right, |left, right| binary(*left, op.clone(), *right));
            match op {
                Eq => joined(compared(&Eq)?, And),
                NotEq => joined(compared(&NotEq)?, Or),
                Lt | LtEq | Gt | GtEq => {
                    let strict = compared(if matches!(op, Lt | LtEq) { &Lt } else { &Gt })?;
                    let earlier = strict.into_iter().zip(compared(&Eq)?).rev().skip(1);
                    compared(op)?.pop().map(|last| {
                        earlier.fold(last, |rest, (strict, equal)| {
                            nested(binary(strict, Or, nested(binary(equal, And, rest))))
                        })
                    })
                }
                _ => None,
            }
        }
        Expr::IsDistinctFrom(left, right) if let (Expr::Tuple(left), Expr::Tuple(right)) = (&**left, &**right) => {
            joined(pairs(left, right, Expr::IsDistinctFrom)?, Or)
        }
        Expr::IsNotDistinctFrom(left, right) if let (Expr::Tuple(left), Expr::Tuple(right)) = (&**left, &**right) => {
            joined(pairs(left, right, Expr::IsNotDistinctFrom)?, And)
        }
        Expr::IsNull(row) if let Expr::Tuple(row) = &**row => each(row, Expr::IsNull),
        Expr::IsNotNull(row) if let Expr::Tuple(row) = &**row => each(row, Expr::IsNotNull),
        _ => None,
    })
}

pub(super) fn row_in_list(row: &Expr, list: &[Expr], negated: bool) -> Result<Option<Expr>> {
    if !matches!(row, Expr::Tuple(_)) {
        return Ok(None);
    }
    let equal = |other: &Expr| match row_comparison(&binary(row.clone(), BinaryOperator::Eq, other.clone()))? {
        Some(equal) => Ok(equal),
        None => plan_err!("the row {row} is compared with {other}, which is no row"),
    };
    let any = joined(list.iter().map(equal).collect::<Result<_>>()?, BinaryOperator::Or);
    Ok(any.map(|any| if negated { Expr::UnaryOp { op: UnaryOperator::Not, expr: Box::new(any) } } else { any }))
}

fn pairs(left: &[Expr], right: &[Expr], compare: impl Fn(Box<Expr>, Box<Expr>) -> Expr) -> Result<Vec<Expr>> {
    if left.len() != right.len() {
        return plan_err!("a row of {} values is compared with one of {}", left.len(), right.len());
    }
    Ok(left.iter().zip(right).map(|(left, right)| compare(Box::new(left.clone()), Box::new(right.clone()))).collect())
}

/// As a balanced tree, so that a long list makes no deep one.
pub(super) fn joined(mut parts: Vec<Expr>, op: BinaryOperator) -> Option<Expr> {
    if parts.len() <= 1 {
        return parts.pop();
    }
    let later = parts.split_off(parts.len() / 2);
    Some(nested(binary(joined(parts, op.clone())?, op.clone(), joined(later, op)?)))
}
