//! A file as redb may write to it, with every write kept in memory.
//!
//! redb repairs a file that a crash has left, and verifies its own bookkeeping, only when it can write.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use redb::{BackendError, StorageBackend};

use crate::io::read_exact_at;

const PAGE_BYTES: u64 = 4 << 10;

#[derive(Debug)]
pub(super) struct Overlay {
    file: Arc<File>,
    written: Mutex<Written>,
}

#[derive(Debug)]
struct Written {
    pages: BTreeMap<u64, Box<[u8]>>,
    len: u64,
    /// How much of the file still shows. Zeros follow.
    file_len: u64,
}

impl Overlay {
    pub(super) fn new(file: Arc<File>, len: u64) -> Self {
        Self { file, written: Mutex::new(Written { pages: BTreeMap::new(), len, file_len: len }) }
    }

    fn read_file(&self, offset: u64, out: &mut [u8], file_len: u64) -> io::Result<()> {
        let (stored, zeros) = out.split_at_mut(file_len.saturating_sub(offset).min(out.len() as u64) as usize);
        zeros.fill(0);
        read_exact_at(&self.file, stored, offset)
    }
}

/// Each page that these bytes touch, with where they are in it and among themselves.
fn pages_of(offset: u64, len: usize) -> impl Iterator<Item = (u64, usize, std::ops::Range<usize>)> {
    let end = offset + len as u64;
    (offset / PAGE_BYTES..end.div_ceil(PAGE_BYTES)).map(move |page| {
        let (from, to) = (offset.max(page * PAGE_BYTES), end.min((page + 1) * PAGE_BYTES));
        (page, (from % PAGE_BYTES) as usize, (from - offset) as usize..(to - offset) as usize)
    })
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.written.lock().len)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let written = self.written.lock();
        if offset.saturating_add(out.len() as u64) > written.len {
            return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
        }
        self.read_file(offset, out, written.file_len)?;
        for (page, start, own) in pages_of(offset, out.len()) {
            written.pages.get(&page).inspect(|page| out[own.clone()].copy_from_slice(&page[start..][..own.len()]));
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut written = self.written.lock();
        written.pages.split_off(&len.div_ceil(PAGE_BYTES));
        (written.len, written.file_len) = (len, written.file_len.min(len));
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let Written { pages, file_len, .. } = &mut *self.written.lock();
        for (number, start, own) in pages_of(offset, data.len()) {
            let mut page = pages.remove(&number).map_or_else(
                || {
                    let mut page = vec![0; PAGE_BYTES as usize].into_boxed_slice();
                    self.read_file(number * PAGE_BYTES, &mut page, *file_len).map(|()| page)
                },
                Ok,
            )?;
            page[start..][..own.len()].copy_from_slice(&data[own]);
            pages.insert(number, page);
        }
        Ok(())
    }
}
