//! DataFusion's CSV format, with the command's own choice of types and its guard.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::{GetExt, Statistics, internal_datafusion_err, plan_datafusion_err};
use datafusion::datasource::file_format::csv::{CsvFormat, CsvFormatFactory};
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::datasource::file_format::{FileFormat, FileFormatFactory};
use datafusion::datasource::physical_plan::{FileScanConfig, FileSinkConfig, FileSource};
use datafusion::datasource::sink::DataSinkExec;
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::Result;
use datafusion::object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use datafusion::physical_expr::LexRequirement;
use datafusion::physical_plan::ExecutionPlan;
use futures::{StreamExt, TryStreamExt};
use regex::Regex;

use super::sink::GuardedSink;
use super::survey::Survey;
use crate::failure::say;
use crate::formulas::{Formulas, Guard};

#[derive(Debug)]
pub struct CsvFiles(pub Formulas);

impl GetExt for CsvFiles {
    fn get_ext(&self) -> String {
        CsvFormatFactory::new().get_ext()
    }
}

impl FileFormatFactory for CsvFiles {
    fn create(&self, state: &dyn Session, options: &HashMap<String, String>) -> Result<Arc<dyn FileFormat>> {
        let plain = CsvFormatFactory::new().create(state, options)?;
        let plain = plain.downcast_ref::<CsvFormat>().ok_or_else(|| internal_datafusion_err!("no CSV format"))?;
        Ok(Arc::new(Format { plain: CsvFormat::default().with_options(plain.options().clone()), formulas: self.0 }))
    }

    fn default(&self) -> Arc<dyn FileFormat> {
        Arc::new(Format { plain: CsvFormat::default(), formulas: self.0 })
    }
}

#[derive(Debug)]
struct Format {
    plain: CsvFormat,
    formulas: Formulas,
}

#[async_trait]
impl FileFormat for Format {
    async fn infer_schema(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        files: &[ObjectMeta],
    ) -> Result<SchemaRef> {
        let mut options = self.plain.options().clone();
        if options.schema_infer_max_rec.is_some() {
            return self.plain.infer_schema(state, store, files).await;
        }
        options.has_header = options.has_header.or((!state.config_options().catalog.has_header).then_some(false));
        let nulls = options.null_regex.as_deref().map(Regex::new).transpose();
        let nulls = nulls.map_err(|error| plan_datafusion_err!("null_regex: {error}"))?;
        let (compression, mut survey) = (FileCompressionType::from(options.compression), Survey::new(options, nulls));
        let named = |file: &ObjectMeta, text| format!("{}, {text}", file.location.filename().unwrap_or_default());
        let in_file = |file, message| plan_datafusion_err!("{}", named(file, message));
        let Some(first) = files.first() else { return Err(plan_datafusion_err!("the CSV file is empty")) };
        for file in files {
            let stored = store.get(&file.location).await?.into_stream().err_into().boxed();
            let mut chunks = compression.convert_stream(stored)?;
            while let Some(chunk) = chunks.try_next().await? {
                survey.read(&chunk).map_err(|message| in_file(file, message))?;
            }
            survey.end_file().map_err(|message| in_file(file, message))?;
        }
        let (schema, notes) = survey.finish().map_err(|message| in_file(first, message))?;
        let place = |note| if files.len() == 1 { named(first, note) } else { format!("in one of the files, {note}") };
        notes.into_iter().for_each(|note| say(&format!("note: {}", place(note))));
        Ok(Arc::new(schema))
    }

    async fn create_writer_physical_plan(
        &self,
        input: Arc<dyn ExecutionPlan>,
        state: &dyn Session,
        config: FileSinkConfig,
        order: Option<LexRequirement>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let unguarded = config.table_partition_cols.iter().map(|(name, _)| name.clone()).collect();
        let writer = self.plain.create_writer_physical_plan(input.clone(), state, config, order.clone()).await?;
        let writer = writer.downcast_ref::<DataSinkExec>().ok_or_else(|| internal_datafusion_err!("no CSV sink"))?;
        let sink = GuardedSink { writer: writer.clone(), guard: Arc::new(Guard::new(self.formulas)), unguarded };
        Ok(Arc::new(DataSinkExec::new(input, Arc::new(sink), order)))
    }

    fn get_ext(&self) -> String {
        self.plain.get_ext()
    }

    fn get_ext_with_compression(&self, compression: &FileCompressionType) -> Result<String> {
        self.plain.get_ext_with_compression(compression)
    }

    fn compression_type(&self) -> Option<FileCompressionType> {
        self.plain.compression_type()
    }

    async fn infer_stats(
        &self,
        state: &dyn Session,
        store: &Arc<dyn ObjectStore>,
        schema: SchemaRef,
        file: &ObjectMeta,
    ) -> Result<Statistics> {
        self.plain.infer_stats(state, store, schema, file).await
    }

    async fn create_physical_plan(&self, state: &dyn Session, scan: FileScanConfig) -> Result<Arc<dyn ExecutionPlan>> {
        self.plain.create_physical_plan(state, scan).await
    }

    fn file_source(&self, schema: TableSchema) -> Arc<dyn FileSource> {
        self.plain.file_source(schema)
    }
}
