//! The short way into a buffer, for records whose keys are all new: a rising key, or a row with a rising ID and
//! its index entries.
//!
//! They are encoded once, as they will lie in the arena, and arrive there in one copy. None is looked for. A set with
//! any other record, such as a late row or a deletion, goes the [ordinary way](super::write), and the next may come
//! this way again. Both leave the same bytes, so readers, rollbacks and spills cannot tell them apart.

use super::record::{HEADER_BYTES, Head, IN_CHUNK_VALUE_BYTES, LaneId, record_bytes};
use super::{Buffer, order};
use crate::records::change::{Change, Parts, Write, Writes, table_hash};
use crate::records::space::{Moment, Space};
use crate::run::wide_key_prefix;

/// What a record does to its key.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Put,
    /// As [`Change::Insert`].
    Insert,
    /// The value goes on with the tail that the set is written with.
    PutWithTail,
    Delete,
}

/// Where a record's key and value lie among the bytes of its set.
#[derive(Clone, Copy)]
pub(in crate::records) struct Placed {
    pub space: Space,
    start: usize,
    key_end: usize,
    end: usize,
    pub hash: Option<u32>,
    action: Action,
    /// In the buffer that is being tried.
    lane: LaneId,
}

#[derive(Clone, Copy)]
struct Addition {
    space: Space,
    start: usize,
    end: usize,
    hash: Option<u32>,
    change: i64,
}

/// Records that are written together. In each space deletions come first, and no key is given two values.
#[derive(Default)]
pub(in crate::records) struct Encoded {
    /// Each record, after room for its header.
    bytes: Vec<u8>,
    pub records: Vec<Placed>,
    count_keys: Vec<u8>,
    /// Written last, since they wait longest: for a place in the hash table, and then for the record that it names.
    additions: Vec<Addition>,
}

impl Encoded {
    /// `key` and then `value` append their bytes.
    #[inline(always)]
    pub(in crate::records) fn push(
        &mut self,
        space: Space,
        action: Action,
        key: impl FnOnce(&mut Vec<u8>),
        value: impl FnOnce(&mut Vec<u8>),
    ) {
        self.bytes.extend_from_slice(&[0; HEADER_BYTES]);
        let start = self.bytes.len();
        key(&mut self.bytes);
        let key_end = self.bytes.len();
        value(&mut self.bytes);
        self.records.push(Placed { space, start, key_end, end: self.bytes.len(), hash: None, action, lane: 0 });
    }

    #[inline(always)]
    pub(in crate::records) fn push_addition(&mut self, space: Space, key: &[u8], hash: Option<u32>, change: i64) {
        let start = self.count_keys.len();
        self.count_keys.extend_from_slice(key);
        self.additions.push(Addition { space, start, end: self.count_keys.len(), hash, change });
    }

    #[inline(always)]
    pub(in crate::records) fn key(&self, record: &Placed) -> &[u8] {
        &self.bytes[record.start..record.key_end]
    }

    #[inline]
    pub(in crate::records) fn len(&self) -> usize {
        self.records.len() + self.additions.len()
    }

    #[inline]
    pub(in crate::records) fn has_deletions(&self) -> bool {
        self.records.iter().any(|record| record.action == Action::Delete)
    }

    #[inline]
    pub(in crate::records) fn size_bytes(&self) -> usize {
        self.bytes.len() + self.count_keys.len()
    }

    #[inline]
    pub(in crate::records) fn memory_bytes(&self) -> usize {
        let lists = self.records.capacity() * size_of::<Placed>() + self.additions.capacity() * size_of::<Addition>();
        self.bytes.capacity() + self.count_keys.capacity() + lists
    }

    #[inline]
    pub(in crate::records) fn clear(&mut self) {
        self.bytes.clear();
        self.records.clear();
        self.count_keys.clear();
        self.additions.clear();
    }

    #[inline(always)]
    pub(in crate::records) fn writes<'a>(&'a self, tail: &'a [u8]) -> impl Writes<'a> {
        (0..self.len()).map(
            #[inline(always)]
            move |position| {
                let Some(record) = self.records.get(position) else {
                    let Addition { space, start, end, hash, change } = self.additions[position - self.records.len()];
                    return Write { space, key: &self.count_keys[start..end], change: Change::Add(change), hash };
                };
                let value = &self.bytes[record.key_end..record.end];
                let change = match record.action {
                    Action::Put => Change::Put(Parts(&[], value)),
                    Action::Insert => Change::Insert(Parts(&[], value)),
                    Action::PutWithTail => Change::Put(Parts(value, tail)),
                    Action::Delete => Change::Delete,
                };
                Write { space: record.space, key: self.key(record), change, hash: record.hash }
            },
        )
    }
}

impl Buffer {
    /// Applies all of `set` if every key is new and everything is paid for, and otherwise returns false.
    /// [`Buffer::take_back`] can undo it.
    #[inline(never)]
    pub(in crate::records) fn stream(&mut self, set: &mut Encoded, tail: &[u8], highest_pin: Moment) -> bool {
        let tail = if set.records.last().is_some_and(|last| last.action == Action::PutWithTail) { tail } else { &[] };
        let (len, bytes) = (set.len(), set.size_bytes() + tail.len());
        let is_paid_for = bytes + len * record_bytes(0, size_of::<i64>()) <= self.arena.room()
            && len * order::BYTES_PER_KEY <= self.funds.credit
            && self.table.has_room_for(len);
        if !is_paid_for || bytes > IN_CHUNK_VALUE_BYTES || self.hashing.is_due() || !self.find_lanes(set) {
            return false;
        }
        for addition in &set.additions {
            if self.lane_of(addition.space).is_none() {
                return false;
            }
            addition.hash.into_iter().for_each(|hash| self.prefetch_latest(hash));
        }
        self.append_records(set, tail);
        for &Addition { space, start, end, hash, change } in &set.additions {
            let lane = self.lane_of(space).expect("the lane was just found");
            self.add(lane, &set.count_keys[start..end], hash, change, highest_pin);
        }
        true
    }

    /// Whether [`Buffer::stream_one`] is worth trying for the next key of `space`.
    #[inline]
    pub(in crate::records) fn is_streaming(&self, space: Space) -> bool {
        self.lane_of(space).is_some_and(|lane| !self.lanes[lane as usize].is_hashed)
    }

    /// Puts a key that is above all others of a lane that is not hashed, if that is paid for. Otherwise returns false.
    #[inline(always)]
    pub(in crate::records) fn stream_one(&mut self, space: Space, key: &[u8], value: &[u8]) -> bool {
        let (Some(id), prefix) = (self.lane_of(space), wide_key_prefix(key)) else { return false };
        let (lane, bytes) = (&mut self.lanes[id as usize], key.len() + value.len());
        let is_paid_for = record_bytes(bytes, 0) <= self.arena.room() && order::BYTES_PER_KEY <= self.funds.credit;
        if !is_paid_for
            || bytes > IN_CHUNK_VALUE_BYTES
            || lane.is_hashed
            || prefix <= lane.highest
            || self.hashing.is_due()
        {
            return false;
        }
        lane.note_key(prefix, bytes);
        self.keys += 1;
        self.funds.spend(order::BYTES_PER_KEY);
        let (header, body) = self.arena.extend(HEADER_BYTES + bytes).1.split_at_mut(HEADER_BYTES);
        header.copy_from_slice(&Head { lane: id, links: None, is_fresh: false }.encode(key.len(), value.len() as u16));
        Parts(key, value).copy_to(body);
        true
    }

    /// False if a record has no lane yet, or its key may be there.
    #[inline(always)]
    fn find_lanes(&self, set: &mut Encoded) -> bool {
        for record in &mut set.records {
            let Some(id) = self.lane_of(record.space) else { return false };
            let lane = &self.lanes[id as usize];
            let is_new = match record.action {
                Action::Insert => !lane.has_had_deletions,
                Action::Delete => false,
                Action::PutWithTail if record.end < set.bytes.len() => false,
                Action::Put | Action::PutWithTail => {
                    wide_key_prefix(&set.bytes[record.start..record.key_end]) > lane.highest
                }
            };
            if !is_new {
                return false;
            }
            record.lane = id;
        }
        true
    }

    #[inline(always)]
    fn append_records(&mut self, set: &Encoded, tail: &[u8]) {
        self.keys += set.records.len();
        self.funds.spend(set.records.len() * order::BYTES_PER_KEY);
        let (first, out) = self.arena.extend(set.bytes.len() + tail.len());
        let (out, tail_out) = out.split_at_mut(set.bytes.len());
        out.copy_from_slice(&set.bytes);
        tail_out.copy_from_slice(tail);
        for record in &set.records {
            let (key, at) = (set.key(record), record.start - HEADER_BYTES);
            let value_len = record.end - record.key_end + if record.end == out.len() { tail.len() } else { 0 };
            let head = Head { lane: record.lane, links: None, is_fresh: record.action == Action::Insert };
            out[at..record.start].copy_from_slice(&head.encode(key.len(), value_len as u16));
            let lane = &mut self.lanes[record.lane as usize];
            lane.note_key(wide_key_prefix(key), key.len() + value_len);
            if lane.is_hashed {
                self.table.add(record.hash.unwrap_or_else(|| table_hash(record.space, key)), first + at as u32);
            }
        }
    }
}
