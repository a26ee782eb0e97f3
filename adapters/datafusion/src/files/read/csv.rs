//! CSV files: the survey of their columns, and their rows as batches.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanBuilder, Decimal128Builder, Float64Builder, Int64Builder, RecordBatch, StringViewBuilder,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{DataType, Field, Schema};
use datafusion::error::Result;
use overspill::command::input::csv::{Cells, Column, CsvRows};
use overspill::command::input::{Context, Opened};
use overspill::command::output::{counted, quoted};
use overspill::command::types::Type;
use overspill::{CancelToken, FieldPath, Value};

use super::cells::{TextRows, naming_line};
use super::header::{Header, places_by_name};
use super::layout::{Columns, Part, Surveyed};
use super::options::ReadOptions;
use super::shape::{WIDE_INTEGER, as_bool, as_float};
use super::source::{Source, exchange};
use super::times::Times;
use crate::memory::batch;

#[derive(Clone, Default)]
struct Extras {
    times: Times,
    has_wide_integers: bool,
}

pub(super) fn survey(options: &ReadOptions, sources: &[Source], cancel: &CancelToken) -> Result<Surveyed> {
    let (mut context, mut found, mut count) = (options.context(), None, 0);
    for source in sources {
        let Some(Opened::Csv(mut rows)) = source.open(options, &mut context, cancel.clone())? else {
            context.notes.extend((sources.len() > 1).then(|| "the file is empty".to_owned()));
            source.pass_notes(options, &mut context);
            continue;
        };
        let (survey, paths, extras) = match &mut found {
            Some(found) => found,
            none => {
                let survey = rows.start_survey(&mut context).map_err(|failure| source.fault(failure))?;
                none.insert((survey, rows.paths().to_vec(), vec![Extras::default(); rows.paths().len()]))
            }
        };
        let places = places_of(paths.iter(), &rows, source)?;
        source.pass_notes(options, &mut context);
        while count < options.surveyed_rows
            && let Some(row) = rows.read(&mut context).map_err(|failure| source.fault(failure))?
        {
            let cells = row.cells.map_err(|problem| source.fault_on(row.line, problem))?;
            for (column, (place, extras)) in places.iter().zip(&mut *extras).enumerate() {
                let Some(text) = cell(&cells, *place, options).filter(|text| !text.is_empty()) else { continue };
                survey.add(column, &text, row.line);
                extras.times.add(&text);
                extras.has_wide_integers |= text.len() > 18 && is_past_bigint(&text);
            }
            count += 1;
        }
        source.pass_notes(options, &mut context);
    }
    let (survey, _, extras) = found.ok_or_else(|| sources[0].fault("the file is empty"))?;
    // The survey knows the line of a cell, and not its file.
    let place = match sources {
        [only] => only.clone(),
        _ => Source::streamed(format!("{} or a later file", sources[0].name()), Box::new(std::io::empty())),
    };
    let columns = survey.settle(&mut context).map_err(|failure| place.fault(failure))?;
    place.pass_notes(options, &mut context);
    let fields = columns.iter().zip(extras).map(|(column, extras)| {
        let data_type = match column.kind {
            Some(Type::Bool) => DataType::Boolean,
            Some(Type::Integer) if extras.has_wide_integers => WIDE_INTEGER,
            Some(Type::Integer) => DataType::Int64,
            Some(Type::Float) => DataType::Float64,
            Some(Type::Text) | None => {
                extras.times.data_type().filter(|_| !column.is_declared()).unwrap_or(DataType::Utf8View)
            }
        };
        Field::new(name_of(&column.path), data_type, true)
    });
    Ok(Surveyed { schema: Arc::new(Schema::new(Vec::from_iter(fields))), columns, rows: count })
}

/// If the text is an integer at all, however its digits are grouped.
fn is_past_bigint(text: &str) -> bool {
    let digits = text.bytes().filter(u8::is_ascii_digit);
    let magnitude = digits.fold(0_u64, |sum, digit| sum.saturating_mul(10).saturating_add(u64::from(digit - b'0')));
    magnitude > i64::MAX.unsigned_abs() && !text.contains(['-', '\u{2212}'])
}

fn name_of(path: &FieldPath) -> String {
    path.names().collect()
}

/// Where a file has each of the columns of the first file.
fn places_of<'a>(
    paths: impl ExactSizeIterator<Item = &'a FieldPath>,
    rows: &CsvRows,
    source: &Source,
) -> Result<Vec<usize>> {
    let here = std::collections::HashMap::<_, _>::from_iter(rows.paths().iter().zip(0..));
    let places = (paths.len() == here.len()).then(|| paths.map(|path| here.get(path).copied()).collect()).flatten();
    places.ok_or_else(|| source.fault("the header does not name the columns of the first file"))
}

#[inline]
fn cell<'a>(cells: &Cells<'a>, place: usize, options: &ReadOptions) -> Option<Cow<'a, str>> {
    // To PostgreSQL's COPY, quotes make any cell a value, and only one text stands for NULL.
    let is_exact = options.args.exact_width.is_some();
    let mut text = cells.get(place).or_else(|| (is_exact && !options.args.null.is_empty()).then(Cow::default))?;
    if let Some(terminator) = options.terminator {
        let mut bytes = text.into_owned().into_bytes();
        exchange(&mut bytes, terminator);
        text = String::from_utf8_lossy(&bytes).into_owned().into();
    }
    ((is_exact && cells.is_quoted(place)) || !options.is_null(&text)).then_some(text)
}

pub(super) fn read(
    part: &Part<'_>,
    mut rows: CsvRows,
    context: &mut Context,
    emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let Part { table, source, .. } = *part;
    let chosen = |places: Vec<usize>| Vec::from_iter(part.columns.iter().map(|column| places[*column]));
    let (columns, places) = match &table.columns {
        Columns::Found(columns) => {
            rows.expect(columns.iter().map(|column| column.kind));
            (part.columns.to_vec(), chosen(places_of(columns.iter().map(|column| &column.path), &rows, source)?))
        }
        Columns::Filled(header) if let Some(named) = named_columns(part, *header, &rows)? => {
            let places = (0..named.len()).collect();
            (named, places)
        }
        Columns::Declared | Columns::Filled(_) => {
            let (found, wanted) = (rows.paths().len(), table.schema.fields().len());
            if found != wanted {
                let found = counted(found as u64, "column");
                return Err(source.fault(format_args!("the file has {found}, and should have {wanted}")));
            }
            (part.columns.to_vec(), part.columns.to_vec())
        }
    };
    let (part, mut bytes) = (&Part { columns: &columns, ..*part }, 0);
    let mut gathered = match &table.columns {
        Columns::Found(columns) => Gathered::found(part, columns),
        Columns::Declared | Columns::Filled(_) => {
            rows.expect(
                table.schema.fields().iter().map(|field| (!field.data_type().is_string()).then_some(Type::Float)),
            );
            Gathered::Declared(TextRows::new(part.schema()?))
        }
    };
    while let Some(row) = rows.read(context).map_err(|failure| source.fault(failure))? {
        let added = row.cells.and_then(|cells| gathered.add(part, &cells, &places, row.line));
        let count = added.map_err(|problem| source.fault_on(row.line, problem))?;
        bytes += row.bytes.len() + places.len() * size_of::<u128>();
        if count >= part.batch_rows || bytes >= part.batch_bytes() {
            emit(gathered.finish(part)?)?;
            bytes = 0;
        }
    }
    Some(gathered.finish(part)?).filter(|batch| batch.num_rows() > 0).map_or(Ok(()), emit)
}

/// The table's columns that a header names, or `None` if the cells go by position.
fn named_columns(part: &Part<'_>, header: Header, rows: &CsvRows) -> Result<Option<Vec<usize>>> {
    let args = &part.table.options.args;
    if args.no_header || (args.exact_width.is_some() && header != Header::Matching) {
        return Ok(None);
    }
    match (places_by_name(part.table.schema.fields(), rows.paths().iter().map(name_of)), header) {
        (Ok(columns), Header::Matching) if !columns.iter().copied().eq(0..part.columns.len()) => {
            Err(part.source.fault("the header does not name all the columns in their order"))
        }
        (Ok(columns), _) => Ok(Some(columns)),
        (Err(_), Header::Present) => Ok(None),
        // It may be a row, which must not be lost.
        (Err(name), _) => Err(part.source.fault(format_args!(
            "the header's {} is none of the columns; to fill them by position, add (HEADER true), or (HEADER false) if \
             the first line is a row",
            quoted(&name)
        ))),
    }
}

enum Gathered<'a> {
    Found { columns: Vec<(&'a Column, Builder)>, lines: Vec<u64> },
    Declared(TextRows),
}

impl<'a> Gathered<'a> {
    fn found(part: &Part<'_>, columns: &'a [Column]) -> Self {
        let builder = |column: &usize| (&columns[*column], Builder::new(part.table.schema.field(*column).data_type()));
        Self::Found { columns: part.columns.iter().map(builder).collect(), lines: Vec::new() }
    }

    /// Says how many rows there are now.
    #[inline]
    fn add(&mut self, part: &Part<'_>, cells: &Cells<'_>, places: &[usize], line: u64) -> Result<usize, String> {
        let options = &part.table.options;
        match self {
            Self::Found { columns, lines } => {
                for ((column, builder), place) in columns.iter_mut().zip(places) {
                    let text = cell(cells, *place, options);
                    builder.add(column, text.as_deref()).ok_or_else(|| {
                        let (text, name) = (quoted(&text.unwrap_or_default()), quoted(column.path.as_str()));
                        format!("{text} does not fit the type that column {name} was found to have")
                    })?;
                }
                lines.push(line);
                Ok(lines.len())
            }
            Self::Declared(rows) => {
                rows.start_row(line);
                for (at, (column, place)) in part.columns.iter().zip(places).enumerate() {
                    let data_type = part.table.schema.field(*column).data_type();
                    let text =
                        cell(cells, *place, options).filter(|text| data_type.is_string() || !text.trim().is_empty());
                    let notation = options.args.decimal.filter(|_| data_type.is_numeric());
                    match text.as_deref().zip(notation) {
                        Some((text, notation)) => {
                            let plain = notation.plain(text).ok_or_else(|| format!("{} is no number", quoted(text)))?;
                            rows.push(at, Some(&plain));
                        }
                        None => rows.push(at, text.as_deref()),
                    }
                }
                Ok(rows.len())
            }
        }
    }

    fn finish(&mut self, part: &Part<'_>) -> Result<RecordBatch> {
        let (columns, lines) = match self {
            Self::Declared(rows) => return rows.finish(part.source, &part.table.options.zone),
            Self::Found { columns, lines } => (columns, std::mem::take(lines)),
        };
        let (schema, strict) = (part.schema()?, CastOptions { safe: false, ..CastOptions::default() });
        let arrays = columns.iter_mut().zip(schema.fields()).map(|((_, builder), field)| {
            let array = std::mem::replace(builder, Builder::new(field.data_type())).finish();
            naming_line(part.source, field, &lines, |rows| {
                Ok(cast_with_options(&array.slice(rows.start, rows.len()), field.data_type(), &strict)?)
            })
        });
        batch(schema.clone(), arrays.collect::<Result<_>>()?, lines.len())
    }
}

enum Builder {
    Bool(BooleanBuilder),
    Integer(Int64Builder),
    WideInteger(Decimal128Builder),
    Float(Float64Builder),
    Text(StringViewBuilder),
    /// Text that is yet to be cast.
    Time(StringViewBuilder),
}

impl Builder {
    fn new(data_type: &DataType) -> Self {
        match data_type {
            DataType::Boolean => Self::Bool(BooleanBuilder::with_capacity(0)),
            DataType::Int64 => Self::Integer(Int64Builder::with_capacity(0)),
            DataType::Decimal128(..) => {
                Self::WideInteger(Decimal128Builder::with_capacity(0).with_data_type(WIDE_INTEGER))
            }
            DataType::Float64 => Self::Float(Float64Builder::with_capacity(0)),
            DataType::Utf8View => Self::Text(StringViewBuilder::with_capacity(0)),
            _ => Self::Time(StringViewBuilder::with_capacity(0)),
        }
    }

    /// `None` if the cell does not fit.
    #[inline]
    fn add(&mut self, column: &Column, text: Option<&str>) -> Option<()> {
        let filled = || text.filter(|text| !text.trim().is_empty());
        let value = || filled().map_or(Some(Value::Null), |text| column.value(text));
        match self {
            Self::Text(builder) => builder.append_option(text),
            Self::Time(builder) => builder.append_option(filled()),
            Self::Bool(builder) => builder.append_option(as_bool(&value()?)),
            Self::Float(builder) => builder.append_option(as_float(&value()?)),
            Self::Integer(builder) => match value()? {
                Value::Integer(integer) => builder.append_value(integer.as_i64()?),
                _ => builder.append_null(),
            },
            Self::WideInteger(builder) => match value()? {
                Value::Integer(integer) => builder.append_value(integer.get()),
                _ => builder.append_null(),
            },
        }
        Some(())
    }

    fn finish(self) -> ArrayRef {
        match self {
            Self::Bool(mut builder) => Arc::new(builder.finish()),
            Self::Integer(mut builder) => Arc::new(builder.finish()),
            Self::WideInteger(mut builder) => Arc::new(builder.finish()),
            Self::Float(mut builder) => Arc::new(builder.finish()),
            Self::Text(mut builder) | Self::Time(mut builder) => Arc::new(builder.finish()),
        }
    }
}
