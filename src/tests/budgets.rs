//! Budgets of many sizes, shared, full, and with their disk quota used up.

use std::hash::{DefaultHasher, Hash, Hasher};

use super::support::{Place, noise, scattered, size, small, total};
use crate::testing::{Operation, assert_unused, churning_budget, fail, fill_disk, read_all};
use crate::{Budget, Compression, Encryption, Error, ErrorKind, Lookup, Records, Scan, SpillReads};

/// Gives each store the same statements in turn, and returns a digest of all that each one read.
fn run_workload(stores: &mut [Records]) -> Vec<u64> {
    let (statements, mut digests) = (size(120, 4000), vec![DefaultHasher::new(); stores.len()]);
    for statement in 0..statements {
        for (records, digest) in stores.iter_mut().zip(&mut digests) {
            let (mut rng, savepoint) = (fastrand::Rng::with_seed(statement), records.savepoint().unwrap());
            for _ in 0..250 {
                let (key, len) = (scattered(rng.u64(..150 * statements)), rng.usize(..500));
                records.batch([(key, (len > 50).then(|| vec![statement as u8; len]))]).unwrap();
            }
            records.get(scattered(statement)).unwrap().found().hash(digest);
            read_all(records.scan(Scan::all().reverse().after(scattered(statement)).limit(5))).hash(digest);
            if statement % 5 == 4 {
                records.rollback_to(savepoint).unwrap();
            }
            records.release(savepoint).unwrap();
        }
    }
    let finish = |(records, mut digest): (&Records, DefaultHasher)| {
        records.scan(Scan::all()).for_each(|page| read_all([page]).hash(&mut digest));
        digest.finish()
    };
    stores.iter().zip(digests).map(finish).collect()
}

#[test]
fn one_workload_gives_the_same_output_under_every_budget_and_beside_other_stores() {
    let unlimited = Budget::builder().memory(4 << 30).build().unwrap();
    let expected = run_workload(&mut [Records::new(&unlimited).unwrap()]);
    assert_eq!(unlimited.usage().spills(), 0);
    for budget in [
        small(0).build().unwrap(),
        small(1).compression(Compression::Zstd(1)).spill_reads(SpillReads::Plain).build().unwrap(),
        small(1).memory((5 << 20) + 12_345).encryption(Encryption::None).build().unwrap(),
        small(3).memory(7 << 20).build().unwrap(),
        churning_budget(small(2).memory(16 << 20), 200 << 10, 3),
    ] {
        assert_eq!(run_workload(&mut [Records::new(&budget).unwrap()]), expected, "{budget:?}");
        assert!(budget.usage().spills() > 0);
        assert_unused(&budget);
    }

    let budget = small(1).build().unwrap();
    let mut idle = Records::new(&budget).unwrap();
    (0..2000).for_each(|number| idle.put(scattered(number), [7; 500]).unwrap());
    assert_eq!(run_workload(&mut [(); 3].map(|()| Records::new(&budget).unwrap())), expected.repeat(3));
    assert_eq!(total(idle.scan(Scan::all())), 2000);
    drop(idle);
    assert_unused(&budget);
}

/// Writes until `put` refuses, and returns how many it took.
fn fill(mut put: impl FnMut([u8; 8], &[u8]) -> crate::Result<()>) -> (u64, Error) {
    let value = noise(1, 7000);
    (0..10_000).find_map(|number| Some((number, put(scattered(number), &value).err()?))).expect("a refusal")
}

#[test]
fn rollback_and_the_next_write_succeed_when_memory_and_disk_are_both_full() {
    for (threads, quota, kept) in [(0, 0, 1), (1, 0, 1), (0, 6 << 20, 1), (1, 6 << 20, 1), (1, 0, 0), (1, 6 << 20, 0)] {
        let budget = small(threads).temp_limit(quota).build().unwrap();
        let mut records = Records::new(&budget).unwrap();
        (0..kept).for_each(|_| records.put("before", "kept").unwrap());
        let savepoint = records.savepoint().unwrap();
        let (written, error) = fill(|key, value| records.put(key, value));
        assert_eq!(error.kind(), ErrorKind::TempQuota);
        for operation in [Operation::Create, Operation::Write] {
            fail(&budget, operation, 0..u64::MAX);
        }
        // Takes the last of the memory.
        let crumbs = (written..).take_while(|&number| records.put(scattered(number), "").is_ok()).count();
        assert!(crumbs > 0 || records.put("one more", [0; 7000]).is_err());

        records.rollback_to(savepoint).unwrap();
        records.put("after", "kept").unwrap();
        assert_eq!(records.get(scattered(0)).unwrap(), Lookup::Absent);
        assert_eq!(total(records.scan(Scan::all())), kept + 1);
        drop(records);
        assert_unused(&budget);
    }
}

#[test]
fn a_quota_that_is_exceeded_again_and_again_always_comes_back_whole() {
    let (folder, place) = (tempfile::tempdir().unwrap(), Place::new());
    let budget = small(1).temp_dir(folder.path()).temp_limit(2 << 20).build().unwrap();
    let database = place.open(&budget);
    let idle_bytes = budget.usage().memory_bytes();
    let refusal = || {
        let mut transaction = database.begin().unwrap();
        let keyspace = transaction.create_keyspace("k").unwrap();
        let (_, error) = fill(|key, value| transaction.put(keyspace, key, value));
        drop(transaction);
        assert_eq!((budget.usage().memory_bytes(), budget.usage().temp_bytes()), (idle_bytes, 0));
        assert!(error.to_string().contains(folder.path().to_str().unwrap()), "{error}");
        error.kind()
    };
    (0..100).for_each(|_| assert_eq!(refusal(), ErrorKind::TempQuota));
    assert!(budget.usage().peak_temp_bytes() <= 2 << 20);
    fill_disk(&budget);
    assert_eq!(refusal(), ErrorKind::DiskFull);
    drop(database);
    assert_unused(&budget);
}

#[test]
fn savepoints_that_fill_the_budget_are_refused_and_can_be_released() {
    let budget = small(0).build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    records.put("k", "kept").unwrap();
    let first = records.savepoint().unwrap();
    let error = (0..1 << 20).find_map(|_| records.savepoint().err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory);
    records.release(first).unwrap();
    records.put("large", vec![0; 1_000_000]).unwrap();
    assert_eq!(records.get("k").unwrap(), Lookup::Found(b"kept".to_vec()));
}
