//! Spill files: nameless from birth, written once, then read until dropped.

use std::fs::File;
use std::io::{self, Write};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use memmap2::Mmap;

use super::{RunSink, Sink, Source, past_the_end, slice_at};
#[cfg(any(test, fuzzing, overspill_testing))]
use crate::budget::faults::Operation;
use crate::budget::{Budget, Event, SpillReads, TempCharge, TempUse};
use crate::error::{Error, Result};

/// Freeing a file takes time in proportion to its size, so a larger one is freed later.
const FREED_AT_ONCE_BYTES: u64 = 256 << 10;

fn failed(budget: &Budget, verb: &str, error: io::Error) -> Error {
    Error::io(format_args!("{verb} a spill file in {}", budget.settings().temp_dir.display()), error)
}

pub(crate) struct TempWriter {
    file: File,
    charge: TempCharge,
    temp_use: TempUse,
}

impl TempWriter {
    pub(crate) fn create(budget: &Budget, temp_use: TempUse) -> Result<Self> {
        let failed = |error| failed(budget, "create", error);
        #[cfg(any(test, fuzzing, overspill_testing))]
        budget.faults().check(Operation::Create).map_err(failed)?;
        let file = tempfile::tempfile_in(&budget.settings().temp_dir).map_err(failed)?;
        Ok(Self { file, charge: TempCharge::new(budget), temp_use })
    }

    pub(crate) fn finish(self) -> Result<Box<dyn Source>> {
        let Self { file, charge, .. } = self;
        let contents = match charge.budget().settings().spill_reads {
            SpillReads::Plain => Contents::Plain(file),
            SpillReads::Mapped => {
                let failed = |error| failed(charge.budget(), "map", error);
                #[cfg(any(test, fuzzing, overspill_testing))]
                charge.budget().faults().check(Operation::Map).map_err(failed)?;
                let ticket = MappingTicket::take().map_err(failed)?;
                #[allow(unsafe_code)]
                // SAFETY: the file has no name and its only descriptor closes here, so nothing can change it.
                let mapping = unsafe { Mmap::map(&file) }.map_err(failed)?;
                // Otherwise a lookup in a cold file reads far around its block. Scans ask for what they will need.
                #[cfg(unix)]
                let _ = mapping.advise(memmap2::Advice::Random);
                Contents::Mapped { mapping, _ticket: ticket }
            }
        };
        Ok(Box::new(TempReader { contents, charge }))
    }
}

impl RunSink for TempWriter {
    fn into_source(self: Box<Self>) -> Result<Box<dyn Source>> {
        self.finish()
    }
}

impl Sink for TempWriter {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.charge.grow(bytes.len() as u64, self.temp_use)?;
        let budget = self.charge.budget();
        let failed = |error| failed(budget, "write", error);
        #[cfg(any(test, fuzzing, overspill_testing))]
        let bytes = &{
            budget.faults().check(Operation::Write).map_err(failed)?;
            budget.faults().delay_write(bytes.len());
            budget.faults().stored(bytes)
        };
        self.file.write_all(bytes).map_err(failed)?;
        budget.count(Event::ByteWritten, bytes.len() as u64);
        Ok(())
    }
}

/// One of the mappings that spill files may have. A process that has none left can neither allocate nor start a thread,
/// so a quarter of the system's limit is left to the rest of it.
struct MappingTicket;

static MAPPINGS: AtomicUsize = AtomicUsize::new(0);

impl MappingTicket {
    fn take() -> io::Result<Self> {
        static MOST: LazyLock<usize> = LazyLock::new(|| {
            let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok();
            limit.and_then(|limit| limit.trim().parse().ok()).unwrap_or(usize::MAX) / 4 * 3
        });
        let taken = MAPPINGS.fetch_update(Relaxed, Relaxed, |count| (count < *MOST).then_some(count + 1));
        let refuse = |count| format!("{count} spill files are mapped, which is three quarters of vm.max_map_count");
        taken.map(|_| Self).map_err(|count| io::Error::other(refuse(count)))
    }
}

impl Drop for MappingTicket {
    fn drop(&mut self) {
        MAPPINGS.fetch_sub(1, Relaxed);
    }
}

struct TempReader {
    contents: Contents,
    charge: TempCharge,
}

enum Contents {
    Mapped { mapping: Mmap, _ticket: MappingTicket },
    Plain(File),
    Freed,
}

impl Source for TempReader {
    fn read<'a>(&'a self, offset: u64, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let failed = |error| failed(self.charge.budget(), "read", error);
        #[cfg(any(test, fuzzing, overspill_testing))]
        self.charge.budget().faults().check(Operation::Read).map_err(failed)?;
        let Contents::Plain(file) = &self.contents else {
            return slice_at(self.as_slice().unwrap_or_default(), offset, len);
        };
        if offset.saturating_add(len as u64) > self.charge.bytes() {
            return Err(past_the_end());
        }
        scratch.resize(len, 0);
        read_exact_at(file, scratch, offset).map_err(failed)?;
        Ok(scratch)
    }

    fn as_slice(&self) -> Option<&[u8]> {
        if let Contents::Mapped { mapping, .. } = &self.contents { Some(mapping) } else { None }
    }

    #[cfg(unix)]
    fn read_ahead(&self, range: std::ops::Range<u64>) {
        let end = range.end.min(self.charge.bytes());
        if let (Contents::Mapped { mapping, .. }, true) = (&self.contents, range.start < end) {
            let _ = mapping.advise_range(memmap2::Advice::WillNeed, range.start as usize, (end - range.start) as usize);
        }
    }
}

impl Drop for TempReader {
    fn drop(&mut self) {
        if self.charge.bytes() > FREED_AT_ONCE_BYTES {
            self.charge.discard_with(std::mem::replace(&mut self.contents, Contents::Freed));
        }
    }
}

#[cfg(unix)]
pub(crate) fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
pub(crate) fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, out, offset)?;
    if read == out.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
