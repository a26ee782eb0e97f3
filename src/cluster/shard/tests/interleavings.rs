//! Seeded races of three workers. Around any use of the store, one may be paused while the others work, or lose its
//! request or the reply. Every commit raises a counter and leaves a random mark under the new number, so a history
//! with a fork or a loss cannot end with all the acknowledged commits in place.

use parking_lot::Mutex;

use super::*;
use crate::{Error, ErrorKind};

struct Race {
    log: Log,
    random: Mutex<fastrand::Rng>,
    /// A worker's lock is held while it is at work or paused.
    workers: [Mutex<Option<Replica>>; 3],
    acknowledged: Mutex<Vec<(u64, String)>>,
    /// Bounds the nesting.
    steps_left: Mutex<u32>,
}

fn counter(replica: &Replica) -> u64 {
    read(replica, "counter").map_or(0, |text| text.parse().unwrap())
}

impl Race {
    fn roll(&self, sides: usize) -> usize {
        self.random.lock().usize(..sides)
    }

    fn interfere(self: &Arc<Self>) -> Result<()> {
        match self.roll(16) {
            0..=1 => (0..self.roll(8)).for_each(|_| self.step()),
            2..=3 => return Err(Error::new(ErrorKind::Io, "lost")),
            _ => {}
        }
        Ok(())
    }

    fn step(self: &Arc<Self>) {
        let Some(mut worker) = self.workers[self.roll(3)].try_lock() else { return };
        if *self.steps_left.lock() == 0 {
            return;
        }
        *self.steps_left.lock() -= 1;
        let Some(replica) = &mut *worker else {
            let race = Arc::downgrade(self);
            let log = Log { interfere: Arc::new(move |_| race.upgrade().unwrap().interfere()), ..self.log.clone() };
            let warm = (self.roll(2) == 0).then(|| Replica::load(&log).ok()).flatten();
            *worker = Replica::take_over(&log, warm, || Some(1)).ok();
            return;
        };
        let outcome = match self.roll(7) {
            0..=1 => checkpoint(replica).map_err(Trouble::Failed),
            2 => {
                let floor = self.acknowledged.lock().iter().map(|(number, _)| *number).max().unwrap_or(0);
                replica.confirm().map(|()| assert!(counter(replica) >= floor, "a strict read was stale"))
            }
            _ => self.commit(replica),
        };
        if matches!(outcome, Err(Trouble::Fenced | Trouble::Unsettled(_))) {
            *worker = None;
        }
    }

    fn commit(&self, replica: &mut Replica) -> Result<(), Trouble> {
        let (number, mark) = (counter(replica) + 1, self.roll(usize::MAX).to_string());
        let mut changes = change("counter", &number.to_string());
        changes.push((format!("item{number}").as_bytes(), Some(mark.as_bytes())));
        let commit = Commit { id: RequestId::new(), conditions: Changes::default(), payload: Payload::Inline(changes) };
        let commit = if self.roll(4) == 0 { staged(commit) } else { commit };
        assert_eq!(replica.commit(vec![commit])?, [Verdict::Applied]);
        self.acknowledged.lock().push((number, mark));
        Ok(())
    }
}

#[test]
fn no_interleaving_loses_an_acknowledged_commit() {
    let mut commits = 0;
    for seed in 0..25 {
        let bench = Bench::new();
        let race = Arc::new(Race {
            log: bench.log.clone(),
            random: Mutex::new(fastrand::Rng::with_seed(seed)),
            workers: Default::default(),
            acknowledged: Mutex::default(),
            steps_left: Mutex::new(80),
        });
        (0..80).for_each(|_| race.step());
        let mut last = bench.owner();
        for (number, mark) in race.acknowledged.lock().iter() {
            assert_eq!(read(&last, &format!("item{number}")).as_ref(), Some(mark), "seed {seed}, commit {number}");
            commits += 1;
        }
        checkpoint(&mut last).unwrap();
        assert_eq!(bench.count("files"), 1, "seed {seed} left files behind");
    }
    assert!(commits > 100, "only {commits} commits got through");
}
