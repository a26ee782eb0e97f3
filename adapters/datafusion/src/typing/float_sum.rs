//! The sum of doubles. DataFusion's overflows to infinity, and in a moving window it subtracts the rows that leave,
//! so one large value or NaN spoils the rest of the partition.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Float64Array};
use datafusion::arrow::compute::{nullif, prep_null_mask_filter};
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::common::exec_datafusion_err;
use datafusion::error::Result;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature};
use datafusion::scalar::ScalarValue;

use super::operators::ANY_ARGUMENTS;
use crate::values::checked_float;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct FloatSum;

impl AggregateUDFImpl for FloatSum {
    fn name(&self) -> &str {
        "float_sum"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total::default()))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total { arrived: Some(Vec::new()), ..Total::default() }))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals::default()))
    }
}

#[inline]
fn add(sum: Option<f64>, value: Option<f64>) -> Result<Option<f64>> {
    let (Some(sum), Some(value)) = (sum, value) else { return Ok(sum.or(value)) };
    let total = checked_float(sum + value, [sum, value]);
    total.map(Some).ok_or_else(|| exec_datafusion_err!("a sum is out of range for DOUBLE PRECISION"))
}

/// A moving window is a queue made of two stacks, so that no value is ever subtracted.
#[derive(Debug, Default)]
struct Total {
    /// Of the values that have arrived.
    sum: Option<f64>,
    /// Kept only for a moving window.
    arrived: Option<Vec<f64>>,
    /// For each of the older values, the oldest last, its sum with the older ones that came after it.
    leaving: Vec<Option<f64>>,
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let values = values[0].as_primitive::<Float64Type>();
        self.sum = values.iter().try_fold(self.sum, add)?;
        self.arrived.iter_mut().for_each(|arrived| arrived.extend(values.iter().flatten()));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.leaving.is_empty() {
                self.sum = None;
                while let Some(newest) = self.arrived.as_mut().and_then(Vec::pop) {
                    self.leaving.push(add(self.leaving.last().copied().flatten(), Some(newest))?);
                }
            }
            self.leaving.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        self.arrived.is_some()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        add(self.leaving.last().copied().flatten(), self.sum).map(ScalarValue::Float64)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn merge_batch(&mut self, sums: &[ArrayRef]) -> Result<()> {
        self.update_batch(sums)
    }

    fn size(&self) -> usize {
        let kept = self.arrived.as_ref().map_or(0, Vec::capacity) + self.leaving.capacity();
        size_of::<Self>() + kept * size_of::<Option<f64>>()
    }
}

/// One for each group.
#[derive(Default)]
struct Totals(Vec<Option<f64>>);

impl GroupsAccumulator for Totals {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.merge_batch(&self.convert_to_state(values, filter)?, groups, count)
    }

    fn merge_batch(&mut self, sums: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.0.resize(count, None);
        for (value, &group) in sums[0].as_primitive::<Float64Type>().iter().zip(groups) {
            self.0[group] = add(self.0[group], value)?;
        }
        Ok(())
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        let Some(filter) = filter else { return Ok(values.to_vec()) };
        let passes = if filter.nulls().is_some() { prep_null_mask_filter(filter) } else { filter.clone() };
        Ok(vec![nullif(&values[0], &BooleanArray::new(!passes.values(), None))?])
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        Ok(Arc::new(Float64Array::from(emit.take_needed(&mut self.0))))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.evaluate(emit)?])
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<Option<f64>>()
    }
}
