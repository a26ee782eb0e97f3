//! The interleavings that each rule exists for.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use parking_lot::Mutex;

use super::*;
use crate::{Error, ErrorKind, Scan};

fn write(replica: &mut Replica, key: &str, value: &str) -> Result<Vec<Verdict>, Trouble> {
    replica.commit(vec![put(RequestId::new(), key, value)])
}

/// Runs `other` the first time that `step` is reached.
fn once_at(step: &'static str, other: impl FnOnce() + Send + 'static) -> impl Fn(&str) -> Result<()> + Send + Sync {
    let other = Mutex::new(Some(other));
    move |reached| {
        let other = other.lock().take_if(|_| reached == step);
        other.into_iter().for_each(|other| other());
        Ok(())
    }
}

#[test]
fn a_paused_owner_stays_fenced_after_checkpoints_have_cleared_the_log() {
    let bench = Bench::new();
    let mut old = bench.owner();
    write(&mut old, "k", "old").unwrap();
    let mut new = bench.owner();
    for round in 0..3 {
        write(&mut new, "k", "new").unwrap();
        new.commit(vec![staged(put(RequestId::new(), "large", "file"))]).unwrap();
        checkpoint(&mut new).unwrap();
        assert_eq!([bench.count("log"), bench.count("files"), bench.count("markers")], [2, 1, round + 1]);
    }
    assert!(matches!(old.confirm(), Err(Trouble::Fenced)));
    assert!(matches!(write(&mut old, "k", "late"), Err(Trouble::Fenced)));
    checkpoint(&mut old).unwrap();
    assert_eq!(read(&bench.owner(), "k").as_deref(), Some("new"));
}

#[test]
fn a_takeover_survives_a_checkpoint_at_any_of_its_steps() {
    for step in ["after read marker", "after download", "after read slots", "before create slot"] {
        let bench = Bench::new();
        let mut old = bench.owner();
        write(&mut old, "a", "1").unwrap();
        checkpoint(&mut old).unwrap();
        old.commit(vec![staged(put(RequestId::new(), "b", "2"))]).unwrap();
        // This deletes the snapshot, the change set and the slot that the successor is about to use.
        let log = bench.log_with(once_at(step, move || {
            write(&mut old, "c", "3").unwrap();
            checkpoint(&mut old).unwrap();
        }));
        let new = take_over(&log).unwrap();
        assert_eq!(["a", "b", "c"].map(|key| read(&new, key).unwrap()), ["1", "2", "3"], "{step}");
    }
}

#[test]
fn a_lost_reply_is_settled_by_its_own_bytes_or_else_by_the_request_id() {
    let (bench, losses) = (Bench::new(), Arc::new(AtomicU32::new(0)));
    let remaining = losses.clone();
    let mut owner = take_over(&bench.log_with(move |step| {
        let lost =
            step == "after create slot" && remaining.fetch_update(Relaxed, Relaxed, |n| n.checked_sub(1)).is_ok();
        if lost { Err(Error::new(ErrorKind::Io, "the reply was lost")) } else { Ok(()) }
    }))
    .unwrap();
    losses.store(1, Relaxed);
    assert_eq!(write(&mut owner, "k", "1").unwrap(), [Verdict::Applied]);
    losses.store(100, Relaxed);
    let id = RequestId::new();
    assert!(matches!(owner.commit(vec![put(id, "k", "2")]), Err(Trouble::Unsettled(_))));

    let mut next = bench.owner();
    assert_eq!(read(&next, "k").as_deref(), Some("2"));
    write(&mut next, "k", "3").unwrap();
    assert_eq!(next.commit(vec![put(id, "k", "2")]).unwrap(), [Verdict::Applied]);
    assert_eq!(read(&next, "k").as_deref(), Some("3"));
}

#[test]
fn commits_share_a_slot_see_each_other_and_a_conflict_is_final() {
    let bench = Bench::new();
    let mut owner = bench.owner();
    let [first, second, third] = [(); 3].map(|()| RequestId::new());
    let if_k = |expected, id, value| Commit { conditions: change("k", expected), ..put(id, "k", value) };
    let group = vec![put(first, "k", "1"), if_k("2", second, "late"), if_k("1", third, "2"), put(first, "k", "1")];
    assert_eq!(
        owner.commit(group).unwrap(),
        [Verdict::Applied, Verdict::Conflict(0), Verdict::Applied, Verdict::Applied]
    );
    assert_eq!(bench.count("log"), 2);
    // Its condition holds by now, but the client has been told that it failed.
    let mut next = bench.owner();
    assert_eq!(next.commit(vec![if_k("2", second, "late")]).unwrap(), [Verdict::Conflict(0)]);
    assert_eq!(read(&next, "k").as_deref(), Some("2"));
}

#[test]
fn a_request_too_old_to_remember_is_refused_and_a_fast_clock_harms_nobody() {
    let bench = Bench::new();
    let (mut owner, ancient, recent) = (bench.owner(), RequestId::at(1000), RequestId::new());
    owner.commit(vec![put(ancient, "k", "1"), put(recent, "k", "2"), put(RequestId::at(u64::MAX), "k", "3")]).unwrap();
    checkpoint(&mut owner).unwrap();
    let mut next = bench.owner();
    let again = vec![put(ancient, "k", "1"), put(recent, "k", "2"), put(RequestId::new(), "j", "4")];
    assert_eq!(next.commit(again).unwrap(), [Verdict::Forgotten, Verdict::Applied, Verdict::Applied]);
    let page = next.view().unwrap().page(&Scan::all().reverse()).unwrap();
    let records: Vec<_> = page.iter().map(|record| [record.key(), record.value().unwrap()]).collect();
    assert_eq!(records, [[b"k", b"3"], [b"j", b"4"]]);
}

/// A log on which an owner wins every race for a slot until it is asked to yield.
fn log_with_busy_owner(bench: &Bench, failing_step: &'static str) -> Log {
    let (busy, polled) = (Mutex::new(bench.owner()), bench.log.clone());
    bench.log_with(move |step| {
        if step == "before create slot" && !polled.yield_requested(1)? {
            write(&mut busy.lock(), "k", "busy").unwrap();
        }
        assert!(!polled.yield_requested(2)?, "an owner with a newer assignment ignores the request");
        if step == failing_step { Err(crate::Error::new(ErrorKind::Io, "lost")) } else { Ok(()) }
    })
}

#[test]
fn a_successor_that_keeps_losing_asks_the_busy_owner_to_yield() {
    let bench = Bench::new();
    let log = log_with_busy_owner(&bench, "");
    assert_eq!(read(&take_over(&log).unwrap(), "k").as_deref(), Some("busy"));
    assert_eq!(bench.count("yield"), 0);
}

#[test]
fn a_request_to_yield_that_was_left_behind_goes_with_the_next_takeover() {
    let bench = Bench::new();
    let log = log_with_busy_owner(&bench, "before withdraw yield");
    assert!(take_over(&log).is_err() && bench.log.yield_requested(1).unwrap());
    bench.owner();
    assert!(!bench.log.yield_requested(1).unwrap());

    bench.log.request_yield(2).unwrap();
    bench.owner();
    assert!(bench.log.yield_requested(2).unwrap(), "a successor with a newer assignment is still waiting");
}

#[test]
fn a_damaged_slot_stops_the_takeover_and_is_named() {
    let bench = Bench::new();
    write(&mut bench.owner(), "k", "1").unwrap();
    std::fs::write(bench.dir.path().join(format!("overspill-shards/s0000/log/{:020}", 2)), "junk").unwrap();
    let error = take_over(&bench.log).err().unwrap();
    assert!(error.kind() == ErrorKind::Corrupt && error.to_string().contains("log/00000000000000000002"), "{error}");
}

#[test]
fn a_store_that_is_moved_away_at_any_step_acknowledges_nothing_and_is_not_created_again() {
    for step in ["before find marker", "before read slots", "before create slot", "before upload", "before find slot"] {
        let bench = Bench::new();
        write(&mut bench.owner(), "k", "kept").unwrap();
        let [here, away] = ["overspill-shards", "away"].map(|name| bench.dir.path().join(name));
        let paths = (here.clone(), away.clone());
        let log = bench.log_with(once_at(step, move || std::fs::rename(paths.0, paths.1).unwrap()));
        let served = take_over(&log).map_err(Trouble::from).and_then(|mut owner| {
            owner.confirm()?;
            owner.commit(vec![staged(put(RequestId::new(), "k", "lost"))])
        });
        assert!(matches!(&served, Err(Trouble::Unsettled(error)) if error.to_string().contains("is gone")), "{step}");
        assert!(!here.exists(), "{step}");
        std::fs::rename(away, here).unwrap();
        assert_eq!(read(&bench.owner(), "k").as_deref(), Some("kept"), "{step}");
    }
}

#[test]
fn an_owner_writes_nothing_into_another_store_or_an_older_copy_at_its_path() {
    let (bench, other) = (Bench::new(), Bench::new());
    let mut owner = bench.owner();
    let [here, away] = ["overspill-shards", "away"].map(|name| bench.dir.path().join(name));
    std::fs::rename(&here, &away).unwrap();
    std::fs::create_dir(&here).unwrap();
    std::fs::copy(away.join("root.json"), here.join("root.json")).unwrap();
    assert!(matches!(write(&mut owner, "k", "after a gap"), Err(Trouble::Unsettled(_))));
    assert_eq!(bench.count("log"), 0);

    std::fs::rename(other.dir.path().join("overspill-shards/root.json"), here.join("root.json")).unwrap();
    assert!(take_over(&bench.log).err().unwrap().to_string().contains("another store"));
    assert_eq!(bench.count("log"), 0);
}
