//! Declared types, and the type that two others have in common.

use std::collections::HashMap;
use std::fmt;

use datafusion::arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType, Field, IntervalUnit, TimeUnit};
use datafusion::common::{not_impl_err, plan_err};
use datafusion::error::Result;
use datafusion::sql::sqlparser::ast::{self, CharLengthUnits, CharacterLength, ExactNumberInfo, TimezoneInfo};
use serde::{Deserialize, Serialize};

use super::decimal::{Digits, NUMERIC};

pub(crate) const TEXT: DataType = DataType::Utf8View;
pub(crate) const UUID: DataType = DataType::FixedSizeBinary(16);
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
pub(crate) const TIME: DataType = DataType::Time64(TimeUnit::Microsecond);
pub(super) const UTC: &str = "+00:00";
const MODIFIER_KEY: &str = "overspill.modifier";

/// `TIMESTAMPTZ`. The zone in its type only says how to print it.
pub(crate) fn instant_type() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

/// A type as a column or a `CAST` declares it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SqlType {
    pub data_type: DataType,
    pub modifier: Option<Modifier>,
}

/// A limit on values that Arrow's type does not express. Table definitions store it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Modifier {
    /// The most characters.
    Varchar(u32),
    /// The same, and trailing spaces are dropped.
    Char(u32),
    /// Of a second.
    FractionDigits(u8),
    Json,
}

impl From<DataType> for SqlType {
    fn from(data_type: DataType) -> Self {
        Self { data_type, modifier: None }
    }
}

impl SqlType {
    pub fn from_sql(declared: &ast::DataType) -> Result<Self> {
        Self::if_known(declared)?.map_or_else(|| not_impl_err!("the type {declared}"), Ok)
    }

    /// `None` for the types that no column holds, such as arrays.
    pub fn if_known(declared: &ast::DataType) -> Result<Option<Self>> {
        use {ExactNumberInfo as Exact, ast::DataType as Sql};
        let data_type = match declared {
            Sql::Bool | Sql::Boolean => DataType::Boolean,
            Sql::TinyInt(_) => DataType::Int8,
            Sql::SmallInt(_) | Sql::Int2(_) => DataType::Int16,
            Sql::Int(_) | Sql::Integer(_) | Sql::Int4(_) => DataType::Int32,
            Sql::BigInt(_) | Sql::Int8(_) => DataType::Int64,
            Sql::TinyIntUnsigned(_) | Sql::UTinyInt => DataType::UInt8,
            Sql::SmallIntUnsigned(_) | Sql::Int2Unsigned(_) | Sql::USmallInt => DataType::UInt16,
            Sql::IntUnsigned(_) | Sql::IntegerUnsigned(_) | Sql::Int4Unsigned(_) => DataType::UInt32,
            Sql::BigIntUnsigned(_) | Sql::Int8Unsigned(_) | Sql::UBigInt => DataType::UInt64,
            Sql::Real | Sql::Float4 | Sql::Float(Exact::Precision(1..=24)) => DataType::Float32,
            Sql::Float(Exact::None | Exact::Precision(25..=53)) => DataType::Float64,
            Sql::Double(Exact::None) | Sql::DoublePrecision | Sql::Float8 => DataType::Float64,
            Sql::Float(_) => return plan_err!("{declared} is no type: a float has from 1 to 53 bits"),
            Sql::Numeric(digits) | Sql::Decimal(digits) | Sql::Dec(digits) => match *digits {
                Exact::None => NUMERIC,
                Exact::Precision(precision) => decimal(declared, precision, 0)?,
                Exact::PrecisionAndScale(precision, scale) => decimal(declared, precision, scale)?,
            },
            Sql::Text | Sql::String(None) => TEXT,
            Sql::String(Some(length)) => return text(declared, *length, Modifier::Varchar),
            Sql::Varchar(length) | Sql::Nvarchar(length) | Sql::CharacterVarying(length) | Sql::CharVarying(length) => {
                match characters(declared, length)? {
                    Some(length) => return text(declared, length, Modifier::Varchar),
                    None => TEXT,
                }
            }
            Sql::Char(length) | Sql::Character(length) => {
                return text(declared, characters(declared, length)?.unwrap_or(1), Modifier::Char);
            }
            Sql::JSON => return Ok(Some(Self { data_type: TEXT, modifier: Some(Modifier::Json) })),
            Sql::Bytea | Sql::Blob(_) | Sql::Binary(_) | Sql::Varbinary(_) | Sql::Bytes(None) => DataType::Binary,
            Sql::Uuid => UUID,
            Sql::Date => DataType::Date32,
            Sql::Time(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => {
                return Ok(Some(with_fraction(*digits, DataType::Time64)));
            }
            Sql::Timestamp(digits, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                return Ok(Some(with_fraction(*digits, |unit| DataType::Timestamp(unit, Some(UTC.into())))));
            }
            Sql::Timestamp(digits, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) | Sql::Datetime(digits) => {
                return Ok(Some(with_fraction(*digits, |unit| DataType::Timestamp(unit, None))));
            }
            Sql::Interval { fields: None, precision: None } => INTERVAL,
            Sql::Interval { fields: _, precision: _ } => return not_impl_err!("the type {declared}; write INTERVAL"),
            _ => return Ok(None),
        };
        Ok(Some(data_type.into()))
    }

    /// Undoes [`Self::field`].
    pub fn of(field: &Field) -> Self {
        let modifier = field.metadata().get(MODIFIER_KEY).and_then(|json| serde_json::from_str(json).ok());
        Self { data_type: field.data_type().clone(), modifier }
    }

    pub fn field(&self, name: &str, nullable: bool) -> Field {
        let modifier = self.modifier.and_then(|modifier| serde_json::to_string(&modifier).ok());
        let metadata = HashMap::<_, _>::from_iter(modifier.map(|json| (MODIFIER_KEY.to_owned(), json)));
        Field::new(name, self.data_type.clone(), nullable).with_metadata(metadata)
    }
}

fn decimal(declared: &ast::DataType, precision: u64, scale: i64) -> Result<DataType> {
    match (u8::try_from(precision), u8::try_from(scale)) {
        (Ok(precision @ 1..=DECIMAL256_MAX_PRECISION), Ok(scale)) if scale <= precision => {
            Ok(Digits { whole: (precision - scale).into(), fraction: scale.into() }.data_type())
        }
        _ => plan_err!("{declared} is no type: a decimal has from 1 to 76 digits, and its scale counts some of them"),
    }
}

fn characters(declared: &ast::DataType, length: &Option<CharacterLength>) -> Result<Option<u64>> {
    match length {
        None | Some(CharacterLength::Max) => Ok(None),
        Some(CharacterLength::IntegerLength { length, unit: None | Some(CharLengthUnits::Characters) }) => {
            Ok(Some(*length))
        }
        Some(CharacterLength::IntegerLength { length: _, unit: Some(CharLengthUnits::Octets) }) => {
            not_impl_err!("the type {declared}, since lengths count characters")
        }
    }
}

fn text(declared: &ast::DataType, length: u64, modifier: fn(u32) -> Modifier) -> Result<Option<SqlType>> {
    match u32::try_from(length) {
        Ok(length @ 1..) => Ok(Some(SqlType { data_type: TEXT, modifier: Some(modifier(length)) })),
        _ => plan_err!("{declared} is no type: a length is from 1 to {}", u32::MAX),
    }
}

fn with_fraction(digits: Option<u64>, data_type: impl Fn(TimeUnit) -> DataType) -> SqlType {
    let (unit, digits) = match digits {
        None | Some(6) => (TimeUnit::Microsecond, None),
        Some(digits @ 0..6) => (TimeUnit::Microsecond, Some(digits)),
        Some(digits @ 7..9) => (TimeUnit::Nanosecond, Some(digits)),
        Some(9..) => (TimeUnit::Nanosecond, None),
    };
    SqlType { data_type: data_type(unit), modifier: digits.map(|digits| Modifier::FractionDigits(digits as u8)) }
}

/// As PostgreSQL spells it, where it has the type.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use DataType::*;
        let fraction = |unit: &TimeUnit| match (self.modifier, unit) {
            (Some(Modifier::FractionDigits(digits)), _) => format!("({digits})"),
            (_, TimeUnit::Second) => "(0)".to_owned(),
            (_, TimeUnit::Millisecond) => "(3)".to_owned(),
            (_, TimeUnit::Microsecond) => String::new(),
            (_, TimeUnit::Nanosecond) => "(9)".to_owned(),
        };
        f.write_str(match (&self.data_type, self.modifier) {
            (_, Some(Modifier::Varchar(length))) => return write!(f, "VARCHAR({length})"),
            (_, Some(Modifier::Char(length))) => return write!(f, "CHAR({length})"),
            (_, Some(Modifier::Json)) => "JSON",
            (&NUMERIC, _) => "NUMERIC",
            (&UUID, _) => "UUID",
            (Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s), _) => {
                return write!(f, "NUMERIC({p}, {s})");
            }
            (Time32(unit) | Time64(unit), _) => return write!(f, "TIME{}", fraction(unit)),
            (Timestamp(unit, None), _) => return write!(f, "TIMESTAMP{}", fraction(unit)),
            (Timestamp(unit, Some(_)), _) => return write!(f, "TIMESTAMPTZ{}", fraction(unit)),
            (Dictionary(_, values), _) => return Self::from(DataType::clone(values)).fmt(f),
            (Null, _) => "NULL",
            (Boolean, _) => "BOOLEAN",
            (Int8, _) => "TINYINT",
            (Int16, _) => "SMALLINT",
            (Int32, _) => "INTEGER",
            (Int64, _) => "BIGINT",
            (UInt8, _) => "TINYINT UNSIGNED",
            (UInt16, _) => "SMALLINT UNSIGNED",
            (UInt32, _) => "INTEGER UNSIGNED",
            (UInt64, _) => "BIGINT UNSIGNED",
            (Float16 | Float32, _) => "REAL",
            (Float64, _) => "DOUBLE PRECISION",
            (Utf8 | LargeUtf8 | Utf8View, _) => "TEXT",
            (Binary | LargeBinary | BinaryView | FixedSizeBinary(_), _) => "BYTEA",
            (Date32 | Date64, _) => "DATE",
            (Interval(_) | Duration(_), _) => "INTERVAL",
            (other, _) => return other.fmt(f),
        })
    }
}

/// Arrow's types that are one type to SQL, but for their size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Class {
    Null,
    Boolean,
    Integer,
    Decimal,
    Float,
    Text,
    Bytes,
    Uuid,
    Date,
    Timestamp,
    /// A timestamp with a time zone.
    Instant,
    Time,
    Interval,
    /// Lists and the like, which are left to DataFusion.
    Other,
}

impl Class {
    pub fn of(data_type: &DataType) -> Self {
        use DataType::*;
        match data_type {
            Null => Self::Null,
            Boolean => Self::Boolean,
            Utf8 | LargeUtf8 | Utf8View => Self::Text,
            &UUID => Self::Uuid,
            Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Self::Bytes,
            Date32 | Date64 => Self::Date,
            Time32(_) | Time64(_) => Self::Time,
            Timestamp(_, None) => Self::Timestamp,
            Timestamp(_, Some(_)) => Self::Instant,
            Interval(_) | Duration(_) => Self::Interval,
            Dictionary(_, values) => Self::of(values),
            _ if data_type.is_integer() => Self::Integer,
            _ if data_type.is_decimal() => Self::Decimal,
            _ if data_type.is_floating() => Self::Float,
            _ => Self::Other,
        }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Integer | Self::Decimal | Self::Float)
    }

    /// Whether it has a date.
    pub fn is_dated(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp | Self::Instant)
    }
}

pub(super) fn unpacked(data_type: &DataType) -> &DataType {
    match data_type {
        DataType::Dictionary(_, values) => unpacked(values),
        other => other,
    }
}

/// The type of a `CASE` or a `UNION` that has both.
pub(crate) fn common_type(one: &DataType, other: &DataType) -> Option<DataType> {
    let (mut low, mut high) = (unpacked(one), unpacked(other));
    if Class::of(low) > Class::of(high) {
        (low, high) = (high, low);
    }
    let unit = || {
        let has_nanos = |t: &DataType| matches!(t, DataType::Timestamp(TimeUnit::Nanosecond, _));
        if has_nanos(low) || has_nanos(high) { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }
    };
    Some(match (Class::of(low), Class::of(high)) {
        _ if low == high => high.clone(),
        (Class::Null, _) => high.clone(),
        (Class::Integer, Class::Integer) => common_integer(low, high)?,
        (Class::Integer | Class::Decimal, Class::Decimal) => Digits::of(low)?.or(Digits::of(high)?).data_type(),
        (Class::Integer | Class::Decimal, Class::Float) if *high != DataType::Float64 => DataType::Float32,
        (Class::Integer | Class::Decimal | Class::Float, Class::Float) => DataType::Float64,
        (Class::Text, Class::Text) => TEXT,
        (Class::Bytes, Class::Bytes | Class::Uuid) => DataType::Binary,
        (Class::Date, Class::Date) => DataType::Date32,
        (Class::Date | Class::Timestamp, Class::Timestamp) => DataType::Timestamp(unit(), None),
        (Class::Date | Class::Timestamp | Class::Instant, Class::Instant) => {
            DataType::Timestamp(unit(), Some(UTC.into()))
        }
        (Class::Time, Class::Time) => DataType::Time64(TimeUnit::Nanosecond),
        (Class::Interval, Class::Interval) => INTERVAL,
        _ => return None,
    })
}

/// The type in which an operator takes both. There a `REAL` beside any other number is widened.
pub(crate) fn widest(one: &DataType, other: &DataType) -> Option<DataType> {
    let is_real = |data_type| matches!(unpacked(data_type), DataType::Float32 | DataType::Null);
    match common_type(one, other)? {
        DataType::Float32 if !(is_real(one) && is_real(other)) => Some(DataType::Float64),
        common => Some(common),
    }
}

fn common_integer(one: &DataType, other: &DataType) -> Option<DataType> {
    let (one_bytes, other_bytes) = (one.primitive_width()?, other.primitive_width()?);
    let signed_bytes = match (one.is_signed_integer(), other.is_signed_integer()) {
        (true, false) => one_bytes.max(other_bytes * 2),
        (false, true) => other_bytes.max(one_bytes * 2),
        _ => return Some(if one_bytes > other_bytes { one } else { other }.clone()),
    };
    Some(match signed_bytes {
        2 => DataType::Int16,
        4 => DataType::Int32,
        8 => DataType::Int64,
        _ => Digits::of(&DataType::UInt64)?.data_type(),
    })
}
