//! Functions whose value depends on the rows so far, up to the last that ties with the row in hand.
//!
//! Each is evaluated a batch at a time, as if the partition ended there. That is right for all but the batch's last
//! group of ties, whose rows are only counted until the group ends. A frame of the whole partition is one such group.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, Float64Array, RecordBatch, UInt32Array, UInt64Array};
use datafusion::arrow::compute::{cast, concat_batches, take, take_record_batch};
use datafusion::common::internal_datafusion_err;
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::logical_expr::window_state::{PartitionBatchState, WindowAggState};
use datafusion::logical_expr::{WindowFrameBound, WindowFrameUnits};
use datafusion::physical_expr::window::{
    PartitionBatches, PartitionWindowAggStates, PlainAggregateWindowExpr, WindowEvalContext,
};
use futures::TryStreamExt;

use super::function::{Call, Function, values_schema};
use crate::memory::batches::{Batches, compact, generate};
use crate::memory::groups::{Cut, Groups};

pub(super) struct Running {
    function: Function,
    kind: Kind,
    /// In the partition, and in the batches so far.
    total_rows: u64,
    seen_rows: u64,
}

enum Kind {
    /// Holds the accumulator.
    Aggregate(PartitionWindowAggStates),
    /// `first_value`, `last_value` and `nth_value` look at most so many rows in from either end, so only those are kept.
    Pick {
        reach: usize,
        kept: Option<RecordBatch>,
    },
    CumulativeShare,
    PercentRank {
        group_start: u64,
    },
    Tiles(u64),
}

impl Running {
    pub fn of(function: &Function, total_rows: usize) -> Option<Self> {
        let frame = function.get_window_frame();
        let ends_with_ties = frame.end_bound == WindowFrameBound::CurrentRow && frame.units != WindowFrameUnits::Rows;
        let is_growing = frame.start_bound.is_unbounded() && (frame.end_bound.is_unbounded() || ends_with_ties);
        let call = Call::of(function);
        let number = |at| call.as_ref()?.number(at);
        let kind = match call.as_ref().map(Call::name) {
            None if is_growing && function.as_any().is::<PlainAggregateWindowExpr>() => {
                Kind::Aggregate(Default::default())
            }
            Some("first_value" | "last_value") if is_growing => Kind::Pick { reach: 1, kept: None },
            Some("nth_value") if is_growing && let Some(reach) = number(1) => {
                Kind::Pick { reach: reach as usize, kept: None }
            }
            Some("cume_dist") => Kind::CumulativeShare,
            Some("percent_rank") => Kind::PercentRank { group_start: 0 },
            Some("ntile") if let Some(tiles @ 1..) = number(0) => Kind::Tiles(tiles),
            _ => return None,
        };
        Some(Self { function: function.clone(), kind, total_rows: total_rows as u64, seen_rows: 0 })
    }

    pub fn over(mut self, mut batches: Batches, context: &TaskContext) -> Batches {
        let has_frame = matches!(self.kind, Kind::Aggregate(_) | Kind::Pick { .. });
        let is_one_group = has_frame && self.function.get_window_frame().end_bound.is_unbounded();
        let keys = self.function.order_by().iter().filter(|_| !is_one_group).map(|sort| sort.expr.clone());
        let (mut ties, step) = (Groups::new(keys.collect()), context.session_config().batch_size());
        generate(async move |mut out| {
            let schema = values_schema(&self.function)?;
            let as_batch = |values: ArrayRef| {
                Ok::<_, datafusion::error::DataFusionError>(RecordBatch::try_new(
                    schema.clone(),
                    vec![cast(&values, schema.field(0).data_type())?],
                )?)
            };
            // The open group's value so far, and its rows.
            let mut open: Option<(ArrayRef, usize)> = None;
            loop {
                let next = match batches.try_next().await? {
                    Some(rows) => match ties.cut(&rows)? {
                        Some(cut) => Some((self.advance(&rows, &cut)?, cut)),
                        None => continue,
                    },
                    None => None,
                };
                if let (Some((values, _)), Kind::Tiles(_)) = (&next, &self.kind) {
                    out.send(as_batch(values.clone())?).await?;
                    continue;
                }
                if let (Some((value, _)), Some((values, Cut { continues: true, .. }))) = (&mut open, &next) {
                    *value = values.slice(0, 1);
                }
                let goes_on = next.as_ref().is_some_and(|(_, cut)| cut.continues && cut.whole.is_empty());
                if let Some((value, count)) = open.take_if(|_| !goes_on) {
                    for start in (0..count).step_by(step) {
                        out.send(as_batch(take(&value, &UInt32Array::from(vec![0; step.min(count - start)]), None)?)?)
                            .await?;
                    }
                }
                let Some((values, Cut { last, .. })) = next else { return Ok(()) };
                // An empty slice would keep all of its batch's values in memory until the group ends.
                if last.start > 0 {
                    out.send(as_batch(values.slice(0, last.start))?).await?;
                }
                open = Some((values.slice(last.start, 1), open.map_or(0, |(_, count)| count) + last.len()));
            }
        })
    }

    fn advance(&mut self, rows: &RecordBatch, cut: &Cut) -> Result<ArrayRef> {
        let (before, total) = (self.seen_rows, self.total_rows);
        self.seen_rows += rows.num_rows() as u64;
        let groups = cut.whole.iter().chain([&cut.last]);
        Ok(match &mut self.kind {
            Kind::Aggregate(states) => accumulate(&self.function, states, rows)?,
            Kind::Pick { reach, kept } => {
                let all = concat_batches(rows.schema_ref(), kept.iter().chain([rows]))?;
                let values = self.function.evaluate(&all)?;
                *kept = Some(ends(&all, &self.function.evaluate_args(&all)?[0], *reach)?);
                values.slice(all.num_rows() - rows.num_rows(), rows.num_rows())
            }
            Kind::CumulativeShare => {
                let shares =
                    groups.flat_map(|group| group.clone().map(|_| (before + group.end as u64) as f64 / total as f64));
                Arc::new(Float64Array::from_iter_values(Vec::from_iter(shares)))
            }
            Kind::PercentRank { group_start } => {
                let mut ranks = Vec::new();
                for group in groups {
                    if group.start > 0 || !cut.continues {
                        *group_start = before + group.start as u64;
                    }
                    ranks.resize(group.end, *group_start as f64 / (total - 1).max(1) as f64);
                }
                Arc::new(Float64Array::from(ranks))
            }
            Kind::Tiles(tiles) => {
                // The first tiles have one row more than the others.
                let (size, larger) = (total / *tiles, total % *tiles);
                let tile = |row: u64| match row.checked_sub(larger * (size + 1)) {
                    Some(later) => larger + later / size + 1,
                    None => row / (size + 1) + 1,
                };
                Arc::new(UInt64Array::from_iter_values((before..self.seen_rows).map(tile)))
            }
        })
    }
}

/// Gives DataFusion the batch as a whole partition, but with the accumulator that has had the earlier batches.
fn accumulate(function: &Function, states: &mut PartitionWindowAggStates, rows: &RecordBatch) -> Result<ArrayRef> {
    let (mut partition, mut partitions) =
        (PartitionBatchState::new_with_batch(rows.clone()), PartitionBatches::default());
    partition.is_end = true;
    partitions.insert(Vec::new(), partition);
    function.evaluate_stateful(&partitions, states, &WindowEvalContext::default())?;
    let window = states.values_mut().next().ok_or_else(|| internal_datafusion_err!("the aggregate kept no state"))?;
    Ok(std::mem::replace(&mut window.state, WindowAggState::new(function.field()?.data_type())?).out_col)
}

/// The first and last `reach` rows, and as many at either end that have a value, for `IGNORE NULLS`.
fn ends(rows: &RecordBatch, values: &ArrayRef, reach: usize) -> Result<RecordBatch> {
    let (all, nulls) = (0..rows.num_rows() as u32, values.logical_nulls());
    let filled = all.clone().filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row as usize)));
    let outer = all.clone().take(reach).chain(all.rev().take(reach));
    let mut kept = Vec::from_iter(outer.chain(filled.clone().take(reach)).chain(filled.rev().take(reach)));
    kept.sort_unstable();
    kept.dedup();
    Ok(compact(take_record_batch(rows, &UInt32Array::from(kept))?)?.0)
}
