//! Lookups that go on from where the last one ended.
//!
//! A statement that writes to each row of a scan looks those rows up in order, and so do a load of new rows and a merge
//! join. Once a table's lookups have risen for a while, a *finger* stays at the last key, and the next is a step away.
//! A row that is read and then written is looked up twice, so a finger also keeps the last record that it found.

use std::sync::Arc;

use parking_lot::Mutex;
use smallvec::SmallVec;

use crate::budget::{Budget, Reservation, Share};
use crate::database::redb::failure::Fallible;
use crate::database::redb::format::{Stored, TableId};
use crate::database::redb::reading::Reading;
use crate::database::redb::table::{OwnedWalk, ReadTable, Tables};
use crate::records::Space;
use crate::run::compare_keys;

/// Enough for a row's own table and a few unique indexes.
const MOST_TABLES: usize = 8;
/// Random keys never rise so often in a row, and keys that rise in wide steps lose little to the tries.
const RISES_FOR_A_WALK: u32 = 16;
/// More cost as much as a descent.
const MOST_STEPS: usize = 6;
/// The pages from the root to a leaf, which a walk keeps from leaving redb's cache.
const WALK_BYTES: usize = 16 << 10;
/// A longer key is not worth keeping.
const MOST_KEY_BYTES: usize = 256;
/// Nor is a longer value, next to the cost of copying it.
const MOST_KEPT_BYTES: usize = 512;

#[derive(Default)]
pub(super) struct Fingers(Mutex<Vec<Finger>>);

struct Finger {
    table: Arc<ReadTable>,
    last_key: SmallVec<[u8; 32]>,
    /// The stored bytes of `last_key`, unless it is empty.
    kept: Vec<u8>,
    rises: u32,
    /// At the first record from `last_key` on.
    walk: Option<(Box<OwnedWalk>, Reservation)>,
}

impl Fingers {
    /// As [`ReadTable::lookup`].
    #[inline]
    pub(super) fn lookup<R>(
        &self,
        (reading, budget): (&Reading, &Budget),
        space: Space,
        key: &[u8],
        read: impl FnOnce(Stored<'_>) -> Fallible<R>,
    ) -> Fallible<Option<R>> {
        let id = TableId::Records(space);
        // Threads that share a snapshot do not wait for each other.
        let Some(mut fingers) = self.0.try_lock().filter(|_| key.len() <= MOST_KEY_BYTES) else {
            return reading.table(id)?.lookup(key, read);
        };
        let position = match fingers.iter().position(|finger| finger.table.id() == id) {
            Some(position) => position,
            None => {
                let finger = Finger {
                    table: reading.table(id)?,
                    last_key: SmallVec::new(),
                    kept: Vec::new(),
                    rises: 0,
                    walk: None,
                };
                if fingers.len() == MOST_TABLES {
                    fingers.remove(0);
                }
                fingers.push(finger);
                fingers.len() - 1
            }
        };
        let finger = &mut fingers[position];
        if !finger.kept.is_empty() && *finger.last_key == *key {
            return read(Stored::decode(space, key, &finger.kept)?).map(Some);
        }
        finger.kept.clear();
        finger.move_to(key, budget).inspect_err(|_| finger.walk = None)?;
        match &finger.walk {
            Some((walk, _)) => {
                let found = walk.current()?.filter(|(next, _)| *next == key);
                found.map(|(_, bytes)| read(Stored::decode(space, key, bytes)?)).transpose()
            }
            None => finger.table.get(key, |bytes| {
                if bytes.len() <= MOST_KEPT_BYTES {
                    finger.kept.extend_from_slice(bytes);
                }
                read(Stored::decode(space, key, bytes)?)
            }),
        }
    }
}

impl Finger {
    /// Leaves the walk at the first record from `key` on, or leaves none.
    #[inline]
    fn move_to(&mut self, key: &[u8], budget: &Budget) -> Fallible<()> {
        let has_risen = compare_keys(key, &self.last_key).is_ge();
        self.last_key.clear();
        self.last_key.extend_from_slice(key);
        self.rises = if has_risen { self.rises.saturating_add(1) } else { 0 };
        match &mut self.walk {
            Some((walk, _)) => {
                let has_followed = has_risen && walk.step_to(key, MOST_STEPS)?;
                if !has_followed {
                    (self.walk, self.rises) = (None, 0);
                }
            }
            None if self.rises >= RISES_FOR_A_WALK => {
                // Nobody can take a walk's memory back, and gaps and memos save far more with theirs.
                let has_room = budget.room_in(Share::Notes) >= budget.share_bytes(Share::Notes) / 2 + WALK_BYTES;
                if let Some(charge) = has_room.then(|| budget.try_reserve_within(WALK_BYTES, Share::Notes)).flatten() {
                    self.walk = Some((Box::new(self.table.owned_walk_from(key)?), charge));
                }
                self.rises = 0;
            }
            None => {}
        }
        Ok(())
    }
}
