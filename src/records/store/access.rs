//! Frozen views of private records, and the traits by which tables read any store.

use std::fmt;
use std::sync::Arc;

use super::Records;
use crate::error::Result;
use crate::records::change::Lookup;
use crate::records::scan::{Deletions, Pages, Scan};
use crate::records::space::Space;
use crate::records::view::View;

/// Private records as they were at one moment. It outlives later writes, spills, merges, rollbacks and its store.
///
/// An old snapshot keeps spill files alive, and the 640 bytes that describe each, but no buffer that a writer needs.
///
/// ```
/// use overspill::{Budget, Lookup, Records};
///
/// let mut records = Records::new(&Budget::default())?;
/// records.put("apples", "3")?;
/// let snapshot = records.snapshot()?;
/// records.delete("apples")?;
/// let reader = std::thread::spawn(move || snapshot.get("apples"));
/// assert_eq!(reader.join().unwrap()?, Lookup::Found(b"3".to_vec()));
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone)]
pub struct Snapshot(pub(super) Arc<View>);

impl Snapshot {
    /// As [`Records::get`].
    pub fn get(&self, key: impl AsRef<[u8]>) -> Result<Lookup> {
        self.0.value(Space::BARE, key.as_ref())
    }

    /// As [`Records::get_many`].
    pub fn get_many<K: AsRef<[u8]>>(&self, keys: &[K]) -> Result<Vec<Lookup>> {
        self.0.values(Space::BARE, keys)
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
pub trait Readable: HasView + Sized {
    /// What this store is when frozen.
    type Snapshot: Readable + Clone + fmt::Debug + Send + Sync + 'static;

    /// As [`Records::snapshot`]. A snapshot gives a clone of itself.
    fn snapshot(&self) -> Result<Self::Snapshot>;
}

pub(crate) trait HasView {
    fn view(&self) -> &View;
}

impl Readable for Snapshot {
    type Snapshot = Self;

    fn snapshot(&self) -> Result<Self> {
        Ok(self.clone())
    }
}

impl Readable for Records {
    type Snapshot = Snapshot;

    fn snapshot(&self) -> Result<Snapshot> {
        Records::snapshot(self)
    }
}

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
