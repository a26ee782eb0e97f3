//! Writing to any store, in statements: writes that are undone unless they finish.

use std::fmt;
use std::ops::{Deref, DerefMut};

use super::{Readable, Records, Savepoint};
use crate::error::{Error, ErrorKind, Result};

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

pub(crate) trait HasRecords {
    /// Fails if the store is read-only.
    fn records(&mut self) -> Result<&mut Records>;

    /// Even a read-only store has savepoints.
    fn records_for_savepoints(&mut self) -> &mut Records;
}

impl Writable for Records {}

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

/// A store in the middle of a statement. Dropping it undoes the statement's writes, and [`Statement::finish`] keeps them.
///
/// Unlike [`Records::transact`] it can be held across an `await`, so a future that is cancelled leaves no half
/// statement. While it lives, savepoints from before it are refused.
///
/// ```
/// use overspill::{Budget, Lookup, Records};
///
/// let mut records = Records::new(&Budget::default())?;
/// let mut statement = records.statement()?;
/// statement.put("half", "done")?;
/// drop(statement);
/// assert_eq!(records.get("half")?, Lookup::Absent);
/// # Ok::<(), overspill::Error>(())
/// ```
#[must_use = "dropping a statement undoes it"]
pub struct Statement<'a, S: Writable> {
    store: &'a mut S,
    savepoint: Savepoint,
    outer_floor: usize,
    is_kept: bool,
}

impl<'a, S: Writable> Statement<'a, S> {
    #[inline]
    pub(super) fn begin(store: &'a mut S) -> Result<Self> {
        let records = store.records_for_savepoints();
        let savepoint = records.savepoint()?;
        let outer_floor = std::mem::replace(&mut records.savepoints.floor, savepoint.depth + 1);
        Ok(Self { store, savepoint, outer_floor, is_kept: false })
    }

    /// Keeps the writes. It fails only if the store was swapped for another meanwhile.
    pub fn finish(mut self) -> Result<()> {
        if self.own_records().is_none() {
            return Err(Error::new(ErrorKind::InvalidHandle, "the statement's store was replaced by another"));
        }
        self.keep();
        Ok(())
    }

    #[inline]
    pub(super) fn keep(mut self) {
        self.is_kept = true;
    }

    /// Another store that has taken the place of ours is none of our business.
    #[inline]
    fn own_records(&mut self) -> Option<&mut Records> {
        Some(self.store.records_for_savepoints()).filter(|records| records.id == self.savepoint.store)
    }
}

impl<S: Writable> Drop for Statement<'_, S> {
    #[inline]
    fn drop(&mut self) {
        let Self { savepoint, outer_floor, is_kept, .. } = *self;
        if let Some(records) = self.own_records() {
            records.savepoints.floor = outer_floor;
            if !is_kept {
                let _ = records.rollback_to(savepoint);
            }
            let _ = records.release(savepoint);
        }
    }
}

impl<S: Writable> Deref for Statement<'_, S> {
    type Target = S;

    fn deref(&self) -> &S {
        self.store
    }
}

impl<S: Writable> DerefMut for Statement<'_, S> {
    fn deref_mut(&mut self) -> &mut S {
        self.store
    }
}

impl<S: Writable> fmt::Debug for Statement<'_, S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Statement").finish_non_exhaustive()
    }
}

impl Records {
    /// Begins a statement, whose writes are undone unless it is finished. It costs a savepoint.
    pub fn statement(&mut self) -> Result<Statement<'_, Self>> {
        Statement::begin(self)
    }

    /// Runs `statement`, and undoes its writes if it fails or panics. An error always means that nothing was written.
    ///
    /// Inside it, savepoints from before it are refused.
    pub fn transact<T, E: From<Error>>(&mut self, statement: impl FnOnce(&mut Self) -> Result<T, E>) -> Result<T, E> {
        Writable::transact(self, statement)
    }
}
