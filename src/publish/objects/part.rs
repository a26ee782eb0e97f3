//! The bytes of one request to S3, held within the budget.
//!
//! S3 takes no part under 5 MiB, which is more than the least budget, and the client sends only bytes that it can
//! address. So a part that leaves memory goes on in the clear, in a nameless temp file that is mapped while it is sent.
//! A budget that encrypts its spills allows that only when the part would take more than a third of it.

use bytes::Bytes;
use object_store::PutPayload;

use crate::budget::{Budget, CancelToken, Encryption, Purpose, Reservation, Share, SpillReads, TempUse};
use crate::error::Result;
use crate::io::{Sink, Source, TempWriter};

const CHUNK_BYTES: usize = 64 << 10;

pub(super) struct Part {
    chunks: Vec<Vec<u8>>,
    spare: Vec<Reservation>,
    /// For chunks that must be in memory, even if others have to spill for them.
    charge: Reservation,
    overflow: Option<TempWriter>,
    len: usize,
}

impl Part {
    pub(super) fn new(budget: &Budget) -> Self {
        Self {
            chunks: Vec::new(),
            spare: Vec::new(),
            charge: Reservation::empty(budget, Purpose::Handle),
            overflow: None,
            len: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    /// `full_bytes` is the size that this part can grow to.
    pub(super) fn append(&mut self, mut bytes: &[u8], full_bytes: usize) -> Result<()> {
        self.len += bytes.len();
        while !bytes.is_empty() {
            if let Some(file) = &mut self.overflow {
                return file.append(bytes);
            }
            match self.chunks.last_mut().filter(|chunk| chunk.len() < CHUNK_BYTES) {
                Some(chunk) => {
                    let (now, later) = bytes.split_at(bytes.len().min(CHUNK_BYTES - chunk.len()));
                    chunk.extend_from_slice(now);
                    bytes = later;
                }
                None => self.grow(full_bytes)?,
            }
        }
        Ok(())
    }

    fn grow(&mut self, full_bytes: usize) -> Result<()> {
        let budget = self.charge.budget().clone();
        let settings = budget.settings();
        let is_kept_off_disk = settings.encryption != Encryption::None && full_bytes <= settings.memory_bytes / 3;
        if let Some(charge) = budget.try_reserve_within(CHUNK_BYTES, Share::Uploads) {
            self.spare.push(charge);
        } else if settings.spill_reads == SpillReads::Mapped && !is_kept_off_disk {
            self.overflow = Some(TempWriter::create(&budget, TempUse::Spill)?);
            return Ok(());
        } else {
            self.charge.absorb(budget.hold(CHUNK_BYTES, &CancelToken::new())?);
        }
        self.chunks.push(Vec::with_capacity(CHUNK_BYTES));
        Ok(())
    }

    /// Gives the bytes to `send`, and is empty afterwards.
    pub(super) fn send<T>(&mut self, send: impl FnOnce(PutPayload) -> Result<T>) -> Result<T> {
        let empty = Self::new(self.charge.budget());
        let Self { chunks, spare: _spare, charge: _charge, overflow, .. } = std::mem::replace(self, empty);
        let mapped = overflow.map(TempWriter::finish).transpose()?.map(|file| Bytes::from_owner(Mapped(file)));
        send(chunks.into_iter().map(Bytes::from).chain(mapped).collect())
    }
}

struct Mapped(Box<dyn Source>);

impl AsRef<[u8]> for Mapped {
    fn as_ref(&self) -> &[u8] {
        self.0.as_slice().expect("a part overflows only where temp files are mapped")
    }
}
