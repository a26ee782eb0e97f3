//! Operations on private records, against a model.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| overspill::testing::fuzz::record_operations(bytes));
