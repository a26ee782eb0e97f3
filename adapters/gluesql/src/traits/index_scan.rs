//! Reading through an index.

use std::ops::Bound::{Excluded, Included, Unbounded};

use gluesql_core::ast::{BinaryOperator, DataType, IndexOperator};
use gluesql_core::data::{Key, Value};
use gluesql_core::error::{IndexError, Result as SqlResult};
use gluesql_core::executor::evaluate_stateless;
use gluesql_core::plan::{ExprPlan, plan_scalar_expr};
use gluesql_core::store::{Index, RowIter};
use overspill::Scan;

use super::read::rows_by;
use crate::OverspillStorage;
use crate::error::Result;
use crate::format::key;
use crate::format::table::index_name;
use crate::plan::literals;

impl Index for OverspillStorage {
    fn scan_indexed_data<'a>(
        &'a self,
        table_name: &str,
        name: &str,
        ascending: Option<bool>,
        comparison: Option<(&IndexOperator, Value)>,
    ) -> SqlResult<RowIter<'a>> {
        self.read(|transaction| {
            let table = self.table(transaction, table_name)?;
            let table = table.ok_or_else(|| IndexError::TableNotFound(table_name.to_owned()))?;
            let declared = table.schema.indexes.iter().find(|index| index.name == name);
            let declared = declared.ok_or_else(|| IndexError::IndexNameDoesNotExist(name.to_owned()))?;
            let index = table.handle.index(transaction, &index_name(name))?;
            let rows = |scan: Scan| {
                rows_by(table.clone(), transaction, index, if ascending == Some(false) { scan.reverse() } else { scan })
            };
            let Some((operator, value)) = comparison else { return Ok(rows(Scan::all())) };

            // GlueSQL does not say what type an expression has, so the lowest row does.
            let expr = plan_scalar_expr(declared.expr.clone());
            let lowest = rows_by(table.clone(), transaction, index, Scan::all().limit(1)).next().transpose()?;
            let lowest = lowest.map_or(Ok(Value::Null), |(_, values)| table.evaluate(&expr, &values))?;
            let literal = literals::unwrap(&value);
            let bound = match &literal {
                Some(literal) => convert_literal(literal, lowest.get_type()),
                None => convert(&value, lowest.get_type()),
            };
            if let Some(bound) = bound {
                return Ok(rows(range(operator, &Key::try_from(bound)?)));
            }

            let (left, right) = (Box::new(expr), Box::new(literal.unwrap_or(ExprPlan::Value(value))));
            let (condition, table) = (ExprPlan::BinaryOp { left, op: operator.clone().into(), right }, table.clone());
            let matching = move |row: SqlResult<(Key, Vec<Value>)>| -> Result<_> {
                let row = row?;
                Ok(matches!(table.evaluate(&condition, &row.1)?, Value::Bool(true)).then_some(row))
            };
            Ok(Box::new(rows(Scan::all()).filter_map(move |row| matching(row).map_err(Into::into).transpose())))
        })
    }
}

/// The value of the indexed type that a scan would take to be neither above nor below the literal, if there is one.
fn convert_literal(literal: &ExprPlan, indexed: Option<DataType>) -> Option<Value> {
    let converted = evaluate_stateless(None, literal).ok()?.try_into_value(&indexed?, true).ok()?;
    let is_equal = literals::by_order(&ExprPlan::Value(converted.clone()), BinaryOperator::Eq, literal);
    matches!(evaluate_stateless(None, &is_equal).and_then(Value::try_from), Ok(Value::Bool(true))).then_some(converted)
}

/// Other literals arrive as `i64` or as text, whatever they are compared with. `None` if the indexed type has no
/// such value, as with 1.5 and `INT`: every row must then be compared.
fn convert(value: &Value, indexed: Option<DataType>) -> Option<Value> {
    let (Some(given), Some(indexed)) = (value.get_type(), indexed) else { return Some(value.clone()) };
    if given == indexed {
        return Some(value.clone());
    }
    let converted = value.cast(&indexed).ok()?;
    let is_how_literals_are_read = given == DataType::Text || indexed == DataType::Float32;
    (is_how_literals_are_read || converted.cast(&given).is_ok_and(|back| back == *value)).then_some(converted)
}

/// NULL is the highest key, and `>` takes it in: GlueSQL's test suite requires both.
fn range(operator: &IndexOperator, bound: &Key) -> Scan {
    let bound = key::encode(bound);
    let bound = bound.as_slice();
    Scan::bounds::<&[u8]>(match operator {
        IndexOperator::Eq => (Included(bound), Included(bound)),
        IndexOperator::Gt => (Excluded(bound), Unbounded),
        IndexOperator::GtEq => (Included(bound), Unbounded),
        IndexOperator::Lt => (Unbounded, Excluded(bound)),
        IndexOperator::LtEq => (Unbounded, Included(bound)),
    })
}
