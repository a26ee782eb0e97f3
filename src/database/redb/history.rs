//! What a database records about its own commits.
//!
//! ```text
//! "c"                      ->  next_id:varint  next_collection:varint      written by each group of commits
//! "w"  owner:u32be         ->  empty                                       written by each group that writes to that owner
//! "o"  first_commit:u64be  ->  opening:16                                  written by the first commit after an open
//! ```
//!
//! Each record's own commit number is the point of the first two.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::error::Error as StdError;
use std::fmt;
use std::sync::Arc;

use super::failure::Fallible;
use super::format::{CommitNumber, Stored, TableId};
use super::table::{Tables, WriteTable};
use crate::codec::{Reader, put_varint};
use crate::error::{Error, ErrorKind, Result};
use crate::records::{KeyRange, OwnerId, Space};
use crate::run::Direction;

pub(crate) const HISTORY: TableId = TableId::Records(Space::HISTORY);
pub(crate) const COUNTERS_KEY: &[u8] = b"c";
/// A token is `version:u8  opening:16  commit:u64be`.
const TOKEN_VERSION: u8 = 1;

/// Random, and different each time a database is opened.
pub(crate) type Opening = [u8; 16];

/// 0 if there has been none.
pub(crate) fn last_commit(tables: &impl Tables) -> Fallible<CommitNumber> {
    Ok(tables.table(HISTORY)?.stamp(COUNTERS_KEY)?.unwrap_or(0))
}

pub(crate) fn last_write_key(owner: OwnerId) -> [u8; 5] {
    let [a, b, c, d] = owner.0.to_be_bytes();
    [b'w', a, b, c, d]
}

/// The last commit that wrote to each owner. A group of commits reads and stores each of these once.
#[derive(Default)]
pub(crate) struct LastWrites {
    read: RefCell<BTreeMap<OwnerId, Option<CommitNumber>>>,
    /// `None` for an owner that was dropped.
    changed: BTreeMap<OwnerId, Option<CommitNumber>>,
}

impl LastWrites {
    pub(crate) fn of(&self, owner: OwnerId, tables: &impl Tables) -> Fallible<Option<CommitNumber>> {
        let mut read = self.read.borrow_mut();
        if let Some(&commit) = self.changed.get(&owner).or(read.get(&owner)) {
            return Ok(commit);
        }
        tables.table(HISTORY)?.stamp(&last_write_key(owner)).inspect(|&commit| _ = read.insert(owner, commit))
    }

    pub(crate) fn set(&mut self, owner: OwnerId, commit: Option<CommitNumber>) {
        self.changed.insert(owner, commit);
    }

    pub(crate) fn store(self, history: &mut WriteTable<'_>) -> Fallible<()> {
        self.changed.into_iter().try_for_each(|(owner, commit)| match commit {
            Some(commit) => history.put(&last_write_key(owner), commit, &[]),
            None => history.remove(&last_write_key(owner)),
        })
    }
}

pub(crate) fn opening_key(first_commit: CommitNumber) -> Vec<u8> {
    [b"o", &first_commit.to_be_bytes()[..]].concat()
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Counters {
    pub next_id: u32,
    pub next_collection: u32,
}

impl Counters {
    pub(crate) fn encode(self) -> Vec<u8> {
        let mut out = Vec::new();
        put_varint(&mut out, self.next_id.into());
        put_varint(&mut out, self.next_collection.into());
        out
    }

    pub(crate) fn read(tables: &impl Tables) -> Fallible<Self> {
        let table = tables.table(HISTORY)?;
        let Some(bytes) = table.small_value(COUNTERS_KEY)? else {
            let is_new = table.len()? == 0;
            return if is_new { Ok(Self::default()) } else { Err(Error::corrupt("the counters are missing").into()) };
        };
        let mut reader = Reader::new(&bytes, "the database's counters");
        let counters = Self { next_id: reader.varint()?, next_collection: reader.varint()? };
        Ok(reader.finish().map(|()| counters)?)
    }
}

/// Proof that a transaction is durable.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt(pub(crate) CommitNumber);

impl Receipt {
    /// The commit's number. They rise by one from 1; a transaction that wrote nothing gets that of its snapshot.
    pub fn commit_number(&self) -> u64 {
        self.0
    }
}

/// Names a commit whose outcome is unknown. Reopen the database and give it to
/// [`Database::was_committed`](crate::Database::was_committed).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct CommitToken {
    pub(crate) opening: Opening,
    pub(crate) commit: CommitNumber,
}

impl CommitToken {
    /// A form that another process, or a later release, can settle.
    pub fn to_bytes(&self) -> Vec<u8> {
        [&[TOKEN_VERSION], &self.opening[..], &self.commit.to_be_bytes()].concat()
    }

    /// The reverse of [`CommitToken::to_bytes`].
    pub fn from_bytes(bytes: impl AsRef<[u8]>) -> Result<Self> {
        let token = bytes.as_ref().strip_prefix(&[TOKEN_VERSION]).and_then(<[u8]>::split_first_chunk).and_then(
            |(opening, commit)| Some(Self { opening: *opening, commit: u64::from_be_bytes(commit.try_into().ok()?) }),
        );
        token.ok_or_else(|| Error::invalid("the bytes are not a commit token of version 1, which has 25"))
    }

    /// A handle makes no commit after an unsettled one, so that number is ours exactly if the opening is.
    pub(crate) fn settle(self, tables: &impl Tables) -> Fallible<bool> {
        if last_commit(tables)? < self.commit {
            return Ok(false);
        }
        let openings = KeyRange { start: opening_key(0), end: KeyRange::prefix(&opening_key(self.commit)).end };
        let table = tables.table(HISTORY)?;
        let mut latest_first = table.walk(&openings, Direction::Reverse)?;
        let Some((key, bytes)) = latest_first.step()? else { return Ok(false) };
        Ok(Stored::decode(Space::HISTORY, key, bytes)?.whole()? == self.opening)
    }

    pub(crate) fn into_error(self, cause: Arc<Error>) -> Error {
        let message = format!("the commit may or may not be durable: {cause}");
        Error::new(ErrorKind::OutcomeUnknown, message).with_source(Unsettled { token: self, cause })
    }
}

#[derive(Debug)]
struct Unsettled {
    token: CommitToken,
    /// Shared by the commits of a group.
    cause: Arc<Error>,
}

impl fmt::Display for Unsettled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.cause.fmt(f)
    }
}

impl StdError for Unsettled {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.cause.source()
    }
}

impl Error {
    /// The token of an [`ErrorKind::OutcomeUnknown`] from a database's commit.
    pub fn commit_token(&self) -> Option<CommitToken> {
        self.source()?.downcast_ref::<Unsettled>().map(|unsettled| unsettled.token)
    }
}
