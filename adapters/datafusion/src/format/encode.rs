//! From Arrow's columns to rows.

use datafusion::arrow::array::{Array, ArrayAccessor, ArrayRef, AsArray};
use datafusion::arrow::array::{downcast_integer_array, downcast_temporal_array};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type, Float32Type,
    Float64Type,
};
use datafusion::common::internal_err;
use datafusion::error::Result;

use super::cell::{ROW_VERSION, append_cell, shortest};

/// Appends the cell of the value at a position, which is not NULL.
type CellWriter<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + 'a>;

/// Rows, end to end.
#[derive(Debug, Default)]
pub(crate) struct EncodedRows {
    bytes: Vec<u8>,
    ends: Vec<usize>,
}

impl EncodedRows {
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
        rows.bytes.push(ROW_VERSION);
        for (nulls, write) in &writers {
            match nulls.is_some_and(|nulls| nulls.is_null(position)) {
                true => append_cell(None, &mut rows.bytes),
                false => write(position, &mut rows.bytes),
            }
        }
        rows.ends.push(rows.bytes.len());
    }
    Ok(rows)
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
        DataType::Duration(_) => {
            let values = column.to_data();
            Box::new(move |at, row| append_cell(Some(shortest(&values.buffer::<i64>(0)[at].to_le_bytes())), row))
        }
        other if other.is_integer() => downcast_integer_array!(column => integers(column), _ => unreachable!()),
        other => downcast_temporal_array!(column => integers(column), _ => return internal_err!("no cell for {other}")),
    })
}

fn integers<'a>(values: impl ArrayAccessor<Item: Into<i128>> + 'a) -> CellWriter<'a> {
    Box::new(move |at, row| {
        let number: i128 = values.value(at).into();
        let magnitude_bits = i128::BITS - (number ^ (number >> (i128::BITS - 1))).leading_zeros();
        let len = if number == 0 { 0 } else { magnitude_bits / 8 + 1 };
        append_cell(Some(&number.to_le_bytes()[..len as usize]), row);
    })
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
