//! Rows, index entries, counts, definitions, registry records and stored values.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| overspill::testing::fuzz::stored_records(bytes));
