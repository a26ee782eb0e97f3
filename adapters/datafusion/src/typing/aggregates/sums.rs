//! Sums of doubles and of intervals. DataFusion's overflow to infinity, and wrap around.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Decimal128Type, Float64Type, IntervalMonthDayNanoType};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;

use super::fold::Fold;
use crate::values::{Conversion, INTERVAL, Span, Value, Zone, array_of, checked_float};

/// Its state is the count and the sum, which is a double until the end. In a `REAL`, a sum of ones would stop at 2^24.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FloatSum {
    Real,
    Double,
}

impl Fold<2> for FloatSum {
    type Number = Float64Type;

    fn name(&self) -> &str {
        "float_sum"
    }

    fn result_type(self) -> DataType {
        if self == Self::Real { DataType::Float32 } else { DataType::Float64 }
    }

    fn states(values: &[ArrayRef]) -> impl Iterator<Item = Option<[f64; 2]>> {
        values[0].as_primitive::<Float64Type>().iter().map(|value| Some([1.0, value?]))
    }

    #[inline]
    fn merged([count, one]: [f64; 2], [more, other]: [f64; 2]) -> Result<[f64; 2]> {
        let sum = checked_float(one + other, [one, other]);
        Ok([count + more, sum.ok_or_else(|| exec_datafusion_err!("a sum is out of range for DOUBLE PRECISION"))?])
    }

    fn results(self, states: &[[f64; 2]]) -> Result<ArrayRef> {
        let sums = Float64Array::from_iter(states.iter().map(|&[count, sum]| (count > 0.0).then_some(sum)));
        Conversion::Cast.of_array(&(Arc::new(sums) as ArrayRef), &self.result_type().into(), &Zone::default())
    }
}

/// Its state is the count, and the sums of months, days and nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum IntervalTotal {
    Sum,
    Average,
}

impl Fold<4> for IntervalTotal {
    type Number = Decimal128Type;

    fn name(&self) -> &str {
        match self {
            Self::Sum => "interval_sum",
            Self::Average => "interval_average",
        }
    }

    fn result_type(self) -> DataType {
        INTERVAL
    }

    fn states(values: &[ArrayRef]) -> impl Iterator<Item = Option<[i128; 4]>> {
        let spans = values[0].as_primitive::<IntervalMonthDayNanoType>().iter();
        spans.map(|span| span.map(|span| [1, span.months.into(), span.days.into(), span.nanoseconds.into()]))
    }

    fn merged(one: [i128; 4], other: [i128; 4]) -> Result<[i128; 4]> {
        Ok(std::array::from_fn(|at| one[at] + other[at]))
    }

    fn results(self, states: &[[i128; 4]]) -> Result<ArrayRef> {
        let mut spans = states.iter().map(|&[count, months, days, nanos]| {
            let narrow = |sum: i128| sum.clamp(i64::MIN.into(), i64::MAX.into()) as i64;
            let sum = Span { months: narrow(months), days: narrow(days), nanos };
            Ok(match self {
                _ if count == 0 => None,
                // Arrow has room for 292 years of hours, which a million rows can pass.
                Self::Sum if i64::try_from(nanos).is_err() => Some(Value::Interval(sum.with_whole_days())),
                Self::Sum => Some(Value::Interval(sum)),
                Self::Average => Some(Value::Interval(sum.scaled(|part| part / count as f64)?)),
            })
        });
        array_of(&mut spans, &INTERVAL)
    }
}
