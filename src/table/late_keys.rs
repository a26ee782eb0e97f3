//! The keys that rows got from an index that was built after they were written.
//!
//! A row carries its keys, so a new index would write every row again. Instead, the new keys go by row ID into a space
//! of their own, and a read puts them back into the row. The next write of the row takes them in for good:
//!
//! ```text
//!                      rows                       late keys
//! written              7 → "Ada", "ada@x"
//! an index is built    7 → "Ada", "ada@x"         7 → "Paris"
//! updated              7 → "Eve", "ada@x" "Paris"
//! ```
//!
//! A record here is `row_id:u64be -> count:varint index_key*`, as in a [row](super::row). Those of a row that is hardly
//! larger would save little and cost each read a lookup, so such a row is written again.

use std::sync::Arc;

use super::row::append_with_keys;
use super::{Definition, Row, RowId};
use crate::error::{Error, Result};
use crate::records::{Action, Deletions, Lookup, Page, Scan, Values, View, WriteSet};

/// Where the keys of a row were found.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Keys {
    InRow,
    AlsoLate,
}

impl Keys {
    /// Comes with any write of the row, which then carries all the keys that it has.
    #[inline]
    pub(super) fn take_in(self, definition: &Definition, id: RowId, set: &mut WriteSet) {
        if let Some(space) = definition.late_keys().filter(|_| self == Self::AlsoLate) {
            set.push_bytes(space, Action::Delete, id.as_ref(), &[]);
        }
    }
}

/// Appends a row to `out`, with all of its keys.
#[inline]
pub(super) fn read_row(view: &View, definition: &Definition, id: RowId, out: &mut Vec<u8>) -> Result<Lookup<Keys>> {
    let start = out.len();
    Ok(match view.get(definition.rows(), id.as_ref(), Some(out))? {
        Lookup::Found(()) => Lookup::Found(complete_row(view, definition, id, out, start)?),
        other => other.map(|()| Keys::InRow),
    })
}

/// Puts its late keys into the row that lies in `bytes` from `start` on. It costs a lookup only if it may have some.
#[inline]
pub(crate) fn complete_row(
    view: &View,
    definition: &Definition,
    id: RowId,
    bytes: &mut Vec<u8>,
    start: usize,
) -> Result<Keys> {
    let Some(space) = definition.late_keys() else { return Ok(Keys::InRow) };
    let row = Row::decode(&bytes[start..], definition)?;
    if definition.late_ordinals.iter().all(|&ordinal| row.keys().any(|key| key.index.ordinal == ordinal)) {
        return Ok(Keys::InRow);
    }
    let Some(late) = view.value(space, id.as_ref())?.found() else { return Ok(Keys::InRow) };
    let row = bytes.split_off(start);
    append_with_keys(&row, &late, definition, bytes).map(|()| Keys::AlsoLate)
}

/// How a scan of the table gives whole rows.
pub(super) fn whole_rows(definition: Arc<Definition>) -> Values {
    if definition.late_keys().is_none() {
        return Values::Copied;
    }
    Values::Completed(Box::new(move |view, page| {
        let late = late_keys_of(view, &definition, &page)?;
        if late.iter().all(Page::is_empty) {
            return Ok(page);
        }
        let mut whole = Page::with_room_for(&page, late.iter().map(|late| late.bytes.len()).sum());
        for_each_with_late_keys(&page, &late, |id, row, late| {
            whole.bytes.extend_from_slice(id);
            let key_end = whole.bytes.len();
            match row.zip(late) {
                Some((row, late)) => append_with_keys(row, late, &definition, &mut whole.bytes)?,
                None => whole.bytes.extend_from_slice(row.unwrap_or_default()),
            }
            whole.close_record(key_end, row.is_none());
            Ok::<_, Error>(())
        })?;
        whole.resume = page.resume;
        Ok(whole)
    }))
}

/// The records of late keys from the first of `rows` to the last, in that order.
pub(super) fn late_keys_of(view: &View, definition: &Definition, rows: &Page) -> Result<Vec<Page>> {
    let ends = rows.iter().next().zip(rows.iter().next_back());
    let Some((space, (first, last))) = definition.late_keys().zip(ends) else { return Ok(Vec::new()) };
    let scan = match (first.key(), last.key()) {
        (first, last) if first <= last => Scan::bounds(first..=last),
        (first, last) => Scan::bounds(last..=first).reverse(),
    };
    view.scan(space, scan.limit(rows.len() as u64), Deletions::Hidden).collect()
}

/// Visits each ID with its row, unless that is deleted, and its late keys, if it has any.
pub(super) fn for_each_with_late_keys<E>(
    rows: &Page,
    late: &[Page],
    mut visit: impl FnMut(&[u8], Option<&[u8]>, Option<&[u8]>) -> Result<(), E>,
) -> Result<(), E> {
    let mut late = late.iter().flat_map(Page::iter).peekable();
    rows.iter().try_for_each(|row| {
        visit(row.key(), row.value(), late.next_if(|late| late.key() == row.key()).and_then(|late| late.value()))
    })
}
