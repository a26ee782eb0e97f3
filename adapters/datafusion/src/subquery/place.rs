//! Giving each subquery of a plan a way to run, and a place where that is possible.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, ExprSchema, JoinType, internal_err, not_impl_err};
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::expr::SetQuantifier;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, Join, Limit, LogicalPlan, LogicalPlanBuilder, MaterializedCteId, MaterializedCtePlan,
    Operator, Projection, binary_expr, case, col, lit, not, when,
};

use super::apply::{Apply, Yield, is_volatile};
use super::checked::checked;
use super::references::{has_subquery, is_lateral, parameter, replace_in_node, replan, subquery_of, with_parameters};
use super::shape::{as_join, is_correlated};

/// `plan` is typed.
pub(crate) fn make_runnable(plan: LogicalPlan) -> Result<LogicalPlan> {
    Placer::default().plan(plan)
}

#[derive(Default)]
struct Placer {
    names: AliasGenerator,
    materialized: RefCell<HashMap<MaterializedCteId, Arc<LogicalPlan>>>,
}

fn all_columns(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema().columns().into_iter().map(Expr::Column).collect()
}

fn project(input: LogicalPlan, list: Vec<Expr>) -> Result<LogicalPlan> {
    Projection::try_new(list, Arc::new(input)).map(LogicalPlan::Projection)
}

impl Placer {
    fn plan(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        // From the top, since an outer subquery's references must be parameters before an inner one is judged.
        let placed = plan.transform_down(|node| {
            let mut has_any = false;
            node.apply_expressions(|expr| {
                has_any |= has_subquery(expr);
                Ok(TreeNodeRecursion::Continue)
            })?;
            if let LogicalPlan::MaterializedCte(MaterializedCtePlan::Cte(cte)) = &node {
                self.materialized.borrow_mut().insert(cte.id, cte.cte.clone());
            }
            let placed = match node {
                LogicalPlan::Join(join) if is_lateral(&join) => self.lateral(join)?,
                LogicalPlan::Limit(limit)
                    if has_any || limit.skip.iter().chain(&limit.fetch).any(|count| count.is_volatile()) =>
                {
                    self.limit(limit)?
                }
                LogicalPlan::Join(join) if has_any => self.join(join)?,
                node if has_any && node.inputs().len() == 1 => self.node(node)?,
                node => return Ok(Transformed::no(node)),
            };
            Ok(Transformed::new(placed, true, TreeNodeRecursion::Jump))
        });
        Ok(placed?.data)
    }

    fn node(&self, node: LogicalPlan) -> Result<LogicalPlan> {
        let columns = all_columns(&node);
        let takes_joins = matches!(node, LogicalPlan::Projection(_) | LogicalPlan::Filter(_));
        let mut input = self.plan(node.inputs()[0].clone())?;
        // A node checks its expressions against its input, so the new input must be in place first.
        let (mut replacements, mut shared) = (VecDeque::new(), Vec::<(Expr, Expr)>::new());
        for expr in node.expressions() {
            expr.transform_up(|expr| {
                let Some(subquery) = subquery_of(&expr).map(|found| found.subquery.clone()) else {
                    return Ok(Transformed::no(expr));
                };
                let replaced = match shared.iter().find(|(known, _)| *known == expr) {
                    Some((_, replaced)) => replaced.clone(),
                    None => {
                        let mut replaced = self.expression(expr.clone(), &mut input, takes_joins)?;
                        // In `SET (a, b) = (SELECT ... LIMIT 1)`, two runs might find two rows.
                        let is_row = matches!(expr, Expr::ScalarSubquery(_))
                            && subquery.schema().field(0).data_type().is_nested();
                        if is_row {
                            replaced = Expr::Column(self.computed_below(replaced, &mut input)?);
                        }
                        if is_row || !(expr.is_volatile() || is_volatile(&subquery)?) {
                            shared.push((expr, replaced.clone()));
                        }
                        replaced
                    }
                };
                replacements.push_back(replaced.clone());
                Ok(Transformed::yes(replaced))
            })?;
        }
        let node = node.map_children(|_| Ok(Transformed::yes(input.clone())))?.data;
        let mut replace = |expr| Ok(subquery_of(&expr).and_then(|_| replacements.pop_front()).unwrap_or(expr));
        let node = replace_in_node(node, &mut replace)?.recompute_schema()?;
        if node.schema().fields().len() == columns.len() { Ok(node) } else { project(node, columns) }
    }

    /// If `expr` is a subquery, `input` may get columns for it.
    fn expression(&self, expr: Expr, input: &mut LogicalPlan, takes_joins: bool) -> Result<Expr> {
        let Some(subquery) = subquery_of(&expr) else { return Ok(expr) };
        // DataFusion runs this one ahead of the query.
        let is_constant = matches!(expr, Expr::ScalarSubquery(_)) && !is_correlated(&subquery.subquery)?;
        let Some(join) = as_join(&expr)? else { return self.apply(expr, input) };
        let inside = |expr| replan(expr, |plan| self.plan(plan)).map(Transformed::yes);
        // The operand of IN has had its turn.
        let join = if subquery_of(&join).is_some() { inside(join) } else { join.transform_up(inside) }?.data;
        Ok(if takes_joins || is_constant { join } else { Expr::Column(self.computed_below(join, input)?) })
    }

    fn computed_below(&self, expr: Expr, input: &mut LogicalPlan) -> Result<Column> {
        let name = self.names.next("overspill_subquery");
        let list = all_columns(input).into_iter().chain([expr.alias(&name)]).collect();
        *input = project(std::mem::take(input), list)?;
        Ok(Column::new_unqualified(name))
    }

    /// A plan that runs by itself cannot read what the outer one has materialized, so it computes that again.
    fn standalone(&self, plan: LogicalPlan) -> Result<LogicalPlan> {
        let inlined = plan.transform_down_with_subqueries(|node| {
            let LogicalPlan::MaterializedCte(MaterializedCtePlan::Scan(scan)) = &node else {
                return Ok(Transformed::no(node));
            };
            match self.materialized.borrow().get(&scan.id) {
                Some(rows) if is_volatile(rows)? => not_impl_err!(
                    "the volatile WITH query {:?} in a subquery that runs for each row; join it",
                    scan.name
                ),
                Some(rows) => Ok(Transformed::yes(LogicalPlan::clone(rows))),
                None => Ok(Transformed::no(node)),
            }
        });
        self.plan(inlined?.data)
    }

    /// Every kind of subquery becomes one that gives a single value.
    fn apply(&self, expr: Expr, input: &mut LogicalPlan) -> Result<Expr> {
        let Some(subquery) = subquery_of(&expr) else { return internal_err!("{expr} is no subquery") };
        let (rows, mut arguments) = with_parameters(LogicalPlan::clone(&subquery.subquery))?;
        let (inner, rows) = (all_columns(&rows), LogicalPlanBuilder::from(self.standalone(rows)?));
        let name = self.names.next("overspill_subquery");
        let value = checked(col(&name), col(Apply::failure_name(&name)));
        let mut quantified = |outer: Expr, op: Operator, quantifier: SetQuantifier| -> Result<_> {
            let values = match outer {
                Expr::ScalarFunction(row) if inner.len() > 1 => row.args,
                one => vec![one],
            };
            let mut tests = Vec::new();
            for (value, inner) in values.into_iter().zip(&inner) {
                let field = value.to_field(input.schema())?.1;
                let column = self.computed_below(value, input)?;
                tests.push(binary_expr(parameter(&column, field), op, inner.clone()));
                arguments.push(column);
            }
            // In the order false, unknown, true, ANY is the highest and ALL the lowest.
            let test = conjunction(tests).unwrap_or_default();
            let rank = when(test.clone(), lit(2)).when(test.is_null(), lit(1)).otherwise(lit(0))?;
            let (best, if_empty) =
                if quantifier == SetQuantifier::Any { (max(rank), false) } else { (min(rank), true) };
            let truth = case(value.clone())
                .when(lit(2), lit(true))
                .when(lit(1), lit(datafusion::scalar::ScalarValue::Boolean(None)))
                .when(lit(0), lit(false))
                .otherwise(lit(if_empty))?;
            Ok((rows.clone().aggregate(Vec::<Expr>::new(), [best])?, truth))
        };
        let (rows, result): (LogicalPlanBuilder, Expr) = match expr {
            Expr::InSubquery(test) => {
                let (rows, truth) = quantified(*test.expr, Operator::Eq, SetQuantifier::Any)?;
                (rows, if test.negated { not(truth) } else { truth })
            }
            Expr::SetComparison(test) => quantified(*test.expr, test.op, test.quantifier)?,
            Expr::Exists(test) => {
                let rows = rows.project([lit(true)])?.limit(0, Some(1))?;
                (rows, if test.negated { value.is_null() } else { value.is_not_null() })
            }
            _ => (rows.limit(0, Some(2))?, value),
        };
        *input = Apply::plan(std::mem::take(input), rows.build()?, arguments, Yield::Value(name))?;
        Ok(result)
    }

    /// DataFusion takes only constants as counts. So those are computed first, and the rows run with their values.
    fn limit(&self, mut limit: Limit) -> Result<LogicalPlan> {
        let (columns, mut counts, mut arguments) = (all_columns(&limit.input), Vec::new(), Vec::new());
        for count in limit.skip.iter_mut().chain(&mut limit.fetch) {
            let column = Column::new_unqualified(self.names.next("overspill_count"));
            let field = Arc::new(Field::new(&column.name, DataType::Int64, true));
            counts.push(std::mem::replace(&mut **count, parameter(&column, field)).alias(&column.name));
            arguments.push(column);
        }
        let counts = self.plan(project(LogicalPlanBuilder::empty(true).build()?, counts)?)?;
        project(Apply::plan(counts, self.standalone(LogicalPlan::Limit(limit))?, arguments, Yield::Rows)?, columns)
    }

    /// The right side, with the join's condition, runs for each row of the left.
    fn lateral(&self, join: Join) -> Result<LogicalPlan> {
        let unwrapped = LogicalPlan::clone(&join.right).transform_down(|node| match node {
            LogicalPlan::Subquery(lateral) if is_lateral(&join) => {
                Ok(Transformed::new(Arc::unwrap_or_clone(lateral.subquery), true, TreeNodeRecursion::Stop))
            }
            other => Ok(Transformed::no(other)),
        });
        let (mut rows, left) = (unwrapped?.data, join.left.schema());
        if let Some(condition) = conjunction(join.on.into_iter().map(|(left, right)| left.eq(right)).chain(join.filter))
        {
            let condition = condition.transform(|expr| match expr {
                Expr::Column(column) if let Ok(field) = left.field_from_column(&column) => {
                    Ok(Transformed::yes(Expr::OuterReferenceColumn(field.clone(), column)))
                }
                other => Ok(Transformed::no(other)),
            });
            rows = LogicalPlan::Filter(Filter::try_new(condition?.data, Arc::new(rows))?);
        }
        let (rows, arguments) = with_parameters(rows)?;
        let yields = match join.join_type {
            JoinType::Inner => Yield::Rows,
            JoinType::Left => Yield::RowsOrNulls,
            other => return not_impl_err!("LATERAL in a {other} join"),
        };
        Apply::plan(self.plan(Arc::unwrap_or_clone(join.left))?, self.standalone(rows)?, arguments, yields)
    }

    /// A subquery in the condition is computed on the side that it refers to.
    fn join(&self, mut join: Join) -> Result<LogicalPlan> {
        let columns = Vec::from_iter(join.schema.columns().into_iter().map(Expr::Column));
        let Some(condition) = join.filter.take() else { return not_impl_err!("a subquery in a key of a join") };
        if join.join_type == JoinType::Inner {
            return self.node(LogicalPlan::Filter(Filter::try_new(condition, Arc::new(LogicalPlan::Join(join)))?));
        }
        let spans_sides =
            |expr: &Expr| Ok(subquery_of(expr).is_some() && side_of(expr, [&join.left, &join.right])?.is_none());
        if join.join_type == JoinType::Left && condition.exists(spans_sides)? {
            return self.lateral(Join { filter: Some(condition), ..join });
        }
        let mut sides = [self.plan(Arc::unwrap_or_clone(join.left))?, self.plan(Arc::unwrap_or_clone(join.right))?];
        let condition = condition.transform_up(|expr| {
            match subquery_of(&expr).map(|_| side_of(&expr, [&sides[0], &sides[1]])).transpose()? {
                None => Ok(Transformed::no(expr)),
                Some(Some(side)) => self.expression(expr, &mut sides[side], false).map(Transformed::yes),
                Some(None) => not_impl_err!("a subquery that refers to both sides of a RIGHT or FULL join in its ON"),
            }
        });
        let (filter, [left, right]) = (Some(condition?.data), sides.map(Arc::new));
        project(LogicalPlan::Join(Join { left, right, filter, ..join }).recompute_schema()?, columns)
    }
}

/// The side of a join that has all the columns which `expr`, a subquery, refers to.
fn side_of(expr: &Expr, sides: [&LogicalPlan; 2]) -> Result<Option<usize>> {
    let Some(subquery) = subquery_of(expr) else { return Ok(None) };
    let (_, mut needed) = with_parameters(LogicalPlan::clone(&subquery.subquery))?;
    needed.extend(expr.column_refs().into_iter().cloned());
    Ok(sides.iter().position(|side| needed.iter().all(|column| side.schema().has_column(column))))
}
