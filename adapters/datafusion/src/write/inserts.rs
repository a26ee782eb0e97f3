//! The sink of INSERT, with ON CONFLICT. The result is as if the rows came one at a time, as in SQLite.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::arrow::array::RecordBatch;
use datafusion::error::Result;
use overspill::{RowId, Transaction};

use super::revision::{Meeting, Revision};
use super::rows::RowMaker;
use super::sink::Sink;
use crate::format::encode_rows;
use crate::scan::IndexShape;
use crate::table::{Collision, StoredTable, TableWriter};

#[derive(Debug, Default)]
pub(crate) struct OnConflict {
    /// The unique indexes in which a taken key is no error.
    pub indexes: Vec<IndexShape>,
    /// `None` is DO NOTHING.
    pub revision: Option<Revision>,
}

pub(crate) struct Inserts {
    table: Arc<StoredTable>,
    maker: RowMaker,
    on_conflict: OnConflict,
    changed_rows: u64,
}

impl Inserts {
    pub fn new(table: Arc<StoredTable>, maker: RowMaker, on_conflict: OnConflict) -> Self {
        Self { table, maker, on_conflict, changed_rows: 0 }
    }
}

impl OnConflict {
    /// The row that the one in hand has met, unless the collision is an error.
    fn holder(&self, writer: &TableWriter<'_, '_>, collision: Collision<'_>) -> Result<RowId> {
        if self.indexes.iter().any(|index| index.path == collision.index.path) {
            return Ok(collision.holder);
        }
        let holder = self.indexes.iter().find_map(|index| writer.holder(index).transpose());
        holder.unwrap_or_else(|| Err(writer.duplicate(collision)))
    }
}

impl Sink for Inserts {
    /// An update that leaves the unique keys alone cannot change what a later row meets. Those wait for the end of the
    /// batch, and are computed together: first each row's first update, then each row's second, and so on.
    fn write(&mut self, transaction: &mut Transaction, batch: &RecordBatch) -> Result<()> {
        let table = &*self.table;
        let columns = self.maker.columns(table, batch)?;
        let rows = encode_rows(&columns)?;
        let (mut rounds, mut meetings_of) = (Vec::<Vec<Meeting>>::new(), HashMap::<RowId, usize>::new());
        let mut writer = TableWriter::new(table, transaction);
        for (position, row) in (0..).zip(rows.iter()) {
            let Some(collision) = writer.take(row)?.insert()? else {
                self.changed_rows += 1;
                continue;
            };
            let meeting = Meeting { holder: self.on_conflict.holder(&writer, collision)?, position };
            match &self.on_conflict.revision {
                None => {}
                Some(revision) if revision.sets_unique_keys => {
                    self.changed_rows += revision.apply(table, writer.transaction(), &[meeting], &columns)?;
                }
                Some(_) => {
                    let round = meetings_of.entry(meeting.holder).or_default();
                    rounds.resize_with(rounds.len().max(*round + 1), Vec::new);
                    rounds[*round].push(meeting);
                    *round += 1;
                }
            }
        }
        if let Some(revision) = &self.on_conflict.revision {
            for meetings in rounds.iter().flat_map(|round| round.chunks(overspill::Page::MAX_RECORDS)) {
                self.changed_rows += revision.apply(table, transaction, meetings, &columns)?;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>, _: &mut Transaction) -> Result<u64> {
        Ok(self.changed_rows)
    }
}
