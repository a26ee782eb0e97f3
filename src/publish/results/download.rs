//! Reading a result's file as bytes, whatever its format.

use std::io::{self, Read};

use bytes::{Buf, Bytes};

use super::catalog::Location;
use super::store::ResultStore;
use crate::budget::{CancelToken, Reservation};
use crate::error::Result;

const MAX_RANGE_BYTES: usize = 8 << 20;

impl ResultStore {
    /// The bytes of a file that was [located](Self::locate), listed or published, as they are stored and unchecked.
    ///
    /// Each request fetches a 16th of the budget, at most 8 MiB. A failed read's `io::Error` wraps our own
    /// [`Error`](crate::Error), and the read can be repeated.
    pub fn read_file(&self, location: &Location) -> Result<impl Read + Send + use<>> {
        let range_bytes = (self.budget().settings().memory_bytes / 16).min(MAX_RANGE_BYTES);
        // A range is in memory twice while its pieces are joined.
        let _charge = self.budget().hold(2 * range_bytes, &CancelToken::new())?;
        Ok(Download {
            location: location.clone(),
            range_bytes: range_bytes as u64,
            next: 0,
            unread: Bytes::new(),
            _charge,
        })
    }
}

struct Download {
    location: Location,
    range_bytes: u64,
    /// Where the range after `unread` starts.
    next: u64,
    unread: Bytes,
    _charge: Reservation,
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.unread.is_empty() {
            // Frees the last range before the next comes.
            self.unread = Bytes::new();
            let end = self.location.size_bytes().min(self.next + self.range_bytes);
            self.unread =
                self.location.objects.get_range(self.location.key(), self.next..end).map_err(io::Error::other)?;
            self.next = end;
        }
        (&mut self.unread).reader().read(buffer)
    }
}
