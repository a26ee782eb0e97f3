//! Real worker processes that come, go, die and pause, under clients that write to every shard throughout.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use overspill::cluster::{ShardClient, State};
use overspill::{Budget, Records, Scan};

use crate::fleet::Fleet;
use crate::minio::Minio;
use crate::server::until;

pub const PROGRAM: &str = env!("CARGO_BIN_EXE_overspill");
pub const FLAGS: &str = "--preset fast --checkpoint-slots 25 --set start_timeout=2min --set stop_timeout=1min";

/// One writer for each shard. Commit N requires that the counter is N - 1, so one that was lost makes the next
/// conflict, and one that is applied again conflicts itself or turns the counter back.
pub struct Load {
    writers: Vec<Writer>,
    stop: Arc<AtomicBool>,
}

struct Writer {
    shard: ShardClient,
    acknowledged: Arc<AtomicU64>,
    thread: thread::JoinHandle<()>,
}

fn counter(shard: &ShardClient) -> u64 {
    shard.get("counter").unwrap().map_or(0, |bytes| u64::from_be_bytes(bytes.try_into().unwrap()))
}

fn write_until(stop: &AtomicBool, shard: &ShardClient, acknowledged: &AtomicU64) {
    let budget = Budget::default();
    for number in (1_u64..).take_while(|_| !stop.load(SeqCst)) {
        let mut changes = Records::new(&budget).unwrap();
        changes.put("counter", number.to_be_bytes()).unwrap();
        changes.put(format!("item/{number:08}"), number.to_string()).unwrap();
        shard.commit_if(&changes, [("counter", (number > 1).then(|| (number - 1).to_be_bytes()))]).unwrap();
        acknowledged.store(number, SeqCst);
        assert_eq!(counter(shard), number, "a strict read of {} was stale", shard.shard());
        thread::sleep(Duration::from_millis(60));
    }
}

impl Load {
    pub fn start(fleet: &Fleet) -> Self {
        let stop = Arc::new(AtomicBool::new(false));
        let writer = |shard: ShardClient| {
            let acknowledged = Arc::new(AtomicU64::new(0));
            let shared = (stop.clone(), shard.clone(), acknowledged.clone());
            Writer { shard, acknowledged, thread: thread::spawn(move || write_until(&shared.0, &shared.1, &shared.2)) }
        };
        let load = Self { writers: fleet.client().shards().map(writer).collect(), stop };
        load.advance();
        load
    }

    /// Waits for more commits on every shard.
    pub fn advance(&self) {
        let goals: Vec<_> = self.writers.iter().map(|writer| writer.acknowledged.load(SeqCst) + 3).collect();
        until("every shard commits", || {
            assert!(!self.writers.iter().any(|writer| writer.thread.is_finished()), "a writer failed");
            self.writers.iter().zip(&goals).all(|(writer, goal)| writer.acknowledged.load(SeqCst) >= *goal)
        });
    }

    /// Checks that each shard holds exactly what was acknowledged.
    pub fn verify(self) {
        self.advance();
        self.stop.store(true, SeqCst);
        for Writer { shard, acknowledged, thread } in self.writers {
            thread.join().unwrap();
            let (pages, last): (Vec<_>, _) =
                (shard.scan(Scan::prefix("item/")).map(Result::unwrap).collect(), acknowledged.load(SeqCst));
            let items = pages.iter().flat_map(|page| page.iter()).map(|item| item.value().unwrap().to_vec());
            assert!(items.eq((1..=last).map(|number| number.to_string().into_bytes())), "{}", shard.shard());
            assert_eq!(counter(&shard), last);
        }
    }
}

fn three_under_load(minio: Option<&Minio>) -> (Fleet, Load) {
    let mut fleet = Fleet::new(PROGRAM, minio, 6, FLAGS);
    (0..3).for_each(|_| _ = fleet.spawn());
    fleet.settle(3);
    let load = Load::start(&fleet);
    (fleet, load)
}

#[test]
fn scaling_from_three_to_five_to_two() {
    let (mut fleet, load) = three_under_load(None);
    (0..2).for_each(|_| _ = fleet.spawn());
    let five = fleet.settle(5);
    load.advance();
    five[..3].iter().for_each(|worker| assert!(fleet.end(worker.pid, "TERM")));
    fleet.settle(2);
    load.verify();
}

#[test]
fn a_rolling_restart_takes_over_the_ids() {
    // With leases that outlast the test, only a graceful stop can free a name.
    let mut fleet = Fleet::new(PROGRAM, None, 6, &format!("{FLAGS} --set id_lease=1h"));
    (0..3).for_each(|_| _ = fleet.spawn());
    let (before, load) = (fleet.settle(3), Load::start(&fleet));
    for old in before {
        assert!(fleet.end(old.pid, "TERM"));
        let (pid, _) = fleet.spawn();
        assert_eq!(fleet.settle(3).into_iter().find(|worker| worker.pid == pid).unwrap().id, old.id);
        load.advance();
    }
    load.verify();
}

#[test]
fn a_worker_that_is_told_to_stop_hands_over_before_it_exits() {
    // Nothing expires within the test, so only a hand-over can move the shards and the leadership.
    let patient = "--set id_lease=1h --set heartbeat_expiry=20min --set emergency_grace=20min --set leader_lease=20min";
    let mut fleet = Fleet::new(PROGRAM, None, 6, &format!("{FLAGS} {patient}"));
    (0..3).for_each(|_| _ = fleet.spawn());
    fleet.settle(3);
    let (load, client) = (Load::start(&fleet), fleet.client());
    for (count, leads) in [(3, true), (2, false)] {
        let leaver = fleet.settle(count).into_iter().find(|worker| worker.is_leader == leads).unwrap();
        assert!(fleet.end(leaver.pid, "TERM"));
        let claims = client.claims().unwrap();
        assert!(
            claims.iter().all(|claim| claim.owner.is_some() && (claim.owner != leaver.id || claim.pending.is_some()))
        );
        load.advance();
    }
    let last = fleet.settle(1).remove(0);
    load.verify();
    assert!(fleet.end(last.pid, "TERM") && !fleet.log().contains("see stop_timeout"));
}

fn kill_the_leader(minio: Option<&Minio>) {
    let (mut fleet, load) = three_under_load(minio);
    for count in [3, 2] {
        let leader = fleet.settle(count).into_iter().find(|worker| worker.is_leader).unwrap();
        assert!(!fleet.end(leader.pid, "KILL"));
        load.advance();
    }
    fleet.settle(1);
    load.verify();
}

#[test]
fn killing_the_leader_on_a_folder() {
    kill_the_leader(None);
}

#[test]
fn killing_the_leader_on_minio() {
    kill_the_leader(Some(Minio::shared()));
}

fn pause_an_owner(minio: Option<&Minio>) {
    let (fleet, load) = three_under_load(minio);
    let sleeper = fleet.settle(3).remove(0);
    fleet.signal(sleeper.pid, "STOP");
    let others = fleet.settle(2);
    load.advance();

    // With its successors paused in turn, only the old owner can answer, and it wakes to a queue of reads and commits.
    others.iter().for_each(|worker| fleet.signal(worker.pid, "STOP"));
    thread::scope(|scope| {
        for writer in sleeper.shards.iter().map(|&shard| &load.writers[shard as usize]) {
            let floor = writer.acknowledged.load(SeqCst);
            scope.spawn(move || assert!(counter(&writer.shard) >= floor, "the old owner served a stale strict read"));
        }
        thread::sleep(Duration::from_millis(200));
        fleet.signal(sleeper.pid, "CONT");
        thread::sleep(Duration::from_millis(300));
        others.iter().for_each(|worker| fleet.signal(worker.pid, "CONT"));
    });
    fleet.settle(3);
    load.verify();
}

#[test]
fn pausing_an_owner_on_a_folder() {
    pause_an_owner(None);
}

#[test]
fn pausing_an_owner_on_minio() {
    pause_an_owner(Some(Minio::shared()));
}

#[test]
fn restarting_nats_degrades_the_workers_and_they_recover() {
    let (mut fleet, load) = three_under_load(None);
    let degraded = |fleet: &Fleet| {
        let count = |change: &str| fleet.log().matches(&format!("{change}={}", State::Degraded)).count();
        count("new") - count("old")
    };
    fleet.server.kill();
    until("all are degraded", || degraded(&fleet) == 3);
    fleet.server.revive();
    fleet.settle(3);
    load.verify();
}

#[test]
fn wiping_the_local_disk_of_a_running_worker_and_then_of_all() {
    let mut fleet = Fleet::new(PROGRAM, None, 6, FLAGS);
    let workers = [fleet.spawn(), fleet.spawn()];
    fleet.settle(2);
    let load = Load::start(&fleet);
    until("there is a checkpoint to load", || fleet.dir.path().join("store/overspill-shards/s0000/markers").exists());
    // The survivor must load the other's shards into a folder that is gone.
    workers.iter().for_each(|(_, disk)| fs::remove_dir_all(disk).unwrap());
    load.advance();
    fleet.end(workers[0].0, "KILL");
    load.advance();
    fleet.end(workers[1].0, "KILL");
    fleet.spawn();
    load.verify();
}
