//! PostgreSQL's functions that DataFusion lacks, or whose arguments it would refuse. Typing replaces each call.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::{ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, lit};

use super::Typer;
use super::builtin::Builtin;
use super::matching::Matching;
use super::operators::ANY_ARGUMENTS;
use super::texts::Texts;
use super::typed::Typed;
use crate::values::{Class, Digits, INTERVAL, SqlType, TEXT, TIME, TIMESTAMP, common_type, instant_type};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Added {
    Age,
    JustifyDays,
    JustifyHours,
    MakeTimestamp,
    MakeTimestampWithZone,
    Sign,
    Md5,
    Format,
    QuoteIdent,
    QuoteLiteral,
    QuoteNullable,
    RegexpSubstr,
    /// `substring(text FROM pattern)`.
    Substring,
    /// `->`.
    JsonPart,
    /// `->>`.
    JsonText,
    /// Claims to give a list of the values.
    Series,
}

const NAMES: [(Added, &str); 16] = [
    (Added::Age, "age"),
    (Added::JustifyDays, "justify_days"),
    (Added::JustifyHours, "justify_hours"),
    (Added::MakeTimestamp, "make_timestamp"),
    (Added::MakeTimestampWithZone, "make_timestamptz"),
    (Added::Sign, "sign"),
    (Added::Md5, "md5"),
    (Added::Format, "format"),
    (Added::QuoteIdent, "quote_ident"),
    (Added::QuoteLiteral, "quote_literal"),
    (Added::QuoteNullable, "quote_nullable"),
    (Added::RegexpSubstr, "regexp_substr"),
    (Added::Substring, "overspill_substring"),
    (Added::JsonPart, "->"),
    (Added::JsonText, "->>"),
    (Added::Series, "overspill_series"),
];

impl Added {
    pub fn function_name(self) -> &'static str {
        NAMES.iter().find(|(added, _)| *added == self).map_or("", |(_, name)| name)
    }

    pub(super) fn all() -> impl Iterator<Item = ScalarUDF> {
        NAMES.into_iter().map(|(added, _)| added.into())
    }
}

impl ScalarUDFImpl for Added {
    fn name(&self) -> &str {
        self.function_name()
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(match self {
            Self::Age | Self::JustifyDays | Self::JustifyHours => INTERVAL,
            Self::Sign if types.iter().any(DataType::is_decimal) => DataType::Decimal128(1, 0),
            Self::Sign => DataType::Float64,
            Self::MakeTimestamp => TIMESTAMP,
            Self::MakeTimestampWithZone => instant_type(),
            Self::Md5 | Self::Format | Self::QuoteIdent | Self::QuoteLiteral | Self::QuoteNullable => TEXT,
            Self::RegexpSubstr | Self::Substring | Self::JsonPart | Self::JsonText => TEXT,
            Self::Series => DataType::new_list(series_type(types)?, true),
        })
    }

    fn invoke_with_args(&self, _: ScalarFunctionArgs) -> Result<ColumnarValue> {
        not_impl_err!("{} in this place", self.name())
    }
}

impl Typer<'_> {
    pub(super) fn added(&self, added: Added, args: Vec<Typed>) -> Result<Expr> {
        let text = |text: &str| Typed { expr: lit(text), data_type: DataType::Utf8 };
        let of_interval =
            |builtin, span: &Typed| Ok(self.builtin(builtin, INTERVAL, vec![self.cast(span.clone(), &INTERVAL)?]));
        match (added, &args[..]) {
            (Added::Series, _) => Ok(ScalarUDF::from(added).call(args.into_iter().map(|arg| arg.expr).collect())),
            (Added::Age, [later, earlier]) => {
                let has_zone = args.iter().any(|arg| matches!(arg.data_type, DataType::Timestamp(_, Some(_))));
                let to = if has_zone { instant_type() } else { TIMESTAMP };
                Ok(self.builtin(
                    Builtin::Age,
                    INTERVAL,
                    vec![self.cast(later.clone(), &to)?, self.cast(earlier.clone(), &to)?],
                ))
            }
            (Added::Sign, [number]) => {
                let result = added.return_type(std::slice::from_ref(&number.data_type))?;
                let number = if result.is_decimal() { number.clone() } else { self.cast(number.clone(), &result)? };
                Ok(self.builtin(Builtin::Sign, result, vec![number]))
            }
            (Added::JustifyDays, [span]) => of_interval(Builtin::JustifyDays, span),
            (Added::JustifyHours, [span]) => of_interval(Builtin::JustifyHours, span),
            (Added::MakeTimestamp, [_, _, _, _, _, _]) => Ok(self.made(TIMESTAMP, &args)?.expr),
            (Added::MakeTimestampWithZone, [_, _, _, _, _, _]) => {
                Ok(self.cast(self.made(TIMESTAMP, &args)?, &instant_type())?.expr)
            }
            (Added::Format, _) => {
                self.of_texts(Texts::Format, args.into_iter().map(|arg| self.as_printed(arg)).collect::<Result<_>>()?)
            }
            (Added::QuoteNullable, [value]) => self.of_texts(Texts::Format, vec![text("%L"), value.clone()]),
            (Added::QuoteLiteral, [_]) => self.of_texts(Texts::Literal, args),
            (Added::QuoteIdent, [_]) => self.of_texts(Texts::Name, args),
            (Added::RegexpSubstr, [_, _]) => self.matching(Matching::Whole, &args),
            (Added::Substring, [_, _]) => self.matching(Matching::FirstGroup, &args),
            (Added::Md5, [value]) if matches!(value.class(), Class::Text | Class::Bytes | Class::Null) => {
                Ok(self.builtin(Builtin::Md5, TEXT, args))
            }
            (Added::JsonPart | Added::JsonText, [json, key]) if matches!(json.class(), Class::Text | Class::Null) => {
                let key =
                    self.cast(key.clone(), if key.class() == Class::Integer { &DataType::Int64 } else { &TEXT })?;
                let builtin = if added == Added::JsonPart { Builtin::JsonPart } else { Builtin::JsonText };
                Ok(self.builtin(builtin, TEXT, vec![self.cast(json.clone(), &TEXT)?, key]))
            }
            _ => {
                let types = Vec::from_iter(args.iter().map(|arg| SqlType::from(arg.data_type.clone()).to_string()));
                plan_err!("{} does not take ({})", added.function_name(), types.join(", "))
            }
        }
    }

    /// A date, a time or a timestamp from its parts, of which only the seconds have a fraction.
    pub(super) fn made(&self, result: DataType, parts: &[Typed]) -> Result<Typed> {
        let seconds_at = [TIME, TIMESTAMP].contains(&result).then(|| parts.len() - 1);
        let parts = parts.iter().enumerate().map(|(at, part)| {
            self.cast(part.clone(), if Some(at) == seconds_at { &DataType::Float64 } else { &DataType::Int32 })
        });
        Ok(Typed {
            expr: self.builtin(Builtin::FromParts, result.clone(), parts.collect::<Result<_>>()?),
            data_type: result,
        })
    }
}

/// Of the values of a series, given the types of the start, the end and perhaps the step.
pub(super) fn series_type(bounds: &[DataType]) -> Result<DataType> {
    let known = Vec::from_iter(bounds.iter().filter(|bound| !matches!(Class::of(bound), Class::Null | Class::Text)));
    let has = |class| known.iter().any(|bound| Class::of(bound) == class);
    Ok(if has(Class::Instant) || (has(Class::Date) && !has(Class::Timestamp)) {
        instant_type()
    } else if has(Class::Timestamp) {
        TIMESTAMP
    } else if let Some(other) = known.iter().find(|bound| Digits::of(bound).is_none()) {
        return plan_err!("generate_series takes exact numbers or times, and not {}", SqlType::from((*other).clone()));
    } else {
        known.into_iter().fold(DataType::Int64, |all, bound| common_type(&all, bound).unwrap_or(all))
    })
}
