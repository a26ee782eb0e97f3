//! From rows to Arrow's columns.

use std::sync::Arc;

use datafusion::arrow::array::{
    Array, ArrayBuilder, ArrayRef, BinaryBuilder, BinaryViewBuilder, BooleanBuilder, FixedSizeBinaryBuilder,
    LargeBinaryBuilder, LargeStringArray, LargeStringBuilder, PrimitiveBuilder, StringBuilder, StringViewArray,
    downcast_integer, downcast_temporal,
};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal32Type, Decimal64Type, Decimal128Type, Decimal256Type,
    DurationMicrosecondType, DurationMillisecondType, DurationNanosecondType, DurationSecondType, FieldRef,
    Float32Type, Float64Type, IntervalMonthDayNanoType, TimeUnit, i256,
};
use datafusion::common::internal_err;
use datafusion::error::Result;

use super::cell::{Cell, damaged_row, integer, interval, widened};
use super::layout::Layout;
use crate::values::INTERVAL;

/// For the text of views. A builder's own blocks grow to 2 MiB, and stay that large for every later batch.
pub(crate) const BLOCK_BYTES: u32 = 8 << 10;

/// Gathers some columns of rows into arrays.
pub(crate) struct RowDecoder {
    layout: Arc<Layout>,
    columns: Vec<(usize, Box<dyn ColumnDecoder>)>,
    /// How far into each row those columns reach.
    cell_count: usize,
}

impl RowDecoder {
    /// `wanted` has positions in `fields`, which are those of a whole row.
    pub fn new(layout: Arc<Layout>, fields: &[FieldRef], wanted: &[usize]) -> Result<Self> {
        let columns = wanted.iter().map(|&column| Ok((column, column_decoder(fields[column].data_type())?)));
        let cell_count = wanted.iter().max().map_or(0, |last| last + 1);
        Ok(Self { layout, columns: columns.collect::<Result<_>>()?, cell_count })
    }

    pub fn extend<'a>(&mut self, mut rows: impl Iterator<Item = &'a [u8]>) -> Result<()> {
        let mut cells = Vec::with_capacity(rows.size_hint().1.unwrap_or(0) * self.cell_count);
        rows.try_for_each(|row| self.layout.split(row, self.cell_count, &mut cells))?;
        for (column, decoder) in &mut self.columns {
            decoder.extend(cells.get(*column..).unwrap_or_default(), self.cell_count).ok_or_else(damaged_row)?;
        }
        Ok(())
    }

    pub fn finish(&mut self) -> Result<Vec<ArrayRef>> {
        self.columns.iter_mut().map(|(_, decoder)| decoder.finish().ok_or_else(damaged_row)).collect()
    }
}

trait ColumnDecoder: Send {
    /// Takes the first cell and each `stride`th after it. `None` if one is not of the column's type.
    fn extend(&mut self, cells: &[Cell<'_>], stride: usize) -> Option<()>;

    /// `None` for the same reason.
    fn finish(&mut self) -> Option<ArrayRef>;
}

struct Decoder<B, F> {
    builder: B,
    append: F,
}

impl<B: ArrayBuilder, F: Fn(&mut B, Cell<'_>) -> Option<()> + Send> ColumnDecoder for Decoder<B, F> {
    fn extend(&mut self, cells: &[Cell<'_>], stride: usize) -> Option<()> {
        cells.iter().step_by(stride).try_for_each(|cell| (self.append)(&mut self.builder, *cell))
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        Some(self.builder.finish())
    }
}

/// Gathers the bytes end to end, so that one pass checks all of a batch for UTF-8.
struct TextViews(LargeBinaryBuilder);

impl ColumnDecoder for TextViews {
    fn extend(&mut self, cells: &[Cell<'_>], stride: usize) -> Option<()> {
        self.0.extend(cells.iter().step_by(stride).copied());
        Some(())
    }

    fn finish(&mut self) -> Option<ArrayRef> {
        let mut views = StringViewArray::from(&LargeStringArray::try_from_binary(self.0.finish()).ok()?);
        views.shrink_to_fit();
        Some(Arc::new(views))
    }
}

fn decoder<B: ArrayBuilder>(
    builder: B,
    append: impl Fn(&mut B, Cell<'_>) -> Option<()> + Send + 'static,
) -> Box<dyn ColumnDecoder> {
    Box::new(Decoder { builder, append })
}

/// The inner `None` is NULL, and the outer one is a cell that `read` refuses.
#[inline]
fn read_cell<'a, T>(cell: Cell<'a>, read: impl FnOnce(&'a [u8]) -> Option<T>) -> Option<Option<T>> {
    cell.map_or(Some(None), |bytes| read(bytes).map(Some))
}

fn primitives<T: ArrowPrimitiveType>(
    data_type: &DataType,
    read: impl Fn(&[u8]) -> Option<T::Native> + Send + 'static,
) -> Box<dyn ColumnDecoder> {
    let builder = PrimitiveBuilder::<T>::with_capacity(0).with_data_type(data_type.clone());
    decoder(builder, move |builder, cell| read_cell(cell, &read).map(|value| builder.append_option(value)))
}

fn integers<T: ArrowPrimitiveType<Native: TryFrom<i128>>>(data_type: &DataType) -> Box<dyn ColumnDecoder> {
    primitives::<T>(data_type, |bytes| integer(bytes)?.try_into().ok())
}

fn texts<B: ArrayBuilder + for<'a> Extend<Option<&'a str>>>(builder: B) -> Box<dyn ColumnDecoder> {
    decoder(builder, |builder, cell| read_cell(cell, |bytes| str::from_utf8(bytes).ok()).map(|v| builder.extend([v])))
}

fn binaries<B: ArrayBuilder + for<'a> Extend<Cell<'a>>>(builder: B) -> Box<dyn ColumnDecoder> {
    decoder(builder, |builder, cell| {
        builder.extend([cell]);
        Some(())
    })
}

fn column_decoder(data_type: &DataType) -> Result<Box<dyn ColumnDecoder>> {
    macro_rules! integers_of {
        ($arrow_type:ty) => {
            integers::<$arrow_type>(data_type)
        };
    }
    Ok(match data_type {
        DataType::Boolean => decoder(BooleanBuilder::with_capacity(0), |builder, cell| {
            read_cell(cell, |bytes| matches!(bytes, [] | [1]).then_some(bytes == [1])).map(|v| builder.append_option(v))
        }),
        DataType::Decimal32(..) => integers_of!(Decimal32Type),
        DataType::Decimal64(..) => integers_of!(Decimal64Type),
        DataType::Decimal128(..) => integers_of!(Decimal128Type),
        DataType::Decimal256(..) => primitives::<Decimal256Type>(data_type, |b| widened(b).map(i256::from_le_bytes)),
        DataType::Float32 => primitives::<Float32Type>(data_type, |b| b.try_into().ok().map(f32::from_le_bytes)),
        DataType::Float64 => primitives::<Float64Type>(data_type, |b| b.try_into().ok().map(f64::from_le_bytes)),
        DataType::Utf8 => texts(StringBuilder::new()),
        DataType::LargeUtf8 => texts(LargeStringBuilder::new()),
        DataType::Utf8View => Box::new(TextViews(LargeBinaryBuilder::with_capacity(1, 0))),
        DataType::Binary => binaries(BinaryBuilder::new()),
        DataType::LargeBinary => binaries(LargeBinaryBuilder::new()),
        DataType::BinaryView => binaries(BinaryViewBuilder::new().with_fixed_block_size(BLOCK_BYTES)),
        DataType::FixedSizeBinary(width) => {
            decoder(FixedSizeBinaryBuilder::with_capacity(0, *width), |builder, cell| match cell {
                Some(bytes) => builder.append_value(bytes).ok(),
                None => {
                    builder.append_null();
                    Some(())
                }
            })
        }
        &INTERVAL => primitives::<IntervalMonthDayNanoType>(data_type, interval),
        DataType::Duration(TimeUnit::Second) => integers_of!(DurationSecondType),
        DataType::Duration(TimeUnit::Millisecond) => integers_of!(DurationMillisecondType),
        DataType::Duration(TimeUnit::Microsecond) => integers_of!(DurationMicrosecondType),
        DataType::Duration(TimeUnit::Nanosecond) => integers_of!(DurationNanosecondType),
        other if other.is_integer() => downcast_integer!(other => (integers_of), _ => unreachable!()),
        other => downcast_temporal!(other => (integers_of), _ => return internal_err!("no cell for {other}")),
    })
}
