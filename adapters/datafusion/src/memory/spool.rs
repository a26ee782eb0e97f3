//! Rows that an operator sets aside: in memory while the pool allows, and then in a file.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::compute::concat_batches;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryReservation};
use datafusion::execution::{SpillFile, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::metrics::{ExecutionPlanMetricsSet, SpillMetrics};
use datafusion::physical_plan::spill::SpillManager;
use futures::{StreamExt, TryStreamExt, stream};

use super::batches::{Batches, compact, own_bytes, slices};
use super::operator::{Operator, Plan};

const KIB: usize = 1 << 10;

/// The sizes that our operators work in, which follow from the pool's limit.
#[derive(Clone, Copy)]
pub(super) struct Sizes {
    pub limit_bytes: usize,
}

impl Sizes {
    pub fn of(context: &TaskContext) -> Self {
        match context.memory_pool().memory_limit() {
            MemoryLimit::Finite(limit_bytes) => Self { limit_bytes },
            _ => Self { limit_bytes: usize::MAX },
        }
    }

    /// About the most that goes into a batch between operators.
    pub fn batch_bytes(self) -> usize {
        (self.limit_bytes / 64).min(8 << 20)
    }

    /// The same in a file, of which many are open at once.
    pub fn block_bytes(self) -> usize {
        (self.limit_bytes / 256).clamp(16 * KIB, 512 * KIB)
    }

    /// How many files an operator writes or reads side by side.
    pub fn open_files(self) -> usize {
        (self.limit_bytes / (1024 * KIB)).clamp(4, 32)
    }
}

/// An operator's share of the pool.
pub(super) struct Allowance {
    reservation: MemoryReservation,
    /// It gets this much whatever the others hold, so that it can always go on.
    least_bytes: usize,
}

impl Allowance {
    pub fn new(name: &str, context: &TaskContext) -> Self {
        let reservation = MemoryConsumer::new(name).with_can_spill(true).register(context.memory_pool());
        Self { reservation, least_bytes: Sizes::of(context).limit_bytes / 16 }
    }

    /// Counts memory that is in use already. Says whether it may be kept.
    pub fn add(&self, bytes: usize) -> bool {
        self.reservation.try_grow(bytes).is_ok() || {
            self.reservation.grow(bytes);
            self.reservation.size() <= self.least_bytes
        }
    }

    pub fn free(&self) {
        self.reservation.free();
    }
}

/// A finished file of batches.
#[derive(Clone)]
pub(super) struct Run {
    files: SpillManager,
    /// `None` if there were no rows.
    file: Option<Arc<dyn SpillFile>>,
    pub largest_block_bytes: usize,
}

impl Run {
    pub fn read(&self) -> Batches {
        let (files, file) = (self.files.clone(), self.file.clone());
        stream::iter(file).map(move |file| files.read_spill_as_stream_unbuffered(file, None)).try_flatten().boxed()
    }
}

/// Appends a block, or with `None` finishes the file. DataFusion does not export the type that this hides.
type Append = Box<dyn FnMut(Option<&RecordBatch>) -> Result<Option<Arc<dyn SpillFile>>> + Send>;

/// Writes blocks of about one size, whatever batches it is given.
pub(super) struct RunWriter {
    run: Run,
    append: Append,
    block_bytes: usize,
    pending: Vec<RecordBatch>,
    pending_bytes: usize,
}

impl RunWriter {
    pub fn new(schema: SchemaRef, context: &TaskContext) -> Result<Self> {
        let files =
            SpillManager::new(context.runtime_env(), SpillMetrics::new(&ExecutionPlanMetricsSet::new(), 0), schema);
        let mut file = files.create_in_progress_file("rows of an operator")?;
        let append: Append = Box::new(move |block| match block {
            Some(block) => file.append_batch(block).map(|_| None),
            None => file.finish(),
        });
        let (run, block_bytes) = (Run { files, file: None, largest_block_bytes: 0 }, Sizes::of(context).block_bytes());
        Ok(Self { run, append, block_bytes, pending: Vec::new(), pending_bytes: 0 })
    }

    pub fn write(&mut self, rows: RecordBatch) -> Result<()> {
        for slice in slices(rows, self.block_bytes).filter(|slice| slice.num_rows() > 0) {
            let (slice, bytes) = compact(slice)?;
            self.pending.push(slice);
            self.pending_bytes += bytes;
            if self.pending_bytes > self.block_bytes / 2 {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let block = concat_batches(self.run.files.schema(), &std::mem::take(&mut self.pending))?;
        (self.pending_bytes, self.run.largest_block_bytes) = (0, own_bytes(&block).max(self.run.largest_block_bytes));
        (self.append)(Some(&block)).map(drop)
    }

    pub fn finish(mut self) -> Result<Run> {
        if !self.pending.is_empty() {
            self.flush()?;
        }
        Ok(Run { file: (self.append)(None)?, ..self.run })
    }
}

pub(super) struct SpoolWriter {
    spool: Spool,
    context: Arc<TaskContext>,
    file: Option<RunWriter>,
    cost: Cost,
}

/// What a batch of so many bytes and rows will take, with the work that is done on it in memory.
pub(super) type Cost = fn(usize, usize) -> usize;

/// Can be read any number of times.
#[derive(Clone)]
pub(super) struct Spool {
    pub schema: SchemaRef,
    pub rows: usize,
    held: Vec<RecordBatch>,
    allowance: Option<Arc<Allowance>>,
    run: Option<Run>,
}

impl SpoolWriter {
    pub fn new(name: &str, schema: SchemaRef, cost: Cost, context: &Arc<TaskContext>) -> Self {
        Self { cost, ..Self::on_disk(schema, context) }.allowing(Allowance::new(name, context))
    }

    pub fn on_disk(schema: SchemaRef, context: &Arc<TaskContext>) -> Self {
        let spool = Spool { schema, rows: 0, held: Vec::new(), allowance: None, run: None };
        Self { spool, context: context.clone(), file: None, cost: |bytes, _| bytes }
    }

    fn allowing(mut self, allowance: Allowance) -> Self {
        self.spool.allowance = Some(Arc::new(allowance));
        self
    }

    pub fn write(&mut self, rows: RecordBatch) -> Result<()> {
        if rows.num_rows() == 0 {
            return Ok(());
        }
        self.spool.rows += rows.num_rows();
        if let Some(file) = &mut self.file {
            return file.write(rows);
        }
        let (rows, bytes) = compact(rows)?;
        let fits =
            self.spool.allowance.as_ref().is_some_and(|allowance| allowance.add((self.cost)(bytes, rows.num_rows())));
        self.spool.held.push(rows);
        if !fits {
            let file = self.file.insert(RunWriter::new(self.spool.schema.clone(), &self.context)?);
            self.spool.held.drain(..).try_for_each(|rows| file.write(rows))?;
            self.spool.allowance = None;
        }
        Ok(())
    }

    pub async fn write_all(mut self, mut batches: Batches) -> Result<Spool> {
        while let Some(rows) = batches.try_next().await? {
            self.write(rows)?;
        }
        self.finish()
    }

    pub fn finish(self) -> Result<Spool> {
        Ok(Spool { run: self.file.map(RunWriter::finish).transpose()?, ..self.spool })
    }
}

impl Spool {
    /// `None` if the rows are in a file.
    pub fn in_memory(&self) -> Option<&[RecordBatch]> {
        self.run.is_none().then_some(&self.held)
    }

    pub fn read(&self) -> Batches {
        match &self.run {
            Some(run) => run.read(),
            None => stream::iter(self.held.clone()).map(Ok).boxed(),
        }
    }
}

/// For one of DataFusion's operators to read, once.
pub(super) fn as_plan(rows: EquivalenceProperties, batches: Batches) -> Plan {
    let batches = parking_lot::Mutex::new(Some(batches));
    let take = move |_| {
        batches.lock().take().ok_or_else(|| datafusion::common::internal_datafusion_err!("the rows are read already"))
    };
    Operator::source("OverspillSpool", rows, take).into_plan()
}
