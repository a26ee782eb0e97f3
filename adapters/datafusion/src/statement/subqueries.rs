//! `SET v = (SELECT v FROM u WHERE u.k = t.k)`. DataFusion takes such a subquery only if it aggregates, so it becomes
//! two that do: one gives the first value, and one counts the rows, of which a second is an error.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::cast::as_int64_array;
use datafusion::common::exec_err;
use datafusion::error::Result;
use datafusion::functions_aggregate::count::count;
use datafusion::functions_aggregate::first_last::first_value;
use datafusion::logical_expr::{
    ColumnarValue, Expr, LogicalPlan, LogicalPlanBuilder, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Subquery, Volatility, lit,
};

use crate::session::replace_expressions;

pub(super) fn aggregate_scalar_subqueries(plan: LogicalPlan) -> Result<LogicalPlan> {
    replace_expressions(plan, aggregated)
}

fn unaggregated(expr: &Expr) -> Option<&Subquery> {
    let Expr::ScalarSubquery(subquery) = expr else { return None };
    let mut below = &*subquery.subquery;
    while let (LogicalPlan::Projection(_) | LogicalPlan::Filter(_), [input]) = (below, &below.inputs()[..]) {
        below = input;
    }
    let is_plain = !matches!(below, LogicalPlan::Aggregate(_)) && below.max_rows().is_none_or(|rows| rows > 1);
    let has_one_column = subquery.subquery.schema().fields().len() == 1;
    (is_plain && has_one_column && !subquery.outer_ref_columns.is_empty()).then_some(subquery)
}

fn aggregated(expr: &Expr) -> Result<Option<Expr>> {
    let Some(subquery) = unaggregated(expr) else { return Ok(None) };
    let column = Expr::Column(subquery.subquery.schema().qualified_field(0).into());
    let arguments = [first_value(column, Vec::new()), count(lit(1_i64))].into_iter().map(|aggregate| {
        let plan = LogicalPlanBuilder::from(subquery.subquery.clone()).aggregate(Vec::<Expr>::new(), [aggregate])?;
        Ok(Expr::ScalarSubquery(subquery.with_plan(Arc::new(plan.build()?))))
    });
    let only_row = ScalarUDF::from(OnlyRow(Signature::any(2, Volatility::Immutable)));
    Ok(Some(only_row.call(arguments.collect::<Result<_>>()?)))
}

/// Takes the value and the count.
#[derive(Debug, PartialEq, Eq, Hash)]
struct OnlyRow(Signature);

impl ScalarUDFImpl for OnlyRow {
    fn name(&self) -> &str {
        "only_row"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, mut call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let counts = call.args[1].to_array(call.number_rows)?;
        match as_int64_array(&counts)?.iter().flatten().find(|rows| *rows > 1) {
            Some(rows) => exec_err!("a subquery that stands for one value gave {rows} rows"),
            None => Ok(call.args.swap_remove(0)),
        }
    }
}
