//! Putting a conflict in the caller's terms: names, keys and rows, where validation has spaces and stored keys.

use std::error::Error as StdError;
use std::fmt;

use super::changes::Changes;
use crate::database::engine::liveness::stored_definition;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{CommittedLayers, OwnerId, Space};
use crate::registry::directory::{decode_name_key, decode_owner};
use crate::registry::mapping;
use crate::table::{Definition, Handle, Kind, RowId, entry};

/// A message shows no more of a key.
const SHOWN_KEY_BYTES: usize = 64;

/// What a transaction lost to another that committed first. If there are several such things, it is one of them.
///
/// It has neither a key nor a row if it is about the whole: a name, a definition, or a count of all rows or keys.
///
/// ```
/// # let dir = tempfile::tempdir()?;
/// # let database = overspill::Database::open(dir.path().join("shop.db"), &overspill::Budget::default())?;
/// # let mut setup = database.begin()?;
/// # let stock = setup.create_keyspace("stock")?;
/// # setup.commit()?;
/// let (mut first, mut second) = (database.begin()?, database.begin()?);
/// first.put(stock, "apples", "2")?;
/// second.put(stock, "apples", "1")?;
/// first.commit()?;
///
/// let error = second.validate().unwrap_err();
/// let conflict = error.conflict().expect("it is a conflict");
/// assert_eq!((conflict.name(), conflict.key()), ("stock", Some(&b"apples"[..])));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conflict {
    kind: Kind,
    name: String,
    index: Option<String>,
    key: Option<Vec<u8>>,
    row: Option<RowId>,
}

impl Conflict {
    /// The name of the table, keyspace or collection.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The name of the index, if [`Conflict::key`] is a key in one.
    pub fn index(&self) -> Option<&str> {
        self.index.as_deref()
    }

    /// A keyspace's key, a document's external ID, or a key in an index.
    pub fn key(&self) -> Option<&[u8]> {
        self.key.as_deref()
    }

    /// The row, or the document's number. For an entry of an index, it is the row that has or had the key.
    pub fn row_id(&self) -> Option<RowId> {
        self.row
    }

    fn over(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.to_owned(), index: None, key: None, row: None }
    }
}

impl fmt::Display for Conflict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let key = self.key.as_ref().map(|key| {
            let (shown, rest) = key.split_at(key.len().min(SHOWN_KEY_BYTES));
            format!("\"{}{}\"", shown.escape_ascii(), if rest.is_empty() { "" } else { "..." })
        });
        match (key, &self.index, self.row) {
            (Some(key), Some(index), Some(row)) => write!(f, "the key {key} of row {row} in the index {index:?} of "),
            (Some(key), Some(index), None) => write!(f, "the key {key} in the index {index:?} of "),
            (Some(key), None, _) if self.kind == Kind::Collection => write!(f, "the document {key} of "),
            (Some(key), None, _) => write!(f, "the key {key} of "),
            (None, _, Some(row)) => write!(f, "row {row} of "),
            (None, _, None) => Ok(()),
        }?;
        write!(f, "the {} {:?}", self.kind.noun(), self.name)
    }
}

impl StdError for Conflict {}

impl Error {
    /// The details of an [`ErrorKind::Conflict`] between a database's transactions.
    pub fn conflict(&self) -> Option<&Conflict> {
        self.source()?.downcast_ref()
    }
}

/// What the losing transaction did with a key.
#[derive(Clone, Copy)]
pub(super) enum Use {
    Read,
    Written,
}

/// A conflict as validation finds it.
pub(super) enum Clash {
    Key(Use, Space, Vec<u8>),
    /// It redefines an owner that another wrote to.
    WrittenUnderRedefinition(OwnerId),
    /// Both delete ranges of an owner, and those overlap.
    Ranges(OwnerId),
}

impl Clash {
    #[cold]
    pub(super) fn into_error(self, changes: &Changes, now: &CommittedLayers) -> Result<Error> {
        let sides = Sides { changes, now };
        let ((theirs, conflict), ours) = match self {
            Self::Key(Use::Read, space, key) => (sides.describe(space, &key)?, "read"),
            Self::Key(Use::Written, space, key) => (sides.describe(space, &key)?, "writes"),
            Self::WrittenUnderRedefinition(owner) => (("wrote to", sides.whole(owner)?), "redefines, clears or drops"),
            Self::Ranges(owner) => (("deleted a range of", sides.whole(owner)?), "deletes a part of too"),
        };
        let message = format!("another transaction {theirs} {conflict}, which this one {ours}, and committed first");
        Ok(Error::new(ErrorKind::Conflict, message).with_source(conflict))
    }
}

/// The database as the transaction saw it, and as it is.
struct Sides<'a> {
    changes: &'a Changes,
    now: &'a CommittedLayers,
}

impl Sides<'_> {
    fn value(&self, space: Space, key: &[u8]) -> Result<Option<Vec<u8>>> {
        match self.now.value(space, key)? {
            None => self.changes.snapshot.version.layers().value(space, key),
            found => Ok(found),
        }
    }

    /// By the name that the transaction knows, if it knows one.
    fn definition(&self, owner: OwnerId) -> Result<Definition> {
        let handle = Handle::of(&self.changes.staged, owner);
        let definition = match stored_definition(&self.changes.snapshot.version.layers(), handle)? {
            None => stored_definition(self.now, handle)?,
            seen => seen,
        };
        definition.ok_or_else(|| Error::corrupt("records belong to no table"))
    }

    fn whole(&self, owner: OwnerId) -> Result<Conflict> {
        self.definition(owner).map(|definition| Conflict::over(definition.kind, &definition.name))
    }

    /// What the other transaction did, and to what.
    fn describe(&self, space: Space, key: &[u8]) -> Result<(&'static str, Conflict)> {
        const NAMED: &str = "created, renamed or dropped";
        match space {
            Space::DEFINITIONS => Ok(("redefined, cleared or dropped", self.whole(decode_owner(key)?)?)),
            Space::NAMES => Ok((NAMED, decode_name_key(key).map(|(kind, name)| Conflict::over(kind, name))?)),
            Space::DIRECTORY => Ok((NAMED, self.whole(decode_owner(&self.value(space, key)?.unwrap_or_default())?)?)),
            _ => self.describe_contents(&self.definition(space.owner())?, space, key),
        }
    }

    fn describe_contents(&self, owner: &Definition, space: Space, key: &[u8]) -> Result<(&'static str, Conflict)> {
        let mut conflict = Conflict::over(owner.kind, &owner.name);
        if let Some(index) = owner.indexes.iter().find(|index| space == index.entries() || space == index.counts()) {
            conflict.index = Some(index.info.name.clone());
            let index_key = conflict.key.insert(Vec::new());
            if space == index.counts() {
                index_key.extend_from_slice(key);
            } else {
                conflict.row = Some(entry::decode(key, &self.value(space, key)?.unwrap_or_default(), index_key)?.0);
            }
        } else if space == owner.properties() {
            return Ok(("changed the metadata or reference of", conflict));
        } else if space == owner.row_count() && owner.kind == Kind::Keyspace {
            return Ok(("changed the number of keys in", conflict));
        } else if space == owner.row_count() || space == mapping::total(owner) {
            return Ok(("changed the number of rows in", conflict));
        } else if owner.kind == Kind::Keyspace {
            conflict.key = Some(key.to_vec());
        } else if space == mapping::forward(owner) {
            conflict.key = Some(key.to_vec());
            conflict.row = self.value(space, key)?.map(|number| RowId::decode(&number)).transpose()?;
        } else if space == owner.rows() || Some(space) == owner.late_keys() || space == mapping::backward(owner) {
            conflict.row = Some(RowId::decode(key)?);
            if owner.kind == Kind::Collection {
                conflict.key = self.value(mapping::backward(owner), key)?;
            }
        }
        Ok(("wrote", conflict))
    }
}
