//! The write path: a few records at a time, all or nothing.

use super::buffer::{Buffer, Parts};
use super::probe::table_hash;
use super::slot::{Contents, Layer, Slot};
use super::{Records, Space};
use crate::budget::Reservation;
use crate::error::Result;

/// The least that a buffer reserves at a time. It takes more as it grows, up to a chunk.
const LEAST_STEP_BYTES: usize = 2 << 10;

/// A larger set is written a record at a time, so that it need not fit in memory twice.
const WRITTEN_TOGETHER_BYTES: usize = 64 << 10;

#[derive(Clone, Copy)]
pub(crate) struct Write<'a> {
    pub space: Space,
    pub key: &'a [u8],
    pub change: Change<'a>,
    pub(super) hash: u32,
}

#[derive(Clone, Copy)]
pub(crate) enum Change<'a> {
    Put(Parts<'a>),
    Delete,
    /// Only in a space of counts.
    Add(i64),
}

impl<'a> Change<'a> {
    #[inline]
    pub(crate) fn to(value: Option<&'a [u8]>) -> Self {
        value.map_or(Self::Delete, |value| Self::Put(Parts(&[], value)))
    }

    #[inline]
    pub(super) fn value_len(self) -> usize {
        match self {
            Self::Put(value) => value.len(),
            Self::Delete => 0,
            Self::Add(_) => size_of::<i64>(),
        }
    }
}

enum Attempt {
    Written,
    Lacks { bytes: usize },
    NeedsAnotherBuffer,
}

impl Records {
    #[inline]
    pub(crate) fn write_one(&mut self, space: Space, key: &[u8], change: Change<'_>) -> Result<()> {
        self.write(std::iter::once(Write { space, key, change, hash: table_hash(space, key) }))
    }

    /// Applies all of `writes`, at least one, or none. The caller has checked their sizes.
    #[inline]
    pub(crate) fn write<'a>(&mut self, writes: impl ExactSizeIterator<Item = Write<'a>> + Clone) -> Result<()> {
        self.view.cancel.check()?;
        self.collect_merge()?;
        let (mut deposit, mut _passing) = (None, None);
        loop {
            match self.append(writes.clone(), deposit.take()) {
                Attempt::Written => return Ok(()),
                // With no lock held, since making room may spill this very buffer.
                Attempt::Lacks { bytes } => {
                    _passing = None;
                    deposit = Some(self.reserve_step(bytes)?);
                    _passing = Some(self.view.budget().passing());
                }
                Attempt::NeedsAnotherBuffer => {
                    _passing = None;
                    return self.write_to_new_buffer(writes);
                }
            }
        }
    }

    #[inline]
    fn append<'a>(
        &mut self,
        writes: impl ExactSizeIterator<Item = Write<'a>> + Clone,
        deposit: Option<Reservation>,
    ) -> Attempt {
        let Some(Layer { slot, bound, pin }) = &mut self.view.top else { return Attempt::NeedsAnotherBuffer };
        let Some(mut buffer) = slot.open_buffer(self.id) else { return Attempt::NeedsAnotherBuffer };
        if buffer.end() > *bound {
            // A rollback only lowered the bound. What it hid can go, unless a snapshot or fork still sees it.
            if slot.highest_pin() > *bound {
                return Attempt::NeedsAnotherBuffer;
            }
            buffer.truncate(*bound);
        }
        if buffer.is_full() {
            self.forecast = buffer.forecast(self.view.sealed.layers.iter().any(|layer| layer.slot.runs().is_some()));
            return Attempt::NeedsAnotherBuffer;
        }
        *pin = None;
        deposit.into_iter().for_each(|deposit| buffer.deposit(deposit));
        let written = buffer.write(writes, slot.highest_pin());
        slot.note_buffer_bytes(buffer.memory_bytes());
        *bound = buffer.end();
        written.map_or_else(|bytes| Attempt::Lacks { bytes }, |()| Attempt::Written)
    }

    /// A buffer becomes a layer only once it holds something: savepoints rely on the top layer never being empty.
    #[cold]
    fn write_to_new_buffer<'a>(&mut self, writes: impl ExactSizeIterator<Item = Write<'a>> + Clone) -> Result<()> {
        self.seal_top()?;
        let mut buffer = Buffer::new(
            self.view.budget(),
            self.view.seq(),
            std::mem::take(&mut self.forecast),
            self.gatekeeper.clone(),
        );
        let lacking = buffer.write(writes.clone(), 0).expect_err("a new buffer has no memory");
        buffer.deposit(self.reserve_step(lacking)?);
        let _passing = self.view.budget().passing();
        buffer.write(writes, 0).expect("it has what it asked for");
        self.view.top = Some(Layer { bound: buffer.end(), slot: Slot::in_memory(buffer, self.id), pin: None });
        Ok(())
    }

    #[cold]
    fn reserve_step(&self, bytes: usize) -> Result<Reservation> {
        let budget = self.view.budget();
        let size = self.view.top.as_ref().map_or(0, |top| top.slot.buffer_bytes());
        let step = (size / 16).clamp(LEAST_STEP_BYTES, budget.settings().chunk_bytes);
        budget.reserve(bytes + step, &self.view.cancel)
    }
}

/// Records to be written together. Keys and small values are built in place, and the memory is used again.
#[derive(Default)]
pub(crate) struct WriteSet {
    bytes: Vec<u8>,
    items: Vec<Item>,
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
    #[inline]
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
        self.items.push(Item { space, start, key_end, end: self.bytes.len(), hash, action });
    }

    #[inline]
    pub(crate) fn push_bytes(&mut self, space: Space, action: Action, key: &[u8], value: &[u8]) {
        self.push(space, action, |out| out.extend_from_slice(key), |out| out.extend_from_slice(value));
    }

    /// What `view` has under the key that was pushed last. Meanwhile, starts loading what the whole set will need.
    #[inline]
    pub(crate) fn look_up_last(&self, view: &super::View) -> Result<Option<Vec<u8>>> {
        let Some(last) = self.items.last() else { return Ok(None) };
        let (key, mut value) = (&self.bytes[last.start..last.key_end], Vec::new());
        Ok(view.get_while(last.space, key, Some(&mut value), || self.prefetch(view))?.found().map(|()| value))
    }

    #[inline]
    fn prefetch(&self, view: &super::View) {
        if let Some(Contents::Buffer(buffer)) = view.top.as_ref().map(|top| top.slot.contents()) {
            self.items.iter().for_each(|item| buffer.prefetch(item.hash));
            let counts = self.items.iter().filter(|item| matches!(item.action, Action::Add(_)));
            counts.for_each(|item| buffer.prefetch_latest(item.hash));
        }
    }
}

impl Records {
    /// Lets `build` read the store and push records, then writes them all, or none.
    #[inline]
    pub(crate) fn write_set<T>(
        &mut self,
        tail: &[u8],
        build: impl FnOnce(&super::View, &mut WriteSet) -> Result<T>,
    ) -> Result<T> {
        let mut set = std::mem::take(&mut self.scratch);
        let built = build(&self.view, &mut set).and_then(|built| {
            let writes = set.items.iter().map(|item| {
                let value = &set.bytes[item.key_end..item.end];
                let change = match item.action {
                    Action::Put => Change::Put(Parts(&[], value)),
                    Action::PutWithTail => Change::Put(Parts(value, tail)),
                    Action::Delete => Change::Delete,
                    Action::Add(change) => Change::Add(change),
                };
                Write { space: item.space, key: &set.bytes[item.start..item.key_end], change, hash: item.hash }
            });
            match set.bytes.len() {
                _ if set.items.is_empty() => Ok(()),
                ..=WRITTEN_TOGETHER_BYTES => self.write(writes),
                _ => self
                    .transact(|records| writes.into_iter().try_for_each(|write| records.write(std::iter::once(write)))),
            }
            .map(|()| built)
        });
        // Kept only while it is too small to be worth charging.
        if set.bytes.capacity() <= 4 << 10 {
            set.bytes.clear();
            set.items.clear();
            self.scratch = set;
        }
        built
    }
}
