//! Spill files: nameless from birth, written once, then read until dropped.

use std::fs::File;
use std::io::{self, Write};
use std::sync::atomic::Ordering::Relaxed;

use memmap2::Mmap;

use super::{Sink, Source, past_the_end, slice_at};
use crate::budget::{Budget, JobKind, SpillReads, TempCharge};
use crate::error::{Error, Result};
#[cfg(any(test, fuzzing, overspill_testing))]
use crate::testing::Operation;

/// Freeing a file takes time in proportion to its size, so a larger one is freed in the background.
const FREED_AT_ONCE_BYTES: u64 = 256 << 10;

fn failed(budget: &Budget, verb: &str, error: io::Error) -> Error {
    Error::io(format_args!("{verb} a spill file in {}", budget.settings().temp_dir.display()), error)
}

pub(crate) struct TempWriter {
    file: File,
    charge: TempCharge,
}

impl TempWriter {
    pub(crate) fn create(budget: &Budget) -> Result<Self> {
        let failed = |error| failed(budget, "create", error);
        #[cfg(any(test, fuzzing, overspill_testing))]
        budget.faults().check(Operation::Create).map_err(failed)?;
        let file = tempfile::tempfile_in(&budget.settings().temp_dir).map_err(failed)?;
        Ok(Self { file, charge: TempCharge::new(budget) })
    }

    pub(crate) fn finish(self) -> Result<Box<dyn Source>> {
        let Self { file, charge } = self;
        let contents = match charge.budget().settings().spill_reads {
            SpillReads::Plain => Contents::Plain(file),
            SpillReads::Mapped => {
                let failed = |error| failed(charge.budget(), "map", error);
                #[cfg(any(test, fuzzing, overspill_testing))]
                charge.budget().faults().check(Operation::Map).map_err(failed)?;
                #[allow(unsafe_code)]
                // SAFETY: the file has no name and its only descriptor closes here, so nothing can change it.
                Contents::Mapped(unsafe { Mmap::map(&file) }.map_err(failed)?)
            }
        };
        Ok(Box::new(TempReader { contents, charge }))
    }
}

impl Sink for TempWriter {
    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.charge.grow(bytes.len() as u64)?;
        let budget = self.charge.budget();
        let failed = |error| failed(budget, "write", error);
        #[cfg(any(test, fuzzing, overspill_testing))]
        {
            budget.faults().check(Operation::Write).map_err(failed)?;
            budget.faults().delay_write(bytes.len());
        }
        self.file.write_all(bytes).map_err(failed)?;
        budget.counters().written_bytes.fetch_add(bytes.len() as u64, Relaxed);
        Ok(())
    }
}

struct TempReader {
    contents: Contents,
    charge: TempCharge,
}

enum Contents {
    Mapped(Mmap),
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
        if let Contents::Mapped(mapping) = &self.contents { Some(mapping) } else { None }
    }
}

impl Drop for TempReader {
    fn drop(&mut self) {
        // Under a quota, the disk must have the room back by the time the quota has.
        if self.charge.bytes() > FREED_AT_ONCE_BYTES && self.charge.budget().settings().temp_limit_bytes.is_none() {
            let contents = std::mem::replace(&mut self.contents, Contents::Freed);
            self.charge.budget().submit(JobKind::Disposal, move || drop(contents));
        }
    }
}

#[cfg(unix)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    std::os::unix::fs::FileExt::read_exact_at(file, out, offset)
}

#[cfg(windows)]
fn read_exact_at(file: &File, out: &mut [u8], offset: u64) -> io::Result<()> {
    let read = std::os::windows::fs::FileExt::seek_read(file, out, offset)?;
    if read == out.len() { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
}
