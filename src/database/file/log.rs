//! The log: one extent, filled with zeros beforehand, so that a commit's sync changes no metadata.
//!
//! ```text
//! record = head  body  trailer  padding                      to a multiple of 8 bytes
//! head   = body_len:u32le  synced:u32le  previous:u32le  nonce:12  check:u32le
//! ```
//!
//! `check` is a CRC-32 of the log's salt, the record's offset and the rest of the head. `previous` is the check of the
//! record before, and the nonce counts up from a random start. So no stale record parses, whether from an earlier use
//! of the extent or from behind one that was torn. The trailer is a CRC-32 of head and body, or the GCM tag of an
//! encrypted body.
//!
//! `synced` is how much of the log was durable before the record was written. If a record fails its check, and a later
//! one says that it had been synced, it is damaged. Otherwise a crash tore it, and the log ends there. Closing adds a
//! record with no body, which says that the last commit was synced.

use std::ops::Range;

use ring::aead::{Aad, LessSafeKey, Nonce, Tag};

use super::area::Storage;
use super::disk::Barrier;
use super::header::Place;
use super::opened::OpenFile;
use crate::error::Result;
use crate::io::random_bytes;

const HEAD_BYTES: usize = 28;
const ALIGNMENT: usize = 8;
/// A reader holds one at a time.
pub(crate) const MOST_BODY_BYTES: usize = 1 << 20;
/// A reader that is up to date looks at the first, and one that is far behind reads in ever larger pieces.
const WINDOW_BYTES: Range<usize> = 512..128 << 10;

struct Head {
    body_len: usize,
    synced: u64,
    previous: u32,
    check: u32,
}

impl Head {
    fn of(bytes: &[u8]) -> Self {
        let word = |at: usize| u32::from_le_bytes(bytes.as_chunks().0[at]);
        Self { body_len: word(0) as usize, synced: word(1).into(), previous: word(2), check: word(6) }
    }
}

/// How hard to look for signs of damage where the log seems to end.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scrutiny {
    /// All the rest of the extent is searched.
    Full,
    /// Only if what lies there looks like a part of a record.
    WhenInDoubt,
}

pub(crate) struct Log {
    pub place: Place,
    key: Option<Box<LessSafeKey>>,
    /// Where the records end, and how far they are durable. Both count from the log's start.
    end: u64,
    synced: u64,
    previous: u32,
    /// Whether the last record has a body. If so, no later record yet says that this commit was synced.
    ends_in_commit: bool,
    /// Random at first, so that even a copy of the file never repeats one.
    next_nonce: u128,
}

impl Log {
    pub(crate) fn new(place: Place, storage: &Storage) -> Result<Self> {
        let key = storage.key.as_ref().map(|key| Box::new(key.secret.aes_key("log", &place.salt)));
        let (previous, next_nonce) = (crc32fast::hash(&place.salt), u128::from_le_bytes(random_bytes()?));
        Ok(Self { place, key, end: 0, synced: 0, previous, ends_in_commit: false, next_nonce })
    }

    fn trailer_bytes(&self) -> usize {
        if self.key.is_some() { 16 } else { 4 }
    }

    fn record_bytes(&self, body_len: usize) -> usize {
        (HEAD_BYTES + body_len + self.trailer_bytes()).next_multiple_of(ALIGNMENT)
    }

    /// Whether such a record would leave `spare_bytes`, and room to close the log.
    pub(crate) fn has_room(&self, body_len: usize, spare_bytes: u64) -> bool {
        let needed = (self.record_bytes(body_len) + self.record_bytes(0)) as u64 + spare_bytes;
        body_len <= MOST_BODY_BYTES && self.end + needed <= self.place.len
    }

    fn check_of(&self, offset: u64, head: &[u8]) -> u32 {
        let mut checked = [0; 16 + 8 + HEAD_BYTES - 4];
        checked[..16].copy_from_slice(&self.place.salt);
        checked[16..24].copy_from_slice(&offset.to_le_bytes());
        checked[24..].copy_from_slice(&head[..HEAD_BYTES - 4]);
        crc32fast::hash(&checked)
    }

    /// Writes a record whose body is these parts. The caller has seen that there is room.
    pub(crate) fn append(&mut self, file: &OpenFile, parts: &[&[u8]]) -> Result<()> {
        let body_len = parts.iter().map(|part| part.len()).sum();
        let mut record = Vec::with_capacity(self.record_bytes(body_len));
        record.extend([body_len as u32, self.synced as u32, self.previous].map(u32::to_le_bytes).as_flattened());
        self.next_nonce = self.next_nonce.wrapping_add(1);
        record.extend(&self.next_nonce.to_le_bytes()[..12]);
        let check = self.check_of(self.end, &record);
        record.extend(check.to_le_bytes());
        parts.iter().for_each(|part| record.extend_from_slice(part));
        let (head, body) = record.split_at_mut(HEAD_BYTES);
        match &self.key {
            Some(key) => {
                let tag = key.seal_in_place_separate_tag(nonce_in(head), Aad::from(&*head), body);
                record.extend_from_slice(tag.expect("a record is short enough").as_ref());
            }
            None => {
                let check = body_check(check, body);
                record.extend(check);
            }
        }
        record.resize(self.record_bytes(body_len), 0);
        file.write(self.place.offset + self.end, &record)?;
        (self.end, self.previous, self.ends_in_commit) = (self.end + record.len() as u64, check, body_len > 0);
        Ok(())
    }

    pub(crate) fn is_synced(&self) -> bool {
        self.synced == self.end || !self.ends_in_commit
    }

    pub(crate) fn sync(&mut self, file: &OpenFile, barrier: Barrier) -> Result<()> {
        file.sync(barrier).map(|()| self.synced = self.end)
    }

    /// Makes what has been read durable. The records that no later one vouches for are written again first: after a
    /// failed sync, the system may show bytes that it will never write.
    pub(crate) fn secure(&mut self, file: &OpenFile) -> Result<()> {
        let (mut bytes, unsure) = (Vec::new(), if self.ends_in_commit { self.synced..self.end } else { 0..0 });
        for start in unsure.clone().step_by(WINDOW_BYTES.end) {
            bytes.resize(WINDOW_BYTES.end.min((unsure.end - start) as usize), 0);
            file.read(self.place.offset + start, &mut bytes)?;
            file.write(self.place.offset + start, &bytes)?;
        }
        self.sync(file, Barrier::Recovery)
    }

    /// Says that all of it is synced. If this record is lost, the log only looks as it does after a crash.
    pub(crate) fn close(&mut self, file: &OpenFile) -> Result<()> {
        let has_room = self.end + self.record_bytes(0) as u64 <= self.place.len;
        if self.ends_in_commit && self.synced == self.end && has_room { self.append(file, &[]) } else { Ok(()) }
    }

    /// Gives `take` the body of each further record, for as long as it returns true. It is also told whether the file
    /// has been read since its last call.
    pub(crate) fn read_on(
        &mut self,
        file: &OpenFile,
        scrutiny: Scrutiny,
        mut take: impl FnMut(&[u8], bool) -> Result<bool>,
    ) -> Result<()> {
        // A writer may have been in the middle of the record that seemed damaged.
        let mut doubted = None;
        loop {
            let mut window = Window { file, place: self.place, start: 0, bytes: Vec::new(), is_fresh: false };
            while let Some(head) = self.next_head(&mut window)? {
                let record = window.get(self.end, self.record_bytes(head.body_len))?.unwrap_or_default();
                if !self.open_record(&head, record) {
                    break;
                }
                let is_fresh = head.body_len > 0 && std::mem::take(&mut window.is_fresh);
                let body = &window.get(self.end, HEAD_BYTES + head.body_len)?.unwrap_or_default()[HEAD_BYTES..];
                if !body.is_empty()
                    && !take(body, is_fresh).map_err(|error| file.locate(self.place.offset + self.end, error))?
                {
                    return Ok(());
                }
                self.end += self.record_bytes(head.body_len) as u64;
                (self.previous, self.ends_in_commit) = (head.check, head.body_len > 0);
                self.synced = head.synced.min(self.end);
            }
            if !self.is_end_damaged(&mut window, scrutiny)? {
                return Ok(());
            } else if doubted.replace(self.end) == Some(self.end) {
                return Err(file.damaged(self.place.offset + self.end, "a record of the log fails its check"));
            }
        }
    }

    fn next_head(&self, window: &mut Window<'_>) -> Result<Option<Head>> {
        let Some(bytes) = window.get(self.end, HEAD_BYTES)? else { return Ok(None) };
        let head = Head::of(bytes);
        let is_sound = head.previous == self.previous && head.check == self.check_of(self.end, bytes);
        Ok((is_sound && head.body_len <= MOST_BODY_BYTES).then_some(head))
    }

    /// Whether the body passes its check. It is decrypted where it lies.
    fn open_record(&self, head: &Head, record: &mut [u8]) -> bool {
        let Some((head_bytes, rest)) = record.split_at_mut_checked(HEAD_BYTES) else { return false };
        let (body, trailer) = rest[..head.body_len + self.trailer_bytes()].split_at_mut(head.body_len);
        let Some(key) = &self.key else { return body_check(head.check, body) == *trailer };
        let Ok(tag) = Tag::try_from(&*trailer) else { return false };
        key.open_in_place_separate_tag(nonce_in(head_bytes), Aad::from(&*head_bytes), tag, body, 0..).is_ok()
    }

    /// Whether a later record says that the log was synced past where it seems to end.
    fn is_end_damaged(&self, window: &mut Window<'_>, scrutiny: Scrutiny) -> Result<bool> {
        let Some(bytes) = window.get(self.end, HEAD_BYTES)? else { return Ok(false) };
        // With one field damaged, the other still gives a head away.
        let mut mended = bytes.to_vec();
        mended[8..12].copy_from_slice(&self.previous.to_le_bytes());
        let is_in_doubt = *bytes == *mended || Head::of(bytes).check == self.check_of(self.end, &mended);
        if scrutiny == Scrutiny::WhenInDoubt && !is_in_doubt {
            return Ok(false);
        }
        for offset in (self.end..).step_by(ALIGNMENT).skip(1) {
            let Some(bytes) = window.get(offset, HEAD_BYTES)? else { break };
            let head = Head::of(bytes);
            if (self.end + 1..=offset).contains(&head.synced) && head.check == self.check_of(offset, bytes) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

fn nonce_in(head: &[u8]) -> Nonce {
    Nonce::assume_unique_for_key(*head[12..].first_chunk().expect("a head has a nonce"))
}

fn body_check(head_check: u32, body: &[u8]) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(head_check);
    hasher.update(body);
    hasher.finalize().to_le_bytes()
}

/// The part of the log that was read last.
struct Window<'a> {
    file: &'a OpenFile,
    place: Place,
    start: u64,
    bytes: Vec<u8>,
    is_fresh: bool,
}

impl Window<'_> {
    /// `None` past the end of the log's extent.
    #[inline]
    fn get(&mut self, offset: u64, len: usize) -> Result<Option<&mut [u8]>> {
        let Some(rest) = self.place.len.checked_sub(offset).filter(|&rest| rest >= len as u64) else { return Ok(None) };
        if offset < self.start || offset + len as u64 > self.start + self.bytes.len() as u64 {
            let wanted = (4 * self.bytes.len()).clamp(WINDOW_BYTES.start, WINDOW_BYTES.end).max(len);
            self.bytes.resize((wanted as u64).min(rest) as usize, 0);
            (self.start, self.is_fresh) = (offset, true);
            self.file.read(self.place.offset + offset, &mut self.bytes)?;
        }
        Ok(Some(&mut self.bytes[(offset - self.start) as usize..][..len]))
    }
}
