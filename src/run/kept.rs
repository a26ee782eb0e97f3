//! What a run keeps in memory from its first use, while the budget has room. Any thread may take it away.

use crate::budget::sync::RwLock;
use crate::budget::{Budget, Reservation, Share};
use crate::error::Result;

pub(super) struct Kept<T>(RwLock<Option<Box<(T, Reservation)>>>);

impl<T> Default for Kept<T> {
    fn default() -> Self {
        Self(RwLock::new(None))
    }
}

impl<T> Kept<T> {
    #[inline]
    pub(super) fn get<R>(&self, read: impl FnOnce(&T) -> R) -> Option<R> {
        self.0.read().as_ref().map(|kept| read(&kept.0))
    }

    /// `load` makes it anew, and it takes about `bytes`. If there is no room for that, `put_aside` gets it.
    #[inline]
    pub(super) fn get_or_load<R>(
        &self,
        (bytes, budget): (usize, &Budget),
        (load, put_aside): (impl FnOnce() -> Result<T>, impl FnOnce(T)),
        read: impl FnOnce(&T) -> Result<R>,
    ) -> Result<R> {
        if let Some(kept) = &*self.0.read() {
            return read(&kept.0);
        }
        let loaded = load()?;
        let answer = read(&loaded);
        match budget.try_reserve_within(bytes + 128, Share::Roots) {
            Some(charge) => self.set(loaded, charge),
            None => put_aside(loaded),
        }
        answer
    }

    pub(super) fn set(&self, kept: T, charge: Reservation) {
        *self.0.write() = Some(Box::new((kept, charge)));
    }

    pub(super) fn memory_bytes(&self) -> usize {
        self.0.read().as_ref().map_or(0, |kept| kept.1.bytes())
    }

    pub(super) fn evict(&self) {
        *self.0.write() = None;
    }
}
