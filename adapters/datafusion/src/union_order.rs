//! A rule for DataFusion's physical optimizer, which gives a union the order that is asked of it.
//!
//! For `ORDER BY a, b`, DataFusion sorts a side of a union by `a` alone if `b` equals it there. The union does not know
//! why that is enough, so DataFusion would then refuse its own plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_requirements::EnsureRequirements;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::union::UnionExec;
use datafusion::physical_plan::{ExecutionPlanProperties, replace_children_if_necessary};

use crate::memory::Plan;

type Rules = Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>>;

/// It follows the rule that places sorts, and so comes before limits move into them. The later rules can lose track of
/// an order too, so it runs again at the end.
pub(crate) fn with_union_order(mut rules: Rules) -> Rules {
    let placed = rules.iter().position(|rule| rule.name() == EnsureRequirements::new().name());
    rules.insert(placed.map_or(0, |position| position + 1), Arc::new(UnionOrder));
    rules.push(Arc::new(UnionOrder));
    rules
}

#[derive(Debug)]
struct UnionOrder;

fn with_sorted_unions(node: Plan) -> Result<Transformed<Plan>> {
    let (mut children, mut is_changed) = (Vec::from_iter(node.children().into_iter().cloned()), false);
    for (child, required) in children.iter_mut().zip(node.required_input_ordering()) {
        if let Some(order) = required.map(|required| required.into_single())
            && !child.equivalence_properties().ordering_satisfy_requirement(order.clone())?
            && child.exists(|below| Ok(below.is::<UnionExec>()))?
        {
            *child = Arc::new(SortExec::new(order.into(), child.clone()).with_preserve_partitioning(true));
            is_changed = true;
        }
    }
    Ok(Transformed::new_transformed(replace_children_if_necessary(node, children)?, is_changed))
}

impl PhysicalOptimizerRule for UnionOrder {
    fn name(&self) -> &str {
        "union_order"
    }

    fn schema_check(&self) -> bool {
        true
    }

    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        plan.transform_up(with_sorted_unions).data()
    }
}
