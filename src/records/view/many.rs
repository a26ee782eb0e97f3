//! Looking many keys up at once.
//!
//! The keys are taken in order, so that neighbours share the blocks and pages above them. A few at a time wait for
//! memory together, and where files must be read, several threads share that work.

use super::View;
use super::portions::{Threads, share_out};
use crate::error::Result;
use crate::records::change::Lookup;
use crate::records::lookup::LOOKED_UP_TOGETHER;
use crate::records::space::Space;
use crate::run::compare_keys;

/// Starting a thread costs about as much as a quarter of this many lookups in a file.
const KEYS_FOR_A_THREAD: usize = 96;
/// A thread that waits for the disk needs no processor, and a solid-state disk serves many reads at once.
const MOST_WAITING_THREADS: usize = 8;

impl View {
    /// As [`View::value`] for each of `keys`.
    pub(crate) fn values(&self, space: Space, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Lookup>> {
        let mut answers = vec![Lookup::Absent; keys.len()];
        let mut questions: Vec<_> = keys.iter().map(AsRef::as_ref).zip(&mut answers).collect();
        let reads_files = self.base().is_some() || self.has_spilled();
        if reads_files {
            questions.sort_unstable_by(|(left, _), (right, _)| compare_keys(left, right));
        }
        let threads = match self.budget().settings().background_threads {
            helpers @ 1.. if reads_files => Threads {
                at_first: (helpers + 1).min(keys.len() / KEYS_FOR_A_THREAD),
                while_waiting: MOST_WAITING_THREADS.min(keys.len() / LOOKED_UP_TOGETHER),
            },
            _ => Threads::ONE,
        };
        share_out(questions.chunks_mut(LOOKED_UP_TOGETHER), threads, |few| self.answer(space, few))?;
        Ok(answers)
    }

    fn answer(&self, space: Space, questions: &mut [(&[u8], &mut Lookup)]) -> Result<()> {
        self.search(|stack| stack.get_together(space, questions))?;
        for (key, answer) in questions.iter_mut().filter(|(_, answer)| !answer.is_found()) {
            let (staged, mut value) = (if answer.is_held() { Lookup::Deleted } else { Lookup::Absent }, Vec::new());
            **answer = self.over_base(staged, space, key, Some(&mut value))?.map(|()| value);
        }
        Ok(())
    }
}
