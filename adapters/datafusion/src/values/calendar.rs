//! Intervals, and the parts of dates and times.

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::exec_datafusion_err;
use datafusion::error::{DataFusionError, Result};

// All in nanoseconds.
pub(super) const MICROSECOND: i128 = 1_000;
pub(super) const SECOND: i128 = 1_000_000_000;
pub(super) const MINUTE: i128 = 60 * SECOND;
pub(super) const HOUR: i128 = 60 * MINUTE;
pub(super) const DAY: i128 = 24 * HOUR;
const DAYS_IN_A_MONTH: i64 = 30;

pub(super) fn out_of_range() -> DataFusionError {
    exec_datafusion_err!("a date, a time or an interval is out of range")
}

pub(super) fn nanos_in(unit: TimeUnit) -> i64 {
    match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    }
}

/// Rounds a half away from zero.
pub(super) fn rounded_div(number: i128, divisor: i128) -> i128 {
    (number + number.signum() * (divisor / 2)) / divisor
}

/// Since 1970.
pub(super) fn to_nanos(time: NaiveDateTime) -> i128 {
    i128::from(time.and_utc().timestamp()) * SECOND + i128::from(time.and_utc().timestamp_subsec_nanos())
}

pub(super) fn from_nanos(nanos: i128) -> Result<NaiveDateTime> {
    let seconds = nanos.div_euclid(SECOND);
    let time = i64::try_from(seconds).ok().and_then(|s| DateTime::from_timestamp(s, (nanos - seconds * SECOND) as u32));
    time.map(|time| time.naive_utc()).ok_or_else(out_of_range)
}

pub(super) fn midnight(date: NaiveDate) -> NaiveDateTime {
    date.and_time(NaiveTime::MIN)
}

pub(super) fn time_of_day(time: NaiveDateTime) -> i64 {
    to_nanos(time).rem_euclid(DAY) as i64
}

/// From a year, a month and a day, and from hours, minutes and seconds. The year -1 is 1 BC.
pub(crate) fn from_parts(date: Option<[i128; 3]>, clock: Option<(i128, i128, f64)>) -> Result<(NaiveDate, i64)> {
    let ([year, month, day], (hours, minutes, seconds)) = (date.unwrap_or([1970, 1, 1]), clock.unwrap_or_default());
    let date = || {
        let counted = i32::try_from(year + i128::from(year < 0)).ok().filter(|_| year != 0)?;
        NaiveDate::from_ymd_opt(counted, month.try_into().ok()?, day.try_into().ok()?)
    };
    let date = date().ok_or_else(|| exec_datafusion_err!("the date {year}-{month:02}-{day:02} is out of range"))?;
    let nanos = || hours * HOUR + minutes * MINUTE + (seconds * 1e6).round_ties_even() as i128 * MICROSECOND;
    match hours >= 0 && (0..60).contains(&minutes) && (0.0..=60.0).contains(&seconds) && nanos() <= DAY {
        true => Ok((date, nanos() as i64)),
        false => Err(exec_datafusion_err!("the time {hours}:{minutes:02}:{seconds:02} is out of range")),
    }
}

/// An interval. Its parts stay apart, since months and days vary in length.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    pub months: i64,
    pub days: i64,
    pub nanos: i128,
}

impl Span {
    pub fn in_days(nanos: i128) -> Self {
        Self { months: 0, days: (nanos / DAY) as i64, nanos: nanos % DAY }
    }

    /// `age`: the years, months, days and time from `earlier` to `later`. A month that is borrowed is that of `earlier`.
    pub fn between(later: NaiveDateTime, earlier: NaiveDateTime) -> Self {
        if later < earlier {
            return Self::between(earlier, later).negated();
        }
        let nanos = i128::from(time_of_day(later) - time_of_day(earlier));
        let days = i64::from(later.day()) - i64::from(earlier.day()) - i64::from(nanos < 0);
        let months = |time: NaiveDateTime| i64::from(time.year()) * 12 + i64::from(time.month());
        Self {
            months: months(later) - months(earlier) - i64::from(days < 0),
            days: if days < 0 { days + i64::from(earlier.num_days_in_month()) } else { days },
            nanos: nanos.rem_euclid(DAY),
        }
    }

    /// Each 24 hours become a day, and the two parts get one sign.
    pub fn with_whole_days(self) -> Self {
        Self { months: self.months, ..Self::in_days(i128::from(self.days) * DAY + self.nanos) }
    }

    /// The same for each 30 days and a month.
    pub fn with_whole_months(self) -> Self {
        let days = self.months * DAYS_IN_A_MONTH + self.days;
        Self { months: days / DAYS_IN_A_MONTH, days: days % DAYS_IN_A_MONTH, ..self }
    }

    /// The nanoseconds by which intervals are compared.
    pub fn length(self) -> i128 {
        i128::from(self.months * DAYS_IN_A_MONTH + self.days) * DAY + self.nanos
    }

    pub fn negated(self) -> Self {
        Self { months: -self.months, days: -self.days, nanos: -self.nanos }
    }

    pub(super) fn plus(self, other: Self) -> Self {
        Self { months: self.months + other.months, days: self.days + other.days, nanos: self.nanos + other.nanos }
    }

    /// Applies `scale` to each part. A fraction of a month becomes days, and a fraction of a day becomes time.
    pub fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
        let to_millionths = |x: f64| (x * 1e6).round_ties_even() / 1e6;
        let (months, days) = (scale(self.months as f64), scale(self.days as f64));
        let micros = scale((self.nanos / MICROSECOND) as f64);
        if !(months.abs().max(days.abs()) < i32::MAX.into() && micros.abs() < i64::MAX as f64) {
            return Err(out_of_range());
        }
        let spare_days = to_millionths(months.fract() * DAYS_IN_A_MONTH as f64);
        let spare_seconds = to_millionths((days.fract() + spare_days.fract()) * 86_400.0);
        Ok(Self {
            months: months as i64,
            days: days as i64 + spare_days as i64 + (spare_seconds / 86_400.0) as i64,
            nanos: (micros + spare_seconds % 86_400.0 * 1e6).round_ties_even() as i128 * MICROSECOND,
        })
    }
}

/// What `extract` takes, what `date_trunc` cuts at, and the units of an interval.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    /// A year, or a longer period of so many.
    Years(i32),
    IsoYear,
    Quarter,
    Month,
    Week,
    Day,
    DayOfYear,
    DayOfWeek,
    IsoDayOfWeek,
    /// An hour or a shorter unit, of so many nanoseconds.
    Clock(i128),
    Epoch,
    Offset,
}

impl Part {
    pub fn named(name: &str) -> Option<Self> {
        Some(match &*name.to_ascii_lowercase() {
            "millennium" | "millennia" | "millenniums" => Self::Years(1000),
            "century" | "centuries" => Self::Years(100),
            "decade" | "decades" => Self::Years(10),
            "year" | "years" | "y" | "yr" | "yrs" => Self::Years(1),
            "isoyear" => Self::IsoYear,
            "quarter" | "quarters" => Self::Quarter,
            "month" | "months" | "mon" | "mons" => Self::Month,
            "week" | "weeks" | "w" => Self::Week,
            "day" | "days" | "d" => Self::Day,
            "doy" => Self::DayOfYear,
            "dow" => Self::DayOfWeek,
            "isodow" => Self::IsoDayOfWeek,
            "hour" | "hours" | "h" | "hr" | "hrs" => Self::Clock(HOUR),
            "minute" | "minutes" | "m" | "min" | "mins" => Self::Clock(MINUTE),
            "second" | "seconds" | "s" | "sec" | "secs" => Self::Clock(SECOND),
            "millisecond" | "milliseconds" | "ms" | "msec" | "msecs" => Self::Clock(1_000_000),
            "microsecond" | "microseconds" | "us" | "usec" | "usecs" => Self::Clock(MICROSECOND),
            "nanosecond" | "nanoseconds" | "ns" => Self::Clock(1),
            "epoch" => Self::Epoch,
            "timezone" => Self::Offset,
            _ => return None,
        })
    }
}
