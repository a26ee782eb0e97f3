//! An aggregate over a window. DataFusion counts none of the memory that it gathers, and refuses to move a frame for
//! one that cannot take rows back.

use std::collections::VecDeque;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::{DataType, FieldRef};
use datafusion::common::internal_err;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryPool, MemoryReservation};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, ReversedUDAF, Signature};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::scalar::ScalarValue;

use super::gathering::maker;

/// Fewer are not worth asking the pool about.
const FEW_ROWS: usize = 16;

#[derive(Clone, Debug)]
pub(super) struct Windowed {
    pub function: Arc<AggregateUDF>,
    pub pool: Arc<dyn MemoryPool>,
}

impl PartialEq for Windowed {
    fn eq(&self, other: &Self) -> bool {
        self.function == other.function
    }
}

impl Eq for Windowed {}

impl Hash for Windowed {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.function.hash(hasher);
    }
}

impl Windowed {
    fn counted(&self, inner: Box<dyn Accumulator>) -> Box<dyn Accumulator> {
        Box::new(Counted { inner, pool: self.pool.clone(), reservation: None, rows: 0, next_count_at: FEW_ROWS })
    }
}

impl AggregateUDFImpl for Windowed {
    fn name(&self) -> &str {
        self.function.name()
    }

    fn signature(&self) -> &Signature {
        self.function.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.function.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.function.return_type(types)
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        self.function.return_field(fields)
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        self.function.default_value(data_type)
    }

    fn reverse_expr(&self) -> ReversedUDAF {
        match self.function.reverse_udf() {
            ReversedUDAF::Identical => ReversedUDAF::Identical,
            _ => ReversedUDAF::NotSupported,
        }
    }

    fn accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.counted(self.function.accumulator(call)?))
    }

    fn create_sliding_accumulator(&self, call: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        let own = self.function.create_sliding_accumulator(call.clone())?;
        Ok(self.counted(match own.supports_retract_batch() {
            true => own,
            false => Box::new(Recomputed { maker: maker(&self.function, &call, 0)?, frame: VecDeque::new() }),
        }))
    }
}

#[derive(Debug)]
struct Counted {
    inner: Box<dyn Accumulator>,
    pool: Arc<dyn MemoryPool>,
    reservation: Option<MemoryReservation>,
    /// In the frame.
    rows: usize,
    /// An accumulator may go through all that it holds to tell its size, so it is asked only as that grows.
    next_count_at: usize,
}

impl Accumulator for Counted {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.inner.update_batch(values)?;
        self.rows += values.first().map_or(0, |column| column.len());
        if self.rows >= self.next_count_at {
            self.next_count_at = self.rows + self.rows / 8;
            let register = || MemoryConsumer::new("An aggregate over a window").register(&self.pool);
            self.reservation.get_or_insert_with(register).try_resize(self.inner.size())?;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.rows = self.rows.saturating_sub(values.first().map_or(0, |column| column.len()));
        self.inner.retract_batch(values)
    }

    fn supports_retract_batch(&self) -> bool {
        self.inner.supports_retract_batch()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}

/// Goes through the whole frame for each row.
#[derive(Debug)]
struct Recomputed {
    maker: AggregateFunctionExpr,
    /// The arguments, in the batches in which they came.
    frame: VecDeque<Vec<ArrayRef>>,
}

impl Accumulator for Recomputed {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.frame.push_back(values.to_vec());
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let mut leaving = values[0].len();
        while let Some(oldest) = self.frame.pop_front_if(|oldest| oldest[0].len() <= leaving) {
            leaving -= oldest[0].len();
        }
        for column in self.frame.front_mut().into_iter().flatten() {
            *column = column.slice(leaving, column.len() - leaving);
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut fresh = self.maker.create_accumulator()?;
        self.frame.iter().try_for_each(|values| fresh.update_batch(values))?;
        fresh.evaluate()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a moving frame has no state to merge")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        /// For an array's own structure. Its values are the frame's, which the operator counts.
        const SLICE_BYTES: usize = 160;
        size_of::<Self>() + self.frame.iter().map(Vec::len).sum::<usize>() * SLICE_BYTES
    }
}
