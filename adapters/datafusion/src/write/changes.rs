//! The sink of UPDATE, DELETE and MERGE.

use std::sync::Arc;

use datafusion::arrow::array::{BooleanArray, RecordBatch};
use datafusion::arrow::compute::filter_record_batch;
use datafusion::common::cast::{as_int64_array, as_uint64_array};
use datafusion::common::exec_err;
use datafusion::error::Result;
use overspill::{Records, RowId, Transaction};

use super::rules::Rules;
use super::table_writer::Writer;
use super::tally::Tally;
use super::target::RowMaker;
use crate::error::OrSqlError;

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

#[derive(Debug)]
pub(crate) struct ChangeRules {
    pub actions: Vec<Action>,
    pub repeats: Repeats,
}

pub(crate) struct Changes {
    rules: Arc<ChangeRules>,
    changed_ids: Option<Records>,
}

impl Changes {
    pub fn new(rules: Arc<ChangeRules>) -> Self {
        Self { rules, changed_ids: None }
    }

    /// Whether the row is still to be changed.
    fn claim(&mut self, id: RowId, rules: &Rules) -> Result<bool> {
        let changed_ids = match &mut self.changed_ids {
            _ if self.rules.repeats == Repeats::Impossible => return Ok(true),
            Some(ids) => ids,
            none => none.insert(Records::new(&rules.budget).or_sql_error()?),
        };
        if !changed_ids.get(id).or_sql_error()?.is_found() {
            return changed_ids.put(id, []).or_sql_error().map(|()| true);
        }
        match self.rules.repeats {
            Repeats::Refused => {
                exec_err!("MERGE would change a row of {:?} twice: two source rows match it", rules.target().table.name)
            }
            _ => Ok(false),
        }
    }

    pub(super) fn apply(
        &mut self,
        writer: &mut Writer,
        transaction: &mut Transaction,
        batch: &RecordBatch,
        tally: &mut Tally,
    ) -> Result<()> {
        let (rules, own_rules) = (writer.rules.clone(), self.rules.clone());
        let (target, ids) = (rules.target(), as_uint64_array(batch.column(ROW_ID_POSITION))?.values());
        let chosen_actions = as_int64_array(batch.column(ACTION_POSITION))?;
        for (number, action) in (0..).zip(&own_rules.actions) {
            let is_chosen = chosen_actions.iter().zip(ids).map(|(chosen, &id)| match action {
                _ if chosen != Some(number) => Ok(false),
                Action::Nothing => Ok(false),
                Action::Insert(_) => Ok(true),
                Action::Update(_) | Action::Delete => self.claim(RowId::new(id), &rules),
            });
            let is_chosen = BooleanArray::from(is_chosen.collect::<Result<Vec<_>>>()?);
            let chosen = is_chosen.values().set_indices().map(|position| (position as u64, RowId::new(ids[position])));
            match action {
                _ if is_chosen.true_count() == 0 => {}
                Action::Insert(maker) | Action::Update(maker) => {
                    let rows = target.rows(&maker.columns(target, &filter_record_batch(batch, &is_chosen)?)?)?;
                    let mut writer = writer.table(0, transaction);
                    for (at, (position, id)) in chosen.enumerate() {
                        writer.take(target, &rows, at)?;
                        let collision =
                            if let Action::Insert(_) = action { writer.insert()? } else { writer.replace(id)? };
                        writer.set_aside(collision)?;
                        tally.add(position, rows.get(at));
                    }
                }
                Action::Delete | Action::Nothing => {
                    let mut writer = writer.table(0, transaction);
                    for (position, id) in chosen {
                        let old = tally.keeps_rows().then(|| writer.stored(id)).transpose()?;
                        writer.delete(id)?;
                        tally.add(position, old.as_ref().map_or(&[], |row| row.data()));
                    }
                }
            }
        }
        Ok(())
    }
}
