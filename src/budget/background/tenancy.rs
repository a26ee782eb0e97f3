//! Knowing when a budget is no longer in use, so that it then holds exactly nothing.

use std::sync::atomic::Ordering::SeqCst;

use crate::budget::Budget;
use crate::budget::sync::AtomicUsize;

#[derive(Default)]
pub(in crate::budget) struct Tenants {
    count: AtomicUsize,
    /// Background jobs that may be holding a tenant's memory or files.
    running_jobs: AtomicUsize,
}

/// Held by whatever users can read records through, and never by a background job.
///
/// The last one to go waits for abandoned jobs to let go. So it must be dropped after all else that its owner holds,
/// and with no lock held.
pub(crate) struct Tenancy(Budget);

impl Tenancy {
    pub(crate) fn new(budget: &Budget) -> Self {
        budget.lineage().for_each(|budget| _ = budget.0.tenants.count.fetch_add(1, SeqCst));
        Self(budget.clone())
    }

    #[inline]
    pub(crate) fn budget(&self) -> &Budget {
        &self.0
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        for budget in self.0.lineage() {
            let tenants = &budget.0.tenants;
            if tenants.count.fetch_sub(1, SeqCst) > 1 {
                continue;
            }
            budget.0.common.workers.wait_until(|_| tenants.running_jobs.load(SeqCst) == 0 || budget.has_tenants());
            while budget.shed_chunk() {}
            if budget.0.parent.is_none() {
                budget.free_write_buffers();
            }
            if budget.usage().temp_bytes() > 0 {
                budget.empty_trash();
            }
        }
        if self.0.settings().background_threads == 0 {
            self.0.empty_trash();
        }
        self.0.repay_host();
    }
}

/// Counts a job as running, even through a panic.
struct Running(Budget);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.repay_host();
        self.0.lineage().for_each(|budget| _ = budget.0.tenants.running_jobs.fetch_sub(1, SeqCst));
    }
}

impl Budget {
    pub(in crate::budget) fn has_tenants(&self) -> bool {
        self.0.tenants.count.load(SeqCst) > 0
    }

    /// Runs `job` on a background thread, or at once when there is none. The caller holds no lock.
    ///
    /// Nobody waits for a job that has not begun, so until then it must hold only weak references.
    pub(crate) fn submit(&self, job: impl FnOnce() + Send + 'static) {
        let budget = self.clone();
        self.submit_unawaited(move || {
            budget.lineage().for_each(|budget| _ = budget.0.tenants.running_jobs.fetch_add(1, SeqCst));
            let _running = Running(budget);
            job();
        });
    }

    /// As [`Budget::submit`], for a job that holds nothing of any tenant's, so that the last one need not wait for it.
    pub(crate) fn submit_unawaited(&self, job: impl FnOnce() + Send + 'static) {
        #[cfg(any(test, fuzzing, overspill_testing))]
        if self.settings().background_threads > 0 && self.faults().strikes(crate::budget::faults::Operation::Job) {
            return self.0.common.workers.submit(Box::new(move || std::panic::resume_unwind(Box::new(job))));
        }
        self.0.common.workers.submit(Box::new(job));
    }
}
