//! A table against a plain map of rows. Indexes and counts are rebuilt from that map for each comparison.

use std::collections::BTreeMap;
use std::rc::Rc;

use super::Choices;
use super::records_model::{assert_unused, choose_scan_of, keep};
use super::seeks::check_seeks;
use crate::{
    Error, ErrorKind, Index, IndexKey, Lookup, Readable, Records, Row, RowId, Scan, Table, Transaction, Uniqueness,
    Usage, Writable,
};

const ROWS: usize = 400;

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ModelRow {
    data: Vec<u8>,
    xmin: Option<u32>,
    published: bool,
    keys: Vec<IndexKey<'static>>,
}

impl ModelRow {
    fn of(row: Row<'_>) -> Self {
        let owned = |key: IndexKey<'_>| key_in(key.index(), key.bytes().to_vec()).with_complete(key.is_complete());
        Self {
            data: row.data().to_vec(),
            xmin: row.xmin(),
            published: row.is_published(),
            keys: row.keys().map(owned).collect(),
        }
    }

    fn as_row(&self) -> Row<'_> {
        Row::new(&self.data).with_keys(&self.keys).with_xmin(self.xmin).with_published(self.published)
    }
}

/// Here, a key holds a null when it ends in 0xff.
fn key_in(index: Index, bytes: Vec<u8>) -> IndexKey<'static> {
    let has_null = bytes.last() == Some(&0xff);
    IndexKey::owned(index, bytes).with_null(has_null)
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Setting {
    Staged,
    Durable,
}

#[derive(Clone)]
pub(super) struct TableModel {
    pub table: Table,
    setting: Setting,
    rows: BTreeMap<RowId, Option<Rc<ModelRow>>>,
    indexes: Vec<(Index, String, Uniqueness)>,
}

impl TableModel {
    pub(super) fn new(table: Table, setting: Setting) -> Self {
        Self { table, setting, rows: BTreeMap::new(), indexes: Vec::new() }
    }

    /// Handles do not outlive an open database, so after reopening they are looked up by name.
    pub(super) fn rebind(&mut self, table: Table, store: &impl Readable) {
        self.table = table;
        let renamed: BTreeMap<_, _> =
            self.indexes.iter().map(|(old, name, _)| (*old, table.index(store, name).unwrap())).collect();
        self.indexes.iter_mut().for_each(|(index, ..)| *index = renamed[index]);
        for key in self.rows.values_mut().flatten().flat_map(|row| &mut Rc::make_mut(row).keys) {
            *key = key_in(renamed[&key.index()], key.bytes().to_vec()).with_complete(key.is_complete());
        }
    }

    pub(super) fn delete_range(&mut self, transaction: &mut Transaction, choices: &mut Choices<'_>) {
        let [start, end] = [(); 2].map(|()| RowId::new(choices.below(ROWS) as u64));
        self.table.delete_range(transaction, Scan::range(start, end)).unwrap();
        self.rows.retain(|id, _| !(start..end).contains(id));
        assert!(self.table.estimate(transaction, Scan::all()).unwrap().rows() <= self.rows.len() as u64);
    }

    /// Key, row and completeness, in the index's order.
    fn entries(&self, index: Index) -> Vec<(Vec<u8>, RowId, bool)> {
        let keys =
            self.rows.iter().flat_map(|(id, row)| row.iter().flat_map(|row| &row.keys).map(move |key| (id, key)));
        let mut entries: Vec<_> = keys
            .filter(|(_, key)| key.index() == index)
            .map(|(id, key)| (key.bytes().to_vec(), *id, key.is_complete()))
            .collect();
        entries.sort();
        entries
    }

    fn collides(&self, index: Index, uniqueness: Uniqueness) -> bool {
        let is_exempt = |key: &[u8]| uniqueness == Uniqueness::Unique && key.last() == Some(&0xff);
        uniqueness != Uniqueness::Plain
            && self.entries(index).windows(2).any(|pair| pair[0].0 == pair[1].0 && !is_exempt(&pair[0].0))
    }

    /// Takes on `next` if it keeps every unique index, and checks that the store did the same.
    fn settle(&mut self, next: Self, result: crate::Result<()>) {
        if !next.indexes.iter().any(|(index, _, uniqueness)| next.collides(*index, *uniqueness)) {
            result.unwrap();
            *self = next;
            return self.rows.retain(|_, row| row.is_some() || self.setting == Setting::Staged);
        }
        let violation = result.unwrap_err().unique_violation().expect("a unique violation");
        let entries = next.entries(violation.index());
        let held = &entries.iter().find(|(_, row, _)| *row == violation.holder()).expect("the holder has a key").0;
        assert!(entries.iter().filter(|(key, ..)| key == held).count() > 1);
    }

    fn choose_change(&self, choices: &mut Choices<'_>) -> (RowId, Option<Rc<ModelRow>>) {
        let mut keys = Vec::new();
        for (index, _, uniqueness) in &self.indexes {
            let key = if *uniqueness == Uniqueness::Plain && choices.one_in(2) { vec![7] } else { choices.key() };
            keys.extend((!choices.one_in(5)).then(|| key_in(*index, key).with_complete(!choices.one_in(4))));
        }
        let row = ModelRow {
            data: choices.value(),
            xmin: choices.pick(&[None, Some(7)]),
            published: choices.one_in(2),
            keys,
        };
        (RowId::new(choices.below(ROWS) as u64), (!choices.one_in(5)).then(|| Rc::new(row)))
    }

    /// Puts or deletes enough neighbours, in the table and in each index, for their deletions to make a gap.
    fn choose_stretch(&self, choices: &mut Choices<'_>) -> Vec<(RowId, Option<Rc<ModelRow>>)> {
        let (start, is_put, is_one_key) = (choices.below(ROWS / 3) as u64, choices.one_in(2), choices.one_in(2));
        let row = |id: u64| {
            let key = |(index, _, uniqueness): &(Index, String, Uniqueness)| {
                let is_shared = is_one_key && *uniqueness == Uniqueness::Plain;
                key_in(*index, if is_shared { vec![7] } else { (id as u32).to_be_bytes().to_vec() })
            };
            Rc::new(ModelRow {
                data: vec![1],
                xmin: None,
                published: false,
                keys: self.indexes.iter().map(key).collect(),
            })
        };
        (start..start + choices.pick(&[33, 70, 150])).map(|id| (RowId::new(id), is_put.then(|| row(id)))).collect()
    }

    /// `whole` is a scan of everything, in either direction.
    fn check_entries(&self, store: &impl Readable, whole: Scan) {
        for (index, ..) in &self.indexes {
            let mut found = list_entries(index.scan(store, whole.clone()));
            if whole.direction == crate::run::Direction::Reverse {
                found.reverse();
            }
            assert_eq!(found, self.entries(*index));
        }
    }

    pub(super) fn write(&mut self, store: &mut impl Writable, choices: &mut Choices<'_>) {
        let (table, mut next) = (self.table, self.clone());
        let result = match choices.below(100) {
            0..=9 => {
                let changes = self.choose_stretch(choices);
                next.rows.extend(changes.clone());
                let mut statement = store.statement().unwrap();
                let rows = changes.iter().map(|(id, row)| (*id, row.as_deref().map(ModelRow::as_row)));
                let written = table.batch(&mut *statement, rows);
                // A scan notes the gaps, which must go if the statement does.
                if written.is_ok() {
                    next.check_entries(&*statement, choices.pick(&[Scan::all(), Scan::all().reverse()]));
                    if choices.one_in(4) {
                        return;
                    }
                }
                statement.finish().and(written)
            }
            10..=79 => {
                let (id, row) = self.choose_change(choices);
                let was_present = next.rows.insert(id, row.clone()).flatten().is_some();
                match row {
                    Some(row) if choices.one_in(4) => {
                        if was_present {
                            return assert!(!table.insert(store, id, row.as_row()).unwrap());
                        }
                        table.insert(store, id, row.as_row()).map(|is_new| assert!(is_new))
                    }
                    Some(row) => table.put(store, id, row.as_row()),
                    None => table.delete(store, id).map(|deleted| assert_eq!(deleted, was_present)),
                }
            }
            80..=89 => {
                let mut changes: Vec<_> = (0..choices.pick(&[2, 5, 40])).map(|_| self.choose_change(choices)).collect();
                if choices.one_in(2) {
                    // Rotates whole rows, which only the end state allows.
                    let (ids, mut rows): (Vec<_>, Vec<_>) = self.rows.clone().into_iter().take(30).unzip();
                    rows.reverse();
                    changes = ids.into_iter().zip(rows).collect();
                }
                next.rows.extend(changes.clone());
                table.batch(store, changes.iter().map(|(id, row)| (*id, row.as_deref().map(ModelRow::as_row))))
            }
            90..=96 if self.indexes.len() < 3 => return self.build_index(store, choices),
            97..=98 if !self.indexes.is_empty() => {
                let (index, ..) = next.indexes.remove(choices.below(self.indexes.len()));
                next.rows
                    .values_mut()
                    .flatten()
                    .for_each(|row| Rc::make_mut(row).keys.retain(|key| key.index() != index));
                table
                    .drop_index(store, index)
                    .map(|()| assert_eq!(index.count(store, "").unwrap_err().kind(), ErrorKind::InvalidHandle))
            }
            99 if choices.one_in(3) => {
                next.rows.clear();
                table.clear(store).map(|()| assert!(table.was_cleared(store).unwrap()))
            }
            _ => Ok(()),
        };
        self.settle(next, result);
    }

    fn build_index(&mut self, store: &mut impl Writable, choices: &mut Choices<'_>) {
        let name = (0..)
            .map(|number| format!("i{number}"))
            .find(|name| self.indexes.iter().all(|known| known.1 != *name))
            .unwrap();
        let uniqueness = choices.pick(&[Uniqueness::Plain, Uniqueness::Unique, Uniqueness::UniqueNullsNotDistinct]);
        let modulus = choices.pick(&[3, 256, ROWS as u64]);
        let key_of = |index, id: RowId| {
            (!id.get().is_multiple_of(7)).then(|| key_in(index, (id.get() % modulus).to_be_bytes().to_vec()))
        };
        let mut offered = None;
        let built = self
            .table
            .build_index(store, &name, uniqueness, |index, id, _| Ok::<_, Error>(key_of(*offered.insert(index), id)));
        let index = built.as_ref().ok().copied().or(offered).expect("an index is refused only for its keys");
        let mut next = self.clone();
        for (id, row) in &mut next.rows {
            row.iter_mut().for_each(|row| Rc::make_mut(row).keys.extend(key_of(index, *id)));
        }
        next.indexes.push((index, name, uniqueness));
        self.settle(next, built.map(drop));
    }

    fn look_up(&self, id: RowId) -> Lookup<ModelRow> {
        self.rows.get(&id).map_or(Lookup::Absent, |row| row.as_deref().cloned().map_or(Lookup::Deleted, Lookup::Found))
    }

    /// Compares one of each kind of read.
    pub(super) fn sample(&self, store: &impl Readable, choices: &mut Choices<'_>) {
        let row_key = |choices: &mut Choices<'_>| RowId::new(choices.below(ROWS) as u64).as_ref().to_vec();
        let id = RowId::new(choices.below(ROWS) as u64);
        let expected = self.look_up(id);
        assert_eq!(self.table.holds(store, id).unwrap(), expected.is_held());
        assert_eq!(self.table.get(store, id).unwrap().map(|row| ModelRow::of(row.row())), expected);
        let ids: Vec<_> = (0..choices.pick(&[0, 3, 40])).map(|_| RowId::new(choices.below(ROWS) as u64)).collect();
        let found =
            self.table.get_many(store, &ids).unwrap().into_iter().map(|row| row.map(|row| ModelRow::of(row.row())));
        assert!(found.eq(ids.iter().map(|id| self.look_up(*id))));
        let held: Vec<_> = self.rows.iter().map(|(id, row)| (*id, row.is_some())).collect();
        let list = |page: crate::RowPage| page.iter().map(|(id, row)| (id, row.is_some())).collect();
        let id_of = |(id, _): &(RowId, bool)| id.as_ref().to_vec();
        check_seeks(choices, row_key, (held, id_of), (|scan| self.table.scan(store, scan), list));
        let (scan, rows) =
            choose_scan_of(choices, row_key, self.rows.iter().collect(), |(id, _)| id.as_ref().to_vec(), true);
        self.check_rows(store, scan, &rows);
        if self.indexes.is_empty() {
            return;
        }
        let (index, ..) = choices.pick(&self.indexes);
        let mut entries = self.entries(index);
        let key = if entries.is_empty() || choices.one_in(4) { choices.key() } else { choices.pick(&entries).0 };
        let (scan, expected) =
            choose_scan_of(choices, |choices| choices.key(), entries.clone(), |entry| entry.0.clone(), false);
        assert_eq!(index.count_in(store, scan.clone()).unwrap(), expected.len() as u64);
        assert_eq!(list_entries(index.scan(store, scan)), expected);
        let sorted = (entries.clone(), |entry: &Listed| entry.0.clone());
        check_seeks(choices, |choices| choices.key(), sorted, (|scan| index.scan(store, scan), list_page));
        entries.retain(|entry| entry.0 == key);
        assert_eq!(index.count(store, &key).unwrap(), entries.len() as u64);
        let first = index.entries(store, &key, Scan::all().limit(1)).next().unwrap().unwrap();
        assert_eq!(first.resume(), entries.first().map(|entry| entry.1.as_ref()));
        let sorted = (entries.clone(), |entry: &Listed| entry.1.as_ref().to_vec());
        check_seeks(choices, row_key, sorted, (|scan| index.entries(store, &key, scan), list_page));
        let (scan, expected) = choose_scan_of(choices, row_key, entries, |entry| entry.1.as_ref().to_vec(), true);
        assert_eq!(list_entries(index.entries(store, &key, scan)), expected);
    }

    fn check_rows(&self, store: &impl Readable, scan: Scan, expected: &[(&RowId, &Option<Rc<ModelRow>>)]) {
        let presence =
            self.table.scan_presence(store, scan.clone()).flat_map(|page| page.unwrap().iter().collect::<Vec<_>>());
        assert!(
            presence.map(|(id, row)| (id, row.is_found())).eq(expected.iter().map(|(id, row)| (**id, row.is_some())))
        );
        let owned = |page: crate::RowPage| page.iter().map(|(id, row)| (id, row.map(ModelRow::of))).collect::<Vec<_>>();
        let rows = self.table.scan(store, scan).flat_map(|page| owned(page.unwrap()));
        assert!(rows.eq(expected.iter().map(|(id, row)| (**id, row.as_deref().cloned()))));
    }

    /// Compares every row, entry and count.
    pub(super) fn check_all(&self, store: &impl Readable) {
        self.check_rows(store, Scan::all(), &self.rows.iter().collect::<Vec<_>>());
        assert_eq!(self.table.count(store).unwrap(), self.rows.values().flatten().count() as u64);
        for (index, ..) in &self.indexes {
            let entries = self.entries(*index);
            assert_eq!(list_entries(index.scan(store, Scan::all())), entries);
            for same in entries.chunk_by(|left, right| left.0 == right.0) {
                assert_eq!(index.count(store, &same[0].0).unwrap(), same.len() as u64);
            }
            let counted = index.count_in(store, Scan::all()).unwrap();
            assert_eq!(counted, entries.len() as u64, "a key with no entries has a count");
        }
    }
}

/// An entry's key, row and completeness.
type Listed = (Vec<u8>, RowId, bool);

fn list_page(page: crate::EntryPage) -> Vec<Listed> {
    page.iter().map(|entry| (entry.key().to_vec(), entry.row_id(), entry.is_complete())).collect()
}

fn list_entries(pages: crate::Pages<crate::EntryPage>) -> Vec<Listed> {
    pages.flat_map(|page| list_page(page.unwrap())).collect()
}

/// Runs random operations on a staged table, and panics where the model disagrees.
pub fn check_staged_table(choices: &mut Choices<'_>) -> Usage {
    let budget = choices.budget();
    let mut records = Records::new(&budget).unwrap();
    let mut model = TableModel::new(Table::stage(&mut records).unwrap(), Setting::Staged);
    let (mut savepoints, mut snapshots) = (Vec::new(), Vec::new());
    while choices.go_on() {
        match choices.below(40) {
            0..=24 => model.write(&mut records, choices),
            25..=28 => model.sample(&records, choices),
            29..=32 => savepoints.push((records.savepoint().unwrap(), model.clone())),
            33..=34 if !savepoints.is_empty() => {
                let (savepoint, earlier) = savepoints.last().unwrap();
                records.rollback_to(*savepoint).unwrap();
                model.clone_from(earlier);
            }
            35..=36 => savepoints.pop().into_iter().for_each(|(savepoint, _)| records.release(savepoint).unwrap()),
            37 => keep(&mut snapshots, (records.snapshot().unwrap(), model.clone()), choices),
            38 => snapshots.iter().for_each(|(snapshot, model)| model.sample(snapshot, choices)),
            39 if choices.one_in(8) => (records, savepoints) = (records.fork().unwrap(), Vec::new()),
            _ => {}
        }
    }
    model.check_all(&records);
    snapshots.iter().for_each(|(snapshot, model)| model.check_all(snapshot));
    drop((records, snapshots));
    assert_unused(&budget);
    budget.usage()
}
