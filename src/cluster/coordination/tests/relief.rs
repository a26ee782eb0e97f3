//! Workers that hand over or are unfit, at the default settings, by the simulated clock.

use std::time::Duration;

use super::world::{World, secs};
use crate::cluster::coordination::{Event, State};

const TICK: Duration = Duration::from_millis(10);

fn served(world: &World) -> usize {
    world.living().map(|(_, process)| process.serving.partitions().len()).sum()
}

/// Runs until the processes have stopped, and gives the time during which some partition was not served.
fn hand_over(world: &mut World, leavers: &[usize]) -> Duration {
    leavers.iter().for_each(|&leaver| world.tell(leaver, Event::HandOver));
    let (end, mut unserved) = (world.now + world.settings.stop_timeout, Duration::ZERO);
    while leavers.iter().any(|&leaver| world.processes[leaver].alive) {
        assert!(world.now <= end, "the stop overran its limit");
        world.run(TICK);
        unserved += TICK * u32::from(served(world) < world.partitions.len());
    }
    unserved
}

#[test]
fn those_who_hand_over_serve_until_their_successors_are_ready_and_leave_a_leader() {
    for (leads, count) in [(true, 1), (false, 1), (true, 3), (false, 3)] {
        let mut world = World::settled(4, 12);
        world.forbid_overlap = true;
        world.processes.iter_mut().for_each(|process| process.prepare_time = secs(3));
        let leavers: Vec<_> = leads.then(|| world.leader()).into_iter().chain(world.followers()).take(count).collect();
        assert!(hand_over(&mut world, &leavers) < secs(1) / 2);
        assert!(!leavers.contains(&world.leader()) && leavers.iter().all(|&it| world.processes[it].errors.is_empty()));
        world.run(secs(1));
        world.assert_settled();
        assert_eq!(world.plans.last().unwrap().1.workers.len(), 4 - count);
    }
}

#[test]
fn a_hand_over_needs_no_hints_and_a_replacement_gets_its_share() {
    let mut world = World::settled(3, 9);
    world.hints = false;
    let follower = world.followers()[0];
    hand_over(&mut world, &[follower]);
    world.spawn();
    world.run(secs(25));
    world.assert_settled();
}

#[test]
fn the_last_workers_wait_for_nobody() {
    for count in [1, 3] {
        let mut world = World::settled(count, 9);
        let start = world.now;
        hand_over(&mut world, &Vec::from_iter(0..count));
        assert!(world.now < start + secs(1));
    }
}

#[test]
fn a_successor_that_is_never_ready_only_uses_up_the_stop_timeout() {
    let mut world = World::settled(2, 4);
    world.processes[1].prepare_time = secs(3600);
    hand_over(&mut world, &[0]);
    assert!(world.processes[0].errors[0].contains("stop_timeout"));
    world.run(secs(1));
    world.assert_settled();
}

#[test]
fn a_worker_that_alone_is_unfit_is_relieved_until_it_recovers() {
    for leads in [true, false] {
        let mut world = World::settled(3, 9);
        let unfit = if leads { world.leader() } else { world.followers()[0] };
        world.tell(unfit, Event::Unfit);
        for wait in [4, 60] {
            world.run(secs(wait));
            let process = &world.processes[unfit];
            assert_eq!((process.node.state(), process.serving.partitions().len()), (State::Degraded, 0));
            assert_eq!((served(&world), world.plans.len()), (9, 2));
        }
        world.tell(unfit, Event::Fit);
        world.run(secs(12));
        world.assert_settled();
    }
}

#[test]
fn a_fault_that_all_workers_notice_within_a_heartbeat_moves_nothing() {
    let mut world = World::settled(3, 9);
    for event in [|| Event::Unfit, || Event::Fit] {
        for index in 0..3 {
            world.tell(index, event());
            world.run(secs(1));
        }
        world.run(secs(60));
    }
    world.assert_settled();
    assert_eq!(world.plans.len(), 1);
}
