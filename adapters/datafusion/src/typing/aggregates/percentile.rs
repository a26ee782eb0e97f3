//! `percentile_cont`. DataFusion's rounds the weight of the two neighbours to six digits.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::exec_err;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use datafusion::scalar::ScalarValue;

use crate::typing::operators::ANY_ARGUMENTS;

/// Takes doubles, and the fraction of them that lies below the result.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Percentile;

impl AggregateUDFImpl for Percentile {
    fn name(&self) -> &str {
        "percentile"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let values =
            Field::new_list(format!("{}[values]", call.name), Field::new_list_field(DataType::Float64, true), true);
        Ok(vec![Arc::new(values), Arc::new(Field::new(format!("{}[fraction]", call.name), DataType::Float64, true))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Values::default()))
    }
}

/// The fraction that all of a group's rows give, which was `known` from its earlier rows.
pub(super) fn one_fraction(known: Option<f64>, fractions: &ArrayRef) -> Result<Option<f64>> {
    fractions.as_primitive::<Float64Type>().iter().flatten().try_fold(known, |known, fraction| match known {
        _ if !(0.0..=1.0).contains(&fraction) => exec_err!("the percentile {fraction} is not between 0 and 1"),
        Some(other) if other != fraction => exec_err!("the rows of one group ask for different percentiles"),
        _ => Ok(Some(fraction)),
    })
}

#[derive(Debug, Default)]
struct Values {
    fraction: Option<f64>,
    all: Vec<f64>,
}

impl Accumulator for Values {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.fraction = one_fraction(self.fraction, &values[1])?;
        self.all.extend(values[0].as_primitive::<Float64Type>().iter().flatten());
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.fraction = one_fraction(self.fraction, &states[1])?;
        for values in states[0].as_list::<i32>().iter().flatten() {
            self.all.extend(values.as_primitive::<Float64Type>().values());
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let all = SingleRowListArrayBuilder::new(Arc::new(Float64Array::from(self.all.clone())));
        Ok(vec![all.build_list_scalar(), self.fraction.into()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Some((last, fraction)) = self.all.len().checked_sub(1).zip(self.fraction) else {
            return Ok(ScalarValue::Float64(None));
        };
        let place = fraction * last as f64;
        let [low, high] =
            [place.floor(), place.ceil()].map(|at| *self.all.select_nth_unstable_by(at as usize, f64::total_cmp).1);
        let between = if place.fract() == 0.0 { low } else { low + place.fract() * (high - low) };
        Ok(ScalarValue::Float64(Some(if between.is_nan() { f64::NAN } else { between })))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.all.capacity() * size_of::<f64>()
    }
}
