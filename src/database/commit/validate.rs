//! Whether others have committed anything, since a transaction began, that keeps it from committing.
//!
//! Each owner records the last commit that wrote to it, so nothing is compared where nobody else wrote.

use std::sync::Arc;

use super::changes::{Changes, Written};
use super::conflict::{Clash, Use};
use crate::database::committed::Committed;
use crate::database::committed::reads::Read;
use crate::database::redb::failure::Fallible;
use crate::database::redb::format::{CommitNumber, Stored, TableId};
use crate::database::redb::history::{self, LastWrites};
use crate::database::redb::table::{Table, Tables, Tree};
use crate::error::{Error, Result};
use crate::records::{KeyRange, OwnerId, Space, SpaceKind, View};
use crate::run::Direction;

/// After this many new keys in a row, it pays to ask how far the keys go on being new.
const NEW_KEYS_BEFORE_SKIPPING: u32 = 16;

/// Validates a transaction's `view` against the last commit.
pub(in crate::database) fn validate_now(view: &View, snapshot: &Arc<Committed>) -> Result<()> {
    let (changes, engine) = (Changes::of(view, snapshot)?, &snapshot.database.engine);
    let conflict = engine.guard(|| {
        let now = engine.begin_read()?;
        find_conflict(&changes, &now, history::last_commit(&now)?, &LastWrites::default())
    });
    conflict?.map_or(Ok(()), Err)
}

/// The error that refuses `changes`, if `now`, which is commit `last`, gives a reason.
pub(super) fn find_conflict(
    changes: &Changes,
    now: &impl Tables,
    last: CommitNumber,
    last_writes: &LastWrites,
) -> Fallible<Option<Error>> {
    if last == changes.seen {
        return Ok(None);
    }
    let validation = Validation { changes, now, last_writes };
    let clash = match validation.writes()? {
        Some(clash) => clash,
        // One that wrote nothing takes its place in the order at its snapshot.
        None => match validation.reads()? {
            Some(clash) if changes.has_records()? => clash,
            _ => return Ok(None),
        },
    };
    clash.into_error(changes, now).map(Some)
}

struct Validation<'a, T> {
    changes: &'a Changes,
    now: &'a T,
    last_writes: &'a LastWrites,
}

impl<T: Tables> Validation<'_, T> {
    fn others_wrote_to(&self, owner: OwnerId) -> Fallible<bool> {
        Ok(self.last_writes.of(owner, self.now)? > Some(self.changes.seen))
    }

    /// Whether a key's stamp, or its presence, is not what the transaction saw.
    fn has_changed(&self, space: Space, key: &[u8], now: Option<CommitNumber>) -> Fallible<bool> {
        match now {
            Some(stamp) => Ok(stamp > self.changes.seen),
            None => Ok(self.changes.stamp_seen(space, key)?.is_some()),
        }
    }

    fn writes(&self) -> Fallible<Option<Clash>> {
        // A new index, a clear or a drop would miss what others have written meanwhile.
        for redefined in &self.changes.redefined {
            if self.others_wrote_to(redefined.owner)? {
                return Ok(Some(Clash::WrittenUnderRedefinition(redefined.owner)));
            }
        }
        let others_defined = self.others_wrote_to(OwnerId::SYSTEM)?;
        for spaces in self.changes.spaces.chunk_by(|one, next| one.space.owner() == next.space.owner()) {
            let owner = spaces[0].space.owner();
            if others_defined && owner != OwnerId::SYSTEM && self.was_redefined(owner)? {
                for written in spaces {
                    if self.changes.has_records_in(written)? {
                        return Ok(Some(Clash::Key(Use::Written, Space::DEFINITIONS, owner.0.to_be_bytes().to_vec())));
                    }
                }
            } else if self.others_wrote_to(owner)? {
                // Entries and counts follow from rows, which are checked themselves.
                for written in spaces.iter().filter(|written| written.space.kind() == SpaceKind::Values) {
                    if let Some(key) = self.first_written_by_both(written)? {
                        return Ok(Some(Clash::Key(Use::Written, written.space, key)));
                    }
                }
            }
        }
        Ok(None)
    }

    fn was_redefined(&self, owner: OwnerId) -> Fallible<bool> {
        let key = owner.0.to_be_bytes();
        self.has_changed(Space::DEFINITIONS, &key, self.now.table(TableId::Records(Space::DEFINITIONS))?.stamp(&key)?)
    }

    fn first_written_by_both(&self, written: &Written) -> Fallible<Option<Vec<u8>>> {
        let id = TableId::Records(written.space);
        let (then, now) = (self.changes.snapshot.reading.table(id)?, self.now.table(id)?);
        let (mut unused, mut new_keys) = (KeyRange::EMPTY, 0);
        for page in self.changes.pages(written) {
            for key in page?.iter().map(|record| record.key()) {
                if unused.ends_after(key) {
                    continue;
                }
                let stamp = now.stamp(key)?;
                if self.has_changed(written.space, key, stamp)? {
                    return Ok(Some(key.to_vec()));
                }
                new_keys = if stamp.is_none() { new_keys + 1 } else { 0 };
                if new_keys == NEW_KEYS_BEFORE_SKIPPING {
                    let next_used = next_key(&then, key)?.into_iter().chain(next_key(&now, key)?).min();
                    (unused.end, new_keys) = (next_used, 0);
                }
            }
        }
        Ok(None)
    }

    fn reads(&self) -> Fallible<Option<Clash>> {
        let reads = &self.changes.snapshot.reads;
        for space in reads.spaces() {
            if !self.others_wrote_to(space.owner())? {
                continue;
            }
            let id = TableId::Records(space);
            let (then, now) = (self.changes.snapshot.reading.table(id)?, self.now.table(id)?);
            if let Some(clash) = reads.find(space, |read| self.read(read, &then, &now))? {
                return Ok(Some(clash));
            }
        }
        Ok(None)
    }

    fn read(&self, read: Read<'_>, then: &Table<impl Tree>, now: &Table<impl Tree>) -> Fallible<Option<Clash>> {
        let space = now.id().space();
        let changed = match read {
            Read::Length => return Ok((then.len()? != now.len()?).then_some(Clash::Length(space))),
            // A count that is back where it was has the same meaning.
            Read::Key(key) if space.kind() == SpaceKind::Counts => {
                (then.small_value(key)? != now.small_value(key)?).then(|| key.to_vec())
            }
            Read::Key(key) => self.has_changed(space, key, now.stamp(key)?)?.then(|| key.to_vec()),
            Read::Range(range) => self.first_difference(then, now, range)?,
        };
        self.changes.staged.cancel.check()?;
        Ok(changed.map(|key| Clash::Key(Use::Read, space, key)))
    }

    /// The lowest key in `range` that was added, removed or written.
    fn first_difference(
        &self,
        then: &Table<impl Tree>,
        now: &Table<impl Tree>,
        range: &KeyRange,
    ) -> Fallible<Option<Vec<u8>>> {
        let space = now.id().space();
        let (mut then, mut now) = (then.walk(range, Direction::Forward)?, now.walk(range, Direction::Forward)?);
        loop {
            self.changes.staged.cancel.check()?;
            match (then.step()?, now.step()?) {
                (None, None) => return Ok(None),
                // The bytes include the stamp.
                (then, now) if then == now => {}
                (Some((key, then)), Some((same, now))) if key == same && space.kind() == SpaceKind::Counts => {
                    if Stored::decode(space, key, then)?.whole()? != Stored::decode(space, key, now)?.whole()? {
                        return Ok(Some(key.to_vec()));
                    }
                }
                (then, now) => return Ok(then.into_iter().chain(now).map(|(key, _)| key.to_vec()).min()),
            }
        }
    }
}

fn next_key(table: &Table<impl Tree>, from: &[u8]) -> Fallible<Option<Vec<u8>>> {
    Ok(table.walk_from(from)?.step()?.map(|(key, _)| key.to_vec()))
}
