//! Gives a plan PostgreSQL's types and operators in place of DataFusion's.
//!
//! DataFusion turns SQL into a plan first, and its types there are only near enough to resolve names. The [`Typer`]
//! then walks that plan from its leaves, and converts each operand by the rules in `values`. That leaves DataFusion's
//! own coercion nothing to guess. Typing a plan twice changes nothing, so a typed plan can be part of another.
//!
//! ```text
//! WHERE price > 9.999 AND day = '2024-01-31'     price DECIMAL(9, 2), day DATE
//! WHERE price > 9.99  AND day = DATE 2024-01-31  the columns stay bare, so indexes serve them
//! ```

mod added;
mod aggregates;
mod builtin;
mod calls;
mod clock;
mod comparison;
mod expression;
mod intervals;
mod matching;
mod operators;
mod plan;
mod planner;
mod series;
mod sets;
mod texts;
mod ties;
mod typed;

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::{DFSchema, DFSchemaRef, ParamValues};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::SessionStateBuilder;
use datafusion::logical_expr::{Expr, LogicalPlan, MaterializedCteId};
use datafusion::optimizer::{Analyzer, AnalyzerRule};

pub(crate) use added::Added;
pub(crate) use aggregates::aggregates_within_limit;
pub(crate) use planner::Marker;

use crate::values::Zone;

/// Where a plan comes from.
#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    /// DataFusion's SQL planner, which makes every integer constant a `BIGINT`. The values are for `$1` and so on.
    Sql(&'a ParamValues),
    /// A `DataFrame`, or an earlier typing. Its constants have the types that were meant.
    Built,
}

pub(crate) struct Typer<'a> {
    origin: Origin<'a>,
    zone: Zone,
    /// The rows that a subquery may refer to, the nearest last.
    outer_rows: Vec<DFSchemaRef>,
    materialized: HashMap<MaterializedCteId, DFSchemaRef>,
    /// The recursive queries that are being typed, by name.
    work_tables: Vec<(String, SchemaRef)>,
    /// The columns that an INSERT's VALUES are for.
    inserted: Fields,
}

impl<'a> Typer<'a> {
    pub fn new(origin: Origin<'a>, options: &ConfigOptions) -> Result<Self> {
        let (outer_rows, materialized, work_tables, inserted) = Default::default();
        Ok(Self { origin, zone: Zone::of(options)?, outer_rows, materialized, work_tables, inserted })
    }

    /// An expression that stands outside any plan.
    pub fn alone(mut self, expr: Expr, schema: &DFSchema) -> Result<Expr> {
        self.expression(expr, &Arc::new(schema.clone()))
    }
}

/// Call it after `with_default_features`, and before any other analyzer rule is added.
pub(crate) fn install(mut state: SessionStateBuilder) -> SessionStateBuilder {
    state.expr_planners().get_or_insert_default().insert(0, Arc::new(planner::Operators));
    state.scalar_functions().get_or_insert_default().extend(planner::functions());
    state.aggregate_functions().get_or_insert_default().extend(aggregates::pending_aggregates());
    let mut rules = Analyzer::new().rules;
    rules.insert(0, Arc::new(Typing));
    state.with_analyzer_rules(rules).with_type_planner(Arc::new(planner::TypeNames))
}

/// For the plans of `DataFrame`s, which pass no other code of ours.
#[derive(Debug)]
struct Typing;

impl AnalyzerRule for Typing {
    fn name(&self) -> &str {
        "typing"
    }

    fn analyze(&self, plan: LogicalPlan, options: &ConfigOptions) -> Result<LogicalPlan> {
        Typer::new(Origin::Built, options)?.plan(plan)
    }
}
