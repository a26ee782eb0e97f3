//! A sort that never runs out of memory.
//!
//! It gathers rows until the pool refuses more, sorts them into a *run* on disk, and at the end merges the runs. It
//! differs from DataFusion's in that its batches are bounded in bytes, and in that it needs no memory to spill.

use std::cmp::Ordering;
use std::collections::BinaryHeap;
use std::collections::binary_heap::PeekMut;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, RecordBatch};
use datafusion::arrow::compute::interleave_record_batch;
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr};
use datafusion::physical_plan::expressions::Column;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{Batches, batch, compact, generate, slices};
use super::spool::{Allowance, Run, RunWriter, Sizes};
use crate::blocking;

pub(super) fn sorted(mut input: Batches, schema: SchemaRef, order: LexOrdering, context: Arc<TaskContext>) -> Batches {
    generate(async move |mut out| {
        let keys = Arc::new(Keys::new(&schema, &order)?);
        let (allowance, mut gathered) = (Allowance::new("OverspillSort", &context), Gathered::default());
        let mut runs = Runs { keys: keys.clone(), context: context.clone(), runs: Vec::new() };
        while let Some(rows) = input.try_next().await? {
            if rows.num_rows() > 0 && !allowance.add(gathered.add(keys.extend(rows)?, &keys)?) {
                let run = runs.write(std::mem::take(&mut gathered).sorted(&context)).await?;
                allowance.free();
                runs.add(run, &allowance).await?;
            }
        }
        drop(input);
        let mut sorted = gathered.sorted(&context);
        if !runs.runs.is_empty() {
            let run = runs.write(sorted).await?;
            allowance.free();
            sorted = runs.finish(run, &allowance).await?;
        }
        let columns = Vec::from_iter(0..schema.fields().len());
        // Texts point into all that was sorted, which the next operator would count as part of each batch.
        out.send_all(sorted.map(move |rows| Ok(compact(rows?.project(&columns)?)?.0)).boxed()).await
    })
}

/// A key that is no column is computed once and travels with its row, since `random()` would differ the next time.
struct Keys {
    /// The rows' own columns, and then those keys.
    schema: SchemaRef,
    computed: Vec<Arc<dyn PhysicalExpr>>,
    columns: Vec<usize>,
    converter: RowConverter,
}

impl Keys {
    fn new(schema: &Schema, order: &LexOrdering) -> Result<Self> {
        let (mut fields, mut computed, mut columns, mut sort_fields) =
            (schema.fields().to_vec(), vec![], vec![], vec![]);
        for sort in order {
            let data_type = sort.expr.data_type(schema)?;
            columns.push(sort.expr.downcast_ref::<Column>().map(Column::index).unwrap_or_else(|| {
                computed.push(sort.expr.clone());
                fields.push(Arc::new(Field::new("key", data_type.clone(), true)));
                fields.len() - 1
            }));
            sort_fields.push(SortField::new_with_options(data_type, sort.options));
        }
        let schema = Arc::new(Schema::new_with_metadata(fields, schema.metadata().clone()));
        Ok(Self { schema, computed, columns, converter: RowConverter::new(sort_fields)? })
    }

    fn extend(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let computed = self.computed.iter().map(|key| key.evaluate(&rows)?.into_array(rows.num_rows()));
        let columns = rows.columns().iter().cloned().map(Ok).chain(computed);
        batch(self.schema.clone(), columns.collect::<Result<_>>()?, rows.num_rows())
    }

    /// As bytes that compare in the sort's order.
    fn of(&self, rows: &RecordBatch) -> Result<Rows> {
        let columns: Vec<ArrayRef> = self.columns.iter().map(|column| rows.column(*column).clone()).collect();
        Ok(self.converter.convert_columns(&columns)?)
    }
}

/// The first bytes of a key, which decide most comparisons.
fn prefix(key: &[u8]) -> [u64; 2] {
    let (mut bytes, len) = ([0; 16], key.len().min(16));
    bytes[..len].copy_from_slice(&key[..len]);
    let number = u128::from_be_bytes(bytes);
    [(number >> 64) as u64, number as u64]
}

#[derive(Default)]
struct Gathered {
    batches: Vec<RecordBatch>,
    keys: Vec<Rows>,
    /// For each batch, what its rows take on average.
    row_bytes: Vec<usize>,
}

struct Entry {
    prefix: [u64; 2],
    batch: u32,
    row: u32,
}

impl Gathered {
    /// Says how much more memory it takes, the sorting included.
    fn add(&mut self, rows: RecordBatch, keys: &Keys) -> Result<usize> {
        let (rows, bytes) = compact(rows)?;
        let keys = keys.of(&rows)?;
        let total = bytes + keys.size() + rows.num_rows() * size_of::<Entry>();
        self.row_bytes.push(bytes / rows.num_rows());
        self.batches.push(rows);
        self.keys.push(keys);
        Ok(total)
    }

    fn order(&mut self) -> Vec<Entry> {
        let keys = std::mem::take(&mut self.keys);
        let mut entries = Vec::with_capacity(keys.iter().map(Rows::num_rows).sum());
        for (rows, batch) in keys.iter().zip(0..) {
            entries.extend(rows.iter().zip(0..).map(|(key, row)| Entry { prefix: prefix(key.data()), batch, row }));
        }
        let key = |entry: &Entry| keys[entry.batch as usize].row(entry.row as usize);
        // No key is the start of another, so short keys with one prefix are equal.
        let are_short = keys.iter().all(|rows| rows.iter().all(|key| key.data().len() <= 16));
        entries.sort_unstable_by(|a, b| {
            let by_key =
                a.prefix.cmp(&b.prefix).then_with(|| if are_short { Ordering::Equal } else { key(a).cmp(&key(b)) });
            by_key.then_with(|| (a.batch, a.row).cmp(&(b.batch, b.row)))
        });
        entries
    }

    fn sorted(mut self, context: &TaskContext) -> Batches {
        /// Fewer are sorted sooner than another thread could take over this one's tasks.
        const MANY_BATCHES: usize = 16;
        let entries =
            if self.batches.len() < MANY_BATCHES { self.order() } else { blocking::in_place(|| self.order()) };
        let (batch_rows, batch_bytes) = (context.session_config().batch_size(), Sizes::of(context).batch_bytes());
        let mut entries = entries.into_iter();
        let batches = std::iter::from_fn(move || {
            let (mut places, mut bytes) = (Vec::new(), 0);
            while places.len() < batch_rows
                && bytes < batch_bytes
                && let Some(Entry { batch, row, .. }) = entries.next()
            {
                places.push((batch as usize, row as usize));
                bytes += self.row_bytes[batch as usize];
            }
            (!places.is_empty()).then(|| interleave_record_batch(&Vec::from_iter(&self.batches), &places))
        });
        // The average hides a few wide rows, which the sort may have brought together.
        let batches = stream::iter(batches).map_ok(move |rows| stream::iter(slices(rows, 2 * batch_bytes)).map(Ok));
        batches.try_flatten().boxed()
    }
}

struct Runs {
    keys: Arc<Keys>,
    context: Arc<TaskContext>,
    /// From the oldest, each with how many merges it has been through.
    runs: Vec<(usize, Run)>,
}

impl Runs {
    async fn write(&self, mut batches: Batches) -> Result<Run> {
        let mut writer = RunWriter::new(self.keys.schema.clone(), &self.context)?;
        while let Some(rows) = batches.try_next().await? {
            writer.write(rows)?;
            tokio::task::consume_budget().await;
        }
        writer.finish()
    }

    /// What a merge holds of a run: a block as it was read, as rows and as keys.
    fn merge_bytes(&self) -> usize {
        3 * self.runs.iter().map(|(_, run)| run.largest_block_bytes).fold(1, usize::max)
    }

    fn fan_in(&self) -> usize {
        let sizes = Sizes::of(&self.context);
        (sizes.limit_bytes / 2 / self.merge_bytes()).clamp(2, sizes.open_files())
    }

    /// Merges runs of one size as they come, so that few files are open however large the sort is.
    async fn add(&mut self, run: Run, allowance: &Allowance) -> Result<()> {
        self.runs.push((0, run));
        while let Some(first) = self.runs.len().checked_sub(self.fan_in())
            && self.runs[first].0 == self.runs[self.runs.len() - 1].0
        {
            self.merge_from(first, allowance).await?;
        }
        Ok(())
    }

    async fn merge_from(&mut self, first: usize, allowance: &Allowance) -> Result<()> {
        let (merges, merged) = (self.runs[first].0 + 1, self.merged(first, allowance));
        let run = self.write(merged).await?;
        self.runs.push((merges, run));
        allowance.free();
        Ok(())
    }

    async fn finish(mut self, last: Run, allowance: &Allowance) -> Result<Batches> {
        self.runs.push((0, last));
        while let excess @ 1.. = self.runs.len().saturating_sub(self.fan_in()) {
            self.merge_from(self.runs.len() - (excess + 1).min(self.fan_in()), allowance).await?;
        }
        Ok(self.merged(0, allowance))
    }

    fn merged(&mut self, first: usize, allowance: &Allowance) -> Batches {
        allowance.add(self.merge_bytes() * (self.runs.len() - first));
        let sources = self.runs.drain(first..).map(|(_, run)| run.read()).collect();
        merge(sources, self.keys.clone(), self.context.session_config().batch_size())
    }
}

/// The next row of one run. The heap has the least on top, and of equal ones that of the oldest run.
struct Cursor {
    prefix: [u64; 2],
    keys: Rows,
    row: usize,
    run: usize,
}

impl Cursor {
    fn new(keys: Rows, run: usize) -> Self {
        Self { prefix: prefix(keys.row(0).data()), keys, row: 0, run }
    }

    /// False at the end of the block.
    fn advance(&mut self) -> bool {
        let has_more = self.row + 1 < self.keys.num_rows();
        if has_more {
            self.row += 1;
            self.prefix = prefix(self.keys.row(self.row).data());
        }
        has_more
    }
}

impl Ord for Cursor {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        let by_key =
            other.prefix.cmp(&self.prefix).then_with(|| other.keys.row(other.row).cmp(&self.keys.row(self.row)));
        by_key.then(other.run.cmp(&self.run))
    }
}

impl PartialOrd for Cursor {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Cursor {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Cursor {}

/// A batch goes out whenever a block is used up, so only one block of each run is held.
fn merge(mut sources: Vec<Batches>, keys: Arc<Keys>, batch_rows: usize) -> Batches {
    generate(async move |mut out| {
        let mut blocks = vec![RecordBatch::new_empty(keys.schema.clone()); sources.len()];
        let (mut heap, mut used_up) = (BinaryHeap::new(), Vec::from_iter(0..sources.len()));
        loop {
            for run in used_up.drain(..) {
                if let Some(block) = sources[run].try_next().await? {
                    heap.push(Box::new(Cursor::new(keys.of(&block)?, run)));
                    blocks[run] = block;
                }
            }
            let mut places = Vec::new();
            while places.len() < batch_rows
                && used_up.is_empty()
                && let Some(mut least) = heap.peek_mut()
            {
                places.push((least.run, least.row));
                if !least.advance() {
                    used_up.push(PeekMut::pop(least).run);
                }
            }
            if places.is_empty() {
                return Ok(());
            }
            out.send(interleave_record_batch(&Vec::from_iter(&blocks), &places)?).await?;
        }
    })
}
