//! Private records against a plain map.

use std::collections::BTreeMap;
use std::ops::RangeBounds;
use std::rc::Rc;

use super::Choices;
use super::seeks::check_seeks;
use crate::{Budget, Error, ErrorKind, Lookup, Page, Pages, Records, Savepoint, Scan, Snapshot, Usage};

/// Values are shared so that a copy for each savepoint is cheap.
pub(super) type Map = BTreeMap<Rc<[u8]>, Option<Rc<[u8]>>>;
pub(crate) type Listed = Vec<(Vec<u8>, Option<Vec<u8>>)>;

struct Store {
    records: Records,
    model: Map,
    savepoints: Vec<(Savepoint, Map)>,
    ended: Vec<Savepoint>,
}

/// Runs random operations on stores, forks, snapshots and scans of one budget, and panics where the model disagrees.
pub fn check_records(choices: &mut Choices<'_>) -> Usage {
    let budget = choices.budget();
    let records = Records::new(&budget).unwrap();
    let mut stores = vec![Store { records, model: Map::new(), savepoints: Vec::new(), ended: Vec::new() }];
    let mut snapshots: Vec<(Snapshot, Map)> = Vec::new();
    let mut open_scans: Vec<(Pages, Listed)> = Vec::new();
    while choices.go_on() {
        let position = choices.below(stores.len());
        let store = &mut stores[position];
        match choices.below(40) {
            0..=16 => store.write(choices),
            17..=24 => store.use_savepoints(choices),
            25..=28 => {
                check_get(choices, &store.model, |key| store.records.get(key));
                check_get_many(choices, &store.model, |keys| store.records.get_many(keys));
            }
            29..=30 => check_scan(choices, &store.model, |scan| store.records.scan(scan)),
            31..=32 => keep(&mut snapshots, (store.records.snapshot().unwrap(), store.model.clone()), choices),
            33..=35 if !snapshots.is_empty() => {
                let (snapshot, model) = &snapshots[choices.below(snapshots.len())];
                check_get(choices, model, |key| snapshot.get(key));
                check_get_many(choices, model, |keys| snapshot.get_many(keys));
                check_scan(choices, model, |scan| snapshot.scan(scan));
            }
            36 => {
                let (scan, expected) = choose_scan(choices, &store.model);
                keep(&mut open_scans, (store.records.scan(scan), expected), choices);
            }
            37 => open_scans.retain_mut(|(pages, expected)| check_page(pages, expected)),
            38 if choices.one_in(4) => {
                let (records, model) = (store.records.fork().unwrap(), store.model.clone());
                let ended = store.savepoints.iter().map(|(savepoint, _)| *savepoint).collect();
                keep(&mut stores, Store { records, model, savepoints: Vec::new(), ended }, choices);
            }
            39 if choices.one_in(4) => snapshots.clear(),
            39 if budget.settings().spills_without_pressure => store.records.spill().unwrap(),
            _ => {}
        }
        stores.iter().for_each(|store| store.records.check_invariants());
    }
    for store in &stores {
        assert_eq!(read_all(store.records.scan(Scan::all())), list(store.model.iter()));
    }
    drop((stores, snapshots, open_scans));
    assert_unused(&budget);
    budget.usage()
}

/// Panics unless the budget was kept, and all of it has been given back.
pub fn assert_unused(budget: &Budget) {
    let usage = budget.usage();
    assert_eq!((usage.memory_bytes(), usage.temp_bytes()), (0, 0), "{usage:?}");
    assert!(usage.peak_memory_bytes() <= budget.memory_limit_bytes(), "{usage:?}");
}

/// Adds `item`, and may drop any other.
pub(super) fn keep<T>(items: &mut Vec<T>, item: T, choices: &mut Choices<'_>) {
    if !items.is_empty() && choices.below(3) < items.len() {
        items.swap_remove(choices.below(items.len()));
    }
    items.push(item);
}

impl Store {
    fn write(&mut self, choices: &mut Choices<'_>) {
        let count = if choices.one_in(16) { choices.pick(&[3, 20, 300]) } else { 1 };
        let rising = choices.one_in(2).then(|| choices.below(4000) as u32).filter(|_| count > 1);
        let change = |number: u32| {
            let key = rising.map_or_else(|| choices.key(), |start| (start + number).to_be_bytes().to_vec());
            (key, (!choices.one_in(4)).then(|| choices.value()))
        };
        let changes: Listed = (0..count).map(change).collect();
        match &changes[..] {
            [(key, Some(value))] => self.records.put(key, value).unwrap(),
            [(key, None)] => self.records.delete(key).unwrap(),
            _ if choices.one_in(4) => {
                let failed =
                    self.records.transact(|records| records.batch(changes).and(Err::<(), _>(Error::invalid("no"))));
                return assert_eq!(failed.unwrap_err().kind(), ErrorKind::InvalidInput);
            }
            _ if choices.one_in(3) => {
                let mut statement = self.records.statement().unwrap();
                statement.batch(changes.clone()).unwrap();
                if choices.one_in(2) {
                    return;
                }
                statement.finish().unwrap();
            }
            _ => self.records.batch(changes.clone()).unwrap(),
        }
        self.model.extend(changes.into_iter().map(|(key, value)| (key.into(), value.map(Rc::from))));
    }

    fn use_savepoints(&mut self, choices: &mut Choices<'_>) {
        let depth = self.savepoints.len().saturating_sub(1 + choices.pick(&[0, 0, 0, 1, 5]));
        let kept = match (choices.below(8), self.savepoints.get(depth)) {
            (0..=1, Some((savepoint, model))) => {
                self.records.rollback_to(*savepoint).unwrap();
                self.model.clone_from(model);
                depth + 1
            }
            (2, Some((savepoint, _))) => {
                self.records.release(*savepoint).unwrap();
                depth
            }
            (3, _) if !self.ended.is_empty() => {
                let ended = choices.pick(&self.ended);
                assert_eq!(self.records.rollback_to(ended).unwrap_err().kind(), ErrorKind::InvalidHandle);
                return assert_eq!(self.records.release(ended).unwrap_err().kind(), ErrorKind::InvalidHandle);
            }
            _ => return self.savepoints.push((self.records.savepoint().unwrap(), self.model.clone())),
        };
        self.ended.extend(self.savepoints.drain(kept..).map(|(savepoint, _)| savepoint));
    }
}

fn check_get(choices: &mut Choices<'_>, model: &Map, get: impl Fn(&[u8]) -> crate::Result<Lookup>) {
    let key = choices.key();
    let known = model.range::<[u8], _>((std::ops::Bound::Included(&key[..]), std::ops::Bound::Unbounded)).take(2);
    for key in known.map(|(key, _)| &key[..]).chain([&key[..]]) {
        assert_eq!(get(key).unwrap(), look_up(model, key), "{key:?}");
    }
}

fn check_get_many(choices: &mut Choices<'_>, model: &Map, get_many: impl Fn(&[Vec<u8>]) -> crate::Result<Vec<Lookup>>) {
    let keys: Vec<_> = (0..choices.pick(&[0, 1, 5, 70])).map(|_| choices.key()).collect();
    assert!(get_many(&keys).unwrap().into_iter().eq(keys.iter().map(|key| look_up(model, key))));
}

fn look_up(model: &Map, key: &[u8]) -> Lookup {
    model
        .get(key)
        .map_or(Lookup::Absent, |value| value.as_deref().map(<[u8]>::to_vec).map_or(Lookup::Deleted, Lookup::Found))
}

fn list<'a>(records: impl Iterator<Item = (&'a Rc<[u8]>, &'a Option<Rc<[u8]>>)>) -> Listed {
    records.map(|(key, value)| (key.to_vec(), value.as_deref().map(<[u8]>::to_vec))).collect()
}

fn list_page(page: &Page) -> Listed {
    page.iter().map(|record| (record.key().to_vec(), record.value().map(<[u8]>::to_vec))).collect()
}

/// Each key of `pages`, with its value or deletion.
pub fn read_all(pages: impl IntoIterator<Item = crate::Result<Page>>) -> Listed {
    pages.into_iter().flat_map(|page| list_page(&page.unwrap())).collect()
}

/// A scan, and which of `sorted` it must return.
pub(super) fn choose_scan_of<T>(
    choices: &mut Choices<'_>,
    mut key: impl FnMut(&mut Choices<'_>) -> Vec<u8>,
    mut sorted: Vec<T>,
    key_of: impl Fn(&T) -> Vec<u8>,
    may_resume: bool,
) -> (Scan, Vec<T>) {
    let mut scan = if choices.one_in(4) {
        let prefix = key(choices);
        sorted.retain(|item| key_of(item).starts_with(&prefix));
        Scan::prefix(prefix)
    } else {
        let bounds = choices.bounds(|choices| key(choices));
        sorted.retain(|item| bounds.contains(&key_of(item)));
        Scan::bounds(bounds)
    };
    let is_reverse = choices.one_in(2);
    if is_reverse {
        sorted.reverse();
        scan = scan.reverse();
    }
    if may_resume && choices.one_in(4) {
        let after = key(choices);
        sorted.retain(|item| if is_reverse { key_of(item) < after } else { key_of(item) > after });
        scan = scan.after(after);
    }
    if choices.one_in(2) {
        let limit = choices.pick(&[1, 1, 10, 10, 256, 257]);
        sorted.truncate(limit);
        scan = scan.limit(limit as u64);
    }
    (scan, sorted)
}

fn choose_scan(choices: &mut Choices<'_>, model: &Map) -> (Scan, Listed) {
    let (scan, found) =
        choose_scan_of(choices, |choices| choices.key(), model.iter().collect(), |(key, _)| key.to_vec(), true);
    (scan, list(found.into_iter()))
}

/// Checks the next page, with its bounds, and takes it off `expected`. False once the scan has ended.
fn check_page(pages: &mut Pages, expected: &mut Listed) -> bool {
    let Some(page) = pages.next() else {
        assert!(expected.is_empty(), "the scan ended early");
        return false;
    };
    let page = page.unwrap();
    let mut bytes = 0;
    let fits = |(key, value): &&(Vec<u8>, Option<Vec<u8>>)| {
        let before = bytes;
        bytes += key.len() + value.as_ref().map_or(0, Vec::len);
        before < Page::MAX_BYTES
    };
    let len = expected.iter().take(Page::MAX_RECORDS).take_while(fits).count();
    let wanted: Listed = expected.drain(..len).collect();
    assert!(list_page(&page) == wanted, "a page of {} records differs from the model's {len}", page.len());
    if len == Page::MAX_RECORDS || bytes >= Page::MAX_BYTES || page.resume().is_some() {
        assert_eq!(page.resume(), wanted.last().map(|(key, _)| &key[..]));
    }
    true
}

fn check_scan(choices: &mut Choices<'_>, model: &Map, scan_with: impl Fn(Scan) -> Pages) {
    if choices.one_in(3) {
        let sorted = (list(model.iter()), |(key, _): &(Vec<u8>, _)| key.clone());
        return check_seeks(choices, |choices| choices.key(), sorted, (scan_with, |page| list_page(&page)));
    }
    let (scan, mut expected) = choose_scan(choices, model);
    let mut pages = scan_with(scan);
    while check_page(&mut pages, &mut expected) {}
}
