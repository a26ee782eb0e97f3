//! Turning reads of blocks into few requests.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use parking_lot::Mutex;

use crate::error::{Error, Result};
use crate::io::Source;

/// Usually holds the root of the index and the last records, besides the footer.
const TAIL_BYTES: u64 = 16 << 10;
/// A scan moves through data blocks, index blocks and large values, each at its own place.
pub(super) const WINDOWS: usize = 3;
/// A read this close to a window continues it. Index blocks lie in the gaps.
const GAP_BYTES: u64 = 16 << 10;

type Fetch = Box<dyn Fn(Range<u64>) -> Result<Bytes> + Send + Sync>;

/// A file's bytes, wherever they are.
pub(super) struct Remote {
    fetch: Fetch,
    fetched_bytes: AtomicU64,
    tail: Window,
}

impl Remote {
    /// `fetch` returns exactly the range that it is given.
    pub(super) fn open(size_bytes: u64, fetch: Fetch) -> Result<Self> {
        let start = size_bytes.saturating_sub(TAIL_BYTES);
        // A copy, so as not to keep a larger network buffer alive.
        let tail = Window { start, bytes: Bytes::copy_from_slice(&fetch(start..size_bytes)?) };
        Ok(Self { fetch, fetched_bytes: AtomicU64::new(size_bytes - start), tail })
    }

    pub(super) fn tail(&self) -> &[u8] {
        &self.tail.bytes
    }

    pub(super) fn size_bytes(&self) -> u64 {
        self.tail.end()
    }

    pub(super) fn fetched_bytes(&self) -> u64 {
        self.fetched_bytes.load(Relaxed)
    }

    fn window(&self, range: Range<u64>) -> Result<Window> {
        self.fetched_bytes.fetch_add(range.end - range.start, Relaxed);
        Ok(Window { start: range.start, bytes: (self.fetch)(range)? })
    }
}

struct Window {
    start: u64,
    bytes: Bytes,
}

impl Window {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn get(&self, range: &Range<u64>) -> Option<&[u8]> {
        (self.start <= range.start && range.end <= self.end())
            .then(|| &self.bytes[(range.start - self.start) as usize..(range.end - self.start) as usize])
    }

    /// What to fetch in place of this window, if `wanted` continues it in either direction.
    fn next(&self, wanted: &Range<u64>, most_bytes: u64) -> Option<Range<u64>> {
        let len = (4 * self.bytes.len() as u64).min(most_bytes).max(wanted.end - wanted.start);
        if (self.start..=self.end().saturating_add(GAP_BYTES)).contains(&wanted.start) {
            Some(wanted.start..wanted.start.saturating_add(len))
        } else {
            let continues = (self.start.saturating_sub(GAP_BYTES)..=self.end()).contains(&wanted.end);
            continues.then(|| wanted.end.saturating_sub(len)..wanted.end)
        }
    }
}

/// Fetches exactly what is asked for, and more and more once reads follow one another.
pub(super) struct ReadAhead {
    remote: Arc<Remote>,
    window_bytes: u64,
    /// The one used last is last.
    windows: Mutex<Vec<Window>>,
}

impl ReadAhead {
    /// Holds up to [`WINDOWS`] windows, each of `window_bytes` or one frame.
    pub(super) fn new(remote: Arc<Remote>, window_bytes: usize) -> Self {
        Self { remote, window_bytes: window_bytes as u64, windows: Mutex::default() }
    }
}

impl Source for ReadAhead {
    fn read<'a>(&'a self, offset: u64, len: usize, scratch: &'a mut Vec<u8>) -> Result<&'a [u8]> {
        let size_bytes = self.remote.size_bytes();
        let end = offset.checked_add(len as u64).filter(|&end| end <= size_bytes);
        let wanted = offset..end.ok_or_else(|| Error::corrupt("a block lies past the end of its file"))?;
        if let Some(bytes) = self.remote.tail.get(&wanted) {
            return Ok(bytes);
        }
        let mut windows = self.windows.lock();
        let window = if let Some(hit) = windows.iter().position(|window| window.get(&wanted).is_some()) {
            windows.remove(hit)
        } else {
            let nexts = windows.iter().map(|window| window.next(&wanted, self.window_bytes));
            let continued = nexts.enumerate().rev().find_map(|(position, next)| Some((position, next?)));
            let (replaced, range) = continued.unzip();
            if let Some(position) = replaced.or((windows.len() == WINDOWS).then_some(0)) {
                windows.remove(position);
            }
            self.remote.window(range.map_or(wanted.clone(), |range| range.start..range.end.min(size_bytes)))?
        };
        window.get(&wanted).expect("a window holds what it was fetched for").clone_into(scratch);
        windows.push(window);
        Ok(scratch)
    }
}
