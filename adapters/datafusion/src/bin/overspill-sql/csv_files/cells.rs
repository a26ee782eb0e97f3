//! The types that hold a cell whole.

use datafusion::arrow::compute::kernels::cast_utils::{Parser, string_to_timestamp_nanos};
use datafusion::arrow::datatypes::{DataType, Date32Type, TimeUnit};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Bool,
    Integer,
    Float,
    Date,
    Timestamp,
    ZonedTimestamp,
}

impl Kind {
    /// A column takes the first that holds all its cells, and with none it is text.
    pub const ALL: [Self; 6] =
        [Self::Bool, Self::Integer, Self::Float, Self::Date, Self::Timestamp, Self::ZonedTimestamp];

    pub fn data_type(self) -> DataType {
        match self {
            Self::Bool => DataType::Boolean,
            Self::Integer => DataType::Int64,
            Self::Float => DataType::Float64,
            Self::Date => DataType::Date32,
            Self::Timestamp => DataType::Timestamp(TimeUnit::Nanosecond, None),
            Self::ZonedTimestamp => DataType::Timestamp(TimeUnit::Nanosecond, Some("+00:00".into())),
        }
    }

    pub fn holds(self, cell: &str) -> bool {
        let time = || cell.get(DATE_LEN + 1..).filter(|_| string_to_timestamp_nanos(cell).is_ok());
        let is_zoned = |time: &str| !time.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'));
        match self {
            Self::Bool => cell.eq_ignore_ascii_case("true") || cell.eq_ignore_ascii_case("false"),
            Self::Integer => !is_code(cell) && cell.parse::<i64>().is_ok(),
            Self::Float => matches!(cell, "NaN" | "inf" | "-inf") || (!is_code(cell) && is_exact_float(cell)),
            Self::Date => cell.len() == DATE_LEN && cell.as_bytes()[4] == b'-' && Date32Type::parse(cell).is_some(),
            Self::Timestamp => time().is_some_and(|time| !is_zoned(time)),
            Self::ZonedTimestamp => time().is_some_and(is_zoned),
        }
    }
}

const DATE_LEN: usize = "2013-01-01".len();

/// Such as `00501` and `+4722`.
fn is_code(cell: &str) -> bool {
    matches!(cell.trim_start_matches('-').as_bytes(), [b'+', ..] | [b'0', b'0'..=b'9', ..])
}

/// Whether a double keeps every digit.
fn is_exact_float(cell: &str) -> bool {
    let Some(number) = cell.parse::<f64>().ok().filter(|number| number.is_finite()) else { return false };
    if cell.len() <= f64::DIGITS as usize && number.is_normal() {
        return true;
    }
    let digits = significant_digits(cell);
    significant_digits(&format!("{number:.*e}", digits.len().saturating_sub(1).min(u8::MAX.into()))) == digits
}

fn significant_digits(number: &str) -> String {
    let digits = number.chars().take_while(|c| !matches!(c, 'e' | 'E')).filter(char::is_ascii_digit);
    digits.collect::<String>().trim_matches('0').to_owned()
}
