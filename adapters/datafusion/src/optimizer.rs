//! DataFusion's optimizer, with guards on the two rules that would change a query's answer.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator, binary_expr};
use datafusion::optimizer::extract_equijoin_predicate::ExtractEquijoinPredicate;
use datafusion::optimizer::push_down_filter::PushDownFilter;
use datafusion::optimizer::{ApplyOrder, Optimizer, OptimizerConfig, OptimizerRule};

type Rule = Arc<dyn OptimizerRule + Send + Sync>;

pub(crate) fn logical_rules() -> Vec<Rule> {
    let guarded = Optimizer::new().rules.into_iter().map(|rule| -> Rule {
        match rule.name() {
            name if name == PushDownFilter::new().name() => Arc::new(FiltersAboveTotals(rule)),
            name if name == ExtractEquijoinPredicate::new().name() => Arc::new(PlainKeysOnly(rule)),
            _ => rule,
        }
    });
    // Once the joins are in order, `IS NOT DISTINCT FROM` may be a key too.
    guarded.chain([Arc::new(ExtractEquijoinPredicate::new()) as Rule]).collect()
}

/// DataFusion moves a condition that names no column below any aggregation. But with all its rows filtered out, a total
/// still gives a row. And a volatile condition would be tried on other rows than were meant.
#[derive(Debug)]
struct FiltersAboveTotals(Rule);

impl OptimizerRule for FiltersAboveTotals {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let (mut below, mut conditions) = (&plan, Vec::new());
        while let LogicalPlan::Filter(filter) = below {
            conditions.extend(split_conjunction(&filter.predicate));
            below = &filter.input;
        }
        let must_stay = |condition: &&Expr| match below {
            LogicalPlan::Aggregate(aggregate) => {
                let has_total = matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)]);
                condition.is_volatile() || (has_total && !condition.any_column_refs())
            }
            LogicalPlan::Window(_) | LogicalPlan::Distinct(_) => condition.is_volatile(),
            _ => false,
        };
        if conditions.iter().any(must_stay) { Ok(Transformed::no(plan)) } else { self.0.rewrite(plan, config) }
    }
}

/// A join has one setting for whether NULL matches NULL. DataFusion gives it to the keys that it finds later too, and
/// to those of the joins that it reorders. So until that is over, `IS NOT DISTINCT FROM` stays a condition.
#[derive(Debug)]
struct PlainKeysOnly(Rule);

fn with_plain_keys(plan: LogicalPlan) -> Result<Transformed<LogicalPlan>> {
    Ok(match plan {
        LogicalPlan::Join(mut join) if join.null_equality == NullEquality::NullEqualsNull => {
            let keys = join.on.drain(..).map(|(left, right)| binary_expr(left, Operator::IsNotDistinctFrom, right));
            (join.filter, join.null_equality) =
                (conjunction(keys.chain(join.filter.take())), NullEquality::NullEqualsNothing);
            Transformed::yes(LogicalPlan::Join(join))
        }
        other => Transformed::no(other),
    })
}

impl OptimizerRule for PlainKeysOnly {
    fn name(&self) -> &str {
        "extract_plain_join_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(&self, plan: LogicalPlan, config: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        with_plain_keys(plan)?.transform_data(|plan| self.0.rewrite(plan, config))?.transform_data(with_plain_keys)
    }
}
