//! The one conversion between types, for assignments, casts and operands.

use std::borrow::Cow;

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use datafusion::arrow::array::{ArrayRef, new_null_array};
use datafusion::arrow::compute::can_cast_types;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{exec_datafusion_err, exec_err, plan_err};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use serde::de::IgnoredAny;
use uuid::Uuid;

use super::calendar::{DAY, SECOND, Span, from_nanos, midnight, rounded_div, time_of_day, to_nanos};
use super::decimal::{Digits, NUMERIC, has_numeric_scale};
use super::lists::{array_texts, is_array};
use super::parse::{boolean_in, bytes_in, decimal_in, float_in, uuid_in};
use super::parse_time::{interval_in, time_in, timestamp_in};
use super::types::{Class, Modifier, SqlType, TEXT, TIME, TIMESTAMP, common_type, instant_type, unpacked, widest};
use super::value::{Value, arrow_cast, map_rows};
use super::zone::Zone;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Conversion {
    /// To a column. A text that is too long is refused.
    Assignment,
    /// A text that is too long is cut, and booleans and integers become each other.
    Cast,
}

/// `values` as a column of type `to` holds them: parsed, rounded, and within its range and length.
pub(crate) fn assign(values: &ArrayRef, to: &SqlType, zone: &Zone) -> Result<ArrayRef> {
    Conversion::Assignment.of_array(values, to, zone)
}

/// Whether any value of the type `from` can be assigned to `to`.
pub(crate) fn check_assignable(from: &DataType, to: &SqlType) -> Result<()> {
    Conversion::Assignment.check(from, to)
}

pub(crate) fn assign_scalar(value: &ScalarValue, to: &SqlType, zone: &Zone) -> Result<ScalarValue> {
    Conversion::Assignment.of_scalar(value, to, zone)
}

pub(crate) fn as_text(values: &ArrayRef, zone: &Zone) -> Result<ArrayRef> {
    Conversion::Cast.of_array(values, &TEXT.into(), zone)
}

/// The value of type `column` that stands for `constant` in any comparison with such a column, if there is one.
pub(crate) fn comparand(constant: &ScalarValue, column: &DataType, zone: &Zone) -> Result<Option<ScalarValue>> {
    let cast = |value: &ScalarValue, to: &DataType| Conversion::Cast.of_scalar(value, &to.clone().into(), zone);
    let (from, to) = (Class::of(&constant.data_type()), Class::of(column));
    if to == Class::Interval {
        return Ok(None);
    } else if constant.data_type() == *column || from == Class::Null {
        return cast(constant, column).map(Some);
    } else if from == Class::Text {
        let parsed = parsed_beside(constant, column, zone)?;
        return if to == Class::Text { cast(&parsed, column).map(Some) } else { comparand(&parsed, column, zone) };
    }
    // Two instants can show as one time, and two integers as one float.
    let keeps_order = !matches!(
        (from, to),
        (Class::Instant, Class::Date | Class::Timestamp) | (Class::Float, Class::Integer | Class::Decimal)
    );
    let Some(common) = widest(&constant.data_type(), column).filter(|_| keeps_order) else { return Ok(None) };
    let Ok(fitted) = cast(constant, column) else { return Ok(None) };
    let is_same = matches!((cast(&fitted, &common), cast(constant, &common)), (Ok(one), Ok(other)) if one == other);
    Ok(is_same.then_some(fitted))
}

/// A quoted constant is read as the type of what it meets, but not rounded to that one's declared digits.
pub(crate) fn parsed_beside(text: &ScalarValue, other: &DataType, zone: &Zone) -> Result<ScalarValue> {
    let cast = |to: DataType| Conversion::Cast.of_scalar(text, &to.into(), zone);
    match (Class::of(other), unpacked(other)) {
        (Class::Null | Class::Text, _) => Ok(text.clone()),
        (Class::Decimal, _) if let Some(Some(digits)) = text.try_as_str() => super::decimal::number(digits.trim())
            .and_then(|number| Conversion::Cast.of_scalar(&number, &as_decimal(&number.data_type()).into(), zone)),
        (class, exact @ (DataType::Timestamp(TimeUnit::Nanosecond, _) | DataType::Time64(TimeUnit::Nanosecond))) => {
            cast(exact.clone()).or_else(|_| cast(usual_type(class, exact)))
        }
        (class, other) => cast(usual_type(class, other)),
    }
}

fn as_decimal(number: &DataType) -> DataType {
    Digits::of(number).map_or(number.clone(), Digits::data_type)
}

fn usual_type(class: Class, data_type: &DataType) -> DataType {
    match class {
        Class::Timestamp => TIMESTAMP,
        Class::Instant => instant_type(),
        Class::Time => TIME,
        Class::Interval => super::types::INTERVAL,
        Class::Bytes => DataType::Binary,
        _ => data_type.clone(),
    }
}

/// Whether Arrow's own cast is ours and never fails, so that DataFusion may reason about it.
pub(crate) fn is_lossless(from: &DataType, to: &DataType) -> bool {
    match (Class::of(from), Class::of(to)) {
        _ if from == to => true,
        (Class::Text, Class::Text) | (Class::Null, _) => true,
        (Class::Integer, Class::Integer) => common_type(from, to).as_ref() == Some(to),
        (Class::Integer | Class::Decimal, Class::Decimal) => {
            Digits::of(from).zip(Digits::of(to)).is_some_and(|(from, to)| from.or(to) == to)
        }
        (Class::Instant, Class::Instant) => {
            matches!((from, to), (DataType::Timestamp(one, _), DataType::Timestamp(other, _)) if one == other)
        }
        (Class::Float, Class::Float) => *to == DataType::Float64,
        _ => false,
    }
}

impl Conversion {
    /// Refuses a pair of types for which every value would fail, such as a number for a date.
    pub fn check(self, from: &DataType, to: &SqlType) -> Result<()> {
        use Class::*;
        let is_possible = match (Class::of(from), Class::of(&to.data_type)) {
            (Null, _) => true,
            (Other, Text) if is_array(from) => true,
            (Other, _) | (_, Other | Null) => can_cast_types(from, &to.data_type),
            (Text, _) | (_, Text) | (Bytes, Uuid) | (Uuid, Bytes) => true,
            (Timestamp | Instant | Interval, Time) | (Time, Interval) => true,
            (Boolean, Integer) | (Integer, Boolean) => self == Self::Cast,
            (from, to) => from == to || (from.is_number() && to.is_number()) || (from.is_dated() && to.is_dated()),
        };
        if is_possible { Ok(()) } else { plan_err!("{} cannot be converted to {to}", SqlType::from(from.clone())) }
    }

    pub fn of_scalar(self, value: &ScalarValue, to: &SqlType, zone: &Zone) -> Result<ScalarValue> {
        match (value, &to.data_type, to.modifier) {
            (value, to, None) if value.data_type() == *to => Ok(value.clone()),
            (ScalarValue::Int32(number), DataType::Int64, None) => Ok(ScalarValue::Int64(number.map(i64::from))),
            (&ScalarValue::Decimal128(units, precision, scale @ 0..), DataType::Float64, None)
                if u32::from(precision) <= f64::DIGITS =>
            {
                Ok(units.map(|units| units as i64 as f64 / 10_f64.powi(scale.into())).into())
            }
            (ScalarValue::Utf8(text), &TEXT, None) => Ok(ScalarValue::Utf8View(text.clone())),
            _ => ScalarValue::try_from_array(&self.of_array(&value.to_array()?, to, zone)?, 0),
        }
    }

    pub fn of_array(self, values: &ArrayRef, to: &SqlType, zone: &Zone) -> Result<ArrayRef> {
        use Class::*;
        let (from, target) = (values.data_type(), &to.data_type);
        if from == target && to.modifier.is_none() {
            return Ok(values.clone());
        }
        self.check(from, to)?;
        match (Class::of(from), Class::of(target)) {
            (Null, _) => return Ok(new_null_array(target, values.len())),
            (Other, Text) if is_array(from) && to.modifier != Some(Modifier::Json) => {
                return self.of_array(&array_texts(values, |elements| as_text(elements, zone))?, to, zone);
            }
            (Other, _) | (_, Other | Null) => return arrow_cast(values, target),
            (Text, Text) | (Bytes, Bytes) if to.modifier.is_none() => return arrow_cast(values, target),
            (Integer | Decimal, Decimal) if *target == NUMERIC && !is_lossless(from, target) => {}
            (Instant, Instant) if to.modifier.is_none() && is_lossless(from, target) => {
                return arrow_cast(values, target);
            }
            // Arrow rounds these as we do. After a failure, the slow way names the value.
            (Integer, Integer | Decimal | Float) | (Decimal, Decimal) => {
                if let Ok(converted) = arrow_cast(values, target) {
                    return Ok(converted);
                }
            }
            // Arrow divides, which rounds once only while a double holds all the digits.
            (Decimal, Float)
                if *target == DataType::Float64
                    && Digits::of(from).is_some_and(|digits| digits.whole + digits.fraction <= f64::DIGITS.into()) =>
            {
                return arrow_cast(values, target);
            }
            _ => {}
        }
        map_rows(std::slice::from_ref(values), unpacked(target), &|row| {
            row.pop().map(|value| self.limited(converted(value, unpacked(target), zone)?, to)).transpose()
        })
        .and_then(|converted| arrow_cast(&converted, target))
    }

    fn limited<'a>(self, value: Value<'a>, to: &SqlType) -> Result<Value<'a>> {
        // PostgreSQL counts from 2000, and rounds a half away from there.
        const ORIGIN: i128 = 946_684_800 * SECOND;
        let rounded = |nanos: i128, digits: u8| {
            let step = SECOND / 10_i128.pow(digits.min(9).into());
            rounded_div(nanos, step) * step
        };
        let moment = |time, digits| from_nanos(ORIGIN + rounded(to_nanos(time) - ORIGIN, digits));
        Ok(match (value, to.modifier) {
            (Value::Decimal(number), _) if to.data_type == NUMERIC && !has_numeric_scale(&number) => {
                return exec_err!("{number} has more decimal places than the 36 of NUMERIC; declare a scale");
            }
            (Value::Text(text), Some(modifier @ (Modifier::Varchar(most) | Modifier::Char(most)))) => {
                let end = text.char_indices().nth(most as usize).map_or(text.len(), |(end, _)| end);
                if self == Self::Assignment && text[end..].bytes().any(|byte| byte != b' ') {
                    return exec_err!("{} is too long for {to}", Value::Text(text).quoted());
                }
                let end = if modifier == Modifier::Char(most) { text[..end].trim_end_matches(' ').len() } else { end };
                Value::Text(if end == text.len() { text } else { text[..end].to_owned().into() })
            }
            (Value::Text(text), Some(Modifier::Json)) => match serde_json::from_str::<IgnoredAny>(&text) {
                Ok(_) => Value::Text(text),
                Err(error) => return exec_err!("{} is no JSON: {error}", Value::Text(text).quoted()),
            },
            (Value::Time(nanos), Some(Modifier::FractionDigits(n))) => Value::Time(rounded(nanos.into(), n) as i64),
            (Value::Timestamp(time), Some(Modifier::FractionDigits(n))) => Value::Timestamp(moment(time, n)?),
            (Value::Instant(time), Some(Modifier::FractionDigits(n))) => Value::Instant(moment(time, n)?),
            (value, _) => value,
        })
    }
}

/// To the class of `to`. The array that takes the value then judges its size.
fn converted<'a>(value: Value<'a>, to: &DataType, zone: &Zone) -> Result<Value<'a>> {
    let is_double = *to == DataType::Float64;
    let fitted = match (&value, Class::of(to)) {
        (_, Class::Text) => return value.into_text(zone).map(Value::Text),
        (Value::Text(text), _) => {
            let invalid = || exec_datafusion_err!("{} is no valid {}", value.quoted(), SqlType::from(to.clone()));
            return parsed(text, to, zone).ok_or_else(invalid);
        }
        (Value::Boolean(truth), Class::Integer) => Some(Value::Integer((*truth).into())),
        (Value::Integer(number), Class::Boolean) => Some(Value::Boolean(*number != 0)),
        (Value::Integer(number), Class::Decimal) => Some(Value::Decimal((*number).into())),
        (Value::Integer(number), Class::Float) if is_double => Some(Value::Double(*number as f64)),
        (Value::Integer(number), Class::Float) => Some(Value::Real(*number as f32)),
        (Value::Decimal(number), Class::Integer) => {
            number.with_scale_round(0, RoundingMode::HalfUp).to_i128().map(Value::Integer)
        }
        (Value::Decimal(number), Class::Float) => parsed(&number.to_scientific_notation(), to, zone),
        (Value::Real(number), Class::Integer) => nearest_integer((*number).into()),
        (Value::Double(number), Class::Integer) => nearest_integer(*number),
        (Value::Real(number), Class::Decimal) => trusted_digits((*number).into(), f32::DIGITS),
        (Value::Double(number), Class::Decimal) => trusted_digits(*number, f64::DIGITS),
        (Value::Real(number), Class::Float) if is_double => Some(Value::Double((*number).into())),
        (Value::Double(number), Class::Float) if !is_double => {
            let real = *number as f32;
            (real.is_infinite() == number.is_infinite() && (real == 0.0) == (*number == 0.0))
                .then_some(Value::Real(real))
        }
        (Value::Bytes(bytes), Class::Uuid) => Uuid::from_slice(bytes).ok().map(Value::Uuid),
        (Value::Uuid(id), Class::Bytes) => Some(Value::Bytes(id.as_bytes().to_vec().into())),
        (Value::Date(date), Class::Timestamp | Class::Instant) => {
            return converted(Value::Timestamp(midnight(*date)), to, zone);
        }
        (Value::Instant(time), Class::Date | Class::Time | Class::Timestamp) => {
            return converted(Value::Timestamp(zone.local(*time)?), to, zone);
        }
        (Value::Timestamp(time), Class::Date) => Some(Value::Date(time.date())),
        (Value::Timestamp(time), Class::Time) => Some(Value::Time(time_of_day(*time))),
        (Value::Timestamp(time), Class::Instant) => Some(Value::Instant(zone.instant(*time)?)),
        (Value::Time(nanos), Class::Interval) => {
            Some(Value::Interval(Span { nanos: (*nanos).into(), ..Span::default() }))
        }
        (Value::Interval(span), Class::Time) => Some(Value::Time(span.nanos.rem_euclid(DAY) as i64)),
        _ => return Ok(value),
    };
    fitted.ok_or_else(|| value.misfit(to))
}

fn nearest_integer(number: f64) -> Option<Value<'static>> {
    number.round_ties_even().to_i128().map(Value::Integer)
}

/// Only so many digits of a float are sure to be those that were written.
fn trusted_digits(number: f64, digits: u32) -> Option<Value<'static>> {
    let digits: BigDecimal = decimal_in(&format!("{number:.*e}", digits as usize - 1))?;
    Some(Value::Decimal(digits))
}

fn parsed(text: &str, to: &DataType, zone: &Zone) -> Option<Value<'static>> {
    let trimmed = text.trim_ascii();
    Some(match Class::of(to) {
        Class::Boolean => Value::Boolean(boolean_in(trimmed)?),
        Class::Integer => Value::Integer(trimmed.parse().ok()?),
        Class::Decimal => Value::Decimal(decimal_in(trimmed)?),
        Class::Float if *to == DataType::Float64 => Value::Double(float_in(trimmed)?),
        Class::Float => Value::Real(float_in(trimmed)?),
        Class::Bytes => Value::Bytes(Cow::Owned(bytes_in(text)?)),
        Class::Uuid => Value::Uuid(uuid_in(text)?),
        Class::Date => Value::Date(timestamp_in(trimmed)?.date),
        Class::Time => Value::Time(time_in(trimmed)?),
        Class::Timestamp => {
            // PostgreSQL drops an offset here. But the first release stored TIMESTAMPTZ under this type, in UTC.
            let may_be_instant = matches!(to, DataType::Timestamp(TimeUnit::Nanosecond, _));
            let written = timestamp_in(trimmed)?;
            Value::Timestamp(written.instant.filter(|_| may_be_instant).unwrap_or(written.local))
        }
        Class::Instant => {
            let written = timestamp_in(trimmed)?;
            Value::Instant(written.instant.or_else(|| zone.instant(written.local).ok())?)
        }
        Class::Interval => Value::Interval(interval_in(trimmed)?),
        Class::Null | Class::Text | Class::Other => return None,
    })
}
