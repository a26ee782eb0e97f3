//! The values of `generate_series`.

use bigdecimal::{BigDecimal, Signed};
use chrono::NaiveDateTime;
use datafusion::common::{exec_err, internal_err};
use datafusion::error::Result;

use super::calendar::Span;
use super::value::Value;
use super::zone::Zone;

/// The values that are still to come.
pub(crate) struct Steps {
    /// `None` past the range of the type.
    next: Option<Value<'static>>,
    end: End,
    rises: bool,
}

/// The last value that there may be, and the step.
enum End {
    Integer(i128, i128),
    Decimal(BigDecimal, BigDecimal),
    Time(NaiveDateTime, Span, Zone),
}

impl Steps {
    /// `bounds` are the start, the end and the step.
    pub fn new(bounds: &[Value<'_>], zone: &Zone) -> Result<Self> {
        use Value::{Decimal, Instant, Integer, Interval, Timestamp};
        let (start, end, sign) = match bounds {
            [Integer(start), Integer(end), Integer(step)] => {
                (Integer(*start), End::Integer(*end, *step), step.signum())
            }
            [Decimal(start), Decimal(end), Decimal(step)] => {
                let sign = i128::from(step.is_positive()) - i128::from(step.is_negative());
                (Decimal(start.clone()), End::Decimal(end.clone(), step.clone()), sign)
            }
            [Timestamp(start), Timestamp(end), Interval(step)] => {
                (Timestamp(*start), End::Time(*end, *step, Zone::default()), step.length().signum())
            }
            [Instant(start), Instant(end), Interval(step)] => {
                (Instant(*start), End::Time(*end, *step, *zone), step.length().signum())
            }
            _ => return internal_err!("a series of {bounds:?}"),
        };
        if sign == 0 {
            return exec_err!("the step of a series cannot be zero");
        }
        Ok(Self { next: Some(start), end, rises: sign > 0 })
    }
}

impl Iterator for Steps {
    type Item = Value<'static>;

    fn next(&mut self) -> Option<Value<'static>> {
        use Value::{Decimal, Instant, Integer, Timestamp};
        let value = self.next.take()?;
        let (order, next) = match (&value, &self.end) {
            (Integer(at), End::Integer(end, step)) => (at.cmp(end), Some(Integer(at + step))),
            (Decimal(at), End::Decimal(end, step)) => (at.cmp(end), Some(Decimal(at + step))),
            // Each step starts from the last, so the months after 31 January fall on the 28th.
            (Timestamp(at), End::Time(end, step, zone)) => (at.cmp(end), step.after(*at, zone).ok().map(Timestamp)),
            (Instant(at), End::Time(end, step, zone)) => (at.cmp(end), step.after(*at, zone).ok().map(Instant)),
            _ => return None,
        };
        let is_within = if self.rises { order.is_le() } else { order.is_ge() };
        self.next = next.filter(|_| is_within);
        is_within.then_some(value)
    }
}
