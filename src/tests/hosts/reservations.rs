//! Charging the caller's own memory.

use super::{MIB, assert_filled, filled};
use crate::testing::assert_unused;
use crate::{Budget, ErrorKind};

#[test]
fn a_reservation_is_charged_exactly_and_a_refused_resize_changes_nothing() {
    let budget = Budget::builder().memory(8 * MIB).build().unwrap();
    let mut held = budget.reserve(0).unwrap();
    for bytes in [1, 3 * MIB, 3 * MIB, 17, 0, 5 * MIB] {
        held.resize(bytes).unwrap();
        assert_eq!((held.bytes(), budget.usage().memory_bytes()), (bytes, bytes));
    }
    for bytes in [8 * MIB, 9 * MIB, u64::MAX] {
        assert_eq!(held.resize(bytes).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!(budget.reserve(bytes).unwrap_err().kind(), ErrorKind::OutOfMemory);
        assert_eq!((held.bytes(), budget.usage().memory_bytes()), (5 * MIB, 5 * MIB));
    }
    drop(held);
    assert_unused(&budget);
}

#[test]
fn records_spill_for_a_reservation_and_go_on_beside_it() {
    for threads in [0, 1] {
        let budget = Budget::builder().memory(8 * MIB).background_threads(threads).build().unwrap();
        let before = filled(&budget, 3000);
        assert_eq!(budget.usage().spills(), 0);
        let held = budget.reserve(5 * MIB).unwrap();
        assert!(budget.usage().spills() > 0);
        let after = filled(&budget, 5000);
        assert_filled(&before, 3000);
        assert_filled(&after, 5000);
        drop((held, before, after));
        assert_unused(&budget);
    }
}
