//! Which stores a handle is valid in.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use foldhash::HashMap;
use parking_lot::Mutex;

use crate::error::{Error, ErrorKind, Result};
use crate::records::space::OwnerId;

/// Unique within the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct StoreId(u64);

impl StoreId {
    pub(in crate::records) fn unique() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Relaxed))
    }
}

/// The stores in which the same handles are valid: a store and its forks, or all transactions of a database.
pub(crate) struct Family {
    pub id: StoreId,
    /// Outside every transaction, so that a rollback never leads to an ID being used twice.
    next_id: AtomicU32,
    /// For each table that has been appended to, and outside every transaction too.
    pub next_row_ids: Mutex<HashMap<OwnerId, u64>>,
}

impl Family {
    pub(crate) fn new(next_id: u32) -> Arc<Self> {
        let next_id = AtomicU32::new(next_id.max(OwnerId::SYSTEM.0 + 1));
        Arc::new(Self { id: StoreId::unique(), next_id, next_row_ids: Mutex::default() })
    }

    /// For a table that is gone. Should a rollback or a fork still have it, its counter starts again from its rows.
    pub(crate) fn forget(&self, owner: OwnerId) {
        self.next_row_ids.lock().remove(&owner);
    }

    pub(crate) fn next_id(&self) -> u32 {
        self.next_id.load(Relaxed)
    }

    /// A number for a new owner or index.
    pub(crate) fn take_id(&self) -> Result<u32> {
        let taken = self.next_id.fetch_update(Relaxed, Relaxed, |id| id.checked_add(1));
        taken.map_err(|_| {
            Error::new(ErrorKind::TooLarge, "the limit of 2^32 tables and indexes ever created is reached")
        })
    }
}
