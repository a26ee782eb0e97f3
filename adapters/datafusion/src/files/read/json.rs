//! JSON files: the survey of their fields, and their records as batches.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, ListArray, RecordBatch, StringViewArray, StructArray,
};
use datafusion::arrow::buffer::{NullBuffer, OffsetBuffer};
use datafusion::arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::exec_err;
use datafusion::error::Result;
use overspill::command::input::{Context, JsonReader, Opened, Row, RowReader};
use overspill::command::output::{cell_text, quoted};
use overspill::{CancelToken, Document, Value};

use super::cells::{from_text, naming_line};
use super::layout::{Columns, Part, Surveyed, TextTable};
use super::options::ReadOptions;
use super::shape::{Object, as_bool, as_float};
use super::source::Source;
use crate::memory::batch;

/// As for a collection.
const MOST_COLUMNS: usize = 1 << 16;

/// False at the end of the file.
fn next(reader: &mut JsonReader, row: &mut Row, context: &mut Context, source: &Source) -> Result<bool> {
    let has_row = reader.read(row, context).map_err(|failure| source.fault(failure))?;
    row.problem.take().map_or(Ok(has_row), |problem| Err(source.fault_on(row.line, problem)))
}

pub(super) fn survey(options: &ReadOptions, sources: &[Source], cancel: &CancelToken) -> Result<Surveyed> {
    let (mut context, mut object, mut row, mut count) = (options.context(), Object::default(), Row::default(), 0);
    let mut mixed = std::collections::HashSet::new();
    for source in sources {
        let Some(Opened::Json(mut reader)) = source.open(options, &mut context, cancel.clone())? else { continue };
        source.pass_notes(options, &mut context);
        while count < options.surveyed_rows && next(&mut reader, &mut row, &mut context, source)? {
            object.add(&row.document, row.line);
            if object.len() > MOST_COLUMNS {
                return Err(source.fault_on(row.line, format_args!("the records have over {MOST_COLUMNS} fields")));
            }
            count += 1;
        }
        object.fields(&mut |name, line| {
            let note = || format!("line {line}: no type holds all the values of field {}, so it is text", quoted(name));
            context.notes.extend(mixed.insert((name.to_owned(), line)).then(note));
        });
        source.pass_notes(options, &mut context);
    }
    if object.len() == 0 {
        return Err(sources[0].fault("the file has no field to take columns from"));
    }
    Ok(Surveyed { schema: Arc::new(Schema::new(object.fields(&mut |_, _| {}))), columns: Vec::new(), rows: count })
}

pub(super) fn read(
    part: &Part<'_>,
    mut reader: JsonReader,
    context: &mut Context,
    emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
) -> Result<()> {
    let (schema, mut row, mut has_more) = (part.schema()?, Row::default(), true);
    let places = Places::new(part.table.schema.fields(), &part.table.columns);
    while has_more {
        let (mut documents, mut lines, mut bytes) = (Vec::new(), Vec::new(), 0);
        while lines.len() < part.batch_rows && bytes < part.batch_bytes() {
            has_more = next(&mut reader, &mut row, context, part.source)?;
            if !has_more {
                break;
            }
            if matches!(part.table.columns, Columns::Filled(_))
                && let Some((name, _)) = row.document.iter().find(|(name, _)| places.of(name).is_none())
            {
                return Err(part.source.fault_on(row.line, format_args!("no column is named {}", quoted(name))));
            }
            bytes += row.weight + places.width * size_of::<u128>();
            lines.push(row.line);
            documents.push(std::mem::take(&mut row.document));
        }
        let values = places.split(documents.iter().map(Some));
        let arrays = part.columns.iter().zip(schema.fields()).map(|(column, field)| {
            naming_line(part.source, field, &lines, |rows| array(&values[*column][rows], field, part.table))
        });
        if !lines.is_empty() {
            emit(batch(schema.clone(), arrays.collect::<Result<_>>()?, lines.len())?)?;
        }
    }
    Ok(())
}

/// Which of some fields a key belongs to.
struct Places<'a> {
    by_name: HashMap<&'a str, usize>,
    /// SQL has made the names that were declared without quotes lower case.
    ignores_case: bool,
    width: usize,
}

impl<'a> Places<'a> {
    fn new(fields: &'a Fields, columns: &Columns) -> Self {
        let by_name = fields.iter().map(|field| field.name().as_str()).zip(0..).collect();
        Self { by_name, ignores_case: !matches!(columns, Columns::Found(_)), width: fields.len() }
    }

    fn of(&self, key: &str) -> Option<usize> {
        let folded = || self.ignores_case.then(|| self.by_name.get(&*key.to_lowercase())).flatten();
        self.by_name.get(key).or_else(folded).copied()
    }

    /// For each field, its value in each document.
    fn split<'d>(&self, documents: impl ExactSizeIterator<Item = Option<&'d Document>>) -> Vec<Vec<&'d Value>> {
        let mut columns = vec![vec![&Value::Null; documents.len()]; self.width];
        for (row, document) in documents.enumerate() {
            for (key, value) in document.into_iter().flat_map(Document::iter) {
                let Some(slot) = self.of(key).map(|place| &mut columns[place][row]) else { continue };
                if slot.is_null() || self.by_name.contains_key(key) {
                    *slot = value;
                }
            }
        }
        columns
    }
}

fn array(values: &[&Value], field: &Field, table: &TextTable) -> Result<ArrayRef> {
    let nulls = || Some(NullBuffer::from_iter(values.iter().map(|value| !value.is_null())));
    let misfit = |fits: fn(&Value) -> bool| values.iter().find(|value| !value.is_null() && !fits(value));
    let plain: Option<ArrayRef> = match field.data_type() {
        DataType::Struct(fields) => {
            if let Some(value) = misfit(|value| matches!(value, Value::Object(_))) {
                return exec_err!("{} is no object", quoted(&cell_text(value)));
            }
            let members = Places::new(fields, &table.columns).split(values.iter().map(|value| value.as_object()));
            let arrays = members.iter().zip(fields).map(|(values, field)| array(values, field, table));
            Some(Arc::new(StructArray::try_new(fields.clone(), arrays.collect::<Result<_>>()?, nulls())?))
        }
        DataType::List(item) => {
            if let Some(value) = misfit(|value| matches!(value, Value::Array(_))) {
                return exec_err!("{} is no array", quoted(&cell_text(value)));
            }
            let lists = values.iter().map(|value| if let Value::Array(items) = value { &items[..] } else { &[] });
            let offsets = OffsetBuffer::from_lengths(lists.clone().map(<[_]>::len));
            let items = array(&Vec::from_iter(lists.flatten()), item, table)?;
            Some(Arc::new(ListArray::try_new(item.clone(), offsets, items, nulls())?))
        }
        _ if !field.is_nullable() => None,
        DataType::Boolean => all::<_, BooleanArray>(values, as_bool),
        DataType::Int64 => all::<_, Int64Array>(values, Value::as_i64),
        DataType::Float64 => all::<_, Float64Array>(values, as_float),
        _ => None,
    };
    plain.map_or_else(
        || {
            let texts = values.iter().map(|value| (!value.is_null()).then(|| cell_text(value)));
            from_text(Arc::new(texts.collect::<StringViewArray>()), field, &table.options.zone)
        },
        Ok,
    )
}

/// `None` unless each value is null or is taken by `take`.
fn all<T, A>(values: &[&Value], take: impl Fn(&Value) -> Option<T>) -> Option<ArrayRef>
where
    A: datafusion::arrow::array::Array + FromIterator<Option<T>> + 'static,
{
    let taken = values.iter().map(|value| if value.is_null() { Some(None) } else { take(value).map(Some) });
    Some(Arc::new(taken.collect::<Option<A>>()?))
}
