//! Records that are built in place and then written together, such as a row with its entries.
//!
//! Each record will wait for memory once or twice. So the waits begin as the records are pushed, and overlap.

use std::ops::Range;

use smallvec::SmallVec;

use super::Records;
use crate::error::Result;
use crate::records::buffer::TableHint;
use crate::records::change::{Change, Parts, Write, Writes, table_hash};
use crate::records::lookup::{Hashes, Probe};
use crate::records::space::Space;
use crate::records::spill::GateHint;
use crate::records::view::View;
use crate::run::KeyHash;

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
    gate: Option<GateHint>,
}

#[derive(Clone, Copy)]
struct Item {
    space: Space,
    start: usize,
    key_end: usize,
    end: usize,
    hash: Option<u32>,
    action: Action,
}

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Put,
    /// As [`Change::Insert`].
    Insert,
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
        // A new value is seldom looked for in the hash table, or else it has just been.
        let hash = matches!(action, Action::Delete | Action::Add(_)).then(|| self.locate(space, start..key_end));
        let list = if matches!(action, Action::Add(_)) { &mut self.additions } else { &mut self.items };
        list.push(Item { space, start, key_end, end: self.bytes.len(), hash, action });
    }

    /// A key's hash, whose place in the table starts to load.
    #[inline(always)]
    fn locate(&self, space: Space, key: Range<usize>) -> u32 {
        let hash = table_hash(space, &self.bytes[key]);
        self.table.prefetch(hash);
        hash
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, space: Space, action: Action, key: &[u8], value: &[u8]) {
        self.push(space, action, |out| out.extend_from_slice(key), |out| out.extend_from_slice(value));
    }

    /// Starts to look up the key that was put last. [`WriteSet::answer`] finishes that.
    #[inline]
    pub(crate) fn ask_about_last(&mut self) {
        let Some(&last) = self.items.last() else { return };
        let (position, table) = (self.items.len() - 1, self.locate(last.space, last.start..last.key_end));
        self.items[position].hash = Some(table);
        let filter = self.gate.map(|gate| {
            let hash = KeyHash::of(last.space.0, &self.bytes[last.start..last.key_end]);
            gate.prefetch(hash);
            hash
        });
        self.questions.push((position, Hashes { table, filter }));
    }

    /// Visits what `view` has under each key that was asked about.
    #[inline]
    pub(crate) fn answer(&mut self, view: &View, mut visit: impl FnMut(Space, &[u8]) -> Result<()>) -> Result<()> {
        for (position, hashes) in self.questions.drain(..) {
            let (Item { space, start, key_end, .. }, mut value) = (self.items[position], Vec::new());
            if view
                .look_up(&Probe::with_hashes(space, &self.bytes[start..key_end], hashes), Some(&mut value))?
                .is_found()
            {
                visit(space, &value)?;
            }
        }
        Ok(())
    }

    #[inline]
    fn writes<'a>(&'a self, tail: &'a [u8]) -> impl Writes<'a> {
        self.items.iter().map(move |item| {
            let value = &self.bytes[item.key_end..item.end];
            let change = match item.action {
                Action::Put => Change::Put(Parts(&[], value)),
                Action::Insert => Change::Insert(Parts(&[], value)),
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
        (set.table, set.gate) = (self.writer.table, self.writer.gate);
        let built = build(&self.view, &mut set)?;
        let WriteSet { items, additions, .. } = &mut *set;
        items.append(additions);
        match set.bytes.len() {
            _ if set.items.is_empty() => {}
            // A write goes through its records several times.
            ..=WRITTEN_TOGETHER_BYTES => {
                let mut writes = SmallVec::<[_; 16]>::new();
                writes.extend(set.writes(tail));
                self.write(writes.iter().copied())?
            }
            _ => {
                self.transact(|records| set.writes(tail).try_for_each(|write| records.write(std::iter::once(write))))?
            }
        }
        if set.bytes.capacity() + set.items.capacity() * size_of::<Item>() <= KEPT_BYTES {
            set.bytes.clear();
            set.items.clear();
            self.scratch = Some(set);
        }
        Ok(built)
    }
}
