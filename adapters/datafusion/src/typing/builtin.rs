//! Functions that DataFusion computes otherwise than PostgreSQL does, as they run.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use chrono::DateTime;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::{exec_datafusion_err, exec_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
};

use super::Typer;
use super::formats::{formatted, parsed, with_backslashes};
use super::operators::{ANY_ARGUMENTS, invoke, strict_field};
use super::typed::Typed;
use crate::values::{Part, Value, Zone, checked_float, map_rows};

/// PostgreSQL's limit.
const MOST_WIDTH: i128 = 1 << 28;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Builtin {
    Negation,
    /// A float with one zero and one NaN.
    SortKey,
    /// Of an interval, or since 1970.
    Nanoseconds,
    Extract(Part),
    Truncate(Part),
    AtTimeZone(Zone),
    /// The instant so many seconds after 1970.
    FromEpoch,
    /// Takes a timestamp and a format of `strftime`.
    Format,
    /// The inverse.
    Parse,
    /// Takes a number, and perhaps the decimal places to keep.
    Round(Rounding),
    /// Takes doubles, and refuses those for which it has no finite result.
    Math(Math),
    ByteLength,
    /// A pattern of LIKE that has this escape.
    Pattern(char),
    /// A length to pad to. A negative one is zero.
    Width,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Rounding {
    Nearest,
    TowardZero,
    Down,
    Up,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Math {
    Sqrt,
    Exp,
    Ln,
    /// With two arguments, the first is the base.
    Log,
    Log2,
    Power,
    Sin,
    Cos,
    Tan,
    Asin,
    Acos,
    Degrees,
    Radians,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Computed {
    pub builtin: Builtin,
    name: String,
    result: DataType,
    zone: Zone,
}

impl Typer<'_> {
    pub(super) fn builtin(&self, builtin: Builtin, result: DataType, args: Vec<Typed>) -> Expr {
        let (name, zone) = (format!("{builtin:?}"), self.zone_for(args.iter().map(|arg| &arg.data_type)));
        ScalarUDF::from(Computed { builtin, name, result, zone }).call(args.into_iter().map(|arg| arg.expr).collect())
    }
}

impl ScalarUDFImpl for Computed {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.result.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(strict_field(&self.name, self.result.clone(), &call))
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(&call, |rows| {
            let columns = call.args.iter().map(|arg| arg.to_array(rows)).collect::<Result<Vec<_>>>()?;
            map_rows(&columns, &self.result, &|row| self.builtin.of(row, &self.zone).map(Some))
        })
    }
}

impl Builtin {
    fn of<'a>(self, row: &[Value<'_>], zone: &Zone) -> Result<Value<'a>> {
        use Value::*;
        Ok(match (self, row) {
            (Self::Negation, [Real(number)]) => Real(-number),
            (Self::Negation, [Double(number)]) => Double(-number),
            (Self::Negation, [Interval(span)]) => Interval(span.negated()),
            (Self::SortKey, [Real(number)]) => Real(number + 0.0),
            (Self::SortKey, [Double(number)]) => Double(number + 0.0),
            (Self::Nanoseconds, [Interval(span)]) => Decimal(span.length().into()),
            (Self::Nanoseconds, [time]) => Decimal(Part::Epoch.of(time, zone)? * BigDecimal::from(1_000_000_000)),
            (Self::Extract(part), [value]) => Decimal(part.of(value, zone)?),
            (Self::Truncate(part), [value]) => part.start(value, zone)?,
            (Self::AtTimeZone(there), [Timestamp(local)]) => Instant(there.instant(*local)?),
            (Self::AtTimeZone(there), [Instant(instant)]) => Timestamp(there.local(*instant)?),
            (Self::Format, [Timestamp(time), Text(format)]) => Text(formatted(*time, format)?.into()),
            (Self::Parse, [Text(text), Text(format)]) => Timestamp(parsed(text, format)?),
            (Self::FromEpoch, [Double(seconds)]) => {
                let micros = (seconds * 1e6).round_ties_even().to_i64().and_then(DateTime::from_timestamp_micros);
                Instant(
                    micros
                        .ok_or_else(|| exec_datafusion_err!("{seconds} is out of range for a timestamp"))?
                        .naive_utc(),
                )
            }
            (Self::Round(Rounding::Nearest), [Double(number)]) => Double(number.round_ties_even()),
            (Self::Round(Rounding::TowardZero), [Double(number)]) => Double(number.trunc()),
            (Self::Round(Rounding::Down), [Double(number)]) => Double(number.floor()),
            (Self::Round(Rounding::Up), [Double(number)]) => Double(number.ceil()),
            (Self::Round(rounding), [Decimal(number)]) => Decimal(rounding.of(number, 0)),
            (Self::Round(rounding), [Decimal(number), Integer(places)]) => Decimal(rounding.of(number, *places)),
            (Self::Math(math), [Double(number)]) => Double(math.of(*number, None)?),
            (Self::Math(math), [Double(first), Double(second)]) => Double(math.of(*first, Some(*second))?),
            (Self::ByteLength, [Bytes(bytes)]) => Integer(bytes.len() as i128),
            (Self::Pattern(escape), [Text(pattern)]) => Text(with_backslashes(pattern, escape).into()),
            (Self::Width, [Integer(width)]) if *width > MOST_WIDTH => {
                return exec_err!("a text cannot be padded to {width} characters");
            }
            (Self::Width, [Integer(width)]) => Integer(*width.max(&0)),
            _ => return internal_err!("{self:?} of {row:?}"),
        })
    }
}

impl Rounding {
    fn of(self, number: &BigDecimal, places: i128) -> BigDecimal {
        // No decimal has so many digits on either side.
        const MOST_PLACES: i128 = 100;
        let mode = match self {
            Self::Nearest => RoundingMode::HalfUp,
            Self::TowardZero => RoundingMode::Down,
            Self::Down => RoundingMode::Floor,
            Self::Up => RoundingMode::Ceiling,
        };
        number.with_scale_round(places.clamp(-MOST_PLACES, MOST_PLACES) as i64, mode)
    }
}

impl Math {
    fn of(self, x: f64, second: Option<f64>) -> Result<f64> {
        let y = second.unwrap_or(1.0);
        let result = match self {
            Self::Sqrt => x.sqrt(),
            Self::Exp => x.exp(),
            Self::Ln => x.ln(),
            Self::Log if second.is_some() && x == 0.0 => f64::NAN,
            Self::Log if second.is_some() => y.log10() / x.log10(),
            Self::Log => x.log10(),
            Self::Log2 => x.log2(),
            // PostgreSQL refuses these even where one side is infinite.
            Self::Power if (x < 0.0 && y.is_finite() && y.fract() != 0.0) || (x == 0.0 && y < 0.0) => f64::NAN,
            Self::Power => x.powf(y),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Degrees => x / 1_f64.to_radians(),
            Self::Radians => x.to_radians(),
        };
        let can_vanish = matches!(self, Self::Exp | Self::Power) && x != 0.0 && x.is_finite() && y.is_finite();
        match checked_float(result, [x, y]) {
            Some(result) if !(result.is_nan() && !x.is_nan() && !y.is_nan() || can_vanish && result == 0.0) => {
                Ok(result)
            }
            _ => {
                let arguments = Vec::from_iter([x].into_iter().chain(second).map(|x| Value::Double(x).quoted()));
                exec_err!(
                    "{}({}) is undefined or out of range",
                    format!("{self:?}").to_lowercase(),
                    arguments.join(", ")
                )
            }
        }
    }
}
