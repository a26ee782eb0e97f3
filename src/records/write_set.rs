//! Records that are built in place and then written together, such as a row with its entries.
//!
//! Each record will wait for memory once or twice. So the waits begin as the records are pushed, and overlap.

use super::buffer::{Parts, TableHint};
use super::probe::{Hashes, table_hash};
use super::slot::Contents;
use super::{Change, Lookup, Probe, Records, Space, View, Write};
use crate::error::Result;

/// A larger set is written a record at a time, so that it need not fit in memory twice.
const WRITTEN_TOGETHER_BYTES: usize = 64 << 10;
/// A set's memory is used again only while it is too small to be worth charging.
const KEPT_BYTES: usize = 4 << 10;

#[derive(Default)]
pub(crate) struct WriteSet {
    bytes: Vec<u8>,
    items: Vec<Item>,
    /// Written last, since they wait longest: for a place in the hash table, and then for the record that it names.
    additions: Vec<Item>,
    /// The positions in `items` of the keys that will be looked up.
    questions: Vec<(usize, Hashes)>,
    table: TableHint,
}

#[derive(Clone, Copy)]
struct Item {
    space: Space,
    start: usize,
    key_end: usize,
    end: usize,
    hash: u32,
    action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Put,
    /// The value goes on with the tail that [`Records::write_set`] was given.
    PutWithTail,
    Delete,
    Add(i64),
}

impl WriteSet {
    /// `key` and then `value` append their bytes.
    #[inline(always)]
    pub(crate) fn push(
        &mut self,
        space: Space,
        action: Action,
        key: impl FnOnce(&mut Vec<u8>),
        value: impl FnOnce(&mut Vec<u8>),
    ) {
        let start = self.bytes.len();
        key(&mut self.bytes);
        let key_end = self.bytes.len();
        value(&mut self.bytes);
        let hash = table_hash(space, &self.bytes[start..key_end]);
        self.table.prefetch(hash);
        let list = if matches!(action, Action::Add(_)) { &mut self.additions } else { &mut self.items };
        list.push(Item { space, start, key_end, end: self.bytes.len(), hash, action });
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, space: Space, action: Action, key: &[u8], value: &[u8]) {
        self.push(space, action, |out| out.extend_from_slice(key), |out| out.extend_from_slice(value));
    }

    /// Starts to look up the key that was put last. [`WriteSet::answer`] finishes that.
    #[inline]
    pub(crate) fn ask_about_last(&mut self, view: &View) {
        let Some(last) = self.items.last() else { return };
        let probe = Probe::with_hashes(last.space, &self.bytes[last.start..last.key_end], Hashes::of_table(last.hash));
        view.sealed.candidates(&probe).inspect(|sealed| sealed.prefetch(&probe));
        self.questions.push((self.items.len() - 1, probe.hashes()));
    }

    /// Visits what `view` has under each key that was asked about.
    #[inline]
    pub(crate) fn answer(&mut self, view: &View, mut visit: impl FnMut(Space, &[u8]) -> Result<()>) -> Result<()> {
        let prefetch_additions = |top: &Contents<'_>| {
            if let Contents::Buffer(buffer) = top {
                self.additions.iter().for_each(|item| buffer.prefetch_latest(item.hash));
            }
        };
        if self.questions.is_empty() {
            view.top.iter().for_each(|top| prefetch_additions(&top.slot.contents()));
        }
        for (position, hashes) in self.questions.drain(..) {
            let (Item { space, start, key_end, .. }, mut value) = (self.items[position], Vec::new());
            let probe = Probe::with_hashes(space, &self.bytes[start..key_end], hashes);
            let mut staged = Lookup::Absent;
            if let Some(top) = &view.top {
                let contents = top.slot.contents();
                prefetch_additions(&contents);
                staged = contents.get(&probe, top.bound, Some(&mut value))?;
            }
            if let (Lookup::Absent, Some(sealed)) = (staged, view.sealed.candidates(&probe)) {
                staged = sealed.search(&probe, Some(&mut value), Lookup::is_held)?;
            }
            if view.over_base(staged, &probe, Some(&mut value))?.is_found() {
                visit(space, &value)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn writes<'a>(&'a self, tail: &'a [u8]) -> impl ExactSizeIterator<Item = Write<'a>> + Clone {
        self.items.iter().map(move |item| {
            let value = &self.bytes[item.key_end..item.end];
            let change = match item.action {
                Action::Put => Change::Put(Parts(&[], value)),
                Action::PutWithTail => Change::Put(Parts(value, tail)),
                Action::Delete => Change::Delete,
                Action::Add(change) => Change::Add(change),
            };
            Write { space: item.space, key: &self.bytes[item.start..item.key_end], change, hash: item.hash }
        })
    }
}

impl Records {
    /// Lets `build` read the store and push records, then writes them all, or none.
    #[inline]
    pub(crate) fn write_set<T>(
        &mut self,
        tail: &[u8],
        build: impl FnOnce(&View, &mut WriteSet) -> Result<T>,
    ) -> Result<T> {
        let mut set = self.scratch.take().unwrap_or_default();
        set.table = self.table;
        let built = build(&self.view, &mut set)?;
        let WriteSet { items, additions, .. } = &mut *set;
        items.append(additions);
        match set.bytes.len() {
            _ if set.items.is_empty() => {}
            ..=WRITTEN_TOGETHER_BYTES => self.write(set.writes(tail))?,
            _ => {
                self.transact(|records| set.writes(tail).try_for_each(|write| records.write(std::iter::once(write))))?
            }
        }
        if set.bytes.capacity() <= KEPT_BYTES {
            set.bytes.clear();
            set.items.clear();
            self.scratch = Some(set);
        }
        Ok(built)
    }
}
