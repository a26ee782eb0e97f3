//! SQL's types, and what PostgreSQL does with their values. Nothing here knows of plans or tables.
//!
//! Arrow's own casts and operators wrap around, truncate and guess. So each rule is written here for one [`Value`], and
//! an array goes through Arrow's faster code only where that gives the same answer.
//!
//! ```text
//! 8.70 * 1.15                 = 10.0050, exactly
//! assigned to DECIMAL(10, 2)  = 10.01
//! assigned to DATE            is refused
//! ```

mod arithmetic;
mod calendar;
mod convert;
mod decimal;
mod json;
mod lists;
mod number_format;
mod parse;
mod parse_time;
mod parts;
mod patterns;
mod powers;
mod print;
mod series;
mod templates;
mod time_format;
mod types;
mod value;
mod zone;

pub(crate) use arithmetic::{Operation, checked_float};
pub(crate) use calendar::{Part, Span, from_parts};
pub(crate) use convert::{
    Conversion, as_text, assign, assign_scalar, check_assignable, comparand, is_lossless, parsed_beside,
};
pub(crate) use decimal::{Digits, NUMERIC, from_units, number, without_trailing_zeros};
pub(crate) use json::{json_part, json_text};
pub(crate) use lists::{innermost, is_array};
pub(crate) use number_format::formatted_number;
pub(crate) use parse::elements_in;
pub(crate) use patterns::{Groups, LetterCase, Pattern, regex_for_datafusion};
pub(crate) use powers::{Spread, power, square_root};
pub(crate) use series::Steps;
pub(crate) use templates::{MOST_WIDTH, format, quoted_literal, quoted_name};
pub(crate) use time_format::{formatted_time, parsed_time};
pub(crate) use types::{
    Class, INTERVAL, Modifier, SqlType, TEXT, TIME, TIMESTAMP, UUID, common_type, instant_type, widest,
};
pub(crate) use value::{Value, array_of, each_row, map_rows};
pub(crate) use zone::Zone;
