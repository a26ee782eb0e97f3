//! Variances and standard deviations of integers and decimals, from the exact sums of the values and of their squares.
//!
//! The square of a wide decimal outgrows Arrow's largest number. So such a value is cut into three limbs, which are
//! multiplied as in long multiplication, with no carry until the end.

use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use datafusion::arrow::array::{ArrayRef, AsArray};
use datafusion::arrow::datatypes::{DataType, Decimal256Type, i256};
use datafusion::error::Result;
use datafusion::logical_expr::AggregateUDF;

use super::fold::{Fold, Folding};
use crate::values::{Digits, NUMERIC, Spread, Value, array_of, from_units, without_trailing_zeros};

const LIMB_BITS: u8 = 85;
/// The squares of a trillion such values have a sum within 256 bits.
const DIGITS_OF_ONE_LIMB: i64 = 32;

/// Ours for the aggregate that DataFusion calls `name`, and the type in which it takes values of `data_type`.
pub(super) fn exact_spread(name: &str, data_type: &DataType) -> Option<(AggregateUDF, DataType)> {
    let spread = match name {
        "var" => Spread::SampleVariance,
        "var_pop" => Spread::PopulationVariance,
        "stddev" => Spread::SampleDeviation,
        "stddev_pop" => Spread::PopulationDeviation,
        _ => return None,
    };
    let Digits { whole, fraction } = Digits::of(data_type)?;
    let to = DataType::Decimal256((whole + fraction) as u8, fraction as i8);
    let fold = ExactSpread { spread, scale: fraction, has_own_scales: to == NUMERIC };
    let is_narrow = whole + fraction <= DIGITS_OF_ONE_LIMB;
    Some((if is_narrow { Folding::<_, 3>(fold).into() } else { Folding::<_, 9>(fold).into() }, to))
}

/// With `n` limbs, its state is the count, `n` parts of the sum, and `2n - 1` of the sum of the squares.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ExactSpread {
    spread: Spread,
    scale: i64,
    /// Trailing zeros then say nothing of the digits that are wanted.
    has_own_scales: bool,
}

/// The lowest part comes first.
fn joined(parts: &[i256]) -> BigInt {
    let whole = |part: &i256| from_units(*part, 0).into_bigint_and_exponent().0;
    parts.iter().rev().fold(BigInt::ZERO, |higher, part| (higher << LIMB_BITS) + whole(part))
}

impl<const N: usize> Fold<N> for ExactSpread {
    type Number = Decimal256Type;

    fn name(&self) -> &str {
        "exact_spread"
    }

    fn result_type(self) -> DataType {
        NUMERIC
    }

    fn states(values: &[ArrayRef]) -> impl Iterator<Item = Option<[i256; N]>> {
        values[0].as_primitive::<Decimal256Type>().iter().map(|value| {
            let (mut state, mut rest, limbs) = ([i256::ZERO; N], value?, N / 3);
            state[0] = i256::ONE;
            for limb in &mut state[1..limbs] {
                let higher = rest >> LIMB_BITS;
                (*limb, rest) = (rest.wrapping_sub(higher << LIMB_BITS), higher);
            }
            state[limbs] = rest;
            for (one, other) in (0..limbs).flat_map(|one| (0..limbs).map(move |other| (one, other))) {
                let at = 1 + limbs + one + other;
                state[at] = state[at].wrapping_add(state[1 + one].wrapping_mul(state[1 + other]));
            }
            Some(state)
        })
    }

    fn merged(one: [i256; N], other: [i256; N]) -> Result<[i256; N]> {
        Ok(std::array::from_fn(|at| one[at].wrapping_add(other[at])))
    }

    fn results(self, states: &[[i256; N]]) -> Result<ArrayRef> {
        let mut spreads = states.iter().map(|state| {
            let (count, sum, squares) = (joined(&state[..1]), joined(&state[1..=N / 3]), joined(&state[N / 3 + 1..]));
            let excess = BigDecimal::new(&count * squares - &sum * &sum, 2 * self.scale);
            let excess = if self.has_own_scales { without_trailing_zeros(&excess) } else { excess };
            Ok(self.spread.of(&count.into(), &excess)?.map(Value::Decimal))
        });
        array_of(&mut spreads, &NUMERIC)
    }
}
