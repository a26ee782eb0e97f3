//! Grouping by intervals. `1 day` equals `24 hours`, yet Arrow tells them apart, so one stands for all its equals.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::functions_window::expr_fn::first_value;
use datafusion::logical_expr::{Distinct, Expr, ExprFunctionExt, LogicalPlan, Projection, Window, col};

use super::Typer;
use super::typed::Typed;

const PREFIX: &str = "overspill_equal_";

fn stands_for_equals(key: &Expr) -> bool {
    matches!(key, Expr::Alias(alias) if alias.expr.try_as_col().is_some_and(|column| column.name.starts_with(PREFIX)))
}

impl Typer<'_> {
    /// What to group by in the place of `key`, under its name, if it is an interval. `input` then gets a column.
    ///
    /// It is the value of some row that has the same `keys`, so a group shows one of its own.
    pub(super) fn one_for_equals(
        &self,
        key: &Expr,
        keys: &[&Expr],
        input: &mut Arc<LogicalPlan>,
    ) -> Result<Option<Expr>> {
        let value = Typed::new(key.clone().unalias(), input.schema())?;
        if !matches!(value.data_type, DataType::Interval(_)) || stands_for_equals(key) {
            return Ok(None);
        }
        let (column, (table, name)) = (format!("{PREFIX}{}", input.schema().fields().len()), key.qualified_name());
        let others = keys.iter().filter(|other| **other != key && !other.is_volatile());
        let keys = Typed::all(others.map(|other| Expr::clone(other).unalias()), input.schema())?;
        let keys = keys.into_iter().chain([value.clone()]).map(|key| self.sort_key(key));
        let first = first_value(value.expr).partition_by(keys.collect()).build()?;
        *input = Arc::new(LogicalPlan::Window(Window::try_new(vec![first.alias(&column)], input.clone())?));
        Ok(Some(col(column).alias_qualified(table, name)))
    }

    pub(super) fn distinct(&self, input: Arc<LogicalPlan>) -> Result<LogicalPlan> {
        let is_ready = matches!(&*input, LogicalPlan::Projection(list) if list.expr.iter().any(stands_for_equals));
        let (mut rows, mut list) = (input.clone(), Vec::new());
        let columns = Vec::from_iter(input.schema().columns().into_iter().map(Expr::Column));
        let keys = Vec::from_iter(&columns);
        for column in columns.iter().filter(|_| !is_ready) {
            list.push(self.one_for_equals(column, &keys, &mut rows)?.unwrap_or_else(|| column.clone()));
        }
        if !Arc::ptr_eq(&rows, &input) {
            rows = Arc::new(LogicalPlan::Projection(Projection::try_new(list, rows)?));
        }
        Ok(LogicalPlan::Distinct(Distinct::All(rows)))
    }
}
