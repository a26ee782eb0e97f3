//! A node of a physical plan, made from a function, so that each of our operators needs none of the plumbing.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning, PhysicalExpr, PlanProperties,
    StatisticsArgs, coop, displayable,
};
use futures::StreamExt;

use super::batches::{Batches, with_schema};

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// Starts one partition, given the node's inputs.
type Run = dyn Fn(&[Plan], usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync;

#[derive(Clone)]
pub(crate) struct Operator {
    name: &'static str,
    details: String,
    properties: Arc<PlanProperties>,
    inputs: Vec<Plan>,
    rows: Precision<usize>,
    run: Arc<Run>,
}

impl Operator {
    /// A leaf with one partition.
    pub fn source(
        name: &'static str,
        rows: EquivalenceProperties,
        run: impl Fn(Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Self {
        let one = Partitioning::UnknownPartitioning(1);
        let properties = Arc::new(PlanProperties::new(rows, one, EmissionType::Incremental, Boundedness::Bounded));
        let run = Arc::new(move |_: &[Plan], _, context| run(context));
        Self { name, details: String::new(), properties, inputs: Vec::new(), rows: Precision::Absent, run }
    }

    /// Gives the same rows as `original`, from the same inputs. It states no needs, so the plan must be optimized.
    pub fn replacing(
        name: &'static str,
        original: &Plan,
        run: impl Fn(&[Plan], usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Self {
        let line = displayable(&**original).one_line().to_string();
        Self {
            name,
            details: line.split_once(": ").map_or("", |(_, details)| details).trim_end().to_owned(),
            properties: original.properties().clone(),
            inputs: original.children().into_iter().cloned().collect(),
            rows: Precision::Absent,
            run: Arc::new(run),
        }
    }

    /// Makes rows of `schema` from each partition of `input`. The optimizer may still change that input.
    pub fn extending(
        name: &'static str,
        input: Plan,
        schema: SchemaRef,
        run: impl Fn(&[Plan], usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Self {
        let (properties, run) = (properties_above(&input, schema), Arc::new(run));
        Self { name, details: String::new(), properties, inputs: vec![input], rows: Precision::Absent, run }
    }

    /// Passes on the batches of `input`, after showing each to `watch`.
    pub fn watching(
        name: &'static str,
        input: Plan,
        watch: impl Fn(&RecordBatch, &TaskContext) -> Result<()> + Clone + Send + Sync + 'static,
    ) -> Plan {
        Self::over(name, input, move |input, partition, context| {
            let (batches, watch) = (input.execute(partition, context.clone())?, watch.clone());
            Ok(batches.map(move |rows| rows.and_then(|rows| watch(&rows, &context).map(|()| rows))).boxed())
        })
    }

    /// Gives the same rows as `input`, which `run` starts.
    pub fn over(
        name: &'static str,
        input: Plan,
        run: impl Fn(&Plan, usize, Arc<TaskContext>) -> Result<Batches> + Send + Sync + 'static,
    ) -> Plan {
        let run: Arc<Run> = Arc::new(move |inputs, partition, context| run(&inputs[0], partition, context));
        let properties = input.properties().clone();
        Self { name, details: String::new(), properties, inputs: vec![input], rows: Precision::Absent, run }.into_plan()
    }

    pub fn with_details(self, details: String) -> Self {
        Self { details, ..self }
    }

    pub fn with_rows(self, rows: Precision<usize>) -> Self {
        Self { rows, ..self }
    }

    pub fn into_plan(self) -> Plan {
        Arc::new(self)
    }
}

/// Of a node that keeps the partitions of `input`, and promises no order.
pub(crate) fn properties_above(input: &Plan, schema: SchemaRef) -> Arc<PlanProperties> {
    let partitions = Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
    let rows = EquivalenceProperties::new(schema);
    Arc::new(PlanProperties::new(rows, partitions, input.pipeline_behavior(), input.boundedness()))
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for Operator {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match format {
            DisplayFormatType::TreeRender => f.write_str(&self.details),
            _ => write!(f, "{}: {}", self.name, self.details),
        }
    }
}

impl ExecutionPlan for Operator {
    fn name(&self) -> &str {
        self.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        self.inputs.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, inputs: Vec<Plan>) -> Result<Plan> {
        let partitions = |inputs: &[Plan]| inputs.first().map(|input| input.output_partitioning().partition_count());
        let properties = match partitions(&inputs) == partitions(&self.inputs) {
            true => self.properties.clone(),
            false => properties_above(&inputs[0], self.schema()),
        };
        Ok(Self { inputs, properties, ..Arc::unwrap_or_clone(self) }.into_plan())
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        Ok(coop::make_cooperative(with_schema(self.schema(), (self.run)(&self.inputs, partition, context)?)))
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(self.rows)))
    }
}
