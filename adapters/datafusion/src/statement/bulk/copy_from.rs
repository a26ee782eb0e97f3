//! COPY ... FROM: a file's rows into a table.
//!
//! With PostgreSQL's `FORMAT csv` or `FORMAT text`, the file is read exactly as PostgreSQL reads it. Without, its name
//! says its format, the reader finds its form, and its header names the columns.

use std::sync::Arc;

use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::common::{not_impl_err, plan_datafusion_err, plan_err};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlanBuilder;
use futures::{StreamExt, TryStreamExt, stream};

use super::Input;
use super::copy_syntax::CopyFrom;
use crate::blocking;
use crate::files::read::{Header, PostgresText, ReadOptions, Source, TextTable, places_by_name};
use crate::files::{FileTable, Kind, Location, Options, Request, files_to_read};
use crate::memory::{Batches, with_schema};
use crate::session::{self, Turn};
use crate::statement::change::{insert_sink, listed_columns, writing_state};
use crate::statement::context::Context;
use crate::statement::output::Output;
use crate::write::{OnConflict, drain};

enum Format {
    PostgresText,
    PostgresCsv,
    Other(Kind),
}

pub(super) async fn run(context: &Context<'_>, turn: &Turn, copy: CopyFrom, input: Option<Input>) -> Result<Output> {
    let CopyFrom { table, columns: names, file, stored_as, mut options } = copy;
    let table = context.target(&table).await?;
    let mut columns = listed_columns(context, &table, &names)?;
    columns.retain(|column| !names.is_empty() || table.definition.columns[*column].generated.is_none());
    // The sink is the one to refuse a NULL.
    let fields = columns.iter().map(|column| Field::clone(&table.fields[*column]).with_nullable(true));
    let schema = Arc::new(Schema::new(Vec::from_iter(fields)));

    let format = Format::choose(stored_as, &mut options, file.as_deref())?;
    let mut batches = match (format, &file) {
        (Format::Other(kind @ (Kind::Parquet | Kind::Arrow)), Some(file)) => {
            read_table(context, kind, file, options).await?
        }
        (Format::Other(kind @ (Kind::Parquet | Kind::Arrow)), None) => {
            return not_impl_err!("{} from STDIN", kind.word());
        }
        (format, _) => read_text(context, format, file, input, options, schema.clone()).await?,
    };
    // A header may name only some of the columns, so the first batch is the one to say which there are.
    let first = batches.try_next().await?;
    let found = first.as_ref().map_or(schema.clone(), |rows| rows.schema());
    let places = match places_by_name(schema.fields(), found.fields().iter().map(|field| field.name())) {
        Ok(places) => places,
        Err(_) if !names.is_empty() && found.fields().len() == columns.len() => (0..columns.len()).collect(),
        Err(name) => {
            return plan_err!(
                "the file has a column {name:?} and the table has none; list the columns to fill, in the file's order"
            );
        }
    };
    let (columns, fields) = (Vec::from_iter(places.into_iter().map(|place| columns[place])), found.fields().clone());
    let alike = batches.map(move |rows| match rows {
        Ok(rows) if rows.schema_ref().fields() != &fields => plan_err!("the files differ in their columns"),
        other => other,
    });
    let sink = insert_sink(context, table, &columns, OnConflict::default()).await?;
    let batches = with_schema(found, stream::iter(first.map(Ok)).chain(alike).boxed());
    Ok(drain(turn, batches, sink).await?.into())
}

impl Format {
    fn choose(stored_as: Option<String>, options: &mut Options, file: Option<&str>) -> Result<Self> {
        let kind = |word: &str| {
            let unknown =
                || plan_datafusion_err!("COPY knows no format {word}; it reads text, csv, json, parquet and arrow");
            Kind::of_word(word).map(Self::Other).ok_or_else(unknown)
        };
        match (stored_as, options.text("format").map(|word| word.to_lowercase()).as_deref()) {
            (Some(_), Some(_)) => plan_err!("COPY takes FORMAT or STORED AS, and not both"),
            (None, Some("text")) => Ok(Self::PostgresText),
            (None, Some("csv")) => Ok(Self::PostgresCsv),
            (None, Some(word)) => kind(word),
            (Some(word), None) => kind(&word),
            (None, None) => Ok(file.and_then(Kind::of_file).map_or(Self::PostgresText, Self::Other)),
        }
    }
}

async fn read_table(context: &Context<'_>, kind: Kind, file: &str, options: Options) -> Result<Batches> {
    let request = Request { options, ..Request::new(kind, Location::find(&context.state, file).await?) };
    let table = provider_as_source(Arc::new(FileTable::open(&context.state, request).await?));
    let rows: SendableRecordBatchStream =
        session::run(&writing_state(context), &LogicalPlanBuilder::scan("file", table, None)?.build()?).await?;
    Ok(rows.boxed())
}

async fn read_text(
    context: &Context<'_>,
    format: Format,
    file: Option<String>,
    input: Option<Input>,
    mut options: Options,
    schema: SchemaRef,
) -> Result<Batches> {
    let kind = if let Format::Other(kind) = format { kind } else { Kind::Csv };
    let sources = match (file, input) {
        (Some(file), _) => sources(context, kind, file).await?,
        (None, input) => Vec::from_iter(input.map(|input| Source::streamed("the rows".to_owned(), input))),
    };
    let header = match kind {
        Kind::Json => Header::Unstated,
        _ => Header::take(&mut options)?,
    };
    let (sources, batch_rows) = (stream::iter(sources), context.state.config().batch_size());
    if matches!(format, Format::PostgresText) {
        let text = Arc::new(PostgresText::new(&context.state, options, header, schema)?);
        return Ok(sources.flat_map(move |source| text.read(source, batch_rows)).boxed());
    }
    let mut options = ReadOptions::new(&context.state, kind, options)?;
    options.args.no_header = header == Header::Absent;
    if matches!(format, Format::PostgresCsv) {
        if options.args.header_line.is_some() {
            return plan_err!("FORMAT csv reads as PostgreSQL does; for header_line, write STORED AS CSV");
        }
        options.args.exact_width = Some(schema.fields().len());
        options.args.no_header |= header == Header::Unstated;
    } else if header != Header::Unstated && !options.args.no_header && options.args.comment.is_none() {
        options.args.header_line.get_or_insert(1);
    }
    let columns: Arc<[usize]> = (0..schema.fields().len()).collect();
    let table = Arc::new(TextTable::filling(options, schema, header));
    Ok(sources.flat_map(move |source| table.read(source, columns.clone(), batch_rows)).boxed())
}

async fn sources(context: &Context<'_>, kind: Kind, name: String) -> Result<Vec<Source>> {
    let path = Location::local_path(&name);
    // Also a pipe, which an object store does not read.
    let open = move || Ok(path.filter(|path| path.exists() && !path.is_dir()).map(std::fs::File::open).transpose()?);
    match blocking::spawn(open).await? {
        Some(file) => Ok(vec![Source::streamed(name, Box::new(file))]),
        None => files_to_read(&context.state, kind, Location::find(&context.state, &name).await?).await,
    }
}
