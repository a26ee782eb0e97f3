//! Seeded runs of the models. `OVERSPILL_SEEDS=first..end` runs other seeds, or more.

use crate::testing::{Choices, check_database, check_records, check_staged_table};

fn for_seeds(default_end: u64, steps: usize, check: fn(&mut Choices<'_>)) {
    let seeds = std::env::var("OVERSPILL_SEEDS").map_or(0..default_end, |range| {
        let (first, end) = range.split_once("..").expect("OVERSPILL_SEEDS is first..end");
        first.parse().unwrap()..end.parse().unwrap()
    });
    for seed in seeds {
        let outcome = std::panic::catch_unwind(|| check(&mut Choices::Seeded(seed << 32, steps)));
        assert!(outcome.is_ok(), "seed {seed} failed");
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
fn the_database_matches_the_model() {
    for_seeds(24, 800, check_database);
}
