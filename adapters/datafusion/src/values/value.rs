//! One value, out of an array and into another.

use std::borrow::Cow;
use std::sync::Arc;

use bigdecimal::BigDecimal;
use chrono::{NaiveDate, NaiveDateTime};
use datafusion::arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, FixedSizeBinaryBuilder, PrimitiveArray, StringViewArray,
};
use datafusion::arrow::compute::{CastOptions, cast_with_options};
use datafusion::arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Decimal256Type, Float32Type, Float64Type, Int64Type,
    IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit, UInt64Type, i256,
};
use datafusion::common::{exec_datafusion_err, not_impl_err};
use datafusion::error::{DataFusionError, Result};
use uuid::Uuid;

use super::calendar::{Span, from_nanos, nanos_in, out_of_range, rounded_div, to_nanos};
use super::decimal::{Digits, NUMERIC, from_units, units_of, without_trailing_zeros};
use super::types::{Class, INTERVAL, SqlType, TEXT, unpacked};
use super::zone::Zone;

/// Any value but NULL.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Value<'a> {
    Boolean(bool),
    Integer(i128),
    Decimal(BigDecimal),
    Real(f32),
    Double(f64),
    Text(Cow<'a, str>),
    Bytes(Cow<'a, [u8]>),
    Uuid(Uuid),
    Date(NaiveDate),
    /// Nanoseconds since midnight.
    Time(i64),
    Timestamp(NaiveDateTime),
    /// In UTC.
    Instant(NaiveDateTime),
    Interval(Span),
}

/// Computes a value of type `result` from each row of `columns`. A row with a NULL gives NULL.
pub(crate) fn map_rows(
    columns: &[ArrayRef],
    result: &DataType,
    compute: &dyn for<'a> Fn(&mut Vec<Value<'a>>) -> Result<Option<Value<'a>>>,
) -> Result<ArrayRef> {
    let columns = columns.iter().map(in_read_type).collect::<Result<Vec<_>>>()?;
    array_of(&mut computed(&columns, |row| compute(row))?, result)
}

/// The same, for results that no array is made of.
pub(crate) fn each_row<T>(columns: &[ArrayRef], compute: impl Fn(&[Value<'_>]) -> Result<T>) -> Result<Vec<Option<T>>> {
    let columns = columns.iter().map(in_read_type).collect::<Result<Vec<_>>>()?;
    computed(&columns, |row| compute(row).map(Some))?.collect()
}

fn computed<'a, T>(
    columns: &'a [(ArrayRef, &'a DataType)],
    compute: impl Fn(&mut Vec<Value<'a>>) -> Result<Option<T>>,
) -> Result<impl Iterator<Item = Result<Option<T>>>> {
    let readers = columns.iter().map(|(column, declared)| reader(column, declared)).collect::<Result<Vec<_>>>()?;
    let nulls = Vec::from_iter(columns.iter().filter_map(|(column, _)| column.logical_nulls()));
    let mut row = Vec::with_capacity(columns.len());
    Ok((0..columns.first().map_or(0, |(column, _)| column.len())).map(move |position| {
        if nulls.iter().any(|nulls| nulls.is_null(position)) {
            return Ok(None);
        }
        row.clear();
        for read in &readers {
            row.push(read(position)?);
        }
        compute(&mut row)
    }))
}

pub(super) fn arrow_cast(array: &dyn Array, to: &DataType) -> Result<ArrayRef> {
    Ok(cast_with_options(array, to, &CastOptions { safe: false, ..CastOptions::default() })?)
}

/// The few types that are read and built. Arrow casts between them and the others of a class without loss.
fn plain_type(data_type: &DataType) -> DataType {
    match (data_type, Class::of(data_type)) {
        (DataType::Decimal32(p, s) | DataType::Decimal64(p, s), _) => DataType::Decimal128(*p, *s),
        (DataType::Float16, _) => DataType::Float32,
        (DataType::UInt64, _) => DataType::UInt64,
        (DataType::Duration(_), _) | (_, Class::Integer | Class::Time | Class::Timestamp | Class::Instant) => {
            DataType::Int64
        }
        (_, Class::Text) => TEXT,
        (_, Class::Bytes) => DataType::Binary,
        (_, Class::Date) => DataType::Date32,
        (_, Class::Interval) => INTERVAL,
        (other, _) => other.clone(),
    }
}

fn in_read_type(column: &ArrayRef) -> Result<(ArrayRef, &DataType)> {
    let declared = unpacked(column.data_type());
    Ok((arrow_cast(&arrow_cast(column, declared)?, &plain_type(declared))?, declared))
}

type Reader<'a> = Box<dyn Fn(usize) -> Result<Value<'a>> + 'a>;

fn reader<'a>(column: &'a dyn Array, declared: &'a DataType) -> Result<Reader<'a>> {
    fn each<'a, T: ArrowPrimitiveType>(
        column: &'a dyn Array,
        value: impl Fn(T::Native) -> Result<Value<'a>> + 'a,
    ) -> Reader<'a> {
        let column = column.as_primitive::<T>();
        Box::new(move |at| value(column.value(at)))
    }
    let nanos = |count: i64, unit: &TimeUnit| i128::from(count) * i128::from(nanos_in(*unit));
    Ok(match (declared, column.data_type()) {
        (DataType::Timestamp(unit, None), _) => {
            each::<Int64Type>(column, move |n| from_nanos(nanos(n, unit)).map(Value::Timestamp))
        }
        (DataType::Timestamp(unit, Some(_)), _) => {
            each::<Int64Type>(column, move |n| from_nanos(nanos(n, unit)).map(Value::Instant))
        }
        (DataType::Time32(unit) | DataType::Time64(unit), _) => {
            each::<Int64Type>(column, move |n| Ok(Value::Time(n.saturating_mul(nanos_in(*unit)))))
        }
        (DataType::Duration(unit), _) => {
            each::<Int64Type>(column, move |n| Ok(Value::Interval(Span::in_days(nanos(n, unit)))))
        }
        (_, DataType::Null) => Box::new(|_| not_impl_err!("reading a NULL")),
        (_, DataType::Boolean) => Box::new(|at| Ok(Value::Boolean(column.as_boolean().value(at)))),
        (_, DataType::Int64) => each::<Int64Type>(column, |n| Ok(Value::Integer(n.into()))),
        (_, DataType::UInt64) => each::<UInt64Type>(column, |n| Ok(Value::Integer(n.into()))),
        (_, DataType::Float32) => each::<Float32Type>(column, |x| Ok(Value::Real(x))),
        (_, DataType::Float64) => each::<Float64Type>(column, |x| Ok(Value::Double(x))),
        (_, DataType::Decimal128(_, scale)) => {
            each::<Decimal128Type>(column, |n| Ok(Value::Decimal(from_units(i256::from_i128(n), *scale))))
        }
        (_, DataType::Decimal256(_, scale)) => each::<Decimal256Type>(column, move |n| {
            let value = from_units(n, *scale);
            Ok(Value::Decimal(if *declared == NUMERIC { without_trailing_zeros(&value) } else { value }))
        }),
        (_, DataType::Utf8View) => {
            let column = column.as_string_view();
            Box::new(|at| Ok(Value::Text(column.value(at).into())))
        }
        (_, DataType::Binary) => Box::new(|at| Ok(Value::Bytes(column.as_binary::<i32>().value(at).into()))),
        (_, DataType::FixedSizeBinary(_)) => Box::new(|at| {
            let id = Uuid::from_slice(column.as_fixed_size_binary().value(at));
            id.map(Value::Uuid).map_err(|error| DataFusionError::External(error.into()))
        }),
        (_, DataType::Date32) => each::<Date32Type>(column, |days| {
            NaiveDate::from_epoch_days(days).map(Value::Date).ok_or_else(out_of_range)
        }),
        (_, DataType::Interval(_)) => each::<IntervalMonthDayNanoType>(column, |span| {
            let (months, days, nanos) = (span.months.into(), span.days.into(), span.nanoseconds.into());
            Ok(Value::Interval(Span { months, days, nanos }))
        }),
        (other, _) => return not_impl_err!("computing with the type {other}"),
    })
}

type Values<'v, 'a> = &'v mut dyn Iterator<Item = Result<Option<Value<'a>>>>;

/// The values are of the class of `to`. They are rounded to it, and refused if they are out of its range.
pub(crate) fn array_of(values: Values<'_, '_>, to: &DataType) -> Result<ArrayRef> {
    fn each<T: ArrowPrimitiveType>(
        values: Values<'_, '_>,
        to: &DataType,
        native: impl Fn(&Value<'_>) -> Option<T::Native>,
    ) -> Result<ArrayRef> {
        let natives =
            values.map(|value| value?.map(|value| native(&value).ok_or_else(|| value.misfit(to))).transpose());
        Ok(Arc::new(natives.collect::<Result<PrimitiveArray<T>>>()?.with_data_type(plain_type(to))))
    }
    let units = |value: &Value<'_>| match value {
        Value::Decimal(value) => units_of(value, Digits::of(to)?),
        _ => None,
    };
    let plain: ArrayRef = match plain_type(to) {
        DataType::Int64 => each::<Int64Type>(values, to, |value| value.count(to)?.try_into().ok())?,
        DataType::UInt64 => each::<UInt64Type>(values, to, |value| value.count(to)?.try_into().ok())?,
        DataType::Decimal128(..) => each::<Decimal128Type>(values, to, |value| units(value)?.to_i128())?,
        DataType::Decimal256(..) => each::<Decimal256Type>(values, to, units)?,
        // There is one NaN, since Arrow sorts a negative one first.
        DataType::Float32 => each::<Float32Type>(values, to, |value| match *value {
            Value::Real(x) => Some(if x.is_nan() { f32::NAN } else { x }),
            _ => None,
        })?,
        DataType::Float64 => each::<Float64Type>(values, to, |value| match *value {
            Value::Double(x) => Some(if x.is_nan() { f64::NAN } else { x }),
            _ => None,
        })?,
        DataType::Date32 => each::<Date32Type>(values, to, |value| match value {
            Value::Date(date) => Some(date.to_epoch_days()),
            _ => None,
        })?,
        DataType::Interval(_) => each::<IntervalMonthDayNanoType>(values, to, |value| {
            let Value::Interval(Span { months, days, nanos }) = *value else { return None };
            Some(IntervalMonthDayNano::new(months.try_into().ok()?, days.try_into().ok()?, nanos.try_into().ok()?))
        })?,
        DataType::Boolean => {
            let truths = values.map(|value| Ok(value?.map(|value| value == Value::Boolean(true))));
            Arc::new(truths.collect::<Result<BooleanArray>>()?)
        }
        DataType::Utf8View => {
            let texts = values.map(|value| value?.map(|value| value.into_text(&Zone::default())).transpose());
            Arc::new(texts.collect::<Result<StringViewArray>>()?)
        }
        DataType::Binary => {
            let bytes = values.map(|value| match value? {
                Some(Value::Bytes(bytes)) => Ok(Some(bytes)),
                other => other.map_or(Ok(None), |other| Err(other.misfit(to))),
            });
            Arc::new(bytes.collect::<Result<BinaryArray>>()?)
        }
        DataType::FixedSizeBinary(bytes) => {
            let mut ids = FixedSizeBinaryBuilder::with_capacity(values.size_hint().0, bytes);
            for value in values {
                match value? {
                    Some(Value::Uuid(id)) => ids.append_value(id)?,
                    Some(other) => return Err(other.misfit(to)),
                    None => ids.append_null(),
                }
            }
            Arc::new(ids.finish())
        }
        other => return not_impl_err!("computing a value of the type {other}"),
    };
    match to {
        DataType::Time32(_) => arrow_cast(&arrow_cast(&plain, &DataType::Int32)?, to),
        _ => arrow_cast(&plain, to),
    }
}

impl Value<'_> {
    /// The integer that stands for it in an array.
    fn count(&self, to: &DataType) -> Option<i128> {
        let in_unit = |nanos: i128, unit: &TimeUnit| Some(rounded_div(nanos, nanos_in(*unit).into()));
        match (self, to) {
            (Self::Integer(number), _) => {
                let (bits, is_signed) = (to.primitive_width()? * 8, to.is_signed_integer());
                let range = if is_signed { -1 << (bits - 1)..1 << (bits - 1) } else { 0..1 << bits };
                range.contains(number).then_some(*number)
            }
            (Self::Timestamp(time) | Self::Instant(time), DataType::Timestamp(unit, _)) => {
                in_unit(to_nanos(*time), unit)
            }
            (Self::Time(nanos), DataType::Time32(unit) | DataType::Time64(unit)) => in_unit((*nanos).into(), unit),
            (Self::Interval(span), DataType::Duration(unit)) if span.months == 0 => in_unit(span.length(), unit),
            _ => None,
        }
    }

    pub(super) fn misfit(&self, to: &DataType) -> DataFusionError {
        exec_datafusion_err!("{} is out of range for {}", self.quoted(), SqlType::from(to.clone()))
    }
}
