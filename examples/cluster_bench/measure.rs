use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use overspill::cluster::*;
use overspill::{Budget, Records};

use crate::fleet::Fleet;
use crate::minio::Minio;
use crate::server::partitions;

const VALUE: [u8; 100] = [7; 100];
const RUN: Duration = Duration::from_secs(2);

pub fn named(name: &str) -> Option<fn()> {
    match name {
        "strategies" => Some(strategies),
        "speed" => Some(speed),
        "failover" => Some(failover),
        "handover" => Some(handover),
        _ => None,
    }
}

fn three_workers(minio: Option<&Minio>, shards: usize, flags: &str) -> Fleet {
    let mut fleet = Fleet::new(std::env::current_exe().unwrap().with_file_name("../overspill"), minio, shards, flags);
    (0..3).for_each(|_| _ = fleet.spawn());
    fleet.settle(3);
    fleet
}

fn strategies() {
    let all: [(&str, &dyn Strategy); 4] = [
        ("Sticky", &Sticky),
        ("Weighted", &Weighted),
        ("Consistent hash", &ConsistentHash::default()),
        ("Round robin", &RoundRobin),
    ];
    println!(
        "| Strategy | Partitions | Workers | Kept in place | Fewest and most on a worker |\n|---|--:|---|--:|---|"
    );
    for (count, before) in [(256, 5), (4096, 199)] {
        let (partitions, names) =
            (partitions(count), Vec::from_iter((0..=before).map(|n| format!("worker-{n:03}").into())));
        for (name, strategy) in all {
            let old = strategy.assign(&names[..before], &partitions, &vec![None; count]);
            let new = strategy.assign(&names, &partitions, &Vec::from_iter(old.iter().copied().map(Some)));
            let kept = 100.0 * old.iter().zip(&new).filter(|(a, b)| a == b).count() as f64 / count as f64;
            let loads = || (0..=before).map(|worker| new.iter().filter(|&&owner| owner == worker).count());
            let (fewest, most) = (loads().min().unwrap(), loads().max().unwrap());
            println!("| {name} | {count} | {before} to {} | {kept:.1}% | {fewest}, {most} |", before + 1);
        }
    }
}

/// Calls per second, and the median and 99th percentile of their times.
fn hammer(threads: usize, call: impl Fn(String) + Sync) -> String {
    let (start, call) = (Instant::now(), &call);
    let one = |thread: usize| {
        let time = |number| {
            let began = Instant::now();
            call(format!("{thread}/{number}"));
            began.elapsed().as_secs_f64() * 1e3
        };
        (0_u64..).take_while(|_| start.elapsed() < RUN).map(time).collect::<Vec<_>>()
    };
    let mut millis: Vec<f64> = thread::scope(|scope| {
        let running: Vec<_> = (0..threads).map(|thread| scope.spawn(move || one(thread))).collect();
        running.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    let rate = millis.len() as f64 / start.elapsed().as_secs_f64();
    millis.sort_by(f64::total_cmp);
    format!("{threads} | {rate:.0} | {:.2} ms | {:.2} ms", millis[millis.len() / 2], millis[millis.len() * 99 / 100])
}

fn speed() {
    println!(
        "| Store | Call | Client threads | Calls a second | Median | 99th percentile |\n|---|---|--:|--:|--:|--:|"
    );
    let mut large = Vec::new();
    for (store, minio) in [("Folder", None), ("MinIO", Some(Minio::shared()))] {
        let fleet = three_workers(minio, 12, "--set cooldown=1s --set planned_window=1s --set cold_window=1s");
        let client = fleet.client();
        let (one, stale) = (client.shard("one"), client.with_consistency(Consistency::Stale));
        println!("| {store} | Commit | {} |", hammer(1, |key| client.put(key, VALUE).unwrap()));
        println!("| {store} | Strict get | {} |", hammer(1, |key| _ = client.get(key).unwrap()));
        println!("| {store} | Stale get | {} |", hammer(1, |key| _ = stale.get(key).unwrap()));
        println!("| {store} | Commit, 12 shards | {} |", hammer(64, |key| client.put(key, VALUE).unwrap()));
        println!("| {store} | Commit, one shard | {} |", hammer(64, |key| one.put(key, VALUE).unwrap()));

        let (mut changes, mut value) = (Records::new(&Budget::default()).unwrap(), VALUE);
        for number in 0..1_000_000_u64 {
            fastrand::fill(&mut value);
            changes.put(number.to_be_bytes(), value).unwrap();
        }
        let start = Instant::now();
        client.shard("large").commit(&changes).unwrap();
        large.push(format!("{:.1} s ({store})", start.elapsed().as_secs_f64()));
    }
    println!("\nOne transaction of a million random 100-byte values: {}", large.join(", "));
}

fn failover() {
    println!(
        "| Fault, at the default settings | Until the first of its shards commits again | Until all do |\n|---|---|---|"
    );
    let mut fleet = three_workers(Some(Minio::shared()), 256, "");
    let shards: Vec<_> = fleet.client().shards().collect();
    for (fault, signal, leader) in [
        ("SIGKILL of a follower", "KILL", false),
        ("SIGKILL of the leader", "KILL", true),
        ("SIGSTOP of the leader", "STOP", true),
    ] {
        let [a, b] = [(); 2].map(|()| {
            shards.iter().for_each(|shard| shard.put("key", VALUE).unwrap());
            let victim = fleet.settle(3).into_iter().find(|worker| worker.is_leader == leader).unwrap();
            // The fault can come at any point between two heartbeats.
            thread::sleep(Duration::from_millis(fastrand::u64(..2000)));
            let start = Instant::now();
            if signal == "STOP" {
                fleet.signal(victim.pid, signal)
            } else {
                _ = fleet.end(victim.pid, signal)
            }
            let its_shards = victim.shards.iter().map(|&index| &shards[index as usize]);
            let commit = |shard: &ShardClient| shard.put("key", VALUE).map(|()| start.elapsed().as_secs_f64()).unwrap();
            let mut seconds: Vec<f64> = thread::scope(|scope| {
                let running: Vec<_> = its_shards.map(|shard| scope.spawn(|| commit(shard))).collect();
                running.into_iter().map(|thread| thread.join().unwrap()).collect()
            });
            seconds.sort_by(f64::total_cmp);
            if signal == "STOP" {
                fleet.end(victim.pid, "KILL");
            }
            fleet.spawn();
            fleet.settle(3);
            (seconds[0], seconds[seconds.len() - 1])
        });
        println!("| {fault} | {:.1}, {:.1} s | {:.1}, {:.1} s |", a.0, b.0, a.1, b.1);
    }
}

fn handover() {
    println!("| SIGTERM, at the default settings | Until the worker has exited | Slowest put |\n|---|--:|--:|");
    let mut fleet = three_workers(None, 256, "");
    let shards: Vec<_> = fleet.client().shards().collect();
    for (victim, leader) in [("A follower", false), ("The leader", true), ("A follower", false), ("The leader", true)] {
        let leaver = fleet.settle(3).into_iter().find(|worker| worker.is_leader == leader).unwrap();
        let done = AtomicBool::new(false);
        let slowest_put = |own: &[u32]| {
            let put = |&index: &u32| {
                let began = Instant::now();
                shards[index as usize].put("key", VALUE).unwrap();
                began.elapsed()
            };
            own.iter().cycle().take_while(|_| !done.load(Relaxed)).map(put).max()
        };
        let (exit, slowest) = thread::scope(|scope| {
            let writers: Vec<_> = leaver.shards.chunks(11).map(|own| scope.spawn(|| slowest_put(own))).collect();
            thread::sleep(Duration::from_millis(fastrand::u64(500..2500)));
            let start = Instant::now();
            fleet.end(leaver.pid, "TERM");
            let exit = start.elapsed();
            fleet.settle(2);
            done.store(true, Relaxed);
            (exit, writers.into_iter().filter_map(|writer| writer.join().unwrap()).max().unwrap())
        });
        println!("| {victim} | {:.1} s | {:.2} s |", exit.as_secs_f64(), slowest.as_secs_f64());
        fleet.spawn();
    }
}
