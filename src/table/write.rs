//! Turning a change to a row into records.

use super::late_keys::{Keys, read_row};
use super::row::KeyList;
use super::{Definition, IndexKey, Row, RowId, entry};
use crate::error::{Error, Result};
use crate::records::{Action, Change, Deletions, HasView, KeyRange, Records, Scan, View, WriteSet};

/// Pushes the row's own record, and the change to the row count. Its data must be the tail of the write.
#[inline]
pub(crate) fn stage_row(
    definition: &Definition,
    id: RowId,
    existed: bool,
    row: Option<(&Row<'_>, &[IndexKey<'_>])>,
    set: &mut WriteSet,
) {
    match row {
        Some((row, keys)) => set.push(
            definition.rows(),
            Action::PutWithTail,
            |out| out.extend_from_slice(id.as_ref()),
            |out| row.encode_head(keys, out),
        ),
        None => set.push_bytes(definition.rows(), Action::Delete, id.as_ref(), &[]),
    }
    if existed != row.is_some() {
        set.add(definition.row_count(), &[], if existed { -1 } else { 1 });
    }
}

/// Writes or deletes a row that carries its own keys. Returns whether there was one before.
#[inline]
pub(super) fn write_row(
    records: &mut Records,
    definition: &Definition,
    id: RowId,
    row: Option<Row<'_>>,
) -> Result<bool> {
    if row.map_or(Ok(false), |row| write_with_same_keys(records, definition, id, &row))? {
        return Ok(true);
    }
    change_row(records, definition, id, row, OldRow::Replaced)
}

/// What becomes of a row that already has the ID.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum OldRow {
    Replaced,
    Kept,
}

/// As [`write_row`].
#[inline]
pub(super) fn change_row(
    records: &mut Records,
    definition: &Definition,
    id: RowId,
    row: Option<Row<'_>>,
    old_row: OldRow,
) -> Result<bool> {
    let mut decoded = KeyList::new();
    let keys = row.map(|row| row.key_list(&mut decoded)).unwrap_or_default();
    let is_in_order = keys.len() <= definition.indexes.len()
        && keys.iter().zip(&definition.indexes).all(|(key, index)| key.index == index.info.index);
    for (position, key) in keys.iter().enumerate().filter(|_| !is_in_order) {
        let index = definition.index(key.index)?;
        if keys[..position].iter().any(|earlier| earlier.index == key.index) {
            return Err(Error::invalid(format!("row {id} has two keys for the index {:?}", index.info.name)));
        }
    }
    let data = row.map_or(&[][..], |row| row.data());
    records.admit_record(size_of::<RowId>() + data.len() + keys.iter().map(|key| key.bytes.len()).sum::<usize>())?;
    let build = |view: &View, set: &mut WriteSet| {
        // The old row is copied only for its keys.
        let (mut old, has_indexes) = (Vec::new(), !definition.indexes.is_empty());
        let found = match has_indexes {
            true => read_row(view, definition, id, &mut old)?.found(),
            false => view.get(definition.rows(), id.as_ref(), None)?.found().map(|()| Keys::InRow),
        };
        let (existed, mut decoded) = (found.is_some(), KeyList::new());
        if existed && old_row == OldRow::Kept {
            return Ok(true);
        }
        let old_keys = if existed && has_indexes { Row::decode(&old, definition)?.key_list(&mut decoded) } else { &[] };
        found.into_iter().for_each(|found| found.take_in(definition, id, set));
        entry::push_changes(definition, id, [old_keys, keys], set)?;
        stage_row(definition, id, existed, row.as_ref().map(|row| (row, keys)), set);
        Ok(existed)
    };
    records.write_set_unless(data, build, &|space, entry| entry::judge(definition, id, space, entry))
}

/// Writes a row that was read from this table, if row `id` has the same keys. Then none of them is even decoded.
#[inline]
fn write_with_same_keys(records: &mut Records, definition: &Definition, id: RowId, row: &Row<'_>) -> Result<bool> {
    let fits = |keys: &&[u8]| records.admit_record(size_of::<RowId>() + row.data().len() + keys.len()).is_ok();
    let Some(keys) = row.stored_keys_in(definition).filter(fits) else { return Ok(false) };
    records.write_set(row.data(), |view, set| {
        let mut old = Vec::new();
        let found = read_row(view, definition, id, &mut old)?.found().filter(|_| Row::has_stored_keys(&old, keys));
        if let Some(found) = found {
            found.take_in(definition, id, set);
            let head = |out: &mut Vec<u8>| {
                row.encode_marks(out);
                out.extend_from_slice(keys);
            };
            set.push(definition.rows(), Action::PutWithTail, |out| out.extend_from_slice(id.as_ref()), head);
        }
        Ok(found.is_some())
    })
}

/// Deletes the rows in `range` of a table over a database. All or nothing.
pub(crate) fn delete_rows(records: &mut Records, definition: &Definition, range: KeyRange) -> Result<()> {
    records.transact(|records| {
        let mut rows = 0;
        records.view().freeze()?.for_each_key(definition.rows(), &range, |id| {
            if definition.indexes.is_empty() {
                rows += 1;
            } else {
                write_row(records, definition, RowId::decode(id)?, None)?;
            }
            Ok(())
        })?;
        if rows > 0 {
            records.write_one(definition.row_count(), &[], Change::Add(-rows))?;
        }
        records.delete_range(definition.rows(), range)
    })
}

/// Visits the rows as they are now, while `visit` writes.
pub(crate) fn for_each_row<E: From<Error>>(
    records: &mut Records,
    definition: &Definition,
    mut visit: impl FnMut(&mut Records, RowId, Row<'_>) -> Result<(), E>,
) -> Result<(), E> {
    for page in records.view().scan(definition.rows(), Scan::all(), Deletions::Hidden) {
        for record in page?.iter() {
            visit(records, RowId::decode(record.key())?, Row::decode(record.value().unwrap_or_default(), definition)?)?;
        }
    }
    Ok(())
}
