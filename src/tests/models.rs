//! Seeded runs of the models. `OVERSPILL_SEEDS=first..end` runs other seeds, or more.

use crate::Usage;
use crate::testing::{Choices, check_database, check_records, check_shapes, check_staged_table};

fn run_seeds(default_end: u64, steps: usize, check: fn(&mut Choices<'_>) -> Usage) -> Vec<Usage> {
    let seeds = std::env::var("OVERSPILL_SEEDS").map_or(0..default_end, |range| {
        let (first, end) = range.split_once("..").expect("OVERSPILL_SEEDS is first..end");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let run = |seed: u64| {
        let outcome = std::panic::catch_unwind(|| check(&mut Choices::Seeded(seed << 32, steps)));
        outcome.unwrap_or_else(|_| panic!("seed {seed} failed"))
    };
    seeds.map(run).collect()
}

fn for_seeds(default_end: u64, steps: usize, check: fn(&mut Choices<'_>) -> Usage) {
    let usages = run_seeds(default_end, steps, check);
    if usages.len() as u64 >= default_end {
        let churning = usages.iter().filter(|usage| usage.spills() >= 10 && usage.merges() >= 3).count();
        assert!(3 * churning >= usages.len(), "only {churning} seeds spill and merge");
        assert!(usages.iter().any(|usage| usage.spills() == 0), "no seed stays in memory");
    }
}

#[test]
fn private_records_match_the_model() {
    for_seeds(48, 800, check_records);
}

#[test]
fn staged_tables_match_the_model() {
    for_seeds(32, 600, check_staged_table);
}

#[test]
fn any_shape_of_work_keeps_the_laws() {
    const SEEDS: u64 = 24;
    let usages = run_seeds(SEEDS, 160, check_shapes);
    let merging = usages.iter().filter(|usage| usage.merges() > 0).count();
    assert!((usages.len() as u64) < SEEDS || 3 * merging >= usages.len(), "only {merging} seeds merge");
}

#[test]
fn the_database_matches_the_model() {
    for_seeds(24, 800, check_database);
}
