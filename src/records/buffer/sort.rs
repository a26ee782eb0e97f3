//! Sorting all of a buffer's keys at once, touching each record as seldom as possible.

use super::arena::Arena;
use super::lane::Lane;
use super::record::Offset;
use crate::budget::{Slab, note_steps};
use crate::run::wide_key_prefix;

/// `key_bytes:96  offset:32`. Where two of these differ above the offset, they order their keys.
pub(super) type SortKey = u128;

/// How many records ahead of its use one is prefetched.
pub(super) const AHEAD: usize = 16;
const PLACE_KEY_BYTES: usize = 12;

/// A place among keys of one lane that are alike in their first `depth` bytes.
#[inline]
fn place(key: &[u8], depth: usize, offset: Offset) -> SortKey {
    wide_key_prefix(key.get(depth..).unwrap_or_default()) >> 32 << 32 | u128::from(offset)
}

/// Sorts on the cached bytes, then sorts each tie on the bytes that follow the `depth` then known to be equal.
fn sort(places: &mut [SortKey], depth: usize, arena: &Arena) {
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
            tie[position] = place(arena.get(offset).key, depth, offset);
        }
        sort(tie, depth + PLACE_KEY_BYTES, arena);
        tie.iter_mut().for_each(|place| *place = shared | u128::from(*place as Offset));
    }
}

/// All keys, by lane and then in order. Each lane is sorted alone, on the bytes after those that its keys share.
pub(super) fn sort_all(lanes: &[Lane], arena: &Arena) -> Slab<SortKey> {
    let mut end = 0;
    let start_of = |lane: &Lane| {
        end += lane.keys as usize;
        (end - lane.keys as usize, lane.shared_bytes())
    };
    let mut filling: Vec<_> = lanes.iter().map(start_of).collect();
    let mut places = Slab::populated(end);
    arena.for_each_first(0, |offset, lane, key| {
        let (next, depth) = &mut filling[lane as usize];
        places[*next] = place(key, *depth, offset);
        *next += 1;
    });
    for (lane, (end, depth)) in lanes.iter().zip(filling) {
        sort(&mut places[end - lane.keys as usize..end], depth + PLACE_KEY_BYTES, arena);
    }
    places
}
