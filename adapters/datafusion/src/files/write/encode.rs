//! Batches as CSV and as JSON Lines, in forms that our reader gives back as they were.
//!
//! A row of 7, an empty text, NULL and NaN is `7,"",,NaN`, or `{"a":7,"b":"","c":null,"d":"NaN"}`.

// These are public only for the command.
#![allow(missing_debug_implementations, missing_docs)]

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringViewArray, make_array};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, WriterBuilder,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use overspill::command::output::hex;
use overspill::command::output::sheet::{Cell, Content, Sheet, Style};

use crate::memory::batch;
use crate::{as_text, has_own_text};

/// The texts of a column that Arrow would not print as SQL reads it.
fn own_texts(column: &dyn Array) -> Result<Option<StringViewArray>> {
    Ok(match column.data_type() {
        DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            let bytes = cast(column, &DataType::BinaryView)?;
            Some(bytes.as_binary_view().iter().map(|bytes| Some(format!("\\x{}", hex(bytes?)))).collect())
        }
        other if has_own_text(other) => Some(as_text(&make_array(column.to_data()))?.as_string_view().clone()),
        _ => None,
    })
}

/// Calls `visit` with the cells of each row.
pub fn for_each_row(
    batch: &RecordBatch,
    formats: &FormatOptions<'_>,
    mut visit: impl FnMut(&[Cell<'_>]) -> Result<()>,
) -> Result<()> {
    let shown =
        batch.columns().iter().map(|column| Ok(own_texts(column)?.map_or(column.clone(), |texts| Arc::new(texts))));
    let (shown, formats) = (shown.collect::<Result<Vec<ArrayRef>>>()?, formats.clone().with_null("NULL"));
    let formatters =
        shown.iter().map(|column| ArrayFormatter::try_new(column, &formats)).collect::<Result<Vec<_>, _>>()?;
    let nulls = Vec::from_iter(batch.columns().iter().map(|column| column.logical_nulls()));
    let is_null = |column: usize, row| nulls[column].as_ref().is_some_and(|nulls| nulls.is_null(row));
    let mut texts = vec![String::new(); shown.len()];
    for row in 0..batch.num_rows() {
        for (column, text) in texts.iter_mut().enumerate().filter(|(column, _)| !is_null(*column, row)) {
            text.clear();
            formatters[column].value(row).write(text)?;
        }
        let cells = texts.iter().enumerate().map(|(column, text)| match is_null(column, row) {
            true => Cell::Null,
            false => cell(batch.column(column).data_type(), text),
        });
        visit(&Vec::from_iter(cells))?;
    }
    Ok(())
}

fn cell<'a>(data_type: &DataType, text: &'a str) -> Cell<'a> {
    match data_type {
        DataType::Dictionary(_, values) => cell(values, text),
        DataType::Boolean | DataType::Date32 | DataType::Timestamp(..) => Cell::Typed(text),
        other if other.is_numeric() => Cell::Typed(text),
        other if other.is_string() => Cell::Text(text),
        _ => Cell::Spelled(text),
    }
}

pub struct CsvEncoder {
    pub sheet: Sheet,
    /// Taken when it is written.
    header: Option<Vec<String>>,
}

impl CsvEncoder {
    pub fn new(schema: &Schema, style: Style) -> Self {
        let contents = schema.fields().iter().map(|field| match cell(field.data_type(), "") {
            Cell::Typed(_) => Content::Unknown,
            _ => Content::Text,
        });
        let header = schema.fields().iter().map(|field| field.name().clone()).collect();
        Self { sheet: Sheet::new(style, contents), header: Some(header) }
    }

    pub(super) fn without_header(self) -> Self {
        Self { header: None, ..self }
    }

    pub fn write_header_once(&mut self, out: &mut impl Write) -> Result<()> {
        Ok(self.header.take().map_or(Ok(()), |header| self.sheet.write_header(out, &header))?)
    }

    pub fn write(&mut self, batch: &RecordBatch, formats: &FormatOptions<'_>, out: &mut impl Write) -> Result<()> {
        self.write_header_once(out)?;
        for_each_row(batch, formats, |cells| Ok(self.sheet.write_row(out, cells)?))
    }
}

pub struct JsonEncoder {
    keys: Vec<String>,
}

impl JsonEncoder {
    /// A join can give two columns one name, and a reader of JSON would keep only one. The second `id` is `id_2`.
    pub fn new(schema: &Schema) -> Self {
        let mut taken = HashSet::new();
        let keys = schema.fields().iter().map(|field| {
            let others = (2_u64..).map(|number| format!("{}_{number}", field.name()));
            let mut keys = [field.name().clone()].into_iter().chain(others.filter(|key| schema.index_of(key).is_err()));
            keys.find(|key| taken.insert(key.clone())).unwrap_or_default()
        });
        Self { keys: keys.collect() }
    }

    pub fn write(&self, rows: &RecordBatch, out: &mut impl Write) -> Result<()> {
        let fields =
            rows.schema_ref().fields().iter().zip(&self.keys).map(|(field, key)| Field::clone(field).with_name(key));
        let writer = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(OwnEncoders));
        let mut writer = writer.build::<_, LineDelimited>(Vec::new());
        writer.write(&batch(
            Arc::new(Schema::new(Vec::from_iter(fields))),
            rows.columns().to_vec(),
            rows.num_rows(),
        )?)?;
        Ok(out.write_all(&writer.into_inner())?)
    }
}

#[derive(Debug)]
struct OwnEncoders;

impl EncoderFactory for OwnEncoders {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if array.data_type().is_nested() {
            return Ok(None);
        }
        let texts = match own_texts(array)? {
            Some(texts) => texts,
            // Arrow would write NaN and the infinities as null.
            None if array.data_type().is_floating() => cast(array, &DataType::Utf8View)?.as_string_view().clone(),
            None => return Ok(None),
        };
        let encoder = Texts { texts, are_numbers: array.data_type().is_numeric() };
        Ok(Some(NullableEncoder::new(Box::new(encoder), array.nulls().cloned())))
    }
}

struct Texts {
    texts: StringViewArray,
    are_numbers: bool,
}

impl Encoder for Texts {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.texts.value(row);
        match self.are_numbers && text.ends_with(|c: char| c.is_ascii_digit()) {
            true => out.extend(text.bytes()),
            false => out.extend(serde_json::Value::from(text).to_string().bytes()),
        }
    }
}
