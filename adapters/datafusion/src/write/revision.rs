//! DO UPDATE: the new row from the stored one and the `excluded` one.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray, RecordBatch, UInt64Array};
use datafusion::arrow::compute::{filter_record_batch, take_arrays};
use datafusion::arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::cast::as_boolean_array;
use datafusion::error::Result;
use datafusion::physical_plan::PhysicalExpr;
use overspill::{RowId, Transaction};

use super::rows::RowMaker;
use crate::error::OrSqlError;
use crate::format::{RowDecoder, damaged_row, encode_rows};
use crate::table::{StoredTable, TableWriter};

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
    /// No two `meetings` have one holder. Says how many rows it changed.
    pub(super) fn apply(
        &self,
        table: &StoredTable,
        transaction: &mut Transaction,
        meetings: &[Meeting],
        excluded: &[ArrayRef],
    ) -> Result<u64> {
        let ids: Vec<_> = meetings.iter().map(|meeting| meeting.holder).collect();
        let stored = table.handle.get_many(transaction, &ids).or_sql_error()?;
        let stored = stored.into_iter().map(|row| row.found().ok_or_else(damaged_row)).collect::<Result<Vec<_>>>()?;
        let mut decoder = RowDecoder::new(&table.fields, &Vec::from_iter(0..table.fields.len()))?;
        decoder.extend(stored.iter().map(|row| row.data()))?;

        let positions = UInt64Array::from_iter_values(meetings.iter().map(|meeting| meeting.position));
        let columns = [decoder.finish(), take_arrays(excluded, &positions, None)?].concat();
        let pairs = RecordBatch::try_new(self.schema.clone(), columns)?;
        let passes = self.passes(&pairs)?;
        let rows = encode_rows(&self.maker.columns(table, &filter_record_batch(&pairs, &passes)?)?)?;

        let mut writer = TableWriter::new(table, transaction);
        let passing_ids = ids.into_iter().zip(&passes).filter(|(_, passes)| *passes == Some(true));
        for ((id, _), row) in passing_ids.zip(rows.iter()) {
            let collision = writer.take(row)?.replace(id)?;
            writer.refuse(collision)?;
        }
        Ok(rows.iter().len() as u64)
    }

    fn passes(&self, pairs: &RecordBatch) -> Result<BooleanArray> {
        let Some(condition) = &self.condition else { return Ok(vec![true; pairs.num_rows()].into()) };
        let passes = condition.evaluate(pairs)?.cast_to(&DataType::Boolean, None)?.into_array(pairs.num_rows())?;
        as_boolean_array(&passes).cloned()
    }
}
