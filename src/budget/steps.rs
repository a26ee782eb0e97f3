//! A count of comparisons, and of entries and layers visited, by which tests bound a cost without a clock.
//!
//! Outside tests, counting compiles to nothing.

#[cfg(any(test, fuzzing))]
thread_local! {
    static STEPS: std::cell::Cell<u64> = const { std::cell::Cell::new(0) };
}

#[inline(always)]
pub(crate) fn note_steps(_steps: usize) {
    #[cfg(any(test, fuzzing))]
    STEPS.set(STEPS.get() + _steps as u64);
}

/// The steps that `work` takes on this thread.
#[cfg(any(test, fuzzing))]
pub(crate) fn steps_of(work: impl FnOnce()) -> u64 {
    let before = STEPS.get();
    work();
    STEPS.get() - before
}
