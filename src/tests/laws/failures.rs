//! Law 4: a failure is its owner's.

use super::{MIB, fill_quota, least, with_and_without_threads};
use crate::testing::{Operation, churning_budget, fail, fill_disk, heal};
use crate::tests::support::{Place, noise, scattered, total};
use crate::{Budget, ErrorKind, Records, Scan};

/// Another transaction reads, writes and commits after `exhaust` has had its own store refused.
fn check_bystander(budget: &Budget, exhaust: impl FnOnce(&mut Records)) {
    let place = Place::new();
    let database = place.open(budget);
    let mut setup = database.begin().unwrap();
    let keyspace = setup.create_keyspace("k").unwrap();
    setup.put(keyspace, "old", "1").unwrap();
    setup.commit().unwrap();
    let mut owner = Records::new(budget).unwrap();
    exhaust(&mut owner);
    let mut bystander = database.begin().unwrap();
    bystander.put(keyspace, "new", "2").unwrap();
    assert_eq!(total(bystander.scan(keyspace, Scan::all())), 2);
    bystander.commit().unwrap();
}

#[test]
fn a_store_at_the_quota_fails_no_other() {
    for budget in with_and_without_threads(Some(6 * MIB)) {
        check_bystander(&budget, |owner| _ = fill_quota(|number| owner.put(scattered(number), noise(number, 500))));
    }
}

#[test]
fn a_store_whose_spills_fail_fails_no_other() {
    for budget in with_and_without_threads(None) {
        check_bystander(&budget, |owner| {
            fill_disk(&budget);
            assert!((0..20_000).any(|number| owner.put(scattered(number), noise(number, 500)).is_err()));
        });
    }
}

fn spill_one(records: &mut Records, number: u64) {
    records.put(scattered(number), noise(number, 100)).unwrap();
    records.spill().unwrap();
}

#[test]
fn a_failed_merge_is_counted_and_tried_ever_more_rarely() {
    let budget = churning_budget(least(), 1 << 20, 4);
    let mut records = Records::new(&budget).unwrap();
    // Merges read spill files, and spills do not.
    fail(&budget, Operation::Read, 0..u64::MAX);
    (0..100).for_each(|number| spill_one(&mut records, number));
    let usage = budget.usage();
    assert!((1..=10).contains(&usage.failed_merges()) && usage.merges() == 0, "{usage:?}");
    heal(&budget);
    (100..300).for_each(|number| spill_one(&mut records, number));
    assert!(records.layer_count() < 20, "{} layers", records.layer_count());
    assert_eq!(total(records.scan(Scan::all())), 300);
}

#[test]
fn damage_that_a_merge_finds_reaches_the_next_write_of_its_store_alone() {
    let budget = churning_budget(least(), 1 << 20, 4);
    let [mut damaged, mut sound] = [(); 2].map(|()| Records::new(&budget).unwrap());
    fail(&budget, Operation::Store, 0..1);
    for number in 0..4 {
        spill_one(&mut damaged, number);
        if budget.usage().failed_merges() > 0 {
            break;
        }
    }
    assert_eq!(budget.usage().failed_merges(), 1);
    (0..8).for_each(|number| spill_one(&mut sound, number));
    assert_eq!(damaged.put("next", "write").unwrap_err().kind(), ErrorKind::Corrupt);
}
