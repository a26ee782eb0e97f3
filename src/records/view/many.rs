//! Looking many keys up at once.
//!
//! The keys are taken in order, so that neighbours share the blocks and pages above them. A few at a time wait for
//! memory together, and where files must be read, several threads take turns at that.

use std::panic::resume_unwind;
use std::thread;

use parking_lot::Mutex;

use super::View;
use crate::error::Result;
use crate::records::change::Lookup;
use crate::records::lookup::LOOKED_UP_TOGETHER;
use crate::records::space::Space;
use crate::run::compare_keys;

/// Starting a thread costs about as much as a quarter of this many lookups in a file.
const KEYS_FOR_A_THREAD: usize = 96;

impl View {
    /// As [`View::value`] for each of `keys`.
    pub(crate) fn values(&self, space: Space, keys: &[impl AsRef<[u8]>]) -> Result<Vec<Lookup>> {
        let mut answers = vec![Lookup::Absent; keys.len()];
        let mut questions: Vec<_> = keys.iter().map(AsRef::as_ref).zip(&mut answers).collect();
        let reads_files = self.base().is_some() || self.has_spilled();
        if reads_files {
            questions.sort_unstable_by(|(left, _), (right, _)| compare_keys(left, right));
        }
        let unasked = Mutex::new(questions.chunks_mut(LOOKED_UP_TOGETHER));
        let take_turns = |thread: usize| {
            // From opposite ends, so that two threads seldom take the same pages from each other's processor.
            let next = || if thread.is_multiple_of(2) { unasked.lock().next() } else { unasked.lock().next_back() };
            std::iter::from_fn(next).try_for_each(|few| self.answer(space, few))
        };
        let most_threads = if reads_files { self.budget().settings().background_threads + 1 } else { 1 };
        let threads = most_threads.min(keys.len() / KEYS_FOR_A_THREAD);
        thread::scope(|scope| {
            let start = |thread| {
                thread::Builder::new().name("overspill-get".into()).spawn_scoped(scope, move || take_turns(thread))
            };
            let helpers: Vec<_> = (1..threads).flat_map(start).collect();
            take_turns(0)?;
            helpers.into_iter().try_for_each(|helper| helper.join().unwrap_or_else(|panic| resume_unwind(panic)))
        })?;
        Ok(answers)
    }

    fn answer(&self, space: Space, questions: &mut [(&[u8], &mut Lookup)]) -> Result<()> {
        self.with_stack(|stack| stack.get_together(space, questions))?;
        for (key, answer) in questions.iter_mut().filter(|(_, answer)| !answer.is_found()) {
            let (staged, mut value) = (if answer.is_held() { Lookup::Deleted } else { Lookup::Absent }, Vec::new());
            **answer = self.over_base(staged, space, key, Some(&mut value))?.map(|()| value);
        }
        Ok(())
    }
}
