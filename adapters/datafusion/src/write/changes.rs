//! The sink of UPDATE, DELETE and MERGE.

use std::sync::Arc;

use datafusion::arrow::array::{Int64Array, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::arrow::compute::kernels::cmp::eq;
use datafusion::common::cast::as_uint64_array;
use datafusion::common::exec_err;
use datafusion::error::Result;
use overspill::{Budget, Records, RowId, Scan, Transaction};

use super::rows::RowMaker;
use super::sink::Sink;
use crate::error::OrSqlError;
use crate::format::{EncodedRows, encode_rows};
use crate::table::{StoredTable, TableWriter};

/// A batch starts with the ID of the row to change, and the number of the action to take.
const ROW_ID_POSITION: usize = 0;
pub(crate) const ACTION_POSITION: usize = 1;

#[derive(Debug)]
pub(crate) enum Action {
    Insert(RowMaker),
    Update(RowMaker),
    Delete,
    Nothing,
}

/// What it means when a join gives one row of the table twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Repeats {
    Impossible,
    Ignored,
    Refused,
}

pub(crate) struct Changes {
    table: Arc<StoredTable>,
    actions: Vec<Action>,
    ledger: Ledger,
}

/// What the statement has done so far.
struct Ledger {
    repeats: Repeats,
    changed_rows: u64,
    changed_ids: Records,
    /// Rows whose key was taken when they came, by their number in the statement.
    set_aside: Records,
}

impl Changes {
    pub fn new(table: Arc<StoredTable>, actions: Vec<Action>, repeats: Repeats, budget: &Budget) -> Result<Self> {
        let records = || Records::new(budget).or_sql_error();
        let ledger = Ledger { repeats, changed_rows: 0, changed_ids: records()?, set_aside: records()? };
        Ok(Self { table, actions, ledger })
    }
}

impl Ledger {
    /// Whether the row is still to be changed.
    fn claim(&mut self, id: RowId, table: &StoredTable) -> Result<bool> {
        if self.repeats == Repeats::Impossible {
            return Ok(true);
        }
        if !self.changed_ids.get(id).or_sql_error()?.is_found() {
            return self.changed_ids.put(id, []).or_sql_error().map(|()| true);
        }
        match self.repeats {
            Repeats::Refused => {
                exec_err!("MERGE would change a row of {:?} twice: two source rows match it", table.name)
            }
            _ => Ok(false),
        }
    }
}

impl Sink for Changes {
    fn write(&mut self, transaction: &mut Transaction, batch: &RecordBatch) -> Result<()> {
        let (table, ledger) = (&*self.table, &mut self.ledger);
        for (number, action) in (0..).zip(&self.actions) {
            let is_chosen = eq(batch.column(ACTION_POSITION), &Int64Array::new_scalar(number))?;
            let batch = filter_record_batch(batch, &is_chosen)?;
            let rows = match action {
                Action::Insert(maker) | Action::Update(maker) => encode_rows(&maker.columns(table, &batch)?)?,
                Action::Delete => EncodedRows::default(),
                Action::Nothing => continue,
            };
            let mut writer = TableWriter::new(table, transaction);
            for (position, &id) in as_uint64_array(batch.column(ROW_ID_POSITION))?.values().iter().enumerate() {
                let id = RowId::new(id);
                let collision = match action {
                    Action::Insert(_) => writer.take(rows.get(position))?.insert()?,
                    _ if !ledger.claim(id, table)? => continue,
                    Action::Update(_) => writer.take(rows.get(position))?.replace(id)?,
                    _ => writer.delete(id).map(|()| None)?,
                };
                if collision.is_some() {
                    ledger.set_aside.put(ledger.changed_rows.to_be_bytes(), rows.get(position)).or_sql_error()?;
                }
                ledger.changed_rows += 1;
            }
        }
        Ok(())
    }

    fn finish(self: Box<Self>, transaction: &mut Transaction) -> Result<u64> {
        for page in self.ledger.set_aside.scan(Scan::all()) {
            let page = page.or_sql_error()?;
            let mut writer = TableWriter::new(&self.table, transaction);
            for row in page.iter().filter_map(|record| record.value()) {
                let collision = writer.take(row)?.insert()?;
                writer.refuse(collision)?;
            }
        }
        Ok(self.ledger.changed_rows)
    }
}
