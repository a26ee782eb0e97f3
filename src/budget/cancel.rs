//! Stopping a long call from another thread.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use crate::error::{Error, ErrorKind, Result};

/// Asked now and then by long work, which ends with the first error that it gives.
pub(crate) type Stop<'a> = &'a dyn Fn() -> Result<()>;

/// Stops the calls of the stores, transactions and scans that it is given to.
///
/// A stopped call fails with [`ErrorKind::Cancelled`] within about 100 ms and changes nothing. A token cannot be
/// reset: give each statement a new one. Rollback, release and the last step of a commit ignore it.
///
/// ```
/// use overspill::{Budget, CancelToken, ErrorKind, Records};
///
/// let (mut records, token) = (Records::new(&Budget::default())?, CancelToken::new());
/// records.set_cancel_token(token.clone());
/// token.cancel();
/// assert_eq!(records.put("apples", "3").unwrap_err().kind(), ErrorKind::Cancelled);
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct CancelToken(Arc<AtomicBool>);

impl CancelToken {
    /// How long a waiting thread sleeps between looks at its token.
    pub(crate) const POLL: Duration = Duration::from_millis(10);

    /// A token that has not been triggered.
    pub fn new() -> Self {
        Self::default()
    }

    /// Triggers this token and all its clones.
    pub fn cancel(&self) {
        self.0.store(true, Ordering::Relaxed);
    }

    /// Whether this token has been triggered.
    #[inline]
    pub fn is_cancelled(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.is_cancelled() { Err(Self::error()) } else { Ok(()) }
    }

    #[cold]
    pub(crate) fn error() -> Error {
        Error::new(ErrorKind::Cancelled, "cancelled")
    }
}
