//! What a commit returns, and settling one whose outcome is unknown.
//!
//! The first commit of each opening of a file records that opening, in the space of the history:
//!
//! ```text
//! "o"  first_commit:u64be  ->  opening:16
//! ```

use std::error::Error as StdError;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;

use super::engine::versions::Version;
use super::file::locks::CommitNumber;
use crate::error::{Error, ErrorKind, Result};
use crate::records::{KeyRange, Space};

/// A token is `version:u8  opening:16  commit:u64be`.
const TOKEN_VERSION: u8 = 1;

/// Random, and different each time a database is opened.
pub(super) type Opening = [u8; 16];

pub(super) fn opening_key(first_commit: CommitNumber) -> Vec<u8> {
    [b"o", &first_commit.to_be_bytes()[..]].concat()
}

/// Proof that a transaction has committed. It is durable, unless that was [deferred](crate::Durability::Deferred).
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
    pub(super) fn settle(self, version: &Version) -> Result<bool> {
        let openings = KeyRange { start: opening_key(0), end: KeyRange::prefix(&opening_key(self.commit)).end };
        let (layers, mut last) = (version.layers(), Vec::new());
        layers.for_each_key(Space::HISTORY, &openings, |key| {
            key.clone_into(&mut last);
            Ok(ControlFlow::<()>::Continue(()))
        })?;
        let is_ours = layers.value(Space::HISTORY, &last)?.is_some_and(|opening| opening == self.opening);
        Ok(is_ours && self.commit <= version.commit)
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
