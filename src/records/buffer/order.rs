//! A buffer's keys in order, sorted only when a scan or a spill asks.
//!
//! There are two sorted lists: a long one, and a short one for recent keys that is folded in when it fills. A scan
//! after each write therefore costs an insertion into the short list, and not a pass over the long one.

use std::cmp::Ordering;

use super::arena::{Arena, LaneId, Offset, Stored};
use super::lane::Lane;
use crate::budget::{Slab, note_steps};
use crate::records::KeyRange;
use crate::run::{Direction, wide_key_prefix};

/// What every key pays in advance, so that sorting never has to reserve: its place, and a share of the short list.
pub(super) const BYTES_PER_KEY: usize = 20;

/// `lane:16  key_head:80  offset:32`. Where two of these differ above the offset, they order their keys.
type Place = u128;

/// How many records ahead of its use one is prefetched.
pub(super) const AHEAD: usize = 16;
const HEAD_BYTES: usize = 10;
/// Once the lane is known to be equal, its bits hold key bytes too.
const DEEPER_BYTES: usize = 12;

#[derive(Default)]
pub(super) struct Order {
    long: Slab<Place>,
    long_len: usize,
    /// The long list has the keys that came before this offset.
    long_end: Offset,
    short: Vec<Place>,
    /// The two lists have the keys that came before this offset.
    end: Offset,
}

/// Up to `len` bytes of `key`, at the top of a number.
#[inline]
fn head(key: &[u8], len: usize) -> u128 {
    wide_key_prefix(key) & !(u128::MAX >> (8 * len))
}

#[inline]
fn place(lane: LaneId, key: &[u8], offset: Offset) -> Place {
    u128::from(lane) << 112 | head(key, HEAD_BYTES) >> 16 | u128::from(offset)
}

/// A place among keys of one lane that are alike in their first `depth` bytes.
#[inline]
fn deeper_place(key: &[u8], depth: usize, offset: Offset) -> Place {
    head(key.get(depth..).unwrap_or_default(), DEEPER_BYTES) | u128::from(offset)
}

#[inline]
fn compare(left: Place, right: Place, arena: &Arena) -> Ordering {
    note_steps(1);
    (left >> 32).cmp(&(right >> 32)).then_with(|| arena.get(left as Offset).key.cmp(arena.get(right as Offset).key))
}

/// Sorts on the cached bytes, then sorts each tie on the bytes that follow the `depth` already known to be equal.
fn sort(places: &mut [Place], depth: usize, arena: &Arena) {
    note_steps(places.len());
    places.sort_unstable();
    for tie in places.chunk_by_mut(|left, right| left >> 32 == right >> 32).filter(|tie| tie.len() > 1) {
        if tie.len() == 2 || depth > 128 {
            tie.sort_unstable_by_key(|&place| arena.get(place as Offset).key);
            continue;
        }
        let shared = tie[0] >> 32 << 32;
        tie.iter().take(AHEAD).for_each(|&place| arena.prefetch(place as Offset, 1));
        for position in 0..tie.len() {
            tie.get(position + AHEAD).into_iter().for_each(|&place| arena.prefetch(place as Offset, 1));
            let offset = tie[position] as Offset;
            tie[position] = deeper_place(arena.get(offset).key, depth, offset);
        }
        sort(tie, depth + DEEPER_BYTES, arena);
        for place in tie {
            *place = shared | u128::from(*place as Offset);
        }
    }
}

/// Each key's first record, from `offset` on.
#[inline]
fn first_records(arena: &Arena, mut offset: Offset) -> impl Iterator<Item = Stored<'_>> {
    let records = std::iter::from_fn(move || arena.next(&mut offset));
    records.inspect(|record| arena.prefetch(record.offset + 4096, 4)).filter(|record| record.previous.is_none())
}

/// Fills `places` with all keys. Each lane is sorted alone, on the bytes after those that its keys share.
fn sort_all(places: &mut [Place], lanes: &[Lane], arena: &Arena) {
    let mut end = 0;
    let start_of = |lane: &Lane| {
        end += lane.keys as usize;
        (end - lane.keys as usize, lane.shared_bytes())
    };
    let mut filling: Vec<_> = lanes.iter().map(start_of).collect();
    for record in first_records(arena, 0) {
        let (next, depth) = &mut filling[usize::from(record.lane)];
        places[*next] = deeper_place(record.key, *depth, record.offset);
        *next += 1;
    }
    for (id, (lane, (end, depth))) in lanes.iter().zip(filling).enumerate() {
        let places = &mut places[end - lane.keys as usize..end];
        sort(places, depth + DEEPER_BYTES, arena);
        let shared = lane.highest & !u128::MAX.unbounded_shr(8 * depth as u32);
        for sorted in places {
            let prefix = shared | (*sorted >> 32 << 32).unbounded_shr(8 * depth as u32);
            *sorted = place(id as LaneId, &prefix.to_be_bytes(), *sorted as Offset);
        }
    }
}

/// Merges `extra` into the first `len` of `places`, from the back.
fn merge_into(places: &mut [Place], mut len: usize, extra: &[Place], arena: &Arena) {
    for (before, &place) in extra.iter().enumerate().rev() {
        let position = places[..len].partition_point(|&other| compare(other, place, arena).is_lt());
        places.copy_within(position..len, position + before + 1);
        places[position + before] = place;
        len = position;
    }
}

impl Order {
    #[inline]
    pub(super) fn is_current(&self, arena: &Arena) -> bool {
        self.end == arena.end()
    }

    /// Takes in what was written since the last call. The arena now holds `keys` keys.
    pub(super) fn update(&mut self, arena: &Arena, lanes: &[Lane], keys: usize) {
        let outside_long = keys - self.long_len;
        let fits_short = outside_long <= (2 * keys.isqrt()).max(32);
        if !fits_short && (keys > self.long.len() || outside_long > self.long_len / 8) {
            // The old list goes first, and the spare half of the new one takes no memory until it is touched.
            *self = Self::default();
            self.long = Slab::zeroed(if keys < 2048 { keys + keys / 8 } else { 2 * keys }).with_populated(keys);
            sort_all(&mut self.long[..keys], lanes, arena);
        } else {
            let fresh = first_records(arena, self.end).map(|record| place(record.lane, record.key, record.offset));
            let mut fresh: Vec<Place> = fresh.collect();
            sort(&mut fresh, HEAD_BYTES, arena);
            let short_len = self.short.len();
            self.short.resize(short_len + fresh.len(), 0);
            merge_into(&mut self.short, short_len, &fresh, arena);
            if !fits_short {
                merge_into(&mut self.long, self.long_len, &std::mem::take(&mut self.short), arena);
            }
        }
        self.end = arena.end();
        if !fits_short {
            (self.long_len, self.long_end) = (keys, self.end);
        }
    }

    /// Forgets the keys that came at or after `end`.
    pub(super) fn truncate(&mut self, end: Offset) {
        if self.end > end {
            self.end = end;
            self.short.retain(|&place| (place as Offset) < end);
        }
        if self.long_end > end {
            let (places, mut kept) = (&mut self.long[..self.long_len], 0);
            note_steps(places.len());
            for position in 0..places.len() {
                places[kept] = places[position];
                kept += usize::from((places[kept] as Offset) < end);
            }
            (self.long_len, self.long_end) = (kept, end);
        }
    }

    /// The first records of the lane's keys, from where `range` begins in `direction` to the end of the lane.
    ///
    /// So many `lines` of each are prefetched.
    pub(super) fn walk<'a>(
        &'a self,
        lane: LaneId,
        lines: usize,
        range: &KeyRange,
        direction: Direction,
        arena: &'a Arena,
    ) -> Walk<'a> {
        let cut = |places: &'a [Place]| {
            let before = |key: &[u8]| {
                let target = place(lane, key, 0) >> 32;
                let is_before = |&other: &Place| match (other >> 32).cmp(&target) {
                    Ordering::Equal => arena.get(other as Offset).key < key,
                    unequal => unequal.is_lt(),
                };
                places.partition_point(is_before)
            };
            match (direction, &range.end) {
                (Direction::Forward, _) => &places[before(&range.start)..],
                (Direction::Reverse, Some(end)) => &places[..before(end)],
                (Direction::Reverse, None) => &places[..places.partition_point(|place| place >> 112 <= lane.into())],
            }
        };
        let walk =
            Walk { long: cut(&self.long[..self.long_len]), short: cut(&self.short), lane, lines, direction, arena };
        (0..AHEAD).for_each(|distance| walk.prefetch(distance));
        walk
    }
}

pub(super) struct Walk<'a> {
    long: &'a [Place],
    short: &'a [Place],
    lane: LaneId,
    lines: usize,
    direction: Direction,
    arena: &'a Arena,
}

impl Walk<'_> {
    #[inline]
    fn prefetch(&self, distance: usize) {
        let position = match self.direction {
            Direction::Forward => distance,
            Direction::Reverse => self.long.len().wrapping_sub(distance + 1),
        };
        self.long.get(position).into_iter().for_each(|&place| self.arena.prefetch(place as Offset, self.lines));
    }
}

impl Iterator for Walk<'_> {
    type Item = Offset;

    #[inline]
    fn next(&mut self) -> Option<Offset> {
        self.prefetch(AHEAD);
        let place = match self.direction {
            Direction::Forward => match (self.long.first(), self.short.first()) {
                (Some(&long), Some(&short)) if compare(short, long, self.arena).is_lt() => self.short.split_off_first(),
                (Some(_), _) => self.long.split_off_first(),
                (None, _) => self.short.split_off_first(),
            },
            Direction::Reverse => match (self.long.last(), self.short.last()) {
                (Some(&long), Some(&short)) if compare(short, long, self.arena).is_gt() => self.short.split_off_last(),
                (Some(_), _) => self.long.split_off_last(),
                (None, _) => self.short.split_off_last(),
            },
        }?;
        (place >> 112 == self.lane.into()).then_some(*place as Offset)
    }
}
