//! Files as a table. Its columns are found once, and its files anew for each scan.

use std::collections::HashSet;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{AsArray, RecordBatch, StringViewArray};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{DFSchema, ScalarValue, Statistics, internal_datafusion_err, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::{FileGroup, FileScanConfigBuilder};
use datafusion::datasource::table_schema::TableSchema;
use datafusion::error::{DataFusionError, Result};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_cols;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::object_store::ObjectStoreExt;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::empty::EmptyExec;
use futures::{StreamExt, TryStreamExt, stream};
use overspill::command::output::counted;

use super::kind::Kind;
use super::location::{File, Location, Reach};
use super::options::Options;
use super::parquet::{is_for_reading, keeping_nan};
use super::read::{ReadOptions, Source, TextTable, from_text};
use super::settings::FileSettings;
use crate::memory::{Operator, Plan, batch};
use crate::scan::is_applied_by_scans;
use crate::values::Zone;

/// The start of a file in the format that came before Arrow's own.
const FEATHER_1: &[u8] = b"FEA1";

pub(crate) struct Request {
    pub kind: Kind,
    pub locations: Vec<Location>,
    /// With the partitions among them. `None` if they are to be found.
    pub columns: Option<SchemaRef>,
    /// Empty if they are to be found, or if there are none.
    pub partitions: Vec<String>,
    pub options: Options,
}

impl Request {
    pub fn new(kind: Kind, location: Location) -> Self {
        Self { kind, locations: vec![location], columns: None, partitions: Vec::new(), options: Options::default() }
    }
}

#[derive(Debug)]
pub(crate) struct FileTable {
    places: Places,
    /// The files' own columns, and then the partitions.
    schema: TableSchema,
    reader: Reader,
}

#[derive(Debug)]
enum Reader {
    Text(Arc<TextTable>),
    Binary(Arc<dyn FileFormat>),
}

#[derive(Debug)]
struct Places {
    kind: Kind,
    locations: Vec<Location>,
    has_declared_columns: bool,
}

impl Places {
    /// The files to read, and those that are passed over.
    async fn files(&self, state: &dyn Session) -> Result<(Vec<File>, Vec<File>)> {
        let (mut files, mut seen) = (Vec::new(), HashSet::new());
        for location in &self.locations {
            files.extend(location.files(state).await?);
        }
        if let Some(file) = files.iter().find(|file| !seen.insert(&file.meta.location)) {
            return plan_err!("the locations name {} twice", file.name);
        }
        let is_of_kind = |file: &File| Kind::of_file(&file.name).map(|kind| kind.is_like(self.kind));
        let takes_unknown = self.has_declared_columns || !files.iter().any(|file| is_of_kind(file) == Some(true));
        Ok(files.into_iter().partition(|file| match file.reach {
            Reach::Named => true,
            Reach::InFolder => is_of_kind(file).unwrap_or(takes_unknown),
            Reach::InSubfolder => false,
        }))
    }

    /// The same, with a note on those passed over, and an error for a location that has none.
    async fn first_look(&self, state: &dyn Session) -> Result<Vec<File>> {
        let (files, others) = self.files(state).await?;
        if let Some(other) = others.first() {
            let (count, word) = (counted(others.len() as u64, "file"), self.kind.word());
            let cause = if other.reach == Reach::InSubfolder {
                "is in a subfolder".into()
            } else {
                format!("is not named as {word}")
            };
            FileSettings::of(state.config()).note(&format!("passed over {count}: {} {cause}", other.name));
        }
        // With declared columns, a mistyped path would be an empty table.
        for Location { name, url, .. } in &self.locations {
            let is_folder = url.is_collection() && url.get_glob().is_none();
            let has_files = files.iter().any(|file| url.strip_prefix(&file.meta.location).is_some());
            if !has_files && (!self.has_declared_columns || !(is_folder || url.get_glob().is_some())) {
                return match is_folder {
                    true => plan_err!("the folder {name:?} has no {} file", self.kind.word()),
                    false => plan_err!("there is no file or folder {name:?}"),
                };
            }
        }
        Ok(files)
    }

    /// DataFusion's errors name no file, so after one, each file is tried beside the first.
    async fn columns_of(&self, state: &dyn Session, format: &dyn FileFormat, files: &[File]) -> Result<SchemaRef> {
        let (store, metas) = (&self.locations[0].store, Vec::from_iter(files.iter().map(|file| file.meta.clone())));
        let all = format.infer_schema(state, store, &metas).await;
        for file in if all.is_err() { files } else { &[] } {
            if let Err(error) = format.infer_schema(state, store, &[metas[0].clone(), file.meta.clone()]).await {
                let start = store.get_range(&file.meta.location, 0..FEATHER_1.len() as u64).await;
                let cause = match error.find_root() {
                    _ if start.is_ok_and(|start| start == FEATHER_1) => "it is Feather 1; save it as version 2".into(),
                    // Its usual text would call a damaged file a bug.
                    DataFusionError::Internal(cause) => cause.into(),
                    other => other.message(),
                };
                return plan_err!("could not read {} as {}: {cause}", file.name, self.kind.word());
            }
        }
        all
    }

    fn source(&self, file: &File) -> Source {
        Source::Stored {
            name: file.name.clone(),
            store: self.locations[0].store.clone(),
            path: file.meta.location.clone(),
        }
    }
}

/// The files of `kind` at a location, of which there must be some.
pub(crate) async fn files_to_read(state: &dyn Session, kind: Kind, location: Location) -> Result<Vec<Source>> {
    let places = Places { kind, locations: vec![location], has_declared_columns: false };
    Ok(places.first_look(state).await?.iter().map(|file| places.source(file)).collect())
}

impl FileTable {
    pub async fn open(state: &dyn Session, request: Request) -> Result<Self> {
        let Request { kind, locations, columns, partitions, mut options } = request;
        if locations.iter().any(|location| location.url.object_store() != locations[0].url.object_store()) {
            return plan_err!("the locations of a table must be in one object store");
        }
        let places = Places { kind, locations, has_declared_columns: columns.is_some() };
        let files = places.first_look(state).await?;
        let own = columns.as_ref().map(|columns| {
            let own = columns.fields().iter().filter(|field| !partitions.contains(field.name()));
            Arc::new(Schema::new(Vec::from_iter(own.cloned())))
        });
        let (reader, own) = match kind {
            Kind::Csv | Kind::Tsv | Kind::Json => {
                let options = ReadOptions::new(state, kind, options)?;
                let table = match own {
                    Some(own) => TextTable::declared(options, own),
                    None => TextTable::survey(options, files.iter().map(|file| places.source(file)).collect()).await?,
                };
                let own = table.schema().clone();
                (Reader::Text(Arc::new(table)), own)
            }
            Kind::Parquet | Kind::Arrow => {
                let obeyed = options.for_datafusion(|option| kind == Kind::Parquet && is_for_reading(option));
                options.refuse_rest(format_args!("reading {}", kind.word()))?;
                let factory = state
                    .as_any()
                    .downcast_ref::<SessionState>()
                    .and_then(|it| it.get_file_format_factory(kind.word()));
                let format =
                    factory.ok_or_else(|| internal_datafusion_err!("no such format"))?.create(state, &obeyed)?;
                let own = match own {
                    Some(own) => own,
                    None => places.columns_of(state, &*format, &files).await?,
                };
                (Reader::Binary(format), own)
            }
        };
        let infers = state.config_options().execution.listing_table_factory_infer_partitions;
        let partitions = match (columns, files.first()) {
            (Some(columns), _) => {
                let declared = partitions.iter().map(|name| Ok(Arc::new(columns.field_with_name(name)?.clone())));
                declared.collect::<Result<_>>()?
            }
            (None, Some(first)) if partitions.is_empty() && infers => {
                text_fields(first.partitions.iter().map(|(name, _)| name), &own)
            }
            (None, _) => text_fields(partitions.iter(), &own),
        };
        let table =
            Self { places, schema: TableSchema::builder(own).with_table_partition_cols(partitions).build(), reader };
        table.partition_values(state, &files)?;
        Ok(table)
    }

    /// A row for each file.
    fn partition_values(&self, state: &dyn Session, files: &[File]) -> Result<RecordBatch> {
        let (fields, null) = (
            self.schema.table_partition_cols(),
            &state.config_options().execution.listing_table_hive_default_partition_name,
        );
        let columns = fields.iter().map(|field| {
            let texts = files.iter().map(|file| match file.partitions.iter().find(|(name, _)| name == field.name()) {
                Some((_, value)) => Ok(Some(value).filter(|value| *value != null)),
                None => Err(plan_datafusion_err!("{} is in no folder {}=...", file.name, field.name())),
            });
            from_text(Arc::new(texts.collect::<Result<StringViewArray>>()?), field, &Zone::of(state.config_options())?)
        });
        batch(Arc::new(Schema::new(fields.clone())), columns.collect::<Result<_>>()?, files.len())
    }

    /// The files that `filters`, which name only partitions, leave, each with its partitions' values.
    async fn chosen(&self, state: &dyn Session, filters: &[Expr]) -> Result<Vec<(File, Vec<ScalarValue>)>> {
        let (files, _) = self.places.files(state).await?;
        let values = self.partition_values(state, &files)?;
        let mut is_kept = vec![true; files.len()];
        for filter in unnormalize_cols(filters.iter().cloned()) {
            let filter = state.create_physical_expr(filter, &DFSchema::try_from(values.schema())?)?;
            let verdicts = filter.evaluate(&values)?.into_array(files.len())?;
            is_kept.iter_mut().zip(verdicts.as_boolean()).for_each(|(kept, verdict)| *kept &= verdict == Some(true));
        }
        let with_values = |(row, file)| {
            let values = values.columns().iter().map(|column| ScalarValue::try_from_array(column, row));
            Ok((file, values.collect::<Result<_>>()?))
        };
        files.into_iter().enumerate().filter(|(row, _)| is_kept[*row]).map(with_values).collect()
    }

    fn scan_text(
        &self,
        table: &Arc<TextTable>,
        files: Vec<(File, Vec<ScalarValue>)>,
        columns: Vec<usize>,
    ) -> Result<Plan> {
        let (schema, own) = (Arc::new(self.schema().project(&columns)?), self.schema.file_schema().fields().len());
        let names = Vec::from_iter(self.places.locations.iter().map(|location| &*location.name)).join(", ");
        let files = Vec::from_iter(files.into_iter().map(|(file, values)| (self.places.source(&file), values)));
        let (table, rows, columns) = (table.clone(), table.rows(), Arc::<[usize]>::from(columns));
        let read: Arc<[usize]> = columns.iter().copied().filter(|column| *column < own).collect();
        let scan = Operator::source("OverspillFiles", EquivalenceProperties::new(schema.clone()), move |context| {
            let (table, schema, columns, read) = (table.clone(), schema.clone(), columns.clone(), read.clone());
            let batches = stream::iter(files.clone()).flat_map(move |(source, values)| {
                let (schema, columns) = (schema.clone(), columns.clone());
                table.read(source, read.clone(), context.session_config().batch_size()).and_then(move |part| {
                    let (rows, mut arrays) = (part.num_rows(), part.columns().iter().cloned());
                    let arrays = columns.iter().filter_map(|column| match column.checked_sub(own) {
                        Some(partition) => Some(values[partition].to_array_of_size(rows)),
                        None => arrays.next().map(Ok),
                    });
                    std::future::ready(
                        arrays.collect::<Result<_>>().and_then(|arrays| batch(schema.clone(), arrays, rows)),
                    )
                })
            });
            Ok(batches.boxed())
        });
        Ok(scan.with_details(names).with_rows(rows).into_plan())
    }

    async fn scan_binary(
        &self,
        state: &dyn Session,
        format: &Arc<dyn FileFormat>,
        files: Vec<(File, Vec<ScalarValue>)>,
        columns: Vec<usize>,
        limit: Option<usize>,
    ) -> Result<Plan> {
        let (Location { url, store, .. }, mut rows, mut parts) =
            (&self.places.locations[0], Precision::Exact(0), Vec::new());
        for (file, values) in files {
            // Of a file's statistics only the count is passed on, since its bounds leave NaN out.
            let statistics = format.infer_stats(state, store, self.schema.file_schema().clone(), &file.meta).await?;
            rows = rows.add(&statistics.num_rows);
            let mut part = PartitionedFile::from(file.meta);
            part.partition_values = values;
            parts.push(part);
        }
        let scan = FileScanConfigBuilder::new(url.object_store(), format.file_source(self.schema.clone()))
            .with_file_group(FileGroup::new(parts))
            .with_statistics(Statistics::new_unknown(&self.schema()).with_num_rows(rows))
            .with_projection_indices(Some(columns))?
            .with_limit(limit);
        format.create_physical_plan(state, scan.build()).await.map(keeping_nan)
    }
}

/// Leaves out those that the files have themselves.
fn text_fields<'a>(names: impl Iterator<Item = &'a String>, own: &Schema) -> Vec<FieldRef> {
    let names = names.filter(|name| own.column_with_name(name).is_none());
    names.map(|name| Arc::new(Field::new(name, DataType::Utf8View, true))).collect()
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.table_schema().clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        let (partitions, mut verdicts) = (self.schema.table_partition_cols(), Vec::new());
        for filter in filters {
            let chooses_files = is_applied_by_scans(filter)?
                && filter.column_refs().iter().all(|column| partitions.find(&column.name).is_some());
            verdicts.push(match chooses_files {
                true => TableProviderFilterPushDown::Exact,
                false => TableProviderFilterPushDown::Unsupported,
            });
        }
        Ok(verdicts)
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Plan> {
        let columns = projection.map_or_else(|| (0..self.schema().fields().len()).collect(), <[_]>::to_vec);
        let files = self.chosen(state, filters).await?;
        match &self.reader {
            _ if files.is_empty() => Ok(Arc::new(EmptyExec::new(Arc::new(self.schema().project(&columns)?)))),
            Reader::Text(table) => self.scan_text(table, files, columns),
            Reader::Binary(format) => self.scan_binary(state, format, files, columns, limit).await,
        }
    }
}
