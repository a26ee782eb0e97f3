//! One partition of a scan, as a stream.

use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use datafusion::physical_plan::metrics::{BaselineMetrics, Count};
use futures::{Stream, stream};
use overspill::{CancelToken, ErrorKind, Scan};

use super::filter::Selection;
use super::source::{Path, Reader};
use crate::blocking::{self, CancelOnDrop};
use crate::error::refusal;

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
    /// Each batch is read when it is asked for, so an idle stream holds no thread.
    pub fn into_stream(self) -> impl Stream<Item = Result<RecordBatch>> {
        let guard = CancelOnDrop::default();
        stream::try_unfold(self, move |mut batches| {
            let cancel = guard.token();
            blocking::spawn(move || Ok(batches.next_batch(&cancel)?.map(|batch| (batch, batches))))
        })
    }

    fn next_batch(&mut self, cancel: &CancelToken) -> Result<Option<RecordBatch>> {
        let compute = self.metrics.elapsed_compute().clone();
        let _timer = compute.timer();
        while self.wanted_rows > 0 {
            let rows = self.read(cancel)?;
            if rows == 0 {
                break;
            }
            self.rows_read.add(rows);
            let batch = self.selection.apply(self.reader.finish(), rows)?;
            let kept_rows = batch.num_rows().min(self.wanted_rows);
            if kept_rows > 0 {
                self.wanted_rows -= kept_rows;
                self.metrics.record_output(kept_rows);
                return Ok(Some(batch.slice(0, kept_rows)));
            }
        }
        Ok(None)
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
