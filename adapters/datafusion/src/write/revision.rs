//! DO UPDATE: the new row from the stored one and the `excluded` one.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{filter_record_batch, take_arrays};
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_plan::PhysicalExpr;
use overspill::{RowId, Transaction};

use super::table_writer::Writer;
use super::tally::Tally;
use super::target::{RowMaker, condition};
use crate::error::OrSqlError;
use crate::format::damaged_row;

/// A new row, by its position in its batch, and the stored row that has its key.
pub(super) struct Meeting {
    pub holder: RowId,
    pub position: u64,
}

#[derive(Debug)]
pub(crate) struct Revision {
    /// What the expressions read: the stored row's columns, and then the excluded row's.
    pub schema: SchemaRef,
    pub condition: Option<Arc<dyn PhysicalExpr>>,
    pub maker: RowMaker,
    pub sets_unique_keys: bool,
}

impl Revision {
    /// No two `meetings` have one holder.
    pub(super) fn apply(
        &self,
        writer: &mut Writer,
        transaction: &mut Transaction,
        meetings: &[Meeting],
        excluded: &RecordBatch,
        tally: &mut Tally,
    ) -> Result<()> {
        let (rules, ids) = (writer.rules.clone(), Vec::from_iter(meetings.iter().map(|meeting| meeting.holder)));
        let target = rules.target();
        let stored = target.table.handle.get_many(transaction, &ids).or_sql_error()?;
        let stored = stored.into_iter().map(|row| row.found().ok_or_else(damaged_row)).collect::<Result<Vec<_>>>()?;
        let stored = target.table.decode_all(stored.iter().map(|row| row.data()))?;

        let positions = UInt64Array::from_iter_values(meetings.iter().map(|meeting| meeting.position));
        let columns = [stored.columns(), &take_arrays(excluded.columns(), &positions, None)?].concat();
        let pairs = RecordBatch::try_new(self.schema.clone(), columns)?;
        let passes = self.passes(&pairs)?;
        let rows = target.rows(&self.maker.columns(target, &filter_record_batch(&pairs, &passes)?)?)?;

        let mut writer = writer.table(0, transaction);
        let passing = meetings.iter().zip(&passes).filter(|(_, passes)| *passes == Some(true));
        for (at, (meeting, _)) in passing.enumerate() {
            let collision = writer.take(target, &rows, at)?.replace(meeting.holder)?;
            writer.refuse(collision)?;
            tally.add(meeting.position, rows.get(at));
        }
        Ok(())
    }

    fn passes(&self, pairs: &RecordBatch) -> Result<BooleanArray> {
        let Some(filter) = &self.condition else { return Ok(vec![true; pairs.num_rows()].into()) };
        as_boolean_array(&condition(filter, pairs)?).cloned()
    }
}
