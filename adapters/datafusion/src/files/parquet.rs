//! Where DataFusion would misread Parquet.

use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, make_array};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Float16Type, Float32Type, Float64Type};
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::filter_pushdown::{ChildFilterDescription, FilterDescription, FilterPushdownPhase};
use datafusion::physical_plan::{
    ChildStats, DisplayAs, DisplayFormatType, ExecutionPlan, PhysicalExpr, PlanProperties, StatisticsArgs,
};
use futures::StreamExt;

use crate::memory::{Plan, batch, with_schema};

/// Whether an option of Parquet's has an effect on reading. The others have one on writing.
pub(crate) fn is_for_reading(option: &str) -> bool {
    const READING: [&str; 15] = [
        "binary_as_string",
        "bloom_filter_on_read",
        "coerce_int96",
        "coerce_int96_tz",
        "enable_page_index",
        "enable_rle_to_dictionary",
        "force_filter_selections",
        "max_in_list_size",
        "max_predicate_cache_size",
        "metadata_size_hint",
        "pruning",
        "pushdown_filters",
        "reorder_filters",
        "schema_force_view_types",
        "skip_metadata",
    ];
    READING.contains(&option)
}

/// Keeps filters on floats out of `scan`. It would skip rows by the least and greatest value that a file states, and
/// those leave NaN out.
pub(super) fn keeping_nan(scan: Plan) -> Plan {
    match scan.schema().fields().iter().any(|field| has_floats(field.data_type())) {
        true => Arc::new(KeepNan(scan)),
        false => scan,
    }
}

fn has_floats(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => has_floats(values),
        other => other.is_floating() || other.is_nested(),
    }
}

/// Arrow would sort a NaN whose sign bit is set below all numbers, and tell it from other NaNs.
fn with_plain_nan(column: ArrayRef) -> Result<ArrayRef> {
    fn plain<T: ArrowPrimitiveType>(floats: &ArrayRef, nan: T::Native) -> ArrayRef {
        let is_nan = |float: T::Native| float.partial_cmp(&float).is_none();
        Arc::new(floats.as_primitive::<T>().unary::<_, T>(|float| if is_nan(float) { nan } else { float }))
    }
    Ok(match column.data_type() {
        DataType::Float64 => plain::<Float64Type>(&column, f64::NAN),
        DataType::Float32 => plain::<Float32Type>(&column, f32::NAN),
        DataType::Float16 => plain::<Float16Type>(&column, <Float16Type as ArrowPrimitiveType>::Native::NAN),
        nested if has_floats(nested) => {
            let data = column.to_data();
            let parts = data.child_data().iter().map(|part| Ok(with_plain_nan(make_array(part.clone()))?.to_data()));
            let parts = parts.collect::<Result<_>>()?;
            make_array(data.into_builder().child_data(parts).build()?)
        }
        _ => column,
    })
}

#[derive(Debug)]
struct KeepNan(Plan);

impl DisplayAs for KeepNan {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for KeepNan {
    fn name(&self) -> &str {
        "OverspillKeepNan"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        vec![&self.0]
    }

    fn with_new_children(self: Arc<Self>, mut inputs: Vec<Plan>) -> Result<Plan> {
        Ok(Arc::new(Self(inputs.swap_remove(0))))
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false]
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn gather_filters_for_pushdown(
        &self,
        _: FilterPushdownPhase,
        filters: Vec<Arc<dyn PhysicalExpr>>,
        _: &ConfigOptions,
    ) -> Result<FilterDescription> {
        let schema = self.schema();
        let safe = (0..schema.fields().len()).filter(|column| !has_floats(schema.field(*column).data_type()));
        let child = ChildFilterDescription::from_child_with_column_mapping(
            &filters,
            safe.map(|column| (column, column)).collect(),
            &self.0,
        )?;
        Ok(FilterDescription::new().with_child(child))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let batches = self.0.execute(partition, context)?.map(|rows| {
            let (schema, columns, len) = rows?.into_parts();
            batch(schema, columns.into_iter().map(with_plain_nan).collect::<Result<_>>()?, len)
        });
        Ok(with_schema(self.schema(), batches.boxed()))
    }

    fn child_stats_requests(&self, partition: Option<usize>) -> Vec<ChildStats> {
        vec![ChildStats::At(partition)]
    }

    fn statistics_from_inputs(&self, inputs: &[Arc<Statistics>], _: &StatisticsArgs) -> Result<Arc<Statistics>> {
        Ok(inputs[0].clone())
    }
}
