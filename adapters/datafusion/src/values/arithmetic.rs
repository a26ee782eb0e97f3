//! The five operators of arithmetic. A result is exact, or rounded as PostgreSQL rounds it, or an error.

use std::fmt;
use std::sync::Arc;

use bigdecimal::{BigDecimal, Zero};
use chrono::NaiveDate;
use datafusion::arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, PrimitiveArray};
use datafusion::arrow::compute::kernels::numeric;
use datafusion::arrow::compute::{binary, try_binary};
use datafusion::arrow::datatypes::{
    DataType, Decimal128Type, Decimal256Type, DecimalType, Float32Type, Float64Type, TimeUnit,
};
use datafusion::arrow::error::ArrowError;
use datafusion::common::{exec_datafusion_err, internal_err, plan_err};
use datafusion::error::{DataFusionError, Result};
use datafusion::logical_expr::ColumnarValue;

use super::calendar::{DAY, Span, from_nanos, midnight, out_of_range, to_nanos};
use super::convert::Conversion;
use super::decimal::{Digits, NUMERIC, quotient, rounded_for_numeric};
use super::types::{Class, INTERVAL, SqlType, TIME, TIMESTAMP, common_type, unpacked, widest};
use super::value::{Value, map_rows};
use super::zone::Zone;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Operation {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.symbol())
    }
}

/// The types that the operands are converted to, and the result's.
struct Types([DataType; 2], DataType);

impl Operation {
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Add => "+",
            Self::Subtract => "-",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
        }
    }

    /// The type that NULL or a quoted constant takes beside `other`.
    pub fn partner(self, other: &DataType) -> DataType {
        match (self, Class::of(other)) {
            (_, Class::Null | Class::Text) => DataType::Int32,
            (Self::Add, Class::Date | Class::Timestamp | Class::Instant | Class::Time) => INTERVAL,
            (Self::Multiply | Self::Divide, Class::Interval) => DataType::Float64,
            _ => other.clone(),
        }
    }

    pub fn result_type(self, left: &DataType, right: &DataType) -> Result<DataType> {
        self.types(left, right).map(|Types(_, result)| result)
    }

    fn types(self, left: &DataType, right: &DataType) -> Result<Types> {
        use {Class::*, Operation::*};
        let (left, right) = (unpacked(left), unpacked(right));
        let as_they_are = |result: &DataType| Some(Types([left.clone(), right.clone()], result.clone()));
        // A count of seconds cannot take a fraction.
        let finer = |time: &DataType| common_type(time, &TIMESTAMP).filter(|_| Class::of(time).is_dated());
        let types = match (Class::of(left), self, Class::of(right)) {
            (one, _, other) if one.is_number() && other.is_number() => self.number_types(left, right),
            (Date, Add | Subtract, Integer) | (Integer, Add, Date) => as_they_are(&DataType::Date32),
            (Date, Subtract, Date) => as_they_are(&DataType::Int32),
            (one, Subtract, other) if one.is_dated() && other.is_dated() => {
                let has_zone = one.max(other) == Instant;
                let operand = |time| if has_zone { common_type(time, &super::instant_type()) } else { finer(time) };
                let unit = match common_type(left, right) {
                    Some(DataType::Timestamp(unit, _)) => unit,
                    _ => TimeUnit::Microsecond,
                };
                operand(left).zip(operand(right)).map(|(left, right)| Types([left, right], DataType::Duration(unit)))
            }
            (Date | Timestamp | Instant, Add | Subtract, Interval | Time) => finer(left).and_then(|t| as_they_are(&t)),
            (Interval | Time, Add, Date | Timestamp | Instant) => finer(right).and_then(|t| as_they_are(&t)),
            (Time, Add | Subtract, Interval) | (Interval, Add, Time) => {
                let has_nanos = [left, right].contains(&&DataType::Time64(TimeUnit::Nanosecond));
                as_they_are(&if has_nanos { DataType::Time64(TimeUnit::Nanosecond) } else { TIME })
            }
            (Time, Subtract, Time) if left == right && *left == TIME => {
                as_they_are(&DataType::Duration(TimeUnit::Microsecond))
            }
            (Time, Subtract, Time) | (Interval, Add | Subtract, Interval) => as_they_are(&INTERVAL),
            (Interval, Multiply | Divide, factor) if factor.is_number() => {
                Some(Types([left.clone(), DataType::Float64], INTERVAL))
            }
            (factor, Multiply, Interval) if factor.is_number() => {
                Some(Types([DataType::Float64, right.clone()], INTERVAL))
            }
            _ => None,
        };
        let name = |data_type: &DataType| SqlType::from(data_type.clone());
        types.map_or_else(|| plan_err!("there is no operator {} {self} {}", name(left), name(right)), Ok)
    }

    fn number_types(self, left: &DataType, right: &DataType) -> Option<Types> {
        let common = widest(left, right)?;
        if !common.is_decimal() {
            return Some(Types([common.clone(), common.clone()], common));
        }
        let (one, other) = (Digits::of(left)?, Digits::of(right)?);
        let result = match self {
            Self::Divide => NUMERIC,
            _ if [left, right].contains(&&NUMERIC) => NUMERIC,
            _ => self.digits(one, other).data_type(),
        };
        Some(Types([one.data_type(), other.data_type()], result))
    }

    /// Enough for any result but a quotient.
    fn digits(self, one: Digits, other: Digits) -> Digits {
        match self {
            Self::Multiply => Digits { whole: one.whole + other.whole, fraction: one.fraction + other.fraction },
            Self::Add | Self::Subtract => Digits { whole: one.or(other).whole + 1, ..one.or(other) },
            Self::Divide | Self::Remainder => one.or(other),
        }
    }

    /// A scalar stands for `rows` equal values.
    pub fn apply(self, operands: &[ColumnarValue], rows: usize, zone: &Zone) -> Result<ArrayRef> {
        let [left, right] = operands else { return internal_err!("{self} takes two operands") };
        let Types(mut types, result) = self.types(&left.data_type(), &right.data_type())?;
        let digits = Digits::of(&types[0]).zip(Digits::of(&types[1])).filter(|_| result.is_decimal());
        let cannot_overflow = matches!(self, Self::Add | Self::Subtract | Self::Multiply)
            && digits.is_some_and(|(one, other)| self.digits(one, other).fit_a_type());
        if let Some((one, other)) = digits.filter(|_| cannot_overflow) {
            let all = self.digits(one, other);
            let operand = |own: Digits| Digits { whole: all.whole + all.fraction - own.fraction, ..own }.data_type();
            types =
                if self == Self::Multiply { [operand(one), operand(other)] } else { [result.clone(), result.clone()] };
        }
        let operand = |value: &ColumnarValue, to: &DataType| match value {
            ColumnarValue::Array(array) => Conversion::Cast.of_array(array, &to.clone().into(), zone),
            ColumnarValue::Scalar(one) => {
                Conversion::Cast.of_scalar(one, &to.clone().into(), zone)?.to_array_of_size(rows)
            }
        };
        let (left, right) = (operand(left, &types[0])?, operand(right, &types[1])?);
        let computed = match result {
            DataType::Decimal128(..) if cannot_overflow => self.of_units::<Decimal128Type>(&left, &right, &result),
            DataType::Decimal256(..) if cannot_overflow => self.of_units::<Decimal256Type>(&left, &right, &result),
            DataType::Float64 => {
                let (left, right) = (left.as_primitive::<Float64Type>(), right.as_primitive::<Float64Type>());
                try_binary::<_, _, _, Float64Type>(left, right, |a, b| self.of_floats(a, b, |x| x))
                    .map(|x| Arc::new(x) as _)
            }
            DataType::Float32 => {
                let (left, right) = (left.as_primitive::<Float32Type>(), right.as_primitive::<Float32Type>());
                let real = |a: f32, b: f32| self.of_floats(a.into(), b.into(), |x| (x as f32).into()).map(|x| x as f32);
                try_binary::<_, _, _, Float32Type>(left, right, real).map(|x| Arc::new(x) as _)
            }
            _ if types[0].is_integer() && types[1].is_integer() => match self {
                Self::Add => numeric::add(&left, &right),
                Self::Subtract => numeric::sub(&left, &right),
                Self::Multiply => numeric::mul(&left, &right),
                Self::Divide => numeric::div(&left, &right),
                Self::Remainder => numeric::rem(&left, &right),
            },
            _ => {
                return map_rows(&[left, right], &result, &|row| {
                    self.of_values(&row[0], &row[1], &result, zone).map(Some)
                });
            }
        };
        computed.map_err(|error| match error {
            ArrowError::DivideByZero => division_by_zero(),
            ArrowError::ArithmeticOverflow(sum) => {
                let sum = sum.trim_start_matches("Overflow happened on: ");
                exec_datafusion_err!("{sum} is out of range for {}", SqlType::from(result))
            }
            other => other.into(),
        })
    }

    fn of_units<T: DecimalType>(
        self,
        left: &dyn Array,
        right: &dyn Array,
        to: &DataType,
    ) -> Result<ArrayRef, ArrowError> {
        let (left, right) = (left.as_primitive::<T>(), right.as_primitive::<T>());
        let units: PrimitiveArray<T> = match self {
            Self::Add => binary(left, right, T::Native::add_wrapping),
            Self::Subtract => binary(left, right, T::Native::sub_wrapping),
            _ => binary(left, right, T::Native::mul_wrapping),
        }?;
        Ok(Arc::new(units.with_data_type(to.clone())))
    }

    /// A double has over twice the digits of a `REAL`, so rounding its result with `narrow` gives the `REAL` one.
    #[inline]
    fn of_floats(self, left: f64, right: f64, narrow: impl Fn(f64) -> f64) -> Result<f64, ArrowError> {
        let result = narrow(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide | Self::Remainder if right == 0.0 && !left.is_nan() => return Err(ArrowError::DivideByZero),
            Self::Divide => left / right,
            Self::Remainder => left % right,
        });
        let vanished = || result == 0.0 && left != 0.0 && right != 0.0 && right.is_finite();
        match checked_float(result, [left, right]) {
            Some(result) if !(matches!(self, Self::Multiply | Self::Divide) && vanished()) => Ok(result),
            _ => Err(ArrowError::ArithmeticOverflow(format!("{left:e} {self} {right:e}"))),
        }
    }

    fn of_decimals(self, left: &BigDecimal, right: &BigDecimal) -> Result<BigDecimal> {
        Ok(match self {
            Self::Add => left + right,
            Self::Subtract => left - right,
            Self::Multiply => left * right,
            Self::Divide | Self::Remainder if right.is_zero() => return Err(division_by_zero()),
            Self::Divide => quotient(left, right),
            Self::Remainder => left % right,
        })
    }

    fn of_values<'a>(self, left: &Value<'_>, right: &Value<'_>, result: &DataType, zone: &Zone) -> Result<Value<'a>> {
        use Value::*;
        let signed = |span: Span| if self == Self::Subtract { span.negated() } else { span };
        let hours = |nanos: i64| Span { nanos: nanos.into(), ..Span::default() };
        let day = |days: i128| Ok(Date(from_nanos(days.checked_mul(DAY).ok_or_else(out_of_range)?)?.date()));
        let days_of = |date: &NaiveDate| i128::from(date.to_epoch_days());
        Ok(match (left, right) {
            (Decimal(left), Decimal(right)) if *result == NUMERIC => {
                Decimal(rounded_for_numeric(self.of_decimals(left, right)?)?)
            }
            (Decimal(left), Decimal(right)) => Decimal(self.of_decimals(left, right)?),
            (Date(date), Integer(days)) if self == Self::Subtract => return day(days_of(date) - days),
            (Date(date), Integer(days)) => return day(days_of(date) + days),
            (Date(later), Date(earlier)) => Integer(days_of(later) - days_of(earlier)),
            (Timestamp(later), Timestamp(earlier)) | (Instant(later), Instant(earlier)) => {
                Interval(Span::in_days(to_nanos(*later) - to_nanos(*earlier)))
            }
            (Time(later), Time(earlier)) => Interval(hours(later - earlier)),
            (Date(_) | Timestamp(_) | Instant(_), Time(nanos)) => {
                return self.of_values(left, &Interval(hours(*nanos)), result, zone);
            }
            (Date(date), Interval(span)) => Timestamp(signed(*span).after(midnight(*date), &Zone::default())?),
            (Timestamp(time), Interval(span)) => Timestamp(signed(*span).after(*time, &Zone::default())?),
            (Instant(time), Interval(span)) => Instant(signed(*span).after(*time, zone)?),
            (Time(nanos), Interval(span)) => Time((i128::from(*nanos) + signed(*span).nanos).rem_euclid(DAY) as i64),
            (Interval(left), Interval(right)) => Interval(left.plus(signed(*right))),
            (Interval(_), Double(0.0)) if self == Self::Divide => return Err(division_by_zero()),
            (Interval(span), Double(divisor)) if self == Self::Divide => Interval(span.scaled(|part| part / divisor)?),
            (Interval(span), Double(factor)) => Interval(span.scaled(|part| part * factor)?),
            (
                Integer(_) | Double(_) | Interval(_) | Time(_),
                Date(_) | Timestamp(_) | Instant(_) | Time(_) | Interval(_),
            ) => {
                return self.of_values(right, left, result, zone);
            }
            _ => return internal_err!("{left:?} {self} {right:?}"),
        })
    }
}

fn division_by_zero() -> DataFusionError {
    exec_datafusion_err!("Divide by zero")
}

/// `None` for an infinity that came of finite operands. NaN loses its sign, since Arrow sorts a negative one first.
#[inline]
pub(crate) fn checked_float<const N: usize>(result: f64, operands: [f64; N]) -> Option<f64> {
    match result {
        _ if result.is_finite() => Some(result),
        _ if result.is_nan() => Some(f64::NAN),
        _ => operands.iter().any(|operand| operand.is_infinite()).then_some(result),
    }
}
