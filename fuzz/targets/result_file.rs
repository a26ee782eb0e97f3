//! The reader of published results.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| overspill::publish::fuzzing::result_file(bytes));
