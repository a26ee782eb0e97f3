//! The sink of INSERT, with ON CONFLICT. The result is as if the rows came one at a time, as in SQLite.

use std::collections::HashMap;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use overspill::{RowId, Transaction};

use super::revision::{Meeting, Revision};
use super::table_writer::{Collision, TableWriter, Writer};
use super::tally::Tally;
use super::target::{RowMaker, Rows};
use crate::table::StoredTable;

#[derive(Debug, Default)]
pub(crate) struct OnConflict {
    /// The unique indexes in which a taken key is no error, by their positions among the table's.
    pub indexes: Vec<usize>,
    /// `None` is DO NOTHING.
    pub revision: Option<Revision>,
}

#[derive(Debug)]
pub(crate) struct InsertRules {
    pub maker: RowMaker,
    pub on_conflict: OnConflict,
}

impl OnConflict {
    /// The row that the one in hand has met, unless the collision is an error.
    fn holder(&self, table: &StoredTable, writer: &TableWriter<'_, '_>, collision: Collision<'_>) -> Result<RowId> {
        if self.indexes.iter().any(|&index| table.indexes[index].shape.path == collision.index.path) {
            return Ok(collision.holder);
        }
        let holder = self.indexes.iter().find_map(|&index| writer.holder(index).transpose());
        holder.unwrap_or_else(|| Err(writer.duplicate(collision)))
    }
}

impl InsertRules {
    pub(super) fn apply(
        &self,
        writer: &mut Writer,
        transaction: &mut Transaction,
        batch: &RecordBatch,
        tally: &mut Tally,
    ) -> Result<()> {
        let target = writer.rules.target();
        let proposed = self.maker.columns(target, batch)?;
        let rows = target.rows(&proposed)?;
        self.insert(writer, transaction, &rows, Some(proposed), tally)
    }

    /// `columns` are those of `rows`, if the caller has them.
    ///
    /// An update that leaves the unique keys alone cannot change what a later row meets. Those wait for the end of the
    /// batch, and are computed together: first each row's first update, then each row's second, and so on.
    pub(super) fn insert(
        &self,
        writer: &mut Writer,
        transaction: &mut Transaction,
        rows: &Rows,
        mut columns: Option<RecordBatch>,
        tally: &mut Tally,
    ) -> Result<()> {
        let (on_conflict, rules) = (&self.on_conflict, writer.rules.clone());
        let target = rules.target();
        let mut proposed = || match &columns {
            Some(columns) => Result::<_>::Ok(columns.clone()),
            None => Ok(columns.insert(target.table.decode_all((0..rows.len()).map(|at| rows.get(at)))?).clone()),
        };
        let (mut rounds, mut meetings_of) = (Vec::<Vec<Meeting>>::new(), HashMap::<RowId, usize>::new());
        let mut table_writer = writer.table(0, transaction);
        for (position, at) in (0..).zip(0..rows.len()) {
            let Some(collision) = table_writer.take(target, rows, at)?.insert()? else {
                tally.add(position, rows.get(at));
                continue;
            };
            let meeting = Meeting { holder: on_conflict.holder(&target.table, &table_writer, collision)?, position };
            match &on_conflict.revision {
                None => {}
                Some(revision) if revision.sets_unique_keys => {
                    revision.apply(writer, transaction, &[meeting], &proposed()?, tally)?;
                    table_writer = writer.table(0, transaction);
                }
                Some(_) => {
                    let round = meetings_of.entry(meeting.holder).or_default();
                    rounds.resize_with(rounds.len().max(*round + 1), Vec::new);
                    rounds[*round].push(meeting);
                    *round += 1;
                }
            }
        }
        let Some(revision) = &on_conflict.revision else { return Ok(()) };
        let mut groups = rounds.iter().flat_map(|round| round.chunks(overspill::Page::MAX_RECORDS));
        groups.try_for_each(|meetings| revision.apply(writer, transaction, meetings, &proposed()?, tally))
    }
}
