//! Lookups, shared out among threads in portions of a few. When one waits for the disk, more threads come to wait too.

use std::panic::resume_unwind;
use std::thread;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::error::Result;

/// A portion that is served from memory takes a tenth of this, and a few reads from a solid-state disk take longer.
const SLOW_PORTION: Duration = Duration::from_micros(400);

/// How many take portions, the caller's included.
#[derive(Clone, Copy)]
pub(super) struct Threads {
    pub at_first: usize,
    pub while_waiting: usize,
}

impl Threads {
    pub(super) const ONE: Self = Self { at_first: 1, while_waiting: 1 };
}

pub(super) fn share_out<T>(
    portions: impl DoubleEndedIterator<Item = T> + Send,
    threads: Threads,
    work: impl Fn(T) -> Result<()> + Sync,
) -> Result<()> {
    let (portions, work) = (&Mutex::new(portions), &work);
    // From opposite ends, so that two threads seldom take the same pages from each other's processor.
    let next = move |thread: usize| {
        if thread.is_multiple_of(2) { portions.lock().next() } else { portions.lock().next_back() }
    };
    thread::scope(|scope| {
        let start = |thread| {
            let help = move || std::iter::from_fn(|| next(thread)).try_for_each(work);
            thread::Builder::new().name("overspill-get".into()).spawn_scoped(scope, help)
        };
        let (mut helpers, mut started, mut wanted) = (Vec::new(), 1, threads.at_first.max(1));
        while let Some(portion) = next(0) {
            helpers.extend((started..wanted).flat_map(start));
            started = started.max(wanted);
            let began = Instant::now();
            work(portion)?;
            // Twice as many, not all at once, since a portion is also slow when its thread has lost the processor.
            if began.elapsed() >= SLOW_PORTION {
                wanted = threads.while_waiting.min(2 * started);
            }
        }
        helpers.into_iter().try_for_each(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use parking_lot::Condvar;

    use super::*;
    use crate::{Error, ErrorKind};

    /// Every portion waits, and a helper's lasts until `expected` threads have come. Returns how many did.
    fn threads_that_wait(threads: Threads, expected: usize) -> usize {
        let (caller, came) = (thread::current().id(), Condvar::new());
        let (seen, done) = (Mutex::new(HashSet::new()), Mutex::new(Vec::new()));
        let work = |portion| {
            let mut seen = seen.lock();
            seen.insert(thread::current().id());
            came.notify_all();
            // The caller needs three portions to start all the others, and then lets each of them have one.
            if thread::current().id() != caller || done.lock().len() >= 3 {
                came.wait_while_for(&mut seen, |seen| seen.len() < expected, Duration::from_secs(60));
            }
            drop(seen);
            thread::sleep(SLOW_PORTION);
            done.lock().push(portion);
            Ok(())
        };
        share_out(0..40, threads, work).unwrap();
        let mut done = done.into_inner();
        done.sort_unstable();
        assert_eq!(done, Vec::from_iter(0..40));
        seen.into_inner().len()
    }

    #[test]
    fn portions_that_wait_bring_more_threads_up_to_the_limit() {
        for (at_first, while_waiting, expected) in [(2, 8, 8), (0, 5, 5), (4, 2, 4), (1, 1, 1), (0, 0, 1)] {
            assert_eq!(threads_that_wait(Threads { at_first, while_waiting }, expected), expected);
        }
    }

    #[test]
    fn an_error_in_any_portion_reaches_the_caller() {
        for failing in 0..20 {
            let work = |portion| if portion == failing { Err(Error::corrupt("a block")) } else { Ok(()) };
            let error = share_out(0..20, Threads { at_first: 4, while_waiting: 8 }, work).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Corrupt);
        }
    }
}
