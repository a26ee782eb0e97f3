//! COPY to CSV, with its text guarded.

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, AsArray, LargeStringArray, RecordBatch};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use futures::StreamExt;

use crate::formulas::Guard;

#[derive(Debug)]
pub(super) struct GuardedSink {
    pub writer: DataSinkExec,
    pub guard: Arc<Guard>,
    /// The columns of PARTITIONED BY, which name folders.
    pub unguarded: Vec<String>,
}

impl DisplayAs for GuardedSink {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.writer.sink().fmt_as(format, f)
    }
}

#[async_trait]
impl DataSink for GuardedSink {
    fn schema(&self) -> &SchemaRef {
        self.writer.sink().schema()
    }

    async fn write_all(&self, batches: SendableRecordBatchStream, context: &Arc<TaskContext>) -> Result<u64> {
        let (fields, texts): (Vec<_>, Vec<_>) = batches.schema().fields().iter().map(|f| self.guarded(f)).unzip();
        let (schema, guard) = (Arc::new(Schema::new(fields)), self.guard.clone());
        let guarded = RecordBatchStreamAdapter::new(
            schema.clone(),
            batches.map(move |batch| {
                let (_, columns, _) = batch?.into_parts();
                let columns = columns.into_iter().zip(&texts).map(|(column, is_text)| match is_text {
                    true => guard_texts(&guard, &column),
                    false => Ok(column),
                });
                Ok(RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?)
            }),
        );
        self.writer.sink().write_all(Box::pin(guarded), context).await.inspect(|_| self.guard.report())
    }
}

impl GuardedSink {
    /// The field as it is written, and whether its values need guarding.
    fn guarded(&self, field: &Field) -> (Field, bool) {
        if self.unguarded.contains(field.name()) {
            return (field.clone(), false);
        }
        let named = field.clone().with_name(self.guard.apply(field.name()));
        match field.data_type() {
            DataType::Dictionary(_, values) if values.is_string() => (named.with_data_type(DataType::LargeUtf8), true),
            other if other.is_string() => (named.with_data_type(DataType::LargeUtf8), true),
            _ => (named, false),
        }
    }
}

fn guard_texts(guard: &Guard, column: &ArrayRef) -> Result<ArrayRef> {
    let texts = cast(column, &DataType::LargeUtf8)?;
    let guarded = texts.as_string::<i64>().iter().map(|text| text.map(|text| guard.apply(text)));
    Ok(Arc::new(guarded.collect::<LargeStringArray>()))
}
