//! A bounded view of a stream, which knows the line that it starts on.

use std::io::Read;

use memchr::{memchr2, memchr2_iter};

use super::source::Decoded;
use super::unreadable;
use crate::command::failure::{Failure, Result};

/// How much of a file decides its dialect and its types.
const SAMPLE_BYTES: usize = 1 << 20;
const READ_BYTES: usize = 128 << 10;

pub struct Window {
    stream: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    ended: bool,
    limit_bytes: usize,
    pub decoded: Decoded,
    /// The line of the first unread byte, from 1.
    pub line: u64,
}

impl Window {
    /// Reads the sample. `limit_bytes` is the most that one row may take.
    pub fn new(stream: Box<dyn Read>, decoded: Decoded, limit_bytes: usize) -> Result<Self> {
        let mut window = Self { stream, buffer: Vec::new(), start: 0, ended: false, limit_bytes, decoded, line: 1 };
        window.read(SAMPLE_BYTES)?;
        Ok(window)
    }

    /// A copy of up to `len` bytes in view, as if the file ended there.
    pub fn head(&self, len: usize) -> Self {
        let buffer = self.bytes()[..len.min(self.bytes().len())].to_vec();
        Self { stream: Box::new(std::io::empty()), buffer, start: 0, ended: true, ..*self }
    }

    /// The unread bytes in view.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        &self.buffer[self.start..]
    }

    /// Whether the end of the stream is in view.
    #[inline]
    pub fn ended(&self) -> bool {
        self.ended
    }

    pub fn limit_bytes(&self) -> usize {
        self.limit_bytes
    }

    /// Passes `len` bytes that hold `line_ends`, and returns them.
    #[inline]
    pub fn take(&mut self, len: usize, line_ends: u64) -> &[u8] {
        self.start += len;
        self.line += line_ends;
        &self.buffer[self.start - len..self.start]
    }

    /// Brings more into view, unless the limit is in view already. The view doubles, so rescanning it stays linear.
    pub fn widen(&mut self) -> Result<bool> {
        let in_view = self.bytes().len();
        let Some(room) = self.limit_bytes.checked_sub(in_view) else { return Ok(false) };
        self.read(in_view.min(room).max(READ_BYTES))?;
        Ok(true)
    }

    /// The length of the next line with its ending, or `None` if it is past the limit. Zero at the end of the stream.
    pub fn line_len(&mut self) -> Result<Option<usize>> {
        loop {
            match line_len(self.bytes(), self.ended) {
                None if self.widen()? => {}
                len => return Ok(len),
            }
        }
    }

    /// Passes the rest of a line, however long it is.
    pub fn skip_line(&mut self) -> Result<()> {
        loop {
            if let Some(len) = line_len(self.bytes(), self.ended) {
                self.take(len, 1);
                return Ok(());
            }
            // The last byte may be the first half of a CRLF.
            self.take(self.bytes().len().saturating_sub(1), 0);
            self.read(READ_BYTES)?;
        }
    }

    fn read(&mut self, wanted: usize) -> Result<()> {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.reserve_exact(wanted);
        match self.stream.by_ref().take(wanted as u64).read_to_end(&mut self.buffer) {
            Ok(len) => self.ended = len < wanted,
            Err(error) => {
                let line = self.line + line_ends(&self.buffer);
                return Err(Failure::new(unreadable(line, &error)));
            }
        }
        Ok(())
    }
}

/// The length of the first line with its LF, CRLF or CR. `None` if that depends on bytes to come.
#[inline]
pub fn line_len(bytes: &[u8], ended: bool) -> Option<usize> {
    let Some(at) = memchr2(b'\n', b'\r', bytes) else { return ended.then_some(bytes.len()) };
    match bytes[at..] {
        [b'\r', b'\n', ..] => Some(at + 2),
        [b'\r'] if !ended => None,
        _ => Some(at + 1),
    }
}

pub fn line_ends(bytes: &[u8]) -> u64 {
    memchr2_iter(b'\n', b'\r', bytes).filter(|&at| !bytes[at..].starts_with(b"\r\n")).count() as u64
}
