//! Frozen views of private records, and the traits by which tables work on any store.

use std::fmt;
use std::sync::Arc;

use super::{Records, Savepoint, Statement};
use crate::error::{Error, Result};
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

/// What tables can be written through: [`Records`] and a [`Transaction`](crate::Transaction). No other type can
/// implement it.
///
/// Both have these calls without the trait. It lets one piece of an executor serve either.
///
/// ```
/// use overspill::{Budget, Records, Result, Row, Scan, Table, Writable};
///
/// /// INSERT INTO table SELECT * FROM table
/// fn double(table: Table, store: &mut impl Writable) -> Result<()> {
///     let before = store.snapshot()?;
///     store.transact(|store| {
///         for page in table.scan(&before, Scan::all()) {
///             page?.iter().filter_map(|(_, row)| row).try_for_each(|row| table.append(store, row).map(drop))?;
///         }
///         Ok(())
///     })
/// }
///
/// let mut records = Records::new(&Budget::default())?;
/// let table = Table::stage(&mut records)?;
/// table.append(&mut records, Row::new("Ada"))?;
/// double(table, &mut records)?;
/// assert_eq!(table.count(&records)?, 2);
/// # Ok::<(), overspill::Error>(())
/// ```
#[expect(private_bounds, reason = "seals the trait")]
pub trait Writable: Readable + HasRecords {
    /// As [`Records::savepoint`].
    #[inline]
    fn savepoint(&mut self) -> Result<Savepoint> {
        self.records_for_savepoints().savepoint()
    }

    /// As [`Records::rollback_to`].
    fn rollback_to(&mut self, savepoint: Savepoint) -> Result<()> {
        self.records_for_savepoints().rollback_to(savepoint)
    }

    /// As [`Records::release`].
    #[inline]
    fn release(&mut self, savepoint: Savepoint) -> Result<()> {
        self.records_for_savepoints().release(savepoint)
    }

    /// As [`Records::transact`].
    fn transact<T, E: From<Error>>(&mut self, statement: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        let mut running = self.statement()?;
        let result = statement(&mut running)?;
        running.keep();
        Ok(result)
    }

    /// As [`Records::statement`].
    fn statement(&mut self) -> Result<Statement<'_, Self>> {
        Statement::begin(self)
    }
}

pub(crate) trait HasView {
    fn view(&self) -> &View;
}

pub(crate) trait HasRecords {
    /// Fails if the store is read-only.
    fn records(&mut self) -> Result<&mut Records>;

    /// Even a read-only store has savepoints.
    fn records_for_savepoints(&mut self) -> &mut Records;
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

    #[inline]
    fn records_for_savepoints(&mut self) -> &mut Records {
        self
    }
}
