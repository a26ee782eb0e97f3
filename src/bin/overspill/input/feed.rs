//! Reads the files on a second thread, and hands over their rows in bounded batches.
//!
//! Batches come back to be refilled, so a file of rows alike is read almost without allocating. And a read that blocks,
//! as on a quiet pipe, keeps nobody from answering Ctrl-C.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, channel, sync_channel};
use std::time::Duration;

use overspill::command::input::{Opened, RowReader};

use super::{Context, Declared, OnEmptyFile, Row};
use crate::failure::{Failure, Result, interrupt};
use crate::output::Progress;

const BATCH_BYTES: usize = 256 << 10;
const BATCHES_QUEUED: usize = 2;
/// A row that grew past this is not kept for reuse.
const REUSED_ROW_BYTES: usize = 16 << 10;

/// Where the rows go.
pub trait Destination {
    /// What the flags mean. Comes once, before any row.
    fn declare(&mut self, declared: Declared) -> Result<()>;

    /// `file` is the file's place in the list.
    fn add(&mut self, file: usize, row: &mut Row) -> Result<()>;

    /// For the progress bar.
    fn rows_taken(&self) -> u64;
}

enum Event {
    Declared(Declared),
    Warning(String),
    Rows(Batch),
    /// Every file has been read.
    End(Box<Context>),
}

struct Batch {
    file: usize,
    rows: Vec<Row>,
}

/// Gives `destination` every row of `files`, which have `input_bytes` before decompression. After a failure, the reading
/// thread ends by itself.
pub fn feed(
    files: &[PathBuf],
    input_bytes: u64,
    context: Context,
    destination: &mut impl Destination,
    progress: &Progress,
) -> Result<Context> {
    let ((sender, events), (used, reusable)) = (sync_channel(BATCHES_QUEUED), channel());
    let (files, bytes_read) = (files.to_vec(), Arc::<AtomicU64>::default());
    let reader = Reader { context, events: sender.clone(), reusable, bytes_read: bytes_read.clone(), announced: false };
    std::thread::Builder::new()
        .name("reader".to_owned())
        .spawn(move || drop(sender.send(reader.read_all(&files))))
        .map_err(|error| Failure::new(format_args!("could not start a thread: {error}")))?;
    loop {
        interrupt::check()?;
        let event = match events.recv_timeout(Duration::from_millis(50)) {
            Ok(event) => event?,
            Err(RecvTimeoutError::Timeout) => continue,
            Err(RecvTimeoutError::Disconnected) => {
                return Err(Failure::new("the thread that reads the files has stopped"));
            }
        };
        match event {
            Event::Declared(declared) => destination.declare(declared)?,
            Event::Warning(warning) => progress.say(format_args!("warning: {warning}")),
            Event::Rows(mut batch) => {
                batch.rows.iter_mut().try_for_each(|row| destination.add(batch.file, row))?;
                let _ = used.send(batch);
                progress.advance(bytes_read.load(Ordering::Relaxed), input_bytes);
                progress.show_rows(destination.rows_taken());
            }
            Event::End(context) => return Ok(*context),
        }
    }
}

pub fn file_name(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}

/// The size of all the files, if each has one. A missing file is found here, before any work is done.
pub fn input_bytes(files: &[PathBuf]) -> Result<Option<u64>> {
    let size = |path: &PathBuf| match path.metadata() {
        _ if path == "-" => Ok(None),
        Ok(metadata) => Ok(metadata.is_file().then_some(metadata.len())),
        Err(error) => Err(Failure::new(error).at(file_name(path))),
    };
    Ok(files.iter().map(size).collect::<Result<Vec<_>>>()?.into_iter().sum())
}

struct Reader {
    context: Context,
    events: SyncSender<Result<Event>>,
    reusable: Receiver<Batch>,
    bytes_read: Arc<AtomicU64>,
    announced: bool,
}

impl Reader {
    fn read_all(mut self, files: &[PathBuf]) -> Result<Event> {
        for (file, path) in files.iter().enumerate() {
            self.read_file(file, path).map_err(|failure| failure.at(file_name(path)))?;
        }
        self.context.finish()?;
        self.announce()?;
        Ok(Event::End(Box::new(self.context)))
    }

    fn read_file(&mut self, file: usize, path: &Path) -> Result<()> {
        // A warning may explain why the file could not be opened.
        let Some(mut reader) = self.open(path).or_else(|failure| self.send_notes(path).and(Err(failure)))? else {
            if self.context.args.on_empty_file == OnEmptyFile::Stop {
                return Err(Failure::new("the file is empty; to be left with no rows, load a header alone, or `[]`"));
            }
            self.context.notes.push("the file is empty".to_owned());
            return self.send_notes(path);
        };
        self.announce()?;
        loop {
            let used = self.reusable.try_recv().ok().filter(|batch| batch.file == file);
            let mut rows = used.map_or_else(Vec::new, |batch| batch.rows);
            let more = self.fill(&mut *reader, &mut rows);
            self.send_notes(path)?;
            self.send(Event::Rows(Batch { file, rows }))?;
            if !more? {
                reader.finish(&mut self.context);
                return Ok(());
            }
        }
    }

    fn open(&mut self, path: &Path) -> Result<Option<Box<dyn RowReader>>> {
        let inner: Box<dyn Read> = match path == "-" {
            true => Box::new(io::stdin()),
            false => Box::new(File::open(path).map_err(Failure::new)?),
        };
        let file = Box::new(Counted { inner, bytes_read: self.bytes_read.clone() });
        let opened = Opened::open(file, path, &mut self.context)?;
        opened.map(|opened| opened.into_documents(&mut self.context)).transpose()
    }

    /// Leaves in `rows` those that were read, also before an error. False at the end of the file.
    fn fill(&mut self, reader: &mut dyn RowReader, rows: &mut Vec<Row>) -> Result<bool> {
        rows.retain(|row| row.weight <= REUSED_ROW_BYTES);
        let (mut len, mut bytes, mut more) = (0, 0, Ok(true));
        while bytes < BATCH_BYTES {
            if len == rows.len() {
                rows.push(Row::default());
            }
            more = reader.read(&mut rows[len], &mut self.context);
            if !matches!(more, Ok(true)) {
                break;
            }
            bytes += size_of::<Row>() + rows[len].weight;
            len += 1;
        }
        rows.truncate(len);
        more
    }

    fn announce(&mut self) -> Result<()> {
        match std::mem::replace(&mut self.announced, true) {
            true => Ok(()),
            false => self.send(Event::Declared(self.context.declared.clone())),
        }
    }

    fn send_notes(&mut self, path: &Path) -> Result<()> {
        let notes = std::mem::take(&mut self.context.notes);
        notes.into_iter().try_for_each(|note| self.send(Event::Warning(format!("{}: {note}", file_name(path)))))
    }

    fn send(&self, event: Event) -> Result<()> {
        self.events.send(Ok(event)).map_err(|_| Failure::Interrupted)
    }
}

struct Counted {
    inner: Box<dyn Read>,
    bytes_read: Arc<AtomicU64>,
}

impl Read for Counted {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.inner.read(buffer)?;
        self.bytes_read.fetch_add(len as u64, Ordering::Relaxed);
        Ok(len)
    }
}
