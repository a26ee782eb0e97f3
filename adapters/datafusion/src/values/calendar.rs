//! Intervals, and the parts of dates and times.

use bigdecimal::BigDecimal;
use chrono::{DateTime, Datelike, Months, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::{DataFusionError, Result};

use super::decimal::Digits;
use super::value::Value;
use super::zone::Zone;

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
    pub(super) fn scaled(self, scale: impl Fn(f64) -> f64) -> Result<Self> {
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

    /// Months and days go by the clocks of `zone`, so a day may have 23 hours.
    pub(super) fn after(self, mut time: NaiveDateTime, zone: &Zone) -> Result<NaiveDateTime> {
        if self.months != 0 {
            let (local, months) = (zone.local(time)?, u32::try_from(self.months.abs()).map_err(|_| out_of_range())?);
            let moved = match self.months > 0 {
                true => local.checked_add_months(Months::new(months)),
                false => local.checked_sub_months(Months::new(months)),
            };
            time = zone.instant(moved.ok_or_else(out_of_range)?)?;
        }
        if self.days != 0 {
            time = zone.instant(from_nanos(to_nanos(zone.local(time)?) + i128::from(self.days) * DAY)?)?;
        }
        from_nanos(to_nanos(time) + self.nanos)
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

    /// Enough for this part of a time that counts in `finest`.
    pub fn digits(self, finest: TimeUnit) -> Digits {
        let places = |unit: i128| (unit / i128::from(nanos_in(finest))).max(1).ilog10().into();
        match self {
            Self::Epoch => Digits { whole: 18, fraction: places(SECOND) },
            Self::Clock(unit @ ..=SECOND) => Digits { whole: 11, fraction: places(unit) },
            _ => Digits { whole: 10, fraction: 0 },
        }
    }

    pub fn of(self, value: &Value<'_>, zone: &Zone) -> Result<BigDecimal> {
        let seconds = |nanos: i128| Some(BigDecimal::new(nanos.into(), 9));
        let of_local =
            |time: NaiveDateTime| self.of_date(time.date()).or_else(|| self.of_clock(time_of_day(time).into()));
        let part = match (self, value) {
            (Self::Epoch, Value::Date(date)) => seconds(to_nanos(midnight(*date))),
            (Self::Epoch, Value::Timestamp(time) | Value::Instant(time)) => seconds(to_nanos(*time)),
            (Self::Epoch, Value::Time(nanos)) => seconds((*nanos).into()),
            // Here a year has 365.25 days.
            (Self::Epoch, Value::Interval(span)) => {
                seconds(span.length() + i128::from(span.months / 12) * 21 * DAY / 4)
            }
            (Self::Offset, Value::Instant(time)) => Some(zone.offset_at(*time).into()),
            (_, Value::Date(date)) => of_local(midnight(*date)),
            (_, Value::Timestamp(time)) => of_local(*time),
            (_, Value::Instant(time)) => of_local(zone.local(*time)?),
            (_, Value::Time(nanos)) => self.of_clock((*nanos).into()),
            (Self::Years(years), Value::Interval(span)) => Some((span.months / 12 / i64::from(years)).into()),
            (Self::Quarter, Value::Interval(span)) => Some((span.months % 12 / 3 + 1).into()),
            (Self::Month, Value::Interval(span)) => Some((span.months % 12).into()),
            (Self::Day, Value::Interval(span)) => Some(span.days.into()),
            (_, Value::Interval(span)) => self.of_clock(span.nanos),
            _ => None,
        };
        part.map_or_else(|| exec_err!("{} has no such part", value.quoted()), Ok)
    }

    fn of_date(self, date: NaiveDate) -> Option<BigDecimal> {
        // The year before 1 is 1 BC, which is -1 here and 0 to chrono.
        let counted = |year: i32, years: i32| if year > 0 { (year + years - 1) / years } else { year / years - 1 };
        Some(match self {
            Self::Years(10) => date.year().div_euclid(10).into(),
            Self::Years(years) => counted(date.year(), years).into(),
            Self::IsoYear => counted(date.iso_week().year(), 1).into(),
            Self::Quarter => (date.month0() / 3 + 1).into(),
            Self::Month => date.month().into(),
            Self::Week => date.iso_week().week().into(),
            Self::Day => date.day().into(),
            Self::DayOfYear => date.ordinal().into(),
            Self::DayOfWeek => date.weekday().num_days_from_sunday().into(),
            Self::IsoDayOfWeek => date.weekday().number_from_monday().into(),
            Self::Clock(_) | Self::Epoch | Self::Offset => return None,
        })
    }

    fn of_clock(self, nanos: i128) -> Option<BigDecimal> {
        match self {
            Self::Clock(HOUR) => Some((nanos / HOUR).into()),
            Self::Clock(MINUTE) => Some((nanos % HOUR / MINUTE).into()),
            Self::Clock(unit) => Some(BigDecimal::new((nanos % MINUTE).into(), unit.ilog10().into())),
            _ => None,
        }
    }

    /// The start of the period that holds `value`.
    pub fn start<'a>(self, value: &Value<'_>, zone: &Zone) -> Result<Value<'a>> {
        let no_unit = || exec_datafusion_err!("{} cannot be cut at such a unit", value.quoted());
        match (self, value) {
            (_, Value::Timestamp(time)) => self.local_start(*time).map(Value::Timestamp).ok_or_else(no_unit),
            (_, Value::Instant(time)) => {
                let local = zone.local(*time)?;
                let start = self.local_start(local).ok_or_else(no_unit)?;
                // An hour that clocks show twice keeps its offset.
                let is_short = matches!(self, Self::Clock(_));
                Ok(Value::Instant(if is_short { *time - (local - start) } else { zone.instant(start)? }))
            }
            (Self::Clock(unit), Value::Time(nanos)) => Ok(Value::Time(nanos - nanos % unit as i64)),
            _ => Err(no_unit()),
        }
    }

    fn local_start(self, time: NaiveDateTime) -> Option<NaiveDateTime> {
        let first_of = |year, month| NaiveDate::from_ymd_opt(year, month, 1);
        Some(midnight(match self {
            Self::Clock(unit) => return from_nanos(to_nanos(time).div_euclid(unit) * unit).ok(),
            Self::Years(10) => first_of(time.year().div_euclid(10) * 10, 1)?,
            Self::Years(years) => first_of((time.year() - 1).div_euclid(years) * years + 1, 1)?,
            Self::Quarter => first_of(time.year(), time.month0() / 3 * 3 + 1)?,
            Self::Month => first_of(time.year(), time.month())?,
            Self::Week => {
                time.date().checked_sub_signed(TimeDelta::days(time.weekday().num_days_from_monday().into()))?
            }
            Self::Day => time.date(),
            _ => return None,
        }))
    }
}
