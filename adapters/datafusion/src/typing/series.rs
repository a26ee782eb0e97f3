//! Typing `generate_series`. It is planned as `unnest` of a call that claims to give a list, since DataFusion knows
//! where in a query that belongs. The list is never made: a [`Series`] takes the place of both.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, Unnest, col, lit};

use super::Typer;
use super::added::{Added, series_type};
use super::operators::call_of;
use super::typed::Typed;
use crate::series::Series;
use crate::values::INTERVAL;

fn bounds_in(item: &Expr) -> Option<&[Expr]> {
    let call = if let Expr::Alias(alias) = item { &alias.expr } else { item };
    call_of::<Added>(call).filter(|(added, _)| **added == Added::Series).map(|(_, bounds)| bounds)
}

pub(super) fn has_series(unnest: &Unnest) -> bool {
    matches!(&*unnest.input, LogicalPlan::Projection(list) if list.expr.iter().any(|item| bounds_in(item).is_some()))
}

impl Typer<'_> {
    pub(super) fn series(&mut self, unnest: Unnest) -> Result<LogicalPlan> {
        let LogicalPlan::Projection(list) = self.plan(Arc::unwrap_or_clone(unnest.input))? else {
            return not_impl_err!("generate_series in this place");
        };
        let (mut items, mut names, mut columns) = (list.expr.clone(), Vec::new(), Vec::new());
        items.retain(|item| bounds_in(item).is_none());
        for (position, output) in unnest.list_type_columns {
            let Some(bounds) = bounds_in(&list.expr[position]).filter(|_| unnest.struct_type_columns.is_empty()) else {
                return not_impl_err!("generate_series beside unnest");
            };
            for bound in self.series_bounds(Typed::all(bounds.to_vec(), list.input.schema())?)? {
                let name = format!("overspill_bound_{}", columns.len());
                items.push(bound.alias(&name));
                columns.push(col(name));
            }
            names.push(output.output_column.name);
        }
        let input = LogicalPlan::Projection(Projection::try_new(items, list.input)?);
        Ok(Series::new(input, names, columns, self.zone)?.into())
    }

    fn series_bounds(&self, mut bounds: Vec<Typed>) -> Result<Vec<Expr>> {
        let to = series_type(&Vec::from_iter(bounds.iter().map(|bound| bound.data_type.clone())))?;
        let integer = |number: i32| Typed { expr: lit(number), data_type: DataType::Int32 };
        match (bounds.len(), to.is_numeric()) {
            (3, _) => {}
            (2, true) => bounds.push(integer(1)),
            // As DataFusion has it.
            (1, true) => bounds = vec![integer(0), bounds.remove(0), integer(1)],
            _ => {
                return plan_err!("generate_series takes a start, an end and a step, which only numbers may leave out");
            }
        }
        let step = if to.is_numeric() { to.clone() } else { INTERVAL };
        bounds.into_iter().zip([&to, &to, &step]).map(|(bound, to)| Ok(self.cast(bound, to)?.expr)).collect()
    }
}
