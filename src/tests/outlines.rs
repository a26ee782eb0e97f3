//! An outline leads to the same block as the index, whatever the keys.

use std::collections::BTreeSet;

use crate::budget::{Compression, steps_of};
use crate::run::{Block, BlockCursor, Direction, Finger, Lifetime, Sight};
use crate::testing::memory_run::{Caching, MemoryRun, Version, fixed_cipher};

/// Few letters, zeros among them, after one of a few beginnings of any length.
fn some_key(random: &mut fastrand::Rng, beginnings: &[Vec<u8>], most_len: usize) -> Vec<u8> {
    let end: Vec<_> = (0..random.usize(..=most_len)).map(|_| [0, 0, 1, b'a', 0xff][random.usize(..5)]).collect();
    [&beginnings[random.usize(..beginnings.len())][..], &end].concat()
}

#[test]
fn lookups_and_seeks_find_the_same_with_an_outline_and_in_fewer_steps() {
    let (mut indexed_steps, mut outlined_steps) = (0, 0);
    for seed in 0..40 {
        let random = &mut fastrand::Rng::with_seed(seed);
        let beginnings: Vec<_> = (0..random.usize(1..4)).map(|_| vec![random.u8(..3); random.usize(..30)]).collect();
        let most_len = random.usize(5..14);
        let keys: BTreeSet<_> = (0..3000).map(|_| some_key(random, &beginnings, most_len)).collect();
        let mut versions = Vec::<Version>::new();
        for key in &keys {
            for age in 0..if random.u16(..100) == 0 { random.u64(2..20) } else { 1 } {
                let len = if random.u16(..500) == 0 { 9000 } else { random.usize(..400) };
                versions.push((key.clone(), Lifetime { from: age, to: age }, Some(vec![age as u8; len])));
            }
        }
        let compression = if seed % 4 == 0 { Compression::Zstd(1) } else { Compression::None };
        let written = MemoryRun::write(&versions, fixed_cipher(), compression);
        let [indexed, outlined] =
            [Caching::Off, Caching::On].map(|caching| written.open(written.file.clone(), caching));
        outlined.make_outline();
        let others: Vec<_> = (0..500).map(|_| some_key(random, &beginnings, most_len + 2)).collect();
        for key in keys.iter().chain(&others) {
            let (age, direction) =
                (random.u64(..8) / 6 * 5, [Direction::Forward, Direction::Reverse][random.usize(..2)]);
            let [expected, found] =
                [(&indexed, &mut indexed_steps), (&outlined, &mut outlined_steps)].map(|(run, steps)| {
                    let (mut finger, mut entry) = (Finger::default(), None);
                    *steps += steps_of(|| entry = finger.find(run, key, age).unwrap());
                    let (mut cursor, mut block) = (BlockCursor::default(), Block::default());
                    cursor.seek(run, key, &mut block).unwrap();
                    let steps =
                        (0..key.len() % 7).map(|_| cursor.step(run, direction, Sight::EVERYTHING, &mut block).unwrap());
                    (
                        steps.collect::<Vec<_>>(),
                        block.bytes().to_vec(),
                        entry.map(|entry| finger.block().value(&entry).to_vec()),
                    )
                });
            assert!(found == expected, "seed {seed}, {key:?}");
            assert!(age > 0 || found.2.is_some() == keys.contains(key), "seed {seed}, {key:?}");
        }
    }
    assert!(5 * outlined_steps < 4 * indexed_steps, "{outlined_steps} steps against {indexed_steps}");
}
