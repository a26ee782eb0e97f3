//! Tables with three indexes, used as docs/embedding.md tells an executor to.

use anyhow::{Context, Result, ensure};
use overspill::{Index, IndexKey, Readable, Row, RowId, Scan, Table, Transaction, Uniqueness, Writable};

use crate::rows::{INDEXES, TableRow, flat_entry, flat_row_key, updated};
use crate::stores::{OnRecord, Statement};
use crate::tally::WRONG_ANSWER;

const INDEX_KINDS: [(&str, Uniqueness); INDEXES] =
    [("unique", Uniqueness::Unique), ("first", Uniqueness::Plain), ("second", Uniqueness::Plain)];
/// The count of one key in this many is checked.
const COUNT_SAMPLE: usize = 50;

#[derive(Clone, Copy)]
pub struct WideTable {
    rows: Table,
    indexes: [Index; INDEXES],
}

impl WideTable {
    /// Adds the indexes that `rows` lacks.
    pub fn open(store: &mut impl Writable, rows: Table) -> Result<Self> {
        let [unique, first, second] =
            INDEX_KINDS.map(|(name, kind)| rows.index(store, name).or_else(|_| rows.add_index(store, name, kind)));
        Ok(Self { rows, indexes: [unique?, first?, second?] })
    }

    pub fn insert(&self, store: &mut impl Writable, row: &TableRow) -> overspill::Result<()> {
        let keys: [IndexKey; INDEXES] = std::array::from_fn(|at| IndexKey::new(self.indexes[at], &row.keys[at]));
        self.rows.put(store, RowId::new(row.id), Row::new(row.data).with_keys(&keys))
    }

    /// Visits the rows and entries in their flat form, as those of table `number`, and checks their counts.
    pub fn scan(&self, store: &impl Readable, number: u8, visit: OnRecord) -> Result<()> {
        let mut rows = 0;
        for page in self.rows.scan(store, Scan::all()) {
            for (id, row) in page?.iter() {
                visit(&flat_row_key(number, id.get()), row.map_or(&[], |row| row.data()));
                rows += 1;
            }
        }
        ensure!(self.rows.count(store)? == rows, "{WRONG_ANSWER}: the count of rows is not {rows}");
        for (place, index) in self.indexes.iter().enumerate() {
            let (mut current, mut entries, mut keys) = (Vec::new(), 0, 0_usize);
            for page in index.scan(store, Scan::all()) {
                for entry in page?.iter() {
                    if entry.key() != current {
                        let is_right = keys % COUNT_SAMPLE != 1 || index.count(store, &current)? == entries;
                        ensure!(is_right, "{WRONG_ANSWER}: the count of {current:?} is not {entries}");
                        entry.key().clone_into(&mut current);
                        (entries, keys) = (0, keys + 1);
                    }
                    entries += 1;
                    let (key, value) = flat_entry(number, place, entry.key(), entry.row_id().get());
                    visit(&key, &value);
                }
            }
        }
        Ok(())
    }

    /// Visits the rows as they were when it began, while `visit` writes.
    fn for_each_row(
        &self,
        transaction: &mut Transaction,
        mut visit: impl FnMut(&mut Transaction, RowId, Row) -> Result<()>,
    ) -> Result<()> {
        for page in self.rows.scan(transaction, Scan::all()) {
            for (id, row) in page?.iter() {
                visit(transaction, id, row.context("a durable table showed a deletion")?)?;
            }
        }
        Ok(())
    }

    fn copy_to(&self, transaction: &mut Transaction, copy: &Self) -> Result<()> {
        self.for_each_row(transaction, |transaction, id, row| {
            let mut keys = copy.indexes.map(|index| IndexKey::new(index, b""));
            let mut originals = row.keys();
            let originals: [_; INDEXES] = std::array::from_fn(|_| originals.next());
            for original in originals.iter().flatten() {
                let place = self.indexes.iter().position(|&index| index == original.index());
                let place = place.context("a row has a key of another table")?;
                keys[place] = IndexKey::new(copy.indexes[place], original.bytes());
            }
            Ok(copy.rows.put(transaction, id, Row::new(row.data()).with_keys(&keys))?)
        })
    }

    fn update(&self, transaction: &mut Transaction) -> Result<()> {
        let mut data = Vec::new();
        self.for_each_row(transaction, |transaction, id, row| {
            row.data().clone_into(&mut data);
            data[0] = updated(data[0]);
            Ok(self.rows.put(transaction, id, row.with_data(&data))?)
        })
    }

    fn delete_below(&self, transaction: &mut Transaction, end: u64) -> Result<()> {
        for page in self.rows.scan(transaction, Scan::bounds(..RowId::new(end))) {
            for (id, _) in page?.iter() {
                self.rows.delete(transaction, id)?;
            }
        }
        Ok(())
    }

    fn upsert(&self, transaction: &mut Transaction, row: &TableRow) -> Result<()> {
        let Err(error) = self.insert(transaction, row) else { return Ok(()) };
        let holder = error.unique_violation().ok_or(error)?.holder();
        let old = self.rows.get(transaction, holder)?.found().context("the holder of a key is absent")?;
        Ok(self.rows.put(transaction, holder, old.row().with_data(row.data))?)
    }
}

pub fn execute(transaction: &mut Transaction, tables: &[WideTable], statement: Statement) -> Result<()> {
    let table = &tables[0];
    match statement {
        Statement::Load(mut rows) => (&mut rows).try_for_each(|row| Ok(table.insert(transaction, &row)?)),
        Statement::Copy => table.copy_to(transaction, &tables[1]),
        Statement::Update => table.update(transaction),
        Statement::DeleteBelow(end) => table.delete_below(transaction, end),
        Statement::Upsert(mut rows) => (&mut rows).try_for_each(|row| table.upsert(transaction, &row)),
    }
}
