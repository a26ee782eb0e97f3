//! One redb table: lookups, walks and writes.

use std::ops::Bound;
use std::sync::Arc;

use redb::{AccessGuard, OwnedAccessGuard, ReadableTable};

use super::failure::{Fallible, Guarded, call, catch};
use super::format::{CommitNumber, Stored, TableId};
use crate::error::Error;
use crate::records::KeyRange;
use crate::run::{Direction, compare_keys};

/// Every redb table maps plain bytes to plain bytes, since redb's other encodings have changed before.
pub(super) type Bytes = &'static [u8];

pub(super) fn table_named(name: &str) -> redb::TableDefinition<'_, Bytes, Bytes> {
    redb::TableDefinition::new(name)
}

/// A table of a read transaction, or of the write transaction.
pub(crate) trait Tree: ReadableTable<Bytes, Bytes> {}

impl<T: ReadableTable<Bytes, Bytes>> Tree for T {}

/// One state of the file: a commit, or a group of them that is being written.
pub(crate) trait Tables {
    type Tree<'a>: Tree
    where
        Self: 'a;

    /// While it is being written, a table can be open only once at a time.
    fn table(&self, id: TableId) -> Fallible<Arc<Table<Self::Tree<'_>>>>;
}

pub(crate) struct Table<T> {
    id: TableId,
    /// `None` if nothing was ever committed to it.
    tree: Option<Guarded<T>>,
}

pub(crate) type ReadTable = Table<redb::ReadOnlyTable<Bytes, Bytes>>;
pub(crate) type WriteTable<'t> = Table<redb::Table<'t, Bytes, Bytes>>;

#[cfg(test)]
thread_local! {
    /// How often this thread has gone from a table's root to a leaf.
    pub(crate) static DESCENTS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

#[inline(always)]
fn note_descent() {
    #[cfg(test)]
    DESCENTS.set(DESCENTS.get() + 1);
}

impl<T: Tree> Table<T> {
    pub(super) fn new(id: TableId, tree: Option<T>) -> Self {
        Self { id, tree: tree.map(Guarded::new) }
    }

    pub(crate) fn id(&self) -> TableId {
        self.id
    }

    pub(crate) fn len(&self) -> Fallible<u64> {
        self.tree.as_ref().map_or(Ok(0), |tree| call(|| tree.len()))
    }

    /// Hands a key's bytes to `read` as they are.
    #[inline]
    pub(crate) fn get<R>(&self, key: &[u8], read: impl FnOnce(&[u8]) -> Fallible<R>) -> Fallible<Option<R>> {
        let Some(tree) = &self.tree else { return Ok(None) };
        note_descent();
        call(|| tree.get(key))?.map(|found| read(catch(|| found.value())?)).transpose()
    }

    /// Hands a key's value to `read`, once its checksum holds.
    #[inline]
    pub(crate) fn lookup<R>(&self, key: &[u8], read: impl FnOnce(Stored<'_>) -> Fallible<R>) -> Fallible<Option<R>> {
        self.get(key, |bytes| read(Stored::decode(self.id.space(), key, bytes)?))
    }

    /// The number of the commit that wrote a key.
    pub(crate) fn stamp(&self, key: &[u8]) -> Fallible<Option<CommitNumber>> {
        self.lookup(key, |stored| Ok(stored.commit))
    }

    /// The value of a record that is never large.
    pub(crate) fn small_value(&self, key: &[u8]) -> Fallible<Option<Vec<u8>>> {
        self.lookup(key, |stored| Ok(stored.whole()?.to_vec()))
    }

    pub(crate) fn walk(&self, range: &KeyRange, direction: Direction) -> Fallible<Walk<'_>> {
        let end = range.end.as_deref().map_or(Bound::Unbounded, Bound::Excluded);
        let tree = self.tree.as_ref().filter(|_| !range.is_empty());
        note_descent();
        let rest = tree.map(|tree| call(|| tree.range((Bound::Included(&range.start[..]), end)))).transpose()?;
        Ok(Walk { rest, direction, current: None })
    }

    pub(crate) fn walk_from(&self, start: &[u8]) -> Fallible<Walk<'_>> {
        self.walk(&KeyRange { start: start.to_vec(), end: None }, Direction::Forward)
    }
}

/// A table's keys in order, with their bytes as they are stored.
pub(crate) struct Walk<'a> {
    rest: Option<redb::Range<'a, Bytes, Bytes>>,
    direction: Direction,
    current: Option<(AccessGuard<'a, Bytes>, AccessGuard<'a, Bytes>)>,
}

impl Walk<'_> {
    #[inline]
    pub(crate) fn step(&mut self) -> Fallible<Option<(&[u8], &[u8])>> {
        let (Some(rest), is_forward) = (&mut self.rest, self.direction == Direction::Forward) else { return Ok(None) };
        let next = call(|| if is_forward { rest.next() } else { rest.next_back() }.transpose())?;
        let previous = std::mem::replace(&mut self.current, next);
        let Some((key, bytes)) = &self.current else { return Ok(None) };
        let (key, bytes, previous) =
            catch(|| (key.value(), bytes.value(), previous.as_ref().map(|(key, _)| key.value())))?;
        // A damaged page can lead anywhere, and a walk that goes backward would never end.
        if previous.is_some_and(|previous| if is_forward { previous >= key } else { previous <= key }) {
            return Err(out_of_order().into());
        }
        Ok(Some((key, bytes)))
    }
}

impl ReadTable {
    pub(crate) fn owned_walk_from(&self, start: &[u8]) -> Fallible<OwnedWalk> {
        note_descent();
        let mut rest = self.tree.as_ref().map(|tree| call(|| tree.range_owned(start..))).transpose()?;
        Ok(OwnedWalk { current: call(|| rest.as_mut().and_then(Iterator::next).transpose())?, rest })
    }
}

/// A forward walk that borrows no table, and stands at a record unless it has passed them all.
pub(crate) struct OwnedWalk {
    rest: Option<redb::OwnedRange<Bytes, Bytes>>,
    current: Option<(OwnedAccessGuard<Bytes>, OwnedAccessGuard<Bytes>)>,
}

impl OwnedWalk {
    #[inline]
    pub(crate) fn current(&self) -> Fallible<Option<(&[u8], &[u8])>> {
        catch(|| self.current.as_ref().map(|(key, bytes)| (key.value(), bytes.value())))
    }

    /// Goes on to the first record from `key` on. False if that is further than `most_steps`.
    #[inline]
    pub(crate) fn step_to(&mut self, key: &[u8], most_steps: usize) -> Fallible<bool> {
        for _ in 0..=most_steps {
            if self.current()?.is_none_or(|(current, _)| compare_keys(current, key).is_ge()) {
                return Ok(true);
            }
            self.current = call(|| self.rest.as_mut().and_then(Iterator::next).transpose())?;
        }
        Ok(false)
    }
}

#[cold]
pub(crate) fn out_of_order() -> Error {
    Error::corrupt("a table's keys are out of order")
}

impl<'t> WriteTable<'t> {
    #[inline]
    fn tree_mut(&mut self) -> &mut redb::Table<'t, Bytes, Bytes> {
        note_descent();
        self.tree.as_mut().expect("opening a table for writing creates it")
    }

    /// Sets or removes a key. Returns the bytes that it had, which are copied into `old`.
    #[inline]
    pub(crate) fn replace<'o>(
        &mut self,
        key: &[u8],
        bytes: Option<&[u8]>,
        old: &'o mut Vec<u8>,
    ) -> Fallible<Option<&'o [u8]>> {
        let tree = self.tree_mut();
        let was_there = call(|| {
            let replaced = match bytes {
                Some(bytes) => tree.insert(key, bytes),
                None => tree.remove(key),
            };
            replaced.map(|replaced| replaced.map(|bytes| bytes.value().clone_into(old)))
        })?;
        Ok(was_there.map(|()| &old[..]))
    }

    /// Stores a small value under the number of its commit.
    pub(crate) fn put(&mut self, key: &[u8], commit: CommitNumber, value: &[u8]) -> Fallible<()> {
        let mut bytes = Vec::with_capacity(value.len() + 16);
        Stored::of(commit, value).encode(self.id.space(), key, &mut bytes);
        self.replace(key, Some(&bytes), &mut Vec::new()).map(drop)
    }

    pub(crate) fn remove(&mut self, key: &[u8]) -> Fallible<()> {
        self.replace(key, None, &mut Vec::new()).map(drop)
    }

    /// Removes the keys from `first` to `last`, both included, a page at a time.
    pub(crate) fn remove_range(&mut self, first: &[u8], last: &[u8]) -> Fallible<()> {
        let tree = self.tree_mut();
        call(|| tree.retain_in(first..=last, |_, _| false))
    }

    /// The place just before the first key from `start` on.
    pub(crate) fn inserter_at(&mut self, start: &[u8]) -> Fallible<Inserter<'_>> {
        let tree = self.tree_mut();
        call(|| tree.lower_bound_mut(Bound::Included(start))).map(|cursor| Inserter(Guarded::new(cursor)))
    }
}

/// The room between two stored keys, which is filled a whole page at a time.
pub(crate) struct Inserter<'a>(Guarded<redb::CursorMut<'a, Bytes, Bytes>>);

impl Inserter<'_> {
    /// Keys must rise.
    #[inline]
    pub(crate) fn push(&mut self, key: &[u8], bytes: &[u8]) -> Fallible<()> {
        call(|| self.0.insert_before(key, bytes))
    }

    /// Only this reports an error in writing the last keys.
    pub(crate) fn close(self) -> Fallible<()> {
        call(|| self.0.into_inner().close())
    }
}
