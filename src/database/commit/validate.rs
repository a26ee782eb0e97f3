//! Whether others have committed anything, between two moments, that keeps a transaction from committing.
//!
//! Nothing is compared in a space where nobody else wrote. Elsewhere the shorter side is gone through: the transaction's
//! keys, or the keys that have changed.

use std::ops::ControlFlow::{Break, Continue};

use super::changes::{Changes, Written};
use super::conflict::{Clash, Use};
use crate::database::committed::reads::{Read, Wanted};
use crate::error::Result;
use crate::records::{CommittedLayers, Deletions, KeyRange, OwnerId, Pages, Scan, Since, Space, SpaceKind, Values};
use crate::registry::is_kept_by_commits;

/// Passing a changed key costs this much less than looking one up.
const PASSES_FOR_A_LOOKUP: u64 = 4;
/// So many changed keys may be held in memory.
const MOST_LISTED_KEYS: usize = 1024;

pub(super) struct Validation<'a> {
    pub changes: &'a Changes,
    /// Up to here the transaction is known to be valid.
    pub then: &'a CommittedLayers,
    pub now: &'a CommittedLayers,
}

impl Validation<'_> {
    pub(super) fn run(&self) -> Result<()> {
        let clash = match self.writes()? {
            Some(clash) => clash,
            // One that wrote nothing takes its place in the order at its snapshot.
            None => match self.reads()? {
                Some(clash) if self.changes.has_records_in(&self.changes.spaces)? => clash,
                _ => return Ok(()),
            },
        };
        Err(clash.into_error(self.changes, self.now)?)
    }

    /// About how many keys it has to look at.
    pub(super) fn cost(&self) -> u64 {
        let written = self.changes.spaces.iter().filter(|written| written.space.kind() == SpaceKind::Values);
        let used = written.map(|written| (written.space, written.records)).chain(self.changes.snapshot.reads.spaces());
        used.map(|(space, keys)| self.since(space).work().map_or(0, |work| keys.min(work / PASSES_FOR_A_LOOKUP + 1)))
            .sum()
    }

    fn since(&self, space: Space) -> Since<'_> {
        self.now.since(self.then, space)
    }

    fn first_change(
        &self,
        since: &Since<'_>,
        range: &KeyRange,
        mut matters: impl FnMut(&[u8]) -> Result<bool>,
    ) -> Result<Option<Vec<u8>>> {
        let stop = || self.changes.staged.cancel.check();
        since.for_each_change(range, &stop, |key| Ok(if matters(key)? { Break(key.to_vec()) } else { Continue(()) }))
    }

    fn writes(&self) -> Result<Option<Clash>> {
        // A new index, a clear or a drop would miss what others have written meanwhile.
        for redefined in &self.changes.redefined {
            for &space in redefined.old_spaces.iter().filter(|space| space.kind() == SpaceKind::Values) {
                if self
                    .first_change(&self.since(space), &KeyRange::default(), |key| Ok(!is_kept_by_commits(space, key)))?
                    .is_some()
                {
                    return Ok(Some(Clash::WrittenUnderRedefinition(redefined.owner)));
                }
            }
        }
        let definitions = self.since(Space::DEFINITIONS);
        for spaces in self.changes.spaces.chunk_by(|one, next| one.space.owner() == next.space.owner()) {
            let (owner, key) = (spaces[0].space.owner(), spaces[0].space.owner().0.to_be_bytes());
            if owner != OwnerId::SYSTEM && definitions.has_changed(&key)? && self.changes.has_records_in(spaces)? {
                return Ok(Some(Clash::Key(Use::Written, Space::DEFINITIONS, key.to_vec())));
            }
            // Entries and counts follow from rows, which are checked themselves.
            for written in spaces.iter().filter(|written| written.space.kind() == SpaceKind::Values) {
                if let Some(key) = self.first_written_by_both(written)? {
                    return Ok(Some(Clash::Key(Use::Written, written.space, key)));
                }
                if let Some(clash) = self.cuts(written)? {
                    return Ok(Some(clash));
                }
            }
        }
        Ok(None)
    }

    /// A deleted range is a write of every key in it, present or not.
    fn cuts(&self, written: &Written) -> Result<Option<Clash>> {
        let (staged, space) = (&self.changes.staged, written.space);
        let theirs = || self.now.recent_cuts.since(&self.then.recent_cuts).filter(|cut| cut.0 == space);
        for (_, range) in theirs() {
            let pages = staged.pager(space, Scan::of(range.clone()).limit(1), Deletions::Returned, Values::Skipped);
            if let Some(record) = Pages::new(pages, Ok).next().transpose()?.as_ref().and_then(|page| page.iter().next())
            {
                return Ok(Some(Clash::Key(Use::Written, space, record.key().to_vec())));
            }
        }
        for cut in written.has_cuts.then(|| staged.cuts_in(space)).transpose()?.into_iter().flatten() {
            let own = cut?.range;
            if theirs().any(|(_, range)| range.overlaps(&own)) {
                return Ok(Some(Clash::Ranges(space.owner())));
            }
            if let Some(key) = self.first_change(&self.since(space), &own, |_| Ok(true))? {
                return Ok(Some(Clash::Key(Use::Written, space, key)));
            }
        }
        Ok(None)
    }

    fn first_written_by_both(&self, written: &Written) -> Result<Option<Vec<u8>>> {
        let since = self.since(written.space);
        match since.work() {
            None => Ok(None),
            Some(work) if work < written.records => {
                self.first_change(&since, &KeyRange::default(), |key| self.changes.writes(written, key))
            }
            Some(_) => self.changes.find_key(written, |key| since.has_changed(key)),
        }
    }

    fn reads(&self) -> Result<Option<Clash>> {
        let reads = &self.changes.snapshot.reads;
        for (space, count) in reads.spaces() {
            let since = self.since(space);
            let Some(work) = since.work() else { continue };
            let changed =
                match (work / PASSES_FOR_A_LOOKUP < count).then(|| self.few_changes(&since)).transpose()?.flatten() {
                    Some(keys) => self.first_read_of(space, keys)?,
                    None => reads.find(space, Wanted::All, |read| match read {
                        Read::Key(key) => {
                            Ok(self.changes.staged.cancel.check().and(since.has_changed(key))?.then(|| key.to_vec()))
                        }
                        Read::Range(range) => self.first_change(&since, range, |_| Ok(true)),
                    })?,
                };
            if let Some(key) = changed {
                return Ok(Some(Clash::Key(Use::Read, space, key)));
            }
        }
        Ok(None)
    }

    /// All the keys that have changed, in order, unless they are many.
    fn few_changes(&self, since: &Since<'_>) -> Result<Option<Vec<Vec<u8>>>> {
        let (mut keys, mut bytes) = (Vec::new(), 0);
        let overflow = self.first_change(since, &KeyRange::default(), |key| {
            bytes += key.len().max(64);
            keys.push(key.to_vec());
            Ok(bytes > 64 * MOST_LISTED_KEYS)
        })?;
        keys.sort_unstable();
        Ok(overflow.is_none().then_some(keys))
    }

    fn first_read_of(&self, space: Space, keys: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>> {
        let reads = &self.changes.snapshot.reads;
        for key in &keys {
            if reads.has_key(space, key)? {
                return Ok(Some(key.clone()));
            }
        }
        if keys.is_empty() {
            return Ok(None);
        }
        reads.find(space, Wanted::Ranges, |read| {
            let Read::Range(range) = read else { return Ok(None) };
            Ok(keys.get(keys.partition_point(|key| range.starts_after(key))).filter(|key| range.contains(key)).cloned())
        })
    }
}
