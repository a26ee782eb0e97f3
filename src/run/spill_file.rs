//! An operator's own temp file: plain bytes in frames of one size, so that any position can be found by arithmetic.

use std::fmt;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};
use std::sync::Arc;

use super::Cipher;
use crate::budget::{Budget, CancelToken, Reservation, Slab, TempUse, Tenancy};
use crate::error::{Error, ErrorKind, Result};
use crate::io::{Sink, Source, TempWriter};

/// With its trailer.
const FRAME_BYTES: usize = 16 << 10;
const MOST_WRITE_BYTES: usize = 512 << 10;
const AHEAD_FRAMES: u64 = 32;

/// A temp file for an operator's own sorts and joins: nameless, encrypted like any spill, and within the quota.
///
/// It is written once, by a [`SpillFileWriter`], and then read by any number of readers on any threads. Clones share
/// it, and it is gone with the last of them and of its readers. An [`io::Error`] from either wraps our [`Error`].
///
/// ```
/// use std::io::{Read, Seek, SeekFrom, Write};
///
/// let mut writer = overspill::SpillFile::create(&overspill::Budget::default())?;
/// writer.write_all(b"a sorted run")?;
/// let (mut reader, mut text) = (writer.finish()?.reader()?, String::new());
/// reader.seek(SeekFrom::Start(2))?;
/// reader.read_to_string(&mut text)?;
/// assert_eq!(text, "sorted run");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone)]
pub struct SpillFile(Arc<Stored>);

struct Stored {
    /// An empty file has none.
    source: Option<Box<dyn Source>>,
    cipher: Cipher,
    size_bytes: u64,
    charge: Reservation,
    /// Last, so that the file is gone when it ends.
    _tenancy: Tenancy,
}

/// A [`SpillFile`] that is being written. It buffers its writes in about a 64th of its budget, from 32 to 512 KiB.
///
/// A write that the quota refuses can be tried again. After any other error, drop it.
pub struct SpillFileWriter {
    file: TempWriter,
    cipher: Cipher,
    /// Whole frames on their way to the file, and then the plain bytes of the one that is being filled.
    frames: Slab<u8>,
    buffered_bytes: usize,
    /// Where the frame that is being filled begins.
    frame_start: usize,
    stored_bytes: u64,
    size_bytes: u64,
    is_broken: bool,
    charge: Reservation,
    tenancy: Tenancy,
}

/// A position in a [`SpillFile`]. It takes 16 KiB of the budget, and buffers its reads.
pub struct SpillFileReader {
    position: u64,
    /// The frame that was read last. It is in `plain`, unless that is empty.
    frame: Option<u64>,
    plain: Vec<u8>,
    _charge: Reservation,
    file: SpillFile,
}

fn payload_bytes(cipher: &Cipher) -> usize {
    FRAME_BYTES - cipher.trailer_bytes()
}

fn into_io(error: Error) -> io::Error {
    let kind = match error.kind() {
        ErrorKind::TempQuota => io::ErrorKind::QuotaExceeded,
        ErrorKind::DiskFull => io::ErrorKind::StorageFull,
        ErrorKind::Corrupt => io::ErrorKind::InvalidData,
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}

impl SpillFile {
    /// Starts an empty file in the budget's temp folder.
    pub fn create(budget: &Budget) -> Result<SpillFileWriter> {
        let tenancy = Tenancy::new(budget);
        let write_bytes = 1 << (budget.capacity_bytes() / 64).clamp(2 * FRAME_BYTES, MOST_WRITE_BYTES).ilog2();
        Ok(SpillFileWriter {
            charge: budget.hold(write_bytes, &CancelToken::new())?,
            file: TempWriter::create(budget, TempUse::Spill)?,
            cipher: Cipher::for_spill(budget.settings().encryption)?,
            frames: Slab::zeroed(write_bytes),
            buffered_bytes: 0,
            frame_start: 0,
            stored_bytes: 0,
            size_bytes: 0,
            is_broken: false,
            tenancy,
        })
    }

    /// How many bytes were written.
    pub fn size_bytes(&self) -> u64 {
        self.0.size_bytes
    }

    /// A reader at the start of the file.
    pub fn reader(&self) -> Result<SpillFileReader> {
        let _charge = self.0.charge.budget().hold(FRAME_BYTES, &CancelToken::new())?;
        Ok(SpillFileReader { position: 0, frame: None, plain: Vec::new(), _charge, file: self.clone() })
    }
}

impl SpillFileWriter {
    fn write_frames(&mut self) -> Result<()> {
        if self.is_broken {
            return Err(Error::new(ErrorKind::Io, "an earlier write to this spill file failed"));
        }
        self.tenancy.budget().tidy_disk_for(self.buffered_bytes as u64, &|| Ok(()))?;
        let written = self.file.append(&self.frames[..self.buffered_bytes]);
        // The quota refuses before anything is written.
        written.inspect_err(|error| self.is_broken = error.kind() != ErrorKind::TempQuota)?;
        self.stored_bytes += std::mem::take(&mut self.buffered_bytes) as u64;
        self.frame_start = 0;
        Ok(())
    }

    fn end_frame(&mut self) -> Result<()> {
        let end = self.buffered_bytes + self.cipher.trailer_bytes();
        let offset = self.stored_bytes + self.frame_start as u64;
        self.cipher.protect_in_place(offset, &mut self.frames[self.frame_start..end])?;
        (self.frame_start, self.buffered_bytes) = (end, end);
        Ok(())
    }

    /// How much more the frame that is being filled can take.
    #[inline]
    fn room_bytes(&self) -> usize {
        (self.frame_start + payload_bytes(&self.cipher)).min(self.frames.len()) - self.buffered_bytes
    }

    #[inline(never)]
    fn begin_frame(&mut self) -> Result<()> {
        if self.buffered_bytes > self.frame_start {
            self.end_frame()?;
        }
        if self.buffered_bytes == self.frames.len() { self.write_frames() } else { Ok(()) }
    }

    /// Writes what is still buffered, and gives the buffer's memory back.
    pub fn finish(mut self) -> Result<SpillFile> {
        if self.buffered_bytes > self.frame_start {
            self.end_frame()?;
        }
        self.write_frames()?;
        let source = if self.size_bytes > 0 { Some(self.file.finish()?) } else { None };
        let Self { cipher, size_bytes, mut charge, tenancy, frames, .. } = self;
        drop(frames);
        charge.shrink_to(size_of::<Stored>() + 128);
        Ok(SpillFile(Arc::new(Stored { source, cipher, size_bytes, charge, _tenancy: tenancy })))
    }
}

impl Write for SpillFileWriter {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.room_bytes() == 0 {
            self.begin_frame().map_err(into_io)?;
        }
        let taken = bytes.len().min(self.room_bytes());
        self.frames[self.buffered_bytes..][..taken].copy_from_slice(&bytes[..taken]);
        self.buffered_bytes += taken;
        self.size_bytes += taken as u64;
        Ok(taken)
    }

    /// Does nothing: nobody can read the file before [`SpillFileWriter::finish`].
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stored {
    fn plain_len(&self, frame: u64) -> usize {
        let payload_bytes = payload_bytes(&self.cipher) as u64;
        payload_bytes.min(self.size_bytes.saturating_sub(frame * payload_bytes)) as usize
    }

    /// Fills `plain` with a frame's payload. The same reader read the frame `previous` last.
    #[inline(never)]
    fn read(&self, frame: u64, previous: Option<u64>, plain: &mut [u8]) -> Result<()> {
        let (source, offset) = (self.source.as_ref().expect("a frame has a source"), frame * FRAME_BYTES as u64);
        // A file that is no longer cached is read a frame at a time, or far ahead by a reader that goes straight on.
        let frames = if previous == frame.checked_sub(1) { 2 * AHEAD_FRAMES } else { 1 };
        if frames == 1 || frame % AHEAD_FRAMES == 1 {
            source.read_ahead(offset..offset + frames * FRAME_BYTES as u64);
        }
        let mut scratch = Vec::new();
        let stored = source.read(offset, plain.len() + self.cipher.trailer_bytes(), &mut scratch)?;
        self.cipher.recover(offset, stored, plain)
    }
}

impl SpillFileReader {
    /// The frame that the position is in, and how far into it.
    #[inline]
    fn place(&self) -> (u64, usize) {
        let payload_bytes = payload_bytes(&self.file.0.cipher) as u64;
        (self.position / payload_bytes, (self.position % payload_bytes) as usize)
    }
}

impl BufRead for SpillFileReader {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.position >= self.file.size_bytes() {
            return Ok(&[]);
        }
        let (frame, start) = self.place();
        if self.frame != Some(frame) || self.plain.is_empty() {
            self.plain.resize(self.file.0.plain_len(frame), 0);
            self.file.0.read(frame, self.frame.take(), &mut self.plain).map_err(into_io)?;
            self.frame = Some(frame);
        }
        Ok(&self.plain[start..])
    }

    #[inline]
    fn consume(&mut self, bytes: usize) {
        self.position += bytes as u64;
    }
}

impl Read for SpillFileReader {
    #[inline]
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let read = match (out.len() >= FRAME_BYTES).then(|| self.place()) {
            // A whole frame is decrypted where it is wanted.
            Some((frame, 0)) if self.position < self.file.size_bytes() => {
                let out = &mut out[..self.file.0.plain_len(frame)];
                self.file.0.read(frame, self.frame.take(), out).map_err(into_io)?;
                self.frame = Some(frame);
                self.plain.clear();
                out.len()
            }
            _ => self.fill_buf()?.read(out)?,
        };
        self.consume(read);
        Ok(read)
    }
}

impl Seek for SpillFileReader {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(distance) => self.file.size_bytes().checked_add_signed(distance),
            SeekFrom::Current(distance) => self.position.checked_add_signed(distance),
        };
        let outside = || io::Error::new(io::ErrorKind::InvalidInput, "a seek to before the start of a spill file");
        self.position = position.ok_or_else(outside)?;
        Ok(self.position)
    }
}

impl fmt::Debug for SpillFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpillFile").field("size_bytes", &self.size_bytes()).finish_non_exhaustive()
    }
}

impl fmt::Debug for SpillFileWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpillFileWriter").field("size_bytes", &self.size_bytes).finish_non_exhaustive()
    }
}

impl fmt::Debug for SpillFileReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SpillFileReader").field("position", &self.position).finish_non_exhaustive()
    }
}
