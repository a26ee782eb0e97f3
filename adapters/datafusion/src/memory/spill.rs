//! DataFusion's spill files, as Overspill's.
//!
//! A repartition reads its file while it still writes to it, and a `SpillFile` can be read only once it is finished. So
//! a file here is a list of pieces: a reader that has caught up finishes the open piece, and the writer starts another.

use std::io::{self, BufWriter, Read, Write};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use async_trait::async_trait;
use bytes::Bytes;
use datafusion::error::Result;
use datafusion::execution::{AsyncSpillWriter, SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use overspill::{Budget, SpillFileReader, SpillFileWriter};
use parking_lot::Mutex;

use crate::blocking;
use crate::error::OrSqlError;

const CHUNK_BYTES: usize = 64 << 10;
/// A writer's buffer is a 64th of its budget, and a query may have many writers.
const FILE_BUDGET_BYTES: u64 = 64 * CHUNK_BYTES as u64;

pub(super) struct SpillFiles {
    pub budget: Budget,
}

impl TempFileFactory for SpillFiles {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        let memory_bytes = FILE_BUDGET_BYTES.min(self.budget.memory_limit_bytes());
        let budget = self.budget.child().memory(memory_bytes).build().or_sql_error()?;
        Ok(Arc::new(File(Arc::new(Contents { budget, size_bytes: AtomicU64::new(0), pieces: Mutex::default() }))))
    }
}

struct Contents {
    budget: Budget,
    size_bytes: AtomicU64,
    pieces: Mutex<Pieces>,
}

#[derive(Default)]
struct Pieces {
    finished: Vec<overspill::SpillFile>,
    open: Option<SpillFileWriter>,
    /// A piece was lost, so what follows it must not be read as if it came next.
    has_gap: bool,
}

impl Pieces {
    fn finish_open(&mut self) -> Result<()> {
        if let Some(writer) = self.open.take() {
            self.finished.push(writer.finish().inspect_err(|_| self.has_gap = true).or_sql_error()?);
        }
        match self.has_gap {
            true => Err(io::Error::other("an earlier write to this spill file failed").into()),
            false => Ok(()),
        }
    }
}

impl Contents {
    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let mut pieces = self.pieces.lock();
        let writer = match &mut pieces.open {
            Some(writer) => writer,
            none => none.insert(overspill::SpillFile::create(&self.budget).map_err(io::Error::other)?),
        };
        writer.write_all(bytes)?;
        self.size_bytes.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }

    fn open_piece(&self, position: usize) -> Result<Option<SpillFileReader>> {
        let mut pieces = self.pieces.lock();
        if position == pieces.finished.len() {
            pieces.finish_open()?;
        }
        pieces.finished.get(position).map(|piece| piece.reader().or_sql_error()).transpose()
    }
}

/// The file, and each of its writers.
#[derive(Clone)]
struct File(Arc<Contents>);

#[async_trait]
impl SpillFile for File {
    fn size(&self) -> Option<u64> {
        Some(self.0.size_bytes.load(Relaxed))
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        let reader = Reader { contents: self.0.clone(), piece: None, pieces_opened: 0 };
        Ok(Box::pin(stream::try_unfold(reader, |mut reader| {
            blocking::spawn(move || Ok(reader.next_chunk()?.map(|chunk| (chunk, reader))))
        })))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(SyncWriter(BufWriter::with_capacity(CHUNK_BYTES, self.clone()))))
    }

    async fn open_async_writer(&self) -> Result<Box<dyn AsyncSpillWriter>> {
        Ok(Box::new(self.clone()))
    }
}

#[async_trait]
impl AsyncSpillWriter for File {
    async fn write_all(&mut self, bytes: Bytes) -> Result<()> {
        let contents = self.0.clone();
        blocking::spawn(move || Ok(contents.append(&bytes)?)).await
    }

    async fn finish(&mut self) -> Result<()> {
        let contents = self.0.clone();
        blocking::spawn(move || contents.pieces.lock().finish_open()).await
    }
}

impl Write for File {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        blocking::in_place(|| self.0.append(bytes)).map(|()| bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct SyncWriter(BufWriter<File>);

impl Write for SyncWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for SyncWriter {
    fn finish(&mut self) -> Result<()> {
        self.0.flush()?;
        blocking::in_place(|| self.0.get_ref().0.pieces.lock().finish_open())
    }
}

struct Reader {
    contents: Arc<Contents>,
    piece: Option<SpillFileReader>,
    pieces_opened: usize,
}

impl Reader {
    fn next_chunk(&mut self) -> Result<Option<Bytes>> {
        let mut chunk = Vec::with_capacity(CHUNK_BYTES);
        loop {
            if let Some(piece) = &mut self.piece
                && piece.take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0
            {
                return Ok(Some(chunk.into()));
            }
            self.piece = self.contents.open_piece(self.pieces_opened)?;
            if self.piece.is_none() {
                return Ok(None);
            }
            self.pieces_opened += 1;
        }
    }
}
