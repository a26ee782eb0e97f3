//! The scan, as a node of DataFusion's plans.

use std::fmt;
use std::sync::Arc;

use datafusion::catalog::Session;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::common::{Statistics, internal_datafusion_err};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::Expr;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalSortExpr};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::expressions::Column;
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PhysicalExpr, PlanProperties, SortOrderPushdownResult,
    StatisticsArgs, coop,
};
use futures::{TryStreamExt, stream};
use overspill::Scan;
use tokio::sync::OnceCell;

use super::access::{Access, Choice, SEEK_COST, ordering_index};
use super::batches::Batches;
use super::filter::Selection;
use super::join_keys::{JoinKey, JoinKeys};
use super::order::{Direction, direction_for};
use super::source::{IndexShape, Source};
use crate::blocking;

#[derive(Clone, Debug)]
pub(crate) struct ScanExec {
    source: Arc<dyn Source>,
    selection: Arc<Selection>,
    choice: Arc<Choice>,
    /// Set once a sort relies on the scan's order.
    direction: Option<Direction>,
    /// For each partition.
    limit: Option<usize>,
    batch_bytes: usize,
    /// Of the joins that need only the rows which have a partner.
    join_keys: Vec<Arc<JoinKeys>>,
    /// The way that those keys open, if it is cheaper. All partitions must agree, and then the first takes it alone.
    lookups: Arc<OnceCell<Option<Access>>>,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    pub async fn plan(
        state: &dyn Session,
        source: Arc<dyn Source>,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
        batch_bytes: usize,
    ) -> Result<Self> {
        let columns = projection.map_or_else(|| (0..source.schema().fields().len()).collect(), <[usize]>::to_vec);
        let selection = Arc::new(Selection::new(state, source.schema(), columns, filters)?);
        let (most_partitions, batch_rows) = (state.config().target_partitions(), state.config().batch_size());
        let needs_one_batch = filters.is_empty() && limit.is_some_and(|limit| limit <= batch_rows);
        let most_partitions = if needs_one_batch { 1 } else { most_partitions as u64 };
        let choice = blocking::spawn({
            let (source, selection) = (source.clone(), selection.clone());
            move || Choice::new(&*source, &selection, most_partitions, batch_rows as u64)
        });
        let choice = Arc::new(choice.await?);
        let properties = properties(&selection, &choice, &[]);
        let metrics = ExecutionPlanMetricsSet::new();
        let (join_keys, lookups) = Default::default();
        Ok(Self {
            source,
            selection,
            choice,
            direction: None,
            limit,
            batch_bytes,
            join_keys,
            lookups,
            properties,
            metrics,
        })
    }

    /// An index in which `keys` can be looked up. Under a limit or a sort, the scan must keep to its own way.
    pub(super) fn index_for(&self, keys: &[JoinKey]) -> Option<&IndexShape> {
        let columns =
            Vec::from_iter(keys.iter().filter_map(|key| self.source.schema().index_of(key.field.name()).ok()));
        let is_free = self.limit.is_none() && self.direction.is_none() && self.most_lookups() > 0;
        ordering_index(&*self.source, &self.selection.filters, &columns).filter(|_| is_free)
    }

    /// More would cost more than the scan does.
    pub(super) fn most_lookups(&self) -> u64 {
        self.choice.access.cost() / SEEK_COST
    }

    pub(super) fn with_join_keys(mut self, keys: Arc<JoinKeys>) -> Self {
        self.join_keys.push(keys);
        self
    }

    async fn lookups(&self) -> Result<Option<&Access>> {
        let choose = || async {
            let filters = Vec::from_iter(self.join_keys.iter().flat_map(|keys| keys.take_filters()));
            if filters.is_empty() {
                return Ok(None);
            }
            let Self { source, selection, choice, .. } = self.clone();
            blocking::spawn(move || choice.access.improved(&*source, &selection.filters, filters)).await
        };
        self.lookups.get_or_try_init(choose).await.map(Option::as_ref)
    }

    async fn batches(self, partition: usize, batch_rows: usize) -> Result<Batches> {
        let (access, ranges) = match self.lookups().await? {
            Some(access) => (access, if partition == 0 { &access.ranges.keys[..] } else { &[] }),
            None => {
                let ranges = self.choice.partitions.get(partition);
                (
                    &self.choice.access,
                    &ranges.ok_or_else(|| internal_datafusion_err!("the scan has no partition {partition}"))?[..],
                )
            }
        };
        let scans = ranges.iter().map(|range| Scan::bounds(range.clone()));
        let scans: Vec<_> = match self.direction {
            Some(Direction::Reverse) => scans.rev().map(Scan::reverse).collect(),
            _ => scans.collect(),
        };
        Ok(Batches {
            reader: self.source.reader(&self.selection.read_columns)?,
            path: access.path(),
            scans: scans.into_iter(),
            selection: self.selection.clone(),
            batch_rows,
            batch_bytes: self.batch_bytes,
            wanted_rows: self.limit.unwrap_or(usize::MAX),
            metrics: BaselineMetrics::new(&self.metrics, partition),
            rows_read: MetricBuilder::new(&self.metrics).counter("rows_read", partition),
        })
    }

    /// What EXPLAIN shows.
    fn details(&self) -> Vec<(&'static str, String)> {
        let (access, selection) = (&self.choice.access, &self.selection);
        let names: Vec<_> = selection.output_schema.fields().iter().map(|field| field.name().as_str()).collect();
        let filters: Vec<_> = selection.filters.iter().map(|filter| filter.human_display().to_string()).collect();
        let order = |direction| if direction == Direction::Forward { "ascending" } else { "descending" }.to_owned();
        let details = [
            ("table", Some(self.source.name().to_owned())),
            ("index", access.index.as_ref().map(|index| index.name.clone())),
            ("ranges", (access.ranges.narrowed_columns > 0).then(|| access.ranges.keys.len().to_string())),
            ("join_index", self.join_keys.first().and_then(|keys| Some(self.index_for(&keys.keys)?.name.clone()))),
            ("order", self.direction.map(order)),
            ("columns", Some(format!("[{}]", names.join(", ")))),
            ("filters", (!filters.is_empty()).then(|| format!("[{}]", filters.join(", ")))),
            ("limit", self.limit.map(|limit| limit.to_string())),
            ("partitions", Some(self.choice.partitions.len().to_string())),
        ];
        details.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }
}

fn properties(selection: &Selection, choice: &Choice, order: &[PhysicalSortExpr]) -> Arc<PlanProperties> {
    let orderings = (!order.is_empty()).then(|| order.to_vec());
    let equivalences = EquivalenceProperties::new_with_orderings(selection.output_schema.clone(), orderings);
    let partitioning = Partitioning::UnknownPartitioning(choice.partitions.len());
    let properties = PlanProperties::new(equivalences, partitioning, EmissionType::Incremental, Boundedness::Bounded);
    Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative))
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let details: Vec<_> = self.details().iter().map(|(name, value)| format!("{name}={value}")).collect();
        match format {
            DisplayFormatType::TreeRender => f.write_str(&details.join("\n")),
            _ => write!(f, "{}: {}", self.name(), details.join(", ")),
        }
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        "OverspillScan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        datafusion::physical_plan::apply_expression_roots(&self.selection.predicates, visit)
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        // Only when it is first asked for a row does it know a join's keys.
        let batches = stream::once(self.clone().batches(partition, context.session_config().batch_size()));
        let batches = batches.map_ok(Batches::into_stream).try_flatten();
        Ok(coop::make_cooperative(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches))))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let (partitions, mut rows) = (self.choice.partitions.len(), self.choice.rows);
        if let Some(limit) = self.limit {
            rows = rows.map(|rows| rows.min(limit.saturating_mul(partitions)));
        }
        if partitions > 1 && (self.limit.is_some() || args.partition().is_some()) {
            rows = rows.map(|rows| rows / args.partition().map_or(1, |_| partitions)).to_inexact();
        }
        Ok(Arc::new(Statistics::new_unknown(&self.schema()).with_num_rows(rows)))
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn ExecutionPlan>> {
        let limit = [limit, self.limit].into_iter().flatten().min();
        Some(Arc::new(Self { limit, ..self.clone() }))
    }

    fn try_pushdown_sort(&self, order: &[PhysicalSortExpr]) -> Result<SortOrderPushdownResult<Arc<dyn ExecutionPlan>>> {
        let column_of = |sort: &PhysicalSortExpr| {
            Some((*self.selection.output_columns.get(sort.expr.downcast_ref::<Column>()?.index())?, sort.options))
        };
        // Under a limit, or another sort, the order decides which rows there are.
        let is_free = self.limit.is_none() && self.direction.is_none();
        let columns = order.iter().map(column_of).collect::<Option<Vec<_>>>().filter(|_| is_free);
        let sorted = columns.and_then(|columns| {
            let mut accesses = [&self.choice.access].into_iter().chain(&self.choice.alternatives);
            accesses.find_map(|access| Some((access.clone(), direction_for(&*self.source, access, &columns)?)))
        });
        let Some((access, direction)) = sorted else { return Ok(SortOrderPushdownResult::Unsupported) };
        let partitions = vec![access.ranges.keys.clone()];
        let choice = Arc::new(Choice { access, partitions, alternatives: Vec::new(), rows: self.choice.rows });
        let properties = properties(&self.selection, &choice, order);
        let inner = Arc::new(Self { choice, direction: Some(direction), properties, ..self.clone() });
        Ok(SortOrderPushdownResult::Exact { inner })
    }
}
