//! Waiting windows, IDs and degraded mode at the default settings, by the simulated clock.

use super::world::{Fate, World, secs};
use crate::cluster::coordination::{AlertLevel, Event, State};
use crate::cluster::{Partition, Settings};

/// Whole seconds from now until the next plan.
fn next_plan_after(world: &mut World) -> u64 {
    let (start, known) = (world.now, world.plans.len());
    while world.plans.len() == known {
        assert!(world.now < start + secs(100), "no plan came");
        world.run(secs(1) / 10);
    }
    (world.plans[known].0 - start).as_secs()
}

#[test]
fn a_cold_start_waits_the_long_window_and_scaling_the_short_one() {
    let mut world = World::new(1, Settings::default(), 3, 12);
    assert_eq!(next_plan_after(&mut world), 30);
    world.run(secs(20));
    let follower = &world.processes[world.followers()[0]];
    let path = [State::ClaimingId, State::Election, State::WaitingForAssignment, State::Rebalancing, State::Stable];
    assert_eq!(follower.states, path);
    world.spawn();
    assert!((10..=12).contains(&next_plan_after(&mut world)));
    assert!(world.processes[world.leader()].states.contains(&State::Scaling));
}

#[test]
fn a_dead_worker_or_leader_is_replaced_within_15_seconds_whenever_it_dies() {
    for tenths in 0..40 {
        let mut world = World::settled(3, 9);
        // A rebalance has just started the cooldown, which must not delay the emergency.
        world.tell(world.leader(), Event::Refresh);
        world.run(secs(tenths / 2) / 10);
        let victim = if tenths % 2 == 0 { world.leader() } else { world.followers()[0] };
        world.processes[victim].alive = false;
        world.run(secs(12));
        world.assert_settled();
        assert!(world.processes[world.leader()].states.contains(&State::Emergency));
    }
}

#[test]
fn a_worker_that_returns_within_the_grace_period_keeps_its_partitions() {
    let mut world = World::settled(3, 9);
    let follower = world.followers()[0];
    world.processes[follower].paused_until = world.now + secs(7);
    world.run(secs(30));
    assert_eq!(world.plans.len(), 1);
}

#[test]
fn a_mass_restart_waits_the_long_window() {
    let mut world = World::settled(5, 10);
    world.followers()[..3].iter().for_each(|&index| world.processes[index].alive = false);
    assert!((34..=40).contains(&next_plan_after(&mut world)));
}

#[test]
fn a_replacement_takes_over_the_name_and_partitions_without_a_rebalance() {
    let mut world = World::settled(3, 9);
    for old in 0..3 {
        let before = world.processes[old].serving.clone();
        world.tell(old, Event::Stop);
        world.run(secs(1));
        assert!(!world.processes[old].alive && world.processes[old].serving.partitions().is_empty());
        let new = world.spawn();
        world.run(secs(5));
        assert_eq!(world.processes[new].serving, before);
    }
    world.assert_settled();
}

#[test]
fn a_changed_source_waits_for_the_cooldown_and_a_refresh_does_not() {
    let mut world = World::settled(2, 4);
    for (refresh, wait) in [(false, 0), (false, 9), (true, 0)] {
        world.partitions.push(Partition::new(format!("q{}", world.partitions.len())));
        world.tell(world.leader(), Event::Partitions(world.partitions.clone()));
        if refresh {
            world.tell(world.leader(), Event::Refresh);
        }
        assert_eq!(next_plan_after(&mut world), wait);
        world.run(secs(1) / 2);
        world.assert_settled();
    }
}

#[test]
fn an_old_owner_serves_until_its_successor_is_ready() {
    let mut world = World::settled(1, 4);
    let slow = world.spawn();
    world.processes[slow].prepare_time = secs(60);
    world.run(secs(60));
    assert_eq!(world.processes[0].serving.partitions().len(), 4);
    world.run(secs(20));
    world.assert_settled();
    assert_eq!(world.claims().iter().map(|claim| claim.epoch).collect::<Vec<_>>(), [1, 1, 2, 2]);
}

#[test]
fn a_full_id_range_is_reported_and_retried() {
    let mut world = World::new(1, Settings::default().id_last(0), 1, 2);
    world.run(secs(35));
    let extra = world.spawn();
    world.run(secs(5));
    assert!(world.processes[extra].errors[0].contains("worker-0 to worker-0 are taken"));
    world.tell(0, Event::Stop);
    world.run(secs(30));
    world.assert_settled();
}

#[test]
fn a_degraded_worker_goes_on_with_rising_alerts_and_then_a_grace_period() {
    let mut world = World::settled(3, 9);
    world.network = Box::new(|_, _| Fate::LoseRequest);
    world.run(secs(700));
    for process in &world.processes {
        assert_eq!((process.node.state(), process.serving.partitions().len()), (State::Degraded, 3));
        let mut levels: Vec<_> = process.alerts.iter().map(|alert| alert.level).collect();
        assert!(levels.len() > 10);
        levels.dedup();
        assert_eq!(levels, [AlertLevel::Info, AlertLevel::Warn, AlertLevel::Error, AlertLevel::Critical]);
    }
    world.processes[2].alive = false;
    world.network = Box::new(|_, _| Fate::Pass);
    world.run(secs(19));
    assert!(world.processes[world.leader()].node.in_recovery_grace() && world.plans.len() == 1);
    world.run(secs(25));
    world.assert_settled();
}
