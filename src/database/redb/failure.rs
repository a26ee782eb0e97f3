//! The edge at which redb's errors and panics are caught.

use std::any::Any;
use std::ops::{Deref, DerefMut};
use std::panic::{AssertUnwindSafe, catch_unwind};

use crate::error::Error;

/// What went wrong, until the engine puts it in words. No error of redb's converts to this, so a call that does not go
/// through [`call`] cannot use `?`.
pub(crate) enum Failure {
    Redb(Box<redb::Error>),
    /// What redb said as it panicked.
    Panicked(Box<str>),
    Ours(Error),
}

pub(crate) type Fallible<T> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Ours(error)
    }
}

/// Runs a call into redb.
#[inline(always)]
pub(super) fn call<T, E: Into<redb::Error>>(redb: impl FnOnce() -> Result<T, E>) -> Fallible<T> {
    catch(redb)?.map_err(refused)
}

/// As [`call`], for one whose errors the caller tells apart, or that has none.
#[inline(always)]
pub(super) fn catch<T>(redb: impl FnOnce() -> T) -> Fallible<T> {
    catch_unwind(AssertUnwindSafe(redb)).map_err(|panic| Failure::Panicked(message_of(&*panic).into()))
}

#[cold]
pub(super) fn refused(error: impl Into<redb::Error>) -> Failure {
    Failure::Redb(Box::new(error.into()))
}

#[cold]
pub(super) fn message_of(panic: &(dyn Any + Send)) -> &str {
    panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic")
}

/// Something of redb's that does work as it is dropped, and so can meet damage then too.
pub(super) struct Guarded<T>(Option<T>);

impl<T> Guarded<T> {
    pub(super) fn new(inner: T) -> Self {
        Self(Some(inner))
    }

    pub(super) fn into_inner(mut self) -> T {
        self.0.take().expect("it is taken only as it goes")
    }
}

impl<T> Deref for Guarded<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        self.0.as_ref().expect("it is taken only as it goes")
    }
}

impl<T> DerefMut for Guarded<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut T {
        self.0.as_mut().expect("it is taken only as it goes")
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        // redb refuses to commit a transaction in which a table or a cursor did not close.
        let _ = catch(|| self.0.take().map(drop));
    }
}
