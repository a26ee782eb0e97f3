//! From values to the text that PostgreSQL gives them, which reads back as the same value.

use std::borrow::Cow;
use std::fmt::{Display, LowerExp};

use chrono::{Datelike, NaiveDate, NaiveDateTime};
use datafusion::error::Result;

use super::calendar::{HOUR, MINUTE, SECOND, Span, time_of_day};
use super::value::Value;
use super::zone::Zone;

impl<'a> Value<'a> {
    pub fn into_text(self, zone: &Zone) -> Result<Cow<'a, str>> {
        Ok(Cow::Owned(match self {
            Self::Text(text) => return Ok(text),
            Self::Boolean(truth) => truth.to_string(),
            Self::Integer(number) => number.to_string(),
            Self::Decimal(number) => number.to_plain_string(),
            Self::Real(number) => float(number, f32::DIGITS),
            Self::Double(number) => float(number, f64::DIGITS),
            Self::Bytes(bytes) => format!("\\x{}", hex::encode(bytes)),
            Self::Uuid(id) => id.to_string(),
            Self::Date(date) => dated(date, ""),
            Self::Time(nanos) => clock(nanos.into()),
            Self::Timestamp(time) => timestamp(time, ""),
            Self::Instant(time) => timestamp(zone.local(time)?, &offset(zone.offset_at(time))),
            Self::Interval(span) => interval(span),
        }))
    }

    /// For a message, so a long one is cut.
    pub fn quoted(&self) -> String {
        const MOST_CHARACTERS: usize = 80;
        let text = self.clone().into_text(&Zone::default()).unwrap_or_default();
        let text = match text.char_indices().nth(MOST_CHARACTERS) {
            Some((end, _)) => format!("{}...", &text[..end]),
            None => text.into_owned(),
        };
        if matches!(self, Self::Text(_)) { format!("{text:?}") } else { text }
    }
}

/// The fewest digits that read back, with an exponent from `plain_digits` up.
fn float<F: Display + LowerExp + Into<f64> + Copy>(number: F, plain_digits: u32) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?))) {
        None => scientific.replace("inf", "Infinity"),
        Some((_, exponent)) if (-4..plain_digits as i32).contains(&exponent) => number.to_string(),
        Some((digits, exponent)) => format!("{digits}e{exponent:+03}"),
    }
}

fn dated(date: NaiveDate, time: &str) -> String {
    let (is_common_era, year) = date.year_ce();
    format!("{year:04}-{:02}-{:02}{time}{}", date.month(), date.day(), if is_common_era { "" } else { " BC" })
}

fn timestamp(time: NaiveDateTime, offset: &str) -> String {
    dated(time.date(), &format!(" {}{offset}", clock(time_of_day(time).into())))
}

fn clock(nanos: i128) -> String {
    let (hours, minutes, seconds) = (nanos / HOUR, nanos % HOUR / MINUTE, nanos % MINUTE / SECOND);
    let fraction = format!(".{:09}", nanos % SECOND);
    format!("{hours:02}:{minutes:02}:{seconds:02}{}", fraction.trim_end_matches(['0', '.']))
}

pub(super) fn offset(seconds: i64) -> String {
    let size = clock(i128::from(seconds.abs()) * SECOND);
    format!("{}{}", if seconds < 0 { '-' } else { '+' }, size.trim_end_matches(":00"))
}

fn interval(Span { months, days, nanos }: Span) -> String {
    // A positive part after a negative one shows its sign.
    let (mut parts, mut plus) = (Vec::new(), "");
    for (count, unit) in [(months / 12, "year"), (months % 12, "mon"), (days, "day")] {
        if count != 0 {
            parts.push(format!(
                "{}{count} {unit}{}",
                if count > 0 { plus } else { "" },
                if count == 1 { "" } else { "s" }
            ));
            plus = if count < 0 { "+" } else { "" };
        }
    }
    if nanos != 0 || parts.is_empty() {
        parts.push(format!("{}{}", if nanos < 0 { "-" } else { plus }, clock(nanos.abs())));
    }
    parts.join(" ")
}
