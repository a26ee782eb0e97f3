//! Packed values read back as they were written, through merges of layers that have different symbols.

use std::collections::BTreeMap;

use crate::testing::{assert_unused, churning_budget};
use crate::{Budget, Database, FileReads, Keyspace, Scan, SecretKey};

#[derive(Clone, Copy)]
enum Style {
    /// From a vocabulary with this seed.
    Words(u64),
    /// Mostly zeros and the byte that escapes.
    Sparse,
    Random,
}

fn value(style: Style, len: usize, random: &mut fastrand::Rng) -> Vec<u8> {
    let mut value = Vec::new();
    while value.len() < len {
        match style {
            Style::Words(seed) => {
                let word = &mut fastrand::Rng::with_seed(100 * seed + random.u64(..40));
                value.extend((0..word.usize(2..10)).map(|_| word.lowercase() as u8).chain([b' ']));
            }
            Style::Sparse => value.push([0, 0, 0, 0, 0xff, 0xff, 1, random.u8(..)][random.usize(..8)]),
            Style::Random => value.push(random.u8(..)),
        }
    }
    value.truncate(len);
    value
}

fn keyspace_of(database: &Database) -> Keyspace {
    database.transact(|transaction| transaction.keyspace("k").or_else(|_| transaction.create_keyspace("k"))).unwrap()
}

fn stored_bytes(database: &Database) -> u64 {
    database.budget().wait_for_background();
    database.shared.engine.versions.latest().layers().stored_bytes()
}

#[test]
fn any_values_come_back_through_commits_merges_and_reopenings() {
    for seed in 0..8 {
        let (random, folder) = (&mut fastrand::Rng::with_seed(seed), tempfile::tempdir().unwrap());
        let budget =
            churning_budget(Budget::builder().memory(16 << 20).background_threads(seed as usize % 2), 64 << 10, 4);
        let builder = Database::builder().reads([FileReads::Plain, FileReads::Mapped][seed as usize / 2 % 2]);
        let builder = if seed >= 4 { builder.key(SecretKey::new([2; 32])) } else { builder };
        let mut model = BTreeMap::new();
        for round in 0..10 {
            let database = builder.clone().open(folder.path().join("packed.db"), &budget).unwrap();
            let (keyspace, mut transaction) = (keyspace_of(&database), database.begin().unwrap());
            let style = [Style::Words(round / 3), Style::Words(0), Style::Sparse, Style::Random][random.usize(..4)];
            for _ in 0..random.usize(200..3000) {
                let (key, len) = (
                    random.u16(..6000).to_be_bytes().to_vec(),
                    random.usize(..9000) >> random.u8(..8).max(random.u8(..8)),
                );
                let value = (random.u8(..8) > 0).then(|| value(style, len, random));
                transaction.batch(keyspace, [(&key, value.as_ref())]).unwrap();
                model.remove(&key);
                model.extend(value.map(|value| (key, value)));
            }
            transaction.commit().unwrap();
            if random.u8(..6) == 0 {
                database.compact().unwrap();
            }
            let reader = database.begin_read().unwrap();
            // With no room for cursors, values are looked up one by one.
            let held: Vec<_> = std::iter::from_fn(|| budget.reserve(8 << 10).ok().filter(|_| round % 4 == 3)).collect();
            assert!(reader.scan(keyspace, Scan::all()).pairs().map(Result::unwrap).eq(model.clone()), "seed {seed}");
            drop(held);
            assert!(
                model.iter().step_by(7).all(|(key, value)| reader.get(keyspace, key).unwrap().as_ref() == Some(value))
            );
            assert_eq!(database.check().unwrap().records(), model.len() as u64);
        }
        assert_unused(&budget);
    }
}

#[test]
fn a_large_commit_packs_what_pays_and_merges_keep_it_so() {
    const KEYS: u64 = 20_000;
    for (style, most_percent) in [(Style::Words(1), 50), (Style::Random, 112)] {
        let budget = Budget::builder().memory(16 << 20).build_with(|settings| settings.packed_layer_bytes = 1 << 20);
        let (database, random) = (Database::temporary(&budget.unwrap()).unwrap(), &mut fastrand::Rng::with_seed(1));
        let keyspace = keyspace_of(&database);
        for part in 0..3 {
            let mut transaction = database.begin().unwrap();
            let pairs = (0..KEYS).map(|key| ((3 * key + part).to_be_bytes(), Some(value(style, 120, random))));
            transaction.batch(keyspace, pairs).unwrap();
            transaction.commit().unwrap();
            let percent = 100 * stored_bytes(&database) / ((part + 1) * KEYS * 128);
            assert!(percent <= most_percent, "{percent}% after commit {part}");
        }
        assert!(
            database.budget().usage().failed_merges() == 0
                && database.shared.engine.versions.latest().layers().stored.len() <= 2
        );
    }
}

#[test]
fn a_commit_only_copies_what_spilled_in_order() {
    const KEYS: u64 = 20_000;
    for (factor, percents) in [(1, 100..112), (0x9e37_79b9_7f4a_7c15, 0..55)] {
        let budget = Budget::builder().memory(16 << 20).build_with(|settings| settings.packed_layer_bytes = 1 << 20);
        let (database, random) = (Database::temporary(&budget.unwrap()).unwrap(), &mut fastrand::Rng::with_seed(1));
        let (keyspace, mut transaction) = (keyspace_of(&database), database.begin().unwrap());
        let pairs =
            (0..KEYS).map(|key| (key.wrapping_mul(factor).to_be_bytes(), Some(value(Style::Words(1), 120, random))));
        transaction.batch(keyspace, pairs).and_then(|()| transaction.spill()).unwrap();
        transaction.commit().unwrap();
        let percent = 100 * stored_bytes(&database) / (KEYS * 128);
        assert!(percents.contains(&percent), "{percent}%");
    }
}
