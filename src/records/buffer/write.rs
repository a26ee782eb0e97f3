//! Applying writes to a buffer. All that they may need is paid for first, so that none can fail halfway.

use super::record::{Head, LaneId, Offset, long_value_bytes, record_bytes};
use super::{Buffer, FIXED_BYTES, LANE_BYTES, order};
use crate::budget::Slab;
use crate::records::change::{Change, Parts, Write, Writes, table_hash};
use crate::records::space::Moment;
use crate::run::wide_key_prefix;

impl Buffer {
    /// Applies all of `writes`, or none and returns how many more bytes must be deposited first.
    ///
    /// A version that came after `highest_pin` may be replaced in place.
    #[inline(always)]
    pub(in crate::records) fn write<'a>(&mut self, writes: impl Writes<'a>, highest_pin: Moment) -> Result<(), usize> {
        let (mut chunk_bytes, mut needed) = (0, writes.len() * (order::BYTES_PER_KEY + LANE_BYTES));
        for write in writes.clone() {
            chunk_bytes += record_bytes(write.key.len(), write.change.value_len());
            needed += long_value_bytes(write.change.value_len());
            match write.change {
                // Counts are written last, so their latest versions load while the other records are copied.
                Change::Add(_) if self.table.has_capacity() => write.hash.map_or((), |hash| self.prefetch_latest(hash)),
                Change::Add(_) | Change::Insert(_) => {}
                Change::Put(_) | Change::Delete => self.hash_lane_for(&write)?,
            }
        }
        self.hash_wanted_lanes()?;
        if chunk_bytes > self.arena.room() || needed > self.funds.credit || !self.table.has_room_for(writes.len()) {
            let mut sizes = writes.clone().map(|write| record_bytes(write.key.len(), write.change.value_len()));
            self.make_room(&mut sizes, needed)?;
        }
        for write in writes {
            let lane = self.lane_of(write.space).unwrap_or_else(|| self.add_lane(&write));
            match write.change {
                Change::Put(value) | Change::Insert(value) => self.set(lane, &write, Some(value), highest_pin),
                Change::Delete => self.set(lane, &write, None, highest_pin),
                Change::Add(change) => self.add(lane, write.key, write.hash, change, highest_pin),
            }
        }
        Ok(())
    }

    /// Undoes the last writes, which were [streamed](Buffer::stream), began at `start` and had this `highest_pin`.
    #[cold]
    pub(in crate::records) fn take_back<'a>(&mut self, writes: impl Writes<'a>, start: Moment, highest_pin: Moment) {
        for write in writes {
            // Each count's latest version is now past every pin, so this changes it in place.
            if let (Change::Add(change), Some(lane)) = (write.change, self.lane_of(write.space)) {
                self.add(lane, write.key, write.hash, change.wrapping_neg(), highest_pin);
            }
        }
        self.truncate(start);
    }

    /// Sees that the funds cover records of these `sizes` and `needed` more bytes, and grows the table if it must.
    #[cold]
    fn make_room(&mut self, sizes: &mut dyn ExactSizeIterator<Item = usize>, mut needed: usize) -> Result<(), usize> {
        let is_new = !self.table.has_capacity();
        let table_words = self.table.grown_words(sizes.len() + if is_new { self.expected_keys } else { 0 });
        needed +=
            usize::from(is_new) * FIXED_BYTES + table_words.map_or(0, Slab::<u64>::cost) + self.arena.growth(sizes);
        if needed > self.funds.credit {
            return Err(needed - self.funds.credit);
        }
        if let Some(words) = table_words {
            self.funds.spend(usize::from(is_new) * FIXED_BYTES);
            self.grow_table(words);
        }
        Ok(())
    }

    /// The caller has seen to it that the funds suffice.
    pub(super) fn grow_table(&mut self, words: usize) {
        self.funds.spend(Slab::<u64>::cost(words));
        self.funds.refund(self.table.memory_bytes());
        self.table.grow(words);
    }

    #[inline(always)]
    fn set(&mut self, id: LaneId, write: &Write<'_>, value: Option<Parts<'_>>, highest_pin: Moment) {
        let (lane, key, prefix) = (&mut self.lanes[id as usize], write.key, wide_key_prefix(write.key));
        let is_insert = matches!(write.change, Change::Insert(_));
        lane.has_had_deletions |= value.is_none();
        let hash = if lane.is_hashed { Some(write.hash()) } else { None };
        if let Some(hash) = hash
            && (lane.has_had_deletions || !is_insert)
            && prefix <= lane.highest
            && self.table.may_have(hash)
            && self.replace(id, key, hash, value, highest_pin)
        {
            return;
        }
        let offset = self.push_first(Head { lane: id, links: None, is_fresh: is_insert }, key, prefix, value);
        if let Some(hash) = hash {
            self.table.add(hash, offset);
        }
    }

    /// Gives the key another version. False if it has none yet.
    #[inline(never)]
    fn replace(&mut self, id: LaneId, key: &[u8], hash: u32, value: Option<Parts<'_>>, highest_pin: Moment) -> bool {
        let (position, Some(latest)) = self.find(hash, id, key) else { return false };
        let (offset, head) = (latest.offset, latest.head);
        if self.moment_of(&latest) > highest_pin && latest.value.map(<[u8]>::len) == value.map(Parts::len) {
            value.into_iter().for_each(|value| self.arena.overwrite(offset, head, key.len(), value));
        } else {
            let next = self.arena.push_after(offset, head, key, value, &mut self.funds);
            self.table.set(position, hash, next);
            self.lanes[id as usize].total = None;
        }
        true
    }

    /// Each version holds this buffer's total so far, so to a reader counts are like any other value.
    #[inline(never)]
    pub(super) fn add(&mut self, id: LaneId, key: &[u8], hash: Option<u32>, change: i64, highest_pin: Moment) {
        let (lane, unpinned) = (&self.lanes[id as usize], self.offset_of(highest_pin));
        if let Some(latest) = lane.total.filter(|&latest| key.is_empty() && latest >= unpinned) {
            return self.arena.add_to_count(latest, change);
        }
        let hash = hash.unwrap_or_else(|| table_hash(lane.space, key));
        let (position, latest) = self.find_offset(hash, id, key);
        let offset = match latest {
            Some(latest) if latest >= unpinned && self.arena.is_count(latest) => latest,
            Some(latest) => self.arena.repeat(latest, key, &mut self.funds),
            None => self.push_zero(id, key),
        };
        self.table.set(position, hash, offset);
        self.arena.add_to_count(offset, change);
        if key.is_empty() {
            self.lanes[id as usize].total = Some(offset);
        }
    }

    #[inline(never)]
    fn push_zero(&mut self, lane: LaneId, key: &[u8]) -> Offset {
        let head = Head { lane, links: None, is_fresh: false };
        self.push_first(head, key, wide_key_prefix(key), Some(Parts(&[], &0_i64.to_le_bytes())))
    }

    /// Appends the first version of a key, whose wide prefix is `prefix`.
    #[inline(always)]
    fn push_first(&mut self, head: Head, key: &[u8], prefix: u128, value: Option<Parts<'_>>) -> Offset {
        self.funds.spend(order::BYTES_PER_KEY);
        self.keys += 1;
        self.lanes[head.lane as usize].note_key(prefix, key.len() + value.map_or(0, Parts::len));
        self.arena.push(head, key, value, &mut self.funds)
    }
}
