//! Window functions within the memory limit. DataFusion's operators hold a whole input, or all rows that tie.
//!
//! The rows come sorted by partition. One that fits in memory goes to DataFusion's functions as they are. A larger one
//! is spooled to a file, which is then read once for each function and once for the rows themselves.

mod function;
mod large;
mod running;
mod sliding;

use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use futures::{StreamExt, TryStreamExt, stream};

use self::function::Function;
pub(super) use self::function::may_hold_many_rows;
use super::batches::{Batches, Out, batch, compact, generate, slices};
use super::groups::{Cut, Groups, joined};
use super::operator::{Operator, Plan};
use super::spool::{Sizes, Spool, SpoolWriter};

const NAME: &str = "OverspillWindow";

pub(super) fn spilling(plan: &Plan, functions: &[Function]) -> Plan {
    let (functions, schema) = (functions.to_vec(), plan.schema());
    let operator = Operator::replacing(NAME, plan, move |inputs, partition, context| {
        let input = inputs[0].execute(partition, context.clone())?;
        let window = Window { functions: functions.clone(), input: input.schema(), output: schema.clone(), context };
        Ok(generate(async move |mut out| window.run(input.boxed(), &mut out).await))
    });
    operator.into_plan()
}

struct Window {
    functions: Vec<Function>,
    input: SchemaRef,
    output: SchemaRef,
    context: Arc<TaskContext>,
}

impl Window {
    async fn run(&self, mut input: Batches, out: &mut Out) -> Result<()> {
        let (mut partitions, mut open) = (Groups::new(self.functions[0].partition_by().to_vec()), self.spool());
        while let Some(rows) = input.try_next().await? {
            let Some(Cut { continues, mut whole, last }) = partitions.cut(&rows)? else { continue };
            if continues && !whole.is_empty() {
                open.write(rows.slice(0, whole.remove(0).end))?;
            }
            if !continues || last.start > 0 {
                self.evaluate_spooled(std::mem::replace(&mut open, self.spool()).finish()?, out).await?;
            }
            self.evaluate(&rows, &whole, out).await?;
            open.write(rows.slice(last.start, last.len()))?;
        }
        drop(input);
        self.evaluate_spooled(open.finish()?, out).await
    }

    fn spool(&self) -> SpoolWriter {
        // The rows, their copy as one batch, and a `ScalarValue` for each.
        SpoolWriter::new(NAME, self.input.clone(), |bytes, rows| 2 * bytes + 96 * rows, &self.context)
    }

    async fn evaluate_spooled(&self, partition: Spool, out: &mut Out) -> Result<()> {
        if partition.rows == 0 {
            return Ok(());
        }
        if let Some(batches) = partition.in_memory() {
            return self
                .evaluate(&concat_batches(&self.input, batches)?, std::slice::from_ref(&(0..partition.rows)), out)
                .await;
        }
        let columns = self.functions.iter().map(|function| large::values(function, &partition, &self.context));
        let (mut columns, mut batches) = (columns.collect::<Result<Vec<_>>>()?, partition.read());
        while let Some(rows) = batches.try_next().await? {
            let mut arrays = rows.columns().to_vec();
            for column in &mut columns {
                arrays.push(column.take(rows.num_rows()).await?);
            }
            self.send(arrays, rows.num_rows(), out).await?;
        }
        Ok(())
    }

    /// `partitions` are whole, and follow one another.
    async fn evaluate(&self, rows: &RecordBatch, partitions: &[Range<usize>], out: &mut Out) -> Result<()> {
        let (Some(first), Some(last)) = (partitions.first(), partitions.last()) else { return Ok(()) };
        let mut arrays = rows.slice(first.start, last.end - first.start).columns().to_vec();
        for function in &self.functions {
            let parts = partitions.iter().map(|range| function.evaluate(&rows.slice(range.start, range.len())));
            arrays.push(joined(&parts.collect::<Result<Vec<_>>>()?)?);
        }
        self.send(arrays, last.end - first.start, out).await
    }

    async fn send(&self, arrays: Vec<ArrayRef>, rows: usize, out: &mut Out) -> Result<()> {
        let (all, step) = (batch(self.output.clone(), arrays, rows)?, self.context.session_config().batch_size());
        let bytes = Sizes::of(&self.context).batch_bytes();
        let parts =
            (0..rows).step_by(step).flat_map(move |start| slices(all.slice(start, step.min(rows - start)), bytes));
        out.send_all(stream::iter(parts).map(|part| Ok(compact(part)?.0)).boxed()).await
    }
}
