//! What a change of schema does with the rows that are there: rewriting, indexing and checking them.

use std::sync::Arc;

use datafusion::error::{DataFusionError, Result};
use datafusion::physical_plan::PhysicalExpr;
use overspill::{RowId, Scan, Transaction, TransactionSnapshot};

use super::draft::Chores;
use crate::error::OrSqlError;
use crate::format::{Cell, IndexRole, Validity, damaged_row};
use crate::session::Turn;
use crate::statement::context::Context;
use crate::statement::rules::{linked, row_schema, target};
use crate::table::{Link, StoredTable};
use crate::write::{RowMaker, Rows, Rules, Target, Writer};

pub(super) struct Job {
    pub old: Arc<StoredTable>,
    /// Some of its indexes may be still to build.
    pub table: Arc<StoredTable>,
    pub chores: Chores,
}

/// `context` sees the tables as they were.
pub(super) async fn carry_out(context: &Context<'_>, turn: &Turn, jobs: Vec<Job>) -> Result<()> {
    let mut keys = Vec::new();
    for Job { old, table, chores } in jobs {
        let Chores { rewrite, checks_rows, foreign_keys_to_check, is_relied_on: _ } = chores;
        keys.extend(foreign_keys_to_check.into_iter().map(|key| (table.clone(), key)));
        if rewrite.is_none() && !checks_rows && unbuilt_indexes(&table).next().is_none() {
            continue;
        }
        // A new column's default may draw on a new sequence.
        let (now, snapshot) = (context.refreshed(turn).await?, context.tables.snapshot(old.store)?.clone());
        let mut target = target(&now, table.clone())?;
        let is_valid = |name: &String| {
            table.definition.checks.iter().any(|check| check.name == *name && check.validity == Validity::Valid)
        };
        target.checks.retain(|(name, _)| is_valid(name));
        let Some(values) = rewrite else {
            turn.write(old.store, move |work| amend(work.transaction, &target, checks_rows)).await?;
            continue;
        };
        let schema = row_schema(&old)?;
        let values: Vec<Arc<dyn PhysicalExpr>> =
            values.into_iter().map(|value| now.compile(value, &schema)).collect::<Result<_>>()?;
        let rules = Rules { targets: vec![target], links: Vec::new(), budget: context.host.database.budget().clone() };
        turn.write(old.store, move |work| {
            copy(work.transaction, &old, &snapshot, &RowMaker { values }, Arc::new(rules))
        })
        .await?;
    }
    if keys.is_empty() {
        return Ok(());
    }
    let now = context.refreshed(turn).await?;
    for (table, name) in keys {
        // This one has all its indexes.
        let child = now.table_in(table.store, &table.name).await?;
        for key in child.definition.foreign_keys.iter().filter(|key| key.name == name) {
            let link = Link::new(key, &child, &linked(&now, &child, &key.parent).await?)?;
            turn.write(child.store, move |work| check_link(work.transaction, &link)).await?;
        }
    }
    Ok(())
}

fn unbuilt_indexes(table: &StoredTable) -> impl Iterator<Item = usize> {
    let indexes = table.definition.indexes.iter().enumerate();
    indexes.filter(|(_, index)| index.handle.is_none() && index.role != IndexRole::RowId).map(|(position, _)| position)
}

fn copy(
    transaction: &mut Transaction,
    old: &StoredTable,
    snapshot: &TransactionSnapshot,
    maker: &RowMaker,
    rules: Arc<Rules>,
) -> Result<()> {
    let (mut writer, target) = (Writer::new(rules.clone()), rules.target());
    old.batches(snapshot, Scan::all())
        .try_for_each(|page| writer.insert_all(transaction, &target.rows(&maker.columns(target, &page?.1)?)?))
}

fn amend(transaction: &mut Transaction, target: &Target, checks_rows: bool) -> Result<()> {
    if checks_rows {
        target.table.batches(transaction, Scan::all()).try_for_each(|page| target.check(&page?.1))?;
    }
    unbuilt_indexes(&target.table).try_for_each(|position| build_index(transaction, target, position))
}

/// No other transaction can change either table and still commit, so these reads need no validation.
fn check_link(transaction: &Transaction, link: &Link) -> Result<()> {
    let child = &link.children.table;
    for page in child.handle.scan(transaction, Scan::all()) {
        let (page, mut latest) = (page.or_sql_error()?, Vec::new());
        for row in page.iter().filter_map(|(_, row)| row) {
            let cells = child.layout.cells(row.data())?;
            let key = Vec::from_iter(link.children.key_in(&cells));
            if key != latest && link.needs_parent(&cells)? && !link.parents.has(transaction, &key)? {
                return Err(link.orphan(&key));
            }
            latest = key;
        }
    }
    Ok(())
}

enum Failure {
    Storage(overspill::Error),
    Row(DataFusionError),
}

impl From<overspill::Error> for Failure {
    fn from(error: overspill::Error) -> Self {
        Self::Storage(error)
    }
}

/// Overspill asks for one row's key at a time. Expressions are far cheaper a page at a time, so this reads ahead.
struct ReadAhead<'a> {
    target: &'a Target,
    snapshot: TransactionSnapshot,
    page: Option<(Vec<RowId>, Rows)>,
}

impl ReadAhead<'_> {
    fn cells(&mut self, id: RowId) -> Result<Vec<Cell<'_>>> {
        let table = &self.target.table;
        if self.page.as_ref().is_none_or(|(ids, _)| ids.binary_search(&id).is_err()) {
            let (ids, batch) = table.batches(&self.snapshot, Scan::bounds(id..)).next().ok_or_else(damaged_row)??;
            self.page = Some((ids, self.target.unchecked_rows(&batch)?));
        }
        let ((ids, rows), mut cells) = (self.page.as_ref().ok_or_else(damaged_row)?, Vec::new());
        rows.split(table, ids.binary_search(&id).map_err(|_| damaged_row())?, &mut cells).map(|()| cells)
    }
}

fn build_index(transaction: &mut Transaction, target: &Target, position: usize) -> Result<()> {
    let table = &target.table;
    let (declared, index) = (&table.definition.indexes[position], &table.indexes[position]);
    let mut ahead = ReadAhead { target, snapshot: transaction.snapshot().or_sql_error()?, page: None };
    let reach = declared.plain_columns().and_then(|columns| columns.into_iter().max()).map(|last| last + 1);
    let mut spare = Vec::new();
    let built = table.handle.build_index(transaction, &declared.name, declared.uniqueness, |handle, id, row| {
        let Some(count) = reach else {
            return Ok(table.index_key(handle, index, &ahead.cells(id).map_err(Failure::Row)?));
        };
        let mut cells = std::mem::take(&mut spare);
        table.layout.split(row.data(), count, &mut cells).map_err(Failure::Row)?;
        let key = table.index_key(handle, index, &cells);
        // Collecting in place keeps the allocation, and ends its borrow of this row.
        cells.clear();
        spare = cells.into_iter().map(|_| None).collect();
        Ok(key)
    });
    match built {
        Ok(_) => Ok(()),
        Err(Failure::Row(error)) => Err(error),
        Err(Failure::Storage(error)) => match error.unique_violation() {
            Some(violation) => Err(table.duplicate(&index.shape, &ahead.cells(violation.holder())?)),
            None => Err(error).or_sql_error(),
        },
    }
}
