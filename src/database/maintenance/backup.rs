//! Copying a database, table by table.

use crate::budget::CancelToken;
use crate::database::redb::engine::Engine;
use crate::database::redb::format::{Stored, TableId};
use crate::database::redb::reading::Reading;
use crate::database::redb::table::Tables;
use crate::database::redb::writing::Writing;
use crate::error::Result;

/// Copies every table and closes `target`. Each side's calls have their own guard, so that errors name the right file.
pub(super) fn copy(source: &Engine, target: &Engine, cancel: &CancelToken) -> Result<()> {
    let (reading, writing) = (source.guard(|| source.begin_read())?, target.guard(|| target.begin_write())?);
    for id in source.guard(|| reading.table_ids())? {
        copy_table(id, (source, &reading), (target, &writing), cancel)?;
    }
    cancel.check()?;
    target.guard(|| {
        writing.commit()?;
        target.close()
    })
}

fn copy_table(
    id: TableId,
    (source, reading): (&Engine, &Reading),
    (target, writing): (&Engine, &Writing),
    cancel: &CancelToken,
) -> Result<()> {
    let (from, mut to) = (source.guard(|| reading.table(id))?, target.guard(|| writing.open(id))?);
    let (mut records, mut inserter) = (source.guard(|| from.walk_from(&[]))?, target.guard(|| to.inserter_at(&[]))?);
    while let Some((key, bytes)) = source.guard(|| records.step())? {
        cancel.check()?;
        if id != TableId::Version {
            Stored::decode(id.space(), key, bytes)?;
        }
        target.guard(|| inserter.push(key, bytes))?;
    }
    target.guard(|| inserter.close())
}
