//! Reading several frames of a database with one system call, once they are asked for in order.

use std::ops::Range;

use crate::error::Result;
use crate::io::Source;

const LEAST_BYTES: u64 = 4 << 10;
/// So much of the index or a filter may lie between two frames that follow each other.
const SLACK_BYTES: u64 = 2 << 10;

/// One reader's recent part of one run.
#[derive(Default)]
pub(crate) struct Window {
    run_bytes: u64,
    /// The frame that was asked for last.
    last: Range<u64>,
    start: u64,
    bytes: Vec<u8>,
}

impl Window {
    pub(in crate::run) const MOST_BYTES: usize = 16 << 10;

    /// Begins to serve another run.
    pub(in crate::run) fn reset(&mut self, run_bytes: u64) {
        self.bytes.clear();
        (self.run_bytes, self.last) = (run_bytes, u64::MAX..u64::MAX);
    }

    /// Says that the frames from `offset` on will be read.
    pub(in crate::run) fn expect(&mut self, offset: u64) {
        self.last = offset..offset;
    }

    #[inline]
    pub(super) fn holds(&self, frame: &Range<u64>) -> bool {
        self.start <= frame.start && frame.end <= self.start + self.bytes.len() as u64
    }

    /// Says that the reader has got this frame elsewhere.
    #[inline]
    pub(super) fn pass(&mut self, frame: Range<u64>) {
        self.last = frame;
    }

    /// The frame's bytes, unless it is far from the last and so is best read alone.
    #[inline]
    pub(super) fn fetch(&mut self, source: &dyn Source, frame: Range<u64>) -> Result<Option<&[u8]>> {
        let last = std::mem::replace(&mut self.last, frame.clone());
        if !self.holds(&frame) {
            let follows = |end: u64, start: u64| start.checked_sub(end).is_some_and(|gap| gap <= SLACK_BYTES);
            let len = (2 * self.bytes.len() as u64).clamp(LEAST_BYTES, Self::MOST_BYTES as u64);
            let wanted = match (follows(last.end, frame.start), follows(frame.end, last.start)) {
                _ if frame.end - frame.start > len || frame.end > self.run_bytes => return Ok(None),
                (true, _) => frame.start..self.run_bytes.min(frame.start.saturating_add(len)),
                (_, true) => frame.end.saturating_sub(len)..frame.end,
                _ => return Ok(None),
            };
            self.start = wanted.start;
            let read = source.read_into(wanted.start, (wanted.end - wanted.start) as usize, &mut self.bytes);
            read.inspect_err(|_| self.bytes.clear())?;
        }
        Ok(Some(&self.bytes[(frame.start - self.start) as usize..(frame.end - self.start) as usize]))
    }
}
