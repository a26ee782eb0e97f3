//! The one error type, with kinds chosen by what the caller does next.

use std::error::Error as StdError;
use std::{fmt, io};

/// The result of a fallible Overspill call.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, as far as it decides the caller's next step.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Another transaction committed first. `Error::conflict` says over what. Run the transaction again.
    Conflict,
    /// A unique index already holds the key. `Error::unique_violation` says which row does.
    UniqueViolation,
    /// Nothing has that name.
    NotFound,
    /// Something already has that name.
    AlreadyExists,
    /// An argument or a setting makes no sense.
    InvalidInput,
    /// A savepoint or handle has ended, was rolled back, or belongs to another store.
    InvalidHandle,
    /// A key, record or document is past a fixed limit.
    TooLarge,
    /// What cannot spill has filled the memory budget. Drop handles or raise the budget.
    OutOfMemory,
    /// Spill files have reached the budget's temp-disk quota.
    TempQuota,
    /// The disk is full.
    DiskFull,
    /// A file or network operation failed.
    Io,
    /// Stored bytes are damaged.
    Corrupt,
    /// A file has a format, or a format version, that this release does not know.
    UnsupportedFormat,
    /// The database is encrypted, and no key was given.
    MissingKey,
    /// The database is encrypted under another key, or not at all.
    WrongKey,
    /// The call's cancel token was triggered. Nothing changed.
    Cancelled,
    /// The database was opened for reading only.
    ReadOnly,
    /// Another process or handle is using the database in a way that excludes this call.
    Busy,
    /// An earlier I/O error disabled the database handle, or its file was deleted or replaced. Drop it and open again.
    NeedsReopen,
    /// A commit may or may not be durable. `Error::commit_token` settles it after reopening.
    OutcomeUnknown,
    /// All 65,536 collection IDs of the database have been used.
    CollectionIdsExhausted,
    /// All 65,536 field IDs of the collection have been used.
    FieldIdsExhausted,
    /// All 2^32 document IDs of the collection have been used.
    DocumentIdsExhausted,
}

/// An error: a [kind](Error::kind) for programs, and a message for people.
///
/// The message stands alone: it includes the text of any [source](StdError::source).
///
/// ```
/// use overspill::{Budget, ErrorKind, MAX_KEY_BYTES, Records};
///
/// let error = Records::new(&Budget::default())?.put(vec![0; MAX_KEY_BYTES + 1], "").unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::TooLarge);
/// assert_eq!(error.to_string(), "16385 bytes are past the key size limit of 16384 bytes");
/// # Ok::<(), overspill::Error>(())
/// ```
pub struct Error(Box<Inner>);

struct Inner {
    kind: ErrorKind,
    message: String,
    source: Option<Box<dyn StdError + Send + Sync>>,
}

impl Error {
    /// The kind of this error.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Inner { kind, message: message.into(), source: None }))
    }

    pub(crate) fn with_source(mut self, source: impl Into<Box<dyn StdError + Send + Sync>>) -> Self {
        self.0.source = Some(source.into());
        self
    }

    #[cold]
    pub(crate) fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidInput, message)
    }

    /// `what` names the damaged thing: "a spill block".
    #[cold]
    pub(crate) fn corrupt(what: impl fmt::Display) -> Self {
        Self::new(ErrorKind::Corrupt, format!("damaged data: {what}"))
    }

    /// `action` completes "could not": "write to /tmp".
    #[cold]
    pub(crate) fn io(action: impl fmt::Display, source: io::Error) -> Self {
        let kind = match source.kind() {
            io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => ErrorKind::DiskFull,
            _ => ErrorKind::Io,
        };
        Self::new(kind, format!("could not {action}: {source}")).with_source(source)
    }

    /// Refuses `bytes` past the limit called `limit_name`.
    #[inline]
    pub(crate) fn check_size(limit_name: &str, bytes: usize, limit_bytes: usize) -> Result<()> {
        #[cold]
        fn too_large(limit_name: &str, bytes: usize, limit_bytes: usize) -> Error {
            let message = format!("{bytes} bytes are past the {limit_name} limit of {limit_bytes} bytes");
            Error::new(ErrorKind::TooLarge, message)
        }
        if bytes <= limit_bytes { Ok(()) } else { Err(too_large(limit_name, bytes, limit_bytes)) }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0.kind, self.0.message)
    }
}

impl StdError for Error {
    fn source(&self) -> Option<&(dyn StdError + 'static)> {
        self.0.source.as_deref().map(|source| source as _)
    }
}
