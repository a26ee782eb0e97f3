//! A tree of budgets.

use super::{MIB, VALUE_BYTES, assert_filled, filled, put};
use crate::testing::{Operation, assert_unused, count};
use crate::tests::support::{Place, noise, scattered, small, total};
use crate::{Budget, ErrorKind, Records, Scan, TransactionOptions};

fn root(threads: usize) -> Budget {
    Budget::builder().memory(32 * MIB).background_threads(threads).build().unwrap()
}

#[test]
fn a_child_spills_alone_at_its_own_limit_and_counts_against_its_parent() {
    for threads in [0, 1] {
        let root = root(threads);
        let [tight, roomy] = [MIB, 16 * MIB].map(|bytes| root.child().memory(bytes).build().unwrap());
        let (calm, busy) = (filled(&roomy, 2000), filled(&tight, 5000));
        root.wait_for_background();
        let [all, tight_usage, roomy_usage] = [&root, &tight, &roomy].map(Budget::usage);
        assert!(tight_usage.spills() > 0 && tight_usage.peak_memory_bytes() <= MIB, "{tight_usage:?}");
        assert_eq!((roomy_usage.spills(), roomy_usage.temp_bytes()), (0, 0));
        assert!(roomy_usage.memory_bytes() >= 2000 * VALUE_BYTES as u64);
        assert!(all.memory_bytes() >= tight_usage.memory_bytes() + roomy_usage.memory_bytes());
        assert_eq!((all.spills(), all.temp_bytes()), (tight_usage.spills(), tight_usage.temp_bytes()));
        assert_filled(&calm, 2000);
        assert_filled(&busy, 5000);
        drop(busy);
        assert_unused(&tight);
        drop(calm);
        [&roomy, &root].into_iter().for_each(assert_unused);
    }
}

#[test]
fn children_whose_limits_add_up_to_more_than_their_parents_spill_for_each_other() {
    let root = small(1).build().unwrap();
    let children = [(); 4].map(|()| root.child().memory(64 * MIB).build().unwrap());
    let stores = children.each_ref().map(|child| filled(child, 1500));
    assert!(root.usage().spills() > 0);
    stores.iter().for_each(|records| assert_filled(records, 1500));
    drop(stores);
    children.iter().chain([&root]).for_each(assert_unused);
}

#[test]
fn a_child_at_its_quota_fails_alone_and_keeps_what_it_accepted() {
    for threads in [0, 1] {
        let root = root(threads);
        let capped = root.child().memory(MIB).temp_limit(2 * MIB).build().unwrap();
        let mut refused = Records::new(&capped).unwrap();
        let (accepted, error) = (0..5000).find_map(|number| Some((number, put(&mut refused, number).err()?))).unwrap();
        assert_eq!(error.kind(), ErrorKind::TempQuota);
        assert!(capped.usage().peak_temp_bytes() <= 2 * MIB);
        assert_filled(&filled(&root.child().memory(MIB).build().unwrap(), 5000), 5000);
        assert_filled(&refused, accepted);
        drop(refused);
        [&capped, &root].into_iter().for_each(assert_unused);
    }
}

#[test]
fn a_child_is_never_told_that_it_has_reached_a_quota_which_another_has() {
    let root = Budget::builder().memory(4 * MIB).temp_limit(1024 * MIB).build().unwrap();
    let [calm, capped] = [1024 * MIB, MIB / 16].map(|bytes| root.child().temp_limit(bytes).build().unwrap());
    let mut refused = Records::new(&capped).unwrap();
    assert_eq!((0..5000).find_map(|number| put(&mut refused, number).err()).unwrap().kind(), ErrorKind::TempQuota);
    assert_eq!(calm.reserve(MIB).unwrap_err().kind(), ErrorKind::OutOfMemory);
}

#[test]
fn a_grandchild_is_held_to_every_limit_above_it() {
    let root = root(1);
    let session = root.child().memory(2 * MIB).temp_limit(6 * MIB).build().unwrap();
    let query = session.child().memory(8 * MIB).build().unwrap();
    let held = query.reserve(MIB).unwrap();
    assert_eq!([&query, &session, &root].map(|budget| budget.usage().memory_bytes()), [MIB; 3]);
    assert_eq!(query.reserve(MIB).unwrap_err().kind(), ErrorKind::OutOfMemory);
    drop(held);

    let mut records = Records::new(&query).unwrap();
    let error = (0..10_000).find_map(|number| put(&mut records, number).err()).unwrap();
    assert_eq!(error.kind(), ErrorKind::TempQuota);
    assert!(query.usage().peak_memory_bytes() <= 2 * MIB && root.usage().peak_temp_bytes() <= 6 * MIB);
    drop(records);
    [&query, &session, &root].into_iter().for_each(assert_unused);
}

#[test]
fn a_transaction_in_one_mebibyte_commits_several() {
    let (root, place) = (root(1), Place::new());
    let (database, query) = (place.open(&root), root.child().memory(MIB).build().unwrap());
    let mut transaction = database.begin_with(TransactionOptions::new().budget(&query)).unwrap();
    let keys = transaction.create_keyspace("keys").unwrap();
    (0..4000).for_each(|number| transaction.put(keys, scattered(number), noise(number, VALUE_BYTES)).unwrap());
    transaction.commit().unwrap();
    assert!(query.usage().spills() > 0);
    root.wait_for_background();
    assert_unused(&query);
    let reading = database.begin().unwrap();
    assert_eq!(total(reading.scan(keys, Scan::all())), 4000);
}

#[test]
fn a_child_takes_no_memory_file_or_job_until_it_is_used() {
    let root = root(1);
    let children: Vec<_> = (0..1000).map(|_| root.child().build().unwrap()).collect();
    assert!(children.iter().all(|child| child.memory_limit_bytes() == root.memory_limit_bytes()));
    assert_eq!([Operation::Create, Operation::Job].map(|operation| count(&root, operation)), [0, 0]);
    assert_eq!(root.usage().peak_memory_bytes(), 0);
}

#[test]
fn a_child_refuses_settings_that_it_cannot_have() {
    let (root, dir) = (root(1), tempfile::tempdir().unwrap());
    for (builder, expected) in [
        (root.child().memory(MIB - 1), "1 MiB"),
        (root.child().background_threads(1), "root"),
        (root.child().pool(super::pool::Pool::of(MIB)), "root"),
        (root.child().temp_dir(dir.path().join("missing")), "missing"),
    ] {
        let error = builder.build().unwrap_err();
        assert!(error.kind() == ErrorKind::InvalidInput && error.to_string().contains(expected), "{error}");
    }
}
