//! What a caller holds to name a table or an index, and how an index was declared.

use crate::document::FieldPath;
use crate::records::{OwnerId, StoreId};

/// What every public handle holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Handle {
    pub family: StoreId,
    pub owner: OwnerId,
}

/// Whether two rows may have the same key in an index.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Uniqueness {
    /// They may.
    Plain,
    /// Only if the key holds a null, as in SQL.
    Unique,
    /// Never: nulls collide too, as under SQL's `NULLS NOT DISTINCT`.
    UniqueNullsNotDistinct,
}

impl Uniqueness {
    /// Databases and published results store each `as u8`, which is its place here.
    pub(crate) const STORED: [Self; 3] = [Self::Plain, Self::Unique, Self::UniqueNullsNotDistinct];
}

/// A handle to one index of a table or collection. It is never reused for another.
///
/// ```
/// use overspill::{Budget, IndexKey, Records, Row, RowId, Scan, Table, Uniqueness};
///
/// let mut records = Records::new(&Budget::default())?;
/// let users = Table::stage(&mut records)?;
/// let by_city = users.add_index(&mut records, "city", Uniqueness::Plain)?;
/// for (id, city) in [(1, "Paris"), (2, "London"), (3, "Paris")] {
///     users.put(&mut records, RowId::new(id), Row::new("").with_keys(&[IndexKey::new(by_city, city)]))?;
/// }
///
/// assert_eq!(by_city.count(&records, "Paris")?, 2);
/// let page = by_city.scan(&records, Scan::all()).next().expect("a first page")?;
/// assert!(page.iter().map(|entry| entry.row_id().get()).eq([2, 1, 3]));
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Index {
    pub(crate) table: Handle,
    pub(crate) ordinal: u32,
}

/// An index and how it was declared.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IndexInfo {
    pub(crate) index: Index,
    pub(crate) name: String,
    pub(crate) uniqueness: Uniqueness,
    pub(crate) fields: Vec<FieldPath>,
}

impl IndexInfo {
    /// Its handle.
    pub fn index(&self) -> Index {
        self.index
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Whether it refuses duplicates.
    pub fn uniqueness(&self) -> Uniqueness {
        self.uniqueness
    }

    /// The fields that a collection derives its keys from. A table's index has none.
    pub fn fields(&self) -> &[FieldPath] {
        &self.fields
    }
}
