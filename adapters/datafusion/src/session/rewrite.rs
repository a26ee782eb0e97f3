//! Replacing expressions throughout a plan.

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan};

/// `replacement` keeps an expression's type, or gives `None`. Columns keep their names.
pub(crate) fn replace_expressions(
    plan: LogicalPlan,
    replacement: impl Fn(&Expr) -> Result<Option<Expr>>,
) -> Result<LogicalPlan> {
    let rewritten = plan.transform_up_with_subqueries(|node| {
        let names = NamePreserver::new(&node);
        node.map_expressions(|expr| {
            let name = names.save(&expr);
            let replaced =
                expr.transform_up(|expr| Ok(replacement(&expr)?.map_or(Transformed::no(expr), Transformed::yes)))?;
            Ok(if replaced.transformed { replaced.update_data(|expr| name.restore(expr)) } else { replaced })
        })
    });
    Ok(rewritten?.data)
}
