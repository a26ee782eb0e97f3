//! What the folder gives under shuttle: its types, in the shape of parking_lot's.
//!
//! Shuttle has no clock, so every timed wait lets the other threads run and then times out.

use std::ops::{Deref, DerefMut};
use std::sync::{PoisonError, TryLockError, TryLockResult};
use std::time::Duration;

pub(crate) use shuttle::sync::RwLockReadGuard;
pub(crate) use shuttle::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize};
pub(crate) use shuttle::thread::Builder as ThreadBuilder;

/// Unlike shuttle's own `sleep`, a yield lowers the thread's priority, so PCT does not spin on it.
pub(crate) fn sleep(_: Duration) {
    shuttle::thread::yield_now();
}

/// Poison is ignored, as parking_lot has none. A second panic would abort all the tests.
fn unless_held<G>(attempt: TryLockResult<G>) -> Option<G> {
    match attempt {
        Ok(guard) => Some(guard),
        Err(TryLockError::Poisoned(poison)) => Some(poison.into_inner()),
        Err(TryLockError::WouldBlock) => None,
    }
}

#[derive(Default)]
pub(crate) struct Mutex<T>(shuttle::sync::Mutex<T>);

pub(crate) struct MutexGuard<'a, T> {
    mutex: &'a Mutex<T>,
    /// `None` only inside [`MutexGuard::unlocked`].
    guard: Option<shuttle::sync::MutexGuard<'a, T>>,
}

impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(shuttle::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        MutexGuard { mutex: self, guard: Some(self.0.lock().unwrap_or_else(PoisonError::into_inner)) }
    }

    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        Some(MutexGuard { mutex: self, guard: Some(unless_held(self.0.try_lock())?) })
    }

    pub(crate) fn try_lock_for(&self, timeout: Duration) -> Option<MutexGuard<'_, T>> {
        self.try_lock().or_else(|| {
            sleep(timeout);
            self.try_lock()
        })
    }

    pub(crate) fn is_locked(&self) -> bool {
        self.try_lock().is_none()
    }
}

impl<T> MutexGuard<'_, T> {
    pub(crate) fn unlocked(this: &mut Self, work: impl FnOnce()) {
        this.guard = None;
        work();
        *this = this.mutex.lock();
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.guard.as_ref().unwrap()
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        self.guard.as_mut().unwrap()
    }
}

/// The engine has only timed waits, and here those end by themselves.
#[derive(Default)]
pub(crate) struct Condvar;

pub(crate) struct Timeout;

impl Condvar {
    pub(crate) fn new() -> Self {
        Self
    }

    pub(crate) fn wait_for<T>(&self, guard: &mut MutexGuard<'_, T>, timeout: Duration) -> Timeout {
        MutexGuard::unlocked(guard, || sleep(timeout));
        Timeout
    }

    pub(crate) fn notify_one(&self) {}

    pub(crate) fn notify_all(&self) {}
}

impl Timeout {
    pub(crate) fn timed_out(&self) -> bool {
        true
    }
}

#[derive(Default)]
pub(crate) struct RwLock<T> {
    lock: shuttle::sync::RwLock<T>,
    /// Keeps other writers out during a downgrade, which shuttle's lock lacks.
    writer: Mutex<()>,
}

pub(crate) struct RwLockWriteGuard<'a, T> {
    lock: &'a RwLock<T>,
    guard: shuttle::sync::RwLockWriteGuard<'a, T>,
    _writer: MutexGuard<'a, ()>,
}

impl<T> RwLock<T> {
    pub(crate) fn new(value: T) -> Self {
        Self { lock: shuttle::sync::RwLock::new(value), writer: Mutex::default() }
    }

    pub(crate) fn read(&self) -> RwLockReadGuard<'_, T> {
        self.lock.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        unless_held(self.lock.try_read())
    }

    pub(crate) fn write(&self) -> RwLockWriteGuard<'_, T> {
        let _writer = self.writer.lock();
        RwLockWriteGuard { lock: self, guard: self.lock.write().unwrap_or_else(PoisonError::into_inner), _writer }
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.lock.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<'a, T> RwLockWriteGuard<'a, T> {
    pub(crate) fn downgrade(this: Self) -> RwLockReadGuard<'a, T> {
        drop(this.guard);
        this.lock.read()
    }
}

impl<T> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.guard
    }
}

impl<T> DerefMut for RwLockWriteGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.guard
    }
}
