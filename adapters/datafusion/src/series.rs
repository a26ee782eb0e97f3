//! `generate_series` for each row of an input. It gives a batch at a time, however long a series is.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use datafusion::arrow::compute::take_arrays;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{DFSchema, DFSchemaRef, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, ExprSchemable, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::PhysicalExprRef;
use futures::{StreamExt, TryStreamExt, stream};

use crate::memory::{Operator, Plan, batch};
use crate::values::{Steps, Zone, array_of, each_row};

/// Adds a column for each series. They run side by side, and one that has ended gives NULL.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Series {
    input: LogicalPlan,
    names: Vec<String>,
    /// The start, the end and the step of each in turn.
    bounds: Vec<Expr>,
    zone: Zone,
    schema: DFSchemaRef,
}

impl Series {
    pub fn new(input: LogicalPlan, names: Vec<String>, bounds: Vec<Expr>, zone: Zone) -> Result<Self> {
        let mut fields = Vec::from_iter(input.schema().iter().map(|(table, field)| (table.cloned(), field.clone())));
        for (name, start) in names.iter().zip(bounds.iter().step_by(3)) {
            fields.push((None, Arc::new(Field::new(name, start.get_type(input.schema())?, true))));
        }
        let schema = Arc::new(DFSchema::new_with_metadata(fields, input.schema().metadata().clone())?);
        Ok(Self { input, names, bounds, zone, schema })
    }

    /// `compile` is for an expression over the input.
    pub fn operator(&self, input: Plan, compile: impl Fn(&Expr) -> Result<PhysicalExprRef>) -> Result<Plan> {
        let (own, zone) = (input.schema(), self.zone);
        let bounds: Arc<[PhysicalExprRef]> = self.bounds.iter().map(compile).collect::<Result<_>>()?;
        let fields = Vec::from_iter(own.fields().iter().chain(&self.schema.fields()[own.fields().len()..]).cloned());
        let schema = Arc::new(Schema::new_with_metadata(fields, own.metadata().clone()));
        let operator =
            Operator::extending("OverspillSeries", input, schema.clone(), move |inputs, partition, context| {
                let (bounds, schema, batch_rows) =
                    (bounds.clone(), schema.clone(), context.session_config().batch_size());
                let expanded = inputs[0].execute(partition, context)?.map(move |rows| {
                    let mut expansion = Expansion::new(rows?, &bounds, &zone, schema.clone())?;
                    Ok::<_, datafusion::error::DataFusionError>(stream::iter(std::iter::from_fn(move || {
                        expansion.next_batch(batch_rows).transpose()
                    })))
                });
                Ok(expanded.try_flatten().boxed())
            });
        Ok(operator.with_details(self.names.join(", ")).into_plan())
    }
}

/// One batch of the input, on its way out.
struct Expansion {
    rows: RecordBatch,
    /// For each series, and each row. `None` where a bound is NULL.
    steps: Vec<Vec<Option<Steps>>>,
    row: usize,
    schema: SchemaRef,
}

impl Expansion {
    fn new(rows: RecordBatch, bounds: &[PhysicalExprRef], zone: &Zone, schema: SchemaRef) -> Result<Self> {
        let bounds = bounds.iter().map(|bound| bound.evaluate(&rows)?.into_array(rows.num_rows()));
        let bounds = bounds.collect::<Result<Vec<ArrayRef>>>()?;
        let steps = bounds.chunks(3).map(|bounds| each_row(bounds, |row| Steps::new(row, zone)));
        Ok(Self { steps: steps.collect::<Result<_>>()?, rows, row: 0, schema })
    }

    fn next_batch(&mut self, most_rows: usize) -> Result<Option<RecordBatch>> {
        let (mut sources, mut values) = (Vec::new(), vec![Vec::new(); self.steps.len()]);
        while sources.len() < most_rows && self.row < self.rows.num_rows() {
            for (steps, values) in self.steps.iter_mut().zip(&mut values) {
                values.push(steps[self.row].as_mut().and_then(Steps::next));
            }
            if values.iter().any(|values| values[sources.len()].is_some()) {
                sources.push(self.row as u32);
            } else {
                values.iter_mut().for_each(|values| values.truncate(sources.len()));
                self.row += 1;
            }
        }
        let count = sources.len();
        let mut columns = take_arrays(self.rows.columns(), &UInt32Array::from(sources), None)?;
        for values in values {
            columns.push(array_of(&mut values.into_iter().map(Ok), self.schema.field(columns.len()).data_type())?);
        }
        (count > 0).then(|| batch(self.schema.clone(), columns, count)).transpose()
    }
}

impl From<Series> for LogicalPlan {
    fn from(series: Series) -> Self {
        Self::Extension(Extension { node: Arc::new(series) })
    }
}

impl PartialOrd for Series {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self == other).then_some(Ordering::Equal)
    }
}

impl UserDefinedLogicalNodeCore for Series {
    fn name(&self) -> &str {
        "Series"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.bounds.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Series: {}", self.names.join(", "))
    }

    fn with_exprs_and_inputs(&self, bounds: Vec<Expr>, inputs: Vec<LogicalPlan>) -> Result<Self> {
        let Ok([input]) = <[_; 1]>::try_from(inputs) else { return internal_err!("Series has one input") };
        Self::new(input, self.names.clone(), bounds, self.zone)
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![wanted.iter().copied().filter(|column| *column < self.input.schema().fields().len()).collect()])
    }
}
