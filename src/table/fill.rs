//! Building an index over the rows that a table already has.

use super::late_keys::{Keys, for_each_with_late_keys, late_keys_of};
use super::row::{KeyList, append_with_keys, encode_keys, stored_keys};
use super::{Definition, Index, IndexKey, Row, RowId, entry, stage_row};
use crate::error::{Error, Result};
use crate::records::{Action, Deletions, HasView, Records, Scan, View, WriteSet};

/// A row stays as it is if it is so many times the size of its late keys. That also bounds what they add to a page.
const LEAST_ROW_SHARE: usize = 3;

/// Gives each row the key that `key_of` has for it in `index`, which is new.
pub(super) fn fill_index<E: From<Error>>(
    records: &mut Records,
    index: Index,
    mut key_of: impl for<'row> FnMut(Index, RowId, Row<'row>) -> Result<Option<IndexKey<'row>>, E>,
) -> Result<(), E> {
    let definition = index.table.definition(records.view())?;
    let mut with_late_keys = Definition::clone(&definition);
    let late_space = with_late_keys.make_late(index)?;
    let (mut is_late, mut whole, mut encoded) = (false, Vec::new(), Vec::new());
    for page in records.view().scan(definition.rows(), Scan::all(), Deletions::Hidden) {
        let page = page?;
        let late = late_keys_of(records.view(), &definition, &page)?;
        for_each_with_late_keys(&page, &late, |id, stored, late| {
            let (id, stored) = (RowId::decode(id)?, stored.unwrap_or_default());
            whole.clear();
            late.map(|late| append_with_keys(stored, late, &definition, &mut whole)).transpose()?;
            let row = Row::decode(if late.is_some() { &whole } else { stored }, &definition)?;
            let Some(key) = key_of(index, id, row)? else { return Ok(()) };
            if key.index != index {
                return Err(Error::invalid("the callback returned a key for another index").into());
            }
            // The whole row must fit too, for when it is next written.
            let key_bytes = row.keys().map(|key| key.bytes.len()).sum::<usize>() + key.bytes.len();
            records.admit_record(size_of::<RowId>() + row.data().len() + key_bytes)?;
            let new_key = std::slice::from_ref(&key);
            encoded.clear();
            match late {
                Some(late) => {
                    encode_keys(&stored_keys(late, &definition).chain([key.clone()]).collect::<KeyList>(), &mut encoded)
                }
                None => encode_keys(new_key, &mut encoded),
            }
            let stays = LEAST_ROW_SHARE * (size_of::<RowId>() + encoded.len()) <= stored.len();
            is_late |= stays;
            let build = |_: &View, set: &mut WriteSet| {
                entry::push_changes(&definition, id, [&[], new_key], set)?;
                if stays {
                    set.push_bytes(late_space, Action::Put, id.as_ref(), &encoded);
                } else {
                    late.map_or(Keys::InRow, |_| Keys::AlsoLate).take_in(&definition, id, set);
                    let keys: KeyList = row.keys().chain([key.clone()]).collect();
                    stage_row(&definition, id, true, Some((&row, &keys)), set);
                }
                Ok(())
            };
            let judge = |space, entry: &[u8]| entry::judge(&definition, id, space, entry);
            Ok::<_, E>(records.write_set_unless(row.data(), build, &judge)?)
        })?;
    }
    Ok(if is_late { with_late_keys.store(records) } else { Ok(()) }?)
}
