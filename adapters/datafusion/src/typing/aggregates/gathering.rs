//! Aggregates that gather a group's rows and sort them by themselves.
//!
//! DataFusion sorts the input of an aggregation instead, so all its aggregates must agree on one order.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, LargeBinaryArray, UInt64Array};
use datafusion::arrow::compute::{SortOptions, partition, take_arrays};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::arrow::row::{RowConverter, SortField};
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};
use datafusion::scalar::ScalarValue;

use super::percentile::one_fraction;
use crate::typing::operators::ANY_ARGUMENTS;

/// Takes a key for each of `order`, and then the arguments of `finish`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Gathering {
    pub order: Vec<SortOptions>,
    /// Of the rows with equal keys, only one counts.
    pub is_distinct: bool,
    pub finish: Finish,
}

/// What is made of the sorted rows.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Finish {
    /// `percentile_disc`. Takes a value that is not NULL, and the fraction.
    Percentile,
    /// Takes a value that is not NULL.
    Mode,
    /// `string_agg`. Takes a text, and the text that goes before it unless it is the first.
    Joined,
    Aggregate(Arc<AggregateUDF>),
}

/// A way to make accumulators of `function` later, for `call` without its first `skipped` arguments.
pub(super) fn maker(
    function: &Arc<AggregateUDF>,
    call: &AccumulatorArgs<'_>,
    skipped: usize,
) -> Result<AggregateFunctionExpr> {
    let builder = AggregateExprBuilder::new(function.clone(), call.exprs[skipped..].to_vec());
    let builder = builder.with_distinct(call.is_distinct).with_ignore_nulls(call.ignore_nulls);
    builder.schema(Arc::new(call.schema.clone())).alias(call.name).build()
}

impl AggregateUDFImpl for Gathering {
    fn name(&self) -> &str {
        "gathering"
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        let types = &types[self.order.len()..];
        let Finish::Aggregate(function) = &self.finish else { return Ok(types[0].clone()) };
        let fields = types.iter().map(|data_type| Arc::new(Field::new("", data_type.clone(), true)));
        Ok(function.return_field(&Vec::from_iter(fields))?.data_type().clone())
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        match &self.finish {
            Finish::Aggregate(function) => function.default_value(data_type),
            _ => ScalarValue::try_from(data_type),
        }
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let row = Field::new_list_field(DataType::LargeBinary, true);
        Ok(vec![Arc::new(Field::new_list(format!("{}[rows]", call.name), row, true))])
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let options = self.order.iter().copied().chain(std::iter::repeat(SortOptions::default()));
        let fields = call.expr_fields.iter().zip(options);
        let fields = fields.map(|(field, options)| SortField::new_with_options(field.data_type().clone(), options));
        let finisher = match &self.finish {
            Finish::Aggregate(function) => Some(maker(function, &call, self.order.len())?),
            _ => None,
        };
        let converter = RowConverter::new(fields.collect())?;
        Ok(Box::new(Gathered { kind: self.clone(), finisher, converter, rows: Vec::new(), row_bytes: 0 }))
    }
}

#[derive(Debug)]
struct Gathered {
    kind: Gathering,
    finisher: Option<AggregateFunctionExpr>,
    converter: RowConverter,
    /// As bytes that compare in the order of the keys.
    rows: Vec<Box<[u8]>>,
    row_bytes: usize,
}

impl Gathered {
    fn keep(&mut self, row: &[u8]) {
        /// What the allocator adds.
        const OVERHEAD_BYTES: usize = 16;
        self.row_bytes += row.len() + OVERHEAD_BYTES;
        self.rows.push(row.into());
    }
}

impl Accumulator for Gathered {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.converter.convert_columns(values)?.iter().for_each(|row| self.keep(row.data()));
        Ok(())
    }

    fn merge_batch(&mut self, lists: &[ArrayRef]) -> Result<()> {
        for rows in lists[0].as_list::<i32>().iter().flatten() {
            rows.as_binary::<i64>().iter().flatten().for_each(|row| self.keep(row));
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let rows = LargeBinaryArray::from_iter_values(&self.rows);
        Ok(vec![SingleRowListArrayBuilder::new(Arc::new(rows)).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.rows.sort_unstable();
        let parser = self.converter.parser();
        let mut keys = self.converter.convert_rows(self.rows.iter().map(|row| parser.parse(row)))?;
        let mut args = keys.split_off(self.kind.order.len());
        if self.kind.is_distinct {
            let firsts = partition(&keys)?.ranges().into_iter().map(|ties| ties.start as u64);
            args = take_arrays(&args, &UInt64Array::from_iter_values(Vec::from_iter(firsts)), None)?;
        }
        if let Some(finisher) = &self.finisher {
            let mut finisher = finisher.create_accumulator()?;
            finisher.update_batch(&args)?;
            return finisher.evaluate();
        }
        let chosen = match self.kind.finish {
            Finish::Joined => {
                let pairs = args[0].as_string_view().iter().zip(args[1].as_string_view());
                let mut parts = pairs.filter_map(|(text, before)| Some([before.unwrap_or_default(), text?])).peekable();
                return Ok(ScalarValue::Utf8View(parts.peek().is_some().then(|| parts.flatten().skip(1).collect())));
            }
            Finish::Percentile => one_fraction(None, &args[1])?
                .map(|fraction| ((fraction * args[0].len() as f64).ceil() as usize).saturating_sub(1)),
            _ => partition(&keys)?.ranges().into_iter().rev().max_by_key(|ties| ties.len()).map(|ties| ties.start),
        };
        match chosen {
            Some(row) => ScalarValue::try_from_array(&args[0], row).map(ScalarValue::compacted),
            None => ScalarValue::try_from(args[0].data_type()),
        }
    }

    fn size(&self) -> usize {
        // The rows are there a second time, as arrays, when the result is made.
        size_of::<Self>() + self.converter.size() + self.rows.capacity() * size_of::<Box<[u8]>>() + 2 * self.row_bytes
    }
}
