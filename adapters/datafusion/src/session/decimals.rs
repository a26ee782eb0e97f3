//! `WHERE price = 12345678.91`. DataFusion reads that number as a float, and scales it to a decimal that ends in
//! `.910000000811008`, which no price equals. Here a constant becomes a decimal by way of its digits.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{Cast, Expr, LogicalPlan, lit};
use datafusion::optimizer::AnalyzerRule;
use datafusion::scalar::ScalarValue;

use super::rewrite::replace_expressions;

/// Runs after DataFusion has put its casts in.
#[derive(Debug)]
pub(crate) struct ExactDecimals;

impl ExactDecimals {
    pub fn apply(expr: Expr) -> Result<Expr> {
        let exact = expr.transform_up(|expr| Ok(by_digits(&expr).map_or(Transformed::no(expr), Transformed::yes)));
        Ok(exact?.data)
    }
}

impl AnalyzerRule for ExactDecimals {
    fn name(&self) -> &str {
        "exact_decimals"
    }

    fn analyze(&self, plan: LogicalPlan, _: &ConfigOptions) -> Result<LogicalPlan> {
        replace_expressions(plan, |expr| Ok(by_digits(expr)))
    }
}

fn by_digits(expr: &Expr) -> Option<Expr> {
    let Expr::Cast(Cast { expr, field }) = expr else { return None };
    let ScalarValue::Float64(Some(number)) = expr.as_literal()? else { return None };
    (field.data_type().is_decimal() && number.is_finite())
        .then(|| Expr::Cast(Cast { expr: Box::new(lit(number.to_string())), field: field.clone() }))
}
