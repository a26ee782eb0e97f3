//! Typing a plan, from its leaves up. Columns keep their names, and only their types change.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Distinct, DistinctOn, Expr, Join, LogicalPlan, MaterializedCtePlan, Projection, Sort, Subquery, col, lit,
};

use super::Typer;
use super::comparison::exactly;
use super::series::has_series;
use super::sets::is_set_operation;
use super::ties::count_with_ties;
use super::typed::Typed;
use crate::values::Class;

impl Typer<'_> {
    pub fn plan(&mut self, plan: LogicalPlan) -> Result<LogicalPlan> {
        // DataFusion's walk grows the stack when it runs low.
        Ok(plan.transform_down(|node| Ok(Transformed::new(self.node(node)?, true, TreeNodeRecursion::Jump)))?.data)
    }

    pub(super) fn shared(&mut self, plan: Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
        self.plan(Arc::unwrap_or_clone(plan)).map(Arc::new)
    }

    fn node(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let node = match node {
            LogicalPlan::Values(values) => return self.values(values),
            LogicalPlan::RecursiveQuery(query) => return self.recursive(query),
            LogicalPlan::TableScan(scan) => return self.scan(scan),
            LogicalPlan::MaterializedCte(cte) => return self.materialized(cte).map(LogicalPlan::MaterializedCte),
            LogicalPlan::Join(join) => return self.join(join),
            LogicalPlan::Limit(limit) if let Some(count) = count_with_ties(&limit) => {
                return self.with_ties(limit, count);
            }
            LogicalPlan::Unnest(unnest) if has_series(&unnest) => return self.series(unnest),
            LogicalPlan::Subquery(lateral) => {
                let plan = self.shared(lateral.subquery.clone())?;
                return Ok(LogicalPlan::Subquery(with_plan(lateral, plan)));
            }
            LogicalPlan::Dml(insert) => {
                self.inserted = insert.target.schema().fields().clone();
                LogicalPlan::Dml(insert)
            }
            other => other,
        };
        let node = node.map_children(|input| self.plan(input).map(Transformed::yes))?.data;
        match self.expressions(node)? {
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Sort(sort) => self.sort(sort),
            LogicalPlan::Limit(mut limit) => {
                for count in limit.skip.iter_mut().chain(&mut limit.fetch) {
                    let wide = self.cast(Typed::new(std::mem::take(count), limit.input.schema())?, &DataType::Int64)?;
                    // DataFusion knows a constant count only as a bare one.
                    **count = wide.as_constant().map_or(wide.expr, lit);
                }
                Ok(LogicalPlan::Limit(limit))
            }
            LogicalPlan::Distinct(Distinct::All(input)) => self.distinct(input),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.distinct_on(distinct),
            other => other.recompute_schema(),
        }
    }

    fn expressions(&mut self, node: LogicalPlan) -> Result<LogicalPlan> {
        let schema = match &node.inputs()[..] {
            [input] => input.schema().clone(),
            inputs => Arc::new(merge_schema(inputs)),
        };
        let names = NamePreserver::new(&node);
        let mut named = |expr: Expr| {
            let name = names.save(&expr);
            Ok(Transformed::yes(name.restore(self.expression(expr, &schema)?)))
        };
        let typed = node.map_expressions(|expr| match expr {
            Expr::GroupingSet(_) => expr.map_children(&mut named),
            other => named(other),
        });
        Ok(typed?.data)
    }

    pub(super) fn subquery(&mut self, subquery: Subquery, outer_row: &DFSchemaRef) -> Result<Subquery> {
        self.outer_rows.push(outer_row.clone());
        let plan = self.shared(subquery.subquery.clone());
        self.outer_rows.pop();
        Ok(with_plan(subquery, plan?))
    }

    fn sort(&self, Sort { mut expr, input, fetch }: Sort) -> Result<LogicalPlan> {
        // The two zeros may tie in any order on the last key, and an index can serve a bare column.
        let is_bare_float = |key: &Expr| {
            key.try_as_col().is_some()
                && Typed::new(key.clone(), input.schema()).is_ok_and(|key| key.class() == Class::Float)
        };
        let last = expr.pop_if(|last| is_bare_float(&last.expr));
        let expr = self.sort_keys(expr, input.schema())?.into_iter().chain(last).collect();
        Ok(LogicalPlan::Sort(Sort { expr, input, fetch }))
    }

    /// DataFusion finds the keys again by their names, and loses one that holds another. So each becomes a column.
    fn distinct_on(&self, mut distinct: DistinctOn) -> Result<LogicalPlan> {
        let schema = distinct.input.schema().clone();
        let keys = Typed::all(distinct.on_expr.into_iter().map(Expr::unalias), &schema)?;
        distinct.on_expr = keys.into_iter().map(|key| self.sort_key(key)).collect();
        distinct.sort_expr = distinct.sort_expr.map(|order| self.sort_keys(order, &schema)).transpose()?;
        let mut list = Vec::from_iter(schema.columns().into_iter().map(Expr::Column));
        for key in distinct.on_expr.iter_mut().filter(|key| key.try_as_col().is_none()) {
            let name = format!("overspill_key_{}", list.len());
            for sort in distinct.sort_expr.iter_mut().flatten().filter(|sort| sort.expr == *key) {
                sort.expr = col(&name);
            }
            list.push(std::mem::replace(key, col(&name)).alias(name));
        }
        if list.len() > schema.fields().len() {
            distinct.input = Arc::new(LogicalPlan::Projection(Projection::try_new(list, distinct.input)?));
        }
        LogicalPlan::Distinct(Distinct::On(distinct)).recompute_schema()
    }

    fn join(&mut self, mut join: Join) -> Result<LogicalPlan> {
        join.left = self.shared(join.left)?;
        // For LATERAL.
        let is_lateral = |plan: &LogicalPlan| matches!(plan, LogicalPlan::Subquery(_));
        let sees_left = is_lateral(&join.right)
            || matches!(&*join.right, LogicalPlan::SubqueryAlias(alias) if is_lateral(&alias.input));
        self.outer_rows.extend(sees_left.then(|| join.left.schema().clone()));
        let right = self.shared(join.right);
        self.outer_rows.truncate(self.outer_rows.len() - usize::from(sees_left));
        join.right = right?;
        if is_set_operation(&join) {
            return self.set_operation(join);
        }
        let (left, right) = (join.left.schema().clone(), join.right.schema().clone());
        for (one, other) in &mut join.on {
            let mut side = |key: &mut Expr, schema| Typed::new(self.expression(std::mem::take(key), schema)?, schema);
            let sides = vec![side(one, &left)?, side(other, &right)?];
            [*one, *other] = exactly(self.comparable(sides)?)?.map(|side| side.expr);
        }
        let both = Arc::new(merge_schema(&[&join.left, &join.right]));
        join.filter = join.filter.map(|filter| self.expression(filter, &both)).transpose()?;
        LogicalPlan::Join(join).recompute_schema()
    }

    fn materialized(&mut self, plan: MaterializedCtePlan) -> Result<MaterializedCtePlan> {
        Ok(match plan {
            MaterializedCtePlan::Cte(mut cte) => {
                cte.cte = self.shared(cte.cte)?;
                self.materialized.insert(cte.id, cte.cte.schema().clone());
                cte.continuation = self.shared(cte.continuation)?;
                MaterializedCtePlan::Cte(cte)
            }
            MaterializedCtePlan::Scan(mut scan) => {
                if let Some(typed) = self.materialized.get(&scan.id) {
                    let qualifiers = scan.schema.iter().map(|(qualifier, _)| qualifier.cloned()).collect();
                    scan.schema = Arc::new(DFSchema::from_field_specific_qualified_schema(qualifiers, typed.inner())?);
                }
                MaterializedCtePlan::Scan(scan)
            }
        })
    }
}

fn with_plan(subquery: Subquery, plan: Arc<LogicalPlan>) -> Subquery {
    Subquery { outer_ref_columns: plan.all_out_ref_exprs(), subquery: plan, ..subquery }
}
