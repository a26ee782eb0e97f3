//! The manager's life, and what users plug into it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use overspill::cluster::*;
use overspill::{Error, ErrorKind};
use parking_lot::Mutex;

use crate::server::*;

/// Notes every call, as a consumer or as hooks.
#[derive(Clone, Default)]
pub struct Diary(Arc<Mutex<Vec<String>>>);

impl Diary {
    fn note(&self, line: String) {
        self.0.lock().push(line);
    }

    pub fn find(&self, part: &str) -> Option<usize> {
        self.0.lock().iter().position(|line| line.contains(part))
    }
}

impl Consumer for Diary {
    fn assign(&self, assignment: &Assignment) -> Result<(), CallbackError> {
        self.note(format!("consumer has {}", assignment.partitions().len()));
        Ok(())
    }
}

impl Hooks for Diary {
    fn assignment_changed(&self, old: &Assignment, new: &Assignment) {
        self.note(format!("hook from {} to {}", old.partitions().len(), new.partitions().len()));
    }

    fn state_changed(&self, _: State, new: State) {
        self.note(format!("state {new}"));
    }

    fn error(&self, error: &Error) {
        self.note(format!("error {error}"));
    }

    fn alert(&self, alert: &Alert) {
        self.note(format!("alert {:?}", alert.level));
    }
}

#[test]
fn a_manager_starts_once_and_stop_frees_its_id_and_leadership() {
    let server = Server::start();
    // Leases that outlast the test, so only giving them up can free them.
    let patient = settings().id_lease(PATIENCE * 3).leader_lease(PATIENCE * 3);
    let first = server.manager(4).settings(patient.clone()).build().unwrap();
    assert_eq!((first.state(), first.stop().unwrap_err().kind()), (State::Init, ErrorKind::InvalidHandle));
    first.start().unwrap();
    assert_eq!(first.start().unwrap_err().kind(), ErrorKind::InvalidHandle);
    assert!(first.wait_for_state(State::Stable, PATIENCE) && first.is_leader());
    assert_eq!(first.assignment().partitions(), partitions(4));
    first.stop().unwrap();
    first.stop().unwrap();
    assert_eq!((first.state(), first.worker_id(), first.is_leader()), (State::Shutdown, None, false));
    assert!(!first.wait_for_state(State::Stable, Duration::MAX) && first.assignment().partitions().is_empty());

    let second = &start_all([server.manager(4).settings(patient)])[0];
    assert_eq!(second.worker_id().unwrap().as_str(), "worker-0");
    until("the second leads", || second.is_leader());
}

#[test]
fn every_consumer_is_called_before_the_hook_and_a_failed_one_again() {
    struct FailsOnce(AtomicBool, Diary);
    impl Consumer for FailsOnce {
        fn assign(&self, _: &Assignment) -> Result<(), CallbackError> {
            assert!(self.0.swap(true, Ordering::Relaxed), "the first call panics");
            self.1.note("recovered".into());
            Ok(())
        }
    }
    let (server, diary) = (Server::start(), Diary::default());
    let builder = server.manager(3).consumer(FailsOnce(AtomicBool::new(false), diary.clone()));
    let managers = start_all([builder.consumer(diary.clone()).hooks(diary.clone())]);
    until("the consumer is called again", || diary.find("recovered").is_some());
    drop(managers);
    let calls =
        ["claiming ID", "consumer has 3", "a consumer failed", "from 0 to 3", "recovered", "3 to 0", "shutdown"];
    let places = calls.map(|call| diary.find(call).expect(call));
    assert!(places.is_sorted(), "{:?}", diary.0);
}

#[test]
fn partitions_move_by_handoff_and_their_ids_stay_text() {
    let server = Server::start();
    let odd: Vec<_> = ["a.b", "a b", ">", "*", "é/=", "a=2Eb"].into_iter().map(Partition::new).collect();
    let builder = || Manager::builder(&server.nats(), odd.clone()).settings(settings().handoff(true));
    let mut managers = start_all([builder()]);
    until_shared(&managers, 6);
    managers.extend(start_all([builder(), builder()]));
    until_shared(&managers, 6);
    until("each claim names its holder", || {
        let claims = managers[0].claims().unwrap();
        let holds =
            |claim: &Claim, it: &Manager| it.assignment().contains(&claim.partition) && it.worker_id() == claim.owner;
        let settled = |claim: &Claim| claim.state == ClaimState::Stable && managers.iter().any(|it| holds(claim, it));
        claims.len() == 6 && claims.iter().all(settled) && claims.iter().filter(|claim| claim.epoch > 1).count() >= 4
    });
    managers.remove(0);
    until_shared(&managers, 6);
}

#[test]
fn an_updated_source_and_a_refresh_both_rebalance() {
    struct Unwatched(UpdatableSource);
    impl Source for Unwatched {
        fn partitions(&self) -> Result<Vec<Partition>, CallbackError> {
            self.0.partitions()
        }
    }
    let (server, source) = (Server::start(), UpdatableSource::new(partitions(2)));
    let watched = start_all([Manager::builder(&server.nats(), source.clone()).settings(settings())]);
    let unwatched = Manager::builder(&server.nats(), Unwatched(source.clone()));
    let unwatched = start_all([unwatched.settings(settings().name("other"))]);
    source.update(partitions(5)).unwrap();
    until_shared(&watched, 5);
    unwatched[0].refresh_partitions().unwrap();
    until_shared(&unwatched, 5);
    let twice = source.update(vec![Partition::new("a"), Partition::new("a")]).unwrap_err();
    assert!(twice.to_string().contains("listed twice"));
}

#[test]
fn the_users_own_election_and_strategy_decide() {
    struct Appointed(bool, Diary);
    impl Election for Appointed {
        fn campaign(&self, _: &WorkerId, _: Duration) -> Result<bool, CallbackError> {
            Ok(self.0)
        }
        fn resign(&self, _: &WorkerId) -> Result<(), CallbackError> {
            self.1.note("resigned".into());
            Ok(())
        }
    }
    struct AllToLast;
    impl Strategy for AllToLast {
        fn assign(&self, workers: &[WorkerId], partitions: &[Partition], _: &[Option<usize>]) -> Vec<usize> {
            vec![workers.len() - 1; partitions.len()]
        }
    }
    let (server, diary) = (Server::start(), Diary::default());
    let builder = |leads| server.manager(4).election(Appointed(leads, diary.clone())).strategy(AllToLast);
    let mut managers = start_all([builder(true)]);
    managers.extend(start_all([builder(false)]));
    until("the last has all", || managers.iter().map(|it| it.assignment().partitions().len()).eq([0, 4]));
    assert!(!managers[1].is_leader());
    managers[0].stop().unwrap();
    assert!(diary.find("resigned").is_some());
}

#[test]
fn a_start_that_cannot_succeed_names_the_cause() {
    struct Broken;
    impl Strategy for Broken {
        fn assign(&self, _: &[WorkerId], _: &[Partition], _: &[Option<usize>]) -> Vec<usize> {
            vec![7]
        }
    }
    let (server, diary) = (Server::start(), Diary::default());
    let broken = server.manager(1).strategy(Broken).hooks(diary.clone()).build().unwrap();
    std::thread::scope(|scope| {
        let start = scope.spawn(|| broken.start());
        until("the strategy is blamed", || diary.find("the strategy did not give").is_some());
        broken.stop().unwrap();
        assert_eq!(start.join().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);
    });
    assert_eq!(server.manager(100_000).build().unwrap().start().unwrap_err().kind(), ErrorKind::TooLarge);
}
