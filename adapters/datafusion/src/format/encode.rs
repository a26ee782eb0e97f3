//! From Arrow's columns to rows.

use datafusion::arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray};
use datafusion::arrow::array::{downcast_integer_array, downcast_temporal_array};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float32Type,
    Float64Type, IntervalMonthDayNanoType,
};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;

use super::cell::{ROW_VERSION, append_cell, append_integer, append_interval, shortest};
use super::definition::Column;
use crate::values::{INTERVAL, Modifier};

/// Appends the cell of the value at a position, which is not NULL.
type CellWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Rows, end to end.
#[derive(Debug, Default)]
pub(crate) struct EncodedRows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl EncodedRows {
    /// Adds a row, whose cells `write` appends.
    pub(super) fn push(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        // Most rows fit, and then a statement with one row allocates once.
        self.bytes.reserve(256);
        self.bytes.push(ROW_VERSION);
        write(&mut self.bytes).map(|()| self.ends.push(self.bytes.len()))
    }

    pub fn get(&self, position: usize) -> &[u8] {
        let start = position.checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[position]]
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.ends.len()).map(|position| self.get(position))
    }
}

pub(crate) fn encode_rows(columns: &[ArrayRef]) -> Result<EncodedRows> {
    let writers = columns.iter().map(|column| Ok((column.nulls(), cell_writer(column)?)));
    let (writers, mut rows) = (writers.collect::<Result<Vec<_>>>()?, EncodedRows::default());
    for position in 0..columns.first().map_or(0, |column| column.len()) {
        rows.push(|row| {
            for (nulls, write) in &writers {
                match nulls.is_some_and(|nulls| nulls.is_null(position)) {
                    true => append_cell(None, row),
                    false => write(position, row),
                }
            }
            Ok(())
        })?;
    }
    Ok(rows)
}

/// Appends the cell of `value`, if that needs no conversion to be one of `column`. It knows only the usual types.
///
/// For those it spares a statement of one row the cost of an array for each value.
#[must_use]
pub(crate) fn append_unconverted(value: &ScalarValue, column: &Column, row: &mut Vec<u8>) -> bool {
    use {DataType as Type, ScalarValue as Scalar};
    let fits = |number: i64| match column.data_type {
        Type::Int16 => i16::try_from(number).is_ok(),
        Type::Int32 => i32::try_from(number).is_ok(),
        ref other => *other == Type::Int64,
    };
    match (value, &column.data_type, column.modifier) {
        (Scalar::Null, ..) => append_cell(None, row),
        (&Scalar::Int32(Some(number)), ..) if fits(number.into()) => append_integer(number.into(), row),
        (&Scalar::Int64(Some(number)), ..) if fits(number) => append_integer(number.into(), row),
        (&Scalar::Boolean(Some(truth)), Type::Boolean, _) => append_integer(truth.into(), row),
        (Scalar::Float64(Some(x)), Type::Float64, _) if !x.is_nan() => append_cell(Some(&x.to_le_bytes()), row),
        (Scalar::Utf8(Some(text)) | Scalar::Utf8View(Some(text)), Type::Utf8View, limit)
            if limit.is_none_or(|limit| matches!(limit, Modifier::Varchar(most) if text.len() <= most as usize)) =>
        {
            append_cell(Some(text.as_bytes()), row);
        }
        _ => return false,
    }
    true
}

/// Appends the cell of a value that has its column's type.
pub(crate) fn append_converted(value: &ScalarValue, row: &mut Vec<u8>) -> Result<()> {
    match value {
        _ if value.is_null() => append_cell(None, row),
        _ => cell_writer(&value.to_array()?)?(0, row),
    }
    Ok(())
}

fn cell_writer(column: &dyn Array) -> Result<CellWriter<'_>> {
    Ok(match column.data_type() {
        DataType::Boolean => integers(column.as_boolean()),
        DataType::Decimal32(..) => integers(column.as_primitive::<Decimal32Type>()),
        DataType::Decimal64(..) => integers(column.as_primitive::<Decimal64Type>()),
        DataType::Decimal128(..) => integers(column.as_primitive::<Decimal128Type>()),
        DataType::Decimal256(..) => {
            let values = column.as_primitive::<Decimal256Type>();
            Box::new(|at, row| append_cell(Some(shortest(&values.value(at).to_le_bytes())), row))
        }
        // All NaNs become one, so that they are one key and sort last.
        DataType::Float32 => floats::<Float32Type, 4>(column, |x| if x.is_nan() { f32::NAN } else { x }.to_le_bytes()),
        DataType::Float64 => floats::<Float64Type, 8>(column, |x| if x.is_nan() { f64::NAN } else { x }.to_le_bytes()),
        DataType::Utf8 => bytes(column.as_string::<i32>()),
        DataType::LargeUtf8 => bytes(column.as_string::<i64>()),
        DataType::Utf8View => bytes(column.as_string_view()),
        DataType::Binary => bytes(column.as_binary::<i32>()),
        DataType::LargeBinary => bytes(column.as_binary::<i64>()),
        DataType::BinaryView => bytes(column.as_binary_view()),
        DataType::FixedSizeBinary(_) => bytes(column.as_fixed_size_binary()),
        &INTERVAL => {
            let values = column.as_primitive::<IntervalMonthDayNanoType>();
            Box::new(|at, row| append_interval(values.value(at), row))
        }
        DataType::Duration(_) => {
            let values = column.to_data();
            Box::new(move |at, row| append_cell(Some(shortest(&values.buffer::<i64>(0)[at].to_le_bytes())), row))
        }
        other if other.is_integer() => downcast_integer_array!(column => integers(column), _ => unreachable!()),
        other => downcast_temporal_array!(column => integers(column), _ => return internal_err!("no cell for {other}")),
    })
}

fn integers<'a>(values: impl ArrayAccessor<Item: Into<i128>> + 'a) -> CellWriter<'a> {
    Box::new(move |at, row| append_integer(values.value(at).into(), row))
}

fn floats<T: ArrowPrimitiveType, const BYTES: usize>(
    column: &dyn Array,
    bytes_of: fn(T::Native) -> [u8; BYTES],
) -> CellWriter<'_> {
    let values = column.as_primitive::<T>();
    Box::new(move |at, row| append_cell(Some(&bytes_of(values.value(at))), row))
}

fn bytes<'a>(values: impl ArrayAccessor<Item: AsRef<[u8]>> + 'a) -> CellWriter<'a> {
    Box::new(move |at, row| append_cell(Some(values.value(at).as_ref()), row))
}
