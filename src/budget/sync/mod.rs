//! The locks, atomics and threads through which writers, spills, merges and reclaim meet.
//!
//! They are std's and parking_lot's. Under `.ci/schedules` the same names are shuttle's, which can then stop a writer at
//! any `lock` and let a spill run first.

#[cfg(all(test, overspill_shuttle))]
mod scheduled;

#[cfg(not(all(test, overspill_shuttle)))]
pub(crate) use std::sync::atomic::{AtomicBool, AtomicIsize, AtomicU64, AtomicUsize};
#[cfg(not(all(test, overspill_shuttle)))]
pub(crate) use std::thread::{Builder as ThreadBuilder, sleep};

#[cfg(not(all(test, overspill_shuttle)))]
pub(crate) use parking_lot::{Condvar, Mutex, MutexGuard, RwLock, RwLockReadGuard, RwLockWriteGuard};

#[cfg(all(test, overspill_shuttle))]
pub(crate) use self::scheduled::*;
use super::{CancelToken, Stop};
use crate::error::Result;

/// Waits for a lock that another thread may hold for long.
pub(crate) fn take_turn<'a, T>(turn: &'a Mutex<T>, stop: Stop<'_>) -> Result<MutexGuard<'a, T>> {
    loop {
        if let Some(guard) = turn.try_lock_for(CancelToken::POLL) {
            return Ok(guard);
        }
        stop()?;
    }
}
