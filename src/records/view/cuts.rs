//! Cuts: ranges of keys that a transaction has deleted from the database below it.
//!
//! A cut is one record, so savepoints, snapshots and spills treat it as any other. It hides committed keys only. What
//! the transaction had staged in the range is deleted key by key, and what it writes there later lies on top.
//!
//! ```text
//! staged      . . . . e . . .
//! cuts          [-------)
//! committed   a b c d e f g h
//! the view    a . . . e f g h
//! ```
//!
//! The cuts of one space never overlap. A record is `space start → hidden_keys:u64le (0 | 1 end)`.

use std::ops::ControlFlow::Continue;
use std::sync::atomic::Ordering::Relaxed;

use super::View;
use crate::error::{Error, Result};
use crate::records::change::Change;
use crate::records::committed::CommittedLayers;
use crate::records::range::{KeyRange, MAX_KEY_BYTES, successor};
use crate::records::scan::{Deletions, Pages, Record, Scan, Values};
use crate::records::space::Space;
use crate::records::store::{HasView, Records};
use crate::run::Direction;

/// Up to so many committed keys are deleted one by one: that fits the log, and leaves the runs in one piece.
const MOST_SINGLY_DELETED: u64 = 256;

pub(crate) struct Cut {
    pub space: Space,
    pub range: KeyRange,
    /// The committed keys in the range. Zero if each has a deletion of its own, and the cut serves only for conflicts.
    pub hidden_keys: u64,
}

impl Cut {
    fn decode(record: Record<'_>) -> Result<Self> {
        let value = record.value().and_then(<[u8]>::split_first_chunk);
        let (hidden_keys, end) = value.ok_or_else(|| Error::corrupt("a deleted range is cut short"))?;
        let range = KeyRange { start: record.key()[Space::BYTES..].to_vec(), end: end.get(1..).map(<[u8]>::to_vec) };
        Ok(Self { space: Space::of(record.key()), range, hidden_keys: u64::from_le_bytes(*hidden_keys) })
    }

    fn encode(&self) -> Vec<u8> {
        let end = self.range.end.iter().flat_map(|end| [1].iter().chain(end));
        self.hidden_keys.to_le_bytes().iter().chain(end).copied().collect()
    }
}

impl View {
    /// False only if no cut hides a key.
    #[inline]
    pub(in crate::records) fn may_hide_keys(&self) -> bool {
        self.surroundings.has_hiding_cuts.load(Relaxed)
    }

    /// The cuts whose records `scan` finds. It is of flat keys.
    pub(crate) fn cuts(&self, scan: Scan) -> Result<impl Iterator<Item = Result<Cut>> + use<>> {
        let pages = self.freeze_without_base()?.scan(Space::CUTS, scan, Deletions::Hidden);
        Ok(pages.flat_map(|page| match page {
            Ok(page) => page.iter().map(Cut::decode).collect(),
            Err(error) => vec![Err(error)],
        }))
    }

    pub(crate) fn cuts_in(&self, space: Space) -> Result<impl Iterator<Item = Result<Cut>> + use<>> {
        self.cuts(Scan::prefix(space.to_bytes()))
    }

    /// The first cut that a walk from `key` is in or comes to.
    pub(in crate::records) fn cut_from(&self, space: Space, key: &[u8], direction: Direction) -> Result<Option<Cut>> {
        let first = |scan: Scan| self.cuts(scan.limit(1))?.next().transpose();
        let above = successor(&space.flatten(key));
        match first(Scan::range(space.to_bytes(), &above).reverse())? {
            below if direction == Direction::Reverse => Ok(below),
            Some(around) if around.range.contains(key) => Ok(Some(around)),
            _ => first(Scan::range(above, space.flat_end())),
        }
    }

    #[inline]
    pub(super) fn is_cut(&self, space: Space, key: &[u8]) -> Result<bool> {
        let covers = |cut: Cut| cut.range.contains(key);
        Ok(self.may_hide_keys() && self.cut_from(space, key, Direction::Reverse)?.is_some_and(covers))
    }

    /// How many of the `committed` keys are gone with no record of their own. The view has no base.
    pub(crate) fn keys_gone_in_cuts(&self, space: Space, committed: &CommittedLayers) -> Result<u64> {
        let mut keys = 0;
        for cut in self.may_hide_keys().then(|| self.cuts_in(space)).transpose()?.into_iter().flatten() {
            let Cut { range, hidden_keys: hidden_keys @ 1.., .. } = cut? else { continue };
            keys += hidden_keys;
            for page in Pages::new(self.pager(space, Scan::of(range), Deletions::Returned, Values::Skipped), Ok) {
                for record in page?.iter() {
                    keys -= u64::from(committed.holds(space, record.key())?);
                }
            }
        }
        Ok(keys)
    }

    /// Shows `visit` the keys in `range` that have a value. That is no read for the commit to validate.
    pub(crate) fn for_each_key(
        &self,
        space: Space,
        range: &KeyRange,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let pager = self.pager(space, Scan::of(range.clone()), Deletions::Hidden, Values::Skipped);
        Pages::new(pager.map(|pager| pager.unnoted()), Ok)
            .try_for_each(|page| page?.iter().try_for_each(|record| visit(record.key())))
    }

    fn count_committed(&self, space: Space, range: &KeyRange) -> Result<u64> {
        let mut keys = 0;
        if let Some(base) = self.base() {
            base.layers().for_each_key(space, range, |_| {
                keys += 1;
                self.cancel.check().map(Continue::<()>)
            })?;
        }
        Ok(keys)
    }
}

impl Records {
    /// Deletes every key in `range`, staged or committed. All or nothing.
    pub(crate) fn delete_range(&mut self, space: Space, mut range: KeyRange) -> Result<()> {
        // No key is long enough to tell the rest of a bound.
        std::iter::once(&mut range.start).chain(&mut range.end).for_each(|bound| bound.truncate(MAX_KEY_BYTES + 1));
        if range.is_empty() {
            return Ok(());
        }
        self.transact(|records| {
            let cut = records.absorb_cuts(space, &range)?;
            let is_hiding = cut.hidden_keys > MOST_SINGLY_DELETED;
            let singly = if is_hiding { records.view().freeze_without_base()? } else { records.view().freeze()? };
            singly.for_each_key(space, &range, |key| records.set(space, key, None))?;
            records.view().surroundings.has_hiding_cuts.fetch_or(is_hiding, Relaxed);
            let cut = Cut { hidden_keys: if is_hiding { cut.hidden_keys } else { 0 }, ..cut };
            records.write_one(Space::CUTS, &space.flatten(&cut.range.start), Change::to(Some(&cut.encode())))
        })
    }

    /// Removes the cuts that overlap `range`, and gives one that spans them all, with every committed key counted.
    fn absorb_cuts(&mut self, space: Space, range: &KeyRange) -> Result<Cut> {
        let first =
            self.view().cut_from(space, &range.start, Direction::Forward)?.filter(|cut| cut.range.overlaps(range));
        let mut whole = first.as_ref().map_or(range.clone(), |first| first.range.spanning(range));
        let (mut uncounted, mut hidden_keys) = (Some(whole.start.clone()), 0);
        let [_, end] = space.flat_bounds(range);
        for cut in self.view().cuts(Scan::range(space.flatten(&whole.start), end))? {
            let Cut { range: absorbed, hidden_keys: counted, .. } = cut?;
            self.write_one(Space::CUTS, &space.flatten(&absorbed.start), Change::to(None))?;
            whole = whole.spanning(&absorbed);
            if let Some(start) = uncounted.take_if(|_| counted > 0) {
                let before = KeyRange { start, end: Some(absorbed.start) };
                hidden_keys += counted + self.view().count_committed(space, &before)?;
                uncounted = absorbed.end;
            }
        }
        if let Some(start) = uncounted {
            hidden_keys += self.view().count_committed(space, &KeyRange { start, end: whole.end.clone() })?;
        }
        Ok(Cut { space, range: whole, hidden_keys })
    }
}
