//! Cancelling a write in the middle of a spill or a merge.

use super::support::{noise, scattered, small};
use crate::testing::{Operation, assert_unused, cancel_at, count, read_all};
use crate::{CancelToken, ErrorKind, Records, Scan};

/// Cancels at each call of `operation` whose number is in `numbers`, in a store that merges every second spill.
fn cancel_during(operation: Operation, numbers: impl Iterator<Item = u64>) {
    let value = noise(1, 4000);
    for number in numbers {
        let budget = small(0).build_with(|settings| (settings.merge_width, settings.unread_layers) = (2, 2)).unwrap();
        let (mut records, token) = (Records::new(&budget).unwrap(), CancelToken::new());
        records.set_cancel_token(token.clone());
        cancel_at(&budget, operation, number, token);
        let refusal = (0..20_000).find_map(|row| Some((row, records.put(scattered(row), &value).err()?)));
        let (written, error) = refusal.expect("a refusal");
        assert_eq!(error.kind(), ErrorKind::Cancelled);
        // A whole spill is over ten writes, and a whole merge over a thousand reads.
        let further_calls = count(&budget, operation) - number - 1;
        assert!(further_calls <= if operation == Operation::Write { 3 } else { 40 }, "{further_calls} at {number}");
        assert_eq!(records.scan(Scan::all()).next().unwrap().unwrap_err().kind(), ErrorKind::Cancelled);

        records.set_cancel_token(CancelToken::new());
        records.spill().unwrap();
        let mut expected: Vec<_> = (0..written).map(|row| (scattered(row).to_vec(), Some(value.clone()))).collect();
        expected.sort();
        assert!(read_all(records.scan(Scan::all())) == expected);
        drop(records);
        assert_unused(&budget);
    }
}

#[test]
fn cancelling_a_spill_or_merge_as_it_writes_stops_it_soon_and_changes_nothing() {
    cancel_during(Operation::Write, (0..80).step_by(7));
}

#[test]
fn cancelling_a_merge_as_it_reads_stops_it_soon_and_changes_nothing() {
    cancel_during(Operation::Read, (100..1200).step_by(250));
}
