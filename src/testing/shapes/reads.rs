//! Comparing a store's answers with its contents. No read may ever be refused.

use super::contents::{Contents, TableContents, Versions};
use super::shape::Shape;
use crate::testing::Choices;
use crate::testing::records_model::choose_scan_of;
use crate::testing::seeks::check_seeks;
use crate::{EntryPage, Lookup, Page, Pages, Readable, Result, RowId, RowPage, Scan, Snapshot};

/// An ID, and whether it is present.
type Listed = Vec<(u64, bool)>;

impl Versions {
    fn listed(&self) -> Listed {
        self.by_id.iter().map(|(&id, version)| (id, version.is_some())).collect()
    }

    fn lookup(&self, shape: &Shape, id: u64) -> Lookup {
        let held =
            |version: &Option<u64>| version.map_or(Lookup::Deleted, |version| Lookup::Found(shape.value(id, version)));
        self.by_id.get(&id).map_or(Lookup::Absent, held)
    }

    /// Checks the value, so that lists need not hold it.
    fn checked(&self, shape: &Shape, id: u64, value: Option<&[u8]>) -> (u64, bool) {
        assert!(self.lookup(shape, id).found().as_deref() == value, "a scan has the wrong value for {id}");
        (id, value.is_some())
    }

    /// Half of them are held, if any is.
    fn choose_ids(&self, shape: &Shape, choices: &mut Choices<'_>) -> Vec<u64> {
        let ids = (0..choices.pick(&[1, 4, 20])).map(|_| choices.below(shape.ids) as u64);
        ids.flat_map(|id| [id, self.by_id.range(id..).next().map_or(0, |(&held, _)| held)]).collect()
    }
}

fn all_of<P, T>(pages: Pages<P>, list: impl Fn(P) -> Vec<T>) -> Vec<T> {
    pages.map(Result::unwrap).flat_map(list).collect()
}

impl Contents {
    fn list_bare(&self, shape: &Shape, page: &Page) -> Listed {
        page.iter().map(|record| self.bare.checked(shape, shape.number_in(record.key()), record.value())).collect()
    }

    pub(super) fn sample_bare(&self, store: &Snapshot, shape: &Shape, choices: &mut Choices<'_>) {
        let (ids, key) = (self.bare.choose_ids(shape, choices), |id| shape.key(id, shape.key_bytes));
        let expected: Vec<_> = ids.iter().map(|&id| self.bare.lookup(shape, id)).collect();
        assert!(store.get_many(&ids.iter().map(|&id| key(id)).collect::<Vec<_>>()).unwrap() == expected);
        assert!(store.get(key(ids[1])).unwrap() == expected[1]);
        let any_key = |choices: &mut Choices<'_>| key(choices.below(shape.ids) as u64);
        let pages = (|scan| store.scan(scan), |page| self.list_bare(shape, &page));
        check_seeks(choices, any_key, (self.bare.listed(), |&(id, _): &(u64, bool)| key(id)), pages);
    }

    pub(super) fn check_all(&self, store: &Snapshot, shape: &Shape) {
        assert!(all_of(store.scan(Scan::all()), |page| self.list_bare(shape, &page)) == self.bare.listed());
        for contents in &self.tables {
            let rows = all_of(contents.table.scan(store, Scan::all()), |page| contents.list_rows(shape, &page));
            assert!(rows == contents.rows.listed());
            for (position, index) in contents.indexes.iter().enumerate() {
                let entries = all_of(index.scan(store, Scan::all()), |page| list_entries(shape, &page));
                assert!(entries == contents.entries(position), "index {position} differs");
                assert_eq!(index.count_in(store, Scan::all()).unwrap(), contents.rows.present);
            }
        }
    }
}

fn list_entries(shape: &Shape, page: &EntryPage) -> Vec<(u64, u64)> {
    page.iter().map(|entry| (shape.number_in(entry.key()), entry.row_id().get())).collect()
}

impl TableContents {
    fn list_rows(&self, shape: &Shape, page: &RowPage) -> Listed {
        page.iter().map(|(id, row)| self.rows.checked(shape, id.get(), row.map(|row| row.data()))).collect()
    }

    pub(super) fn sample(&self, store: &impl Readable, shape: &Shape, choices: &mut Choices<'_>) {
        assert_eq!(self.table.count(store).unwrap(), self.rows.present);
        let ids: Vec<_> = self.rows.choose_ids(shape, choices).into_iter().map(RowId::new).collect();
        let found = self.table.get_many(store, &ids).unwrap().into_iter().map(|row| row.map(|row| row.data().to_vec()));
        assert!(found.eq(ids.iter().map(|id| self.rows.lookup(shape, id.get()))));
        let key = |id| RowId::new(id).as_ref().to_vec();
        let any_key = |choices: &mut Choices<'_>| key(choices.below(shape.ids) as u64);
        let pages = (|scan| self.table.scan(store, scan), |page| self.list_rows(shape, &page));
        check_seeks(choices, any_key, (self.rows.listed(), |&(id, _): &(u64, bool)| key(id)), pages);
        if !self.indexes.is_empty() {
            self.sample_index(choices.below(self.indexes.len()), store, shape, choices);
        }
    }

    fn sample_index(&self, position: usize, store: &impl Readable, shape: &Shape, choices: &mut Choices<'_>) {
        let (index, entries) = (self.indexes[position], self.entries(position));
        let key = |number| shape.key(number, shape.index_key_bytes(position));
        let key_of = |&(number, _): &(u64, u64)| key(number);
        let any_key =
            |choices: &mut Choices<'_>| entries.get(choices.below(entries.len() + 1)).map_or_else(|| key(1), key_of);
        let wanted = any_key(choices);
        let holders: Vec<_> = entries.iter().filter(|entry| entry.0 == shape.number_in(&wanted)).collect();
        assert_eq!(index.count(store, &wanted).unwrap(), holders.len() as u64);
        assert_eq!(index.first(store, &wanted).unwrap(), holders.first().map(|entry| RowId::new(entry.1)));
        let (scan, expected) = choose_scan_of(choices, any_key, entries.clone(), key_of, false);
        assert_eq!(index.count_in(store, scan.clone()).unwrap(), expected.len() as u64);
        assert!(all_of(index.scan(store, scan), |page| list_entries(shape, &page)) == expected);
        let pages = (|scan| index.scan(store, scan), |page| list_entries(shape, &page));
        check_seeks(choices, any_key, (entries.clone(), key_of), pages);
    }
}
