//! Dates and timestamps among the cells that a load keeps as text.

use chrono::Utc;
use datafusion::arrow::compute::kernels::cast_utils::{Parser, string_to_datetime};
use datafusion::arrow::datatypes::{DataType, Date32Type, TimeUnit};

const DATE_LEN: usize = "2013-01-01".len();

/// What all the cells of a column have been so far.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Times {
    #[default]
    Nothing,
    Dates,
    Timestamps {
        is_zoned: bool,
        has_nanoseconds: bool,
        is_far: bool,
    },
    Other,
}

impl Times {
    #[inline]
    pub fn add(&mut self, cell: &str) {
        if *self == Self::Other {
            return;
        }
        *self = match (*self, Self::of(cell)) {
            (Self::Nothing, new) => new,
            (Self::Dates, Self::Dates) => Self::Dates,
            (
                Self::Timestamps { is_zoned, has_nanoseconds, is_far },
                Self::Timestamps { is_zoned: is_new_zoned, has_nanoseconds: is_new_fine, is_far: is_new_far },
            ) if is_zoned == is_new_zoned => Self::Timestamps {
                is_zoned,
                has_nanoseconds: has_nanoseconds || is_new_fine,
                is_far: is_far || is_new_far,
            },
            _ => Self::Other,
        };
    }

    fn of(cell: &str) -> Self {
        if cell.as_bytes().get(4) != Some(&b'-') {
            return Self::Other;
        }
        if cell.len() == DATE_LEN {
            return Date32Type::parse(cell).map_or(Self::Other, |_| Self::Dates);
        }
        let (Some(time), Ok(instant)) = (cell.get(DATE_LEN + 1..), string_to_datetime(&Utc, cell)) else {
            return Self::Other;
        };
        let digits = time.split_once('.').map_or(0, |(_, rest)| rest.bytes().take_while(u8::is_ascii_digit).count());
        if digits > 9 {
            return Self::Other;
        }
        Self::Timestamps {
            is_zoned: !time.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.')),
            has_nanoseconds: instant.timestamp_subsec_nanos() % 1000 != 0,
            is_far: instant.timestamp_nanos_opt().is_none(),
        }
    }

    /// `None` unless one type holds every cell whole.
    pub fn data_type(self) -> Option<DataType> {
        match self {
            Self::Dates => Some(DataType::Date32),
            Self::Timestamps { is_zoned, has_nanoseconds, is_far } if !(has_nanoseconds && is_far) => {
                let unit = if has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond };
                Some(DataType::Timestamp(unit, is_zoned.then(|| "+00:00".into())))
            }
            _ => None,
        }
    }
}
