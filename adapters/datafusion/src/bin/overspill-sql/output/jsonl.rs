//! One JSON object for each row.

use std::collections::HashSet;
use std::io::Write;
use std::sync::Arc;

use datafusion::arrow::array::{Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, FieldRef, Schema};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder, WriterBuilder,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};

use super::cells::Style;
use crate::failure::Failure;

pub(super) struct JsonLines {
    keys: Vec<String>,
}

impl JsonLines {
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
}

impl Style for JsonLines {
    fn write(&mut self, batch: &RecordBatch, out: &mut dyn Write) -> Result<(), Failure> {
        let fields =
            batch.schema_ref().fields().iter().zip(&self.keys).map(|(field, key)| Field::clone(field).with_name(key));
        let (schema, rows) = (Arc::new(Schema::new(Vec::from_iter(fields))), Some(batch.num_rows()));
        let options = RecordBatchOptions::new().with_row_count(rows);
        let writer = WriterBuilder::new().with_explicit_nulls(true).with_encoder_factory(Arc::new(AllFloats));
        let mut writer = writer.build::<_, LineDelimited>(Vec::new());
        writer.write(&RecordBatch::try_new_with_options(schema, batch.columns().to_vec(), &options)?)?;
        Ok(out.write_all(&writer.into_inner())?)
    }

    fn finish(&mut self, _: &mut dyn Write) -> Result<(), Failure> {
        Ok(())
    }
}

/// Writes NaN and the infinities as text, where Arrow would write null.
#[derive(Debug)]
struct AllFloats;

impl EncoderFactory for AllFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let floats = Floats(ArrayFormatter::try_new(array, &const { FormatOptions::new() })?);
        Ok(Some(NullableEncoder::new(Box::new(floats), array.nulls().cloned())))
    }
}

struct Floats<'a>(ArrayFormatter<'a>);

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        let text = self.0.value(row).to_string();
        let quote = if text.ends_with(|c: char| c.is_ascii_digit()) { "" } else { "\"" };
        out.extend([quote, &text, quote].concat().bytes());
    }
}
