//! One partition of a scan, as a stream.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count};
use futures::{Stream, TryStreamExt, stream};
use overspill::{CancelToken, ErrorKind, Scan};

use super::filter::Selection;
use super::source::{Path, Reader};
use crate::blocking::{self, CancelOnDrop};
use crate::error::refusal;

/// A trip to a blocking thread costs as much as reading a few hundred rows. So a scan that is asked again and again
/// reads twice as many batches on each trip, up to these, or until they hold half the bytes that one batch may.
const MOST_READS_A_TRIP: usize = 16;

pub(super) struct Batches {
    pub reader: Box<dyn Reader>,
    pub path: Path,
    pub scans: std::vec::IntoIter<Scan>,
    pub selection: Arc<Selection>,
    pub batch_rows: usize,
    pub batch_bytes: usize,
    /// What the limit still allows.
    pub wanted_rows: usize,
    pub metrics: BaselineMetrics,
    pub rows_read: Count,
}

impl Batches {
    /// Batches are read when they are asked for, so an idle stream holds no thread.
    pub fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> {
        let guard = CancelOnDrop::default();
        let trips = stream::try_unfold((self, 1), move |(mut batches, reads)| {
            let cancel = guard.token();
            blocking::spawn(move || {
                let kept = batches.next_batches(reads, &cancel);
                Ok((!kept.is_empty()).then(|| (stream::iter(kept), (batches, MOST_READS_A_TRIP.min(reads * 2)))))
            })
        });
        trips.try_flatten()
    }

    /// Gives none only at the end. An error waits behind the rows before it, which may be all that a limit wants.
    fn next_batches(&mut self, mut reads: usize, cancel: &CancelToken) -> Vec<Result<RecordBatch>> {
        let compute = self.metrics.elapsed_compute().clone();
        let (_timer, mut kept, mut bytes) = (compute.timer(), Vec::new(), 0);
        while self.wanted_rows > 0 && (kept.is_empty() || (reads > 0 && bytes < self.batch_bytes / 2)) {
            reads = reads.saturating_sub(1);
            match self.next_batch(cancel) {
                Ok(Some(batch)) if batch.num_rows() == 0 => {}
                Ok(Some(batch)) => {
                    bytes += batch.get_array_memory_size();
                    kept.push(Ok(batch));
                }
                end => {
                    kept.extend(end.transpose());
                    self.wanted_rows = 0;
                }
            }
        }
        kept
    }

    fn next_batch(&mut self, cancel: &CancelToken) -> Result<Option<RecordBatch>> {
        let rows @ 1.. = self.read(cancel)? else { return Ok(None) };
        self.rows_read.add(rows);
        let batch = self.selection.apply(self.reader.finish()?, rows)?;
        let kept_rows = batch.num_rows().min(self.wanted_rows);
        self.wanted_rows -= kept_rows;
        self.metrics.record_output(kept_rows);
        Ok(Some(batch.slice(0, kept_rows)))
    }

    /// Says how many rows it read, which is none only at the end.
    fn read(&mut self, cancel: &CancelToken) -> Result<usize> {
        let (mut rows, mut bytes) = (0, 0);
        while rows < self.batch_rows.min(self.wanted_rows) && bytes < self.batch_bytes {
            if cancel.is_cancelled() {
                return Err(refusal(ErrorKind::Cancelled, "the query was dropped"));
            }
            if let Some(page) = self.reader.read_page()? {
                (rows, bytes) = (rows + page.rows, bytes + page.bytes);
                continue;
            }
            let Some(scan) = self.scans.next() else { break };
            let is_every_row_wanted = self.selection.filters.is_empty();
            let scan = if is_every_row_wanted { scan.limit(self.wanted_rows as u64) } else { scan };
            self.reader.open(self.path, scan, cancel.clone());
        }
        Ok(rows)
    }
}
