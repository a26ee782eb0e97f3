//! Borrowing a root budget's memory from a host's pool.
//!
//! The pool is called only where no lock is held, since it may wait for a thread that is inside [`Budget::trim`].

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::budget::Budget;
use crate::budget::sync::AtomicUsize;

const STEP_BYTES: usize = 1 << 20;
/// Tried when a whole step is refused.
const LEAST_STEP_BYTES: usize = 128 << 10;

/// A host's account of memory, which a [`Budget`] draws on: see [`BudgetBuilder::pool`](crate::BudgetBuilder::pool).
///
/// The budget asks for a MiB or more at a time, and after a refusal for just what it lacks, in multiples of 128 KiB.
/// It asks from any thread, and holds none of its locks meanwhile. While anything is charged to it, it keeps about
/// 1.5 MiB to spill with. It gives everything back when nothing is.
pub trait MemoryPool: Send + Sync + 'static {
    /// Grants all of `bytes` or none. A refusal makes the budget spill.
    fn try_grow(&self, bytes: u64) -> bool;

    /// Takes back `bytes` that were granted.
    fn shrink(&self, bytes: u64);
}

#[derive(Clone)]
pub(in crate::budget) struct Pool(pub Arc<dyn MemoryPool>);

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("MemoryPool")
    }
}

pub(in crate::budget) struct Host {
    pool: Arc<dyn MemoryPool>,
    /// What the pool has granted, or is being asked for.
    granted_bytes: AtomicUsize,
    expected_bytes: AtomicUsize,
    /// Borrowings and repayments. During one, its bytes are neither free nor to be had from the pool.
    dealings_begun: AtomicUsize,
    dealings_ended: AtomicUsize,
}

/// Counts a borrowing or a repayment as running, even through a panic in the pool.
struct Dealing<'a>(&'a Host);

impl Drop for Dealing<'_> {
    fn drop(&mut self) {
        self.0.dealings_ended.fetch_add(1, SeqCst);
    }
}

/// Takes bytes off the count of what is granted, even through a panic in the pool.
struct Ungranted<'a> {
    host: &'a Host,
    bytes: usize,
}

impl Drop for Ungranted<'_> {
    fn drop(&mut self) {
        self.host.granted_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl Host {
    pub(in crate::budget) fn new(pool: Arc<dyn MemoryPool>, limit_bytes: usize) -> Self {
        Self {
            pool,
            granted_bytes: AtomicUsize::new(0),
            expected_bytes: AtomicUsize::new(limit_bytes),
            dealings_begun: AtomicUsize::new(0),
            dealings_ended: AtomicUsize::new(0),
        }
    }

    fn deal(&self) -> Dealing<'_> {
        self.dealings_begun.fetch_add(1, SeqCst);
        Dealing(self)
    }

    /// About how much the pool will give.
    pub(in crate::budget) fn expected_bytes(&self) -> usize {
        self.expected_bytes.load(Relaxed).max(self.granted_bytes.load(Relaxed))
    }

    fn borrow(&self, bytes: usize, limit_bytes: usize) -> Option<usize> {
        let before = self.granted_bytes.fetch_update(Relaxed, Relaxed, |granted| {
            (granted < limit_bytes).then(|| granted.saturating_add(bytes).min(limit_bytes))
        });
        let bytes = bytes.min(limit_bytes - before.ok()?);
        let asked = Ungranted { host: self, bytes };
        if self.pool.try_grow(bytes as u64) {
            std::mem::forget(asked);
            return Some(bytes);
        }
        drop(asked);
        self.expected_bytes.store(self.granted_bytes.load(Relaxed), Relaxed);
        None
    }

    fn repay(&self, bytes: usize) {
        let _returned = Ungranted { host: self, bytes };
        self.pool.shrink(bytes as u64);
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let granted_bytes = self.granted_bytes.load(Relaxed);
        if granted_bytes > 0 {
            self.repay(granted_bytes);
        }
    }
}

impl Budget {
    pub(crate) fn has_host(&self) -> bool {
        self.0.common.host.is_some()
    }

    /// Asks the pool behind this budget, if it has one, for room for `bytes`. Says whether it gave any.
    pub(in crate::budget) fn borrow_from_host(&self, bytes: usize) -> bool {
        let Some(host) = self.0.common.host.as_ref().filter(|_| self.0.parent.is_none()) else { return false };
        let _dealing = host.deal();
        let (settings, free_bytes) = (self.settings(), &self.0.ledger.free_bytes);
        let lacking = (bytes + settings.headroom_bytes).saturating_add_signed(-free_bytes.load(Relaxed)).max(1);
        let step = (host.granted_bytes.load(Relaxed) / 16).next_power_of_two().max(STEP_BYTES);
        let mut amounts = vec![lacking.next_multiple_of(step), lacking.next_multiple_of(LEAST_STEP_BYTES)];
        amounts.dedup();
        let borrowed = amounts.into_iter().find_map(|amount| host.borrow(amount, settings.memory_bytes));
        borrowed.inspect(|&bytes| _ = free_bytes.fetch_add(bytes as isize, Relaxed)).is_some()
    }

    /// A mark for [`Budget::has_shared_host_since`].
    pub(in crate::budget) fn host_mark(&self) -> usize {
        self.0.common.host.as_ref().map_or(0, |host| host.dealings_ended.load(SeqCst))
    }

    /// Whether anything but the caller's one borrowing has dealt with this budget's pool since `mark`.
    pub(in crate::budget) fn has_shared_host_since(&self, mark: usize) -> bool {
        let host = self.0.common.host.as_ref().filter(|_| self.0.parent.is_none());
        host.is_some_and(|host| host.dealings_begun.load(SeqCst).wrapping_sub(mark) > 1)
    }

    /// A pool that refused once may have room again, so each full buffer plans for a little more.
    pub(crate) fn expect_more_from_host(&self) {
        if let Some(host) = &self.0.common.host {
            let expected = host.expected_bytes();
            host.expected_bytes.store(expected.saturating_add(expected / 32), Relaxed);
        }
    }

    /// Gives back what is clearly not needed. The caller holds no lock.
    #[inline]
    pub(crate) fn repay_host(&self) {
        if self.has_host() {
            let used_bytes = self.root().0.ledger.used_bytes.load(Relaxed);
            self.repay_host_beyond(STEP_BYTES + used_bytes / 8);
        }
    }

    /// Gives back all that is free but `spare_bytes`, or everything if nothing is charged.
    pub(in crate::budget) fn repay_host_beyond(&self, spare_bytes: usize) {
        let (root, Some(host)) = (self.root(), &self.0.common.host) else { return };
        let (settings, ledger) = (root.settings(), &root.0.ledger);
        let free_bytes = ledger.free_bytes.load(Relaxed);
        let all_bytes = settings.set_aside_bytes().saturating_add_signed(free_bytes);
        let surplus = match all_bytes == host.granted_bytes.load(Relaxed) && ledger.used_bytes.load(Relaxed) == 0 {
            true => all_bytes,
            false => match (free_bytes.max(0) as usize).saturating_sub(settings.headroom_bytes + spare_bytes) {
                surplus if surplus < spare_bytes => 0,
                surplus => surplus,
            },
        };
        let rest = free_bytes - surplus as isize;
        let _dealing = (surplus > 0).then(|| host.deal());
        if surplus > 0 && ledger.free_bytes.compare_exchange(free_bytes, rest, Relaxed, Relaxed).is_ok() {
            host.repay(surplus);
        }
    }
}
