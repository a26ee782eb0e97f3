//! Savepoints and `transact`.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::support::{Place, Tier, in_both_tiers, scattered, size, small, total};
use crate::testing::{Operation, count, read_all};
use crate::{Budget, Error, ErrorKind, Lookup, Records, Result, Scan};

fn found(value: impl AsRef<[u8]>) -> Lookup {
    Lookup::Found(value.as_ref().to_vec())
}

#[test]
fn a_merge_keeps_the_version_that_each_savepoint_needs() {
    in_both_tiers(|budget, tier| {
        for (rollbacks, expected) in [(1, "2"), (2, "1")] {
            let place = Place::new();
            let mut transaction = place.open(budget).begin().unwrap();
            let keyspace = transaction.create_keyspace("k").unwrap();
            let mut savepoints = Vec::new();
            for value in ["1", "2"] {
                transaction.put(keyspace, "k", value).unwrap();
                savepoints.push((transaction.savepoint().unwrap(), value));
                tier.settle(&mut transaction);
            }
            for _ in 0..2 {
                transaction.delete(keyspace, "k").unwrap();
                tier.settle(&mut transaction);
            }
            assert_eq!(transaction.get(keyspace, "k").unwrap(), None);
            for (savepoint, value) in savepoints.into_iter().rev().take(rollbacks) {
                transaction.rollback_to(savepoint).unwrap();
                tier.settle(&mut transaction);
                assert_eq!(transaction.get(keyspace, "k").unwrap(), Some(value.into()));
            }
            transaction.commit().unwrap();
            let reopened = place.open(budget).begin().unwrap();
            assert_eq!(reopened.get(reopened.keyspace("k").unwrap(), "k").unwrap(), Some(expected.into()));
        }
    });
}

#[test]
fn an_ended_savepoint_never_comes_to_mean_a_later_one() {
    in_both_tiers(|budget, tier| {
        let mut records = Records::new(budget).unwrap();
        let mark_and_put = |records: &mut Records, value| {
            let savepoint = records.savepoint().unwrap();
            records.put("k", value).unwrap();
            tier.settle(records);
            savepoint
        };
        let [a, b] = ["a", "b"].map(|value| mark_and_put(&mut records, value));
        records.release(a).unwrap();
        let [c, _] = ["c", "d"].map(|value| mark_and_put(&mut records, value));
        let foreign = records.fork().unwrap().savepoint().unwrap();
        for ended in [a, b, foreign] {
            assert_eq!(records.rollback_to(ended).unwrap_err().kind(), ErrorKind::InvalidHandle);
            assert_eq!(records.release(ended).unwrap_err().kind(), ErrorKind::InvalidHandle);
            assert_eq!(records.get("k").unwrap(), found("d"));
        }
        records.rollback_to(c).unwrap();
        assert_eq!(records.get("k").unwrap(), found("b"));
    });
}

#[test]
fn a_cycle_of_savepoint_put_and_rollback_does_no_more_work_on_a_large_store() {
    for rows in [10_000, size(150_000, 1_000_000)] {
        let budget = small(0).build().unwrap();
        let mut records = Records::new(&budget).unwrap();
        (0..rows).for_each(|row| records.put(scattered(row), "kept").unwrap());
        assert_eq!(budget.usage().spills() > 0, rows > 10_000);
        let mut cycle = |number: u64| {
            let savepoint = records.savepoint().unwrap();
            records.put(scattered(number % (2 * rows)), "undone").unwrap();
            records.rollback_to(savepoint).unwrap();
            records.release(savepoint).unwrap();
        };
        let work = || [Operation::Create, Operation::Write, Operation::Read].map(|kind| count(&budget, kind));
        cycle(0);
        let (work_before, bytes_before) = (work(), budget.usage().memory_bytes());
        let reservations_before = count(&budget, Operation::Reserve);
        (0..10_000).for_each(|number| cycle(31 * number));
        assert_eq!(work(), work_before);
        assert!(count(&budget, Operation::Reserve) - reservations_before <= 10_000);
        assert!(budget.usage().memory_bytes() <= bytes_before + (64 << 10));
        assert_eq!((total(records.scan(Scan::all())), records.get(scattered(31)).unwrap()), (rows, found("kept")));
    }
}

#[test]
fn thousands_of_open_savepoints_add_no_reads_to_a_lookup() {
    in_both_tiers(|budget, tier| {
        let mut records = Records::new(budget).unwrap();
        let mark_and_put = |number: u64| {
            let savepoint = records.savepoint().unwrap();
            records.batch([(&b"hot"[..], Some(scattered(number))), (&scattered(number), None)]).unwrap();
            savepoint
        };
        let savepoints: Vec<_> = (0..5000).map(mark_and_put).collect();
        tier.settle(&mut records);
        let usage = budget.usage();
        let write_buffer = if tier == Tier::Disk { budget.settings().write_buffer_bytes() as u64 } else { 0 };
        assert!(usage.memory_bytes() - write_buffer + usage.temp_bytes() < 400 * savepoints.len() as u64, "{usage:?}");
        for (number, savepoint) in savepoints.into_iter().enumerate().skip(1).rev() {
            records.rollback_to(savepoint).unwrap();
            let reads = count(budget, Operation::Read);
            assert_eq!(records.get("hot").unwrap(), found(scattered(number as u64 - 1)));
            let reads = count(budget, Operation::Read) - reads;
            assert!(reads <= 3, "{reads} reads at savepoint {number}");
        }
    });
}

#[test]
fn overwriting_one_key_keeps_memory_and_disk_flat() {
    let overwrites = size(200_000, 1_000_000);
    let budget = small(0).build().unwrap();
    let mut records = Records::new(&budget).unwrap();
    records.savepoint().unwrap();
    (0..overwrites).for_each(|number| records.put("k", scattered(number)).unwrap());
    assert!(budget.usage().peak_memory_bytes() < 16 << 10 && budget.usage().spills() == 0, "{budget:?}");

    // These cannot be replaced in place, so they fill buffers, of which only the last version is spilled.
    let value = |number: u64| vec![number as u8; number as usize % 64];
    (0..overwrites).for_each(|number| records.transact(|records| records.put("k", value(number))).unwrap());
    assert_eq!(records.get("k").unwrap(), found(value(overwrites - 1)));
    assert!(budget.usage().peak_temp_bytes() < 32 << 10, "{budget:?}");
}

#[test]
fn transact_undoes_a_statement_that_panics_and_the_store_carries_on() {
    in_both_tiers(|budget, tier| {
        let mut records = Records::new(budget).unwrap();
        let outer = records.savepoint().unwrap();
        records.put("a", "kept").unwrap();
        tier.settle(&mut records);
        let before = read_all(records.scan(Scan::all()));
        let mut inner = None;
        let statement = |records: &mut Records| -> Result<()> {
            records.delete("a")?;
            inner = Some(records.savepoint()?);
            records.transact(|records| records.put("b", "finished"))?;
            records.transact(|records| {
                records.put("c", "unfinished")?;
                tier.settle(records);
                resume_unwind(Box::new("the executor's own fault"))
            })
        };
        let panic = catch_unwind(AssertUnwindSafe(|| records.transact(statement))).unwrap_err();
        assert_eq!(panic.downcast_ref(), Some(&"the executor's own fault"));
        assert_eq!(read_all(records.scan(Scan::all())), before);
        assert_eq!(records.rollback_to(inner.unwrap()).unwrap_err().kind(), ErrorKind::InvalidHandle);

        let changes = (0..9).map(|number| if number < 8 { ([number], Some("x")) } else { resume_unwind(Box::new(())) });
        assert!(catch_unwind(AssertUnwindSafe(|| records.batch(changes))).is_err());
        assert_eq!(read_all(records.scan(Scan::all())), before);
        records.rollback_to(outer).unwrap();
        assert_eq!(total(records.scan(Scan::all())), 0);
    });
}

#[test]
fn transact_refuses_older_savepoints() {
    let mut records = Records::new(&Budget::default()).unwrap();
    let outer = records.savepoint().unwrap();
    records.put("a", "kept").unwrap();
    for end in [Records::rollback_to, Records::release] {
        let error: Error = records.transact(|records| records.delete("a").and(end(records, outer))).unwrap_err();
        assert_eq!((error.kind(), records.get("a").unwrap()), (ErrorKind::InvalidHandle, found("kept")));
    }
    records.release(outer).unwrap();
}
