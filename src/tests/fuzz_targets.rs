//! The fuzz targets on seeded bytes, and on the inputs with which they found faults.

use super::support::size;
use crate::testing::{Choices, fuzz};

fn on_seeded_inputs(count: u64, most_bytes: usize, target: fn(&[u8])) {
    for seed in 0..count {
        let mut choices = Choices::Seeded(seed << 32, 0);
        let len = choices.below(most_bytes);
        let input = choices.bytes(len);
        assert!(std::panic::catch_unwind(|| target(&input)).is_ok(), "{input:?}");
    }
}

#[test]
fn changed_runs_with_right_checksums_never_panic() {
    on_seeded_inputs(size(2000, 40_000), 24, fuzz::run);
}

#[test]
fn changed_records_with_right_checksums_never_panic() {
    on_seeded_inputs(size(2000, 40_000), 40, fuzz::stored_records);
}

#[test]
fn changed_headers_catalogs_and_logs_with_right_checksums_never_panic() {
    [fuzz::header, fuzz::catalog, fuzz::log]
        .into_iter()
        .for_each(|target| on_seeded_inputs(size(300, 10_000), 16, target));
}

#[test]
fn any_bytes_as_a_document_never_panic() {
    on_seeded_inputs(2000, 8, fuzz::document);
    fuzz::document(&[1, 6, 4, 65, 3, 0, 0, 0, 0, 0, 0, 0xf0, 0x3f, 33, b'a', 7, 1, 0x80, 3]);
}

#[test]
fn any_bytes_are_valid_operations() {
    on_seeded_inputs(size(20, 300), 400, fuzz::record_operations);
    on_seeded_inputs(size(10, 150), 400, fuzz::table_operations);
}
