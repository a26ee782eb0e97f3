//! The memory limit, temp disk and background threads that any number of stores share.
//!
//! The budget does not know what a store is. It hands out [`Reservation`]s, and when one is refused it asks whatever
//! has registered as [`Reclaim`]able to give memory back. Budgets form a tree, and a host's pool may stand behind it:
//!
//! ```text
//! host's pool ── root, 64 MiB ──┬── query A, 8 MiB
//!                               └── query B, 48 MiB
//! ```
//!
//! A reservation must fit every budget on its way to the root, and the one that refuses it decides who gives way. If
//! A is full, only A's buffers spill. If the root or the pool is, the largest buffer under the root does, here B's.

mod background;
mod cancel;
#[cfg(any(test, fuzzing, overspill_testing))]
pub(crate) mod faults;
mod memory;
mod quota;
mod settings;
mod steps;
pub(crate) mod sync;
mod usage;

use std::fmt;
use std::sync::Arc;

pub(crate) use background::backoff::Backoff;
pub(crate) use background::tenancy::Tenancy;
pub(crate) use background::workspace::Workspace;
use background::{tenancy, workers, workspace};
pub use cancel::CancelToken;
pub(crate) use cancel::Stop;
pub use memory::host::MemoryPool;
pub(crate) use memory::purpose::{Purpose, Share};
pub use memory::reservation::MemoryReservation;
pub(crate) use memory::reservation::Reservation;
pub(crate) use memory::scheduler::{Offer, Reclaim, Urgency};
pub(crate) use memory::slab::{Slab, prefetch, prefetch_address, prefetch_for_write};
use memory::{chunks, host, ledger, scheduler};
pub(crate) use quota::{TempCharge, TempUse};
pub(crate) use settings::Settings;
pub use settings::{BudgetBuilder, Compression, Encryption, SpillReads};
pub(crate) use steps::note_steps;
#[cfg(any(test, fuzzing))]
pub(crate) use steps::steps_of;
pub use usage::Usage;
pub(crate) use usage::{DiskSpeeds, Event};

/// A cloneable handle to one memory limit, one temp-disk quota and one set of background threads.
///
/// Everything that the engine keeps is charged to it. Outside it are the values and pages handed to you, and mapped
/// file pages.
///
/// ```
/// let budget = overspill::Budget::builder().memory(16 << 20).temp_limit(10 << 30).build()?;
/// let query = budget.child().memory(2 << 20).build()?;
/// let hash_table = query.reserve(1 << 20)?;
/// assert_eq!(budget.usage().memory_bytes(), hash_table.bytes());
/// # Ok::<(), overspill::Error>(())
/// ```
#[derive(Clone)]
pub struct Budget(Arc<Node>);

struct Node {
    settings: Settings,
    parent: Option<Budget>,
    common: Arc<Common>,
    ledger: ledger::Ledger,
    quota: quota::Quota,
    events: usage::Events,
    chunks: Arc<chunks::SpareChunks>,
    holders: scheduler::Holders,
    tenants: tenancy::Tenants,
}

/// What a whole tree of budgets has one of.
struct Common {
    host: Option<host::Host>,
    workers: Arc<workers::Workers>,
    workspaces: workspace::Workspaces,
    trash: quota::Trash,
    speeds: DiskSpeeds,
    #[cfg(any(test, fuzzing, overspill_testing))]
    faults: faults::Faults,
}

impl Drop for Common {
    fn drop(&mut self) {
        self.workers.close();
    }
}

impl Budget {
    /// Starts from the defaults: 64 MiB, no quota, the system's temp folder, encryption on, one background thread.
    pub fn builder() -> BudgetBuilder {
        BudgetBuilder::default()
    }

    /// Starts a budget within this one, such as a query's, with this one's settings. It takes no thread or file.
    ///
    /// The child has limits and meters of its own, and all that it uses counts against this budget too. At its own
    /// limit it spills or fails alone. Spilling and merging use the root's threads and working memory.
    pub fn child(&self) -> BudgetBuilder {
        BudgetBuilder::under(self)
    }

    fn root_with(settings: Settings, pool: Option<Arc<dyn MemoryPool>>) -> Self {
        let common = Common {
            host: pool.map(|pool| host::Host::new(pool, settings.memory_bytes)),
            workers: workers::Workers::new(settings.background_threads),
            workspaces: workspace::Workspaces::default(),
            trash: quota::Trash::default(),
            speeds: DiskSpeeds::default(),
            #[cfg(any(test, fuzzing, overspill_testing))]
            faults: faults::Faults::default(),
        };
        let granted_bytes = if common.host.is_some() { 0 } else { settings.memory_bytes };
        let ledger = ledger::Ledger::new(granted_bytes, settings.set_aside_bytes());
        Self::new(settings, None, Arc::new(common), ledger)
    }

    fn child_with(&self, settings: Settings) -> Self {
        let ledger = ledger::Ledger::new(settings.memory_bytes, 0);
        Self::new(settings, Some(self.clone()), self.0.common.clone(), ledger)
    }

    fn new(settings: Settings, parent: Option<Budget>, common: Arc<Common>, ledger: ledger::Ledger) -> Self {
        let budget = Self(Arc::new(Node {
            settings,
            parent,
            common,
            ledger,
            quota: quota::Quota::default(),
            events: usage::Events::default(),
            chunks: Arc::default(),
            holders: scheduler::Holders::default(),
            tenants: tenancy::Tenants::default(),
        }));
        budget.register(Arc::downgrade(&budget.0.chunks) as _);
        budget
    }

    /// The memory limit.
    pub fn memory_limit_bytes(&self) -> u64 {
        self.settings().memory_bytes as u64
    }

    /// The most that one record's key and value may take together: a quarter of the memory limit, up to 1 GiB.
    pub fn record_limit_bytes(&self) -> u64 {
        self.settings().record_bytes as u64
    }

    /// Blocks until no spill or merge is running or queued, and files that are no longer needed are gone.
    ///
    /// For measurements: no store needs it.
    pub fn wait_for_background(&self) {
        self.0.common.workers.wait_until(|unfinished| unfinished == 0);
        self.empty_trash();
    }

    #[inline]
    pub(crate) fn settings(&self) -> &Settings {
        &self.0.settings
    }

    /// This budget, and then those above it.
    #[inline]
    fn lineage(&self) -> impl Iterator<Item = &Budget> {
        std::iter::successors(Some(self), |budget| budget.0.parent.as_ref())
    }

    fn root(&self) -> &Budget {
        self.lineage().last().unwrap_or(self)
    }

    fn is(&self, other: &Budget) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    #[cfg(any(test, fuzzing, overspill_testing))]
    pub(crate) fn faults(&self) -> &faults::Faults {
        &self.0.common.faults
    }
}

impl Default for Budget {
    fn default() -> Self {
        Self::root_with(BudgetBuilder::default().to_settings(), None)
    }
}

impl fmt::Debug for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Budget").field("limit_bytes", &self.memory_limit_bytes()).field("usage", &self.usage()).finish()
    }
}
