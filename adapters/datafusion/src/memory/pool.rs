//! DataFusion's memory pool, charged to a budget.

use std::fmt;

use datafusion::common::{human_readable_size, resources_datafusion_err, resources_err};
use datafusion::error::Result;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation};
use overspill::Budget;
use parking_lot::Mutex;

use crate::blocking;
use crate::error::OrSqlError;

/// The charge moves in this many steps from nothing to the limit, so that most requests never reach the budget.
const STEPS: usize = 128;

#[derive(Debug)]
pub(super) struct BudgetPool {
    budget: Budget,
    limit_bytes: usize,
    /// Never held while the budget spills.
    account: Mutex<Account>,
}

#[derive(Debug, Default)]
struct Account {
    granted_bytes: usize,
    spilling_consumers: usize,
    merging_consumers: usize,
    /// One for each step.
    charges: Vec<overspill::MemoryReservation>,
}

enum Appetite {
    /// Fails if it is refused.
    Fixed,
    /// A sort's merge. It opens as many runs as fit, yet the sort cannot spill without it.
    Merging,
    Spilling,
}

impl Appetite {
    fn of(consumer: &MemoryConsumer) -> Self {
        match consumer.can_spill() {
            true => Self::Spilling,
            false if consumer.name().starts_with("ExternalSorterMerge") => Self::Merging,
            false => Self::Fixed,
        }
    }
}

impl Account {
    fn consumers_like(&mut self, consumer: &MemoryConsumer) -> Option<&mut usize> {
        match Appetite::of(consumer) {
            Appetite::Fixed => None,
            Appetite::Merging => Some(&mut self.merging_consumers),
            Appetite::Spilling => Some(&mut self.spilling_consumers),
        }
    }
}

impl BudgetPool {
    pub fn new(budget: &Budget, limit_bytes: usize) -> Self {
        Self { budget: budget.clone(), limit_bytes, account: Mutex::default() }
    }

    fn step_bytes(&self) -> usize {
        self.limit_bytes.div_ceil(STEPS)
    }

    fn steps_needed(&self, account: &Account) -> usize {
        account.granted_bytes.div_ceil(self.step_bytes())
    }

    /// Charges the budget for all that is granted.
    fn charge(&self) -> Result<()> {
        let is_short = || {
            let account = self.account.lock();
            account.charges.len() < self.steps_needed(&account)
        };
        if !is_short() {
            return Ok(());
        }
        blocking::in_place(|| {
            while is_short() {
                let charge = self.budget.reserve(self.step_bytes() as u64).or_sql_error()?;
                self.account.lock().charges.push(charge);
            }
            Ok(())
        })
    }

    /// Past the first half, whoever takes all that it is given keeps to a share, and the rest is for those with no choice.
    fn admits(&self, account: &Account, reservation: &MemoryReservation, bytes: usize) -> bool {
        let is_within = |parts: usize| reservation.size().saturating_add(bytes) <= self.limit_bytes / parts.max(1);
        let eighths = match Appetite::of(reservation.consumer()) {
            Appetite::Fixed => 8,
            _ if is_within(32) => 8,
            // It has nothing to spill, so a refusal would fail the query.
            Appetite::Spilling if reservation.size() == 0 => 8,
            Appetite::Merging if is_within(2 * account.merging_consumers) => 7,
            Appetite::Merging => 6,
            Appetite::Spilling if is_within(account.spilling_consumers + 1) => 5,
            Appetite::Spilling => 4,
        };
        account.granted_bytes.saturating_add(bytes) <= self.limit_bytes / 8 * eighths
    }
}

impl MemoryPool for BudgetPool {
    fn name(&self) -> &str {
        "overspill"
    }

    fn register(&self, consumer: &MemoryConsumer) {
        if let Some(count) = self.account.lock().consumers_like(consumer) {
            *count += 1;
        }
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        if let Some(count) = self.account.lock().consumers_like(consumer) {
            *count -= 1;
        }
    }

    fn grow(&self, _: &MemoryReservation, bytes: usize) {
        self.account.lock().granted_bytes += bytes;
        // This memory is in use already. If the budget has no room for it, the next request is the one to fail.
        let _ = self.charge();
    }

    fn shrink(&self, _: &MemoryReservation, bytes: usize) {
        let mut account = self.account.lock();
        account.granted_bytes -= bytes;
        let spare_steps = usize::from(account.granted_bytes > 0);
        let kept_steps = self.steps_needed(&account) + spare_steps;
        account.charges.truncate(kept_steps);
    }

    fn try_grow(&self, reservation: &MemoryReservation, bytes: usize) -> Result<()> {
        let name = reservation.consumer().name();
        {
            let mut account = self.account.lock();
            if !self.admits(&account, reservation, bytes) {
                let [asked, held] = [bytes, account.granted_bytes].map(human_readable_size);
                return resources_err!("{name} needs {asked} more, and operators already hold {held} of {self}");
            }
            account.granted_bytes += bytes;
        }
        self.charge().map_err(|error| {
            self.shrink(reservation, bytes);
            resources_datafusion_err!("{name} needs {} more: {}", human_readable_size(bytes), error.message())
        })
    }

    fn reserved(&self) -> usize {
        self.account.lock().granted_bytes
    }

    fn memory_limit(&self) -> MemoryLimit {
        MemoryLimit::Finite(self.limit_bytes)
    }
}

impl fmt::Display for BudgetPool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "their half of the memory limit, {}", human_readable_size(self.limit_bytes))
    }
}
