//! From text to dates, times and intervals. `None` is a text that is no such value.
//!
//! A date starts with its year, since the order of `01/02/03` would be a guess.

use bigdecimal::{BigDecimal, RoundingMode, ToPrimitive};
use chrono::{NaiveDate, NaiveDateTime, TimeDelta};
use datafusion::error::Result;

use super::calendar::{DAY, HOUR, MICROSECOND, MINUTE, Part, SECOND, Span, from_nanos, midnight, to_nanos};
use super::zone::Zone;

/// A timestamp as it was written.
pub(super) struct Written {
    pub date: NaiveDate,
    pub local: NaiveDateTime,
    /// If it names a zone or an offset.
    pub instant: Option<NaiveDateTime>,
}

pub(super) fn timestamp_in(text: &str) -> Option<Written> {
    if text.eq_ignore_ascii_case("epoch") {
        return timestamp_in("1970-01-01 00:00Z");
    }
    let era = ["BC", "bc"].iter().find_map(|era| text.strip_suffix(era));
    let mut cursor = Cursor(era.unwrap_or(text).trim_end());
    let (year, month, day) = match cursor.digits()? {
        compact if compact.len() == 8 => (&compact[..4], &compact[4..6], &compact[6..]),
        year if year.len() >= 3 => {
            let separator = cursor.take(&['-', '/', '.'])?;
            (year, cursor.digits()?, cursor.take(&[separator]).and_then(|_| cursor.digits())?)
        }
        _ => return None,
    };
    let year = year.parse::<i32>().ok().filter(|year| *year > 0)?;
    let date = NaiveDate::from_ymd_opt(era.map_or(year, |_| 1 - year), month.parse().ok()?, day.parse().ok()?)?;
    let is_marked = cursor.take(&['T', 't']).is_some();
    cursor.0 = cursor.0.trim_start();
    let has_clock = is_marked || cursor.0.starts_with(|c: char| c.is_ascii_digit());
    let local = from_nanos(to_nanos(midnight(date)) + if has_clock { cursor.time_of_day()? } else { 0 }).ok()?;
    let instant = match cursor.0.trim_start() {
        "" => None,
        offset if offset.starts_with(['+', '-']) => {
            Some(local.checked_sub_signed(TimeDelta::seconds(offset_in(offset)?))?)
        }
        name => Some(Zone::in_value(name).ok()?.instant(local).ok()?),
    };
    Some(Written { date, local, instant })
}

/// Nanoseconds since midnight. As in PostgreSQL, a date or an offset is passed over.
pub(super) fn time_in(text: &str) -> Option<i64> {
    let mut cursor = Cursor(text);
    let nanos = match cursor.time_of_day() {
        Some(nanos) => (matches!(cursor.0, "" | "Z") || offset_in(cursor.0.trim_start()).is_some()).then_some(nanos)?,
        None if text.contains(':') => timestamp_in(text).map(|at| to_nanos(at.local) - to_nanos(midnight(at.date)))?,
        None => return None,
    };
    nanos.try_into().ok()
}

/// With their hours east of Greenwich.
#[rustfmt::skip]
const ABBREVIATIONS: [(&str, i64); 24] = [
    ("HST", -10), ("AKST", -9), ("AKDT", -8), ("PST", -8), ("PDT", -7), ("MST", -7), ("MDT", -6), ("CST", -6),
    ("CDT", -5), ("EST", -5), ("EDT", -4), ("WET", 0), ("BST", 1), ("CET", 1), ("MET", 1), ("CEST", 2), ("EET", 2),
    ("EEST", 3), ("JST", 9), ("KST", 9), ("AEST", 10), ("AEDT", 11), ("NZST", 12), ("NZDT", 13),
];

impl Zone {
    /// In a timestamp's text, or after `AT TIME ZONE`. There `CET` is one offset all year, and no zone with a summer.
    pub fn in_value(name: &str) -> Result<Self> {
        let known = ABBREVIATIONS.iter().find(|(known, _)| known.eq_ignore_ascii_case(name));
        known.map_or_else(|| Self::named(name), |(_, hours)| Self::east_by(hours * 3600))
    }

    /// As `SET TIME ZONE` reads a text. By POSIX's rule, `+02` and `UTC+2` lie west of Greenwich.
    pub fn named(name: &str) -> Result<Self> {
        let is_utc = |name: &str| ["utc", "gmt", "z"].iter().any(|utc| utc.eq_ignore_ascii_case(name));
        let (prefix, offset) = name.split_at(name.find(['+', '-']).unwrap_or(name.len()));
        match offset_in(offset) {
            _ if is_utc(name) => Ok(Self::default()),
            Some(west) if prefix.is_empty() || is_utc(prefix) => Self::east_by(-west),
            _ => Self::from_arrow(name),
        }
    }
}

/// The seconds in `+2`, `-05:30` or `+0530`.
pub(super) fn offset_in(text: &str) -> Option<i64> {
    let mut cursor = Cursor(text);
    let sign = if cursor.take(&['+', '-'])? == '-' { -1 } else { 1 };
    let nanos = match cursor.0 {
        hours if !hours.contains(':') && hours.len() <= 2 => Cursor(&format!("{hours}:00")).whole_clock()?,
        both if !both.contains(':') && both.len() == 4 => {
            Cursor(&format!("{}:{}", both.get(..2)?, both.get(2..)?)).whole_clock()?
        }
        _ => cursor.whole_clock()?,
    };
    (nanos < 16 * HOUR).then_some(sign * (nanos / SECOND) as i64)
}

/// Such as `1 year -2 days`, `1.5h`, `3 days 04:05:06 ago` or `P1DT2H`. A number alone counts seconds.
pub(super) fn interval_in(text: &str) -> Option<Span> {
    if let Some(iso) = text.strip_prefix('P').filter(|iso| !iso.is_empty()) {
        let (days, clock) = iso.split_once('T').unwrap_or((iso, ""));
        let has_units = ![days, clock].iter().any(|part| part.ends_with(|c: char| !c.is_ascii_alphabetic()));
        return interval_in(&format!("{} {clock}", days.replace('M', "mon"))).filter(|_| has_units);
    }
    let past = text.strip_suffix("ago");
    let (mut cursor, mut total) = (Cursor(past.unwrap_or(text).trim_start_matches('@').trim()), None::<Span>);
    while !cursor.0.is_empty() {
        let is_negative = cursor.take(&['+', '-']) == Some('-');
        let span = cursor.interval_part()?;
        total = Some(total.unwrap_or_default().plus(if is_negative { span.negated() } else { span }));
        cursor.0 = cursor.0.trim_start_matches([' ', ',']);
    }
    total.map(|total| if past.is_some() { total.negated() } else { total })
}

struct Cursor<'a>(&'a str);

impl<'a> Cursor<'a> {
    fn take(&mut self, any: &[char]) -> Option<char> {
        let first = self.0.chars().next().filter(|first| any.contains(first))?;
        self.0 = &self.0[first.len_utf8()..];
        Some(first)
    }

    fn run(&mut self, belongs: impl Fn(char) -> bool) -> &'a str {
        let (run, rest) = self.0.split_at(self.0.find(|c| !belongs(c)).unwrap_or(self.0.len()));
        self.0 = rest;
        run
    }

    fn digits(&mut self) -> Option<&'a str> {
        Some(self.run(|c| c.is_ascii_digit())).filter(|digits| !digits.is_empty())
    }

    fn number(&mut self, most: u32) -> Option<i128> {
        self.digits()?.parse::<u32>().ok().filter(|number| *number <= most).map(i128::from)
    }

    /// The nanoseconds in `H:MM[:SS[.F]]`, with any number of hours.
    fn clock(&mut self) -> Option<i128> {
        let mut nanos = self.number(u32::MAX)? * HOUR + self.take(&[':']).and_then(|_| self.number(59))? * MINUTE;
        if self.take(&[':']).is_some() {
            nanos += self.number(60)? * SECOND;
            if self.take(&['.']).is_some() {
                let fraction = self.digits().unwrap_or_default().bytes().chain(std::iter::repeat(b'0'));
                nanos += fraction.take(9).fold(0, |sum, digit| sum * 10 + i128::from(digit - b'0'));
            }
        }
        Some(nanos)
    }

    fn whole_clock(&mut self) -> Option<i128> {
        self.clock().filter(|_| self.0.is_empty())
    }

    fn time_of_day(&mut self) -> Option<i128> {
        let nanos = self.clock().filter(|nanos| *nanos <= DAY)?;
        let mut after = Cursor(self.0.trim_start());
        let half = match &*after.run(|c| c.is_ascii_alphabetic()).to_ascii_lowercase() {
            "am" => 0,
            "pm" => 12 * HOUR,
            _ => return Some(nanos),
        };
        *self = after;
        (nanos < 13 * HOUR).then_some(nanos % (12 * HOUR) + half)
    }

    fn interval_part(&mut self) -> Option<Span> {
        if self.0.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with(':') {
            // PostgreSQL reads `1:30.5` as minutes and seconds, unlike `1:30`.
            let nanos = BigDecimal::from(self.clock().filter(|_| !self.0.starts_with('.'))?);
            return Some(Span {
                nanos: nanos.with_scale_round(-3, RoundingMode::HalfEven).to_i128()?,
                ..Span::default()
            });
        }
        let digits = Some(self.run(|c| c.is_ascii_digit() || c == '.')).filter(|digits| digits.len() < 30)?;
        let count: f64 = digits.parse().ok()?;
        self.0 = self.0.trim_start();
        let unit = match self.run(|c| c.is_ascii_alphabetic()) {
            "" if self.0.is_empty() => Part::Clock(SECOND),
            name => Part::named(name)?,
        };
        let (months, days, count) = match unit {
            Part::Years(years) => (1, 0, (count * 12.0 * f64::from(years)).round_ties_even()),
            Part::Quarter => (3, 0, count),
            Part::Month => (1, 0, count),
            Part::Week => (0, 7, count),
            Part::Day => (0, 1, count),
            Part::Clock(unit) => {
                let nanos = digits.parse::<BigDecimal>().ok()? * BigDecimal::from(unit);
                let scale = if unit < MICROSECOND { 0 } else { -3 };
                let nanos = nanos.with_scale_round(scale, RoundingMode::HalfEven).to_i64()?;
                return Some(Span { nanos: nanos.into(), ..Span::default() });
            }
            _ => return None,
        };
        Span { months, days, nanos: 0 }.scaled(|part| part * count).ok()
    }
}
