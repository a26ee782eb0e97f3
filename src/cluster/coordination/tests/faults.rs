//! Faults that coordinators of this kind have had. Those that concern a real server are in `tests/cluster`.

use super::world::{Fate, World, secs};
use crate::cluster::Settings;
use crate::cluster::coordination::{Bucket, ClaimState, Event, Request, State};

fn writes_to(request: &Request, wanted: Bucket) -> bool {
    matches!(request, Request::Write { bucket, .. } if *bucket == wanted)
}

#[test]
fn settled_claims_never_expire() {
    let mut world = World::settled(2, 6);
    let before = world.claims();
    world.run(secs(3600));
    assert_eq!((before.len(), world.claims()), (6, before));
}

#[test]
fn a_wiped_bucket_is_noticed_and_restored_and_nothing_moves() {
    for bucket in Bucket::ALL {
        let mut world = World::settled(3, 9);
        world.forbid_overlap = true;
        world.wipe(bucket);
        world.run(secs(40));
        world.assert_settled();
        assert_eq!(world.claims().len(), 9);
        assert!(world.plans.iter().all(|(_, plan)| plan.owners == world.plans[0].1.owners));
        if matches!(bucket, Bucket::Ids | Bucket::Assignment) {
            assert!(world.processes[world.leader()].errors[0].contains("has lost its entries"));
        }
    }
}

#[test]
fn a_listing_cut_short_is_not_mass_death() {
    let mut world = World::settled(5, 10);
    world.network = Box::new(|_, _| Fate::CutShort);
    world.run(secs(120));
    world.assert_settled();
    assert_eq!(world.plans.len(), 1);
}

#[test]
fn two_processes_never_keep_one_id() {
    // After the wipe, the newcomer's lease has the very revision that the first process's once had.
    for wipe in [false, true] {
        let mut world = World::settled(1, 4);
        world.processes[0].paused_until = world.now + secs(35);
        if wipe {
            world.wipe(Bucket::Ids)
        } else {
            world.run(secs(31))
        }
        world.spawn();
        world.run(secs(70));
        world.assert_settled();
        let name = |index: usize| world.processes[index].node.worker().unwrap().as_str();
        assert_eq!((name(0), name(1)), ("worker-1", "worker-0"));
        assert!(world.processes[0].errors.iter().any(|error| error.contains("has taken the ID worker-0")));
    }
}

#[test]
fn a_leader_that_cannot_publish_gives_up_its_lease() {
    let mut world = World::settled(3, 8);
    let mute = world.leader();
    world.network =
        Box::new(
            move |process, request| {
                if process == mute && writes_to(request, Bucket::Assignment) { Fate::Refuse } else { Fate::Pass }
            },
        );
    world.spawn();
    world.run(secs(60));
    world.assert_settled();
    assert_ne!(world.leader(), mute);
}

#[test]
fn a_deposed_leaders_late_write_does_not_share_a_version() {
    let mut world = World::settled(3, 9);
    let old = world.leader();
    world.network = Box::new(move |process, request| {
        if process == old && writes_to(request, Bucket::Assignment) { Fate::Delay(secs(25)) } else { Fate::Pass }
    });
    world.tell(old, Event::Refresh);
    world.run(secs(1));
    world.processes[old].alive = false;
    world.run(secs(60));
    world.assert_settled();
    assert_eq!(world.plans.iter().map(|(_, plan)| plan.stamp.version).collect::<Vec<_>>(), [1, 2]);
}

#[test]
fn versions_keep_rising_when_a_new_leader_finds_the_record_wiped() {
    let mut world = World::settled(1, 4);
    world.processes[0].alive = false;
    world.wipe(Bucket::Assignment);
    world.run(secs(31));
    world.spawn();
    world.run(secs(40));
    world.spawn();
    world.run(secs(20));
    world.assert_settled();
    assert!(world.plans.last().unwrap().1.stamp.version > 1);
}

#[test]
fn a_claim_that_goes_from_a_to_b_and_back_does_not_stick() {
    // The newcomer dies with its handoffs at prepare, or at commit.
    for stuck_at in [ClaimState::Prepare, ClaimState::Commit] {
        let mut world = World::settled(2, 6);
        world.hints = false;
        let newcomer = world.spawn();
        while !world.claims().iter().any(|claim| claim.state == stuck_at) {
            world.run(secs(1) / 1000);
        }
        if stuck_at == ClaimState::Prepare {
            world.network =
                Box::new(|_, request| if writes_to(request, Bucket::Claims) { Fate::Refuse } else { Fate::Pass });
        }
        world.processes[newcomer].alive = false;
        world.run(secs(6));
        world.network = Box::new(|_, _| Fate::Pass);
        world.run(secs(40));
        world.assert_settled();
    }
}

#[test]
fn the_sweep_finishes_a_handoff_that_its_owner_abandoned() {
    let mut world = World::settled(2, 6);
    let stuck = world.followers()[0];
    world.network =
        Box::new(
            move |process, request| {
                if process == stuck && writes_to(request, Bucket::Claims) { Fate::LoseRequest } else { Fate::Pass }
            },
        );
    world.spawn();
    world.run(secs(100));
    assert!(world.claims().iter().any(|claim| claim.state == ClaimState::Prepare));
    world.run(secs(120));
    world.assert_settled();
}

#[test]
fn a_stalled_watch_only_slows_things_down() {
    let mut world = World::new(1, Settings::default().handoff(true), 2, 9);
    world.hints = false;
    world.run(secs(40));
    world.spawn();
    world.run(secs(25));
    world.assert_settled();
}

#[test]
fn degraded_mode_does_not_end_on_an_unrelated_success() {
    let mut world = World::settled(2, 4);
    let follower = world.followers()[0];
    world.network = Box::new(move |process, request| {
        let fails = process == follower && matches!(request, Request::Read(Bucket::Assignment, _));
        if fails { Fate::Refuse } else { Fate::Pass }
    });
    world.processes[follower].states.clear();
    world.run(secs(200));
    assert_eq!(world.processes[follower].states, [State::Degraded]);
    world.network = Box::new(|_, _| Fate::Pass);
    world.run(secs(10));
    world.assert_settled();
}

#[test]
fn a_server_restart_that_loses_every_bucket_is_survived() {
    let mut world = World::settled(3, 9);
    world.network = Box::new(|_, _| Fate::Refuse);
    world.run(secs(20));
    Bucket::ALL.into_iter().for_each(|bucket| world.wipe(bucket));
    world.network = Box::new(|_, _| Fate::Pass);
    world.forbid_overlap = true;
    world.run(secs(40));
    world.assert_settled();
    let [(_, first), (_, restored)] = &world.plans[..] else { panic!("{:?}", world.plans) };
    assert_eq!((restored.stamp.version, &restored.owners), (2, &first.owners));
}
