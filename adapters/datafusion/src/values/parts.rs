//! Taking a part of a date or a time, and cutting one at a unit.

use bigdecimal::BigDecimal;
use chrono::{Datelike, NaiveDate, NaiveDateTime, TimeDelta};
use datafusion::arrow::datatypes::TimeUnit;
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::error::Result;

use super::calendar::{DAY, HOUR, MINUTE, Part, SECOND, from_nanos, midnight, nanos_in, time_of_day, to_nanos};
use super::decimal::Digits;
use super::value::Value;
use super::zone::Zone;

impl Part {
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
