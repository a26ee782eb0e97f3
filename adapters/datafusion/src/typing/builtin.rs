//! Functions that DataFusion computes otherwise than PostgreSQL does, as they run.

use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive};
use chrono::{DateTime, NaiveTime, TimeDelta};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{exec_datafusion_err, exec_err, internal_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDFImpl, Signature};
use md5::{Digest, Md5};

use super::operators::{ANY_ARGUMENTS, invoke, strict_field};
use crate::values::{
    LetterCase, MOST_WIDTH, Part, Span, Value, Zone, checked_float, formatted_number, formatted_time, from_parts,
    json_part, json_text, map_rows, parsed_time, power, regex_for_datafusion, square_root,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Builtin {
    Negation,
    Sign,
    /// A float with one zero and one NaN.
    SortKey,
    /// Of an interval, or since 1970.
    Nanoseconds,
    Extract(Part),
    /// May also take the name of a zone.
    Truncate(Part),
    /// Takes a time and the name of a zone.
    AtTimeZone,
    Age,
    JustifyDays,
    JustifyHours,
    /// Takes the three numbers of a date, those of a time, or both.
    FromParts,
    /// The instant so many seconds after 1970.
    FromEpoch,
    /// `to_char`.
    Format,
    /// Its inverse, for a timestamp.
    Parse,
    /// Takes a number, and perhaps the decimal places to keep.
    Round(Rounding),
    /// Takes doubles, and refuses those for which it has no finite result.
    Math(Math),
    /// Takes a decimal and an integer.
    ExactPower,
    ExactRoot,
    Md5,
    ByteLength,
    /// A pattern of LIKE that has this escape.
    Pattern(char),
    /// A length to pad to. A negative one is zero.
    Width,
    /// A regular expression, as DataFusion must be given it.
    Regex(LetterCase),
    Base64Lines,
    /// Takes JSON, and a name or a position.
    JsonPart,
    JsonText,
    /// The last 16 bits of an integer.
    LowerHalf,
    /// Gives its constant, and marks that as one whose exponent made it a double.
    Far,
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
    Cot,
    Acosh,
    Atanh,
    Asin,
    Acos,
    Degrees,
    Radians,
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Computed {
    pub builtin: Builtin,
    pub name: String,
    pub result: DataType,
    pub zone: Zone,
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
        Ok(match self.builtin {
            Builtin::JsonPart | Builtin::JsonText => Arc::new(Field::new(&self.name, self.result.clone(), true)),
            _ => strict_field(&self.name, self.result.clone(), &call),
        })
    }

    fn is_strict(&self) -> bool {
        true
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        invoke(&call, |rows| {
            let columns = call.args.iter().map(|arg| arg.to_array(rows)).collect::<Result<Vec<_>>>()?;
            map_rows(&columns, &self.result, &|row| self.builtin.of(row, &self.zone))
        })
    }
}

impl Builtin {
    fn of<'a>(self, row: &[Value<'_>], zone: &Zone) -> Result<Option<Value<'a>>> {
        use Value::*;
        Ok(Some(match (self, row) {
            (Self::JsonPart, [Text(json), key]) => {
                return Ok(json_part(json, key)?.map(|part| Text(part.to_owned().into())));
            }
            (Self::JsonText, [Text(json), key]) => {
                let text = json_part(json, key)?.map(json_text).transpose()?.flatten();
                return Ok(text.map(|text| Text(text.into_owned().into())));
            }
            (Self::Negation, [Real(number)]) => Real(-number),
            (Self::Negation, [Double(number)]) => Double(-number),
            (Self::Negation, [Interval(span)]) => Interval(span.negated()),
            (Self::Sign, [Decimal(number)]) => Decimal(number.signum()),
            // As in PostgreSQL, that of NaN is zero.
            (Self::Sign, [Double(number)]) => Double(f64::from(i8::from(*number > 0.0) - i8::from(*number < 0.0))),
            (Self::SortKey, [Real(number)]) => Real(number + 0.0),
            (Self::SortKey, [Double(number)]) => Double(number + 0.0),
            (Self::Nanoseconds, [Interval(span)]) => Decimal(span.length().into()),
            (Self::Nanoseconds, [time]) => Decimal(Part::Epoch.of(time, zone)? * BigDecimal::from(1_000_000_000)),
            (Self::Extract(part), [value]) => Decimal(part.of(value, zone)?),
            (Self::Truncate(part), [value]) => part.start(value, zone)?,
            (Self::Truncate(part), [value, Text(there)]) => part.start(value, &Zone::in_value(there)?)?,
            (Self::AtTimeZone, [Timestamp(local), Text(there)]) => Instant(Zone::in_value(there)?.instant(*local)?),
            (Self::AtTimeZone, [Instant(instant), Text(there)]) => Timestamp(Zone::in_value(there)?.local(*instant)?),
            (Self::Age, [Timestamp(later), Timestamp(earlier)]) => Interval(Span::between(*later, *earlier)),
            (Self::Age, [Instant(later), Instant(earlier)]) => {
                Interval(Span::between(zone.local(*later)?, zone.local(*earlier)?))
            }
            (Self::JustifyDays, [Interval(span)]) => Interval(span.with_whole_months()),
            (Self::JustifyHours, [Interval(span)]) => Interval(span.with_whole_days()),
            (Self::FromParts, &[Integer(y), Integer(m), Integer(d)]) => Date(from_parts(Some([y, m, d]), None)?.0),
            (Self::FromParts, &[Integer(h), Integer(m), Double(s)]) => Time(from_parts(None, Some((h, m, s)))?.1),
            (Self::FromParts, &[Integer(year), Integer(month), Integer(day), Integer(h), Integer(m), Double(s)]) => {
                let (date, nanos) = from_parts(Some([year, month, day]), Some((h, m, s)))?;
                let time = date.and_time(NaiveTime::MIN).checked_add_signed(TimeDelta::nanoseconds(nanos));
                Timestamp(time.ok_or_else(|| exec_datafusion_err!("the day after {date} is out of range"))?)
            }
            (Self::Format, [Decimal(number), Text(format)]) => Text(formatted_number(number, format)?.into()),
            (Self::Format, [time, Text(format)]) => Text(formatted_time(time, format, zone)?.into()),
            (Self::Parse, [Text(text), Text(format)]) => Timestamp(parsed_time(text, format)?),
            (Self::Regex(case), [Text(pattern)]) => Text(regex_for_datafusion(pattern, case).into()),
            (Self::Base64Lines, [Text(line)]) => Text(in_lines(line).into()),
            (Self::LowerHalf, [Integer(number)]) => Integer((*number as i16).into()),
            (Self::Far, [Double(number)]) => Double(*number),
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
            (Self::ExactPower, [Decimal(base), Integer(exponent)]) => Decimal(power(base, *exponent as i64)?),
            (Self::ExactRoot, [Decimal(number)]) => Decimal(square_root(number)?),
            (Self::Md5, [Text(text)]) => Text(hex::encode(Md5::digest(text.as_bytes())).into()),
            (Self::Md5, [Bytes(bytes)]) => Text(hex::encode(Md5::digest(bytes)).into()),
            (Self::ByteLength, [Bytes(bytes)]) => Integer(bytes.len() as i128),
            (Self::Pattern(escape), [Text(pattern)]) => Text(with_backslashes(pattern, escape).into()),
            (Self::Width, [Integer(width)]) if *width > MOST_WIDTH as i128 => {
                return exec_err!("a text cannot be padded to {width} characters");
            }
            (Self::Width, [Integer(width)]) => Integer(*width.max(&0)),
            _ => return internal_err!("{self:?} of {row:?}"),
        }))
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
            Self::Log if second.is_some() => {
                // The quotient can miss a whole power by its last bit, which `floor` and `ceil` would show.
                let quotient = y.log10() / x.log10();
                if quotient.is_finite() && x.powf(quotient.round()) == y { quotient.round() } else { quotient }
            }
            Self::Log => x.log10(),
            Self::Log2 => x.log2(),
            // PostgreSQL refuses these even where one side is infinite.
            Self::Power if (x < 0.0 && y.is_finite() && y.fract() != 0.0) || (x == 0.0 && y < 0.0) => f64::NAN,
            Self::Power => x.powf(y),
            Self::Sin => x.sin(),
            Self::Cos => x.cos(),
            Self::Tan => x.tan(),
            Self::Cot if x.is_finite() => return Ok(1.0 / x.tan()),
            Self::Cot => 1.0 / x.tan(),
            Self::Acosh => x.acosh(),
            Self::Atanh if x.abs() == 1.0 => return Ok(x * f64::INFINITY),
            Self::Atanh => x.atanh(),
            Self::Asin => x.asin(),
            Self::Acos => x.acos(),
            Self::Degrees => x / 1_f64.to_radians(),
            Self::Radians => x.to_radians(),
        };
        let can_vanish =
            matches!(self, Self::Exp | Self::Power | Self::Radians) && x != 0.0 && x.is_finite() && y.is_finite();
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

/// A pattern of LIKE with a backslash as its escape, which is the only one that Arrow takes.
fn with_backslashes(pattern: &str, escape: char) -> String {
    let (mut translated, mut characters) = (String::new(), pattern.chars());
    while let Some(character) = characters.next() {
        if character == escape {
            translated.extend(['\\'].into_iter().chain(characters.next()));
        } else {
            translated.extend((character == '\\').then_some('\\').into_iter().chain([character]));
        }
    }
    translated
}

/// As in MIME, a line of Base64 ends after 76 characters.
fn in_lines(line: &str) -> String {
    const LINE_BYTES: usize = 76;
    let lines = line.as_bytes().chunks(LINE_BYTES).map(|line| {
        let is_full = line.len() == LINE_BYTES && !line.ends_with(b"=");
        String::from_utf8_lossy(line) + if is_full { "\n" } else { "" }
    });
    lines.collect()
}
