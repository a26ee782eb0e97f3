//! Aggregates whose state is a few numbers, and for which two states can be merged into one.
//!
//! That one operation serves groups, partitions and moving windows. DataFusion's own subtract the rows that leave a
//! window, so one large value or NaN spoils the rest of the partition.

use std::fmt::Debug;
use std::hash::Hash;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, PrimitiveArray};
use datafusion::arrow::datatypes::{ArrowPrimitiveType, DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature};
use datafusion::scalar::ScalarValue;

use crate::typing::operators::ANY_ARGUMENTS;

/// The first number counts the rows, so a state of no rows is all zeros.
pub(super) type State<F, const N: usize> = [<<F as Fold<N>>::Number as ArrowPrimitiveType>::Native; N];

pub(super) trait Fold<const N: usize>: Copy + Debug + Eq + Hash + Send + Sync + 'static {
    type Number: ArrowPrimitiveType + Debug;

    fn name(&self) -> &str;

    fn result_type(self) -> DataType;

    /// The state of each row by itself.
    fn states(values: &[ArrayRef]) -> impl Iterator<Item = Option<State<Self, N>>>;

    /// Each has some rows.
    fn merged(one: State<Self, N>, other: State<Self, N>) -> Result<State<Self, N>>;

    fn results(self, states: &[State<Self, N>]) -> Result<ArrayRef>;
}

fn empty<F: Fold<N>, const N: usize>() -> State<F, N> {
    [Default::default(); N]
}

#[inline]
fn merged<F: Fold<N>, const N: usize>(one: State<F, N>, other: State<F, N>) -> Result<State<F, N>> {
    match (one[0].is_zero(), other[0].is_zero()) {
        (true, _) => Ok(other),
        (_, true) => Ok(one),
        _ => F::merged(one, other),
    }
}

fn to_columns<F: Fold<N>, const N: usize>(states: &[State<F, N>]) -> Vec<ArrayRef> {
    let column = |at| PrimitiveArray::<F::Number>::from_iter_values(states.iter().map(|state| state[at]));
    (0..N).map(|at| Arc::new(column(at)) as ArrayRef).collect()
}

fn from_columns<F: Fold<N>, const N: usize>(columns: &[ArrayRef]) -> impl Iterator<Item = State<F, N>> {
    let columns: [_; N] = std::array::from_fn(|at| columns[at].as_primitive::<F::Number>());
    (0..columns[0].len()).map(move |row| columns.map(|column| column.value(row)))
}

/// A [`Fold`], as DataFusion takes it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct Folding<F, const N: usize>(pub F);

impl<F: Fold<N>, const N: usize> AggregateUDFImpl for Folding<F, N> {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn signature(&self) -> &Signature {
        &ANY_ARGUMENTS
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.0.result_type())
    }

    fn state_fields(&self, call: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok((0..N).map(|at| Arc::new(Field::new(format!("{}[{at}]", call.name), F::Number::DATA_TYPE, true))).collect())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total::<F, N>::new(self.0, None)))
    }

    fn create_sliding_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total::<F, N>::new(self.0, Some(Vec::new()))))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Totals::<F, N> { fold: self.0, states: Vec::new() }))
    }
}

/// A moving window is a queue made of two stacks, so that no value is ever subtracted.
#[derive(Debug)]
struct Total<F: Fold<N>, const N: usize> {
    fold: F,
    /// Of the rows that have arrived.
    state: State<F, N>,
    /// Those rows, kept only for a moving window.
    arrived: Option<Vec<State<F, N>>>,
    /// For each of the older rows, the oldest last, its state merged with the older ones that came after it.
    leaving: Vec<State<F, N>>,
}

impl<F: Fold<N>, const N: usize> Total<F, N> {
    fn new(fold: F, arrived: Option<Vec<State<F, N>>>) -> Self {
        Self { fold, state: empty::<F, N>(), arrived, leaving: Vec::new() }
    }

    fn with_leaving(&self, state: State<F, N>) -> Result<State<F, N>> {
        self.leaving.last().map_or(Ok(state), |older| merged::<F, N>(*older, state))
    }
}

impl<F: Fold<N>, const N: usize> Accumulator for Total<F, N> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.state = F::states(values).flatten().try_fold(self.state, merged::<F, N>)?;
        self.arrived.iter_mut().for_each(|arrived| arrived.extend(F::states(values).flatten()));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in F::states(values).flatten() {
            if self.leaving.is_empty() {
                self.state = empty::<F, N>();
                while let Some(newest) = self.arrived.as_mut().and_then(Vec::pop) {
                    self.leaving.push(self.with_leaving(newest)?);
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
        ScalarValue::try_from_array(&self.fold.results(&[self.with_leaving(self.state)?])?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let columns = to_columns::<F, N>(&[self.with_leaving(self.state)?]);
        columns.iter().map(|column| ScalarValue::try_from_array(column, 0)).collect()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.state = from_columns::<F, N>(states).try_fold(self.state, merged::<F, N>)?;
        Ok(())
    }

    fn size(&self) -> usize {
        let kept = self.arrived.as_ref().map_or(0, Vec::capacity) + self.leaving.capacity();
        size_of::<Self>() + kept * size_of::<State<F, N>>()
    }
}

/// One for each group.
struct Totals<F: Fold<N>, const N: usize> {
    fold: F,
    states: Vec<State<F, N>>,
}

impl<F: Fold<N>, const N: usize> Totals<F, N> {
    fn add(&mut self, states: impl Iterator<Item = State<F, N>>, groups: &[usize], count: usize) -> Result<()> {
        self.states.resize(count, empty::<F, N>());
        for (state, &group) in states.zip(groups) {
            self.states[group] = merged::<F, N>(self.states[group], state)?;
        }
        Ok(())
    }

    fn passing(values: &[ArrayRef], filter: Option<&BooleanArray>) -> impl Iterator<Item = State<F, N>> {
        let passes = move |row| filter.is_none_or(|filter| filter.is_valid(row) && filter.value(row));
        F::states(values).enumerate().map(move |(row, state)| state.filter(|_| passes(row)).unwrap_or(empty::<F, N>()))
    }
}

impl<F: Fold<N>, const N: usize> GroupsAccumulator for Totals<F, N> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.add(Self::passing(values, filter), groups, count)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.add(from_columns::<F, N>(states), groups, count)
    }

    fn convert_to_state(&self, values: &[ArrayRef], filter: Option<&BooleanArray>) -> Result<Vec<ArrayRef>> {
        Ok(to_columns::<F, N>(&Vec::from_iter(Self::passing(values, filter))))
    }

    fn evaluate(&mut self, emit: EmitTo) -> Result<ArrayRef> {
        self.fold.results(&emit.take_needed(&mut self.states))
    }

    fn state(&mut self, emit: EmitTo) -> Result<Vec<ArrayRef>> {
        Ok(to_columns::<F, N>(&emit.take_needed(&mut self.states)))
    }

    fn size(&self) -> usize {
        self.states.capacity() * size_of::<State<F, N>>()
    }
}
