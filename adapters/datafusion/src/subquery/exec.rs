//! The operator that runs a subquery for each row.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{RecordBatch, StringArray, UInt32Array, new_null_array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::tree_node::{Transformed, TreeNodeRecursion};
use datafusion::common::{exec_err, internal_datafusion_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode, UserDefinedLogicalNodeCore};
use datafusion::optimizer::simplify_expressions::SimplifyExpressions;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, apply_expression_roots,
};
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};
use datafusion::scalar::ScalarValue;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;

use super::apply::{Apply, Yield, bound, is_volatile};
use super::checked::MANY_ROWS;
use crate::memory::properties_above;
use crate::series::Series;
use crate::session::run;
use crate::typing::aggregates_within_limit;

/// Few enough that a LIMIT above spares most of the work.
const ROWS_AT_A_TIME: usize = 64;
/// For the answers that are remembered.
const MOST_BYTES: usize = 1 << 20;

/// DataFusion's physical planner, with [`Apply`] and [`Series`].
#[derive(Debug)]
pub(crate) struct Planner;

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(&self, plan: &LogicalPlan, session: &dyn Session) -> Result<Arc<dyn ExecutionPlan>> {
        let plan = aggregates_within_limit(plan, session)?;
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(Self)]).create_physical_plan(&plan, session).await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        planner: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        logical_inputs: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &dyn Session,
        context: &PhysicalPlanningContext,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        let compile = |value: &_| planner.create_physical_expr(value, logical_inputs[0].schema(), session, context);
        if let Some(series) = node.as_any().downcast_ref::<Series>() {
            return series.operator(inputs[0].clone(), compile).map(Some);
        }
        let Some(apply) = node.as_any().downcast_ref::<Apply>() else { return Ok(None) };
        let state = session.as_any().downcast_ref::<SessionState>();
        let state = state.ok_or_else(|| internal_datafusion_err!("a subquery is planned outside a session"))?;
        let apply = optimized(apply, state)?;
        let arguments = apply.arguments.iter().map(|(_, value)| compile(value)).collect::<Result<_>>()?;
        // Each run then has only its constants to fold.
        let mut state = SessionStateBuilder::new_from_existing(state.clone())
            .with_analyzer_rules(Vec::new())
            .with_optimizer_rules(vec![Arc::new(SimplifyExpressions::new())])
            .build();
        state.config_mut().options_mut().execution.target_partitions = 1;
        state.config_mut().options_mut().optimizer.max_passes = 1;
        let answers = (!is_volatile(&apply.subquery)?).then(Mutex::default);
        Ok(Some(ApplyExec::above(inputs[0].clone(), Arc::new(Runner { apply, arguments, state, answers }))))
    }
}

fn optimized(apply: &Apply, state: &SessionState) -> Result<Apply> {
    let mut apply = apply.clone();
    if !std::mem::replace(&mut apply.is_optimized, true) {
        let with_inner = state.optimize(&apply.subquery)?.transform_up_with_subqueries(|node| match Apply::of(&node) {
            Some(inner) => Ok(Transformed::yes(optimized(inner, state)?.into())),
            None => Ok(Transformed::no(node)),
        });
        apply.subquery = Arc::new(with_inner?.data);
    }
    Ok(apply)
}

/// A value, and the message if there is none for a failure.
type Answer = (ScalarValue, Option<String>);

#[derive(Debug, Default)]
struct Answers {
    by_arguments: HashMap<Vec<ScalarValue>, Answer>,
    bytes: usize,
}

#[derive(Debug)]
struct Runner {
    apply: Apply,
    arguments: Vec<Arc<dyn PhysicalExpr>>,
    state: SessionState,
    /// `None` if each run may differ.
    answers: Option<Mutex<Answers>>,
}

impl Runner {
    fn arguments_of(&self, row: &RecordBatch) -> Result<Vec<ScalarValue>> {
        let value =
            |argument: &Arc<dyn PhysicalExpr>| ScalarValue::try_from_array(&argument.evaluate(row)?.into_array(1)?, 0);
        self.arguments.iter().map(|argument| value(argument).map(ScalarValue::compacted)).collect()
    }

    async fn rows(&self, arguments: &[ScalarValue]) -> Result<SendableRecordBatchStream> {
        let names = self.apply.arguments.iter().map(|(name, _)| &**name);
        let plan = bound(LogicalPlan::clone(&self.apply.subquery), &Vec::from_iter(names.zip(arguments)))?;
        run(&self.state, &plan).await
    }

    async fn value(&self, arguments: &[ScalarValue]) -> Result<Option<ScalarValue>> {
        let batches: Vec<RecordBatch> = self.rows(arguments).await?.try_collect().await?;
        if batches.iter().map(RecordBatch::num_rows).sum::<usize>() > 1 {
            return exec_err!("{MANY_ROWS}");
        }
        let only = batches.iter().find(|batch| batch.num_rows() > 0);
        only.map(|batch| ScalarValue::try_from_array(batch.column(0), 0).map(ScalarValue::compacted)).transpose()
    }

    async fn answer(&self, arguments: Vec<ScalarValue>) -> Result<Answer> {
        if let Some(known) =
            self.answers.as_ref().and_then(|answers| answers.lock().by_arguments.get(&arguments).cloned())
        {
            return Ok(known);
        }
        let null = || ScalarValue::try_from(self.apply.subquery.schema().field(0).data_type());
        let answer = match self.value(&arguments).await {
            Ok(value) => (value.map_or_else(null, Ok)?, None),
            Err(error) => match error.find_root() {
                DataFusionError::Execution(message) => (null()?, Some(message.clone())),
                _ => return Err(error),
            },
        };
        if let Some(mut answers) = self.answers.as_ref().map(Mutex::lock) {
            if answers.bytes > MOST_BYTES {
                *answers = Answers::default();
            }
            answers.bytes += ScalarValue::size_of_vec(&arguments) + answer.0.size();
            answers.by_arguments.insert(arguments, answer.clone());
        }
        Ok(answer)
    }

    async fn with_values(&self, batch: RecordBatch, schema: SchemaRef) -> Result<RecordBatch> {
        let mut answers = Vec::new();
        for row in 0..batch.num_rows() {
            answers.push(self.answer(self.arguments_of(&batch.slice(row, 1))?).await?);
        }
        let (values, failures): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
        let added = [ScalarValue::iter_to_array(values)?, Arc::new(StringArray::from(failures))];
        Ok(RecordBatch::try_new(schema, [batch.columns(), &added].concat())?)
    }

    async fn with_rows(&self, row: RecordBatch, schema: SchemaRef) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let partners = self.rows(&self.arguments_of(&row)?).await?;
        let mut partners = Box::pin(partners.try_filter(|batch| std::future::ready(batch.num_rows() > 0)).peekable());
        if self.apply.yields == Yield::RowsOrNulls && partners.as_mut().peek().await.is_none() {
            let nulls =
                schema.fields().iter().skip(row.num_columns()).map(|field| new_null_array(field.data_type(), 1));
            let columns = row.columns().iter().cloned().chain(nulls).collect();
            return Ok(stream::iter([Ok(RecordBatch::try_new(schema, columns)?)]).boxed());
        }
        let joined = partners.map(move |partners| {
            let partners = partners?;
            let copies = take_arrays(row.columns(), &UInt32Array::from_value(0, partners.num_rows()), None)?;
            Ok(RecordBatch::try_new(schema.clone(), [&copies, partners.columns()].concat())?)
        });
        Ok(joined.boxed())
    }
}

#[derive(Debug)]
struct ApplyExec {
    input: Arc<dyn ExecutionPlan>,
    runner: Arc<Runner>,
    properties: Arc<PlanProperties>,
}

impl ApplyExec {
    fn above(input: Arc<dyn ExecutionPlan>, runner: Arc<Runner>) -> Arc<dyn ExecutionPlan> {
        let (own, all) = (input.schema(), UserDefinedLogicalNodeCore::schema(&runner.apply).fields());
        let fields = Vec::from_iter(own.fields().iter().chain(&all[own.fields().len()..]).cloned());
        let schema = datafusion::arrow::datatypes::Schema::new_with_metadata(fields, own.metadata().clone());
        Arc::new(Self { properties: properties_above(&input, Arc::new(schema)), input, runner })
    }
}

impl DisplayAs for ApplyExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let names = Vec::from_iter(self.runner.apply.arguments.iter().map(|(name, _)| &**name));
        write!(f, "{}: for each of [{}]", self.name(), names.join(", "))
    }
}

impl ExecutionPlan for ApplyExec {
    fn name(&self) -> &str {
        "OverspillApply"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::above(inputs.swap_remove(0), self.runner.clone()))
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        apply_expression_roots(&self.runner.arguments, visit)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (runner, schema) = (self.runner.clone(), self.schema());
        let gives_values = matches!(runner.apply.yields, Yield::Value(_));
        let step = if gives_values { ROWS_AT_A_TIME } else { 1 };
        let slices = self.input.execute(partition, context)?.map_ok(move |batch| {
            let starts = (0..batch.num_rows()).step_by(step);
            stream::iter(starts.map(move |start| Ok(batch.slice(start, step.min(batch.num_rows() - start)))))
        });
        let batches = slices.try_flatten().and_then(move |slice| {
            let (runner, schema) = (runner.clone(), schema.clone());
            async move {
                // A run that never waits must still let the statement be dropped.
                tokio::task::yield_now().await;
                match gives_values {
                    true => Ok(stream::iter([runner.with_values(slice, schema).await]).boxed()),
                    false => runner.with_rows(slice, schema).await,
                }
            }
        });
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.try_flatten())))
    }
}
