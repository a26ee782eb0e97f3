//! Seeded runs of random faults. Each must come to rest with every partition owned once.

use std::time::Duration;

use super::world::{Fate, World, secs};
use crate::cluster::Settings;
use crate::cluster::coordination::{Bucket, Event};

fn make_unreliable(world: &mut World, faults_in_1000: u32) {
    let mut random = world.random.fork();
    world.network = Box::new(move |_, _| {
        let late = Fate::Delay(Duration::from_millis(random.u64(..12_000)));
        let faults = [Fate::Refuse, Fate::LoseRequest, Fate::LoseReply, Fate::CutShort, late];
        if random.u32(..1000) < faults_in_1000 { faults[random.usize(..faults.len())] } else { Fate::Pass }
    });
}

fn pick(world: &mut World) -> usize {
    let living: Vec<usize> = world.living().map(|(index, _)| index).collect();
    living[world.random.usize(..living.len())]
}

/// Returns whether it wiped a bucket.
fn disturb(world: &mut World) -> bool {
    let victim = pick(world);
    let until = world.now + Duration::from_millis(world.random.u64(..40_000));
    match world.random.u32(..15) {
        0..=2 => _ = world.spawn(),
        3..=4 => world.processes[victim].alive = false,
        5 => world.tell(victim, Event::Stop),
        6..=7 => world.processes[victim].paused_until = until,
        8..=9 => world.processes[victim].cut_off_until = until,
        10 => world.processes.iter_mut().for_each(|process| process.cut_off_until = until),
        11 => {
            world.partitions.pop();
            for index in 0..world.processes.len() {
                world.tell(index, Event::Partitions(world.partitions.clone()));
            }
        }
        12 => world.tell(victim, Event::HandOver),
        13 => world.tell(victim, Event::Unfit),
        _ => {
            let bucket = Bucket::ALL[world.random.usize(..5)];
            world.wipe(bucket);
            return true;
        }
    }
    false
}

fn storm_then_rest(mut world: World, seed: u64, faults: usize) {
    let mut wiped = false;
    for _ in 0..faults {
        let wait = Duration::from_millis(world.random.u64(..12_000));
        world.run(wait);
        if world.living().count() < 2 {
            world.spawn();
        }
        wiped |= disturb(&mut world);
    }
    world.spawn();
    world.network = Box::new(|_, _| Fate::Pass);
    world.run(secs(45));
    (0..world.processes.len()).for_each(|index| world.tell(index, Event::Fit));
    for _ in 0..30 {
        if world.unrest().is_none() {
            break;
        }
        world.run(secs(10));
    }
    assert_eq!(world.unrest(), None, "seed {seed}");
    let rising = world.plans.is_sorted_by(|(_, a), (_, b)| a.stamp.version < b.stamp.version);
    assert!(rising || wiped, "seed {seed}: two plans shared a version");
}

#[test]
fn a_thousand_storms_each_end_with_every_partition_owned_once() {
    for seed in 0..1000_u64 {
        let settings = Settings::default().cold_window(secs(10)).handoff(!seed.is_multiple_of(4));
        let mut world = World::new(seed, settings, 2 + seed as usize % 3, 10 + seed as usize % 7);
        world.hints = !seed.is_multiple_of(5);
        make_unreliable(&mut world, [0, 10, 80][seed as usize % 3]);
        storm_then_rest(world, seed, 10);
    }
}

#[test]
fn two_hundred_workers_share_4096_partitions_through_a_storm() {
    let mut world = World::new(7, Settings::default().handoff(true), 200, 4096);
    world.run(secs(45));
    world.assert_settled();
    make_unreliable(&mut world, 2);
    let leader = world.leader();
    world.processes[leader].alive = false;
    storm_then_rest(world, 7, 12);
}

#[test]
fn with_handoff_planned_changes_never_give_a_partition_two_owners() {
    for seed in 0..100 {
        let mut world = World::new(seed, Settings::default().handoff(true).cold_window(secs(10)), 3, 16);
        (world.forbid_overlap, world.hints) = (true, seed % 2 == 0);
        for _ in 0..8 {
            let (victim, wait) = (pick(&mut world), world.random.u64(..15_000));
            match world.random.u32(..4) {
                0 if world.living().count() > 2 => world.tell(victim, Event::Stop),
                2 if world.living().count() > 2 => world.tell(victim, Event::HandOver),
                1 => world.tell(victim, Event::Refresh),
                _ => _ = world.spawn(),
            }
            world.run(Duration::from_millis(wait));
        }
        world.run(secs(50));
        assert_eq!(world.unrest(), None, "seed {seed}");
    }
}
