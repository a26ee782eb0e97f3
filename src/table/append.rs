//! Choosing row IDs for executors whose rows have none of their own.

use super::{Definition, RowId};
use crate::error::{Error, ErrorKind, Result};
use crate::records::{Pager, Pages, Scan, Values, View};

/// An ID that `view` does not hold, and that no store of its family has been given.
pub(super) fn take_row_id(view: &View, table: &Definition) -> Result<RowId> {
    let (counters, owner) = (&view.family().next_row_ids, table.handle.owner);
    let counted = counters.lock().get(&owner).copied();
    let mut least = counted.map_or_else(|| past_highest(view, table), Ok)?;
    loop {
        let id = {
            let mut counters = counters.lock();
            let next = counters.entry(owner).or_default();
            let id = least.max(*next);
            *next = successor(id)?;
            RowId::new(id)
        };
        // The executor may have put rows above the counter.
        if !view.get(table.rows(), id.as_ref(), None)?.is_held() {
            return Ok(id);
        }
        least = past_highest(view, table)?;
    }
}

fn past_highest(view: &View, table: &Definition) -> Result<u64> {
    let pager = view.pager(table.rows(), Scan::all().reverse().limit(1), view.deletions(), Values::Skipped);
    // Any free ID will do, so what others append meanwhile is no conflict.
    for page in Pages::new(pager.map(Pager::unnoted), Ok) {
        if let Some(highest) = page?.iter().next() {
            return successor(RowId::decode(highest.key())?.get());
        }
    }
    Ok(0)
}

fn successor(id: u64) -> Result<u64> {
    id.checked_add(1).ok_or_else(|| Error::new(ErrorKind::TooLarge, "the table has reached the highest row ID"))
}
