//! From a file in any object store to the reader, which blocks.

use std::fmt::Display;
use std::io::{self, Read};
use std::path::Path;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::exec_datafusion_err;
use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use datafusion::error::{DataFusionError, Result};
use datafusion::object_store::{self, GetResultPayload, ObjectStore, ObjectStoreExt};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use overspill::CancelToken;
use overspill::command::input::{Context, Opened};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use super::options::{ReadOptions, in_sql_terms};
use crate::blocking::{self, CancelOnDrop};
use crate::files::kind::compression_of;
use crate::memory::Batches;

type Stream = Box<dyn Read + Send>;

#[derive(Clone)]
pub(crate) enum Source {
    Stored {
        name: String,
        store: Arc<dyn ObjectStore>,
        path: object_store::path::Path,
    },
    /// Can be read once.
    Streamed {
        name: String,
        stream: Arc<Mutex<Option<Stream>>>,
    },
}

impl Source {
    pub fn streamed(name: String, stream: Stream) -> Self {
        Self::Streamed { name, stream: Arc::new(Mutex::new(Some(stream))) }
    }

    pub fn name(&self) -> &str {
        let (Self::Stored { name, .. } | Self::Streamed { name, .. }) = self;
        name
    }

    /// An error that names the file.
    pub fn fault(&self, cause: impl Display) -> DataFusionError {
        exec_datafusion_err!("{}: {}", self.name(), in_sql_terms(&cause.to_string()))
    }

    pub fn fault_on(&self, line: u64, cause: impl Display) -> DataFusionError {
        self.fault(format_args!("line {line}: {cause}"))
    }

    /// Tells the host what the reader has noticed.
    pub fn pass_notes(&self, options: &ReadOptions, context: &mut Context) {
        for note in context.notes.drain(..) {
            options.settings.note(&format!("{}: {}", self.name(), in_sql_terms(&note)));
        }
    }

    pub fn bytes(&self, cancel: CancelToken) -> Result<Stream> {
        let inner: Stream = match self {
            Self::Streamed { stream, .. } => stream.lock().take().ok_or_else(|| self.fault("it is read already"))?,
            Self::Stored { store, path, .. } => match Handle::current().block_on(store.get(path))?.payload {
                GetResultPayload::File(file, _) => Box::new(file),
                GetResultPayload::Stream(chunks) => Box::new(Download { chunks, chunk: Bytes::new() }),
            },
        };
        Ok(Box::new(Cancellable { inner, cancel }))
    }

    /// `None` if the file is blank.
    pub fn open(&self, options: &ReadOptions, context: &mut Context, cancel: CancelToken) -> Result<Option<Opened>> {
        let mut bytes = self.bytes(cancel)?;
        let compression = options.compression.map_or_else(|| compression_of(self.name()), Into::into);
        // The reader knows gzip and zstd by their content.
        if options.terminator.is_some() || [FileCompressionType::BZIP2, FileCompressionType::XZ].contains(&compression)
        {
            bytes = compression.convert_read(bytes)?;
        }
        if let Some(terminator) = options.terminator {
            bytes = Box::new(Terminated { inner: bytes, terminator });
        }
        Opened::open(bytes, Path::new(self.name()), context).map_err(|failure| {
            // A note may explain why.
            self.pass_notes(options, context);
            self.fault(failure)
        })
    }
}

/// Runs `work` on a blocking thread when the stream is first polled. It hands over batches until nobody wants more.
pub(crate) fn produce(
    work: impl FnOnce(CancelToken, &mut dyn FnMut(RecordBatch) -> Result<()>) -> Result<()> + Send + 'static,
) -> Batches {
    let start = async move {
        let ((sender, receiver), guard) = (mpsc::channel(1), CancelOnDrop::default());
        let cancel = guard.token();
        let done = blocking::spawn(move || {
            work(cancel, &mut |batch| {
                sender.blocking_send(batch).map_err(|_| exec_datafusion_err!("the query was dropped"))
            })
        });
        let batches = stream::unfold((receiver, guard), async |(mut receiver, guard)| {
            receiver.recv().await.map(|batch| (Ok(batch), (receiver, guard)))
        });
        batches.chain(stream::once(done).try_filter_map(async |()| Ok(None)))
    };
    stream::once(start).flatten().boxed()
}

struct Cancellable {
    inner: Stream,
    cancel: CancelToken,
}

impl Read for Cancellable {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.cancel.is_cancelled() {
            Err(io::Error::other("the query was dropped"))
        } else {
            self.inner.read(buffer)
        }
    }
}

struct Download {
    chunks: BoxStream<'static, object_store::Result<Bytes>>,
    chunk: Bytes,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let Some(chunk) = Handle::current().block_on(self.chunks.next()) else { return Ok(0) };
            self.chunk = chunk?;
        }
        (&mut self.chunk).reader().read(buffer)
    }
}

/// Exchanges a file's own terminator with LF, at which the reader ends rows. Cells are changed back.
struct Terminated {
    inner: Stream,
    terminator: u8,
}

pub(super) fn exchange(bytes: &mut [u8], terminator: u8) {
    for byte in bytes {
        if *byte == terminator || *byte == b'\n' {
            *byte ^= terminator ^ b'\n';
        }
    }
}

impl Read for Terminated {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        exchange(&mut buffer[..len], self.terminator);
        Ok(len)
    }
}
