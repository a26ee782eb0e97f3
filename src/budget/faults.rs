//! Counting the calls that can fail, and making them fail. Only tests, fuzz targets and benchmarks have this.

use std::borrow::Cow;
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::{Budget, CancelToken};

/// Something that can be counted, and made to fail.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// Creating a spill file.
    Create,
    /// Writing to a spill file.
    Write,
    /// The disk keeping what was written. Failing it silently changes the first byte.
    Store,
    /// Mapping a finished spill file.
    Map,
    /// Reading a block of a spill file.
    Read,
    /// Reserving memory.
    Reserve,
    /// Starting a background job. Failing it makes the job panic.
    Job,
}

#[derive(Default)]
pub(crate) struct Faults {
    counts: [AtomicU64; 7],
    failing: Mutex<Vec<(Operation, std::ops::Range<u64>)>>,
    cancelling: Mutex<Option<(Operation, u64, CancelToken)>>,
    disk_is_full: AtomicBool,
    write_bytes_per_second: AtomicU64,
}

impl Faults {
    /// Counts one call, and says whether it must fail.
    pub(crate) fn strikes(&self, operation: Operation) -> bool {
        let number = self.counts[operation as usize].fetch_add(1, Relaxed);
        if let Some((.., token)) = self.cancelling.lock().take_if(|(kind, at, _)| (*kind, *at) == (operation, number)) {
            token.cancel();
        }
        self.failing.lock().iter().any(|(failing, numbers)| *failing == operation && numbers.contains(&number))
    }

    pub(crate) fn check(&self, operation: Operation) -> io::Result<()> {
        if operation == Operation::Write && self.disk_is_full.load(Relaxed) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        if self.strikes(operation) { Err(io::Error::other("injected fault")) } else { Ok(()) }
    }

    /// What the disk keeps of `bytes`.
    pub(crate) fn stored<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        let mut stored = Cow::Borrowed(bytes);
        if !bytes.is_empty() && self.strikes(Operation::Store) {
            stored.to_mut()[0] ^= 1;
        }
        stored
    }

    pub(crate) fn delay_write(&self, bytes: usize) {
        let speed = self.write_bytes_per_second.load(Relaxed);
        if speed > 0 {
            std::thread::sleep(Duration::from_secs_f64(bytes as f64 / speed as f64));
        }
    }
}

/// How many times `operation` has been tried.
pub fn count(budget: &Budget, operation: Operation) -> u64 {
    budget.faults().counts[operation as usize].load(Relaxed)
}

/// Fails the calls of `operation` whose numbers, from 0 for the next one, are in `numbers`.
pub fn fail(budget: &Budget, operation: Operation, numbers: std::ops::Range<u64>) {
    let next = count(budget, operation);
    let numbers = next.saturating_add(numbers.start)..next.saturating_add(numbers.end);
    budget.faults().failing.lock().push((operation, numbers));
}

/// Triggers `token` at the call of `operation` with this number, from 0 for the next one.
pub fn cancel_at(budget: &Budget, operation: Operation, number: u64, token: CancelToken) {
    *budget.faults().cancelling.lock() = Some((operation, count(budget, operation) + number, token));
}

/// Fails every write to a spill file as a full disk does.
pub fn fill_disk(budget: &Budget) {
    budget.faults().disk_is_full.store(true, Relaxed);
}

/// Ends all injected faults.
pub fn heal(budget: &Budget) {
    budget.faults().failing.lock().clear();
    budget.faults().disk_is_full.store(false, Relaxed);
}

/// Makes spill files as slow as a disk of this speed.
pub fn throttle_writes(budget: &Budget, bytes_per_second: u64) {
    budget.faults().write_bytes_per_second.store(bytes_per_second, Relaxed);
}
