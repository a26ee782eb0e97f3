//! Time zones.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use chrono::{Datelike, Months, NaiveDateTime, Offset, TimeDelta, TimeZone};
use datafusion::arrow::array::timezone::Tz;
use datafusion::arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{exec_datafusion_err, exec_err};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;

use super::calendar::{DAY, Span, from_nanos, out_of_range, to_nanos};
use super::types::UTC;

/// The default is UTC.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Zone(Option<Tz>);

impl PartialEq for Zone {
    fn eq(&self, other: &Self) -> bool {
        (self.0.is_none() && other.0.is_none()) || self.label() == other.label()
    }
}

impl Eq for Zone {}

impl Hash for Zone {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.label().hash(hasher);
    }
}

impl Zone {
    /// The session's.
    pub fn of(options: &ConfigOptions) -> Result<Self> {
        options.execution.time_zone.as_ref().map_or(Ok(Self::default()), |zone| Self::from_arrow(zone.as_str()))
    }

    pub fn east_by(seconds: i64) -> Result<Self> {
        if seconds % 60 != 0 {
            return exec_err!("a time zone's offset is in whole minutes");
        }
        let (sign, minutes) = (if seconds < 0 { '-' } else { '+' }, seconds.abs() / 60);
        Self::from_arrow(&format!("{sign}{:02}:{:02}", minutes / 60, minutes % 60))
    }

    pub(super) fn from_arrow(name: &str) -> Result<Self> {
        let unknown = |_| exec_datafusion_err!("there is no time zone {name:?}; write one like 'America/New_York'");
        name.parse().map(|zone| Self(Some(zone))).map_err(unknown)
    }

    /// Arrow's name for it.
    pub fn label(&self) -> Arc<str> {
        self.0.map_or(UTC.into(), |zone| zone.to_string().into())
    }

    /// The type of instants that print in this zone.
    pub fn instant_type(&self, unit: TimeUnit) -> DataType {
        DataType::Timestamp(unit, Some(self.label()))
    }

    /// Seconds east of Greenwich.
    pub fn offset_at(&self, instant: NaiveDateTime) -> i64 {
        self.0.map_or(0, |zone| zone.offset_from_utc_datetime(&in_known_year(instant)).fix().local_minus_utc().into())
    }

    /// What clocks here show at an instant, which is in UTC.
    pub fn local(&self, instant: NaiveDateTime) -> Result<NaiveDateTime> {
        instant.checked_add_signed(TimeDelta::seconds(self.offset_at(instant))).ok_or_else(out_of_range)
    }

    /// A time that clocks show twice is the later one. One that they skip is read by the offset before the jump.
    pub fn instant(&self, local: NaiveDateTime) -> Result<NaiveDateTime> {
        let Some(zone) = self.0 else { return Ok(local) };
        let offset = match zone.offset_from_local_datetime(&in_known_year(local)).latest() {
            Some(offset) => offset.fix().local_minus_utc().into(),
            None => self.offset_at(local.checked_sub_signed(TimeDelta::days(1)).ok_or_else(out_of_range)?),
        };
        local.checked_sub_signed(TimeDelta::seconds(offset)).ok_or_else(out_of_range)
    }
}

/// The tables of zones end with 2099. Their rules go on, so a later year is read as one with the same calendar.
fn in_known_year(time: NaiveDateTime) -> NaiveDateTime {
    const LAST_YEAR: i32 = 2098;
    if time.year() <= LAST_YEAR {
        return time;
    }
    let is_alike = |other: &NaiveDateTime| other.weekday() == time.weekday() && other.ordinal() == time.ordinal();
    // The calendar repeats within 28 years.
    (LAST_YEAR - 27..=LAST_YEAR).rev().filter_map(|year| time.with_year(year)).find(is_alike).unwrap_or(time)
}

impl Span {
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
