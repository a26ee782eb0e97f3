//! Operations on a staged table or a database, against a model.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| overspill::testing::fuzz::table_operations(bytes));
