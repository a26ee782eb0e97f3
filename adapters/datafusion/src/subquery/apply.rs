//! The node of a plan that runs a subquery for each row.

use std::cmp::Ordering;
use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, DFSchemaRef, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore, lit};
use datafusion::scalar::ScalarValue;

use super::references::{parameter_name, replace_in_node};

/// The columns that follow the input's own.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Yield {
    /// The subquery's one value under this name, and the message if it failed.
    Value(String),
    /// Each of the subquery's rows, as in a join.
    Rows,
    /// As in a left join.
    RowsOrNulls,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Apply {
    input: LogicalPlan,
    /// It is no input of the node, so the optimizer moves nothing into or out of it.
    pub subquery: Arc<LogicalPlan>,
    /// For each of the subquery's parameters, its name and its value in a row of the input.
    pub arguments: Vec<(String, Expr)>,
    pub yields: Yield,
    pub is_optimized: bool,
    schema: DFSchemaRef,
}

impl Apply {
    pub fn plan(
        input: LogicalPlan,
        subquery: LogicalPlan,
        arguments: Vec<Column>,
        yields: Yield,
    ) -> Result<LogicalPlan> {
        let arguments = arguments.into_iter().map(|column| (parameter_name(&column), Expr::Column(column))).collect();
        let (subquery, schema) = (Arc::new(subquery), input.schema().clone());
        Ok(Self { input: LogicalPlan::default(), subquery, arguments, yields, is_optimized: false, schema }
            .above(input)?
            .into())
    }

    pub fn of(plan: &LogicalPlan) -> Option<&Self> {
        if let LogicalPlan::Extension(extension) = plan { extension.node.as_any().downcast_ref() } else { None }
    }

    pub fn failure_name(value_name: &str) -> String {
        format!("{value_name}_failure")
    }

    fn above(self, input: LogicalPlan) -> Result<Self> {
        let nullable = |field: &Arc<Field>| Field::clone(field).with_nullable(true);
        let inner = self.subquery.schema();
        let added = match &self.yields {
            Yield::Value(name) => vec![
                (None, Arc::new(nullable(inner.field(0)).with_name(name))),
                (None, Arc::new(Field::new(Self::failure_name(name), DataType::Utf8, true))),
            ],
            Yield::Rows | Yield::RowsOrNulls => {
                inner.iter().map(|(table, field)| (table.cloned(), Arc::new(nullable(field)))).collect()
            }
        };
        let own = input.schema().iter().map(|(table, field)| (table.cloned(), field.clone()));
        let schema = DFSchema::new_with_metadata(own.chain(added).collect(), input.schema().metadata().clone())?;
        Ok(Self { schema: Arc::new(schema), input, ..self })
    }
}

impl From<Apply> for LogicalPlan {
    fn from(apply: Apply) -> Self {
        Self::Extension(Extension { node: Arc::new(apply) })
    }
}

pub(crate) fn is_volatile(plan: &LogicalPlan) -> Result<bool> {
    let search = plan.apply_with_subqueries(|node| {
        let has_volatile = node.expressions().iter().any(|expr| expr.is_volatile())
            || Apply::of(node).map_or(Ok(false), |inner| is_volatile(&inner.subquery))?;
        Ok(if has_volatile { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    });
    Ok(search? == TreeNodeRecursion::Stop)
}

/// Puts constants in the place of parameters.
pub(super) fn bound(plan: LogicalPlan, values: &[(&str, &ScalarValue)]) -> Result<LogicalPlan> {
    let bound = plan.transform_up_with_subqueries(|mut node| {
        if let Some(inner) = Apply::of(&node) {
            // A nearer column hides one of the same name.
            let is_visible = |(name, _): &&(&str, _)| inner.arguments.iter().all(|(own, _)| own != name);
            let visible = Vec::from_iter(values.iter().filter(is_visible).copied());
            node = Apply { subquery: Arc::new(bound(LogicalPlan::clone(&inner.subquery), &visible)?), ..inner.clone() }
                .into();
        }
        let node = replace_in_node(node, &mut |expr| {
            let Expr::Placeholder(parameter) = &expr else { return Ok(expr) };
            Ok(values
                .iter()
                .find(|(name, _)| *name == parameter.id)
                .map_or(expr, |(_, value)| lit(ScalarValue::clone(value))))
        });
        node?.recompute_schema().map(Transformed::yes)
    });
    Ok(bound?.data)
}

impl PartialOrd for Apply {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Apply {
    fn name(&self) -> &str {
        "Apply"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.arguments.iter().map(|(_, value)| value.clone()).collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        self.schema.fields().iter().skip(self.input.schema().fields().len()).map(|field| field.name().clone()).collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let lines = self.subquery.display_indent().to_string();
        write!(f, "Apply: {}", Vec::from_iter(lines.lines().map(str::trim)).join(" <- "))
    }

    fn with_exprs_and_inputs(&self, values: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let Ok([input]) = <[_; 1]>::try_from(inputs) else { return internal_err!("Apply has one input") };
        let arguments = self.arguments.iter().map(|(name, _)| name.clone()).zip(values).collect();
        Self { arguments, ..self.clone() }.above(input)
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![wanted.iter().copied().filter(|column| *column < self.input.schema().fields().len()).collect()])
    }
}
