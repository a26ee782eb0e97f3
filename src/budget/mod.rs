//! The memory limit, temp disk and background threads that any number of stores share.
//!
//! The budget does not know what a store is. It hands out [`Reservation`]s, and when one is refused it asks whatever
//! has registered as [`Reclaim`]able to give memory back.

mod cancel;
mod memory;
mod pool;
mod settings;
mod slab;
mod steps;
mod usage;
mod workers;

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

pub use cancel::CancelToken;
pub(crate) use memory::{CacheReservation, CacheUse, Offer, Passing, Reclaim, Reservation, Urgency, Workspace};
pub(crate) use settings::Settings;
pub use settings::{BudgetBuilder, Compression, Encryption, SpillReads};
pub(crate) use slab::{Slab, prefetch, prefetch_address};
pub(crate) use steps::note_steps;
#[cfg(test)]
pub(crate) use steps::steps_of;
pub use usage::Usage;
pub(crate) use usage::{Counters, TempCharge};
pub(crate) use workers::JobKind;

/// A cloneable handle to one memory limit, one temp-disk quota and one set of background threads.
///
/// Everything that the engine keeps is charged to it. Outside it are the values and pages handed to you, mapped
/// file pages, and redb's bookkeeping during a commit.
///
/// ```
/// let budget = overspill::Budget::builder().memory(16 << 20).temp_limit(10 << 30).build()?;
/// assert_eq!(budget.usage().memory_bytes(), 0);
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone)]
pub struct Budget(Arc<Shared>);

struct Shared {
    settings: Settings,
    ledger: memory::Ledger,
    pool: pool::Pool,
    counters: Counters,
    workers: Arc<workers::Workers>,
    tenants: AtomicUsize,
    #[cfg(any(test, fuzzing, overspill_testing))]
    faults: crate::testing::Faults,
}

impl Budget {
    /// Starts from the defaults: 64 MiB, no quota, the system's temp folder, encryption on, one background thread.
    pub fn builder() -> BudgetBuilder {
        BudgetBuilder::default()
    }

    fn new(settings: Settings) -> Self {
        Self(Arc::new(Shared {
            workers: workers::Workers::new(settings.background_threads),
            settings,
            ledger: memory::Ledger::default(),
            pool: pool::Pool::default(),
            counters: Counters::default(),
            tenants: AtomicUsize::new(0),
            #[cfg(any(test, fuzzing, overspill_testing))]
            faults: crate::testing::Faults::default(),
        }))
    }

    /// The memory limit.
    pub fn memory_limit_bytes(&self) -> u64 {
        self.settings().memory_bytes as u64
    }

    /// The most that one record's key and value may take together: a quarter of the memory limit, up to 1 GiB.
    pub fn record_limit_bytes(&self) -> u64 {
        self.settings().record_bytes as u64
    }

    /// What is in use now, and what has been done so far. Constant time.
    pub fn usage(&self) -> Usage {
        Usage::read(&self.0.ledger, &self.0.counters)
    }

    /// Blocks until no spill or merge is running or queued. For measurements: no store needs it.
    pub fn wait_for_background(&self) {
        self.0.workers.wait_while_busy(|| true);
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    #[inline]
    pub(crate) fn counters(&self) -> &Counters {
        &self.0.counters
    }

    /// Runs `job` on a background thread, or at once when there is none.
    pub(crate) fn submit(&self, kind: JobKind, job: impl FnOnce() + Send + 'static) {
        #[cfg(any(test, fuzzing, overspill_testing))]
        if self.settings().background_threads > 0 && self.faults().strikes(crate::testing::Operation::Job) {
            let dying = move || std::panic::resume_unwind(Box::new(job));
            return self.0.workers.submit(kind, Box::new(dying));
        }
        self.0.workers.submit(kind, Box::new(job));
    }

    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(crate) fn faults(&self) -> &crate::testing::Faults {
        &self.0.faults
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::new(BudgetBuilder::default().into_settings())
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("limit_bytes", &self.memory_limit_bytes()).field("usage", &self.usage()).finish()
    }
}

/// Held by whatever users can read records through, and never by a background job.
///
/// The last one to go waits for abandoned jobs to let go and empties the pool, so that usage is then exactly zero.
pub(crate) struct Tenancy(Budget);

impl Tenancy {
    pub(crate) fn new(budget: &Budget) -> Self {
        budget.0.tenants.fetch_add(1, Ordering::AcqRel);
        Self(budget.clone())
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.0
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        let shared = &self.0.0;
        if shared.tenants.fetch_sub(1, Ordering::AcqRel) == 1 {
            shared.workers.wait_while_busy(|| shared.tenants.load(Ordering::Acquire) == 0);
            while self.0.shed_pooled_chunk() {}
            self.0.free_write_buffers();
        }
    }
}
