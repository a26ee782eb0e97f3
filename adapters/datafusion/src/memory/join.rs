//! A hash join that spills. DataFusion's own does the joining, on parts that fit in memory.
//!
//! If the left side does not fit, both sides are dealt into files by a hash of their keys, so that rows which match
//! meet in one pair of files. A pair that is still too large is dealt again. Where that cannot help, since one key
//! fills the file, each chunk of one side is joined with all of the other.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch, UInt32Array, new_null_array};
use datafusion::arrow::compute::take_record_batch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, create_hashes};
use datafusion::common::{JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::UnboundedMemoryPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExprRef};
use datafusion::physical_plan::joins::utils::JoinFilter;
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, execute_stream};
use futures::future::BoxFuture;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{Batches, Out, batch, compact, generate, limited};
use super::operator::{Operator, Plan};
use super::sort::sorted;
use super::spool::{Allowance, Sizes, Spool, SpoolWriter, as_plan};

const NAME: &str = "OverspillJoin";

/// The rows, their copy as one batch, and the hash table.
fn build_cost(bytes: usize, rows: usize) -> usize {
    2 * bytes + 48 * rows
}

/// The plan must not rely on how rows are divided among partitions, since the first gives them all.
pub(super) fn spilling(plan: &Plan, original: &HashJoinExec) -> Plan {
    let join = Join {
        on: original.on.clone(),
        filter: original.filter.clone(),
        kind: original.join_type,
        null_equality: original.null_equality,
        not_in_keys: original.null_aware.then_some(original.null_aware_value_keys),
    };
    let (schema, order, limit) = (plan.schema(), plan.output_ordering().cloned(), original.fetch());
    let projection = original.projection.clone();
    let operator = Operator::replacing(NAME, plan, move |inputs, partition, context| {
        if partition > 0 {
            return Ok(stream::empty().boxed());
        }
        let (left, right, join, task) = (inputs[0].clone(), inputs[1].clone(), join.clone(), context.clone());
        let joined = generate(async move |mut out| {
            let built = SpoolWriter::new(NAME, left.schema(), build_cost, &task);
            let left = built.write_all(execute_stream(left, task.clone())?.boxed()).await?;
            let right = Side { schema: right.schema(), rows: execute_stream(right, task.clone())?.boxed() };
            join.run(left, right, 0, &task, &mut out).await
        });
        let (projection, target) = (projection.clone(), schema.clone());
        let mut rows = joined
            .map(move |rows| {
                let rows = rows?;
                let projected = projection.as_ref().map_or(Ok(rows.clone()), |columns| rows.project(columns))?;
                batch(target.clone(), projected.columns().to_vec(), rows.num_rows())
            })
            .boxed();
        // The original keeps the order of its right side, and the plan may count on that.
        if let Some(order) = &order {
            rows = sorted(rows, schema.clone(), order.clone(), context);
        }
        Ok(limited(rows, limit))
    });
    operator.into_plan()
}

#[derive(Clone)]
struct Join {
    on: Vec<(PhysicalExprRef, PhysicalExprRef)>,
    filter: Option<JoinFilter>,
    kind: JoinType,
    null_equality: NullEquality,
    /// For `NOT IN`, how many keys are its values. A NULL among those bears on rows with any other key.
    not_in_keys: Option<usize>,
}

struct Side {
    schema: SchemaRef,
    rows: Batches,
}

impl Side {
    fn of(spool: &Spool) -> Self {
        Self { schema: spool.schema.clone(), rows: spool.read() }
    }
}

impl Join {
    /// The same join with its sides exchanged.
    fn swapped(&self) -> Self {
        let on = self.on.iter().map(|(left, right)| (right.clone(), left.clone())).collect();
        Self { on, filter: self.filter.as_ref().map(JoinFilter::swap), kind: self.kind.swap(), ..self.clone() }
    }

    /// The caller has counted the memory that `left` takes.
    fn in_memory(&self, left: Side, right: Side, context: &TaskContext) -> Result<Batches> {
        let [left, right] = [left, right].map(|side| as_plan(EquivalenceProperties::new(side.schema), side.rows));
        let join = HashJoinExecBuilder::new(left, right, self.on.clone(), self.kind)
            .with_filter(self.filter.clone())
            .with_partition_mode(PartitionMode::CollectLeft)
            .with_null_equality(self.null_equality)
            .with_null_aware(self.not_in_keys.is_some())
            .with_null_aware_value_keys(self.not_in_keys.unwrap_or(0));
        let runtime = RuntimeEnvBuilder::from_runtime_env(&context.runtime_env());
        let runtime = runtime.with_memory_pool(Arc::new(UnboundedMemoryPool::default())).build_arc()?;
        let context =
            TaskContext::default().with_session_config(context.session_config().clone()).with_runtime(runtime);
        Ok(join.build()?.execute(0, Arc::new(context))?.boxed())
    }

    fn run<'a>(
        &'a self,
        left: Spool,
        right: Side,
        depth: u64,
        context: &'a Arc<TaskContext>,
        out: &'a mut Out,
    ) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            if left.in_memory().is_some() {
                return out.send_all(self.in_memory(Side::of(&left), right, context)?).await;
            }
            let (left_keys, right_keys): (Vec<_>, Vec<_>) = self.on.iter().cloned().unzip();
            let left_rows = left.rows;
            let lefts = self.deal(Side::of(&left), &left_keys, depth, context).await?;
            drop(left);
            let rights = self.deal(right, &right_keys, depth, context).await?;
            // For NOT IN, the side whose rows are judged needs the other side's rows with a NULL beside each part.
            let (judged, listed) = if self.kind == JoinType::RightAnti { (&rights, &lefts) } else { (&lefts, &rights) };
            if self.not_in_keys.is_some() {
                let join = if self.kind == JoinType::RightAnti { self.swapped() } else { self.clone() };
                for (judged, part) in judged.parts.iter().zip(&listed.parts) {
                    join.by_left_chunks(judged, &[part, &listed.with_nulls], context, out).await?;
                }
                let all = Vec::from_iter(listed.parts.iter().chain([&listed.with_nulls]));
                return join.by_left_chunks(&judged.with_nulls, &all, context, out).await;
            }
            for (left, right) in lefts.parts.into_iter().zip(rights.parts) {
                if left.rows > left_rows / 2 {
                    self.by_chunks(&left, &right, context, out).await?;
                    continue;
                }
                let left =
                    SpoolWriter::new(NAME, left.schema.clone(), build_cost, context).write_all(left.read()).await?;
                self.run(left, Side::of(&right), depth + 1, context, out).await?;
            }
            Ok(())
        })
    }

    async fn deal(
        &self,
        mut side: Side,
        keys: &[PhysicalExprRef],
        depth: u64,
        context: &Arc<TaskContext>,
    ) -> Result<Dealt> {
        let (count, seed) = (Sizes::of(context).open_files(), RandomState::with_seed(0x5eed + depth));
        let mut writers = Vec::from_iter((0..=count).map(|_| SpoolWriter::on_disk(side.schema.clone(), context)));
        while let Some(rows) = side.rows.try_next().await? {
            let values = keys.iter().map(|key| key.evaluate(&rows)?.into_array(rows.num_rows()));
            let (values, mut hashes) = (values.collect::<Result<Vec<ArrayRef>>>()?, vec![0; rows.num_rows()]);
            create_hashes(&values, &seed, &mut hashes)?;
            let nulls = values.iter().filter(|_| self.not_in_keys.is_some()).filter_map(|key| key.logical_nulls());
            let (nulls, mut parts) = (Vec::from_iter(nulls), vec![Vec::new(); count + 1]);
            for (row, hash) in hashes.into_iter().enumerate() {
                let has_null = nulls.iter().any(|nulls| nulls.is_null(row));
                parts[if has_null { count } else { (hash >> 32) as usize % count }].push(row as u32);
            }
            for (writer, part) in writers.iter_mut().zip(parts).filter(|(_, part)| !part.is_empty()) {
                writer.write(take_record_batch(&rows, &UInt32Array::from(part))?)?;
            }
        }
        let mut parts = writers.into_iter().map(SpoolWriter::finish).collect::<Result<Vec<_>>>()?;
        Ok(Dealt { with_nulls: parts.remove(count), parts })
    }

    /// What becomes of a left row depends on it and on the right side alone, unless the join keeps right rows too.
    async fn by_chunks(&self, left: &Spool, right: &Spool, context: &Arc<TaskContext>, out: &mut Out) -> Result<()> {
        use JoinType::{Full, Inner, Left, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi};
        match self.kind {
            Inner | Left | LeftSemi | LeftAnti | LeftMark => self.by_left_chunks(left, &[right], context, out).await,
            RightSemi | RightAnti | RightMark => self.swapped().by_left_chunks(right, &[left], context, out).await,
            Right | Full => {
                let paired = Self { kind: if self.kind == Full { Left } else { Inner }, ..self.clone() };
                paired.by_left_chunks(left, &[right], context, out).await?;
                let lonely = Self { kind: RightAnti, ..self.clone() }.swapped();
                let (right, left, context) = (right.clone(), left.clone(), context.clone());
                let fields = left.schema.fields().clone();
                let lonely =
                    generate(async move |mut out| lonely.by_left_chunks(&right, &[&left], &context, &mut out).await);
                let padded = lonely.map(move |rows| {
                    let rows = rows?;
                    let nulls = fields.iter().map(|field| new_null_array(field.data_type(), rows.num_rows()));
                    Ok(RecordBatch::try_from_iter(
                        nulls.chain(rows.columns().iter().cloned()).map(|column| ("", column)),
                    )?)
                });
                out.send_all(padded.boxed()).await
            }
        }
    }

    async fn by_left_chunks(
        &self,
        left: &Spool,
        right: &[&Spool],
        context: &Arc<TaskContext>,
        out: &mut Out,
    ) -> Result<()> {
        let (allowance, mut unread, mut has_more) = (Allowance::new(NAME, context), left.read(), left.rows > 0);
        while has_more {
            let mut chunk = Vec::new();
            loop {
                let Some(rows) = unread.try_next().await? else { break has_more = false };
                let (rows, bytes) = compact(rows)?;
                let fits = allowance.add(build_cost(bytes, rows.num_rows()));
                chunk.push(Ok(rows));
                if !fits {
                    break;
                }
            }
            let all = stream::iter(Vec::from_iter(right.iter().map(|spool| spool.read()))).flatten().boxed();
            let chunk = Side { schema: left.schema.clone(), rows: stream::iter(chunk).boxed() };
            out.send_all(self.in_memory(chunk, Side { schema: right[0].schema.clone(), rows: all }, context)?).await?;
            allowance.free();
        }
        Ok(())
    }
}

struct Dealt {
    parts: Vec<Spool>,
    /// For `NOT IN`, the rows with a NULL in a key.
    with_nulls: Spool,
}
