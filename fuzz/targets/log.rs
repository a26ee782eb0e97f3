//! The records of a database's log, behind their checksums.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| overspill::testing::fuzz::log(bytes));
