//! The row codec of documents, and the order of canonical keys.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| overspill::testing::fuzz::document(bytes));
