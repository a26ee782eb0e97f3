//! Comparing with a literal number in one way, with an index and without.
//!
//! A scan reads the literal as the column's type. For an index, GlueSQL first makes it an `i64`, or else rounds it to
//! an `f64`. Where that could change the answer, the plan carries the literal's digits past that step, in a list: no
//! index holds lists.

use std::collections::HashMap;

use gluesql_core::ast::{BinaryOperator, DataType, Expr, Literal, UnaryOperator};
use gluesql_core::data::{Schema, Value};
use gluesql_core::executor::evaluate_stateless;
use gluesql_core::plan::{ExprPlan, StatementPlan, TableAccessPlan, TableSourcePlan};

use super::walk::{Visitor, Walk};

/// `statement` has had its indexes chosen.
pub(crate) fn keep_exact(schemas: &HashMap<String, Schema>, statement: &mut StatementPlan) {
    statement.walk(&mut Literals { schemas });
}

/// The literal that [`keep_exact`] has wrapped in `value`, if it is one.
pub(crate) fn unwrap(value: &Value) -> Option<ExprPlan> {
    let Value::List(list) = value else { return None };
    let [Value::Str(digits)] = &list[..] else { return None };
    digits.parse().ok().map(|number| ExprPlan::Literal(Literal::Number(number)))
}

/// `left op right`, where `=` and `<>` are asked as two comparisons: GlueSQL can order a decimal and a literal, but
/// never finds them equal.
pub(crate) fn by_order(left: &ExprPlan, op: BinaryOperator, right: &ExprPlan) -> ExprPlan {
    use BinaryOperator::{And, Eq, Gt, GtEq, Lt, LtEq, NotEq, Or};
    let binary = |left, op, right| ExprPlan::BinaryOp { left: Box::new(left), op, right: Box::new(right) };
    let compare = |op| binary(left.clone(), op, right.clone());
    match op {
        Eq => binary(compare(GtEq), And, compare(LtEq)),
        NotEq => binary(compare(Lt), Or, compare(Gt)),
        op => compare(op),
    }
}

struct Literals<'a> {
    schemas: &'a HashMap<String, Schema>,
}

fn type_of<'a>(schema: &'a Schema, column: &str) -> Option<&'a DataType> {
    schema.column_defs.iter().flatten().find(|known| known.name == column).map(|known| &known.data_type)
}

/// Whether GlueSQL evaluates it to a number that has no type yet.
fn is_number(expr: &ExprPlan) -> bool {
    use BinaryOperator::{Divide, Minus, Modulo, Multiply, Plus};
    match expr {
        ExprPlan::Literal(Literal::Number(_)) => true,
        ExprPlan::Nested(expr) | ExprPlan::UnaryOp { op: UnaryOperator::Plus | UnaryOperator::Minus, expr } => {
            is_number(expr)
        }
        ExprPlan::BinaryOp { left, op: Plus | Minus | Multiply | Divide | Modulo, right } => {
            is_number(left) && is_number(right)
        }
        _ => false,
    }
}

impl Literals<'_> {
    fn indexed_type(&self, table: &str, index: &str) -> Option<&DataType> {
        let schema = self.schemas.get(table)?;
        match &schema.indexes.iter().find(|known| known.name == index)?.expr {
            Expr::Identifier(column) => type_of(schema, column),
            _ => None,
        }
    }

    /// Whether it names a column that is a decimal in each of the statement's tables that has it.
    fn is_decimal(&self, expr: &ExprPlan) -> bool {
        match expr {
            ExprPlan::Nested(expr) => self.is_decimal(expr),
            ExprPlan::Identifier(column) | ExprPlan::CompoundIdentifier { ident: column, .. } => {
                let mut types = self.schemas.values().filter_map(|schema| type_of(schema, column)).peekable();
                types.peek().is_some() && types.all(|known| *known == DataType::Decimal)
            }
            _ => false,
        }
    }
}

impl Visitor for Literals<'_> {
    fn table(&mut self, table: &mut TableSourcePlan) {
        let TableAccessPlan::Index { name, predicate: Some(predicate), .. } = &mut table.access else { return };
        let Some(Ok(number)) = is_number(&predicate.expr).then(|| evaluate_stateless(None, &predicate.expr)) else {
            return;
        };
        let fits =
            |indexed: &DataType| *indexed != DataType::Text && number.clone().try_into_value(indexed, true).is_ok();
        if matches!(Value::try_from(number.clone()), Ok(Value::I64(_)))
            && self.indexed_type(&table.name, name).is_none_or(fits)
        {
            return;
        }
        if let Ok(digits) = number.cast(&DataType::Text).and_then(Value::try_from) {
            predicate.expr = ExprPlan::Value(Value::List(vec![digits]));
        }
    }

    /// An index finds a decimal that equals a literal, so a scan must too.
    fn expr(&mut self, expr: &mut ExprPlan) {
        if let ExprPlan::BinaryOp { left, op: op @ (BinaryOperator::Eq | BinaryOperator::NotEq), right } = expr
            && (self.is_decimal(left) && is_number(right) || is_number(left) && self.is_decimal(right))
        {
            *expr = by_order(left, op.clone(), right);
        }
    }
}
