//! The ranges that commits have deleted, for as long as an earlier transaction may yet write into one.
//!
//! The layers cannot tell this, since a deletion leaves no trace of a key that did not exist.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::records::range::KeyRange;
use crate::records::space::{Moment, Space};

/// Past this, the older half of the cuts becomes one range for each space. That can add conflicts, and misses none.
const MOST_BYTES: usize = 256 << 10;

#[derive(Clone)]
struct RecentCut {
    /// Its place among all the cuts of this opening, from 1.
    number: u64,
    moment: Moment,
    space: Space,
    range: Arc<KeyRange>,
}

impl RecentCut {
    fn memory_bytes(&self) -> usize {
        128 + self.range.start.len() + self.range.end.as_ref().map_or(0, Vec::len)
    }
}

#[derive(Clone, Default)]
pub(crate) struct RecentCuts {
    /// Oldest first.
    cuts: Option<Arc<Vec<RecentCut>>>,
    count: u64,
    bytes: usize,
}

impl RecentCuts {
    /// Those that `then` does not have.
    pub(crate) fn since<'a>(&'a self, then: &Self) -> impl Iterator<Item = (Space, &'a KeyRange)> + use<'a> {
        let cuts = self.cuts.as_deref().map_or(&[][..], Vec::as_slice);
        cuts[cuts.partition_point(|cut| cut.number <= then.count)..].iter().map(|cut| (cut.space, &*cut.range))
    }

    /// Forgets those that every open transaction has seen, the oldest of which began at `moment`.
    pub(crate) fn forget_before(&mut self, moment: Moment) {
        let cuts = Arc::make_mut(self.cuts.get_or_insert_default());
        cuts.retain(|cut| cut.moment >= moment);
        self.bytes = cuts.iter().map(RecentCut::memory_bytes).sum();
    }

    pub(crate) fn add(&mut self, moment: Moment, space: Space, range: KeyRange) {
        self.count += 1;
        let cut = RecentCut { number: self.count, moment, space, range: Arc::new(range) };
        let cuts = Arc::make_mut(self.cuts.get_or_insert_default());
        self.bytes += cut.memory_bytes();
        cuts.push(cut);
        if self.bytes > MOST_BYTES {
            let mut spans = BTreeMap::<Space, RecentCut>::new();
            for cut in cuts.drain(..cuts.len() / 2) {
                let older = spans.get(&cut.space);
                let range = older.map_or(cut.range.clone(), |older| Arc::new(older.range.spanning(&cut.range)));
                spans.insert(cut.space, RecentCut { range, ..cut });
            }
            cuts.extend(spans.into_values());
            cuts.sort_by_key(|cut| cut.number);
            self.bytes = cuts.iter().map(RecentCut::memory_bytes).sum();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_number_of_cuts_takes_bounded_memory_and_none_is_missed() {
        let (mut cuts, mut earlier) = (RecentCuts::default(), Vec::new());
        for number in 0..20_000_u32 {
            earlier.extend((number % 997 == 0).then(|| (number, cuts.clone())));
            cuts.add(0, Space(u64::from(number % 3)), KeyRange::only(&number.to_be_bytes()));
            assert!(cuts.bytes <= MOST_BYTES);
        }
        for (first, then) in earlier {
            for number in (first..20_000).step_by(101) {
                let holds = |(space, range): (Space, &KeyRange)| {
                    space.0 == u64::from(number % 3) && range.contains(&number.to_be_bytes())
                };
                assert!(cuts.since(&then).any(holds), "{number} since {first}");
            }
        }
    }
}
