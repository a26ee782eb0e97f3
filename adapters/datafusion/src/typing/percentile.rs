//! `percentile_cont`. DataFusion's rounds the weight of the two neighbours to six digits.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, Float64Array};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::plan_datafusion_err;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, Signature};
use datafusion::physical_plan::expressions::Literal;
use datafusion::scalar::ScalarValue;

use super::operators::ANY_ARGUMENTS;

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
        Ok(vec![Arc::new(values)])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        match call.exprs.get(1).and_then(|fraction| fraction.downcast_ref::<Literal>()).map(Literal::value) {
            Some(&ScalarValue::Float64(Some(fraction @ 0.0..=1.0))) => {
                Ok(Box::new(Values { fraction, all: Vec::new() }))
            }
            _ => Err(plan_datafusion_err!("a percentile is a constant from 0 to 1")),
        }
    }
}

#[derive(Debug)]
struct Values {
    fraction: f64,
    all: Vec<f64>,
}

impl Accumulator for Values {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.all.extend(values[0].as_primitive::<Float64Type>().iter().flatten());
        Ok(())
    }

    fn merge_batch(&mut self, lists: &[ArrayRef]) -> Result<()> {
        lists[0].as_list::<i32>().iter().flatten().try_for_each(|values| self.update_batch(&[values]))
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(Float64Array::from(self.all.clone()))).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let Some(last) = self.all.len().checked_sub(1) else { return Ok(ScalarValue::Float64(None)) };
        let place = self.fraction * last as f64;
        let [low, high] =
            [place.floor(), place.ceil()].map(|at| *self.all.select_nth_unstable_by(at as usize, f64::total_cmp).1);
        let between = if place.fract() == 0.0 { low } else { low + place.fract() * (high - low) };
        Ok(ScalarValue::Float64(Some(if between.is_nan() { f64::NAN } else { between })))
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.all.capacity() * size_of::<f64>()
    }
}
