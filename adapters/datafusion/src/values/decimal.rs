//! Exact numbers. PostgreSQL gives each value its own scale, while Arrow has one for a whole array.

use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode, Signed, ToPrimitive, Zero};
use datafusion::arrow::datatypes::{DECIMAL128_MAX_PRECISION, DECIMAL256_MAX_PRECISION, DataType, i256};
use datafusion::common::{exec_err, plan_err};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;

use super::parse::{decimal_in, float_in};

const MOST_DIGITS: i64 = DECIMAL256_MAX_PRECISION as i64;
pub(super) const NUMERIC_SCALE: i8 = 36;
/// `NUMERIC` without a scale, which is also the type of a quotient. Its trailing zeros are no part of a value's text.
pub(crate) const NUMERIC: DataType = DataType::Decimal256(DECIMAL256_MAX_PRECISION, NUMERIC_SCALE);
/// The least that PostgreSQL gives a quotient.
pub(super) const SIGNIFICANT_DIGITS: i64 = 16;

/// The digits before and after the point.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Digits {
    pub whole: i64,
    pub fraction: i64,
}

impl Digits {
    /// For an integer or a decimal.
    pub fn of(data_type: &DataType) -> Option<Self> {
        use DataType::*;
        let (precision, scale) = match *data_type {
            Dictionary(_, ref values) => return Self::of(values),
            Int8 | UInt8 => (3, 0),
            Int16 | UInt16 => (5, 0),
            Int32 | UInt32 => (10, 0),
            Int64 => (19, 0),
            UInt64 => (20, 0),
            Decimal32(p, s) | Decimal64(p, s) | Decimal128(p, s) | Decimal256(p, s) => (i64::from(p), i64::from(s)),
            _ => return None,
        };
        Some(Self { whole: precision - scale, fraction: scale.max(0) })
    }

    fn of_value(value: &BigDecimal) -> Self {
        Self { whole: whole_digits(value).max(0), fraction: value.fractional_digit_count().max(0) }
    }

    /// Enough for either.
    pub fn or(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), fraction: self.fraction.max(other.fraction) }
    }

    pub fn fit_a_type(self) -> bool {
        self.whole.saturating_add(self.fraction) <= MOST_DIGITS
    }

    /// With too many digits, a type that holds the usual values. The others are refused when they arise.
    pub fn data_type(self) -> DataType {
        let (precision, scale) = ((self.whole + self.fraction).clamp(1, MOST_DIGITS) as u8, self.fraction as i8);
        match precision {
            _ if !self.fit_a_type() && self.fraction > NUMERIC_SCALE.into() => NUMERIC,
            ..=DECIMAL128_MAX_PRECISION => DataType::Decimal128(precision, scale),
            _ => DataType::Decimal256(precision, scale),
        }
    }
}

/// The value of a number as SQL writes it, perhaps after a minus sign.
pub(crate) fn number(text: &str) -> Result<ScalarValue> {
    if let Ok(integer) = text.parse::<i64>() {
        return Ok(i32::try_from(integer).map_or(integer.into(), ScalarValue::from));
    }
    if let Some((whole, fraction)) = text.split_once('.')
        && fraction.len() < 18
        && fraction.bytes().all(|byte| byte.is_ascii_digit())
        && let Ok(units) = [whole, fraction].concat().parse::<i64>()
    {
        let digits = units.unsigned_abs().checked_ilog10().map_or(1, |log| log + 1) as u8;
        return Ok(ScalarValue::Decimal128(Some(units.into()), digits.max(fraction.len() as u8), fraction.len() as i8));
    }
    let text = text.replace('_', "");
    if let Ok(integer) = text.parse::<i64>() {
        return number(&integer.to_string());
    }
    let Some(value) = decimal_in(&text) else { return plan_err!("{text} is no number") };
    let digits = Digits::of_value(&value);
    let is_far = text.contains(['e', 'E']) && digits.whole.max(digits.fraction) > NUMERIC_SCALE.into();
    // A double would lose some of so many digits.
    let is_long = value.normalized().digits() > u64::from(f64::DIGITS) + 2;
    if (is_far && !is_long) || !digits.fit_a_type() {
        return match float_in::<f64>(&text) {
            Some(float) if is_far || digits.fraction > 0 => Ok(float.into()),
            _ => plan_err!("the number {text} is out of range"),
        };
    }
    let units = units_of(&value, digits);
    Ok(match digits.data_type() {
        DataType::Decimal128(precision, scale) => ScalarValue::Decimal128(units.map(i256::as_i128), precision, scale),
        _ => ScalarValue::Decimal256(units, (digits.whole + digits.fraction) as u8, digits.fraction as i8),
    })
}

/// Negative for 0.01.
pub(super) fn whole_digits(value: &BigDecimal) -> i64 {
    if value.is_zero() { 0 } else { (value.digits() as i64).saturating_sub(value.fractional_digit_count()) }
}

pub(crate) fn from_units(units: i256, scale: i8) -> BigDecimal {
    let units = units.to_i128().map_or_else(|| BigInt::from_signed_bytes_le(&units.to_le_bytes()), BigInt::from);
    BigDecimal::new(units, scale.into())
}

/// Rounds a half away from zero. `None` if the value has too many digits before its point.
pub(super) fn units_of(value: &BigDecimal, digits: Digits) -> Option<i256> {
    // Both spare us a power of ten with a billion digits, for 1e999999999.
    if value.is_zero() || whole_digits(value) < -digits.fraction {
        return Some(i256::ZERO);
    } else if whole_digits(value) > digits.whole {
        return None;
    }
    let rounded = value.with_scale_round(digits.fraction, RoundingMode::HalfUp);
    let (units, _) = (whole_digits(&rounded) <= digits.whole).then(|| rounded.into_bigint_and_exponent())?;
    if let Some(small) = units.to_i128() {
        return Some(i256::from_i128(small));
    }
    let (bytes, mut wide) = (units.to_signed_bytes_le(), [if units.is_negative() { 0xff } else { 0 }; 32]);
    wide.get_mut(..bytes.len())?.copy_from_slice(&bytes);
    Some(i256::from_le_bytes(wide))
}

pub(crate) fn without_trailing_zeros(value: &BigDecimal) -> BigDecimal {
    let shortest = value.normalized();
    if shortest.fractional_digit_count() < 0 { shortest.with_scale(0) } else { shortest }
}

/// Whether [`NUMERIC`] has room for all that follows the point.
pub(super) fn has_numeric_scale(value: &BigDecimal) -> bool {
    let fits = |value: &BigDecimal| value.fractional_digit_count() <= NUMERIC_SCALE.into();
    fits(value) || fits(&value.normalized())
}

/// A computed value, rounded for [`NUMERIC`] unless that would leave too little of it.
pub(super) fn rounded_for_numeric(value: BigDecimal) -> Result<BigDecimal> {
    if has_numeric_scale(&value) {
        Ok(value)
    } else if whole_digits(&value) + i64::from(NUMERIC_SCALE) >= SIGNIFICANT_DIGITS {
        Ok(value.with_scale_round(NUMERIC_SCALE.into(), RoundingMode::HalfUp))
    } else {
        exec_err!("{value} is too small for NUMERIC, which has {NUMERIC_SCALE} decimal places; use DOUBLE PRECISION")
    }
}

/// Rounded at the digit where PostgreSQL rounds, which counts in groups of four digits. `divisor` is not zero.
pub(super) fn quotient(dividend: &BigDecimal, divisor: &BigDecimal) -> BigDecimal {
    let leading_group = |value: &BigDecimal| {
        let weight = if value.is_zero() { 0 } else { (whole_digits(value) - 1).div_euclid(4) };
        (weight, value.abs().with_scale(-4 * weight).into_bigint_and_exponent().0)
    };
    let ((top_weight, top), (bottom_weight, bottom)) = (leading_group(dividend), leading_group(divisor));
    let weight = top_weight - bottom_weight - i64::from(top <= bottom);
    let (top_scale, bottom_scale) = (dividend.fractional_digit_count(), divisor.fractional_digit_count());
    let scale = (SIGNIFICANT_DIGITS - 4 * weight).max(top_scale).max(bottom_scale).max(0);
    let (top, _) = dividend.with_scale(scale + 1 + bottom_scale).into_bigint_and_exponent();
    let (bottom, _) = divisor.as_bigint_and_exponent();
    BigDecimal::new(top / bottom, scale + 1).with_scale_round(scale, RoundingMode::HalfUp)
}
