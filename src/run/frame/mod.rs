//! Frames: the unit that is compressed, protected, written and read.
//!
//! ```text
//! frame       = payload  trailer          a 16-byte GCM tag over the encrypted payload, or a CRC-32
//! address     = offset:varint  payload_len:varint  plain_len:varint
//! large value = (payload_len:u32le  frame)*       each 32 KiB of the value, and then the rest
//! ```
//!
//! A frame does not describe itself: its address does, from a frame that was checked before. The payload is zstd
//! exactly when it is shorter than the plain bytes. So the address `(8192, 1500, 4000)` is a block of 4,000 bytes,
//! compressed to 1,500 and stored from byte 8,192 on. Moved anywhere else, it fails its check.

pub(super) mod cipher;
mod compression;
pub(super) mod secret;
mod window;

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use self::compression::{Compressor, decompress};
pub(super) use self::window::Window;
use super::Cipher;
use crate::budget::{Budget, Compression, Slab, prefetch};
use crate::codec::{Reader, put_varint};
use crate::error::{Error, Result};
use crate::io::{BlockId, Sink, Source};

/// No frame holds more. The largest is an index block with two of the longest keys.
const MOST_PLAIN_BYTES: usize = 96 << 10;
pub(super) const PIECE_BYTES: usize = 32 << 10;
/// The processor follows a longer frame by itself.
const PREFETCHED_LINES: usize = 40;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct FrameAddress {
    offset: u64,
    payload_len: u32,
    plain_len: u32,
}

impl FrameAddress {
    pub(crate) fn encode(&self, out: &mut Vec<u8>) {
        for number in [self.offset, self.payload_len.into(), self.plain_len.into()] {
            put_varint(out, number);
        }
    }

    #[inline]
    pub(crate) fn decode(reader: &mut Reader<'_>) -> Result<Self> {
        Ok(Self { offset: reader.varint()?, payload_len: reader.varint()?, plain_len: reader.varint()? })
    }

    #[inline]
    pub(super) fn new(offset: u64, payload_len: u32, plain_len: u32) -> Self {
        Self { offset, payload_len, plain_len }
    }

    /// For bytes that are no frame.
    pub(super) fn raw(offset: u64, len: u32) -> Self {
        Self { offset, payload_len: len, plain_len: len }
    }

    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.offset
    }

    #[inline]
    pub(super) fn payload_len(&self) -> usize {
        self.payload_len as usize
    }

    #[inline]
    pub(crate) fn plain_len(&self) -> usize {
        self.plain_len as usize
    }
}

/// How a frame will be read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reading {
    Singly,
    InBulk,
}

/// Writes the frames of one file.
pub(crate) struct FrameWriter<S> {
    sink: S,
    cipher: Cipher,
    compressor: Compressor,
    buffer: Slab<u8>,
    buffered: usize,
    /// Every write but a file's last is of this size, which lets the kernel cache the file in large pages.
    write_bytes: usize,
    flushed_bytes: u64,
    /// Whether what is only read in bulk is compressed whatever the setting: whole pieces of large values, and blocks
    /// for scans. No lookup pays for that.
    pub(crate) compresses_bulk: bool,
}

impl<S: Sink> FrameWriter<S> {
    /// The caller has reserved a workspace, or as much memory.
    #[cfg(any(test, fuzzing, feature = "publish"))]
    pub(crate) fn new(sink: S, cipher: Cipher, budget: &Budget, compression: Compression) -> Self {
        Self::reusing(Slab::default(), sink, cipher, budget, compression)
    }

    /// Takes the buffer of an earlier writer, if it had one, whose pages need not be faulted in again.
    pub(crate) fn reusing(
        buffer: Slab<u8>,
        sink: S,
        cipher: Cipher,
        budget: &Budget,
        compression: Compression,
    ) -> Self {
        let write_bytes = budget.settings().write_buffer_bytes();
        let buffer_bytes = write_bytes + MOST_PLAIN_BYTES + 32;
        let buffer = if buffer.len() == buffer_bytes { buffer } else { Slab::zeroed(buffer_bytes) };
        let compressor = Compressor::new(budget, compression);
        Self { sink, cipher, compressor, buffer, buffered: 0, write_bytes, flushed_bytes: 0, compresses_bulk: false }
    }

    pub(crate) fn cipher(&self) -> &Cipher {
        &self.cipher
    }

    /// The length of the file so far.
    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.flushed_bytes + self.buffered as u64
    }

    pub(super) fn is_compressing(&self) -> bool {
        self.compressor.is_active()
    }

    pub(crate) fn write(&mut self, plain: &[u8]) -> Result<FrameAddress> {
        self.write_after(0, plain, Reading::Singly)
    }

    pub(super) fn write_for(&mut self, plain: &[u8], reading: Reading) -> Result<FrameAddress> {
        self.write_after(0, plain, reading)
    }

    /// Writes the next piece of a large value. All but the last are [`PIECE_BYTES`] long.
    pub(super) fn write_piece(&mut self, plain: &[u8]) -> Result<()> {
        let reading = if plain.len() == PIECE_BYTES { Reading::InBulk } else { Reading::Singly };
        self.write_after(size_of::<u32>(), plain, reading).map(drop)
    }

    /// Writes a frame after the first `header_len` bytes of its payload's length.
    fn write_after(&mut self, header_len: usize, plain: &[u8], reading: Reading) -> Result<FrameAddress> {
        Error::check_size("block size", plain.len(), MOST_PLAIN_BYTES)?;
        let offset = self.offset() + header_len as u64;
        let payload = match self.compresses_bulk && reading == Reading::InBulk {
            true => self.compressor.shrink_now(plain, false),
            false => self.compressor.shrink(plain),
        };
        let address = FrameAddress { offset, payload_len: payload.len() as u32, plain_len: plain.len() as u32 };
        let total = header_len + payload.len() + self.cipher.trailer_bytes();
        let (header, frame) = self.buffer[self.buffered..][..total].split_at_mut(header_len);
        header.copy_from_slice(&address.payload_len.to_le_bytes()[..header_len]);
        self.cipher.protect(offset, payload, frame)?;
        self.advance(total)?;
        // The cipher waits until its frame is copied, so the next frame's place loads while that block is built.
        self.buffer[self.buffered..].iter().take(total).step_by(64).take(PREFETCHED_LINES).map(Some).for_each(prefetch);
        Ok(address)
    }

    /// Writes bytes that protect themselves.
    pub(super) fn write_raw(&mut self, bytes: &[u8]) -> Result<()> {
        bytes.chunks(PIECE_BYTES).try_for_each(|piece| {
            self.buffer[self.buffered..][..piece.len()].copy_from_slice(piece);
            self.advance(piece.len())
        })
    }

    fn advance(&mut self, bytes: usize) -> Result<()> {
        self.buffered += bytes;
        if self.buffered >= self.write_bytes { self.flush(self.write_bytes) } else { Ok(()) }
    }

    fn flush(&mut self, bytes: usize) -> Result<()> {
        let started = Instant::now();
        self.sink.append(&self.buffer[..bytes])?;
        self.compressor.note_write(bytes, started.elapsed());
        self.buffer.copy_within(bytes..self.buffered, 0);
        self.buffered -= bytes;
        self.flushed_bytes += bytes as u64;
        Ok(())
    }

    #[cfg(any(test, fuzzing, feature = "publish"))]
    pub(crate) fn finish(self) -> Result<S> {
        self.finish_with_buffer().map(|(sink, _)| sink)
    }

    pub(crate) fn finish_with_buffer(mut self) -> Result<(S, Slab<u8>)> {
        self.flush(self.buffered)?;
        Ok((self.sink, self.buffer))
    }
}

/// Reads the frames of one file.
pub(crate) struct FrameReader {
    source: Box<dyn Source>,
    cipher: Cipher,
    /// Unique within the process.
    pub(super) id: u64,
    is_read_by_calls: bool,
}

impl FrameReader {
    pub(crate) fn new(source: Box<dyn Source>, cipher: Cipher) -> Self {
        static NEXT_ID: AtomicU64 = AtomicU64::new(1);
        let is_read_by_calls = source.cache().is_some() && source.addressable(0, 1).is_none();
        Self { source, cipher, id: NEXT_ID.fetch_add(1, Relaxed), is_read_by_calls }
    }

    #[inline]
    pub(super) fn cipher(&self) -> &Cipher {
        &self.cipher
    }

    #[inline]
    pub(super) fn source(&self) -> &dyn Source {
        &*self.source
    }

    /// Starts loading the beginning of a frame, if the file is mapped.
    pub(super) fn prefetch(&self, address: FrameAddress) {
        let frame = self.source.addressable(address.offset, address.payload_len as usize + self.cipher.trailer_bytes());
        let frame = frame.unwrap_or_default();
        frame.iter().step_by(64).take(PREFETCHED_LINES).chain(frame.last()).map(Some).for_each(prefetch);
    }

    /// Whether frames come from a database by system calls, so that a [`Window`] saves some.
    #[inline]
    pub(super) fn is_read_by_calls(&self) -> bool {
        self.is_read_by_calls
    }

    #[inline]
    pub(super) fn is_mapped_database(&self) -> bool {
        !self.is_read_by_calls && self.source.cache().is_some()
    }

    /// Replaces the contents of `plain`.
    pub(super) fn read(&self, address: FrameAddress, plain: &mut Vec<u8>, window: Option<&mut Window>) -> Result<()> {
        if address.plain_len() > MOST_PLAIN_BYTES {
            return Err(Error::corrupt("a block is too long"));
        }
        // Nearly exact, because cursors are charged for their largest block. The next is seldom much larger.
        if address.plain_len() + self.cipher.trailer_bytes() > plain.capacity() {
            *plain = Vec::with_capacity(address.plain_len() + 192);
        }
        let id = BlockId { run: self.id, offset: address.offset };
        let frame =
            address.offset..address.offset.saturating_add((address.payload_len() + self.cipher.trailer_bytes()) as u64);
        let window = window.filter(|_| self.is_read_by_calls && address.payload_len <= address.plain_len);
        // A plain frame is copied from a mapping or a window as quickly as from the cache.
        let is_plain = address.payload_len == address.plain_len && !self.cipher.encrypts();
        let is_at_hand = !self.is_read_by_calls || window.as_ref().is_some_and(|window| window.holds(&frame));
        let cache = if is_plain && is_at_hand { None } else { self.source.cache() };
        if cache.and_then(|cache| cache.get(id, |block| block.clone_into(plain))).is_some() {
            window.into_iter().for_each(|window| window.pass(frame.clone()));
            return Ok(());
        }
        match window.map_or(Ok(None), |window| window.fetch(&*self.source, frame))? {
            None if address.payload_len == address.plain_len => {
                self.read_uncompressed(address.offset, address.plain_len(), plain)?
            }
            fetched => {
                plain.resize(address.plain_len(), 0);
                match fetched {
                    Some(frame) => self.recover(address.offset, frame, plain)?,
                    None => self.read_exact(address.offset, address.payload_len(), plain)?,
                }
            }
        }
        cache.inspect(|cache| cache.offer(id, plain));
        Ok(())
    }

    /// A source that must copy the frame copies it into `plain`, where it is checked.
    #[inline]
    fn read_uncompressed(&self, offset: u64, len: usize, plain: &mut Vec<u8>) -> Result<()> {
        let frame_len = len + self.cipher.trailer_bytes();
        let lines = self.source.addressable(offset, frame_len).unwrap_or_default().chunks(64);
        lines.take(PREFETCHED_LINES).for_each(|line| prefetch(line.first()));
        self.source.read_into(offset, frame_len, plain)?;
        let (payload, trailer) = plain.split_at_mut(len);
        self.cipher.recover_in_place(offset, payload, trailer).map_err(|error| self.source.locate(offset, error))?;
        plain.truncate(len);
        Ok(())
    }

    /// Fills `plain` from the piece at `offset`, and returns the offset of the next.
    pub(super) fn read_piece(&self, offset: u64, plain: &mut [u8]) -> Result<u64> {
        let mut scratch = Vec::new();
        let header = self.source.read(offset, size_of::<u32>(), &mut scratch)?;
        let payload_len = u32::from_le_bytes(Reader::new(header, "a large value").array()?);
        let offset = offset + size_of::<u32>() as u64;
        self.read_exact(offset, payload_len as usize, plain)?;
        Ok(offset + u64::from(payload_len) + self.cipher.trailer_bytes() as u64)
    }

    fn read_exact(&self, offset: u64, payload_len: usize, plain: &mut [u8]) -> Result<()> {
        if payload_len > plain.len() {
            return Err(self.source.locate(offset, Error::corrupt("a block is longer than its contents")));
        }
        let mut scratch = Vec::new();
        let frame = self.source.read(offset, payload_len + self.cipher.trailer_bytes(), &mut scratch)?;
        frame.chunks(64).take(PREFETCHED_LINES).for_each(|line| prefetch(line.first()));
        self.recover(offset, frame, plain)
    }

    /// Checks a frame whose payload is no longer than `plain`, and fills that from it.
    #[inline]
    fn recover(&self, offset: u64, frame: &[u8], plain: &mut [u8]) -> Result<()> {
        let payload_len = frame.len() - self.cipher.trailer_bytes();
        let recovered = match payload_len == plain.len() {
            true => self.cipher.recover(offset, frame, plain),
            false => decompress(payload_len, |packed| self.cipher.recover(offset, frame, packed), plain),
        };
        recovered.map_err(|error| self.source.locate(offset, error))
    }
}
