//! Counting a keyspace's keys again and again, in linear time.
//!
//! Puts are blind, so the first count looks each staged key up. After it, each write looks its own key up and stores
//! the number of added keys as a record, which a rollback takes back with the write. That stops once it has cost as
//! much as counting anew would, so a single count does not slow the writes after it.

use parking_lot::Mutex;

use super::committed::Committed;
use crate::error::Result;
use crate::records::{Change, Deletions, HasView, Pages, Records, Scan, Space, Values, View, decode_count};

const MOST_KEYSPACES: usize = 64;
/// So many writes are followed after a count, beside one for each key that was staged by then.
const LEAST_FOLLOWED_WRITES: u64 = 64;

/// How a transaction's writes have changed the number of keys in a space.
#[derive(Clone, Copy, Default)]
pub(super) struct Added {
    pub keys: i64,
    staged_keys: u64,
}

impl Added {
    /// Looks each staged key up.
    pub(super) fn in_view(view: &View, space: Space) -> Result<Self> {
        let (committed, staged, mut added) =
            (Committed::under(view)?.version.layers(), view.freeze_without_base()?, Self::default());
        added.keys -= staged.keys_gone_in_cuts(space, &committed)? as i64;
        for page in Pages::new(staged.pager(space, Scan::all(), Deletions::Returned, Values::Skipped), Ok) {
            for record in page?.iter() {
                let was_there = committed.holds(space, record.key())?;
                added.keys += i64::from(record.value().is_some()) - i64::from(was_there);
                added.staged_keys += 1;
            }
        }
        Ok(added)
    }
}

/// A keyspace whose writes are being followed.
struct Followed {
    space: Space,
    /// The key of its record. No earlier one had it, so a rollback cannot bring back a number that missed a write.
    serial: u64,
    /// The first count, and the store's branch then. It stands in for the record until a write or a rollback.
    first: Option<(i64, Option<u64>)>,
    staged_keys: u64,
    writes_left: u64,
}

impl Followed {
    fn added_keys(&self, view: &View) -> Result<Option<i64>> {
        match self.first {
            Some((keys, branch)) => Ok((branch == view.branch()).then_some(keys)),
            None => view
                .staged_value(Space::ADDED_KEYS, &self.serial.to_be_bytes())?
                .as_deref()
                .map(decode_count)
                .transpose(),
        }
    }
}

#[derive(Default)]
pub(super) struct Counting(Mutex<Keyspaces>);

#[derive(Default)]
struct Keyspaces {
    followed: Vec<Followed>,
    next_serial: u64,
}

impl Counting {
    /// `view` is the transaction's own.
    pub(super) fn added_keys(&self, view: &View, space: Space) -> Result<i64> {
        let Keyspaces { followed, next_serial } = &mut *self.0.lock();
        if let Some(known) = followed.iter_mut().find(|known| known.space == space)
            && let Some(keys) = known.added_keys(view)?
        {
            known.writes_left = known.staged_keys + LEAST_FOLLOWED_WRITES;
            return Ok(keys);
        }
        let Added { keys, staged_keys } = Added::in_view(view, space)?;
        followed.retain(|known| known.space != space);
        followed.truncate(MOST_KEYSPACES - 1);
        *next_serial += 1;
        let (first, writes_left) = (Some((keys, view.branch())), staged_keys + LEAST_FOLLOWED_WRITES);
        followed.insert(0, Followed { space, serial: *next_serial, first, staged_keys, writes_left });
        Ok(keys)
    }

    /// Comes before a write to `space` that does not go through [`Counting::set`].
    pub(super) fn forget(&mut self, space: Space) {
        self.0.get_mut().followed.retain(|known| known.space != space);
    }

    /// As [`Records::set`].
    #[inline]
    pub(super) fn set(&mut self, records: &mut Records, space: Space, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        match self.0.get_mut().followed.iter().position(|known| known.space == space) {
            None => records.set(space, key, value),
            Some(position) => self.set_followed(position, records, key, value),
        }
    }

    fn set_followed(&mut self, position: usize, records: &mut Records, key: &[u8], value: Option<&[u8]>) -> Result<()> {
        // It is put back only if all goes well.
        let followed = &mut self.0.get_mut().followed;
        let known = followed.swap_remove(position);
        let Some(keys) = known.added_keys(records.view())?.filter(|_| known.writes_left > 0) else {
            return records.set(known.space, key, value);
        };
        let was_there = records.view().get(known.space, key, None)?.is_found();
        records.set(known.space, key, value)?;
        let keys = (keys + i64::from(value.is_some()) - i64::from(was_there)).to_le_bytes();
        if records.write_one(Space::ADDED_KEYS, &known.serial.to_be_bytes(), Change::to(Some(&keys))).is_ok() {
            let (staged_keys, writes_left) = (known.staged_keys + 1, known.writes_left - 1);
            followed.push(Followed { first: None, staged_keys, writes_left, ..known });
        }
        Ok(())
    }
}
