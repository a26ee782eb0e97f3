//! Frozen views of private records, and the traits by which tables work on any store.

use std::fmt;
use std::sync::Arc;

use super::{Deletions, Lookup, Pages, Records, Scan, Space, View};
use crate::error::Result;

/// Private records as they were at one moment. It outlives later writes, spills, merges, rollbacks and its store.
///
/// An old snapshot keeps spill files alive, but no memory that a writer needs.
#[derive(Clone)]
pub struct Snapshot(pub(super) Arc<View>);

impl Snapshot {
    /// As [`Records::get`].
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup> {
        self.0.value(Space::BARE, key.as_ref())
    }

    /// As [`Records::scan`].
    pub fn scan(&self, scan: Scan) -> Pages {
        self.0.scan(Space::BARE, scan, Deletions::Returned)
    }
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Snapshot").finish_non_exhaustive()
    }
}

/// What tables and collections can be read through: [`Records`], a [`Transaction`](crate::Transaction), and the
/// snapshots of both. No other type can implement it.
#[expect(private_bounds, reason = "seals the trait")]
pub trait Readable: HasView {}

/// What tables and collections can be written through: [`Records`] and a [`Transaction`](crate::Transaction). No
/// other type can implement it.
#[expect(private_bounds, reason = "seals the trait")]
pub trait Writable: Readable + HasRecords {}

pub(crate) trait HasView {
    fn view(&self) -> &View;
}

pub(crate) trait HasRecords {
    /// Fails if the store is read-only.
    fn records(&mut self) -> Result<&mut Records>;
}

impl Readable for Snapshot {}
impl Readable for Records {}
impl Writable for Records {}

impl HasView for Snapshot {
    #[inline]
    fn view(&self) -> &View {
        &self.0
    }
}

impl HasView for Records {
    #[inline]
    fn view(&self) -> &View {
        &self.view
    }
}

impl HasRecords for Records {
    #[inline]
    fn records(&mut self) -> Result<&mut Records> {
        Ok(self)
    }
}
