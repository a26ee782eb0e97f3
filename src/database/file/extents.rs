//! Which stretches of the file are free. Nothing of this is stored: it is whatever the catalog does not name.

use std::collections::BTreeMap;
use std::ops::Range;

/// Extents begin and end at multiples of it, so that no write can tear its neighbour.
pub(crate) const PAGE_BYTES: u64 = 4 << 10;
/// The headers come before.
pub(crate) const FIRST_BYTE: u64 = 2 * PAGE_BYTES;

pub(crate) type Extent = Range<u64>;

pub(crate) fn len_of(extent: &Extent) -> u64 {
    extent.end - extent.start
}

pub(crate) struct FreeExtents {
    /// From start to end. No two touch, and none touches `end`.
    holes: BTreeMap<u64, u64>,
    /// Everything from here on is free.
    end: u64,
}

impl FreeExtents {
    pub(crate) fn new() -> Self {
        Self { holes: BTreeMap::new(), end: FIRST_BYTE }
    }

    pub(crate) fn end(&self) -> u64 {
        self.end
    }

    pub(crate) fn used_bytes(&self) -> u64 {
        self.end - self.room_below(self.end)
    }

    pub(crate) fn room_below(&self, offset: u64) -> u64 {
        self.holes.range(..offset).map(|(start, end)| end - start).sum()
    }

    /// Panics unless its holes are apart, and none of `used` overlaps a hole or another.
    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(crate) fn check_invariants(&self, mut used: Vec<Extent>) {
        assert!(self.holes.iter().flat_map(|(start, end)| [start, end]).chain([&self.end]).is_sorted_by(|a, b| a < b));
        used.extend(self.holes.iter().map(|(&start, &end)| start..end).chain([0..FIRST_BYTE, self.end..u64::MAX]));
        used.retain(|extent| !extent.is_empty());
        used.sort_by_key(|extent| extent.start);
        assert!(used.is_sorted_by(|lower, upper| lower.end <= upper.start), "room is used twice: {used:?}");
    }

    /// Where [`FreeExtents::take`] would find `bytes` in one piece.
    pub(crate) fn lowest(&self, bytes: u64) -> u64 {
        self.lowest_hole(bytes).start
    }

    fn lowest_hole(&self, bytes: u64) -> Extent {
        let hole = self.holes.iter().find(|(start, end)| *end - *start >= bytes).map(|(&start, &end)| start..end);
        hole.unwrap_or(self.end..u64::MAX)
    }

    /// The lowest extent of `least` to `most` bytes, and as long as its place allows.
    pub(crate) fn take(&mut self, least: u64, most: u64) -> Extent {
        let hole = self.lowest_hole(least);
        let taken = hole.start..hole.end.min(hole.start + most.next_multiple_of(PAGE_BYTES));
        self.claim(&taken);
        taken
    }

    /// Takes what is free of `extent`, and returns that.
    pub(crate) fn claim(&mut self, extent: &Extent) -> Vec<Extent> {
        if extent.is_empty() {
            return Vec::new();
        }
        if extent.end > self.end {
            self.holes.insert(std::mem::replace(&mut self.end, extent.end), extent.end);
        }
        let met = self.holes.range(..extent.end).rev().take_while(|(_, end)| **end > extent.start);
        let met: Vec<_> = met.map(|(&start, &end)| start..end).collect();
        for hole in &met {
            self.holes.remove(&hole.start);
            let rests = [hole.start..extent.start, extent.end..hole.end].into_iter().filter(|rest| !rest.is_empty());
            self.holes.extend(rests.map(|rest| (rest.start, rest.end)));
        }
        met.iter().rev().map(|hole| hole.start.max(extent.start)..hole.end.min(extent.end)).collect()
    }

    pub(crate) fn give_back(&mut self, mut extent: Extent) {
        if extent.is_empty() {
            return;
        }
        let lower = self.holes.range(..extent.end).next_back().map(|(&start, &end)| start..end);
        assert!(
            extent.end <= self.end && lower.as_ref().is_none_or(|lower| lower.end <= extent.start),
            "an extent is freed twice"
        );
        if let Some(lower) = lower.filter(|lower| lower.end == extent.start) {
            self.holes.remove(&lower.start);
            extent.start = lower.start;
        }
        extent.end = self.holes.remove(&extent.end).unwrap_or(extent.end);
        if extent.end == self.end { self.end = extent.start } else { _ = self.holes.insert(extent.start, extent.end) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extents_never_overlap_and_all_come_back() {
        let (mut free, mut taken, mut random) = (FreeExtents::new(), Vec::<Extent>::new(), fastrand::Rng::with_seed(0));
        for _ in 0..5000 {
            let [least, start] = [random.u64(1..6), random.u64(2..400)].map(|pages| pages * PAGE_BYTES);
            let new = match random.u8(..5) {
                0 => free.claim(&(start..start + least)),
                1 => vec![free.take(least, least * random.u64(1..4))],
                _ if taken.is_empty() => continue,
                _ => (free.give_back(taken.swap_remove(random.usize(..taken.len()))), Vec::new()).1,
            };
            assert!(new.iter().all(|new| taken.iter().all(|old| old.end <= new.start || new.end <= old.start)));
            taken.extend(new);
            assert_eq!(free.used_bytes(), FIRST_BYTE + taken.iter().map(len_of).sum::<u64>());
            assert_eq!(free.end(), taken.iter().map(|extent| extent.end).max().unwrap_or(FIRST_BYTE));
        }
    }
}
