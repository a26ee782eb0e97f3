//! COPY ... TO: a query's rows, into one file or into a folder of them.

use std::path::PathBuf;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Schema, SchemaRef, TimeUnit};
use datafusion::common::{GetExt, internal_datafusion_err, not_impl_err, plan_datafusion_err, plan_err};
use datafusion::datasource::file_format::FileFormat;
use datafusion::datasource::listing::ListingTableUrl;
use datafusion::datasource::physical_plan::{FileGroup, FileOutputMode, FileSinkConfig};
use datafusion::datasource::sink::{DataSink, DataSinkExec};
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, SessionState};
use datafusion::logical_expr::LogicalPlan;
use datafusion::logical_expr::dml::InsertOp;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::expressions::col;
use datafusion::sql::parser::{CopyToSource, CopyToStatement};
use datafusion::sql::sqlparser::ast::{Ident, SetExpr, Statement, TableFactor, Value};
use datafusion::sql::sqlparser::dialect::GenericDialect;
use datafusion::sql::sqlparser::parser::Parser;
use futures::{StreamExt, stream};
use url::Url;

use super::context::Context;
use crate::blocking;
use crate::files::write::{Draft, TextFormat, TextSink};
use crate::files::{Kind, Location, Options, is_for_reading};
use crate::memory::{batch, for_each_group, with_schema};
use crate::session::run;

struct Copy {
    query: LogicalPlan,
    target: String,
    writer: Writer,
    /// Of the files in a folder. `None` if the target is one file.
    extension: Option<String>,
    partitions: Vec<String>,
    keeps_partitions: bool,
}

enum Writer {
    Text(Arc<TextFormat>),
    DataFusion(Arc<dyn FileFormat>),
}

/// What a COPY does where its folder already has files of its format.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Occupied {
    Refuse,
    Overwrite,
    Append,
}

/// `query` is the plan of the statement's source. Says how many rows it wrote.
pub(super) async fn execute(context: &Context<'_>, statement: CopyToStatement, query: LogicalPlan) -> Result<u64> {
    let CopyToStatement { source: _, target, partitioned_by, stored_as, options } = statement;
    let options = options.into_iter().map(|(key, value)| Ok((key, option_text(value)?)));
    let mut options = Options::new(options.collect::<Result<Vec<_>>>()?)?;
    let stored_as = match (stored_as, options.text("format")) {
        (Some(_), Some(_)) => return plan_err!("COPY takes STORED AS or FORMAT, and not both"),
        (_, Some(format)) if format.eq_ignore_ascii_case("csv") => {
            // In PostgreSQL's form, there is a header only if it is asked for.
            options.set_default("header", "false");
            Some(format)
        }
        (one, other) => one.or(other),
    };
    let occupied = match (options.flag("overwrite")?, options.flag("append")?) {
        (Some(true), Some(true)) => return plan_err!("COPY cannot both overwrite and append"),
        (Some(true), _) => Occupied::Overwrite,
        (_, Some(true)) => Occupied::Append,
        _ => Occupied::Refuse,
    };
    let keeps_partitions = options.flag("execution.keep_partition_by_columns")?;
    let keeps_partitions =
        keeps_partitions.unwrap_or(context.state.config_options().execution.keep_partition_by_columns);

    let path = Location::local_path(&target);
    if path.as_ref().is_some_and(|path| !path.exists()) && target.contains(['*', '?']) {
        return plan_err!("COPY cannot write to {target}, since * and ? make it a pattern");
    }
    let last = target.rsplit(['/', std::path::MAIN_SEPARATOR]).next().unwrap_or_default();
    let is_folder = match &path {
        _ if !partitioned_by.is_empty() => true,
        Some(path) if path.exists() => path.is_dir(),
        _ => !last.contains('.'),
    };
    if !is_folder && occupied == Occupied::Append {
        return plan_err!("COPY appends only to a folder, and {target} is a file");
    }
    let word =
        stored_as.or_else(|| Some(Kind::of_file(last).map_or(last.rsplit_once('.')?.1, |kind| kind.word()).to_owned()));
    let word = word.unwrap_or_default().to_lowercase();
    let (writer, extension) = Writer::new(&context.state, &word, &target, options)?;
    let replaced = if is_folder { earlier_files(context, &target, &word, occupied).await? } else { Vec::new() };

    let partitions =
        partitioned_by.iter().map(|name| partition_column(context, &query, name)).collect::<Result<_>>()?;
    let extension = is_folder.then_some(extension);
    let copy = Copy { query, target, writer, extension, partitions, keeps_partitions };
    let Some(path) = path else {
        return copy.write(&context.state, ListingTableUrl::parse(&copy.target)?).await;
    };
    copy.write_locally(context, path, replaced).await
}

fn option_text(value: Value) -> Result<String> {
    match value {
        Value::Number(digits, _) => Ok(digits),
        Value::Boolean(flag) => Ok(flag.to_string()),
        other => other.clone().into_string().ok_or_else(|| plan_datafusion_err!("an option cannot be {other}")),
    }
}

pub(super) async fn plan_source(context: &Context<'_>, source: CopyToSource) -> Result<LogicalPlan> {
    let query = match source {
        CopyToSource::Query(query) => query,
        CopyToSource::Relation(table) => {
            let mut query = Parser::new(&GenericDialect).try_with_sql("SELECT * FROM t")?.parse_query()?;
            if let SetExpr::Select(select) = &mut *query.body
                && let TableFactor::Table { name, .. } = &mut select.from[0].relation
            {
                *name = table;
            }
            query
        }
    };
    context.plan_sql(Statement::Query(query)).await
}

/// The parser has kept the name as it was written, with any quotes.
fn partition_column(context: &Context<'_>, query: &LogicalPlan, written: &str) -> Result<String> {
    let ident =
        Parser::new(&GenericDialect).try_with_sql(written)?.parse_identifier().unwrap_or_else(|_| Ident::new(written));
    let known = [written.to_owned(), context.host.name(&ident)];
    let name = known.into_iter().find(|name| query.schema().has_column_with_unqualified_name(name));
    name.ok_or_else(|| plan_datafusion_err!("there is no column {written} to partition by"))
}

/// The files that this COPY replaces. Left beside the new ones, they would double the rows of whoever reads the folder.
async fn earlier_files(context: &Context<'_>, target: &str, word: &str, occupied: Occupied) -> Result<Vec<PathBuf>> {
    if occupied == Occupied::Append || Location::local_path(target).is_some_and(|path| !path.exists()) {
        return Ok(Vec::new());
    }
    let files = Location::find(&context.state, target).await?.data_files(&context.state, word).await?;
    match (files.first(), occupied) {
        (Some(first), Occupied::Refuse) => plan_err!(
            "the folder {target} already has {word} files, such as {first}; \
             OPTIONS (overwrite true) replaces them, and (append true) adds to them"
        ),
        _ => match files.iter().map(|name| Location::local_path(name)).collect() {
            Some(paths) => Ok(paths),
            None => not_impl_err!("overwriting a folder of an object store"),
        },
    }
}

impl Writer {
    /// Also the extension of its files.
    fn new(state: &SessionState, word: &str, target: &str, mut options: Options) -> Result<(Self, String)> {
        if let Some(kind @ (Kind::Csv | Kind::Tsv | Kind::Json)) = Kind::of_word(word) {
            let format = TextFormat::new(state, kind, target, options)?;
            let extension = format!("{word}{}", format.compression.get_ext());
            return Ok((Self::Text(Arc::new(format)), extension));
        }
        let Some(factory) = state.get_file_format_factory(word) else {
            return plan_err!("COPY knows no format {word:?} for {target}; add STORED AS CSV, JSON, PARQUET or ARROW");
        };
        if crate::files::compression_of(target).is_compressed() {
            return plan_err!("{word} is compressed inside its file, so {target} would be misnamed");
        }
        let obeyed = options.for_datafusion(|option| !(word == "parquet" && is_for_reading(option)));
        options.refuse_rest(format_args!("writing {word}"))?;
        let format = factory.create(state, &obeyed)?;
        Ok((Self::DataFusion(format.clone()), format.get_ext()))
    }
}

impl Copy {
    async fn write_locally(&self, context: &Context<'_>, path: PathBuf, replaced: Vec<PathBuf>) -> Result<u64> {
        let (database, is_folder) = (context.host.database.clone(), self.extension.is_some());
        let draft = blocking::spawn(move || {
            let draft = Draft::new(&path, database.path())?;
            if is_folder {
                std::fs::create_dir_all(&draft.path)?;
            }
            Ok(draft)
        });
        let draft = draft.await?;
        let url = Url::from_file_path(&draft.path).map_err(|()| plan_datafusion_err!("{} is no path", self.target))?;
        let rows = self.write(&context.state, ListingTableUrl::try_new(url, None)?).await?;
        blocking::spawn(move || draft.publish(&replaced)).await?;
        Ok(rows)
    }

    async fn write(&self, state: &SessionState, url: ListingTableUrl) -> Result<u64> {
        let mut batches = run(state, &self.query).await?;
        if let Writer::DataFusion(format) = &self.writer {
            batches = with_portable_types(batches, Kind::of_word(&format.get_ext()))?;
        }
        let schema = batches.schema();
        // So that a query without rows still leaves a file with its columns.
        let none = self.partitions.is_empty().then(|| Ok(RecordBatch::new_empty(schema.clone())));
        let batches = with_schema(schema.clone(), stream::iter(none).chain(batches).boxed());
        let config = FileSinkConfig {
            original_url: self.target.clone(),
            object_store_url: url.object_store(),
            file_group: FileGroup::default(),
            table_paths: vec![url],
            output_schema: schema.clone(),
            table_partition_cols: self.partitions.iter().map(|name| (name.clone(), DataType::Null)).collect(),
            insert_op: InsertOp::Append,
            keep_partition_by_columns: self.keeps_partitions,
            file_extension: self.extension.clone().unwrap_or_default(),
            file_output_mode: if self.extension.is_some() {
                FileOutputMode::Directory
            } else {
                FileOutputMode::SingleFile
            },
        };
        let keys = self.partitions.iter().map(|name| col(name, &schema)).collect::<Result<_>>()?;
        let (text_sink, plan);
        let sink: &dyn DataSink = match &self.writer {
            Writer::Text(format) => {
                text_sink = TextSink { config, format: format.clone() };
                &text_sink
            }
            Writer::DataFusion(format) => {
                plan =
                    format.create_writer_physical_plan(Arc::new(EmptyExec::new(schema)), state, config, None).await?;
                plan.downcast_ref::<DataSinkExec>().ok_or_else(|| internal_datafusion_err!("no sink"))?.sink()
            }
        };
        let task = state.task_ctx();
        // One partition at a time, since each that is open takes a file and its buffers.
        let rows = for_each_group(batches, keys, task.clone(), |group| sink.write_all(group, &task)).await?;
        if let Writer::Text(format) = &self.writer {
            format.report(state);
        }
        Ok(rows)
    }
}

/// Parquet has no timestamp in seconds, so other programs would get a bare number, without its zone. And an Arrow
/// file has one dictionary for a column, where each batch brings its own.
fn with_portable_types(batches: SendableRecordBatchStream, kind: Option<Kind>) -> Result<SendableRecordBatchStream> {
    let (old, mut fields) = (batches.schema(), Vec::new());
    for (at, field) in old.fields().iter().enumerate() {
        if old.index_of(field.name())? != at {
            return plan_err!("two columns are named {:?}; give one another name with AS", field.name());
        }
        fields.push(match field.data_type() {
            DataType::Timestamp(TimeUnit::Second, zone) => {
                (**field).clone().with_data_type(DataType::Timestamp(TimeUnit::Millisecond, zone.clone()))
            }
            DataType::Dictionary(_, values) if kind == Some(Kind::Arrow) => {
                (**field).clone().with_data_type(DataType::clone(values))
            }
            _ => (**field).clone(),
        });
    }
    let schema: SchemaRef = Arc::new(Schema::new_with_metadata(fields, old.metadata().clone()));
    let converted = with_schema(
        schema.clone(),
        batches
            .map(move |rows| {
                let rows = rows?;
                let columns =
                    rows.columns().iter().zip(schema.fields()).map(|(column, field)| cast(column, field.data_type()));
                batch(schema.clone(), columns.collect::<Result<_, _>>()?, rows.num_rows())
            })
            .boxed(),
    );
    Ok(converted)
}
