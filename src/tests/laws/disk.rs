//! Law 3: temp disk follows live data.

use super::{Indexed, MIB, fill_quota, with_and_without_threads};
use crate::testing::{Operation, cancel_at};
use crate::{Budget, CancelToken, ErrorKind, Records, RowId};

const ROW_BYTES: usize = 2000;
/// As stored, they take just under 4 MiB.
const ROWS: u64 = 2000;
const LIVE_BYTES: u64 = 4 * MIB;

/// Runs `pass` twelve times, with no quota and with the least that the law allows.
fn check_passes(pass: impl Fn(&mut Records, &Indexed)) {
    for budget in [None, Some(3 * LIVE_BYTES)].into_iter().flat_map(with_and_without_threads) {
        let mut records = Records::new(&budget).unwrap();
        let indexed = Indexed::stage(&mut records, 0);
        (0..12).for_each(|_| pass(&mut records, &indexed));
        let usage = budget.usage();
        assert!(usage.written_bytes() > 4 * LIVE_BYTES, "{usage:?}");
        assert!(usage.peak_temp_bytes() < 3 * LIVE_BYTES + 2 * budget.memory_limit_bytes(), "{usage:?}");
    }
}

fn write_all(records: &mut Records, indexed: &Indexed) {
    (0..ROWS).for_each(|id| indexed.put(records, id, ROW_BYTES).unwrap());
}

#[test]
fn rewritten_rows_give_their_disk_back() {
    check_passes(write_all);
}

#[test]
fn cleared_rows_give_their_disk_back() {
    check_passes(|records, indexed| {
        indexed.table.clear(records).unwrap();
        write_all(records, indexed);
    });
}

#[test]
fn rolled_back_rows_give_their_disk_back() {
    check_passes(|records, indexed| {
        records.put("kept", "1").unwrap();
        write_all(&mut records.statement().unwrap(), indexed);
    });
}

/// Fills the quota with two tables in turn, drops the larger, does `meanwhile`, and adds to the other.
fn check_dropping_makes_room(budget: &Budget, kept_bytes: usize, meanwhile: impl Fn(&mut Records)) {
    let mut records = Records::new(budget).unwrap();
    let [kept, dropped] = [0, 0].map(|indexes| Indexed::stage(&mut records, indexes));
    let rows =
        fill_quota(|id| dropped.put(&mut records, id, 8000).and_then(|()| kept.put(&mut records, id, kept_bytes)));
    dropped.table.unstage(&mut records).unwrap();
    meanwhile(&mut records);
    // With these, what is alive still fits a third of the quota.
    let all_rows = 7_000_000 / kept_bytes as u64;
    (rows..all_rows).for_each(|id| kept.put(&mut records, id, kept_bytes).unwrap());
    assert_eq!(kept.table.count(&records).unwrap(), all_rows);
    assert!(rows < all_rows / 2 && kept.table.holds(&records, RowId::new(0)).unwrap());
}

#[test]
fn dropping_one_of_two_interleaved_tables_at_a_full_quota_makes_room() {
    // Around the size at which a survey cannot tell whether all that is alive fits in one merge.
    for kept_bytes in (700..1200).step_by(50) {
        for budget in with_and_without_threads(Some(24 * MIB)) {
            check_dropping_makes_room(&budget, kept_bytes, |_| {});
        }
    }
}

#[test]
fn a_cancelled_attempt_to_make_room_on_disk_is_made_again() {
    for budget in with_and_without_threads(Some(24 * MIB)) {
        check_dropping_makes_room(&budget, 1000, |records| {
            let token = CancelToken::new();
            records.set_cancel_token(token.clone());
            cancel_at(&budget, Operation::Read, 0, token);
            // A background thread, which has no token, may have done it all by now.
            assert!(records.spill().err().is_none_or(|error| error.kind() == ErrorKind::Cancelled));
            records.set_cancel_token(CancelToken::new());
        });
    }
}
