//! Powers, roots and variances of exact numbers, rounded at the digit where PostgreSQL rounds them.

use std::num::NonZeroU64;

use bigdecimal::{BigDecimal, Context, One, RoundingMode, Signed, ToPrimitive, Zero};
use datafusion::common::exec_err;
use datafusion::error::Result;

use super::decimal::{NUMERIC_SCALE, SIGNIFICANT_DIGITS, quotient, rounded_for_numeric, whole_digits};

/// Well over the 76 of the widest decimal.
const WORKING_DIGITS: NonZeroU64 = NonZeroU64::new(100).unwrap();

/// A small result keeps 16 significant digits as far as `NUMERIC` has room, where PostgreSQL 15 stops at 16 places.
pub(crate) fn power(base: &BigDecimal, exponent: i64) -> Result<BigDecimal> {
    // This spares us the digits of a result that no type holds.
    let magnitude = base.abs().to_f64().unwrap_or(f64::MAX).log10() * exponent as f64;
    if exponent == 0 {
        return Ok(BigDecimal::one());
    } else if base.is_zero() && exponent < 0 {
        return exec_err!("power(0, {exponent}) is undefined or out of range");
    } else if magnitude > WORKING_DIGITS.get() as f64 {
        return exec_err!("power({base}, {exponent}) is out of range for NUMERIC");
    } else if -magnitude > WORKING_DIGITS.get() as f64 {
        return Ok(BigDecimal::zero());
    }
    let result = base.powi_with_context(exponent, &Context::new(WORKING_DIGITS, RoundingMode::HalfUp));
    let places = (SIGNIFICANT_DIGITS - whole_digits(&result).min(0)).max(base.fractional_digit_count());
    Ok(result.with_scale_round(places.min(NUMERIC_SCALE.into()), RoundingMode::HalfUp))
}

pub(crate) fn square_root(value: &BigDecimal) -> Result<BigDecimal> {
    if value.is_negative() {
        return exec_err!("sqrt({value}) is undefined or out of range");
    }
    // PostgreSQL counts in groups of four digits, each of which gives the root two.
    let groups = (whole_digits(value) - 1).div_euclid(4) + 1;
    rounded_for_numeric(root(value, (SIGNIFICANT_DIGITS + 1 - 2 * groups).max(value.fractional_digit_count()).max(0)))
}

fn root(value: &BigDecimal, places: i64) -> BigDecimal {
    let (units, _) = value.with_scale(2 * (places + 1)).into_bigint_and_exponent();
    BigDecimal::new(units.sqrt(), places + 1).with_scale_round(places, RoundingMode::HalfUp)
}

/// How far some numbers lie from their mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Spread {
    SampleVariance,
    PopulationVariance,
    SampleDeviation,
    PopulationDeviation,
}

impl Spread {
    /// `excess` is the count times the sum of the squares, less the square of the sum. `None` for too few numbers.
    pub fn of(self, count: &BigDecimal, excess: &BigDecimal) -> Result<Option<BigDecimal>> {
        let is_of_sample = matches!(self, Self::SampleVariance | Self::SampleDeviation);
        let divisor = count * (count - BigDecimal::from(u8::from(is_of_sample)));
        if divisor.is_zero() {
            return Ok(None);
        }
        let variance = quotient(excess, &divisor);
        let spread = match self {
            Self::SampleVariance | Self::PopulationVariance => variance,
            Self::SampleDeviation | Self::PopulationDeviation => root(&variance, variance.fractional_digit_count()),
        };
        rounded_for_numeric(spread).map(Some)
    }
}
