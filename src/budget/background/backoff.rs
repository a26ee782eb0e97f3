//! Trying merges that fail ever more rarely.

/// After each failure in a row, twice as many chances are passed up, to at most 2 to this power.
const MOST_DOUBLINGS: u32 = 10;

#[derive(Default)]
pub(crate) struct Backoff {
    failures_in_a_row: u32,
    chances_to_skip: u32,
}

impl Backoff {
    #[cfg(test)]
    pub(crate) const ENDLESS: Self = Self { failures_in_a_row: 0, chances_to_skip: u32::MAX };

    /// Whether this chance is to be passed up.
    pub(crate) fn skips_a_chance(&mut self) -> bool {
        self.chances_to_skip.checked_sub(1).map(|rest| self.chances_to_skip = rest).is_some()
    }

    pub(crate) fn note_failure(&mut self) {
        self.chances_to_skip = 1 << self.failures_in_a_row;
        self.failures_in_a_row = MOST_DOUBLINGS.min(self.failures_in_a_row + 1);
    }

    /// Comes after a success, or when the cause of the failures may be gone.
    pub(crate) fn reset(&mut self) {
        *self = Self::default();
    }
}
