//! `COPY` to CSV and JSON. DataFusion deals the rows out to files, and our encoders write each.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use async_trait::async_trait;
use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::exec_datafusion_err;
use datafusion::common::runtime::{JoinSet, SpawnedTask};
use datafusion::datasource::file_format::write::demux::DemuxedStreamReceiver;
use datafusion::datasource::file_format::write::{ObjectWriterBuilder, get_writer_schema};
use datafusion::datasource::physical_plan::{FileSink, FileSinkConfig};
use datafusion::datasource::sink::DataSink;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::object_store::ObjectStore;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType};
use overspill::command::output::sheet::Cell;
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc::Receiver;

use super::encode::{CsvEncoder, JsonEncoder, for_each_row};
use super::options::{CsvFormat, TextFormat};

/// What a local file buffers. An object store needs larger parts.
const LOCAL_BUFFER_BYTES: usize = 256 << 10;

#[derive(Debug)]
pub(crate) struct TextSink {
    pub config: FileSinkConfig,
    pub format: Arc<TextFormat>,
}

#[async_trait]
impl FileSink for TextSink {
    fn config(&self) -> &FileSinkConfig {
        &self.config
    }

    async fn spawn_writer_tasks_and_join(
        &self,
        context: &Arc<TaskContext>,
        dealer: SpawnedTask<Result<()>>,
        mut files: DemuxedStreamReceiver,
        store: Arc<dyn ObjectStore>,
    ) -> Result<u64> {
        let (schema, mut writers) = (get_writer_schema(&self.config), JoinSet::new());
        let buffer_bytes = match self.config.table_paths[0].scheme() {
            "file" => LOCAL_BUFFER_BYTES,
            _ => context.session_config().options().execution.objectstore_writer_buffer_size,
        };
        while let Some((file, batches)) = files.recv().await {
            let out = ObjectWriterBuilder::new(self.format.compression, &file.path, store.clone())
                .with_buffer_size(Some(buffer_bytes))
                .with_compression_level(self.format.compression_level)
                .with_bytes_written_counter(file.size)
                .build()?;
            writers.spawn(write_file(self.format.clone(), schema.clone(), batches, out));
        }
        // A writer's failure stops the dealer too, and is the cause.
        let mut rows = 0;
        while let Some(written) = writers.join_next().await {
            rows += written.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
        }
        dealer.join_unwind().await.map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))??;
        Ok(rows)
    }
}

async fn write_file(
    format: Arc<TextFormat>,
    schema: SchemaRef,
    mut batches: Receiver<RecordBatch>,
    mut out: Box<dyn AsyncWrite + Send + Unpin>,
) -> Result<u64> {
    let (mut rows, mut text, json) = (0, Vec::new(), JsonEncoder::new(&schema));
    let mut csv = format.csv.as_ref().map(|format| {
        let encoder = CsvEncoder::new(&schema, format.style.clone());
        (format, if format.has_header { encoder } else { encoder.without_header() })
    });
    while let Some(batch) = batches.recv().await {
        match &mut csv {
            Some((format, encoder)) => write_csv(format, encoder, &batch, &mut text)?,
            None => json.write(&batch, &mut text)?,
        }
        out.write_all(&text).await?;
        text.clear();
        rows += batch.num_rows() as u64;
    }
    if let Some((_, encoder)) = csv {
        let advice = "add a column, write JSON or Parquet, or name a text for NULL with OPTIONS (null_value 'NA')";
        encoder.sheet.check_nulls(advice).map_err(|failure| exec_datafusion_err!("{failure}"))?;
        format.guarded_cells.fetch_add(encoder.sheet.guarded_cells(), Relaxed);
    }
    out.shutdown().await?;
    Ok(rows)
}

fn write_csv(format: &CsvFormat, encoder: &mut CsvEncoder, batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    if !format.trims_start && !format.trims_end {
        return encoder.write(batch, &format.formats(), out);
    }
    encoder.write_header_once(out)?;
    for_each_row(batch, &format.formats(), |cells| {
        let trimmed = cells.iter().map(|cell| {
            let Cell::Text(text) = *cell else { return *cell };
            let text = if format.trims_start { text.trim_start() } else { text };
            Cell::Text(if format.trims_end { text.trim_end() } else { text })
        });
        Ok(encoder.sheet.write_row(out, &Vec::from_iter(trimmed))?)
    })
}

#[async_trait]
impl DataSink for TextSink {
    fn schema(&self) -> &SchemaRef {
        self.config.output_schema()
    }

    async fn write_all(&self, batches: SendableRecordBatchStream, context: &Arc<TaskContext>) -> Result<u64> {
        FileSink::write_all(self, batches, context).await
    }
}

impl DisplayAs for TextSink {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.config.original_url)
    }
}
